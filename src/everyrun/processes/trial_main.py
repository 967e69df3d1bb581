"""The program of an isolated trial's process, which holds its Python tools and its agent.

It answers the calls of `sandbox/trial_process.py`: `load` first, then any of `call_tool`,
`load_agent` and `play`, and `finish` last. While it plays, the agent calls the trial in turn.

Before those comes `preload`, which may import the user's code. If that can safely be forked, this
process becomes a fork server, and each trial's calls are answered by a child. If not, it goes on as
the trial's process itself, so nothing is ever imported twice for one trial.
"""

import asyncio
import dataclasses
import faulthandler
import os
import pkgutil
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from everyrun.processes.agent import RelayedConversation, drive, verify_agent
from everyrun.processes.channel import Channel, Methods
from everyrun.processes.environment.env_files import masking_env_files
from everyrun.processes.environment.originals import OriginalGuard
from everyrun.processes.environment.unusable import NeedsIsolation, refusals
from everyrun.processes.fork_server.application import ApplicationServer
from everyrun.processes.protocol import BlockingChannel, RpcError, parent_socket
from everyrun.processes.user_code.background import untracked
from everyrun.processes.user_code.debugger import debugging
from everyrun.processes.user_code.loading import load_object
from everyrun.processes.user_code.logs import ChildLog, routing_output
from everyrun.processes.user_code.patches import patched
from everyrun.processes.user_code.threads import JobThread
from everyrun.records import EveryrunError, InputError

# Makes this copy of everyrun importable, and none of the packages that are installed beside it.
_BOOTSTRAP = """
import importlib, importlib.util, sys
if sys.version_info < (3, 11):
    sys.exit("everyrun needs Python 3.11 or later, and this is " + sys.version.split()[0])
spec = importlib.util.spec_from_file_location("everyrun", sys.argv.pop(1))
sys.modules["everyrun"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["everyrun"])
importlib.import_module("everyrun.processes.trial_main").TrialProgram().run()
"""


def trial_command(python: str) -> list[str]:
    """Runs this program in that interpreter, for `connected_child`. It need not have everyrun."""
    return [python, "-c", _BOOTSTRAP, str(Path(__file__).parents[1] / "__init__.py")]


