"""The end of the child protocol (`protocol.py`) for code on an event loop."""

import asyncio
import base64
import itertools
import json
import pickle
import socket
import sys
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any

from everyrun.processes.protocol import (
    METHOD_NOT_FOUND,
    ChannelClosed,
    Message,
    encode,
    error_of,
    reply,
    request,
    result_of,
)
from everyrun.records import describe

Methods = Mapping[str, Callable[..., Awaitable[Any]]]


class Channel(asyncio.Protocol):
    """Makes calls and answers the other end's, many at a time, in the order that they arrive.

    `methods` are what the other end may call, and can be replaced at any time. What one of them
    raises is raised at that end: as itself if its class is in that end's `errors`, else as
    RpcError. `default` turns a value that is not JSON into one that is.
    """

    longest_line = 256 * 2**20

    def __init__(
        self,
        methods: Methods | None = None,
        *,
        errors: tuple[type[Exception], ...] = (),
        default: Callable[[Any], Any] | None = None,
    ) -> None:
        self.methods = methods or {}
        self._errors, self._default = errors, default
        self._numbers = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Message | None]] = {}
        self._answering: set[asyncio.Task[None]] = set()
        self._line = bytearray()
        self._closed = asyncio.Event()
        self._why_closed = ""

    async def open(self, end: socket.socket) -> None:
        """Start to read and write on a connected socket, which the channel then owns."""
        self._socket = end
        await asyncio.get_running_loop().create_connection(lambda: self, sock=end)

    async def call(self, method: str, *arguments: Any, files: Sequence[int] = ()) -> Any:
        """What the other end's method returns. Raises ChannelClosed if no answer can come.

        A `BlockingChannel` at the other end gets copies of the descriptors in `files`.
        """
        answer = await self.exchange(method, self._pack(arguments), files)
        return self._unpack(result_of(answer, self._errors))

    async def exchange(self, method: str, params: Any, files: Sequence[int] = ()) -> Message:
        """Send a call with these `params` as they are, and return the whole reply."""
        if self._closed.is_set():
            raise ChannelClosed(self._why_closed)
        number = next(self._numbers)
        self._send(request(method, params, number), files)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        try:
            if (answer := await self._waiting[number]) is None:
                raise ChannelClosed(self._why_closed)
            return answer
        finally:
            del self._waiting[number]

    def stop_answering(self) -> None:
        """Withdraw the methods, and cancel those that are running."""
        self.methods = {}
        for task in self._answering:
            task.cancel()

    def close(self, why: str = "was disconnected") -> None:
        """Stop answering, and fail the calls that are waiting. `why` is their errors' text."""
        if not self._closed.is_set():
            self._closed.set()
            self._why_closed = why
            self.stop_answering()
            for number in self._waiting:
                self._resolve(number, None)
            if not self._writer.is_closing() or self._writer.get_write_buffer_size():
                self._writer.abort()

    async def wait_closed(self) -> None:
        """Wait until either end has closed it, and the methods that were running have ended."""
        await self._closed.wait()
        if self._answering:
            await asyncio.wait(self._answering)

    def connection_made(self, transport: Any) -> None:
        self._writer: asyncio.WriteTransport = transport

    def data_received(self, data: bytes) -> None:
        *ends, rest = data.split(b"\n")
        for end in ends:
            line, self._line = self._line, bytearray()
            line += end
            self._receive(line)
        self._line += rest
        if len(self._line) > self.longest_line:
            self._line.clear()
            self.close(f"wrote a line of over {self.longest_line // 2**20} MB")

    def connection_lost(self, exc: Exception | None) -> None:
        self.close("closed its output")

    def _receive(self, line: bytearray) -> None:
        match message := self._decode(line):
            case {"method": _}:
                self._answering.add(task := asyncio.create_task(self._answer(message)))
                task.add_done_callback(self._answering.discard)
            case {"id": int(number)}:
                self._resolve(number, message)
            case {"id": None, "error": _} if len(self._waiting) == 1:  # It could not read ours.
                self._resolve(next(iter(self._waiting)), message)

    def _resolve(self, number: int, answer: Message | None) -> None:
        if (waiting := self._waiting.get(number)) and not waiting.done():
            waiting.set_result(answer)

    async def _answer(self, call: Message) -> None:
        try:
            if method := self.methods.get(str(call["method"])):
                result = await method(*self._unpack(call.get("params") or ()))
                self._reply(call, result=self._pack(result))
            else:
                self._reply(call, error={"code": METHOD_NOT_FOUND, "message": "Method not found"})
        except Exception as error:
            self._on_method_error(call, error)

    def _reply(self, call: Message, **outcome: Any) -> None:
        if "id" in call:
            self._send(reply(call, **outcome))

    def _send(self, message: Message, files: Sequence[int] = ()) -> None:
        if self._writer.is_closing():
            return
        line = self._encode(message)
        if files:
            if self._writer.get_write_buffer_size():  # The files would overtake what is waiting.
                raise BlockingIOError
            line = line[socket.send_fds(self._socket, [line], files) :]
        self._writer.write(line)

    # What a subclass may do differently.

    def _encode(self, message: Message) -> bytes:
        return encode(message, self._default)

    def _decode(self, line: bytearray) -> Any:
        try:
            return json.loads(line)
        except ValueError:
            self.close("wrote a line that is not JSON")

    def _pack(self, value: Any) -> Any:
        return value

    def _unpack(self, value: Any) -> Any:
        return value

    def _on_method_error(self, call: Message, error: Exception) -> None:
        self._reply(call, error=error_of(error, describe(error)))


class PickleChannel(Channel):
    """Carries any Python values, between two processes that run the same everyrun.

    A method returns the errors that it expects. One that raises closes the channel.
    """

    longest_line = sys.maxsize

    def _pack(self, value: Any) -> list[str]:
        return [base64.b64encode(pickle.dumps(value)).decode()]

    def _unpack(self, value: list[str]) -> Any:
        return pickle.loads(base64.b64decode(value[0]))

    def _on_method_error(self, call: Message, error: Exception) -> None:
        self.close(describe(error))
