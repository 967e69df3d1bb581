"""The protocol between everyrun and its child processes: JSON-RPC 2.0, one message a line.

Either end may call the other. This file has the messages, and the end for code with no event loop.
`channel.py` has the end for code that has one.

It imports nothing of everyrun and runs on Python 3.9, so that a script in any of the user's
interpreters can load it by its path.
"""

from __future__ import annotations

import itertools
import json
import socket
import sys
from collections.abc import Callable, Mapping
from typing import Any

Message = dict[str, Any]

METHOD_NOT_FOUND = -32601
_METHOD_RAISED = -32000
_READ_BYTES = 2**18
_MAX_FILES = 8


class ChannelClosed(ConnectionError):
    """The other end is gone, or this one was closed."""


class RpcError(Exception):
    """The other end answered a call with an error."""


def request(method: str, params: Any, number: int | None = None) -> Message:
    """A call. Without a `number` it is a notification, which gets no answer."""
    numbered = {} if number is None else {"id": number}
    return {"jsonrpc": "2.0", **numbered, "method": method, "params": params}


def reply(call: Message, **outcome: Any) -> Message:
    """The answer to a call. `outcome` is its `result` or its `error`."""
    return {"jsonrpc": "2.0", "id": call["id"], **outcome}


def error_of(error: BaseException, text: str) -> Message:
    """An exception as the `error` of a reply, with its class's name and its numeric attributes."""
    numbers = {name: v for name, v in vars(error).items() if isinstance(v, (int, float))}
    data = {"type": type(error).__name__, "attributes": numbers}
    return {"code": _METHOD_RAISED, "message": text, "data": data}


def result_of(answer: Message, errors: tuple[type[Exception], ...] = ()) -> Any:
    """A reply's result. Its error is raised as the one of `errors` with its name, or RpcError."""
    if "result" in answer:
        return answer["result"]
    problem = answer["error"]
    data = problem.get("data", {})
    kind = next((each for each in errors if each.__name__ == data.get("type")), RpcError)
    error = kind(problem["message"])
    vars(error).update(data.get("attributes", {}))
    raise error


def encode(message: Message, default: Callable[[Any], Any] | None = None) -> bytes:
    """One line. `default` turns a value that is not JSON into one that is."""
    return json.dumps(message, default=default).encode() + b"\n"


def parent_socket() -> socket.socket:
    """In a process that `connected_child` started: its socket. Takes the last of `sys.argv`."""
    end = socket.socket(fileno=int(sys.argv.pop()))
    end.set_inheritable(False)
    return end


class BlockingChannel:
    """The end for one thread. It starts no other and reads nothing ahead, so it may fork or exec.

    Every method raises ConnectionError once the other end is gone.
    """

    def __init__(self, end: socket.socket, default: Callable[[Any], Any] | None = None) -> None:
        self.socket = end
        self._default = default
        self._numbers = itertools.count(1)

    def call(self, method: str, *arguments: Any) -> Any:
        """The other end's result. That end must send nothing else before it has answered."""
        self._send(request(method, arguments, next(self._numbers)))
        return result_of(self.receive()[0])

    def notify(self, method: str, *arguments: Any) -> None:
        self._send(request(method, arguments))

    def receive(self) -> tuple[Message, list[int]]:
        """The next message, and the file descriptors that came with it."""
        line, files = bytearray(), []
        while not line.endswith(b"\n"):
            if not (waiting := self.socket.recv(_READ_BYTES, socket.MSG_PEEK)):
                raise ChannelClosed
            size = waiting.find(b"\n") + 1 or len(waiting)
            data, attached, _, _ = socket.recv_fds(self.socket, size, _MAX_FILES)
            line += data
            files += attached
        return json.loads(line), files

    def reply(self, call: Message, result: Any) -> None:
        self._send(reply(call, result=result))

    def answer_next(self, methods: Mapping[str, Callable[..., Any]]) -> None:
        """Wait for one call, and send back what its method returns or raises."""
        call, _ = self.receive()
        try:
            self.reply(call, methods[call["method"]](*call["params"]))
        except Exception as error:
            self._send(reply(call, error=error_of(error, f"{type(error).__name__}: {error}")))

    def _send(self, message: Message) -> None:
        self.socket.sendall(encode(message, self._default))
