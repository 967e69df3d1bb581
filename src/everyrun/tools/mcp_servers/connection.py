"""One trial's connection: time limits, and errors that show what the server last wrote."""

import asyncio
import os
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Protocol, TypeVar

from everyrun.processes import RpcError, tail, time_limit
from everyrun.records import InfrastructureError, ToolSpec
from everyrun.tools.mcp_servers.messages import Message, read_result

T = TypeVar("T")

START_SECONDS = 60.0
_LAST_OUTPUT_SECONDS = 0.5
_SECONDS_TO_EXIT = 2.0


@dataclass(frozen=True, slots=True)
class ServerProcess:
    """A server's process, cold or forked."""

    errors: IO[bytes]
    status: asyncio.Future[int]
    pid: int

    async def wait_for_exit(self) -> None:
        """Give a server that has been asked to stop a little time to finish its work."""
        await asyncio.wait([self.status], timeout=_SECONDS_TO_EXIT)

    async def terminate(self) -> None:
        if not self.status.done():
            with suppress(OSError):
                os.killpg(self.pid, signal.SIGTERM)
            await self.wait_for_exit()


class McpClient(Protocol):
    """Speaks MCP over one transport.

    It raises RpcError, or an InfrastructureError whose text continues "The server ...".
    """

    @property
    def stray(self) -> Sequence[str]:
        """The last lines of the server's output that were not messages."""

    async def start(self) -> list[ToolSpec]: ...

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Message: ...


class Connection:
    """One trial's `ToolConnection` to an MCP server."""

    def __init__(
        self,
        label: str,
        client: McpClient,
        tool_seconds: float,
        process: ServerProcess | None = None,
    ) -> None:
        self.tools: Sequence[ToolSpec] = ()
        self._label = label
        self._client = client
        self._seconds = tool_seconds
        self._process = process

    async def start(self) -> None:
        seconds = max(self._seconds, START_SECONDS)
        try:
            self.tools = await self._watch(self._client.start, seconds, "while starting")
        except RpcError as error:
            raise self._broken(f"refused to list its tools: {error}") from None

    async def call(
        self, name: str, arguments: Mapping[str, Any], *, first_text_only: bool = False
    ) -> tuple[str, bool]:
        async def ask() -> tuple[str, bool]:
            try:
                return read_result(await self._client.call_tool(name, arguments), first_text_only)
            except RpcError as error:
                return f"Error: {error}", True

        return await self._watch(ask, self._seconds, f'during a call to "{name}"')

    async def _watch(self, work: Callable[[], Awaitable[T]], seconds: float, when: str) -> T:
        working = asyncio.ensure_future(work())
        exited = [self._process.status] if self._process else []
        either: list[asyncio.Future[Any]] = [working, *exited]
        try:
            with suppress(TimeoutError):
                async with time_limit(seconds):
                    await asyncio.wait(either, return_when="FIRST_COMPLETED")
            if not any(each.done() for each in either):
                hint = "If it is only slow, raise --tool-timeout"
                raise self._broken(f"did not answer in {seconds:g} s {when}. {hint}")
            if not working.done() or isinstance(working.exception(), InfrastructureError):
                # A process's last reply, the end of its output and its status come in any order.
                await asyncio.wait(either, timeout=_LAST_OUTPUT_SECONDS)
            if working.done() and not isinstance(working.exception(), InfrastructureError):
                return working.result()
            died = exited and exited[0].done()
            problem = _ending(exited[0].result()) if died else working.exception()
            raise self._broken(f"{problem} {when}")
        finally:
            working.cancel()

    def _broken(self, problem: str) -> InfrastructureError:
        parts = [f"The MCP server {self._label} {problem.rstrip('.')}."]
        if self._client.stray:
            parts += ["Its standard output had lines that are not MCP:", *self._client.stray]
        if self._process and (errors := tail(self._process.errors)):
            parts += ["Its standard error ends:", errors]
        return InfrastructureError("\n".join(parts))


def _ending(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"
