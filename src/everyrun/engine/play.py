"""One trial, from a fresh database to a verdict."""

import asyncio
import re
import time
import traceback
from collections.abc import Awaitable, Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from everyrun.agents import Agent, CannotReplay, Episode, GatewayAgent, Replay, User
from everyrun.engine.participants import Participants
from everyrun.engine.prepare import TaskFixture, play_solution
from everyrun.engine.variants import DrawnVariant
from everyrun.grading import (
    SchemaChanges,
    conclude,
    each_grader,
    grade,
    is_right_so_far,
    judge_caller,
)
from everyrun.models import Model
from everyrun.processes import NO_BREAKPOINTS, Log, NeedsIsolation
from everyrun.records import (
    DIVERGED,
    SCHEMA,
    Check,
    DatabaseDamaged,
    EveryrunError,
    Evidence,
    Grader,
    InfrastructureError,
    Limits,
    Outage,
    Recording,
    RunOptions,
    StopRun,
    Task,
    ToolCall,
    Trial,
    TrialSpec,
    calls_in,
    describe,
)
from everyrun.sandbox import Sandbox
from everyrun.suites import draw_wording_and_persona

_MISSING_ROW = re.compile("NoneType|IndexError|StopIteration|not enough values|returned None")
_BREAKPOINT_IN_A_COMMAND = (
    "A breakpoint in a `cmd:` agent or an MCP server was skipped, since its input is not the "
    "terminal. Attach a remote debugger, or call the code as a Python agent or tool with -j 1."
)


async def play(
    spec: TrialSpec,
    fixture: TaskFixture,
    participants: Participants,
    options: RunOptions,
    trial: Trial | None = None,
) -> Trial:
    """Play one attempt at the spec on a fresh sandbox, grade it, and return it.

    Raises only Outage, StopRun and cancellation: any other problem errors the trial. A given
    `trial` is updated in place, even if this raises. If the agent had already lost by then, its
    outcome is "failed", so that it is not played again.
    """
    trial, began = trial or spec.new_trial(), time.monotonic()
    trial.started_at = datetime.now(UTC).isoformat(timespec="milliseconds")
    environment, limits = fixture.suite.environment, options.limits
    try:
        spec = _with_draws(spec, fixture.task, participants, options.seed)
        trial.wording, trial.persona = spec.wording, spec.persona
        fixture, began = (await fixture.ready()).for_trial(spec), time.monotonic()
        agent, user = participants.agents[spec.agent], participants.user_for(spec, fixture.task)
        if recording := spec.recording:
            fixture = _as_recorded(fixture, recording, has_judge=bool(participants.judge_model))
            agent = user = _replay_agent(recording, fixture, agent, user)
        variant = fixture.variants.draw(spec, options.seed, environment.ignored)
        with _keeping_logs(trial, environment.warnings):
            async with environment.open(fixture.task, limits) as sandbox:
                sandbox.interceptor = variant.interceptor
                episode = Episode(trial, fixture.task, sandbox, user, limits, options.seed)
                if await _converse(episode, agent, fixture, variant):
                    variant.mark(trial, sandbox.schema)
                    await grade_trial(trial, fixture, sandbox, participants.judge_model)
                if recording:
                    await _keep_database(recording, fixture, sandbox, trial)
        await assign_blame(trial, fixture, limits)
    except (Outage, StopRun):
        raise
    except Exception as error:
        await _record_error(trial, error, fixture, limits)
    finally:
        trial.seconds = round(time.monotonic() - began, 4)
        unscore_draft(trial, fixture.task)
    return trial


def unscore_draft(trial: Trial, task: Task) -> None:
    """Take the verdict from a trial of a draft. Its checks and its `problem` stay, to be shown."""
    if task.draft and trial.outcome != "errored":
        trial.outcome, trial.failure_kind, trial.silent = "unscored", None, False
        trial.harmful = trial.failed_check = None


def _with_draws(spec: TrialSpec, task: Task, participants: Participants, seed: int) -> TrialSpec:
    """The spec with a wording and a persona, if it names none. A script plays no persona."""
    if spec.recording:
        return spec
    wording, persona = draw_wording_and_persona(task, spec.number, seed)
    persona = (spec.persona or persona) if task.user and participants.user_model else None
    return replace(spec, wording=spec.wording or wording, persona=persona)


@contextmanager
def _keeping_logs(trial: Trial, warnings: list[str]) -> Iterator[None]:
    """Give the trial all that users' code and processes write inside, however that ends."""
    log = Log()
    try:
        with log.capturing():
            yield
    finally:
        trial.logs = log.text()
        if NO_BREAKPOINTS in trial.logs and _BREAKPOINT_IN_A_COMMAND not in warnings:
            warnings.append(_BREAKPOINT_IN_A_COMMAND)


