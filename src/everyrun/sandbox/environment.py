"""A suite's backend, tools and services, from which each trial gets a sandbox of its own."""

import asyncio
import sys
import threading
import weakref
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from everyrun.backends import Backend, Database, NoBackend, stopping_when_full
from everyrun.backends.config import BACKENDS
from everyrun.processes import (
    Breakpoints,
    JobThread,
    StateWatch,
    Terminal,
    Variables,
    debugging,
    originals,
    patched,
    routing_output,
    sqlite_file,
)
from everyrun.records import Ignored, InputError, Limits, Refused, Row, Task, describe, find_table
from everyrun.sandbox.isolation_checks import isolation_check
from everyrun.sandbox.resources import allow_more_open_files, scratch_folder
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.slots import Slot, SlotPool
from everyrun.sandbox.trial_process import Isolation, TrialProcess
from everyrun.tools import PythonTool, Service, ToolInfo, ToolServer, TrialRouter, TrialService

QUERY_SECONDS = 60


class _EarlyTemplate:
    """A template that was built while its suite loaded. If no run takes it, it removes itself."""

    def __init__(self, backend: Backend, ignored: Ignored) -> None:
        with ExitStack() as stack:
            scratch = stack.enter_context(scratch_folder())
            stack.callback(backend.stop)
            backend.start(scratch, ignored)
            self.remove = weakref.finalize(self, stack.pop_all().close)


