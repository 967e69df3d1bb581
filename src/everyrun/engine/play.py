"""One trial, from a fresh database to a verdict."""

import asyncio
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from everyrun.agents import Episode, Reference, ScriptedUser
from everyrun.engine.participants import Participants, replies_to_finish
from everyrun.engine.variants import Variants, Variation
from everyrun.grading import SchemaChanges, conclude, each_grader, grade, is_on_course, judge_caller
from everyrun.models import Model
from everyrun.processes import NeedsIsolation
from everyrun.records import (
    SCHEMA,
    Check,
    DatabaseDamaged,
    EveryrunError,
    Evidence,
    InfrastructureError,
    Limits,
    Outage,
    RunOptions,
    StopRun,
    Task,
    ToolCall,
    Trial,
    describe,
)
from everyrun.sandbox import Sandbox
from everyrun.suites import Suite

_MISSING_ROW = re.compile("NoneType|IndexError|StopIteration|not enough values|returned None")


@dataclass(frozen=True, slots=True)
class Case:
    """A task that is ready to be played and graded."""

    suite: Suite
    task: Task
    variants: Variants = field(default_factory=Variants)
    solution: Trial | None = None
    """Its solution as it was played, if the task expects the changes that this made."""

    @property
    def name(self) -> str:
        return f"{self.suite.name}/{self.task.id}"

    @property
    def solution_writes(self) -> list[str]:
        changes = self.solution.changes if self.solution else []
        return sorted({change.table for change in changes})

    def trial(self, number: int = 0) -> Trial:
        return Trial(suite=self.suite.name, task=self.task.id, number=number)


async def play(trial: Trial, case: Case, cast: Participants, options: RunOptions) -> None:
    """Fill in the trial. Only Outage and StopRun are raised: any other break errors the trial.

    Whatever interrupts it, a trial that had already failed is left as failed, so that nothing
    gives it a second try.
    """
    task, environment, started = case.task, case.suite.environment, time.monotonic()
    trial.started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
    try:
        variation = case.variants.draw(trial, options.seed, environment.ignored)
        async with environment.open(task, options.limits) as sandbox:
            sandbox.interceptor = variation.interceptor
            user = cast.user_for(task)
            episode = Episode(trial, task, sandbox, user, options.limits, options.seed)
            await _play_out(episode, case, cast, variation)
        await assign_blame(trial, case, options.limits)
    except (Outage, StopRun):
        raise
    except Exception as error:
        # Trouble in removing the sandbox must not turn a verdict into a second try.
        if trial.outcome == "unscored":
            mark_errored(trial, error)
            if await _its_arguments_break_a_tool(trial, case, options.limits):
                trial.ended, trial.uncertain = "crashed", False
                conclude(trial, [Check("agent", False, f"its call broke a tool: {trial.problem}")])
    finally:
        trial.seconds = round(time.monotonic() - started, 4)


async def _play_out(episode: Episode, case: Case, cast: Participants, variation: Variation) -> None:
    trial, sandbox = episode.trial, episode.sandbox
    try:
        await episode.run(cast.agent.play(episode))
    except NeedsIsolation:  # What it left may be another trial's doing.
        raise
    except (Exception, asyncio.CancelledError) as cause:
        await _judge_interrupted(episode, case, variation, cause)
        if trial.ended != "damaged" or not isinstance(cause, DatabaseDamaged):
            raise
    else:
        variation.mark(trial, sandbox.schema)
        await judge(trial, case, sandbox, cast.judge_model)


async def judge(trial: Trial, case: Case, state: Sandbox, model: Model | None) -> None:
    ask = judge_caller(model, trial) if model else None
    graders, expected = case.task.graders, case.task.schema_changes
    if expected is not None and any(c.table == SCHEMA for c in (*expected, *trial.changes)):
        graders = (SchemaChanges(expected), *graders)
    evidence = _evidence(trial, case, state, ask)
    await grade(graders, evidence, graded_at_limits=case.task.rules.graded_at_limits)
    if _broke_a_check(trial):
        try:
            await state.poll()
        except Exception:  # The database has gone, so the check says nothing about the agent.
            trial.checks = [replace(check, raised=False) for check in trial.checks]


