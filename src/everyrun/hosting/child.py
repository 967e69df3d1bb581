"""The main program of an agent's own process: one trial, relayed over a socket as JSON lines."""

import asyncio
import dataclasses
import itertools
import json
import os
import socket
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from everyrun.hosting.code import load_object
from everyrun.hosting.driver import drive, verify_agent
from everyrun.hosting.relay import RelayedConversation
from everyrun.records import EveryrunError

# Makes this copy of everyrun importable, and none of the packages that are installed beside it.
_BOOTSTRAP = """
import importlib, importlib.util, sys
if sys.version_info < (3, 11):
    sys.exit("everyrun needs Python 3.11 or later, and this is " + sys.version.split()[0])
spec = importlib.util.spec_from_file_location("everyrun", sys.argv.pop(1))
sys.modules["everyrun"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["everyrun"])
importlib.import_module("everyrun.hosting.child").main()
"""


def child_command(python: str, agent: str, descriptor: int) -> list[str]:
    package = Path(__file__).parent.parent / "__init__.py"
    return [python, "-c", _BOOTSTRAP, str(package), agent, str(descriptor)]


class _Line:
    def __init__(self, descriptor: int) -> None:
        self._socket = socket.socket(fileno=descriptor)
        self._socket.set_inheritable(False)
        self._waiting: dict[int, Future[Any]] = {}
        self._numbers = itertools.count()
        self._lock = threading.Lock()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, method: str, *arguments: Any) -> Future[Any]:
        answer: Future[Any] = Future()
        answer.set_running_or_notify_cancel()
        with self._lock:
            self._waiting[number := next(self._numbers)] = answer
            line = json.dumps([number, method, arguments], default=_as_json)
            self._socket.sendall(f"{line}\n".encode())
        return answer

    def _listen(self) -> None:
        for line in self._socket.makefile("rb"):
            number, result, error = json.loads(line)
            answer = self._waiting.pop(number)
            if error is None:
                answer.set_result(result)
            else:
                answer.set_exception(EveryrunError(error))
        os._exit(1)


def _as_json(value: Any) -> Any:
    """Messages and usage come as the objects of many SDKs."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return getattr(value, "value", None) or getattr(value, "__dict__", None) or str(value)


def main() -> None:
    name, line = sys.argv.pop(1), _Line(int(sys.argv.pop(1)))
    try:
        function = load_object(name, Path.cwd(), "--agent")
        verify_agent(function, name)
        conversation = RelayedConversation(line.send("loaded").result(), line.send)
        asyncio.run(drive(function, conversation, conversation.end_turn))
    except EveryrunError as error:
        wait = getattr(error, "retry_after", None)
        line.send("raised", type(error).__name__, str(error), wait).result()
    else:
        line.send("finished").result()
