"""How often to try, and how long to wait."""

import math
import os
import random
from dataclasses import dataclass

from everyrun.records import InputError

ATTEMPTS = 12
"""If 30% of attempts fail, one call in two million fails them all."""
ATTEMPTS_IN_AN_OUTAGE = 3
"""Once a call has failed every attempt, and until any call succeeds."""
THROTTLED_ROUNDS = 20
"""Rate-limit pauses in a row, with no success in between, before calls give up."""
LONGEST_WAIT = 120.0
REQUEST_SECONDS = 3600.0
"""Enough for the longest reply. Giving up on one that is being written would sample it again."""

_JITTER = random.Random()


@dataclass(frozen=True, slots=True)
class Patience:
    backoff: float
    request: float

    @classmethod
    def from_environment(cls) -> "Patience":
        backoff = _seconds("EVERYRUN_BACKOFF_SECONDS")
        request = _seconds("EVERYRUN_REQUEST_SECONDS") or REQUEST_SECONDS
        return cls(0.25 if backoff is None else backoff, request)

    def after_failure(self, failures: int) -> float:
        return self.backoff * min(2.0 ** (failures - 1), 32) * _JITTER.uniform(0.5, 1)

    def after_throttle(self, rounds: int) -> float:
        return self.backoff * 2.0 ** min(rounds, 7)


def _seconds(variable: str) -> float | None:
    if not (text := os.environ.get(variable)):
        return None
    try:
        if 0 <= float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise InputError(f'"{text}" is not a number of seconds. Write one such as 30.', variable)
