"""Our side of a trial's own process, which holds its Python agent or solution, and its tools.

The process (`processes/trial_main.py`) makes every request. It asks what to load, then for the
agent to play and, on another thread, for each call of a tool.
"""

import asyncio
import json
import socket
import sqlite3
import sys
from collections.abc import Callable, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.backends import Database
from everyrun.processes import GRACE_SECONDS, LEFT_RUNNING, child_command, child_process
from everyrun.records import AgentCrashed, InfrastructureError, Refused, ToolSpec
from everyrun.tools import ToolInfo, in_time

_LONGEST_LINE = 256 * 2**20
_LOADING_SECONDS = 600
_EXIT_SECONDS = 2


@dataclass(frozen=True, slots=True)
class Isolation:
    """What runs in a trial's own process, and by which interpreter."""

    agents: bool = False
    """A Python agent, and a solution that is a function."""
    tools: bool = False
    python: str = sys.executable


class Request(NamedTuple):
    number: int
    method: str
    arguments: Sequence[Any]


class TrialProcess:
    """It starts when it is first needed. Raises Refused if the user's code does not load."""

    tools: Sequence[ToolSpec] = ()

    def __init__(
        self,
        python: str,
        launch: Callable[[], tuple[Mapping[str, str], dict[str, Any]]],
        database: Database,
        tool_seconds: float,
    ) -> None:
        """`launch` gives the process's environment, and the answer to its first request."""
        self._python, self._launch = python, launch
        self._database, self._tool_seconds = database, tool_seconds
        self._stack = AsyncExitStack()
        self._one_at_a_time = asyncio.Lock()
        self._requests: asyncio.Queue[Request | None] = asyncio.Queue()
        self._results: asyncio.Queue[Request | None] = asyncio.Queue()
        self._idle: Request | None = None
        self._next_call: Request | None = None
        self._has_agent = self._stopped = False
        self._is_hung = False

    async def describe_tools(self) -> list[ToolInfo]:
        described = (await self._start(Path.cwd())).arguments[0]
        return [ToolInfo(**each | {"spec": ToolSpec(**each["spec"])}) for each in described]

    async def load_agent(self, name: str, folder: Path, cwd: Path) -> Request:
        """Returns the request for the conversation's facts. `next_request` has the others."""
        self.reply(await self._start(cwd), [name, str(folder)])
        self._has_agent = True
        return await self._loaded("The agent", "loaded")

    async def next_request(self) -> Request:
        if request := await self._requests.get():
            return request
        raise AgentCrashed(await self._last_words())

    def reply(self, request: Request, result: Any, error: str | None = None) -> None:
        if not self._writer.is_closing():
            self._writer.write(f"{json.dumps([request.number, result, error])}\n".encode())

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        async with self._one_at_a_time:
            if self._stopped or self._is_hung:
                return "Error: The trial has ended.", True
            await self._start(Path.cwd())
            if waiting := self._next_call or await self._results.get():
                self._next_call, self._is_hung = None, True
                self.reply(waiting, [name, arguments])
                answer = asyncio.ensure_future(self._results.get())
                self._next_call = await in_time(answer, self._tool_seconds, f'The tool "{name}"')
            self._is_hung = False
            if self._next_call is None:
                self._results.put_nowait(None)
                if self._has_agent:
                    raise AgentCrashed(await self._last_words())
                raise InfrastructureError(f'In the tool "{name}", {await self._last_words()}')
            return self._read(self._next_call.arguments[0])

    async def finish(self, last: Request | None = None) -> bool:
        """See a call of a tool through, let the process exit by itself, and then end it.

        `last` is the agent's last request. Without it, an agent that is still running is not
        waited for. Returns False if the tools' background work did not end.
        """
        try:
            async with self._one_at_a_time:
                if self._idle and not self._stopped and (last or not self._has_agent):
                    self._stopped = True
                    self.reply(last or self._idle, None)
                    seconds = _EXIT_SECONDS + (0 if last else GRACE_SECONDS)
                    with suppress(TimeoutError):
                        status = await asyncio.wait_for(self._child.process.wait(), seconds)
                        return status != LEFT_RUNNING
            return True
        finally:
            await self.kill()

    async def kill(self) -> None:
        self._stopped = True
        await self._stack.aclose()

    async def _start(self, cwd: Path) -> Request:
        if self._idle is None:
            env, setup = self._launch()
            ours, theirs = map(self._stack.enter_context, socket.socketpair())
            argv = child_command(self._python, theirs.fileno())
            starting = child_process(argv, env, cwd, pass_fds=[theirs.fileno()])
            self._child = await self._stack.enter_async_context(starting)
            theirs.close()
            reader, self._writer = await asyncio.open_connection(sock=ours, limit=_LONGEST_LINE)
            self._stack.callback(self._writer.transport.abort)
            self._stack.callback(asyncio.create_task(self._listen(reader)).cancel)
            subject = "The tools" if setup["tools"] else "The agent"
            self.reply(await self._loaded(subject, "started"), setup)
            self._idle = await self._loaded(subject, "idle")
        return self._idle

    async def _loaded(self, subject: str, method: str) -> Request:
        try:
            request = await asyncio.wait_for(self._requests.get(), _LOADING_SECONDS)
        except TimeoutError:
            raise InfrastructureError(f"{subject} did not load in {_LOADING_SECONDS} s.") from None
        if request is None:
            raise Refused(f"{subject} did not load: {await self._last_words()}")
        if request.method != method:
            raise Refused(request.arguments[1])
        return request

    async def _listen(self, reader: asyncio.StreamReader) -> None:
        try:
            with suppress(ConnectionError, ValueError):
                while (line := await reader.readline()).endswith(b"\n"):
                    request = Request(*json.loads(line))
                    queue = self._results if request.method == "next_call" else self._requests
                    queue.put_nowait(request)
        finally:
            self._requests.put_nowait(None)
            self._results.put_nowait(None)

    def _read(self, result: Mapping[str, Any]) -> tuple[str, bool]:
        if "text" in result:
            return result["text"], False
        if "broken" in result:
            raise InfrastructureError(result["broken"])
        if result["code"] and self._database.is_broken_by(_database_error(result["code"])):
            raise InfrastructureError(f"The database broke: {result['error']}")
        return f"Error: {result['error']}", True

    async def _last_words(self) -> str:
        with suppress(TimeoutError):
            await asyncio.wait_for(self._child.process.wait(), _EXIT_SECONDS)
        words = "" if self._child.errors.closed else self._child.stderr
        return f"its process exited with status {self._child.process.returncode}\n{words}".strip()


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
