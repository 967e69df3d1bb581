"""The rate limiter of one provider. Calls start in order, as fast as the provider accepts them."""

import asyncio
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic
from typing import NamedTuple

from everyrun.models.retry_policy import LONGEST_WAIT, THROTTLED_ROUNDS, seconds_until

_WIDENING = 2 / 3

_ALLOWANCES = [
    (unit, [pattern.format(part) for part in ("limit", "remaining", "reset")])
    for unit, pattern in [
        ("requests", "x-ratelimit-{}-requests"),
        ("tokens", "x-ratelimit-{}-tokens"),
        ("requests", "anthropic-ratelimit-requests-{}"),
        ("tokens", "anthropic-ratelimit-input-tokens-{}"),
    ]
]


class Ticket(NamedTuple):
    round: int
    admitted: dict[str, float]
    """Requests and tokens admitted so far, this call's included."""


@dataclass(frozen=True, slots=True)
class _Bucket:
    """An allowance as last reported, which refills at a steady rate."""

    limit: float
    remaining: float
    rate: float
    seen_at: float
    admitted: float

    def ready_at(self, admitted: float, wanted: float) -> float:
        missing = min(wanted, self.limit) + (admitted - self.admitted) - self.remaining
        return self.seen_at + min(missing / self.rate, LONGEST_WAIT)


class Limiter:
    """Limits the calls in flight to one provider. There is no limit until the first 429.

    Each 429 lowers the limit by one call and each success raises it, so it settles near what the
    provider accepts. Halving it would let a few random 429s slow a run badly. Where replies report
    what is left of a per-minute allowance, calls are spaced to stay within it.
    """

    def __init__(self) -> None:
        self._window = math.inf
        self.fruitless_rounds = 0
        self._round = 0
        self._in_flight = 0
        self._peak_in_flight = 0
        self._paused_until = 0.0
        self._admitted = {"requests": 0.0, "tokens": 0.0}
        self._buckets: dict[str, _Bucket] = {}
        self._queue = asyncio.Lock()
        self._changed = asyncio.Event()
        self._emptied = asyncio.Event()

    @property
    def is_exhausted(self) -> bool:
        return self.fruitless_rounds >= THROTTLED_ROUNDS

    async def acquire(self, tokens: float) -> Ticket:
        """Wait until a call of about this many tokens may start. `release` must follow."""
        wanted = {"requests": 1.0, "tokens": tokens}
        async with self._queue:
            while (delay := self._delay(wanted)) > 0 or self._in_flight + 1 > self._window:
                self._changed.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(delay if delay > 0 else None):
                        await self._changed.wait()
            self._in_flight += 1
            self._peak_in_flight = max(self._peak_in_flight, self._in_flight)
            self._admitted = {unit: self._admitted[unit] + wanted[unit] for unit in wanted}
            return Ticket(self._round, self._admitted)

    def release(self) -> None:
        self._in_flight -= 1
        self._changed.set()
        if not self._in_flight:
            self._emptied.set()

    async def idle(self) -> None:
        while self._in_flight:
            self._emptied.clear()
            await self._emptied.wait()

    def succeeded(self) -> None:
        self._window += _WIDENING
        self.fruitless_rounds = 0

    def throttled(self, ticket: Ticket, wait: float, named: bool = True) -> None:
        """Calls that were in flight together count as one round, however many are refused.

        A wait that the provider named holds for all calls. One of our own is kept only when no
        call is left in flight: until then, the end of one may be all that the provider wants.
        """
        if ticket.round == self._round:
            self._round += 1
            self.fruitless_rounds += 1
            self._window = min(self._window, self._peak_in_flight)
            self._peak_in_flight = self._in_flight
        self._window = max(self._window - 1, 1)
        if (named or not self._in_flight) and not self.is_exhausted:
            self._paused_until = max(self._paused_until, monotonic() + wait)

    def observe(self, ticket: Ticket, headers: Mapping[str, str]) -> None:
        for unit, limit, remaining, full_in in _allowances(headers):
            known, admitted = self._buckets.get(unit), ticket.admitted[unit]
            # A daily allowance, like Groq's for requests, is not worth waiting for.
            usable = full_in <= LONGEST_WAIT and remaining < limit
            if usable and (known is None or admitted > known.admitted):
                rate = (limit - remaining) / full_in
                self._buckets[unit] = _Bucket(limit, remaining, rate, monotonic(), admitted)
            elif not usable:
                self._buckets.pop(unit, None)

    def _delay(self, wanted: Mapping[str, float]) -> float:
        ready = self._paused_until
        for unit, bucket in self._buckets.items():
            ready = max(ready, bucket.ready_at(self._admitted[unit], wanted[unit]))
        return ready - monotonic()


def _allowances(headers: Mapping[str, str]) -> Iterator[tuple[str, int, int, float]]:
    """Each reported unit, with its limit, what remains of it, and the seconds until it is full."""
    for unit, names in _ALLOWANCES:
        if names[0] in headers:
            limit, remaining, reset = (headers.get(name, "") for name in names)
            if limit.isdecimal() and remaining.isdecimal() and (full_in := seconds_until(reset)):
                yield unit, int(limit), int(remaining), full_in
