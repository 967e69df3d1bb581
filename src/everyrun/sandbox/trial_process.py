"""Our side of an isolated trial's process (`processes/trial_main.py`), with its tools and agent."""

import asyncio
import sqlite3
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyrun.backends import Database
from everyrun.processes import (
    GRACE_SECONDS,
    Channel,
    ChannelClosed,
    Child,
    Methods,
    NeedsIsolation,
    RpcError,
    Terminal,
    TimeLimit,
    connected_child,
    keeping_output,
    trial_command,
)
from everyrun.records import AgentCrashed, InfrastructureError, Outage, Refused, StopRun, ToolSpec
from everyrun.sandbox.slots import Slot, TrialServer, UserCode
from everyrun.tools import ToolInfo, in_time

_TOOL_HOST = "everyrun.tools.tool_host:ToolHost"
_LOADING_SECONDS = 600
_EXIT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Isolation:
    """What runs in a trial's own process, and by which interpreter."""

    agents: bool = False
    """A Python agent, and a solution that is a function."""
    tools: bool = False
    python: str = sys.executable


class TrialProcess:
    """One trial's own process, which starts when it is first needed.

    It is forked from a server of the slot if that is safe, and otherwise started cold.
    Whichever method starts it raises Refused if the user's code does not load.
    """

    tools: Sequence[ToolSpec] = ()

    def __init__(
        self,
        python: str,
        launch: Callable[[], tuple[Mapping[str, str], dict[str, Any]]],
        database: Database,
        tool_seconds: float,
        terminal: Terminal,
        slot: Slot,
    ) -> None:
        """`launch` gives the process's environment, and the settings that it loads by."""
        self._python, self._launch = python, launch
        self._database, self._tool_seconds = database, tool_seconds
        self._terminal = terminal
        self._slot = slot
        self.is_cold = False
        """Whether it was started with no fork server, which would know when its children end."""
        self._stack = AsyncExitStack()
        self._one_at_a_time = asyncio.Lock()
        self._described: list[dict[str, Any]] | None = None
        """None until it has started."""
        self._has_agent = self._agent_ended = self._stopped = self._is_hung = False

    async def describe_tools(self) -> list[ToolInfo]:
        described = await self._start(Path.cwd())
        return [ToolInfo(ToolSpec(**t["spec"]), t["where"], t["wants"]) for t in described]

    async def load_agent(self, name: str, folder: Path, cwd: Path) -> None:
        await self._start(cwd, (name, str(folder)))
        self._has_agent = True
        await self._load("The agent", "load_agent", name, str(folder))

    async def play(self, facts: Mapping[str, Any], methods: Methods) -> None:
        """Play the loaded agent, which may call `methods` meanwhile. Raises as `drive` does."""
        self._channel.methods = {**methods, "terminal": self._use_terminal}
        try:
            await self._channel.call("play", facts)
        except ChannelClosed:
            raise AgentCrashed(await self._exit_report()) from None
        except Exception as error:
            self._agent_ended = True
            raise (Refused(str(error)) if isinstance(error, RpcError) else error) from None
        finally:
            self._channel.stop_answering()
        self._agent_ended = True

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """Call a tool, as `ToolConnection.call` does."""
        async with self._one_at_a_time:
            if self._stopped or self._is_hung:
                return "Error: The trial has ended.", True
            await self._start(Path.cwd())
            self._is_hung = True  # It stays so if the call times out or is cancelled.
            answer = asyncio.ensure_future(self._channel.call("call_tool", name, arguments))
            try:
                result = await in_time(answer, self._tool_seconds, f'The tool "{name}"')
            except ChannelClosed:
                self._is_hung, report = False, await self._exit_report()
                if self._has_agent:
                    raise AgentCrashed(report) from None
                raise InfrastructureError(f'In the tool "{name}", {report}') from None
            self._is_hung = False
            return self._read(result)

    async def finish(self) -> bool:
        """See a call of a tool through, let the process exit by itself, and then end it.

        An agent that is still running is not waited for. Returns False if there was no agent, and
        the tools' background work did not end. `play` reports that for an agent's tools.
        """
        work_ended = True
        try:
            async with self._one_at_a_time:
                is_idle = self._described is not None and self._agent_ended == self._has_agent
                if is_idle and not self._stopped:
                    self._stopped, work_ended = True, self._has_agent
                    seconds = _EXIT_SECONDS + (0 if self._has_agent else GRACE_SECONDS)
                    async with TimeLimit(seconds):
                        work_ended = await self._channel.call("finish", not self._has_agent)
                        await self._child.process.wait()
        except ChannelClosed:
            return True
        except TimeoutError:
            pass
        finally:
            await self.kill()
        return work_ended

    async def kill(self) -> None:
        self._stopped = True
        await self._stack.aclose()

    async def _start(self, cwd: Path, agent: tuple[str, str] | None = None) -> list[dict[str, Any]]:
        """`agent` is the name and folder of one that is about to be loaded."""
        if self._described is None:
            env, setup = self._launch()
            setup["tool_host"] = _TOOL_HOST
            source, folder = (agent[0].rpartition(":")[0], agent[1]) if agent else ("", "")
            varying = {*setup["varying"], *(name for name in env if name.startswith("EVERYRUN_"))}
            fixed = frozenset(item for item in env.items() if item[0] not in varying)
            code = UserCode(source, folder, bool(setup["tools"]), cwd, self._python, fixed)
            server = await self._slot.server_for(code, env)
            while not (server and await self._fork(server, code, env)):
                if not (server := await self._start_new(code, env, setup, agent)):
                    break
            self._described = await self._load(code.subject, "load", setup)
        return self._described

    async def _start_new(
        self,
        code: UserCode,
        env: Mapping[str, str],
        setup: Mapping[str, Any],
        agent: tuple[str, str] | None,
    ) -> TrialServer | None:
        """Start an interpreter. It becomes the slot's server, or else this trial's own process."""
        self._channel, self.is_cold = self._new_channel(), True
        starting = connected_child(trial_command(self._python), env, code.cwd, self._channel)
        self._child: Child[Any] = await self._stack.enter_async_context(starting)
        warm = self._slot.pool.server_settings(code, setup["varying"])
        imported = None
        try:
            imported = await self._load(code.subject, "preload", {**setup, "warm": warm}, agent)
        finally:
            if not imported or imported["problem"]:
                self._keep_output()
        if imported and imported["problem"]:
            self._slot.pool.start_cold(code, f"on import it {imported['problem']}")
        if not imported or imported["problem"]:
            return None
        stack, self.is_cold = self._stack.pop_all(), False
        server = TrialServer(self._child, self._channel, stack, env, imported["read"])
        await self._slot.add(code, server)
        return server

    async def _fork(self, server: TrialServer, code: UserCode, env: Mapping[str, str]) -> bool:
        """False if the server has ended: it was killed, or met a library that it cannot share."""
        self._channel = self._new_channel()
        try:
            self._child = await self._stack.enter_async_context(server.fork(env, self._channel))
        except OSError:
            self._slot.pool.note_failure(code)
            await self._slot.remove(code)
            return False
        self._keep_output()
        return True

    def _new_channel(self) -> Channel:
        errors = AgentCrashed, NeedsIsolation, Outage, StopRun
        return Channel({"terminal": self._use_terminal}, errors=errors)

    def _keep_output(self) -> None:
        self._stack.enter_context(keeping_output(self._child.errors, "isolated process"))

    async def _use_terminal(self, action: str, text: str) -> Any:
        try:
            return await asyncio.to_thread(self._terminal.request, action, text)
        except asyncio.CancelledError:  # The process has died, or been given up on, at the prompt.
            self._terminal.close()
            raise

    async def _load(self, subject: str, method: str, *arguments: Any) -> Any:
        try:
            async with TimeLimit(_LOADING_SECONDS):
                return await self._channel.call(method, *arguments)
        except TimeoutError:
            raise InfrastructureError(f"{subject} did not load in {_LOADING_SECONDS} s.") from None
        except ChannelClosed:
            raise Refused(f"{subject} did not load: {await self._exit_report()}") from None
        except (RpcError, AgentCrashed, Outage, StopRun) as error:
            raise Refused(str(error)) from None

    def _read(self, result: Mapping[str, Any]) -> tuple[str, bool]:
        if "text" in result:
            return result["text"], False
        if "broke" in result:
            raise InfrastructureError(result["broke"])
        if result["code"] and self._database.is_broken_by(_database_error(result["code"])):
            raise InfrastructureError(f"The database broke: {result['error']}")
        return f"Error: {result['error']}", True

    async def _exit_report(self) -> str:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._child.process.wait(), _EXIT_SECONDS)
        output = "" if self._child.errors.closed else self._child.stderr
        return f"its process exited with status {self._child.process.returncode}\n{output}".strip()


def _database_error(code: int | str) -> Exception:
    """An error like the one that a tool raised, by its SQLite code or its SQLSTATE."""
    error = sqlite3.Error()
    if isinstance(code, int):
        error.sqlite_errorcode = code
        return error
    with suppress(ImportError, KeyError):
        from psycopg.errors import lookup

        return lookup(code)()
    return error
