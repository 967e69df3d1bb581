"""The dataset's tool servers: how each is started, and one trial's connections to them."""

import asyncio
import json
import os
import re
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from everyrun.backends import NoDatabase
from everyrun.datasets.thinkingbox.effects import Effects
from everyrun.datasets.thinkingbox.forms import Json, ServerEntryForm, ToolForm
from everyrun.processes import Command
from everyrun.records import (
    Change,
    InfrastructureError,
    InputError,
    Row,
    Rules,
    Step,
    ToolCall,
    ToolSpec,
    Trial,
)
from everyrun.suites import remember_settings
from everyrun.tools.mcp_servers import Connection, HttpServer, McpServer, StdioServer

COLD_SERVERS = "EVERYRUN_COLD_SERVERS"
_INIT, _EFFECTS, _TEARDOWN = "__reserved__init", "__reserved__geteffects", "__reserved__teardown"
_SESSION_ID = "session_id"
_TEARDOWN_SECONDS = 10


def tool_server(form: ServerEntryForm, root: Path, python: str, where: str) -> McpServer:
    """The server that an entry of servers.yaml describes, not yet started."""
    remember_settings(form.model_dump(), root)
    if form.type == "mcp-remote":
        if form.credential is not None:
            raise InputError("`credential` is not supported. Give a token in `headers`.", where)
        if not form.endpoint:
            raise InputError("`endpoint` is missing. Add it.", where)
        return HttpServer(form.endpoint, form.headers, transport=form.transport)
    if not form.command:
        raise InputError("`command` is missing. Add it.", where)
    # Filled in only as the server starts, so that no message about it shows a variable's value.
    variables = {name: f"${{{name}}}" for name in os.environ}
    try:
        argv = tuple(part.format(python=python, env=variables) for part in form.command)
    except (LookupError, ValueError, AttributeError) as error:
        raise InputError(
            f"`command` can use {{python}}, and {{env[NAME]}} for a variable that is set, but not "
            f"{error}.",
            where,
        ) from None
    command = Command(
        argv, root / (form.cwd or ""), dataset_variables(root) | form.env, python, where
    )
    warm = os.environ.get(COLD_SERVERS, "") in ("", "0")
    return StdioServer(command, warm=warm, preload=warm)


def dataset_variables(root: Path) -> dict[str, str]:
    """What the dataset's processes are given, besides our own environment."""
    return {
        "THINKINGBOX_DATA": str(root),
        "FASTMCP_CHECK_FOR_UPDATES": "off",
        "FASTMCP_ENABLE_RICH_LOGGING": "false",  # Colouring its first line is a tenth of a trial.
    }


def required_packages(servers: Mapping[str, ServerEntryForm]) -> list[str]:
    """The packages that must be installed in the dataset's interpreter."""
    plain = (s.command for s in servers.values() if not s.cwd and "PYTHONPATH" not in s.env)
    modules = (re.match(r"\{python\} -m (\w+)", " ".join(command)) for command in plain)
    return sorted({module[1] for module in modules if module})


@dataclass(frozen=True, slots=True)
class TaskSetup:
    """What one task starts from."""

    scenario: str
    configs: Mapping[str, Json]
    """By server, in the order in which they start."""
    allowed: Sequence[ToolForm]
    builtins: Sequence[ToolSpec]
    rules: Rules


