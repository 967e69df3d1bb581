"""`everyrun judges`: the judge track alone, from live models and from stored verdicts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from everyrun.models.endpoint import resolve
from everyrun.records import InputError, RunOptions
from everyrun.stats.judging import Audit, Choice, Votes, between_judges, between_raters, score_judge
from everyrun.watch.config import WatchedModel, public_name
from everyrun.watch.measure import TrackRun, plan_runs
from everyrun.watch.pairs import labels_of, read_verdicts
from everyrun.watch.tracks import BUILTIN, JudgeTrack, track_file


@dataclass(frozen=True, slots=True)
class AuditPlan:
    """Labelled pairs and the judges to audit on them. Measure `runs` before calling `audit`."""

    track: JudgeTrack
    stored: dict[str, dict[str, Votes]]
    runs: list[TrackRun]
    bundled: bool

    @classmethod
    def read(
        cls, pairs: str, models: Sequence[str], verdicts: Sequence[Path], options: RunOptions
    ) -> Self:
        track = JudgeTrack.read(track_file("judge", pairs, Path()))
        files = [each for path in verdicts for each in read_verdicts(path, track.pairs).items()]
        for spec in models:
            resolve(spec)
        live = [WatchedModel(public_name(spec), options.but(model=spec)) for spec in models]
        names = [*(name for name, _ in files), *(model.name for model in live)]
        for name in names:
            if names.count(name) > 1:
                raise InputError(f'two of the judges are named "{name}". Drop or rename one.')
        if not names and not track.pairs[0].annotators:
            raise InputError("name a judge: --model PROVIDER/NAME, or --verdicts FILE.")
        return cls(track, dict(files), plan_runs(live, [track]), pairs == BUILTIN)

    def audit(self) -> Audit:
        labels = labels_of(self.track.pairs)
        votes = {run.model.name: run.votes for run in self.runs if run.votes} | self.stored
        annotators: dict[str, dict[str, Choice]] = defaultdict(dict)
        for pair in self.track.pairs:
            for name, choice in pair.annotators.items():
                annotators[name][pair.id] = choice
        measured = {run.model.name: run.measurement for run in self.runs}
        causes = {run.model.name: run.cause for run in self.runs}
        notes = [f"{name}: {note}" for name, each in measured.items() for note in each.notes]
        notes += [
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
            runs={name: each.run for name, each in measured.items() if each.run},
            gaps={name: causes[name] or each.gap for name, each in measured.items() if each.gap},
            notes=notes,
        )
