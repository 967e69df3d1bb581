"""Plays scripted agents on one prepared task. Nothing is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everyrun.agents import Agent, Reference
from everyrun.engine.cast import Cast
from everyrun.engine.checking.findings import TaskCheck
from everyrun.engine.checking.graders import RightStates, without_judge
from everyrun.engine.checking.stability import also_ignoring
from everyrun.engine.play import Case, play
from everyrun.grading import compare_changes, compare_schemas
from everyrun.records import Diff, Grader, Ignored, RunOptions, Schema, Trial


@dataclass(slots=True)
class Bench:
    case: Case
    schema: Schema
    options: RunOptions
    result: TaskCheck
    unstable: Sequence[str] = ()
    """Columns that differ from one play of the solution to the next."""

    @property
    def ignored(self) -> Ignored:
        return also_ignoring(self.case.suite.environment.ignored, self.unstable)

    @property
    def can_fail(self) -> bool:
        """Whether anything is left to check once the judge's questions are out."""
        return bool(without_judge(self.case.task.graders, benefit_of_doubt=False))

    async def play_solution(self) -> Trial:
        graders = without_judge(self.case.task.graders, benefit_of_doubt=True)
        return await self._play(Reference(), graders)

    async def play_wrong(self, agent: Agent) -> Trial:
        graders = without_judge(self.case.task.graders, benefit_of_doubt=False)
        return await self._play(agent, graders)

    def differences(self, solution: Trial, other: Trial) -> list[Diff]:
        diffs, _ = compare_changes(solution.changes, other.changes, self.schema, self.ignored)
        if self.case.task.schema_changes is None:
            return diffs
        return diffs + compare_schemas(solution.changes, other.changes, self.ignored)

    def add_error(self, who: str, trial: Trial) -> None:
        self.result.add(
            "errored",
            f"The trial errored for {who}, and would not be scored: {trial.problem}",
            "A `check` must return False or fail an `assert` on a wrong state, and never raise. "
            "A tool must not hang or break the database.",
        )

    async def _play(self, agent: Agent, graders: Sequence[Grader]) -> Trial:
        probe = RightStates.of(self.case.task.graders)
        task = replace(self.case.task, graders=(*graders, probe))
        trial = self.case.trial()
        await play(trial, replace(self.case, task=task), Cast(agent), self.options)
        self.result.trials += 1
        return trial
