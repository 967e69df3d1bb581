"""What every track has in common."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import ClassVar

from everyrun.files import fingerprint
from everyrun.records import RunOptions, Task, Trial
from everyrun.sandbox import Environment
from everyrun.stats import Figure, ItemScore, Measurement, Summary, mean_score
from everyrun.stats.drift import item_figures
from everyrun.suites import Suite


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:8]


class Track(ABC):
    @property
    @abstractmethod
    def name(self) -> str: ...

    @property
    @abstractmethod
    def trials(self) -> int:
        """For one model. Each is one call, unless the track is an agent suite."""

    @abstractmethod
    def suite(self) -> Suite:
        """A new one each time, since models of different providers are measured at once."""

    @abstractmethod
    def options(self, base: RunOptions) -> RunOptions: ...

    @abstractmethod
    def score(self, blank: Measurement, summary: Summary, graded: Sequence[Trial]) -> Measurement:
        """The measurement with its items and figures, from the trials that passed or failed."""


@dataclass(frozen=True)
class Questions(Track):
    """A track whose tasks have no backend, and end at the first reply."""

    title: ClassVar[str]
    path: Path
    tasks: Sequence[Task]

    @property
    def name(self) -> str:
        return self.title

    @property
    def trials(self) -> int:
        return len(self.tasks)

    def suite(self) -> Suite:
        files = fingerprint(self.name, self.path.parent, [self.path], git=False)
        return Suite(self.name, str(self.path.resolve()), self.tasks, Environment(), files)

    def options(self, base: RunOptions) -> RunOptions:
        return replace(base, trials=1, user_model="script", judge_model=None)


def item_scores(tasks: Sequence[Task], graded: Sequence[Trial]) -> dict[str, ItemScore]:
    passed = {trial.task: int(trial.outcome == "passed") for trial in graded}
    return {
        task.id: ItemScore(digest(task.policy, task.request, task.graders), passed[task.id], 1)
        for task in tasks
        if task.id in passed
    }


def scored(
    blank: Measurement, items: dict[str, ItemScore], categories: Mapping[str, str | None]
) -> Measurement:
    """`categories` has every item that was asked, whether or not it was graded."""
    score, bootstrap = item_figures(items.values())
    if missing := len(categories) - len(items):
        total = sum(item.passed / item.trials for item in items.values())
        worst, best = total / len(categories), (total + missing) / len(categories)
        score = replace(score, worst=worst, best=best)
    by_category = {
        category: mean_of([item for name, item in items.items() if categories[name] == category])
        for category in dict.fromkeys(categories.values())
        if category
    }
    return replace(blank, items=items, score=score, bootstrap=bootstrap, by_category=by_category)


def mean_of(items: Sequence[ItemScore]) -> Figure:
    return mean_score([each.passed / each.trials for each in items], sum(e.trials for e in items))
