"""Gives each trial its own servers and its scenario's tools, and keeps search available to them."""

import asyncio
import subprocess
import sys
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager, closing, suppress
from dataclasses import dataclass
from typing import Any

from everyrun.datasets.thinkingbox.effects import has_start_state
from everyrun.datasets.thinkingbox.forms import ToolForm
from everyrun.datasets.thinkingbox.graders import DatasetTestRunner
from everyrun.datasets.thinkingbox.scripts import search_server
from everyrun.datasets.thinkingbox.servers import ReportedDatabase, TaskSetup, TrialServers
from everyrun.records import Ignored, InputError, Limits, Schema, Task, ToolSpec, did_you_mean
from everyrun.sandbox import Environment, Sandbox, scratch_folder
from everyrun.tools.mcp_servers import McpServer

SEARCH_PORT = 8108
STAND_IN_WARNING = (
    "Stand-in search: no Typesense was running, so policy search used everyrun's full-text index. "
    "It ranks documents differently, which can move a model's score."
)

_ATTEMPTS = 5
_HEALTH_SECONDS = 20


@asynccontextmanager
async def search_available(warnings: list[str]) -> AsyncIterator[None]:
    """Uses Typesense if it answers. Otherwise keeps the stand-in alive, starting it if need be."""
    problem = ""
    for _ in range(_ATTEMPTS):
        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", SEARCH_PORT)
        except OSError:
            # If another run wins the race for the port, the next attempt finds its stand-in.
            problem = await asyncio.to_thread(_start_stand_in)
            continue
        with closing(writer):
            if head := await _ask_health(reader, writer):
                if f"Server: {search_server.NAME}" in head:
                    warnings.append(STAND_IN_WARNING)
                elif head.split()[1:2] != ["200"]:
                    raise _port_taken(f'answers /health with "{head.splitlines()[0][:80]}"')
                yield
                return
    raise InputError(f"search could not be started on 127.0.0.1:{SEARCH_PORT}. {problem}".strip())


async def _ask_health(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> str:
    """The head of the reply; empty if a stand-in was just ending."""
    request = f"GET /health HTTP/1.1\r\nHost: 127.0.0.1\r\n{search_server.LEASE}: 1\r\n\r\n"
    writer.write(request.encode())
    try:
        with suppress(ConnectionError, asyncio.IncompleteReadError):
            async with asyncio.timeout(_HEALTH_SECONDS):
                return (await reader.readuntil(b"\r\n\r\n")).decode("latin-1")
    except (TimeoutError, asyncio.LimitOverrunError):
        raise _port_taken("does not answer /health") from None
    return ""


def _port_taken(how: str) -> InputError:
    return InputError(
        f"the dataset's servers expect Typesense on 127.0.0.1:{SEARCH_PORT}, and what listens "
        f"there {how}. Wait until Typesense is ready, or free the port for everyrun's stand-in."
    )


def _start_stand_in() -> str:
    """Start the search server. Returns the last line of its error, if it could not start."""
    started = subprocess.run(
        [sys.executable, "-I", "-S", search_server.__file__, str(SEARCH_PORT)],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.PIPE,
        text=True,
        cwd="/",
        start_new_session=True,
    )
    return started.stderr.strip().rpartition("\n")[2]


@dataclass(frozen=True, slots=True)
class _ScenarioInfo:
    """What is learnt by starting a scenario's servers once."""

    tools: Sequence[ToolSpec]
    schema: Schema
    without_start: set[str]


class DatasetEnvironment(Environment):
    """An environment whose tools and state are those of the dataset's MCP servers."""

    def __init__(
        self,
        setups: Mapping[str, TaskSetup],
        servers: Mapping[str, McpServer],
        searching: bool,
        runner: DatasetTestRunner,
    ) -> None:
        """`setups` are by task id, and `searching` is whether any server uses Typesense."""
        super().__init__()
        self._setups = setups
        self._servers = servers
        self._searching = searching
        self._runner = runner

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        self.ignored = Ignored()
        self._scenarios: dict[tuple[str, ...], _ScenarioInfo] = {}
        self._scenario_locks: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)
        async with super().started(), self._runner.running(), AsyncExitStack() as stack:
            if self._searching:
                await stack.enter_async_context(search_available(self.warnings))
            scratch = stack.enter_context(scratch_folder())
            for server in self._servers.values():
                await stack.enter_async_context(server.running(scratch, self.warnings))
            yield

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        setup = self._setups[task.id]
        scenario = await self._scenario(setup, limits)
        session = TrialServers(setup, self._servers, limits.tool_seconds, scenario.without_start)
        session.tools = scenario.tools
        async with super().open(task, limits) as sandbox, aclosing(session):
            sandbox.schema = scenario.schema
            sandbox.database = ReportedDatabase(session, lambda: sandbox.interceptor is not None)
            for spec in scenario.tools:
                sandbox.add_tool(spec, session)
            yield sandbox
            # Ignore the columns that the dataset does, so `check` counts no mutant of them.
            patterns = [*self.ignored.patterns, *session.uncompared()]
            self.ignored = Ignored(tuple(dict.fromkeys(patterns)))

    async def _scenario(self, setup: TaskSetup, limits: Limits) -> _ScenarioInfo:
        key = setup.scenario, *setup.configs
        async with self._scenario_locks[key]:
            if key not in self._scenarios:
                session = TrialServers(setup, self._servers, limits.tool_seconds, set())
                async with aclosing(session):
                    offered = await session.offered()
                    tools = [_shown(tool, offered) for tool in setup.allowed]
                    effects = await session.effects()
                without_start = {s for s, e in effects.reported.items() if not has_start_state(e)}
                tools = [*setup.builtins, *tools]
                self._scenarios[key] = _ScenarioInfo(tools, effects.schema, without_start)
        return self._scenarios[key]


def _shown(tool: ToolForm, offered: Mapping[str, ToolSpec]) -> ToolSpec:
    """A tool that a scenario allows, as ThinkingBox shows it to a model."""
    if (spec := offered.get(tool.name)) is None:
        hint = did_you_mean(tool.name, offered)
        raise InputError(f'its scenario lists "{tool.name}", which no server offers.{hint}')
    schema = _inlined(spec.parameters, spec.parameters.get("$defs", {}), ())
    schema.pop("title", None)
    for name, argument in schema.get("properties", {}).items():
        if isinstance(argument, dict):
            argument.pop("title", None)
            if name in tool.override_arg_description:
                argument["description"] = tool.override_arg_description[name]
    override = tool.override_description
    return ToolSpec(spec.name, spec.description if override is None else override, schema)


def _inlined(node: Any, definitions: Mapping[str, Any], inside: tuple[str, ...]) -> Any:
    """A copy with each `$ref` written out. One that refers to itself is left as any value."""
    if isinstance(node, list):
        return [_inlined(item, definitions, inside) for item in node]
    if not isinstance(node, dict):
        return node
    name = str(node.get("$ref")).removeprefix("#/$defs/")
    rest = {
        key: _inlined(value, definitions, inside)
        for key, value in node.items()
        if key != "$defs" and not (key == "$ref" and name in definitions)
    }
    if name not in definitions or name in inside:
        return rest
    return _inlined(definitions[name], definitions, (*inside, name)) | rest
