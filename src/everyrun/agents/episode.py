"""A trial in progress: the `Agent` that plays, and the `Episode` that it acts through.

An episode runs the agent's calls in the sandbox, passes its replies to the user, enforces the
limits, and adds each of these to the trial as a step.
"""

import asyncio
import copy
import json
import re
import secrets
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Coroutine, Sequence
from contextlib import AbstractAsyncContextManager, closing, nullcontext
from dataclasses import replace
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from everyrun.agents.endings import Clock, Ended
from everyrun.agents.user import User
from everyrun.agents.user_turns import MALFORMED, UserTurns
from everyrun.processes import GRACE_SECONDS
from everyrun.records import (
    AgentCrashed,
    Change,
    DatabaseDamaged,
    Ending,
    Fingerprint,
    InfrastructureError,
    Limits,
    Mark,
    Outage,
    Step,
    StopRun,
    Task,
    ToolCall,
    Trial,
    Usage,
    combine_changes,
)
from everyrun.sandbox import Environment, Sandbox
from everyrun.tools import ToolResult

T = TypeVar("T")

_CLEANUP_SECONDS = 5
_AFTER_LAST_REPLY_SECONDS = GRACE_SECONDS + 5
"""More than the longest wait for background work, which the time limit must not cut short."""
_SQL_ARGUMENT = re.compile(
    r'[ \[]"(?:\s|\\[nt]|\()*(?:select|with|insert|update|delete|create|alter|drop|lock|do|call)\b',
    re.IGNORECASE,
)
"""A JSON string that starts like a statement."""


class Agent(ABC):
    """What is tested. One instance plays all of a run's trials, many at a time."""

    scripted = False
    """A script and not a model, which every result must say."""
    external = False
    """The user's own program, which may act through tools that we cannot see."""
    code: Fingerprint | None = None
    code_folders: Collection[Path] = ()
    """Where its code may look for a `.env` file."""
    can_isolate = False
    """It is Python that a trial's own process can import."""
    argv: Sequence[str] = ()
    """The command that starts it, if it is a program."""

    def load(self, environments: Sequence[Environment]) -> None:  # noqa: B027
        """Get ready to play in these. Raises InputError. It may be called again."""

    async def verify(self) -> None:  # noqa: B027
        """Before any trial, raise InputError or Refused if the agent cannot work."""

    def observing(self, episode: "Episode") -> AbstractAsyncContextManager[None]:
        """Entered for the whole of an episode, and left before its trial is graded."""
        return nullcontext()

    @abstractmethod
    async def play(self, episode: "Episode") -> None:
        """Act, and call `episode.end_turn` with each reply, until that returns False."""


def instructions(task: Task) -> str:
    """The system message."""
    parts = [task.policy]
    if task.now:
        parts.append(f"It is now {task.now:%A}, {task.now.isoformat(sep=' ', timespec='minutes')}.")
    if task.context:
        parts.append(f"The application knows: {json.dumps(task.context, ensure_ascii=False)}")
    return "\n\n".join(filter(None, parts))


