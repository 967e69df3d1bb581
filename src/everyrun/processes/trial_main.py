"""The main program of a trial's own process: its tools and agent, over a socket as JSON lines."""

import asyncio
import dataclasses
import itertools
import json
import os
import pkgutil
import socket
import sys
import threading
from collections.abc import Mapping
from concurrent.futures import Future
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from everyrun.processes.agent.conversation import RelayedConversation
from everyrun.processes.agent.driver import drive, verify_agent
from everyrun.processes.environment.env_files import masking_env_files
from everyrun.processes.user_code.loading import load_object
from everyrun.processes.user_code.patches import patched
from everyrun.processes.user_code.threads import JobThread
from everyrun.records import EveryrunError, InputError

LEFT_RUNNING = 76
"""The exit status of a process with no agent, if its tools' background work did not end."""

# Makes this copy of everyrun importable, and none of the packages that are installed beside it.
_BOOTSTRAP = """
import importlib, importlib.util, sys
if sys.version_info < (3, 11):
    sys.exit("everyrun needs Python 3.11 or later, and this is " + sys.version.split()[0])
spec = importlib.util.spec_from_file_location("everyrun", sys.argv.pop(1))
sys.modules["everyrun"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["everyrun"])
importlib.import_module("everyrun.processes.trial_main").main()
"""


def child_command(python: str, descriptor: int) -> list[str]:
    package = Path(__file__).parent.parent / "__init__.py"
    return [python, "-c", _BOOTSTRAP, str(package), str(descriptor)]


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
    line = _Line(int(sys.argv.pop(1)))
    setup = line.send("started").result()
    try:
        with patched(), masking_env_files(setup["masked"]):
            tools, worker = _serve_tools(setup, line) if setup["tools"] else ([], JobThread())
            if agent := line.send("idle", tools).result():
                _play(agent[0], agent[1], line, worker)
            elif not asyncio.run(worker.settle()):
                os._exit(LEFT_RUNNING)
    except EveryrunError as error:
        wait = getattr(error, "retry_after", None)
        line.send("raised", type(error).__name__, str(error), wait).result()


def _play(name: str, folder: str, line: _Line, tools: JobThread) -> None:
    function = load_object(name, Path(folder))
    verify_agent(function, name)
    conversation = RelayedConversation(line.send("loaded").result(), line.send)
    asyncio.run(drive(function, conversation, tools))
    line.send("finished").result()


def _serve_tools(setup: Mapping[str, Any], line: _Line) -> tuple[list[dict[str, Any]], JobThread]:
    """Load them and answer their calls on a worker. Returns their descriptions, and that."""
    if not all(map(find_spec, setup["needs"])):
        sys.path += setup["packages"]  # everyrun's own, after all of this interpreter's.
    try:
        host_class = pkgutil.resolve_name("everyrun.tools.tool_host:ToolHost")
    except ImportError:
        raise InputError(
            f"isolated tools need Pydantic. Install it for {sys.executable}."
        ) from None
    host = host_class(setup["tools"], setup["trial"])
    threading.Thread(target=asyncio.run, args=[host.serve(line.send)], daemon=True).start()
    return host.described(), host.worker
