"""The base classes of tracks, and the scoring that they share."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from everyrun.files import fingerprint, stable_hash
from everyrun.records import RunOptions, Task, Trial
from everyrun.sandbox import Environment
from everyrun.stats import ItemScore, Measurement, Summary
from everyrun.stats.history import mean_item_score
from everyrun.suites import Suite


def short_hash(*parts: object) -> str:
    return stable_hash(parts, 8)


class Question(NamedTuple):
    """What an item asks, and the hash that the history knows it by."""

    digest: str
    text: str


@dataclass(frozen=True)
class BaseTrack(ABC):
    """Something to measure: a suite for the engine to play, and a way to score its trials."""

    name: str

    @property
    @abstractmethod
    def trials(self) -> int:
        """The number of trials for one model. Each is one call, except in an agent suite."""

    @abstractmethod
    def suite(self) -> Suite:
        """A new suite on each call, since models of different providers are measured at once."""

    @abstractmethod
    def options(self, base: RunOptions) -> RunOptions: ...

    @abstractmethod
    def score(
        self, measurement: Measurement, summary: Summary, graded: Sequence[Trial]
    ) -> Measurement:
        """The measurement with its items and figures, from the trials that passed or failed."""


@dataclass(frozen=True)
class QuestionTrack(BaseTrack):
    """A track whose tasks have no backend, and end at the first reply."""

    path: Path
    tasks: Sequence[Task]

    @property
    def trials(self) -> int:
        return len(self.tasks)

    def suite(self) -> Suite:
        files = fingerprint(self.name, self.path.parent, [self.path], git=False)
        return Suite(self.name, str(self.path.resolve()), self.tasks, Environment(), files)

    def options(self, base: RunOptions) -> RunOptions:
        return replace(base, trials=1, user_model="script", judge_model=None)

    def questions(self) -> dict[str, Question]:
        """Each item, by its id."""
        return {
            task.id: Question(short_hash(task.policy, task.request, task.graders), task.request)
            for task in self.tasks
        }

    def item_scores(self, graded: Sequence[Trial]) -> dict[str, ItemScore]:
        passed = {trial.task: int(trial.outcome == "passed") for trial in graded}
        return {
            name: ItemScore(question.digest, passed[name], 1)
            for name, question in self.questions().items()
            if name in passed
        }


def with_scores(
    measurement: Measurement, items: dict[str, ItemScore], categories: Mapping[str, str | None]
) -> Measurement:
    """The measurement with its scores. `categories` has every item asked, graded or not."""
    score, bootstrap = mean_item_score(items.values()), mean_item_score(items.values(), "bootstrap")
    if missing := len(categories) - len(items):
        total = sum(item.passed / item.trials for item in items.values())
        worst, best = total / len(categories), (total + missing) / len(categories)
        score = replace(score, worst=worst, best=best)
    by_category = {
        category: mean_item_score(
            [item for name, item in items.items() if categories[name] == category]
        )
        for category in dict.fromkeys(categories.values())
        if category
    }
    return replace(
        measurement, items=items, score=score, bootstrap=bootstrap, by_category=by_category
    )
