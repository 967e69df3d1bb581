"""The exact test behind `watch` and `compare`: did the same items pass more or less often?"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache
from math import comb
from typing import TYPE_CHECKING

from everyrun.stats.pass_k import Sample

if TYPE_CHECKING:
    from everyrun.stats.intervals import Floats

ALPHA = 0.05
_ROUNDING = 1e-12
_NEGLIGIBLE = 1e-300


@dataclass(frozen=True, slots=True)
class PairedTest:
    p_value: float
    excess: float
    """How many more trials passed than would be expected if nothing had changed."""
    size: float
    """The chance that this test, on these items, fires when nothing has changed."""

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA + _ROUNDING


def paired_test(items: Iterable[tuple[Sample, Sample]]) -> PairedTest:
    """The permutation test stratified by item, from each item's samples before and after.

    If nothing changed, an item's passes fall among its trials at random, so the number that fall
    after is hypergeometric. Their sum's distribution is computed by convolution, not sampled. The
    p-value is twice the smaller tail. For one item this is Fisher's test; for one trial on each
    side, McNemar's.
    """
    import numpy as np

    chances, observed, expected = np.ones(1), 0, 0.0
    for before, after in items:
        passes, trials = before.passes + after.passes, before.trials + after.trials
        if 0 < passes < trials:
            chances = np.convolve(chances, _hypergeometric(passes, trials, after.trials))
            chances[chances < _NEGLIGIBLE] = 0  # Denormal numbers are a hundred times slower.
            observed += after.passes
            expected += after.trials * passes / trials
    tails = np.minimum(chances.cumsum(), chances[::-1].cumsum()[::-1])
    p_values = np.minimum(2 * tails, 1)
    size = chances[p_values <= ALPHA + _ROUNDING].sum()
    return PairedTest(float(p_values[observed]), observed - expected, float(size))


@lru_cache(maxsize=4096)
def _hypergeometric(passes: int, trials: int, drawn: int) -> Floats:
    """The chance of 0, 1, ... passes among `drawn` of the trials."""
    import numpy as np

    ways = comb(trials, drawn)
    counts = range(min(passes, drawn) + 1)
    return np.array([comb(passes, n) * comb(trials - passes, drawn - n) / ways for n in counts])