class Episode:
    """One agent's conversation in one sandbox. Start reading at `run`.

    The agent uses `call` or `act` for tools and `end_turn` to reply. If one of those raises, the
    episode ends with that exception, whether or not the agent catches it.
    """

    def __init__(
        self, trial: Trial, task: Task, sandbox: Sandbox, user: User, limits: Limits, seed: int
    ) -> None:
        self.trial = trial
        self.task = task
        self.sandbox = sandbox
        self.limits = limits = task.rules.limits(limits)
        self.seed = seed
        self.id = sandbox.trial_id = f"{trial.number}-{secrets.token_hex(8)}"
        self.clock = Clock(limits.seconds)
        self.instructions = instructions(task)
        self.steps = trial.steps
        self.steps += [Step("system", self.instructions)] if self.instructions else []
        self.steps += copy.deepcopy(task.rules.history)
        self.steps += [Step("user", task.request)] if task.request else []
        self.is_metered = False
        """The gateway counts the agent's tokens, so what the agent reports of them is left out."""
        self.reported_tokens = 0
        """All that the agent has reported, whether or not they were left out."""
        self.claim_changes: Callable[[list[Change]], list[Change]] = list
        """Is offered the changes that no call of ours made, and returns those that it leaves."""
        self._user = UserTurns(user, trial, task, sandbox, limits, self.exclusively)
        sandbox.on_request, sandbox.on_broken = self._add_request, self.abort
        self._calls = 0
        self._final_ending: Ending | None = None
        """Set once the user has had the last reply. No limit or outage changes it after that."""
        self._lock = asyncio.Lock()
        self._actions: set[asyncio.Task[Any]] = set()
        self._stop_reason: asyncio.Future[BaseException] = (
            asyncio.get_running_loop().create_future()
        )
        """The first reason for the episode to end: `Ended`, `AgentCrashed`, or what broke it."""

    @property
    def conversation(self) -> list[Step]:
        """The steps that the agent has seen."""
        return [step for step in self.steps if step.reaches_agent]

    @property
    def is_over(self) -> bool:
        return self._stop_reason.done()

    @property
    def is_acting(self) -> bool:
        """Whether an action that was given to `exclusively` is running."""
        return self._lock.locked()

    def raise_if_over(self) -> None:
        if self.is_over:
            raise self._stop_reason.result()

    def random(self) -> Random:
        """The same numbers for the same seed and trial, in whatever order trials are played."""
        return Random(repr((self.seed, *self.trial.key)))

    def spend(self, usage: Usage) -> None:
        """Add to the agent's tokens and cost."""
        self.trial.spend("agent", usage)

    async def call(self, call: ToolCall) -> Step:
        """Make one call, as a message of its own, and return the tool's step."""

        async def ask_and_answer() -> Step:
            named = replace(call, id=f"call{len(self.steps) + 1:05d}")
            self._count_call()
            self.steps.append(Step("assistant", tool_calls=[named]))
            self._end_if_last_message()
            return await self._answer(named)

        return await self.exclusively(ask_and_answer)

    async def act(self, step: Step, rejection: str | None = None) -> None:
        """Add a model's message, and answer its calls in order; a malformed one by `rejection`."""
        self.steps.append(step)
        self._end_if_last_message()
        for call in step.tool_calls:
            self._count_call()
            result = await self._answer(call, rejection)
        if not result.failed and (relayed := self.task.rules.relay(call.name, result.text)):
            self.steps.append(Step("assistant", relayed, name=call.name))
        if self.task.rules.is_spent(self._user.since_request):
            raise Ended("turn_limit")

    async def end_turn(self, reply: Step) -> bool:
        """Give the user the agent's reply. True if the user says something more."""

        async def add_reply() -> None:
            reply.changes += self.claim_changes(await self.sandbox.poll())
            self.steps.append(reply)

        await self.exclusively(add_reply)
        self._final_ending = await self._guarded(lambda: self._user.answer(reply))
        if self._final_ending:
            self.clock.extend_to(_AFTER_LAST_REPLY_SECONDS)
        return self._final_ending is None

    async def poll(self) -> list[Change]:
        """What has been committed since the last step, to which it is added."""
        self._attach_changes(changes := await self.exclusively(self.sandbox.poll))
        return changes

    def note_left_running(self) -> None:
        """Fail the trial because background work did not end, so its end state is not known."""
        if not any(mark.kind == "left_running" for mark in self.trial.marks):
            message = f"background work was still running {GRACE_SECONDS:g} s after the last reply"
            self.trial.marks.append(Mark("left_running", message, len(self.steps)))

    async def exclusively(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run an action that adds steps, one at a time. It completes even if this is cancelled."""

        async def with_lock() -> T:
            async with self._lock:
                return await self._guarded(action)

        task = asyncio.ensure_future(with_lock())
        self._actions.add(task)
        task.add_done_callback(self._discard)
        return await asyncio.shield(task)

    def abort(self, reason: BaseException) -> None:
        """End the episode for this reason, unless it has already ended."""
        if not self.is_over:
            self._stop_reason.set_result(reason)

    async def run(self, agent: Coroutine[Any, Any, None]) -> None:
        """Play the agent to the end, and record the ending and the net changes on the trial.

        A limit or a crash of the agent is an ending. Anything else that stops it is raised.
        """
        playing = asyncio.ensure_future(agent if self.task.request else self._open_then(agent))
        try:
            await self._wait_for_end(playing)
            await self._record_ending(playing)
        finally:
            for task in (playing, *self._actions):
                task.cancel()
            self.abort(Ended("done"))
            await asyncio.wait([playing], timeout=_CLEANUP_SECONDS)
            playing.add_done_callback(self._discard)
        if not await self.sandbox.stop_writers():
            self.note_left_running()
        late, self.trial.changes = await self.sandbox.finish(self.trial.error)
        self._attach_changes(late)
        self.trial.uncertain |= self.sandbox.database.uncertain

    async def note_changes_so_far(self, cause: BaseException) -> DatabaseDamaged | None:
        """After `run` has raised `cause`, note what had been written. Returns any damage."""
        damage = cause if isinstance(cause, DatabaseDamaged) else None
        try:
            late, self.trial.changes = await self.sandbox.changes_so_far()
            self._attach_changes(late)
        except Exception as error:
            self.trial.changes = combine_changes([c for s in self.steps for c in s.all_changes])
            if isinstance(error, DatabaseDamaged | StopRun):  # A full disk explains any damage.
                return error if isinstance(error, DatabaseDamaged) else None
        return damage

    async def _open_then(self, agent: Coroutine[Any, Any, None]) -> None:
        """Have the user write the request, and then play the agent."""
        with closing(agent):
            self.task = replace(self.task, request=await self._guarded(self._user.open))
            await agent

    async def _wait_for_end(self, playing: "asyncio.Task[None]") -> None:
        """Return once the agent has returned or raised, time is up, or `abort` was called."""
        either: Sequence[asyncio.Future[Any]] = (playing, self._stop_reason)
        while not playing.done() and not self.is_over:
            if self.clock.left <= 0:
                self.abort(Ended("time_limit"))
            timeout = max(self.clock.left, 0.05)
            await asyncio.wait(either, timeout=timeout, return_when=asyncio.FIRST_COMPLETED)
        if playing.done():
            self.abort(_error_of(playing) or Ended("done"))

    async def _record_ending(self, playing: "asyncio.Task[None]") -> None:
        """Stop the agent, let its calls in flight complete, and set `trial.ended`."""
        playing.cancel()
        reason = self._stop_reason.result()
        if self._final_ending and isinstance(reason, Ended | Outage):
            reason = Ended(self._final_ending)
        if not isinstance(reason, Ended | AgentCrashed):
            raise reason
        unfinished = list(self._actions)
        await asyncio.wait([playing], timeout=_CLEANUP_SECONDS)
        if unfinished:
            await asyncio.wait(unfinished)
        for task in (playing, *unfinished):
            error = _error_of(task) if task.done() else None
            too_late = self._final_ending and isinstance(error, Outage)
            if error and not too_late and not isinstance(error, Ended | AgentCrashed):
                raise error
        if isinstance(reason, Ended):
            self.trial.ended = reason.ending
        else:
            self.trial.ended, self.trial.error = "crashed", str(reason)

    async def _guarded(self, action: Callable[[], Awaitable[T]]) -> T:
        """Run an action off the agent's clock. If it raises, the episode ends."""
        self.raise_if_over()
        try:
            with self.clock.paused():
                return await action()
        except Exception as error:
            self.abort(error)
            raise

    def _discard(self, task: "asyncio.Task[Any]") -> None:
        self._actions.discard(task)
        if not task.cancelled():
            task.exception()  # It has been dealt with, so asyncio need not report it.

    def _end_if_last_message(self) -> None:
        if self.task.rules.is_last(self.steps[-1]):
            raise Ended("done")

    def _count_call(self) -> None:
        self._calls += 1
        if self._calls > self.limits.most_calls:
            raise Ended("call_limit")

    async def _answer(self, call: ToolCall, rejection: str | None = None) -> Step:
        if call.malformed is None:
            with self.clock.paused():
                result = await self._run_tool(call)
        else:
            result = ToolResult(rejection or MALFORMED, failed=True)
        self._attach_changes(result.earlier)
        return self._add_result(call, result)

    async def _run_tool(self, call: ToolCall) -> ToolResult:
        """A tool that hangs in SQL that the agent wrote has used up the agent's own time."""
        try:
            return await self.sandbox.call(call.name, call.arguments)
        except InfrastructureError:
            if (
                _SQL_ARGUMENT.search(json.dumps(call.arguments))
                and await self.sandbox.cancel_statement()
            ):
                raise Ended("time_limit") from None
            raise

    def _add_request(self, service: str, call: ToolCall, result: ToolResult) -> None:
        """Record a request to a service. After the end, only its changes are recorded."""
        if self._user.requests is not None:
            self._user.requests += result.earlier + result.changes
            return
        if self.is_over:
            self._attach_changes(result.earlier + result.changes)
            return
        call = replace(call, id=f"http{len(self.steps) + 1:05d}")
        earlier = self.claim_changes(result.earlier)
        self.steps.append(Step("assistant", "", [call], changes=earlier, service=service))
        step = self._add_result(call, result)
        step.text, step.service = f"{result.status} {result.text}".strip(), service

    def _add_result(self, call: ToolCall, result: ToolResult) -> Step:
        step = Step("tool", result.text, name=call.name, call_id=call.id, failed=result.failed)
        step.changes, step.fault = result.changes, result.fault
        self.steps.append(step)
        return step

    def _attach_changes(self, changes: list[Change]) -> None:
        """Changes that no call of ours made go to the latest step that is not the user's."""
        changes = self.claim_changes(changes)
        if changes and self.steps[-1].role == "user":
            self.steps.append(Step("assistant"))
        self.steps[-1].changes += changes


def _error_of(task: "asyncio.Task[Any]") -> BaseException | None:
    return AgentCrashed("CancelledError") if task.cancelled() else task.exception()
