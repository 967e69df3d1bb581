"""A suite's backend and tools, from which each trial gets a sandbox of its own."""

import asyncio
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field

from everyrun.hosting import Worker
from everyrun.records import Ignored, InputError, Limits, Row, Task, find_table
from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.no_backend import NoBackend
from everyrun.sandbox.python_tools import PythonTool
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.scratch import scratch_folder


@dataclass
class Environment:
    backend: Backend = field(default_factory=NoBackend)
    ignored: Ignored = field(default_factory=Ignored)
    tools: Sequence[PythonTool] = ()
    where: str | None = None
    """Where `ignore` is written."""

    @asynccontextmanager
    async def started(self) -> AsyncIterator[None]:
        """Build the template, and destroy it afterwards."""
        with scratch_folder() as scratch:
            building = asyncio.ensure_future(
                asyncio.to_thread(self.backend.start, scratch, self.ignored)
            )
            try:
                await asyncio.shield(building)
                self.ignored.verify(self.backend.schema, self.where)
                yield
            finally:
                await asyncio.wait([building])
                await asyncio.to_thread(self.backend.stop)

    @asynccontextmanager
    async def open(self, task: Task, limits: Limits) -> AsyncIterator[Sandbox]:
        """A fresh sandbox in the task's start state."""
        worker = Worker()
        opened: list[Database] = []
        try:
            await worker.run(lambda: opened.append(self._copy(task.given)))
            schema = self.backend.schema
            yield Sandbox(task, opened[0], worker, schema, self.tools, limits.tool_seconds)
        finally:
            await self._destroy(opened, worker)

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
