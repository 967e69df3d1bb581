"""One trial's database, tools and services, as the event loop sees them."""

import asyncio
import copy
import json
import sqlite3
import threading
import time
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, contextmanager, nullcontext, suppress
from typing import Any, TypeVar

from everyrun.backends import Database, DiskSpace
from everyrun.environ import UNUSABLE
from everyrun.processes import JobThread, NeedsIsolation, Variables, log_exception, unusable
from everyrun.records import (
    Breach,
    Change,
    DatabaseDamaged,
    EveryrunError,
    Ignored,
    InfrastructureError,
    InputError,
    Row,
    Schema,
    Task,
    ToolCall,
    ToolError,
    ToolSpec,
    describe,
    did_you_mean,
)
from everyrun.sandbox.faults import Fault
from everyrun.sandbox.invariants import InvariantWatch
from everyrun.sandbox.slots import Slot
from everyrun.sandbox.trial_process import Isolation, TrialProcess
from everyrun.tools import (
    Apply,
    Interceptor,
    PythonTool,
    ToolConnection,
    ToolResult,
    TrialService,
    in_time,
    settled,
)

T = TypeVar("T")

MAX_RESULT_CHARACTERS = 1_000_000
_LAST_POLL_SECONDS = 5
_CANCEL_SECONDS = 2


