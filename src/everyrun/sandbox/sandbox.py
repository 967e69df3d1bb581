"""One trial's database and tools, as the event loop sees them."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from everyrun.hosting import Worker
from everyrun.records import (
    Change,
    InfrastructureError,
    Row,
    Schema,
    Task,
    ToolError,
    ToolSpec,
    describe,
    did_you_mean,
)
from everyrun.sandbox.backend import Database
from everyrun.sandbox.python_tools import PythonTool, result_text

T = TypeVar("T")

MAX_RESULT_CHARACTERS = 1_000_000


@dataclass(slots=True)
class ToolResult:
    text: str
    failed: bool = False
    changes: list[Change] = field(default_factory=list)
    earlier: list[Change] = field(default_factory=list)
    """What others had committed before the call began."""
    fault: str | None = None


class Sandbox:
    """Make one call at a time. Anything that it raises means that the sandbox itself is broken."""

    def __init__(
        self,
        task: Task,
        database: Database,
        worker: Worker,
        schema: Schema,
        tools: Sequence[PythonTool],
        tool_seconds: float,
    ) -> None:
        self.schema = schema
        self.database = database
        self.tools: list[ToolSpec] = [tool.spec for tool in tools]
        self._task = task
        self._worker = worker
        self._python_tools = {tool.spec.name: tool for tool in tools}
        self._tool_seconds = tool_seconds

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Run a tool. A refusal, bad arguments and an unknown name are failed results."""
        if name not in self._python_tools:
            hint = did_you_mean(name, [tool.name for tool in self.tools])
            return ToolResult(f'Error: There is no tool "{name}".{hint}', failed=True)
        work = self._worker.run(self._run_tool, self._python_tools[name], arguments)
        result = await self._in_time(work, f'The tool "{name}"')
        if (excess := len(result.text) - MAX_RESULT_CHARACTERS) > 0:
            result.text = f"{result.text[:MAX_RESULT_CHARACTERS]}\n[{excess} more characters cut]"
        return result

    async def poll(self) -> list[Change]:
        """What anyone has committed since the last call or poll."""
        return await self._worker.run(self.database.poll)

    async def finish(self) -> tuple[list[Change], list[Change]]:
        """A last poll, and the trial's net changes."""
        return await self._worker.run(lambda: (self.database.poll(), self.database.net_changes()))

    async def apply(self, changes: Sequence[Change]) -> None:
        await self._worker.run(self.database.apply, changes)

    async def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        return await self._worker.run(self.database.rows, table, where, limit)

    async def query(self, sql: str) -> list[list[Any]]:
        return await self._in_time(self._worker.run(self.database.query, sql), "The query")

    async def read(self, function: Callable[[Any], T | Awaitable[T]]) -> T:
        def job() -> T:
            with self.database.reader() as db:
                return self._worker.call(lambda: function(db))

        return await self._in_time(self._worker.run(job), "The check")

    async def _in_time(self, work: Awaitable[T], subject: str) -> T:
        try:
            async with asyncio.timeout(self._tool_seconds) as timeout:
                return await work
        except TimeoutError:
            if not timeout.expired():
                raise
            raise InfrastructureError(
                f"{subject} did not finish in {self._tool_seconds:g} s. If it is only slow, raise "
                "--tool-timeout."
            ) from None

    def _run_tool(self, tool: PythonTool, arguments: Mapping[str, Any]) -> ToolResult:
        earlier = self.database.poll()
        try:
            # Copied, so that a tool cannot alter the transcript or what other trials are given.
            bound = tool.bind(copy.deepcopy(arguments))
            with self.database.transaction() as db:
                bound |= self._filled_in(tool, db)
                result = ToolResult(result_text(self._worker.call(lambda: tool.function(**bound))))
        except InfrastructureError:
            raise
        except (Exception, SystemExit) as error:
            if not isinstance(error, ToolError) and self.database.is_broken_by(error):
                raise InfrastructureError(f"The database broke: {describe(error)}") from error
            result = ToolResult(f"Error: {describe(error)}", failed=True)
        result.earlier, result.changes = earlier, self.database.poll()
        return result

    def _filled_in(self, tool: PythonTool, db: Any) -> dict[str, Any]:
        offered = {"db": db, "now": self._task.now, "context": copy.deepcopy(self._task.context)}
        return {name: offered[name] for name in tool.wants if offered[name] is not None}
