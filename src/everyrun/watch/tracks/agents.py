"""An agent suite as a track. Its score is pass@1, and its items are its tasks."""

import glob
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from everyrun.records import RunOptions, Trial
from everyrun.stats import ItemScore, Measurement, Summary
from everyrun.suites import Suite, load_suite
from everyrun.watch.tracks.base import BaseTrack, short_hash, with_scores


@dataclass(frozen=True)
class AgentTrack(BaseTrack):
    """A track that plays each task of an agent suite `trials_each` times."""

    source: str
    loaded: Suite
    trials_each: int

    @classmethod
    def read(cls, source: str, trials_each: int) -> Self:
        suite = load_suite(source)
        return cls(f"suite:{suite.name}", source, suite, trials_each)

    @property
    def trials(self) -> int:
        return len(self.loaded.tasks) * self.trials_each

    def suite(self) -> Suite:
        return load_suite(self.source)

    def options(self, base: RunOptions) -> RunOptions:
        return replace(base, trials=self.trials_each)

    def score(
        self, measurement: Measurement, summary: Summary, graded: Sequence[Trial]
    ) -> Measurement:
        digests = self._digests()
        items = {
            task.task: ItemScore(digests[task.task], task.passed, task.graded)
            for task in summary.by_task
            if task.graded
        }
        return replace(
            with_scores(measurement, items, dict.fromkeys(digests)),
            score=summary.pass_at_k[1],
            pass_hat_k={summary.max_k: summary.pass_hat_k[summary.max_k]},
        )

    def _digests(self) -> dict[str, str]:
        """A hash for each task, which changes with any of the suite's files but other tasks'."""
        suite = self.loaded
        homes = {task.id: Path((task.where or "").rpartition(":")[0]) for task in suite.tasks}
        own = {
            home: {f for f in suite.fingerprint.files.items() if home.match(glob.escape(f[0]))}
            for home in set(homes.values())
            if home.stem != "suite"
        }
        shared = set(suite.fingerprint.files.items()).difference(*own.values())
        return {
            task.id: short_hash(
                suite.digest(task), sorted(shared.union(own.get(homes[task.id], ())))
            )
            for task in suite.tasks
        }