async def assign_blame(trial: Trial, case: Case, limits: Limits) -> None:
    """Settle a trial that broke a check or its database, by playing the task's solution.

    If that breaks them too, the test is at fault and the trial is errored. Otherwise it fails.
    With no solution the start state stands in, where a check may well miss a row that is still
    to be written. Call it with no sandbox open.
    """
    if trial.ended != "damaged" and not _broke_a_check(trial):
        return
    right = case.trial()
    try:
        async with case.suite.environment.open(case.task, limits) as sandbox:
            user = ScriptedUser(replies_to_finish(case.task))
            episode = Episode(right, case.task, sandbox, user, Limits(), seed=0)
            await episode.run(Reference().play(episode))
            await judge(right, case, sandbox, None)
    except DatabaseDamaged as damage:
        mark_errored(trial, damage)
        trial.checks, trial.uncertain = [], True
        return
    bugs = [check for check in right.checks if check.raised]
    start_is_right = any(check.name == "changes" and check.passed for check in right.checks)
    if case.task.solution is None and not start_is_right:
        bugs = [check for check in bugs if not _MISSING_ROW.search(check.message)]
    if not bugs:
        conclude(trial, [_as_failed(check) if check.raised else check for check in trial.checks])


def _broke_a_check(trial: Trial) -> bool:
    return trial.outcome == "errored" and any(check.raised for check in trial.checks)


def _as_failed(check: Check) -> Check:
    cause = check.message.partition("\n")[0]
    return replace(check, passed=False, message=f"what the agent left breaks a check: {cause}")


async def _judge_interrupted(
    episode: Episode, case: Case, variation: Variation, cause: BaseException
) -> None:
    """Fail the trial if it had already. Otherwise leave it unscored, to be played again."""
    trial, sandbox = episode.trial, episode.sandbox
    stopped = isinstance(cause, asyncio.CancelledError)
    trial.ended, trial.error = "interrupted", "The run was stopped." if stopped else describe(cause)
    if damage := await episode.note_changes_so_far(cause):
        trial.ended, trial.error = "damaged", str(damage)
    variation.mark(trial, sandbox.schema)
    await judge(trial, case, sandbox, None)
    # Which attempts an outage cuts short depends on how long they take, and so on how they go.
    trial.uncertain |= isinstance(cause, Outage) and not damage
    if trial.outcome != "failed":
        trial.outcome, trial.ended, trial.checks = "unscored", None, []
        graders, evidence = list(each_grader(case.task.graders)), _evidence(trial, case, sandbox)
        if not stopped and not isinstance(cause, StopRun):
            trial.uncertain |= bool(_calls_up_to_a_break(trial, case.task))
        trial.uncertain |= not await is_on_course(graders, evidence)


def _script(task: Task) -> list[ToolCall]:
    steps = task.solution if isinstance(task.solution, tuple) else ()
    return [step for step in steps if isinstance(step, ToolCall)]


def _calls_up_to_a_break(trial: Trial, task: Task) -> list[ToolCall]:
    """They end with one that never returned, and that the solution does not make. Or else none."""
    answered = {step.call_id for step in trial.steps}
    calls = [call for step in trial.steps for call in step.tool_calls]
    for index, call in enumerate(calls):
        if call.id not in answered:
            return [] if replace(call, id="") in _script(task) else calls[: index + 1]
    return []


async def _its_arguments_break_a_tool(trial: Trial, case: Case, limits: Limits) -> bool:
    """Whether a call that hung or killed its tool does so again, while other calls of it work."""

    async def first_to_break(calls: Sequence[ToolCall]) -> ToolCall | None:
        async with case.suite.environment.open(case.task, limits) as sandbox:
            for call in calls:
                try:
                    await sandbox.call(call.name, call.arguments)
                except InfrastructureError:
                    return call
        return None

    if not (calls := _calls_up_to_a_break(trial, case.task)):
        return False
    last, script = calls[-1], _script(case.task)
    if any(call.name == last.name for call in (*script, *calls[:-1])):
        with suppress(Exception):
            return not await first_to_break(script) and await first_to_break(calls) is last
    return False


def _evidence(
    trial: Trial, case: Case, state: Sandbox, ask: Callable[[str], Awaitable[str]] | None = None
) -> Evidence:
    task, ignored = case.task, case.suite.environment.ignored
    return Evidence(trial, state, ignored, task.now, task.context, ask)


def mark_errored(trial: Trial, error: BaseException) -> None:
    trial.outcome, trial.failure_kind, trial.silent, trial.ended = "errored", None, False, None
    trial.problem = describe(error).strip().partition("\n")[0]
    expected = isinstance(error, EveryrunError)
    trial.error = describe(error) if expected else "".join(traceback.format_exception(error))
