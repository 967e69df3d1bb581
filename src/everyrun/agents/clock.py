"""Measures the agent's own time."""

import time
from collections.abc import Iterator
from contextlib import contextmanager


class Clock:
    """Runs from its creation, except while something that is not the agent is being waited for."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._pauses = 0
        self._since = time.monotonic()

    @property
    def left(self) -> float:
        return self._left - (0 if self._pauses else time.monotonic() - self._since)

    def charge(self, seconds: float) -> None:
        self._left -= seconds

    def allow(self, seconds: float) -> None:
        """See to it that at least this much is left."""
        self._left += max(seconds - self.left, 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._left = self.left
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = time.monotonic()
