"""A user's Python function as an agent or a solution: in this process, or in the trial's own."""

import asyncio
import inspect
import re
import threading
import time
from collections.abc import Coroutine, Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, ClassVar

from everyrun.agents.api import open_agent_api
from everyrun.agents.endings import Ended
from everyrun.agents.episode import Agent, Episode
from everyrun.files import source_files
from everyrun.models import Spend
from everyrun.processes import RelayedConversation, drive, load_object, untracked, verify_agent
from everyrun.records import (
    AgentCrashed,
    AgentFunction,
    InfrastructureError,
    InputError,
)
from everyrun.sandbox import Environment, TrialProcess, refuse_if_connected

_RELAYED = {
    "messages",
    "tools",
    "mcp_url",
    "db_url",
    "model_url",
    "call",
    "record",
    "end_turn",
    "left_running",
}
_HEARTBEAT_SECONDS = 0.1
_CLEANUP_SECONDS = 3
_SAMPLES = 100


@dataclass
class FunctionAgent(Agent):
    """Calls the function that `name` gives, as `file.py:function` or `module:function`."""

    external = True
    name: str
    folder: Path
    """What `name` is relative to."""
    function: AgentFunction | None = None
    """None until it is imported, which it never is if every trial is isolated."""
    charge: Spend | None = None
    is_solution: bool = False

    def __post_init__(self) -> None:
        files = source_files(self.name, self.folder)
        self.code_folders = {self.folder, *(file.parent for file in files)}
        self.can_isolate = self.function is None

    def load(self, environments: Sequence[Environment]) -> None:
        shared = [each for each in environments if not each.isolation.agents]
        attribute, isolated = self.name.rpartition(":")[2], len(shared) < len(environments)
        has_no_name = "<" in attribute and self.function is None
        if has_no_name or (isolated and not attribute.isidentifier()):
            raise InputError(
                f'to be {"isolated" if isolated else "resumed"}, "{self.name}" must be a function '
                "at the top level of a file: file.py:name."
            )
        with ExitStack() as stack:
            for each in environments:
                each.variables.read_env_files(self.code_folders)
                stack.enter_context(each.variables.guarding())
            if shared:
                self.function = self.function or load_object(self.name, self.folder, "--agent")
                verify_agent(self.function, self.name)
            for each in shared:
                refuse_if_connected([self.function], each.variables)

    async def play(self, episode: Episode) -> None:
        if episode.sandbox.isolation.agents:
            await self._play_isolated(episode, episode.sandbox.process)
        else:
            assert self.function is not None
            await self._play_here(episode, self.function)

    async def _play_here(self, episode: Episode, function: AgentFunction) -> None:
        loop, abandoned = asyncio.get_running_loop(), False
        episode.sandbox.share_addresses("an agent that is not isolated", is_agent=True)

        def send(method: str, *arguments: Any) -> Future[Any]:
            # An agent that is being stopped can still report what it has spent.
            if abandoned or (episode.is_over and method != "record"):
                raise Ended("done")
            with untracked():
                return asyncio.run_coroutine_threadsafe(getattr(api, method)(*arguments), loop)

        async with open_agent_api(episode, self.charge) as api:
            conversation = RelayedConversation(api.facts(), send)
            agent = drive(function, conversation)
            try:
                await AgentLoop.shared().run(agent, episode)
            finally:
                abandoned = True

    async def _play_isolated(self, episode: Episode, process: TrialProcess) -> None:
        async with open_agent_api(episode, self.charge) as api:
            try:
                with episode.clock.paused():  # Importing a framework is not the agent's time.
                    cwd = Path.cwd() if self.is_solution else self.folder
                    await process.load_agent(self.name, self.folder, cwd)
                await process.play(api.facts(), {name: getattr(api, name) for name in _RELAYED})
            finally:
                with episode.clock.paused():
                    await process.finish()