class Sandbox:
    """Runs one trial's calls, and observes what each of them changes in its database.

    Make one call at a time. Anything that it raises means that the sandbox itself is broken.
    Methods whose names end in `_here` block, and are for the trial's thread.
    """

    process: TrialProcess
    """The trial's own process, which starts if it is needed. `Environment.open` sets it."""

    def __init__(
        self,
        task: Task,
        database: Database,
        thread: JobThread,
        schema: Schema,
        ignored: Ignored,
        tool_seconds: float,
        variables: Variables,
        isolation: Isolation,
        verify_isolated: Callable[[], None],
        slot: Slot,
    ) -> None:
        self.slot = slot
        self.variables, self.isolation = variables, isolation
        self.trial_id = ""
        """Set by the episode that plays in it."""
        self.schema, self.ignored = schema, ignored
        self.database = database
        self.tool_seconds = tool_seconds
        self.tools: list[ToolSpec] = []
        """The agent's."""
        self.user_tools: list[ToolSpec] = []
        self.unlisted_tools: ToolConnection | None = None
        """Answers the agent's calls of any other name, for a benchmark that has hidden tools."""
        self.unlisted_user_tools: ToolConnection | None = None
        self.services: dict[str, str] = {}
        """Base URLs, by name."""
        self.model_url: str | None = None
        """The trial's gateway, if it has one."""
        self.model_variables: dict[str, str] = {}
        """Those that send the agent's model calls there, and stand in for the real keys."""
        self.servers = AsyncExitStack()
        """Holds the connections to tool servers, which end before the end state is read."""
        self.interceptor: Interceptor | None = None
        """The trial's fault or injection, if it has one."""
        self.on_request: Callable[[str, ToolCall, ToolResult], None] = lambda *_: None
        """Told of each request to a service, with the service's name."""
        self.on_broken: Callable[[Exception], None] = lambda _: None
        """Told when a service breaks, since no call of ours is there to raise it."""
        self._task = task
        self._verify_isolated = verify_isolated
        self._thread = thread
        self._sources: dict[str, PythonTool | ToolConnection] = {}
        self._trial_services: list[TrialService] = []
        self._database_lock = threading.Lock()
        self._disk_space = DiskSpace()
        self._invariants = InvariantWatch(task.invariants, database)
        self._in_call = False
        """A tool is running. What it writes through a service is checked with the rest of it."""
        self._remote_call_started = 0.0
        """When a server or the trial's process was given the call that it has not answered."""

    @property
    def breaches(self) -> Sequence[Breach]:
        return self._invariants.breaches

    def add_tool(self, spec: ToolSpec, source: PythonTool | ToolConnection) -> None:
        if spec.name in self._sources:
            raise InputError(f'two entries of `tools` both have a tool named "{spec.name}".')
        self._sources[spec.name] = source
        (self.user_tools if spec.name in self._task.user_tools else self.tools).append(spec)

    def add_service(self, name: str, url: str, service: TrialService) -> None:
        self.services[name] = url
        self._trial_services.append(service)

    def values(self) -> dict[str, str]:
        """What a program is told about the trial, as placeholders and in its environment."""
        task = self._task
        values = {
            "db_url": self.database.url,
            "db_path": self.database.path,
            "now": task.now and task.now.isoformat(),
            "context": json.dumps(task.context),
            **{f"service_{name}": url for name, url in self.services.items()},
        }
        return {name: str(value) for name, value in values.items() if value is not None}

    def share_addresses(self, holder: str, *, is_agent: bool = False) -> None:
        """Call it when code outside the trial's process gets the database's or a service's address.

        No later trial will have them. `holder` names that code, as in "an MCP server". An agent
        has the gateway's URL too.
        """
        services = [f"service_{name}" for name in self.services]
        self.slot.share(holder, *services, *["model_url"] * is_agent)

    def note_state_read(self, key: str) -> None:
        """A service has read this key of its state."""
        if key == "services":
            self.share_addresses("a service")
        elif key in ("db_url", "db_path"):
            self.slot.share("a service")

    def agent_values(self) -> dict[str, str]:
        """`values`, with the gateway's URL, which is not for tool servers."""
        return self.values() | ({"model_url": self.model_url} if self.model_url else {})

    def agent_environment(self, values: Mapping[str, str]) -> dict[str, str]:
        """The whole environment of a process that the agent may run in."""
        return self.variables.for_process(values) | self.model_variables

    def state_for_services(self) -> dict[str, Any]:
        return {"db_url": self.database.url, "db_path": self.database.path, **self._tool_context()}

    async def call(
        self, name: str, arguments: Mapping[str, Any], *, by_user: bool = False
    ) -> ToolResult:
        """Run a tool. A refusal, bad arguments and an unknown name are failed results."""
        source = self._sources.get(name)
        if source is None or (name in self._task.user_tools) != by_user:
            source = self.unlisted_user_tools if by_user else self.unlisted_tools
        if source is None:
            hint = did_you_mean(
                name, [t.name for t in (self.user_tools if by_user else self.tools)]
            )
            return ToolResult(f'Error: There is no tool "{name}".{hint}', failed=True)
        if not by_user:
            return await self._call(name, source, arguments)
        interceptor, self.interceptor = self.interceptor, None  # Faults strike only the agent.
        try:
            return await self._call(name, source, arguments)
        finally:
            self.interceptor = interceptor

    async def _call(
        self, name: str, source: PythonTool | ToolConnection, arguments: Mapping[str, Any]
    ) -> ToolResult:
        if isinstance(source, PythonTool):
            self.share_addresses("a tool that is not isolated")
            work = self._thread.run(self._run_python_tool, source, arguments)
            result = await in_time(work, self.tool_seconds, f'The tool "{name}"')
        else:
            earlier = await self.poll()
            self._remote_call_started, self._in_call = time.monotonic(), True
            text, failed = await source.call(name, arguments)
            self._remote_call_started, self._in_call = 0.0, False
            result = ToolResult(text, failed, await self.poll(), earlier)
        if result.failed and UNUSABLE in result.text:  # As from a program that the tool started.
            raise NeedsIsolation(unusable.PROBLEM)
        if (excess := len(result.text) - MAX_RESULT_CHARACTERS) > 0:
            result.text = f"{result.text[:MAX_RESULT_CHARACTERS]}\n[{excess} more characters cut]"
        await self.intercept(name, result, self.apply)
        return result

    async def cancel_statement(self) -> bool:
        """After a tool has hung, whether it was running a statement, which is then cancelled."""
        if (
            self._remote_call_started
            and time.monotonic() - self._remote_call_started >= self.tool_seconds
        ):
            await self.process.kill()  # A server is ended with the trial.
            return True
        return await self._interrupt()

    async def _interrupt(self) -> bool:
        """Cancel the thread's statement. True if that was what it was stuck in."""
        if not self._thread.busy:
            return False
        await asyncio.to_thread(self.database.interrupt)
        freed, _ = await asyncio.wait([self._thread.run(lambda: None)], timeout=_CANCEL_SECONDS)
        return bool(freed)

    async def intercept(self, name: str, result: ToolResult, apply: Apply) -> None:
        if self.interceptor:
            written = result.changes
            await self.interceptor.after(name, result, apply)
            if written and not result.changes:
                self._invariants.forget(written)

    async def poll(self) -> list[Change]:
        """What anyone has committed since the last call or poll."""
        return await self._thread.run(self.poll_here)

    def poll_here(self) -> list[Change]:
        with self._database_lock, _detecting_damage():
            self._invariants.note(changes := self.database.poll(), check=not self._in_call)
            return changes

    async def stop_writers(self) -> bool:
        """End all that could still write: the tools' background work, servers, then services.

        False if some work did not end. Call it from the task that opened the sandbox.
        """
        ended = [await settled(self._thread, self.tool_seconds), await self.process.finish()]
        with suppress(Exception):  # A server that cannot be closed in good order is killed.
            await self.servers.aclose()
        return all(ended + [await service.close() for service in self._trial_services])

    async def finish(self, crash: str | None = None) -> tuple[list[Change], list[Change]]:
        """The changes since the last poll, and the trial's net changes.

        `crash` is the error that the agent ended with, which a full disk may explain.
        """
        self._verify_isolated()
        self._disk_space.verify()

        def verify_and_poll() -> tuple[list[Change], list[Change]]:
            self.database.verify_health(crash)
            return self._last_poll()

        return await self._thread.run(verify_and_poll)

    async def changes_so_far(self) -> tuple[list[Change], list[Change]]:
        """As `finish`, for a trial that was interrupted. It does not wait for a hung tool."""
        self._disk_space.verify()
        reader = JobThread()
        try:
            return await in_time(reader.run(self._last_poll), _LAST_POLL_SECONDS, "The last poll")
        finally:
            reader.stop()

    def _last_poll(self) -> tuple[list[Change], list[Change]]:
        with self._database_lock, _detecting_damage():
            self._invariants.note(changes := self.database.poll())
            return changes, self.database.net_changes()

    async def apply(self, changes: Sequence[Change]) -> None:
        await self._thread.run(self.apply_here, changes)

    def apply_here(self, changes: Sequence[Change]) -> None:
        with self._database_lock:
            self.database.apply(changes)
            self._invariants.note(changes, check=not self._in_call)

    async def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        return await self._thread.run(self.database.rows, table, where, limit)

    async def query(self, sql: str) -> list[list[Any]]:
        return await self._await_check(self._thread.run(self.database.query, sql), "The query")

    async def _await_check(self, work: "asyncio.Future[T]", subject: str) -> T:
        """Await a check's read. One that hangs in a statement is the check's own error."""
        try:
            return await in_time(work, self.tool_seconds, subject)
        except InfrastructureError as error:
            if work.cancelled() and await self._interrupt():
                raise EveryrunError(str(error)) from None
            raise

    async def read(self, function: Callable[[Any], T | Awaitable[T]]) -> T:
        """Call a user's check with a read-only connection."""

        def job() -> T:
            with self.database.reader() as db:
                return self._thread.call(lambda: function(db))

        try:
            return await self._await_check(self._thread.run(job), "The check")
        finally:
            self._verify_isolated()

    def _run_python_tool(self, tool: PythonTool, arguments: Mapping[str, Any]) -> ToolResult:
        """Call a Python tool in a transaction of its own, on the trial's thread."""
        earlier, self._in_call = self.poll_here(), True
        try:
            # Copied, so that a tool cannot alter the transcript or what other trials are given.
            bound = tool.bind(_copied(arguments))
            with self.database.transaction() if "db" in tool.info.wants else nullcontext() as db:
                result = ToolResult(
                    tool.run(bound, {"db": db, **self._tool_context()}, self._thread)
                )
                if isinstance(fault := self.interceptor, Fault) and fault.loses_next_write:
                    result.rolled_back = self.database.roll_back_if(fault.ignored.compared)
        except InfrastructureError:
            raise
        except (Exception, SystemExit) as error:
            log_exception(f'The tool "{tool.info.spec.name}"', error, self._thread)
            if not isinstance(error, ToolError) and self.database.is_broken_by(error):
                raise InfrastructureError(f"The database broke: {describe(error)}") from error
            result = ToolResult(f"Error: {describe(error)}", failed=True)
        self._in_call = False
        result.earlier, result.changes = earlier, self.poll_here()
        return result

    def _tool_context(self) -> dict[str, Any]:
        context = _copied(self._task.context)
        return {"now": self._task.now, "context": context, "services": dict(self.services)}


def _copied(values: Mapping[str, Any]) -> dict[str, Any]:
    return {n: v if isinstance(v, str | int) else copy.deepcopy(v) for n, v in values.items()}


@contextmanager
def _detecting_damage() -> Iterator[None]:
    """Raise DatabaseDamaged for an error about the data: the start state could still be read."""
    try:
        yield
    except Exception as error:
        cause = error.__cause__ if isinstance(error, InfrastructureError) else error
        about_data = LookupError, ValueError, TypeError, AttributeError, ArithmeticError
        unreadable = sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB
        if isinstance(cause, (*about_data, RecursionError)) or (
            getattr(cause, "sqlite_errorcode", 0) & 0xFF in unreadable
        ):
            raise DatabaseDamaged(describe(error)) from error
        raise
