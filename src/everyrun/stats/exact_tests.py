"""Exact one-sided tests that trials passed less often, and many such tests as one.

If nothing changed, a task's passes fall at random among its trials in the two runs. Each test here
adds up a score for every task, and finds the distribution of that sum by convolution.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache
from math import comb, log
from typing import TYPE_CHECKING, NamedTuple

from everyrun.stats.pass_k import Sample

if TYPE_CHECKING:
    from everyrun.stats.intervals import Floats

_NEGLIGIBLE = 1e-15
_ROUNDING = 1 + 1e-9
_STEPS = 10
"""Sums are of whole numbers, so a task's change in pass^k is rounded to this many steps."""


class SamplePair(NamedTuple):
    """One task's results in the baseline, and in the run that may be worse."""

    before: Sample
    after: Sample

    @property
    def passes(self) -> int:
        return self.before.passes + self.after.passes

    @property
    def varies(self) -> bool:
        """Whether its passes could have fallen otherwise. If not, it tells a test nothing."""
        sizes = self.before.trials, self.after.trials
        return all(sizes) and 0 < self.passes < sum(sizes)

    @property
    def counts(self) -> range:
        """How many of its passes could have fallen after."""
        least = max(self.passes - self.before.trials, 0)
        return range(least, min(self.passes, self.after.trials) + 1)


@dataclass(frozen=True, slots=True)
class ExactTest:
    """A p-value, and all those that the test could have given, in rising order."""

    p_value: float
    possible: Floats


Scores = Callable[[SamplePair], Sequence[int]]
"""A task's score at each of its `counts`. It never falls as they rise."""


def pass_count(pair: SamplePair) -> Sequence[int]:
    """For one task this gives Fisher's test, and for several the stratified permutation test."""
    return pair.counts


def fall_only(pair: SamplePair) -> Sequence[int]:
    """Fisher's method over tasks. A task that gained scores 0, so it cannot hide one that fell."""
    tails = _chances(pair).cumsum().clip(_NEGLIGIBLE)
    return [min(round(2 * log(2 * tail)), 0) for tail in tails]


def pass_hat(k: int) -> Scores:
    """The change in a task's pass^k. Both runs must have k trials of it."""

    def scores(pair: SamplePair) -> Sequence[int]:
        old, new = (comb(side.trials, k) for side in pair)
        changes = (comb(n, k) / new - comb(pair.passes - n, k) / old for n in pair.counts)
        return [round(_STEPS * change) for change in changes]

    return scores


def sum_test(pairs: Iterable[SamplePair], scores: Scores = pass_count) -> ExactTest:
    """The chance of a sum of scores as low as this one, if nothing changed."""
    import numpy as np

    chances, observed = np.ones(1), 0
    known: dict[SamplePair, tuple[Floats, int]] = {}
    for pair in pairs:
        if pair not in known:
            own = np.array(scores(pair))
            own -= own[0]
            score = int(own[pair.after.passes - pair.counts[0]])
            known[pair] = np.bincount(own, _chances(pair)).astype(float), score
        chances = np.convolve(chances, known[pair][0])
        kept = np.flatnonzero(chances > _NEGLIGIBLE)
        chances, observed = chances[kept[0] : kept[-1] + 1], observed + known[pair][1] - kept[0]
    tails = np.minimum(chances.cumsum(), 1)
    return ExactTest(float(tails[np.clip(observed, 0, len(tails) - 1)]), tails)


class AnyTest:
    """Several tests as one, which fires if any of them does.

    This is Bonferroni's bound with weights, but each test is charged only the chance that it really
    has of firing (Westfall and Wolfinger's method). One with too few failures to fire is free.
    """

    def __init__(self, weighted: Sequence[tuple[Floats, float]]) -> None:
        """Takes the p-values that each test could give, and its weight."""
        import numpy as np

        weighted = weighted or [(np.ones(1), 1)]
        levels = np.concatenate([possible / weight for possible, weight in weighted])
        steps = np.concatenate([np.diff(possible, prepend=0) for possible, _ in weighted])
        order = levels.argsort()
        self._levels, self._sizes = levels[order], np.minimum(steps[order].cumsum(), 1)
        last = self._levels.searchsorted(self._levels * _ROUNDING, "right") - 1
        self.possible: Floats = np.unique(self._sizes[last])

    def adjusted(self, p_value: float, weight: float) -> float:
        """The chance that any of the tests does as well as one that has this p-value and weight."""
        last = self._levels.searchsorted(p_value / weight * _ROUNDING, "right") - 1
        return float(self._sizes[last])


def _chances(pair: SamplePair) -> Floats:
    """The chance of each of its `counts`."""
    return _hypergeometric(pair.passes, pair.before.trials, pair.after.trials, pair.counts)


@lru_cache(maxsize=4096)
def _hypergeometric(passes: int, before: int, after: int, counts: range) -> Floats:
    import numpy as np

    n = np.array(counts[:-1], float)
    ratios = (after - n) * (passes - n) / ((n + 1) * (before - passes + n + 1))
    logs = np.concatenate([[0], np.log(ratios).cumsum()])
    chances = np.exp(logs - logs.max())
    return np.asarray(chances / chances.sum())
