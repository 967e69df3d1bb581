"""One trial's servers: their reserved tools, and the calls that the agent makes to them."""

import asyncio
import json
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass
from typing import Any

import orjson

from everyrun.datasets.thinkingbox.effects import Effects, Json
from everyrun.datasets.thinkingbox.forms import ToolForm
from everyrun.records import InfrastructureError, Rules, Step, ToolCall, ToolSpec
from everyrun.tools.mcp_servers import Connection, McpServer

_INIT, _EFFECTS, _TEARDOWN = "__reserved__init", "__reserved__geteffects", "__reserved__teardown"
_SESSION_ID = "session_id"
_TEARDOWN_SECONDS = 10


@dataclass(frozen=True, slots=True)
class World:
    """What one task starts from."""

    scenario: str
    configs: Mapping[str, Json]
    """By server, in the order in which they start."""
    allowed: Sequence[ToolForm]
    builtins: Sequence[ToolSpec]
    rules: Rules


class Session:
    """The servers start at the first call, so opening a task only to look at it costs nothing."""

    def __init__(
        self, world: World, servers: Mapping[str, McpServer], seconds: float, blind: set[str]
    ) -> None:
        """`blind` servers are asked for their effects at the start too, as they report no start."""
        self.id = str(uuid.uuid4())
        self.world = world
        self.seconds = seconds
        self.tools: Sequence[ToolSpec] = ()
        self.init_results: dict[str, Json] = {}
        self._servers = servers
        self._blind = blind
        self._connections: dict[str, Connection] = {}
        self._owners: dict[str, str] = {}
        self._at_start: dict[str, Json] = {}
        self._effects: Effects | None = None
        self._holder: asyncio.Task[None] | None = None
        self._started, self._closing = asyncio.Event(), asyncio.Event()

    async def offered(self) -> dict[str, ToolSpec]:
        """Every server's tools. Of two with one name, the later server's counts."""
        await self._ready()
        return {tool.name: tool for each in self._connections.values() for tool in each.tools}

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        await self._ready()
        if name not in self._owners:
            return f'Error: The tool "{name}" cannot be run.', True
        self._effects = None
        text, failed = await self._ask(self._owners[name], name, arguments)
        rules = self.world.rules
        if name in rules.relays and rules.relay(name, text) is None:
            return "Error: The tool failed.", True
        return text, failed or _reports_failure(text)

    async def effects(self) -> Effects:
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
        if self._holder:
            if not self._started.is_set():
                self._holder.cancel()
            await asyncio.gather(self._holder, return_exceptions=True)

    async def _ready(self) -> None:
        if self._closing.is_set():
            raise InfrastructureError("The trial's servers have been stopped.")
        self._holder = self._holder or asyncio.create_task(self._hold())
        await self._started.wait()
        if self._holder.done():
            self._holder.result()

    async def _hold(self) -> None:
        """A task of its own, since a connection must be entered and left in the same one."""
        try:
            async with AsyncExitStack() as stack:
                for server in self.world.configs:
                    connecting = self._servers[server].connect({}, self.seconds)
                    self._connections[server] = await stack.enter_async_context(connecting)
                    stack.push_async_callback(self._tear_down, server)
                    await self._initialise(server)
                for call in answered_calls(self.world.rules.history, failed=False):
                    if call.name in self._owners:
                        await self._ask(self._owners[call.name], call.name, call.arguments)
                for server in self._blind & self._connections.keys():
                    _, self._at_start[server] = await self._effects_of(server)
                self._started.set()
                await self._closing.wait()
        finally:
            self._started.set()

    async def _initialise(self, server: str) -> None:
        self._owners |= {tool.name: server for tool in self._connections[server].tools}
        if self._spec(server, _INIT) is None:
            return
        text, failed = await self._ask(server, _INIT, {"config": self.world.configs[server]})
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
        return ("{}", {}) if effects is None else (text.replace("\n", " "), effects)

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


def answered_calls(steps: Sequence[Step], *, failed: bool) -> Iterator[ToolCall]:
    """The calls that reached a tool, with or without those that it failed."""
    waiting: list[ToolCall] = []  # Of the last message alone, since ids may be used again.
    for step in steps:
        waiting = list(step.tool_calls) or waiting
        if call := next((call for call in waiting if call.id == step.call_id), None):
            waiting.remove(call)
            if call.malformed is None and (failed or not step.failed):
                yield call


def _as_object(text: str) -> Json | None:
    try:
        value = orjson.loads(text)
    except ValueError:
        try:
            value = json.loads(text)  # Which also reads NaN.
        except ValueError:
            return None
    return value if isinstance(value, dict) else None


def _reports_failure(text: str) -> bool:
    """These servers answer a failed call like any other, with JSON that says so."""
    reply = _as_object(text) if '"error"' in text[:200] else None
    return reply is not None and (
        reply.keys() == {"error", "tool"} or reply.get("status") == "error"
    )
