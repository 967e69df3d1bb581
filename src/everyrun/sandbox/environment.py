"""A suite's backend, tools and services, from which each trial gets a sandbox of its own."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from everyrun.hosting import Worker
from everyrun.records import Ignored, InputError, Limits, Row, Task, find_table
from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.loopback import Loopback
from everyrun.sandbox.no_backend import NoBackend
from everyrun.sandbox.open_files import allow_more_open_files
from everyrun.sandbox.python_tools import PythonTool
from everyrun.sandbox.room import stopping_when_full
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.scratch import scratch_folder
from everyrun.sandbox.services import Service, TrialService
from everyrun.sandbox.tool_server import ToolServer


@dataclass
class Environment:
    backend: Backend = field(default_factory=NoBackend)
    ignored: Ignored = field(default_factory=Ignored)
    tools: Sequence[PythonTool] = ()
    servers: Sequence[ToolServer] = ()
    services: Sequence[Service] = ()
    where: str | None = None
    """Where `ignore` is written."""
    warnings: list[str] = field(default_factory=list)
    """For the run to pass on to the user."""

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Build the template and start what trials share. Undo it all afterwards."""
        allow_more_open_files()
        async with AsyncExitStack() as stack:
            scratch = stack.enter_context(scratch_folder())
            await stack.enter_async_context(self._template(scratch))
            self.ignored.verify(self.backend.schema, self.where)
            self._loopback = Loopback()
            stack.push_async_callback(self._loopback.stop)
            for service in self.services:
                await self._loopback.start()
                await stack.enter_async_context(service.running())
            for server in self.servers:
                await stack.enter_async_context(server.running(scratch, self.warnings))
            yield

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        """A fresh sandbox in the task's start state."""
        worker = Worker(brief=not self.backend.connections)
        opened: list[Database] = []
        async with AsyncExitStack() as stack:
            stack.push_async_callback(self._destroy, opened, worker)
            stack.enter_context(stopping_when_full())
            await worker.run(lambda: opened.append(self._copy(task.given)))
            sandbox = Sandbox(task, opened[0], worker, self.backend.schema, limits.tool_seconds)
            for tool in self.tools:
                sandbox.add_tool(tool.spec, tool)
            for service in self.services:
                served = TrialService(service, sandbox)
                stack.callback(served.stop)
                url = stack.enter_context(self._loopback.serving(served.handle))
                sandbox.add_service(service.name, url, served)
            for server in self.servers:
                connecting = server.connect(sandbox.values(), limits.tool_seconds)
                connection = await stack.enter_async_context(connecting)
                for spec in connection.tools:
                    sandbox.add_tool(spec, connection)
            yield sandbox

    @asynccontextmanager
    async def _template(self, scratch: Path) -> AsyncIterator[None]:
        building = asyncio.ensure_future(
            asyncio.to_thread(self.backend.start, scratch, self.ignored)
        )
        try:
            await asyncio.shield(building)
            yield
        finally:
            await asyncio.wait([building])
            building.exception()  # After Ctrl-C nobody else reads it, and asyncio would print it.
            await asyncio.to_thread(self.backend.stop)

    def _copy(self, given: Mapping[str, list[Row]]) -> Database:
        try:
            tables = {name: find_table(self.backend.schema, name) for name in given}
            return self.backend.open({n: list(map(tables[n].fit, given[n])) for n in given})
        except InputError as error:
            raise InputError(f"given: {error}") from None

    async def _destroy(self, opened: list[Database], worker: Worker) -> None:
        stuck = bool(opened) and worker.busy

        def close() -> None:
            for database in opened:
                try:
                    database.close()
                finally:
                    if not stuck:
                        self.backend.release(database)

        closing = worker.run(close)
        worker.stop()
        if stuck:
            closing.cancel()
            opened[0].interrupt()
            closing = asyncio.ensure_future(asyncio.to_thread(self.backend.release, opened[0]))
        # A copy that cannot be removed now goes with the template, and must not cost a verdict.
        with suppress(Exception):
            await asyncio.shield(closing)
