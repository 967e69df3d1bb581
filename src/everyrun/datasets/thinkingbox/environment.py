"""Gives each trial its own servers, set up for its task, and its scenario's tools."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import dataclass

from everyrun.datasets.thinkingbox.database import ReportedDatabase
from everyrun.datasets.thinkingbox.effects import has_start_state
from everyrun.datasets.thinkingbox.runner import Runner
from everyrun.datasets.thinkingbox.search import search_available
from everyrun.datasets.thinkingbox.session import Session, World
from everyrun.datasets.thinkingbox.tools import shown_tools
from everyrun.records import Ignored, Limits, Schema, Task, ToolSpec
from everyrun.sandbox import Environment, Sandbox, scratch_folder
from everyrun.tools.mcp_servers import McpServer


@dataclass(frozen=True, slots=True)
class _Scenario:
    """What is learnt by starting a scenario's servers once."""

    tools: Sequence[ToolSpec]
    schema: Schema
    blind: set[str]


class DatasetEnvironment(Environment):
    def __init__(
        self,
        worlds: Mapping[str, World],
        servers: Mapping[str, McpServer],
        searching: bool,
        runner: Runner,
    ) -> None:
        """`worlds` are by task id, and `searching` is whether any server uses Typesense."""
        super().__init__()
        self._worlds = worlds
        self._servers = servers
        self._searching = searching
        self._runner = runner

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        self.ignored = Ignored()
        self._scenarios: dict[tuple[str, ...], _Scenario] = {}
        self._learning: dict[tuple[str, ...], asyncio.Lock] = defaultdict(asyncio.Lock)
        async with super().started(), self._runner.running(), AsyncExitStack() as stack:
            if self._searching:
                await stack.enter_async_context(search_available(self.warnings))
            scratch = stack.enter_context(scratch_folder())
            for server in self._servers.values():
                await stack.enter_async_context(server.running(scratch, self.warnings))
            yield

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        world = self._worlds[task.id]
        scenario = await self._scenario(world, limits)
        session = Session(world, self._servers, limits.tool_seconds, scenario.blind)
        session.tools = scenario.tools
        async with super().open(task, limits) as sandbox, aclosing(session):
            sandbox.schema = scenario.schema
            sandbox.database = ReportedDatabase(session, lambda: sandbox.interceptor is not None)
            for spec in scenario.tools:
                sandbox.add_tool(spec, session)
            yield sandbox
            self._also_ignore(session.uncompared())

    async def _scenario(self, world: World, limits: Limits) -> _Scenario:
        key = world.scenario, *world.configs
        async with self._learning[key]:
            if key not in self._scenarios:
                session = Session(world, self._servers, limits.tool_seconds, set())
                async with aclosing(session):
                    tools = shown_tools(world.allowed, await session.offered())
                    effects = await session.effects()
                blind = {s for s, each in effects.reported.items() if not has_start_state(each)}
                self._scenarios[key] = _Scenario([*world.builtins, *tools], effects.schema, blind)
        return self._scenarios[key]

    def _also_ignore(self, columns: Sequence[str]) -> None:
        """So that `check` does not count a mutant that only alters what the dataset ignores."""
        self.ignored = Ignored(tuple(dict.fromkeys([*self.ignored.patterns, *columns])))
