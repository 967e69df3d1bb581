"""Searches for the choice after which a trial was lost, given only whether forks pass.

A trial with m choices has the points 0 to m: point i keeps the first i choices. A **split** s says
that forks pass often at the points below s and seldom from s on, so it blames choice s - 1. A split
of 0 blames the task, and one of m + 1 says that the trial was never lost.

The search is a probabilistic bisection, and only proposes a split. To blame a choice takes a test
of fresh forks, which assumes nothing about the other points.
"""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from itertools import accumulate
from math import comb, exp, inf, log
from typing import Any

from everyrun.stats import Figure
from everyrun.stats.intervals import proportion

Sample = Callable[[int, int], Awaitable[Sequence[bool]]]
"""Takes a point and n, and says whether each of the first n forks there passed."""

MOST_FORKS = 200
USUAL_FORKS = 50

_BATCH = 3
_PROPOSE_AT = 0.85
_WITHDRAW_AT = 0.2
_HIGH_RATES = dict.fromkeys((0.25, 0.4, 0.55, 0.7, 0.85, 0.97), 1 / 6)
_LOW_RATES = {0.005: 0.6, 0.05: 0.25, 0.15: 0.15}
"""The priors of the pass rate on each side of the split."""
_LEAD = 4
"""How many choices before a suspect are tried early too."""
_PROBES = (4, 8)
"""The forks at each of those before the task is blamed: the second number if any passed."""

_LOOKS = (8, 12, 18, 26)
"""The fresh forks on each side at which a split is tested."""
_LEVEL = 0.025
"""Of each look. Together they confirm a choice that changes nothing under 5% of the time."""
_OFTEN = 0.25
_SELDOM = 0.2
_FORKS_AT_AN_END = 20


@dataclass(frozen=True, slots=True)
class PassCount:
    """How many of `n` forks passed."""

    passed: int
    n: int

    @classmethod
    def of(cls, outcomes: Sequence[bool]) -> "PassCount":
        return cls(sum(outcomes), len(outcomes))

    @property
    def rate(self) -> float:
        return self.passed / self.n

    @property
    def chance(self) -> Figure:
        """The rate with its 95% interval."""
        return proportion(self.passed, self.n)

    def to_json(self) -> dict[str, Any]:
        chance = self.chance
        return {"passed": self.passed, "n": self.n, "low": chance.low, "high": chance.high}


@dataclass(frozen=True, slots=True)
class Split:
    """A confirmed split, with the forks that confirmed it on each side that it has."""

    point: int
    before: PassCount | None
    after: PassCount | None


class Bisection:
    """One trial's search. The same outcomes always lead it to ask for the same forks."""

    def __init__(self, choices: int, suspects: Sequence[int], sample: Sample) -> None:
        """`suspects` are choices, counted from 0 and best first. They only decide where to look."""
        self.outcomes: list[list[bool]] = [[] for _ in range(choices + 1)]
        """By point, in the order of the forks' numbers."""
        self._sample = sample
        self._leads = range(suspects[0], max(suspects[0] - _LEAD, 0), -1) if suspects else ()
        self._first = 0
        """The search leaves out the points before this one, as forks pass more often here."""
        self._prior = [1.0] * (choices + 2)
        for rank, suspect in enumerate(suspects, 1):
            for choice in range(max(suspect - _LEAD, 0), suspect + 1):
                self._prior[choice + 1] += (6 if choice == suspect else 3) / rank**2
        self._prior[0], self._prior[-1] = sum(self._prior) / 8, 0.5

    @property
    def forks(self) -> int:
        return sum(map(len, self.outcomes))

    async def run(self) -> Split | None:
        """The confirmed split, or None if `MOST_FORKS` forks show none."""
        while self.forks + _BATCH <= MOST_FORKS:
            chances = self._chances()
            best = chances.index(max(chances))
            if chances[best] < _PROPOSE_AT:
                below = list(accumulate(chances[:-1]))
                await self._more(min(range(len(below)), key=lambda i: abs(below[i] - 0.5)), _BATCH)
                continue
            spent = self.forks
            if best == 0 and await self._finds_a_rise():
                continue
            if split := await self._confirm(best):
                return split
            if self.forks == spent:
                break
        return None

    async def _more(self, point: int, n: int) -> None:
        self.outcomes[point] = list(await self._sample(point, len(self.outcomes[point]) + n))

    async def _finds_a_rise(self) -> bool:
        """Whether forks pass near the top suspect, though earlier ones seldom do.

        A trial may get past the hard part of its task by luck, and be lost afterwards.
        """
        for point in () if self._first else self._leads:
            here = self.outcomes[point]
            for n in _PROBES:
                if 0 < (missing := n - len(here)) <= MOST_FORKS - self.forks:
                    await self._more(point, missing)
                if not any(here := self.outcomes[point]):
                    break
            if len(here) >= _PROBES[-1] and PassCount.of(here).rate >= 0.5:
                self._first = point
                return True
        return False

    async def _confirm(self, split: int) -> Split | None:
        """Test the split on forks that had no part in proposing it."""
        if split in (0, len(self.outcomes)):
            return await self._confirm_end(split)
        used = {point: len(self.outcomes[point]) for point in (split - 1, split)}
        for done, n in zip((0, *_LOOKS), _LOOKS, strict=False):
            if self.forks + 2 * (n - done) > MOST_FORKS:
                break
            for point in used:
                await self._more(point, n - done)
            before, after = (PassCount.of(self.outcomes[p][start:]) for p, start in used.items())
            if is_a_fall(before, after):
                return Split(split, before, after)
            if self._chances()[split] < _WITHDRAW_AT:
                break
        return None

    async def _confirm_end(self, split: int) -> Split | None:
        """Test that forks from the start seldom pass, or that those from the end often do.

        No point was picked from many here, so all the forks at it count.
        """
        if self.forks + _FORKS_AT_AN_END > MOST_FORKS:
            return None
        point = max(split - 1, 0)
        await self._more(point, _FORKS_AT_AN_END)
        count = PassCount.of(self.outcomes[point])
        if split:
            return Split(split, count, None) if (count.chance.low or 0) > _SELDOM else None
        return Split(0, None, count) if (count.chance.high or 1) < _OFTEN else None

    def _chances(self) -> list[float]:
        """The posterior of each split, were there one pass rate before it and one after."""
        counted = [each if at >= self._first else [] for at, each in enumerate(self.outcomes)]
        passed = [0, *accumulate(map(sum, counted))]
        played = [0, *accumulate(map(len, counted))]
        logs = [
            log(prior)
            + _log_likelihood(k, n, _HIGH_RATES)
            + _log_likelihood(passed[-1] - k, played[-1] - n, _LOW_RATES)
            for prior, k, n in zip(self._prior, passed, played, strict=True)
        ]
        logs[1 : self._first + 1] = [-inf] * self._first
        top = max(logs)
        weights = [exp(each - top) for each in logs]
        total = sum(weights)
        return [weight / total for weight in weights]


def is_a_fall(before: PassCount, after: PassCount) -> bool:
    """Whether forks pass often before and seldom after, by a one-sided Fisher's exact test."""
    if before.rate < _OFTEN or after.rate > _SELDOM:
        return False
    passed = before.passed + after.passed
    ways = sum(comb(after.n, k) * comb(before.n, passed - k) for k in range(after.passed + 1))
    return ways / comb(before.n + after.n, passed) <= _LEVEL


def _log_likelihood(passed: int, n: int, rates: dict[float, float]) -> float:
    return log(sum(w * p**passed * (1 - p) ** (n - passed) for p, w in rates.items()))
