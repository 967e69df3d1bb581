"""What every kind of tool has in common: a call's result, its time limit, and a source of tools."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypeVar

from everyrun.processes import GRACE_SECONDS, JobThread, TimeLimit
from everyrun.records import Change, InfrastructureError, ToolSpec

T = TypeVar("T")


@dataclass(slots=True)
class ToolResult:
    """What one call to a tool or a service returned, and the rows that it changed."""

    text: str
    failed: bool = False
    changes: list[Change] = field(default_factory=list)
    earlier: list[Change] = field(default_factory=list)
    """What others had committed before the call began."""
    fault: str | None = None
    rolled_back: bool = False
    """Its transaction was not committed, because a fault is about to lose that write."""
    status: int | None = None
    """The HTTP status, for a request to a service."""


Apply = Callable[[Sequence[Change]], Awaitable[None]]


class Interceptor(Protocol):
    """Sees the result of each of a trial's calls before the agent does, and may change it."""

    async def after(self, name: str, result: ToolResult, apply: Apply) -> None:
        """Alter the result of a call that has just run."""


class ToolConnection(Protocol):
    """One trial's connection to a `ToolServer`."""

    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    async def call(self, name: str, arguments: Mapping[str, Any]) -> tuple[str, bool]:
        """The result's text, and whether it is an error.

        Raises InfrastructureError if the server has died, or has not answered in time.
        """


class ToolServer(ABC):
    """A source of tools other than a Python file."""

    def running(self, scratch: Path, warnings: list[str]) -> AbstractAsyncContextManager[object]:
        """Entered once for a run, for whatever its trials share."""
        return nullcontext()

    @abstractmethod
    def connect(
        self, values: Mapping[str, str], tool_seconds: float
    ) -> AbstractAsyncContextManager[ToolConnection]:
        """One trial's own connection. `values` has its `db_url`, `db_path`, `now` and so on.

        It is entered and left in one task, and `call` comes from others.
        """


async def settled(thread: JobThread, tool_seconds: float) -> bool:
    """Whether the thread's background work has ended. A task that blocks its loop has hung."""
    if thread.background.is_quiet():
        return True
    settling = asyncio.ensure_future(thread.settle())
    return await in_time(settling, GRACE_SECONDS + tool_seconds, "A background task")


async def in_time(work: Awaitable[T], seconds: float, subject: str) -> T:
    """The work's result. Raises InfrastructureError, naming `subject`, if it takes too long."""
    try:
        async with TimeLimit(seconds) as timeout:
            return await work
    except TimeoutError:
        if not timeout.expired():
            raise
        raise InfrastructureError(
            f"{subject} did not finish in {seconds:g} s. If it is only slow, raise --tool-timeout."
        ) from None