class TrialServers:
    """One trial's connections to its servers, which start at the first call."""

    def __init__(
        self,
        setup: TaskSetup,
        servers: Mapping[str, McpServer],
        seconds: float,
        without_start: set[str],
    ) -> None:
        """`without_start` are servers that report no start state, and so are asked at once."""
        self.id = str(uuid.uuid4())
        self.setup = setup
        self.seconds = seconds
        self.tools: Sequence[ToolSpec] = ()
        self.init_results: dict[str, Json] = {}
        self._servers = servers
        self._without_start = without_start
        self._connections: dict[str, Connection] = {}
        self._owners: dict[str, str] = {}
        self._at_start: dict[str, Json] = {}
        self._effects: Effects | None = None
        self._connection_task: asyncio.Task[None] | None = None
        self._started, self._closing = asyncio.Event(), asyncio.Event()

    async def offered(self) -> dict[str, ToolSpec]:
        """Every server's tools. Of two with one name, the later server's counts."""
        await self._ready()
        return {tool.name: tool for each in self._connections.values() for tool in each.tools}

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """Call a tool for the agent. Returns its text, and whether it failed."""
        await self._ready()
        if name not in self._owners:
            return f'Error: The tool "{name}" cannot be run.', True
        self._effects = None
        text, failed = await self._ask(self._owners[name], name, arguments)
        rules = self.setup.rules
        if name in rules.relays and rules.relay(name, text) is None:
            return "Error: The tool failed.", True
        return text, failed or _reports_failure(text)

    async def effects(self) -> Effects:
        """What the servers report now. It is kept until the next call."""
        await self._ready()
        if self._effects is None:
            asked = {server: await self._effects_of(server) for server in self._connections}
            texts = {server: text for server, (text, _) in asked.items()}
            reported = {server: effects for server, (_, effects) in asked.items()}
            self._effects = Effects(texts, reported, self._at_start)
        return self._effects

    def uncompared(self) -> list[str]:
        """The columns that its last effects have shown to be left out of the comparison."""
        return list(self._effects.uncompared()) if self._effects else []

    async def aclose(self) -> None:
        self._closing.set()
        if self._connection_task:
            if not self._started.is_set():
                self._connection_task.cancel()
            await asyncio.gather(self._connection_task, return_exceptions=True)

    async def _ready(self) -> None:
        if self._closing.is_set():
            raise InfrastructureError("The trial's servers have been stopped.")
        self._connection_task = self._connection_task or asyncio.create_task(self._keep_connected())
        await self._started.wait()
        if self._connection_task.done():
            self._connection_task.result()

    async def _keep_connected(self) -> None:
        """Runs as a task of its own, since a connection must be entered and left in one task."""
        try:
            async with AsyncExitStack() as stack:
                for server in self.setup.configs:
                    connecting = self._servers[server].connect({}, self.seconds)
                    self._connections[server] = await stack.enter_async_context(connecting)
                    stack.push_async_callback(self._tear_down, server)
                    await self._initialise(server)
                for call in _answered_calls(self.setup.rules.history, failed=False):
                    if call.name in self._owners:
                        await self._ask(self._owners[call.name], call.name, call.arguments)
                for server in self._without_start & self._connections.keys():
                    _, self._at_start[server] = await self._effects_of(server)
                self._started.set()
                await self._closing.wait()
        finally:
            self._started.set()

    async def _initialise(self, server: str) -> None:
        self._owners |= {tool.name: server for tool in self._connections[server].tools}
        if self._spec(server, _INIT) is None:
            return
        text, failed = await self._ask(server, _INIT, {"config": self.setup.configs[server]})
        reply = _as_object(text)
        if failed or reply is None or (reply and reply.get("status") != "ok"):
            cause = str((reply or {}).get("message") or text)[:1000]
            raise InfrastructureError(f'The server "{server}" could not set the task up: {cause}')
        self.init_results[server] = {key: reply[key] for key in reply if key != "status"}

    async def _effects_of(self, server: str) -> tuple[str, Json]:
        if self._spec(server, _EFFECTS) is None:
            return "{}", {}
        text, failed = await self._ask(server, _EFFECTS, {})
        effects = _as_object(text)
        # A test of empty effects could fail the agent for what broke in the server.
        if failed or (effects and effects.get("status") == "error" and "message" in effects):
            cause = str((effects or {}).get("message") or text)[:1000]
            raise InfrastructureError(f'The server "{server}" could not report effects: {cause}')
        return ("{}", {}) if effects is None else (text, effects)

    async def _tear_down(self, server: str) -> None:
        if self._spec(server, _TEARDOWN):
            with suppress(InfrastructureError, TimeoutError):
                async with asyncio.timeout(min(self.seconds, _TEARDOWN_SECONDS)):
                    await self._ask(server, _TEARDOWN, {})

    async def _ask(self, server: str, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        spec = self._spec(server, name)
        if spec and name.startswith("__") and _SESSION_ID in spec.parameters.get("properties", ()):
            arguments = {**arguments, _SESSION_ID: self.id}
        return await self._connections[server].call(name, arguments, first_text_only=True)

    def _spec(self, server: str, name: str) -> ToolSpec | None:
        return next((tool for tool in self._connections[server].tools if tool.name == name), None)


def _answered_calls(steps: Sequence[Step], *, failed: bool) -> Iterator[ToolCall]:
    """The calls that reached a tool, with or without those that it failed."""
    waiting: list[ToolCall] = []  # Of the last message alone, since ids may be used again.
    for step in steps:
        waiting = list(step.tool_calls) or waiting
        if call := next((call for call in waiting if call.id == step.call_id), None):
            waiting.remove(call)
            if call.malformed is None and (failed or not step.failed):
                yield call


def _as_object(text: str) -> Json | None:
    for loads in (orjson.loads, json.loads):  # The second is slower, and also reads NaN.
        with suppress(ValueError):
            return value if isinstance(value := loads(text), dict) else None
    return None


def _reports_failure(text: str) -> bool:
    """These servers answer a failed call like any other, with JSON that says so."""
    reply = _as_object(text) if '"error"' in text[:200] else None
    return reply is not None and (
        reply.keys() == {"error", "tool"} or reply.get("status") == "error"
    )


class ReportedDatabase(NoDatabase):
    """A trial's servers as its database. All that is known of their state is what they report."""

    def __init__(self, session: TrialServers, has_fault: Callable[[], bool]) -> None:
        """Asking for effects costs more than most calls, so only a trial with a fault polls."""
        self.session = session
        self._has_fault = has_fault
        self._loop = asyncio.get_running_loop()
        self._polled: Effects | None = None
        self._played = False

    def poll(self) -> list[Change]:
        if not self._has_fault():
            return []
        earlier, self._polled = self._polled, self._effects()
        return self._polled.changes_since(earlier) if earlier else []

    def net_changes(self) -> list[Change]:
        self._played = True
        return self._effects().changes

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        rows = self._effects().end.get(table, [])
        return [row for row in rows if all(row.get(c) == where[c] for c in where)][:limit]

    def apply(self, changes: Sequence[Change]) -> None:
        raise InputError(
            "a ThinkingBox server cannot take a write back. The only fault for it is lost_reply."
        )

    async def effects_of(self, trial: Trial) -> Effects:
        """The effects after the trial. A stored one's calls are made again, to the same effect."""
        if self._played:
            return await self.session.effects()
        own_steps = trial.steps[first_own_step(trial, self.session) :]
        shown = {tool.name for tool in self.session.tools}
        for call in _answered_calls(own_steps, failed=True):
            if call.name in shown:
                await self.session.call(call.name, call.arguments)
        effects = await self.session.effects()
        if effects.changes != trial.changes:
            raise InfrastructureError(
                "This trial cannot be regraded: made again, its calls changed other rows than they "
                "did then. The server draws ids or reads a clock, or has changed. Run it again."
            )
        self._played = True
        return effects

    def _effects(self) -> Effects:
        return asyncio.run_coroutine_threadsafe(self.session.effects(), self._loop).result()


def first_own_step(trial: Trial, session: TrialServers) -> int:
    """The index of the request, which follows the system message and the history."""
    return (trial.steps[0].role == "system") + len(session.setup.rules.history)
