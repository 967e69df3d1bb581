"""How an episode is cut short: the agent's `Clock`, and `Ended`, which any limit raises."""

from collections.abc import Iterator
from contextlib import contextmanager

from everyrun.processes import running_time
from everyrun.records import Ending

ENDINGS: dict[str, Ending] = {
    "length": "token_limit",
    "context": "context_limit",
    "blocked": "blocked",
}
"""By the finish of a model's reply that was cut off."""


class Clock:
    """The time that an agent has left. It is paused while anything but the agent is working."""

    def __init__(self, seconds: float) -> None:
        self._left = seconds
        self._pauses = 0
        self._since = running_time()

    @property
    def left(self) -> float:
        return self._left - (0 if self._pauses else running_time() - self._since)

    def charge(self, seconds: float) -> None:
        self._left -= seconds

    def extend_to(self, seconds: float) -> None:
        """Add time, if less than this is left."""
        self._left += max(seconds - self.left, 0)

    @contextmanager
    def paused(self) -> Iterator[None]:
        self._left = self.left
        self._pauses += 1
        try:
            yield
        finally:
            self._pauses -= 1
            self._since = running_time()


class Ended(Exception):
    """Raised in an agent when its conversation is over, as at a limit."""

    def __init__(self, ending: Ending) -> None:
        super().__init__(f"the trial has ended: {ending}")
        self.ending = ending