class AgentLoop:
    """The event loop that users' agents run on, which measures how long they have blocked it.

    They share one, for the life of the process, because they share clients that are tied to a loop.
    It has its own thread, so that an agent that blocks cannot stop the tools that it waits for.
    """

    _shared: ClassVar["AgentLoop | None"] = None

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._running = self._started = 0
        self._has_heartbeat = False
        self._last_heartbeat = time.monotonic()
        self._blocked_so_far = 0.0
        """Seconds for which the loop was blocked, up to the last heartbeat."""
        threading.Thread(target=self._run_forever, name="everyrun-agents", daemon=True).start()

    @classmethod
    def shared(cls) -> "AgentLoop":
        cls._shared = cls._shared or cls()
        return cls._shared

    async def run(self, agent: Coroutine[Any, Any, None], episode: Episode) -> None:
        """Await the agent. If this is cancelled, so is the agent, which gets time to clean up.

        Raises InfrastructureError if it ran out of time while other agents blocked the loop.
        """
        if not self._running:
            self._last_heartbeat = time.monotonic()
        others, number, blocked = self._running, self._started + 1, self._blocked_seconds()
        self._running, self._started = others + 1, number
        tasks: list[asyncio.Task[Any] | None] = []
        done = asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._run_on_loop(agent, tasks), self._loop)
        )
        limit, by_itself = episode.limits.seconds, 0.0
        try:
            while not done.done():
                # Sampled, so that an agent that hangs the loop itself is not excused by that.
                since = time.monotonic()
                await asyncio.wait([done], timeout=max(limit / _SAMPLES, _HEARTBEAT_SECONDS))
                if asyncio.current_task(self._loop) in tasks:
                    by_itself += time.monotonic() - since
            done.result()
        except asyncio.CancelledError:
            if done.cancelled():
                raise AgentCrashed("CancelledError") from None
            self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks if task])
            by_others = self._blocked_seconds() - blocked - by_itself
            timed_out = episode.clock.left <= 0 and by_itself < limit * 0.9
            starved = timed_out and by_others > max(limit / 4, 5 * _HEARTBEAT_SECONDS)
            await self._wait_for_cleanup(done)
            if starved and (others or self._started > number):
                episode.trial.uncertain = True  # It may have run out of time by itself.
                raise InfrastructureError(
                    "An async agent blocked the event loop that all its trials share, so this one "
                    "could not be timed. Make it a plain `def`, or use --isolate."
                ) from None
            raise
        finally:
            self._running -= 1

    def _run_forever(self) -> None:
        while True:
            # From any task, these two also stop the loop, and with it every other trial's agent.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    async def _wait_for_cleanup(self, done: "asyncio.Future[None]") -> None:
        done.add_done_callback(lambda _: done.cancelled() or done.exception())
        with suppress(asyncio.CancelledError):
            await asyncio.wait([done], timeout=_CLEANUP_SECONDS)
        stuck = not done.done() and time.monotonic() - self._last_heartbeat > _CLEANUP_SECONDS
        if stuck and AgentLoop._shared is self:
            AgentLoop._shared = None  # It may never run again, so later trials get a new one.

    async def _run_on_loop(
        self, agent: Coroutine[Any, Any, None], tasks: "list[asyncio.Task[Any] | None]"
    ) -> None:
        tasks.append(asyncio.current_task())
        if not self._has_heartbeat:
            self._heartbeat()
        await agent

    def _heartbeat(self) -> None:
        self._blocked_so_far, self._last_heartbeat = self._blocked_seconds(), time.monotonic()
        self._has_heartbeat = self._running > 0
        if self._has_heartbeat:
            self._loop.call_later(_HEARTBEAT_SECONDS, self._heartbeat)

    def _blocked_seconds(self) -> float:
        return self._blocked_so_far + max(
            time.monotonic() - self._last_heartbeat - 2 * _HEARTBEAT_SECONDS, 0
        )


def name_of(function: AgentFunction) -> str:
    """How `--agent` would name a function. One with no such name cannot be resumed by it."""
    plain = inspect.unwrap(function.func if isinstance(function, partial) else function)
    name = getattr(plain, "__qualname__", type(plain).__name__)
    if name.isidentifier() and getattr(plain, "__globals__", {}).get(name) is not function:
        name = f"<{name}>"  # The bare name is its class's, or that of the function that it wraps.
    code = getattr(plain, "__code__", None)
    return f"{code.co_filename if code else type(plain).__module__}:{name}"


def code_of(name: str, folder: Path) -> list[Path]:
    """A function's source files, found without importing it. It may be installed elsewhere."""
    files = source_files(name, folder)
    with suppress(ImportError, ValueError):
        spec = None if any(map(Path.is_file, files)) else find_spec(re.split("[.:]", name)[0])
        if spec and spec.has_location and spec.origin:
            home = Path(spec.origin).parents[bool(spec.submodule_search_locations)]
            files = source_files(name, home)
    return files
