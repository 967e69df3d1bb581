"""The clock that time limits are measured by. It stands still while the user is at a debugger."""

import asyncio
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager

_SHORTEST_WAIT_SECONDS = 0.01

_state: tuple[float, float | None] = 0.0, None
"""The seconds of all past pauses, and when the present one began. One value, for other threads."""


def running_time() -> float:
    """As `time.monotonic`, less the pauses."""
    paused, since = _state
    return (since or time.monotonic()) - paused


@contextmanager
def pause() -> Iterator[None]:
    """Stop the clock. Pauses must not overlap."""
    global _state
    paused, since = _state = _state[0], time.monotonic()
    try:
        yield
    finally:
        _state = paused + time.monotonic() - since, None


@asynccontextmanager
async def time_limit(seconds: float | None) -> AsyncIterator[asyncio.Timeout]:
    """As `asyncio.timeout`, by `running_time`."""
    loop, end = asyncio.get_running_loop(), running_time() + (seconds or 0)
    timer: asyncio.TimerHandle | None = None

    def check() -> None:
        nonlocal timer
        if (left := end - running_time()) > 0:
            timer = loop.call_later(max(left, _SHORTEST_WAIT_SECONDS), check)
        else:
            timeout.reschedule(0)

    async with asyncio.timeout(None) as timeout:
        if seconds is not None:
            timer = loop.call_later(seconds, check)
        try:
            yield timeout
        finally:
            if timer:
                timer.cancel()
