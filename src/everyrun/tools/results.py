"""What a call to a tool or a service gives back, and how a variant can tamper with that."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from typing import Protocol, TypeVar

from everyrun.processes import GRACE_SECONDS, Worker
from everyrun.records import Change, InfrastructureError

T = TypeVar("T")


@dataclass(slots=True)
class ToolResult:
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


async def settled(worker: Worker, tool_seconds: float) -> bool:
    """Whether the worker's background work has ended. A task that blocks its loop has hung."""
    if worker.background.is_quiet():
        return True
    settling = asyncio.ensure_future(worker.settle())
    return await in_time(settling, GRACE_SECONDS + tool_seconds, "A background task")


async def in_time(work: "asyncio.Future[T]", seconds: float, subject: str) -> T:
    if work.done():
        return work.result()
    try:
        async with asyncio.timeout(seconds) as timeout:
            return await work
    except TimeoutError:
        if not timeout.expired():
            raise
        raise InfrastructureError(
            f"{subject} did not finish in {seconds:g} s. If it is only slow, raise --tool-timeout."
        ) from None
