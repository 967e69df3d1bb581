"""The smallest change that a comparison could have shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from everyrun.stats.intervals import Z
from everyrun.stats.scores import Sample

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Ints = NDArray[np.int64]

POWER = 0.8
_SIMULATIONS = 500
_HALVINGS = 14


def smallest_change(tasks: Sequence[tuple[Sample, Sample]]) -> float | None:
    """The change in pass@1, spread over the tasks, that the paired test finds 4 times in 5.

    This is a seeded simulation. Each task's trials are dealt out again between the two runs, which
    keeps its noise and removes any real change, and a share of the second run's passes are then
    failed. If most trials fail, failures are passed instead. None if no change is large enough.
    """
    import numpy as np

    if not tasks:
        return None
    table = np.array(sorted(tasks)).reshape(-1, 4).T
    passes, trials, drawn = table[0] + table[2], table[1] + table[3], table[3]
    if (passes / trials).mean() < 0.5:
        passes = trials - passes
    dealt = np.random.default_rng(0).hypergeometric(
        passes, trials - passes, drawn, (_SIMULATIONS, len(tasks))
    )

    def found(share: float) -> bool:
        lost = np.random.default_rng(1).binomial(dealt, share)
        return _power(dealt - lost, passes - lost, trials, drawn) >= POWER

    low, high = 0.0, 1.0
    if not found(high):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if found(middle) else (middle, high)
    return round(float(high * (passes / trials).mean()), 4)


def _power(after: Ints, passes: Ints, trials: Ints, drawn: Ints) -> float:
    """The share of rows found worse, by the test's normal form with a continuity correction."""
    rate = passes / trials
    shortfall = (drawn * rate - after).sum(axis=1)
    variance = (drawn * rate * (1 - rate) * (trials - drawn) / (trials - 1)).sum(axis=1)
    return float((shortfall - 0.5 >= Z * variance**0.5).mean())