async def _converse(
    episode: Episode,
    agent: Agent,
    fixture: TaskFixture,
    variant: DrawnVariant,
) -> bool:
    """Hold the conversation. If it is cut short, grade what there is of it, and raise the cause.

    Returns False if the cause is damage to the trial's database, which is the agent's failure.
    """
    try:
        async with agent.observing(episode):
            await episode.run(agent.play(episode))
    except (NeedsIsolation, CannotReplay):  # What it left may not be the agent's doing.
        raise
    except (Exception, asyncio.CancelledError) as cause:
        is_recorded = isinstance(agent, Replay) and not agent.is_live
        if is_recorded and isinstance(cause, asyncio.CancelledError):  # It has tried nothing new.
            raise
        await _grade_interrupted(episode, fixture, variant, cause)
        if episode.trial.ended != "damaged" or not isinstance(cause, DatabaseDamaged):
            raise
        return False
    return True


async def _record_error(
    trial: Trial, error: Exception, fixture: TaskFixture, limits: Limits
) -> None:
    """Error the trial, or fail it if the agent's own arguments broke a tool."""
    if trial.outcome != "unscored":  # Only removing the sandbox went wrong. The verdict stands.
        return
    mark_errored(trial, error)
    if await _its_arguments_break_a_tool(trial, fixture, limits):
        trial.ended, trial.uncertain = "crashed", False
        wrote = fixture.suite.environment.ignored.compared(trial.changes)
        problem = f"its call broke a tool: {trial.problem}"
        conclude(trial, [Check("agent", False, problem, harmful=None if wrote else False)])


async def grade_trial(
    trial: Trial, fixture: TaskFixture, state: Sandbox, model: Model | None
) -> None:
    """Run the task's checks on the trial and its end state, and give the trial its outcome."""
    ask = judge_caller(model, trial) if model else None
    graders, expected = fixture.task.graders, fixture.task.schema_changes
    if expected is not None and any(c.table == SCHEMA for c in (*expected, *trial.changes)):
        graders = (SchemaChanges(expected), *graders)
    evidence = _evidence(trial, fixture, state, ask)
    await grade(graders, evidence, graded_at_limits=fixture.task.rules.graded_at_limits)
    if _a_check_raised(trial):
        try:
            await state.poll()
        except Exception:  # The database has gone, so the check says nothing about the agent.
            trial.checks = [replace(check, raised=False) for check in trial.checks]


async def assign_blame(trial: Trial, fixture: TaskFixture, limits: Limits) -> None:
    """Decide a trial that made a check raise, or damaged its database, by playing the solution.

    If that does the same, the test is at fault and the trial is errored. Otherwise it fails.
    With no solution the start state stands in, where a check may well miss a row that is still
    to be written. Call it with no sandbox open.
    """
    if trial.ended != "damaged" and not _a_check_raised(trial):
        return
    try:
        async with fixture.suite.environment.open(fixture.task, limits) as sandbox:
            right = await play_solution(fixture, sandbox, Limits())
            await grade_trial(right, fixture, sandbox, None)
    except DatabaseDamaged as damage:
        mark_errored(trial, damage)
        trial.checks, trial.uncertain = [], True
        return
    bugs = [check for check in right.checks if check.raised]
    start_is_right = any(check.name == "changes" and check.passed for check in right.checks)
    if fixture.task.solution is None and not start_is_right:
        bugs = [check for check in bugs if not _MISSING_ROW.search(check.message)]
    if not bugs:
        conclude(trial, [_as_failed(check) if check.raised else check for check in trial.checks])


def _a_check_raised(trial: Trial) -> bool:
    return trial.outcome == "errored" and any(check.raised for check in trial.checks)


def _as_failed(check: Check) -> Check:
    cause = check.message.partition("\n")[0]
    return replace(check, passed=False, message=f"what the agent left breaks a check: {cause}")


async def _grade_interrupted(
    episode: Episode, fixture: TaskFixture, variant: DrawnVariant, cause: BaseException
) -> None:
    """Fail the trial if the agent has already lost. Otherwise leave it to be played again."""
    trial, sandbox = episode.trial, episode.sandbox
    stopped = isinstance(cause, asyncio.CancelledError)
    trial.ended, trial.error = "interrupted", "The run was stopped." if stopped else describe(cause)
    if damage := await episode.note_changes_so_far(cause):
        trial.ended, trial.error = "damaged", str(damage)
    variant.mark(trial, sandbox.schema)
    await grade_trial(trial, fixture, sandbox, None)
    # Which attempts an outage cuts short depends on how long they take, and so on how they go.
    trial.uncertain |= isinstance(cause, Outage) and not damage
    if trial.outcome != "failed":
        trial.outcome, trial.ended, trial.checks = "unscored", None, []
        graders = list(each_grader(fixture.task.graders))
        if not stopped and not isinstance(cause, StopRun):
            trial.uncertain |= bool(_calls_until_unanswered(trial, fixture.task))
        trial.uncertain |= not await is_right_so_far(graders, _evidence(trial, fixture, sandbox))


