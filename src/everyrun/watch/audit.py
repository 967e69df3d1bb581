"""`everyrun judges`: the judge track alone, from live models and from stored verdicts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from everyrun.models.endpoint import resolve
from everyrun.records import InputError, RunOptions
from everyrun.stats.judging import (
    Audit,
    Choice,
    Votes,
    between_judges,
    between_raters,
    score_judge,
)
from everyrun.watch.config import Watched, public_name, track_file
from everyrun.watch.measuring import Job, plan
from everyrun.watch.pairs import labels_of, read_verdicts
from everyrun.watch.rows import BUILTIN
from everyrun.watch.tracks import Judging


@dataclass(frozen=True, slots=True)
class Panel:
    """The pairs and their judges. `jobs` are to be measured before `audit` is called."""

    track: Judging
    stored: dict[str, dict[str, Votes]]
    jobs: list[Job]
    bundled: bool

    @classmethod
    def read(
        cls, pairs: str, models: Sequence[str], verdicts: Sequence[Path], options: RunOptions
    ) -> Self:
        track = Judging.read(track_file("judge", pairs, Path()))
        files = [each for path in verdicts for each in read_verdicts(path, track.pairs).items()]
        for spec in models:
            resolve(spec)
        live = [Watched(public_name(spec), options.but(model=spec)) for spec in models]
        names = [*(name for name, _ in files), *(model.name for model in live)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'two of the judges are named "{name}". Drop or rename one.')
        if not names and not track.pairs[0].annotators:
            raise InputError("name a judge: --model PROVIDER/NAME, or --verdicts FILE.")
        return cls(track, dict(files), plan(live, [track]), pairs == BUILTIN)

    def audit(self) -> Audit:
        labels = labels_of(self.track.pairs)
        votes = {job.model.name: job.votes for job in self.jobs if job.votes} | self.stored
        annotators: dict[str, dict[str, Choice]] = defaultdict(dict)
        for pair in self.track.pairs:
            for name, choice in pair.annotators.items():
                annotators[name][pair.id] = choice
        notes = [
            f"{job.model.name}: {note}" for job in self.jobs for note in job.measurement.notes
        ] + [
            f"{name}: it judged only {len(each)} of the {len(labels)} pairs."
            for name, each in votes.items()
            if len(each) < len(labels)
        ]
        return Audit(
            pairs=len(labels),
            ties=sum(label.better == "tie" for label in labels.values()),
            model_labelled=self.bundled,
            judges=[score_judge(name, labels, each) for name, each in votes.items()],
            between_judges=between_judges(votes),
            annotators=between_raters(annotators) if annotators else None,
            runs={job.model.name: run for job in self.jobs if (run := job.measurement.run)},
            gaps={
                job.model.name: job.cause or gap
                for job in self.jobs
                if (gap := job.measurement.gap)
            },
            notes=notes,
        )
