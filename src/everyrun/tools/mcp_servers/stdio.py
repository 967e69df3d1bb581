"""An MCP server on standard streams, started for each trial, and our client for it.

The SDK's client is not used here. It takes over a second to import, and builds and validates
models of every message, which for a large reply costs more than a whole warm server does.
"""

import asyncio
import json
import os
from collections import deque
from collections.abc import AsyncIterator, Mapping
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from typing import Any

import orjson

from everyrun.processes import Channel, ChannelClosed, Command, RpcError
from everyrun.records import VERSION, InfrastructureError, ToolSpec
from everyrun.tools.interfaces import ToolServer
from everyrun.tools.mcp_servers.connection import (
    Connection,
    Message,
    ServerProcess,
    encode,
    list_tools,
)
from everyrun.tools.mcp_servers.launcher import Launcher

_CLIENT = {"name": "everyrun", "version": VERSION}
_HANDSHAKE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}


class StdioServer(Launcher, ToolServer):
    """A suite's `command` that speaks MCP on its standard input and output."""

    def __init__(self, command: Command, *, warm: bool = False, preload: bool = False) -> None:
        """`warm` forks each trial's process from one that has imported the server's libraries.

        `preload` promises that the server's own code reads nothing of a trial as it is imported,
        so that all of it above `if __name__ == "__main__"` runs once too, before the fork.
        """
        super().__init__(command, warm, preload)

    @asynccontextmanager
    async def connect(
        self, values: Mapping[str, str], tool_seconds: float
    ) -> AsyncIterator[Connection]:
        async with AsyncExitStack() as stack:
            async with self.start_slot():
                process, writer, client = await self._start(values, stack)
                connection = Connection(f"`{self.command}`", client, tool_seconds, process)
                await connection.start()
            yield connection
            # The end of its input asks a server to tidy up and exit. It is killed in any case.
            writer.close()
            await process.wait_for_exit()

    async def _start(
        self, values: Mapping[str, str], stack: AsyncExitStack
    ) -> tuple[ServerProcess, asyncio.WriteTransport, "StdioClient"]:
        loop = asyncio.get_running_loop()
        with ExitStack() as theirs:
            stdin, requests = os.pipe()
            theirs.callback(os.close, stdin)
            writer, _ = await loop.connect_write_pipe(
                asyncio.Protocol, os.fdopen(requests, "wb", 0)
            )
            replies, stdout = os.pipe()
            theirs.callback(os.close, stdout)
            client = StdioClient(writer)
            stack.callback(client.close)
            reader, _ = await loop.connect_read_pipe(lambda: client, os.fdopen(replies, "rb", 0))
            stack.callback(reader.close)
            launch = self.launch(values, stdin=stdin, stdout=stdout)
            return await stack.enter_async_context(launch), writer, client


class StdioClient(Channel):
    """An `McpClient` that reads a server's output, and puts up with what else is printed there."""

    def __init__(self, writer: asyncio.WriteTransport) -> None:
        super().__init__({"ping": _answer_ping})
        self.stray: deque[str] = deque(maxlen=5)
        self._writer = writer
        self._every_request: Message = {}

    async def start(self) -> list[ToolSpec]:
        """The handshake comes first, as some older servers die of a method that they don't know."""
        try:
            await self._request("initialize", _HANDSHAKE)
            self._send({"jsonrpc": "2.0", "method": "notifications/initialized"})
        except RpcError as refusal:
            self._every_request = {"_meta": _ENVELOPE}
            try:
                await self._request("server/discover", {})
            except RpcError:
                raise refusal from None
        return await list_tools(
            lambda at: self._request("tools/list", {"cursor": at} if at else {})
        )

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Message:
        return await self._request("tools/call", {"name": name, "arguments": dict(arguments)})

    def connection_made(self, transport: Any) -> None:
        """This transport only reads. The server's input is another pipe."""

    def connection_lost(self, exc: Exception | None) -> None:
        self._receive(self._line)  # Its last line may have no line end.
        super().connection_lost(exc)

    async def _request(self, method: str, params: Message) -> Message:
        try:
            reply = await self.exchange(method, params | self._every_request)
        except ChannelClosed as closed:
            raise InfrastructureError(str(closed)) from None
        match reply:
            case {"result": dict(result)}:
                return result
            case {"error": {"message": problem}} | {"error": str(problem)}:
                raise RpcError(problem)
        raise InfrastructureError(f"answered {method} with {str(reply)[:200]}")

    def _encode(self, message: Message) -> bytes:
        return encode(message) + b"\n"

    def _decode(self, line: bytearray) -> Message | None:
        if (message := _parse(line)) is None and line.strip():
            self.stray.append(line[:300].decode(errors="replace").rstrip())
        return message


async def _answer_ping(*_: Any) -> Message:
    return {}


def _parse(line: bytearray) -> Message | None:
    """The message on a line, which may follow something that was printed with no line end."""
    start = 0
    for _ in range(8):
        if (start := line.find(b'{"', start) if start else line.find(b"{")) < 0:
            break
        with suppress(ValueError, RecursionError):
            if "jsonrpc" in (message := _loads(line[start:] if start else line)):
                return message
        start += 1
    return None


def _loads(text: bytearray) -> Message:
    try:
        return dict(orjson.loads(text))
    except orjson.JSONDecodeError:
        # NaN, bytes that are not UTF-8, or the half of an emoji that JavaScript's slice() leaves.
        lenient = json.dumps(json.loads(text.decode(errors="replace")), ensure_ascii=False)
        return dict(json.loads(lenient.encode(errors="replace")))