def _solution_calls(task: Task) -> list[ToolCall]:
    return [line for line in task.script if isinstance(line, ToolCall)]


def _calls_until_unanswered(trial: Trial, task: Task) -> list[ToolCall]:
    """The trial's calls, up to one that never returned. Empty if none, or the solution makes it."""
    answered = {step.call_id for step in trial.steps}
    calls = calls_in(trial.steps)
    for index, call in enumerate(calls):
        if call.id not in answered:
            return [] if replace(call, id="") in _solution_calls(task) else calls[: index + 1]
    return []


async def _its_arguments_break_a_tool(trial: Trial, fixture: TaskFixture, limits: Limits) -> bool:
    """Whether a call that hung or killed its tool does so again, while other calls of it work."""

    async def first_to_break(calls: Sequence[ToolCall]) -> ToolCall | None:
        async with fixture.suite.environment.open(fixture.task, limits) as sandbox:
            for call in calls:
                try:
                    await sandbox.call(call.name, call.arguments)
                except InfrastructureError:
                    return call
        return None

    if not (calls := _calls_until_unanswered(trial, fixture.task)):
        return False
    last, script = calls[-1], _solution_calls(fixture.task)
    if any(call.name == last.name for call in (*script, *calls[:-1])):
        with suppress(Exception):
            return not await first_to_break(script) and await first_to_break(calls) is last
    return False


def _evidence(
    trial: Trial,
    fixture: TaskFixture,
    state: Sandbox,
    ask: Callable[[str], Awaitable[str]] | None = None,
) -> Evidence:
    task, ignored = fixture.task, fixture.suite.environment.ignored
    return Evidence(trial, state, ignored, task.now, task.context, ask)


def mark_errored(trial: Trial, error: BaseException) -> None:
    """Make the trial errored, with no verdict. An unexpected error keeps its traceback."""
    trial.outcome, trial.failure_kind, trial.silent, trial.ended = "errored", None, False, None
    trial.harmful = trial.failed_check = None
    trial.problem = describe(error).strip().partition("\n")[0]
    expected = isinstance(error, EveryrunError)
    trial.error = describe(error) if expected else "".join(traceback.format_exception(error))


@dataclass(frozen=True, slots=True)
class _RecordedJudgement(Grader):
    """The judge's earlier answer, which holds if the trial went as it had."""

    name = "judge"
    check: Check | None

    @property
    def needs_judge(self) -> bool:
        return True

    async def grade(self, evidence: Evidence) -> Check:
        if self.check and not any(mark.kind == DIVERGED for mark in evidence.trial.marks):
            return self.check
        return Check(self.name, None, "no recorded answer holds, so give --judge-model")


def _as_recorded(fixture: TaskFixture, recording: Recording, *, has_judge: bool) -> TaskFixture:
    """The fixture with the recorded request and, in a replay with no judge, its answers."""
    task, judgements = fixture.task, recording.judgements
    opening = recording.trial.steps[: recording.opening(task)]
    if task.request and opening and opening[-1].role == "user" and opening[-1].text:
        task = replace(task, request=opening[-1].text)
    if not has_judge:
        is_left_out = judgements is None and task.default_judge
        graders = (
            _RecordedJudgement((judgements or {}).get(place)) if each.needs_judge else each
            for place, each in enumerate(task.graders)
            if not (each.needs_judge and is_left_out)
        )
        task = replace(task, graders=tuple(graders))
    return replace(fixture, task=task)


def _replay_agent(recording: Recording, fixture: TaskFixture, agent: Agent, user: User) -> Replay:
    """A `Replay`, which acts as both the agent and the user while the recording lasts."""
    replay = Replay(recording, agent, user, fixture.task, fixture.suite.environment.ignored)
    if recording.runs_agent and isinstance(agent, GatewayAgent):
        replay.agent = agent.following(replay)
    return replay


async def _keep_database(
    recording: Recording, fixture: TaskFixture, sandbox: Sandbox, trial: Trial
) -> None:
    """If the recording asks for it, keep the database and put its URL in the trial's metadata."""
    if recording.keep:
        backend = fixture.suite.environment.backend
        url = await asyncio.to_thread(backend.keep, sandbox.database, recording.keep)
        trial.metadata["database"] = url