class TrialProgram:
    """Users' code is imported and played on the main thread, as it would be in their own program.

    The channel has a thread of its own, and so have the tools.
    """

    def __init__(self) -> None:
        self._jobs: SimpleQueue[tuple[Callable[[], Any], Future[Any]] | None] = SimpleQueue()
        self._guards = ExitStack()  # Never closed, since users' exit hooks need them too.
        self._guards.enter_context(ChildLog().capturing())
        self._guards.enter_context(debugging(lambda *ask: self._ask_terminal(*ask)))
        self._tool_thread = JobThread()
        self._tools: Any = None
        self._load_error: EveryrunError | None = None
        methods: Methods = {
            "load": partial(self._on_main_thread, self._load),
            "load_agent": partial(self._on_main_thread, self._load_agent),
            "play": partial(self._on_main_thread, self._play),
            "call_tool": self._call_tool,
            "finish": self._finish,
        }
        self._channel = Channel(methods, default=_as_json)

    def run(self) -> None:
        """Returns after `finish`. The process ends at once if the channel closes."""
        # So that its output keeps its order, and says all that it can if the process dies.
        sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
        faulthandler.enable()
        self._guards.enter_context(routing_output())
        channel = BlockingChannel(parent_socket())
        self._ask_terminal: Callable[..., Any] = partial(channel.call, "terminal")
        call, _ = channel.receive()
        setup, agent = call["params"]
        self._guards.enter_context(patched())
        self._guards.enter_context(masking_env_files(setup["masked"]))
        if setup["original"]:
            self._guards.enter_context(OriginalGuard(**setup["original"]).guarding())
        imported = None
        if setup["warm"]:
            self._find_packages(setup)
            server = ApplicationServer(channel, setup)
            imported = server.preload(partial(self._preload, setup, agent))
        channel.reply(call, None if self._load_error else imported)
        if imported and not imported["problem"] and not self._load_error:
            server.serve(self._answer_calls)
        else:
            self._answer_calls(channel.socket)

    def _preload(self, setup: Mapping[str, Any], agent: list[str] | None) -> None:
        """Import the tools and the agent. An error is kept for the call that would raise it."""
        try:
            self._import_tools(setup)
            if agent:
                self._load_agent(*agent)
        except EveryrunError as error:
            self._load_error = error

    def _answer_calls(self, end: socket.socket) -> None:
        self._ask_terminal = lambda *ask: self._send("terminal", *ask).result()
        serving = self._serve(end)
        threading.Thread(target=asyncio.run, args=[serving], daemon=True).start()
        while next_job := self._jobs.get():
            job, outcome = next_job
            try:
                outcome.set_result(job())
            except EveryrunError as error:  # Any other ends the process, with its traceback.
                outcome.set_exception(error)

    async def _serve(self, end: socket.socket) -> None:
        self._loop = asyncio.get_running_loop()
        try:
            await self._channel.open(end)
            await self._channel.wait_closed()
        finally:
            os._exit(1)

    async def _on_main_thread(self, job: Callable[..., Any], *arguments: Any) -> Any:
        outcome: Future[Any] = Future()
        self._jobs.put((partial(job, *arguments), outcome))
        with _reporting_refusals():
            return await asyncio.wrap_future(outcome)

    def _load(self, setup: Mapping[str, Any]) -> list[dict[str, Any]]:
        """Import the tools, if any, and tell them of the trial. Returns their descriptions."""
        if self._tools is None and setup["tools"]:
            if self._load_error:
                raise self._load_error
            self._find_packages(setup)
            self._import_tools(setup)
        if self._tools is None:
            return []
        self._tools.trial = setup["trial"]
        return list(self._tools.descriptions())

    def _find_packages(self, setup: Mapping[str, Any]) -> None:
        if setup["tools"] and not all(map(find_spec, setup["needs"])):
            sys.path += setup["packages"]  # everyrun's own, after all of this interpreter's.

    def _import_tools(self, setup: Mapping[str, Any]) -> None:
        if not setup["tools"]:
            return
        try:
            host = pkgutil.resolve_name(setup["tool_host"])
        except ImportError:
            raise InputError(
                f"isolated tools need Pydantic. Install it for {sys.executable}."
            ) from None
        self._tools = host(setup["tools"], self._tool_thread)

    async def _call_tool(self, name: str, arguments: Mapping[str, Any]) -> Any:
        with _reporting_refusals():
            return await self._tools.call(name, arguments)

    def _load_agent(self, name: str, folder: str) -> None:
        if self._load_error:
            raise self._load_error
        self._agent = load_object(name, Path(folder))
        verify_agent(self._agent, name)

    def _play(self, facts: Mapping[str, Any]) -> None:
        asyncio.run(drive(self._agent, RelayedConversation(facts, self._send), self._tool_thread))

    async def _finish(self, wait_for_tools: bool) -> bool:
        """Let the process exit. Returns False if the tools' background work did not end."""
        try:
            return await self._tool_thread.settle() if wait_for_tools else True
        finally:
            self._loop.call_soon(self._jobs.put, None)  # After the answer has been sent.

    def _send(self, method: str, *arguments: Any) -> Future[Any]:
        async def call() -> Any:
            try:
                return await self._channel.call(method, *arguments)
            except RpcError as error:
                raise EveryrunError(str(error)) from None

        with untracked():
            return asyncio.run_coroutine_threadsafe(call(), self._loop)


@contextmanager
def _reporting_refusals() -> Iterator[None]:
    """Raise NeedsIsolation at the end if the user's own database was tried, whatever came of it."""
    try:
        yield
    finally:
        if refusals:
            raise NeedsIsolation(refusals[-1])


def _as_json(value: Any) -> Any:
    """Messages and usage come as the objects of many SDKs."""
    if hasattr(value, "model_dump"):
        return value.model_dump()
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    return getattr(value, "value", None) or getattr(value, "__dict__", None) or str(value)
