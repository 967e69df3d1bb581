"""Plays scripted agents on one prepared task, with no judge. Nothing is stored."""

import inspect
from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from everyrun.agents import Agent
from everyrun.checking.results import FindingKind, TaskCheck
from everyrun.engine import Participants, TaskFixture, play
from everyrun.grading import (
    AnyOf,
    CheckFunction,
    ExactChanges,
    compare_changes,
    compare_schemas,
    each_grader,
)
from everyrun.records import Check, Diff, Evidence, Grader, Ignored, RunOptions, Schema, Task, Trial
from everyrun.sandbox import Sandbox

G = TypeVar("G", bound=Grader)


@dataclass(slots=True)
class TaskPlayer:
    """Plays one task with its solution or a wrong agent, and counts the trials in `result`."""

    fixture: TaskFixture
    schema: Schema
    options: RunOptions
    result: TaskCheck
    unstable: Sequence[str] = ()
    """Columns that differ from one play of the solution to the next."""

    @property
    def task(self) -> Task:
        return self.fixture.task

    @property
    def ignored(self) -> Ignored:
        return also_ignoring(self.fixture.suite.environment.ignored, self.unstable)

    @property
    def can_fail(self) -> bool:
        """Whether anything is left to check once the judge's questions are out."""
        return bool(self._without_judge(assume_met=False))

    def having(self, **fields: Any) -> "TaskPlayer":
        """A player of the task with those fields changed, which counts into the same result."""
        return replace(self, fixture=replace(self.fixture, task=replace(self.task, **fields)))

    def use(self, **fields: Any) -> None:
        self.fixture = self.having(**fields).fixture

    def graders_of(self, kind: type[G]) -> list[G]:
        """The task's graders of that kind, also those inside `any_of`."""
        return [grader for grader in each_grader(self.task.graders) if isinstance(grader, kind)]

    def start_state(self) -> AbstractAsyncContextManager[Sandbox]:
        """A new sandbox, as the task starts."""
        return self.fixture.suite.environment.open(self.task, self.options.limits)

    async def play_right(self, agent: Agent) -> Trial:
        return await self._play(agent, assume_met=True)

    async def play_wrong(self, agent: Agent) -> Trial:
        return await self._play(agent, assume_met=False)

    def differences(self, solution: Trial, other: Trial) -> list[Diff]:
        diffs, _ = compare_changes(solution.changes, other.changes, self.schema, self.ignored)
        if self.task.schema_changes is None:
            return diffs
        return diffs + compare_schemas(solution.changes, other.changes, self.ignored)

    def count(self, trial: Trial, who: str, kind: FindingKind, problem: str, fix: str) -> None:
        """Count a mutant's trial, with that finding if it passed."""
        self.result.mutants_tried += 1
        if trial.outcome == "failed":
            self.result.mutants_caught += 1
        elif trial.outcome == "errored":
            self.add_error(who, trial)
        else:
            self.result.add(kind, problem, fix)

    def add_error(self, who: str, trial: Trial) -> None:
        self.result.add(
            "errored",
            f"The trial errored for {who}, and would not be scored: {trial.problem}",
            "A `check` must return False or fail an `assert` on a wrong state, and never raise. "
            "A tool must not hang or break the database.",
        )

    def _without_judge(self, *, assume_met: bool) -> tuple[Grader, ...]:
        """The graders that need no model.

        An alternative that only a judge can decide is met for a right agent, and not for a wrong
        one. So no finding rests on a guess at what the judge would say.
        """
        return map_graders(
            self.task.graders, lambda each: None if each.needs_judge else each, assume_met
        )

    async def _play(self, agent: Agent, *, assume_met: bool) -> Trial:
        probe = ReachedStates.of(self.graders_of(AnyOf))
        fixture = self.having(graders=(*self._without_judge(assume_met=assume_met), probe)).fixture
        trial = await play(fixture.spec(), fixture, Participants.only(agent), self.options)
        self.result.trials += 1
        return trial


def also_ignoring(ignored: Ignored, columns: Sequence[str]) -> Ignored:
    return Ignored((*ignored.patterns, *columns))


def map_graders(
    graders: Sequence[Grader], change: Callable[[Grader], Grader | None], assume_met: bool = True
) -> tuple[Grader, ...]:
    """Each grader changed, or left out for None, also inside `any_of`.

    An alternative with nothing left is taken as met with `assume_met`, and otherwise as not met.
    """
    kept: list[Grader] = []
    for grader in graders:
        if isinstance(grader, AnyOf):
            left = [map_graders(each, change, assume_met) for each in grader.alternatives]
            if all(left) if assume_met else any(left):
                kept.append(AnyOf(list(filter(None, left))))
        elif changed := change(grader):
            kept.append(changed)
    return tuple(kept)


@dataclass(frozen=True, slots=True)
class ReachedStates(Grader):
    """A grader that never fails, and notes which end states under `any_of` were reached."""

    name = "right_states"
    states: Sequence[Sequence[Grader]]

    @classmethod
    def of(cls, choices: Sequence[AnyOf]) -> "ReachedStates":
        states = (list(filter(_sees_rows, each)) for c in choices for each in c.alternatives)
        return cls(list(filter(None, states)))

    @classmethod
    def reached_by(cls, trial: Trial) -> set[int]:
        return set(trial.metadata.get(cls.name, ()))

    async def grade(self, evidence: Evidence) -> Check:
        evidence.trial.metadata[self.name] = [
            index
            for index, state in enumerate(self.states)
            if (await AnyOf([state]).grade(evidence)).passed
        ]
        return Check(self.name, True)


def _sees_rows(grader: Grader) -> bool:
    if isinstance(grader, CheckFunction):
        return not {"db", "changes"}.isdisjoint(inspect.signature(grader.function).parameters)
    return isinstance(grader, ExactChanges) or grader.reads_state
