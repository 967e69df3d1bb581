"""A user's Python function as an agent or a solution: in this process, or in the trial's own."""

import asyncio
import inspect
import re
from collections.abc import Sequence
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from everyrun.agents.api import Charge, open_agent_api
from everyrun.agents.episode import Agent, Ended, Episode
from everyrun.agents.event_loop import AgentLoop
from everyrun.files import source_files
from everyrun.processes import RelayedConversation, drive, load_object, untracked, verify_agent
from everyrun.records import (
    AgentFunction,
    InputError,
)
from everyrun.sandbox import Environment, TrialProcess, refuse_if_connected

_RELAYED = {"messages", "tools", "mcp_url", "db_url", "call", "record", "end_turn", "left_running"}


@dataclass
class FunctionAgent(Agent):
    """Calls the function that `name` gives, as `file.py:function` or `module:function`."""

    external = True
    name: str
    folder: Path
    """What `name` is relative to."""
    function: AgentFunction | None = None
    """None until it is imported, which it never is if every trial is isolated."""
    charge: Charge | None = None
    is_solution: bool = False

    def load(self, environments: Sequence[Environment]) -> None:
        shared = [each for each in environments if not each.isolation.agents]
        attribute, isolated = self.name.rpartition(":")[2], len(shared) < len(environments)
        has_no_name = "<" in attribute and self.function is None
        if has_no_name or (isolated and not attribute.isidentifier()):
            raise InputError(
                f'to be {"isolated" if isolated else "resumed"}, "{self.name}" must be a function '
                "at the top level of a file: file.py:name."
            )
        files = source_files(self.name, self.folder)
        with ExitStack() as stack:
            for each in environments:
                each.variables.read_env_files({self.folder, *(file.parent for file in files)})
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


def name_of(function: AgentFunction) -> str:
    """How `--agent` would name a function. One with no such name cannot be resumed by it."""
    plain = inspect.unwrap(function)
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
