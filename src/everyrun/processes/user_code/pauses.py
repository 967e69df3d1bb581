"""The clock that time limits are measured by. It stands still while the user is at a debugger."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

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


class TimeLimit:
    """As `asyncio.timeout`, by `running_time`. None is no limit."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds = seconds
        self._timeout = asyncio.timeout(None)
        self._timer: asyncio.TimerHandle | None = None

    async def __aenter__(self) -> asyncio.Timeout:
        if self._seconds is not None:
            self._check_in(self._seconds, running_time() + self._seconds)
        return await self._timeout.__aenter__()

    async def __aexit__(self, *error: Any) -> None:
        if self._timer:
            self._timer.cancel()
        await self._timeout.__aexit__(*error)

    def _check_in(self, seconds: float, end: float) -> None:
        self._timer = asyncio.get_running_loop().call_later(seconds, self._check, end)

    def _check(self, end: float) -> None:
        if (left := end - running_time()) > 0:
            self._check_in(max(left, _SHORTEST_WAIT_SECONDS), end)
        else:
            self._timeout.reschedule(0)
