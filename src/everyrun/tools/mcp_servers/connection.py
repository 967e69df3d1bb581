"""One trial's connection to a server, whichever transport it uses.

It sets the time limits, reads the server's answers, and words errors that show its last output.
"""

import asyncio
import json
import os
import signal
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any, Protocol, TypeVar

from pydantic_core import to_jsonable_python

from everyrun.processes import RpcError, TimeLimit, tail
from everyrun.records import InfrastructureError, ToolSpec

T = TypeVar("T")
Message = dict[str, Any]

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
                return _read_result(await self._client.call_tool(name, arguments), first_text_only)
            except RpcError as error:
                return f"Error: {error}", True

        return await self._watch(ask, self._seconds, f'during a call to "{name}"')

    async def _watch(self, work: Callable[[], Awaitable[T]], seconds: float, when: str) -> T:
        working = asyncio.ensure_future(work())
        exited = [self._process.status] if self._process else []
        either: list[asyncio.Future[Any]] = [working, *exited]
        try:
            with suppress(TimeoutError):
                async with TimeLimit(seconds):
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


def encode(message: Mapping[str, Any]) -> bytes:
    """Strict JSON. Raises RpcError for what is not, such as NaN.

    A server would drop such a request unanswered, and the agent's mistake would look like a hang.
    """
    try:
        return json.dumps(
            message, ensure_ascii=False, allow_nan=False, default=to_jsonable_python
        ).encode()
    except (ValueError, RecursionError) as error:
        raise RpcError(f"The arguments are not valid JSON: {error}") from None


async def list_tools(page_at: Callable[[str | None], Awaitable[Message]]) -> list[ToolSpec]:
    """Every page of the list. `page_at` takes a cursor."""
    tools: list[ToolSpec] = []
    cursors: list[str | None] = [None]
    while True:
        page = await page_at(cursors[-1])
        if not isinstance(listed := page.get("tools"), list):
            raise InfrastructureError("answered tools/list without a list of tools")
        tools += map(_tool_spec, filter(_is_for_models, listed))
        if not (cursor := page.get("nextCursor")):
            return tools
        if cursor in cursors:
            raise InfrastructureError("lists the same page of tools again and again")
        cursors.append(cursor)


def _is_for_models(tool: Any) -> bool:
    """An MCP app may have tools that only its own interface is to call."""
    match tool:
        case {"_meta": {"ui": {"visibility": list(audience)}}}:
            return "model" in audience
    return True


def _tool_spec(tool: Any) -> ToolSpec:
    match tool:
        case {"name": str(name)} if isinstance(schema := tool.get("inputSchema") or {}, dict):
            description = str(tool.get("description") or "")
            return ToolSpec(name, description, schema or {"type": "object", "properties": {}})
    raise InfrastructureError(f"lists a tool with no name or a bad schema: {str(tool)[:200]}")


def _read_result(result: Message, first_text_only: bool) -> tuple[str, bool]:
    """A call's result as text, and whether it is an error."""
    if result.get("resultType") == "input_required":
        return "Error: The tool asked its client for input, and this client has none.", True
    if not isinstance(blocks := result.get("content") or [], list):
        raise InfrastructureError("sent a result whose content is not a list")
    parts = list(map(_block_text, blocks))
    texts = [block["text"] for block in blocks if block.get("type") == "text"]
    if texts and first_text_only:
        parts = texts[:1]
    elif not any(texts) and (structured := result.get("structuredContent")) is not None:
        parts = [*filter(None, parts), json.dumps(structured, ensure_ascii=False)]
    return "\n".join(parts), bool(result.get("isError"))


def _block_text(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": uri} | {"resource": {"uri": uri}}:
            return f"[resource: {uri}]"
        case {"type": str(kind)} if kind != "text":
            return f"[{kind}: {block.get('mimeType', 'unknown format')}, not shown]"
    raise InfrastructureError(f"sent content that is not MCP: {str(block)[:200]}")
