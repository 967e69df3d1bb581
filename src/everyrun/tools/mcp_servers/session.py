"""An MCP client for standard streams: one JSON-RPC message a line.

The SDK's client is not used here. It takes over a second to import, and builds and validates
models of every message, which for a large reply costs more than a whole warm server does.
"""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import orjson

from everyrun.records import VERSION, InfrastructureError, ToolSpec
from everyrun.tools.mcp_servers.messages import Message, RpcError, encode, list_tools

_CLIENT = {"name": "everyrun", "version": VERSION}
_HANDSHAKE = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": _CLIENT}
_ENVELOPE = {
    "io.modelcontextprotocol/protocolVersion": "2026-07-28",
    "io.modelcontextprotocol/clientCapabilities": {},
    "io.modelcontextprotocol/clientInfo": _CLIENT,
}
_LONGEST_LINE = 256 * 2**20
_METHOD_NOT_FOUND = -32601


class Session(asyncio.Protocol):
    """Reads the server's output. An InfrastructureError's text continues "The server ..."."""

    def __init__(self, writer: asyncio.WriteTransport) -> None:
        self.stray: deque[str] = deque(maxlen=5)
        """The last lines that were not messages."""
        self._writer = writer
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Message]] = {}
        self._line = bytearray()
        self._ended: str | None = None
        self._every_request: Message = {}

    async def start(self) -> list[ToolSpec]:
        """The handshake comes first, as some older servers die of a method that they don't know."""
        try:
            await self._request("initialize", _HANDSHAKE)
            self._send({"method": "notifications/initialized"})
        except RpcError as refusal:
            self._every_request = {"_meta": _ENVELOPE}
            try:
                await self._request("server/discover", {})
            except RpcError:
                raise refusal from None
        return await list_tools(
            lambda at: self._request("tools/list", {"cursor": at} if at else {})
        )

    async def call(self, name: str, arguments: Mapping[str, Any]) -> Message:
        return await self._request("tools/call", {"name": name, "arguments": dict(arguments)})

    def data_received(self, data: bytes) -> None:
        start = 0
        while (end := data.find(b"\n", start)) >= 0:
            line, self._line = self._line, bytearray()
            line += data[start:end]
            self._read(line)
            start = end + 1
        self._line += data[start:]
        if len(self._line) > _LONGEST_LINE:
            self._line.clear()
            self._end(f"wrote a line of over {_LONGEST_LINE // 2**20} MB")

    def connection_lost(self, exc: Exception | None) -> None:
        self._read(self._line)
        self._end("closed its output")

    async def _request(self, method: str, params: Message) -> Message:
        if self._ended:
            raise InfrastructureError(self._ended)
        number = next(self._ids)
        self._send({"id": number, "method": method, "params": params | self._every_request})
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            reply = await self._waiting[number]
        finally:
            del self._waiting[number]
        match reply:
            case {"result": dict(result)}:
                return result
            case {"error": {"message": problem}} | {"error": str(problem)}:
                raise RpcError(problem)
        raise InfrastructureError(self._ended or f"answered {method} with {str(reply)[:200]}")

    def _send(self, message: Message) -> None:
        if not self._writer.is_closing():
            self._writer.write(encode({"jsonrpc": "2.0", **message}) + b"\n")

    def _read(self, line: bytearray) -> None:
        match message := _parse(line):
            case {"method": "ping", "id": number}:
                self._send({"id": number, "result": {}})
            case {"method": _, "id": number}:
                error = {"code": _METHOD_NOT_FOUND, "message": "Method not found"}
                self._send({"id": number, "error": error})
            case {"id": int(number)}:
                self._answer(number, message)
            case {"id": None, "error": _} if len(self._waiting) == 1:  # It could not read ours.
                self._answer(next(iter(self._waiting)), message)
            case None if line.strip():
                self.stray.append(line[:300].decode(errors="replace").rstrip())

    def _answer(self, number: int, reply: Any) -> None:
        if (waiting := self._waiting.get(number)) and not waiting.done():
            waiting.set_result(reply)

    def _end(self, reason: str) -> None:
        self._ended = self._ended or reason
        for number in self._waiting:
            self._answer(number, {})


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
