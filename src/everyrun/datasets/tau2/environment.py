"""Gives each trial an environment of tau2-bench's own, in a process of `scripts/server.py`."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Coroutine, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, closing
from dataclasses import dataclass
from typing import Any, TypeVar

from everyrun.backends.base import NoDatabase
from everyrun.datasets.tau2.checkout import (
    PYTHON_FIX,
    Json,
    Settings,
    script_command,
    script_variables,
)
from everyrun.processes import Channel, ChannelClosed, RpcError, connected_child
from everyrun.records import (
    Change,
    InfrastructureError,
    InputError,
    Limits,
    Row,
    Table,
    Task,
    ToolSpec,
    combine_changes,
)
from everyrun.sandbox import Environment, Sandbox, scratch_folder
from everyrun.tools import in_time

T = TypeVar("T")

_SLOWEST_SECONDS = 600
"""For anything but a tool."""


@dataclass(frozen=True, slots=True)
class DomainTask:
    """What the server needs to know of a task, and the tools of its domain."""

    domain: str
    form: Json
    """The task as tau2-bench writes it."""
    tools: Sequence[ToolSpec] = ()
    user_tools: Sequence[ToolSpec] = ()
    problem: str | None = None
    """Why it cannot be played."""
    warning: str | None = None
    """For a run that plays it."""

    @property
    def criteria(self) -> Json:
        return self.form.get("evaluation_criteria") or {}

    @property
    def basis(self) -> list[str]:
        """The parts of the criteria that the reward depends on."""
        return self.criteria.get("reward_basis") or []


class TaskServer:
    """Reaches the server for one task, and keeps what its reference calls lead to."""

    def __init__(self, address: str, task: DomainTask) -> None:
        self.task = task
        self._address = address
        self._reference: Json | None = None
        self._lock = asyncio.Lock()

    async def connect(self) -> Channel:
        """A new process with a fresh environment, which ends when the channel is closed."""
        channel = Channel()
        try:
            await asyncio.get_running_loop().create_unix_connection(lambda: channel, self._address)
        except OSError as error:
            raise InfrastructureError(f"tau2-bench's process is gone: {error}") from None
        try:
            await ask(channel, "open", self.task.domain, self.task.form)
        except BaseException:
            channel.close()
            raise
        return channel

    async def once(self, method: str, *arguments: Any) -> Any:
        """What one method returns on a fresh environment."""
        with closing(await self.connect()) as channel:
            return await in_time(ask(channel, method, *arguments), _SLOWEST_SECONDS, "tau2-bench")

    async def reference(self) -> Json:
        async with self._lock:
            self._reference = self._reference or await self.once(
                "reference", "DB" in self.task.basis
            )
            return self._reference


async def ask(channel: Channel, method: str, *arguments: Any) -> Any:
    """The server's answer. Raises InfrastructureError if there is none."""
    try:
        return await channel.call(method, *arguments)
    except RpcError as error:
        raise InfrastructureError(f"tau2-bench raised {error}") from None
    except ChannelClosed:
        raise InfrastructureError(
            "tau2-bench's process died, or a tool hung. If it is only slow, raise --tool-timeout."
        ) from None


class DomainDatabase(NoDatabase):
    """One trial's environment. Its process starts at the first call, and reports each change."""

    def __init__(self, server: TaskServer, seconds: float) -> None:
        self.server = server
        self.calls: list[list[Any]] = []
        """Those that took effect, each as its side, its name and its arguments."""
        self.evaluation: Json | None = None
        """Kept for the task's graders, which share it."""
        self._seconds = seconds
        self._changes: list[list[Change]] = []
        self._unpolled: list[Change] = []
        self._channel: Channel | None = None
        self._loop = asyncio.get_running_loop()

    async def call(self, side: str, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        call = [side, name, dict(arguments)]
        text, failed, rows = await self._ask("call", *call, self._seconds)
        self.calls.append(call)
        self._changes.append([Change(*row) for row in rows])
        self._unpolled += self._changes[-1]
        return text or "", failed

    def poll(self) -> list[Change]:
        changes, self._unpolled = self._unpolled, []
        return changes

    def net_changes(self) -> list[Change]:
        return combine_changes([change for changes in self._changes for change in changes])

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        rows: list[Row] = self._wait(self._ask("rows", table, where, limit))
        return rows

    def apply(self, changes: Sequence[Change]) -> None:
        """It can only take back the last call, by making the others again in a new process."""
        if not changes:
            return
        if not self.calls or [c.reversed() for c in reversed(changes)] != self._changes[-1]:
            raise InputError("only its own tools can write to an environment of tau2-bench.")
        del self.calls[-1], self._changes[-1]
        self._wait(self._start_again())

    def disconnect(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    async def _start_again(self) -> None:
        self.disconnect()
        for call in self.calls:
            await self._ask("call", *call, self._seconds)

    async def _ask(self, method: str, *arguments: Any) -> Any:
        self._channel = self._channel or await self.server.connect()
        return await ask(self._channel, method, *arguments)

    def _wait(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()


@dataclass(frozen=True, slots=True)
class _Side:
    """The agent's or the user's connection to the tools."""

    name: str
    tools: Sequence[ToolSpec]
    database: DomainDatabase

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        return await self.database.call(self.name, name, arguments)


class DomainEnvironment(Environment):
    """An environment whose tools and state are those of a checkout's domains."""

    def __init__(self, python: str, settings: Settings, tasks: Mapping[str, DomainTask]) -> None:
        """`tasks` are by id, and `settings` names only the domains that can be built."""
        super().__init__()
        self._python, self._settings, self._tasks = python, settings, tasks

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        async with super().started(), AsyncExitStack() as stack:
            folder, channel = stack.enter_context(scratch_folder()), Channel()
            argv = script_command(self._python, "serve", self._settings, folder)
            starting = connected_child(argv, script_variables(self._settings), folder, channel)
            child = await stack.enter_async_context(starting)
            try:
                domains = await in_time(channel.call("tables"), _SLOWEST_SECONDS, "tau2-bench")
            except ChannelClosed:
                cause = child.stderr.rpartition("\n")[2]
                raise InputError(f"tau2-bench did not start: {cause}. {PYTHON_FIX}") from None
            self._schemas: dict[str, dict[str, Table]] = defaultdict(dict)
            for domain, tables in domains.items():
                for name, columns in tables.items():
                    table = Table(name, dict.fromkeys(columns, "any"), (columns[0],))
                    self._schemas[domain][name] = table
            address = str(folder / "serve")
            self._servers = {id: TaskServer(address, task) for id, task in self._tasks.items()}
            yield

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        server = self._servers[task.id]
        if server.task.problem:
            raise InputError(server.task.problem)
        if server.task.warning and server.task.warning not in self.warnings:
            self.warnings.append(server.task.warning)
        database = DomainDatabase(server, limits.tool_seconds)
        agent = _Side("assistant", server.task.tools, database)
        user = _Side("user", server.task.user_tools, database)
        async with super().open(task, limits) as sandbox:
            sandbox.schema, sandbox.database = self._schemas[server.task.domain], database
            for side in (agent, user):
                for spec in side.tools:
                    sandbox.add_tool(spec, side)
            sandbox.unlisted_tools, sandbox.unlisted_user_tools = agent, user
            try:
                yield sandbox
            finally:
                database.disconnect()
