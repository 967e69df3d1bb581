"""How often a failed request is tried again, and how long to wait before it."""

import math
import os
import random
import re
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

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

_NUMBER = r"\d+(?:\.\d+)?"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_PART = re.compile(rf"({_NUMBER})(ms|s|m|h|)")
_DURATION = re.compile(rf"{_NUMBER}|(?:{_NUMBER}(?:ms|s|m|h))+")


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """The first backoff and the timeout of a request, in seconds."""

    backoff: float
    request: float

    @classmethod
    def from_environment(cls) -> "RetryPolicy":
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


def seconds_until(text: str) -> float | None:
    """Seconds from now, given "7", "2m59.56s", an HTTP date or an RFC 3339 time."""
    if _DURATION.fullmatch(text := text.strip()):
        return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(text)
        except ValueError:
            continue
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return max((moment - datetime.now(UTC)).total_seconds(), 0.0)
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    """The seconds that a response's headers ask to wait, if they do."""
    if re.fullmatch(_NUMBER, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    return seconds_until(headers.get("retry-after", ""))