@dataclass
class Environment:
    """What a suite's trials act on. Use it inside `started`, and `open` a sandbox for each."""

    backend: Backend = field(default_factory=NoBackend)
    ignored: Ignored = field(default_factory=Ignored)
    tools: Sequence[PythonTool] = ()
    """Those that this process has imported."""
    servers: Sequence[ToolServer] = ()
    services: Sequence[Service] = ()
    where: str | None = None
    """Where `ignore` is written."""
    warnings: list[str] = field(default_factory=list)
    """For the run to pass on to the user."""
    variables: Variables = field(default_factory=Variables)
    isolation: Isolation = field(default_factory=Isolation)
    tool_files: Sequence[tuple[Path, str]] = ()
    """Each with the place that names it."""
    on_described: Callable[[Sequence[ToolInfo]], None] = field(default=lambda _: None)
    """Told of tools that were not imported here, once the first trial's process has done so."""
    service_files: Sequence[Path] = ()
    setup_reads: Collection[str] = ()
    """The `--env` variables that the template may depend on."""
    owns_template: bool = True
    """False if another environment builds it, which must be started first."""
    _early: list[_EarlyTemplate] = field(default_factory=list, init=False, repr=False)
    """One at most. Copies share the list, so only the first to start takes it."""

    @property
    def can_isolate_tools(self) -> bool:
        """Whether a trial's process can import the tools and connect them to its database."""
        from_files = bool(self.tool_files) or not self.tools
        return from_files and self.variables.kind in (None, "sqlite", "postgres")

    def isolate(
        self, *, agents: bool = False, tools: bool = False, python: str | None = None
    ) -> None:
        """Have Python agents or tools, or both, run in each trial's own process from now on."""
        now = self.isolation
        tools &= self.can_isolate_tools
        self.isolation = Isolation(now.agents or agents, now.tools or tools, python or now.python)

    def share_template(self, other: "Environment", varying: Collection[str]) -> None:
        """Use the template of the same suite as loaded with other values of these variables.

        It keeps its own if the setup reads one of them, or a plug-in's format made the backend.
        """
        if self.variables.kind and set(varying).isdisjoint(self.setup_reads):
            self.backend, self.owns_template, self._early = other.backend, False, []

    def query_start_state(
        self, query: str, given: Mapping[str, list[Row]], limit: int, where: str
    ) -> tuple[list[str], list[list[Any]]]:
        """The column names and first rows of a query on a fresh copy. Raises InputError.

        It is for a suite that is loading. The template that it builds is the one that runs next.
        """
        if self.variables.kind in (None, "python"):
            raise InputError("the suite has no SQL backend. Give a list, or a CSV file.", where)
        if not self._early:
            with BACKENDS.calling(self.variables.kind or ""):
                self._early.append(_EarlyTemplate(self.backend, self.ignored))
        first = f"SELECT * FROM (\n{query.strip().rstrip(';')}\n) AS members LIMIT"
        with ExitStack() as stack:
            try:
                stack.callback(self.backend.release, database := self._copy(given, None))
            except InputError as error:
                raise InputError(str(error), where) from None
            stack.enter_context(closing(database))
            timer = threading.Timer(QUERY_SECONDS, database.interrupt)
            stack.callback(timer.cancel)
            timer.start()
            try:
                with database.reader() as db:
                    names = [column[0] for column in db.execute(f"{first} 0").description]
                return names, database.query(f"{first} {limit}")
            except Exception as error:
                cause = describe(error).partition("\n")[0]
                raise InputError(
                    f"the query fails on the start state: {cause}. It must be one SELECT, which "
                    f"takes under {QUERY_SECONDS} s.",
                    where,
                ) from None

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Build the template and start what trials share. Undo it all afterwards.

        Meanwhile this process's variables do not name the user's own database.
        """
        allow_more_open_files()
        async with AsyncExitStack() as stack:
            stack.enter_context(self.variables.guarding())
            stack.enter_context(patched())
            stack.enter_context(routing_output())
            self.breakpoints = Breakpoints(self.warnings)
            self.tool_infos = [tool.info for tool in self.tools]
            self._describing = asyncio.Lock()
            unwatched = self.isolation.tools or self.variables.kind == "python"
            self.tool_state = StateWatch(tool.function for tool in self.tools if not unwatched)
            scratch = stack.enter_context(scratch_folder())
            if self.owns_template:
                await stack.enter_async_context(self._template(scratch))
            self.ignored.verify(self.backend.schema, self.where)
            self._original = self._describe_original()
            if self._original:
                stack.enter_context(originals.OriginalGuard(**self._original).guarding())
            self._router = TrialRouter()
            if self.services:
                await stack.enter_async_context(self._router.listening())
            for service in self.services:
                await stack.enter_async_context(service.running())
            for server in self.servers:
                await stack.enter_async_context(server.running(scratch, self.warnings))
            self._slots = SlotPool(scratch, self.warnings)
            stack.push_async_callback(self._slots.close)
            yield

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        """A fresh sandbox in the task's start state."""
        opened: list[Database] = []  # Filled on the thread, so a cancelled trial's copy is found.
        async with AsyncExitStack() as stack:
            stack.callback((terminal := Terminal(self.breakpoints)).close)
            stack.enter_context(debugging(terminal.request))
            thread = JobThread()
            slot = await stack.enter_async_context(self._slots.take())
            stack.push_async_callback(self._destroy, opened, thread, slot)
            stack.enter_context(stopping_when_full())
            await thread.run(lambda: opened.append(self._copy(task.given, slot.last_copy)))
            sandbox = Sandbox(
                task,
                opened[0],
                thread,
                self.backend.schema,
                self.ignored,
                limits.tool_seconds,
                self.variables,
                self.isolation,
                isolation_check(self.tool_state, self.isolation, self.can_isolate_tools),
                slot,
            )
            launch = partial(self._launch_settings, sandbox)
            sandbox.process = TrialProcess(
                self.isolation.python, launch, sandbox.database, limits.tool_seconds, terminal, slot
            )
            for service in self.services:
                served = TrialService(service, sandbox)
                stack.callback(served.stop)
                token = slot.token(f"service_{service.name}")
                url = stack.enter_context(self._router.serving(served.handle, token))
                sandbox.add_service(service.name, url, served)
            stack.push_async_callback(_end_processes, sandbox)
            await self._add_python_tools(sandbox)
            await stack.enter_async_context(sandbox.servers)
            for server in self.servers:
                sandbox.share_addresses("an MCP server")
                connecting = server.connect(sandbox.values(), limits.tool_seconds)
                connection = await sandbox.servers.enter_async_context(connecting)
                for spec in connection.tools:
                    sandbox.add_tool(spec, connection)
            yield sandbox

    def _describe_original(self) -> dict[str, Any] | None:
        """The arguments of an `OriginalGuard`, for a SQLite backend."""
        if self.variables.kind != "sqlite":
            return None
        passed = self.variables.overrides({})
        return {
            "tables": {name: list(table.columns) for name, table in self.backend.schema.items()},
            "allowed": [p for n in self.variables.fixed if (p := sqlite_file(passed[n] or ""))],
        }

    def _launch_settings(self, sandbox: Sandbox) -> tuple[Mapping[str, str], dict[str, Any]]:
        """The variables of a trial's own process, and what it is told when it starts."""
        values = sandbox.agent_values()
        gateway = [n for n, text in sandbox.model_variables.items() if text == sandbox.model_url]
        trial = sandbox.state_for_services() | {k: values.get(k) for k in ("now", "db_path")}
        return sandbox.agent_environment({"trial_id": sandbox.trial_id, **values}), {
            "tools": [[str(f), w] for f, w in self.tool_files if sandbox.isolation.tools],
            "trial": trial,
            "original": self._original,
            "masked": [*self.variables.in_files, *sandbox.model_variables],
            "varying": [*self.variables.per_trial, *gateway],
            "needs": ["pydantic", *["psycopg"] * (self.variables.kind == "postgres")],
            "packages": [path for path in sys.path if path.endswith("-packages")],
        }

    async def _add_python_tools(self, sandbox: Sandbox) -> None:
        if not sandbox.isolation.tools:
            for tool in self.tools:
                sandbox.add_tool(tool.info.spec, tool)
            return
        async with self._describing:
            if self.tool_files and not self.tool_infos:
                try:
                    described = await sandbox.process.describe_tools()
                except Refused as error:
                    raise InputError(str(error)) from None
                self.on_described(described)
                self.tool_infos = described
        for info in self.tool_infos:
            sandbox.add_tool(info.spec, sandbox.process)

    @asynccontextmanager
    async def _template(self, scratch: Path) -> AsyncIterator[None]:
        """Build the database that trials copy. It is removed even if the build is interrupted."""
        if self._early:
            early = self._early.pop()
            try:
                yield
            finally:
                await asyncio.to_thread(early.remove)
            return
        building = asyncio.ensure_future(
            asyncio.to_thread(self.backend.start, scratch, self.ignored)
        )
        try:
            with BACKENDS.calling(self.variables.kind or ""):
                await asyncio.shield(building)
            yield
        finally:
            await asyncio.wait([building])
            building.exception()  # After Ctrl-C nobody else reads it, and asyncio would print it.
            await asyncio.to_thread(self.backend.stop)

    def _copy(self, given: Mapping[str, list[Row]], last: Database | None) -> Database:
        """A copy with the given rows, at the address of `last` if the backend can do that."""
        try:
            tables = {name: find_table(self.backend.schema, name) for name in given}
            rows = {name: list(map(tables[name].fit, given[name])) for name in given}
            return self.backend.reopen(last, rows) if last else self.backend.open(rows)
        except InputError as error:
            raise InputError(f"given: {error}") from None

    async def _destroy(self, opened: list[Database], thread: JobThread, slot: Slot) -> None:
        """Close the trial's database and remove it. A thread that is stuck is not waited for."""
        stuck = bool(opened) and thread.busy

        def close() -> None:
            for database in opened:
                try:
                    database.close()
                finally:
                    if not stuck:
                        self.backend.release(database)

        closing = thread.run(close)
        thread.stop()
        if stuck:
            closing.cancel()
            opened[0].interrupt()
            closing = asyncio.ensure_future(asyncio.to_thread(self.backend.release, opened[0]))
        # A copy that cannot be removed now goes with the template, and must not cost a verdict.
        with suppress(Exception):
            await asyncio.shield(closing)
            if opened and not stuck:
                slot.note_destroyed(opened[0])


async def _end_processes(sandbox: Sandbox) -> None:
    """End the trial's process. Its slot can be used again if all that it started has ended."""
    await sandbox.process.kill()
    if not sandbox.process.is_cold:
        await sandbox.slot.wait_for_processes()
