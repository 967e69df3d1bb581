"""What a comparison could have shown, and how many more trials would settle it."""

from __future__ import annotations

from collections.abc import Sequence
from statistics import NormalDist
from typing import TYPE_CHECKING

from everyrun.stats.exact_tests import SamplePair

if TYPE_CHECKING:
    from everyrun.stats.intervals import Ints

POWER = 0.8
_SIMULATIONS = 500
_HALVINGS = 14


def smallest_change(tasks: Sequence[SamplePair], level: float) -> float | None:
    """The change in pass@1, spread over the tasks, that a test at `level` finds 4 times in 5.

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
    reassigned = np.random.default_rng(0).hypergeometric(
        passes, trials - passes, drawn, (_SIMULATIONS, len(tasks))
    )

    def found(share: float) -> bool:
        lost = np.random.default_rng(1).binomial(reassigned, share)
        return _power(reassigned - lost, passes - lost, trials, drawn, level) >= POWER

    low, high = 0.0, 1.0
    if not found(high):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if found(middle) else (middle, high)
    return round(float(high * (passes / trials).mean()), 4)


def more_trials(tasks: Sequence[SamplePair], level: float) -> int | None:
    """How many more trials of each task, in each run, would show a fall like this one 4 times in 5.

    This is a seeded simulation, in which each task goes on at the rates seen so far. None if 20
    times as many trials would not.
    """
    import numpy as np

    old_passes, old_trials, new_passes, new_trials = np.array(tasks).reshape(-1, 4).T
    size, shape = max(int(new_trials.max()), 5), (_SIMULATIONS, len(tasks))
    for more in (round(size * times) for times in (0.5, 1, 1.5, 2, 3, 4, 6, 10, 20)):
        random = np.random.default_rng(0)
        before = old_passes + random.binomial(more, old_passes / old_trials, shape)
        after = new_passes + random.binomial(more, new_passes / new_trials, shape)
        trials = old_trials + new_trials + 2 * more
        if _power(after, before + after, trials, new_trials + more, level) >= POWER:
            return more
    return None


def _power(after: Ints, passes: Ints, trials: Ints, drawn: Ints, level: float) -> float:
    """The share of rows found worse, by the test's normal form with a continuity correction."""
    rate = passes / trials
    shortfall = (drawn * rate - after).sum(axis=1)
    variance = (drawn * rate * (1 - rate) * (trials - drawn) / (trials - 1)).sum(axis=1)
    z = NormalDist().inv_cdf(1 - level)
    return float((shortfall - 0.5 >= z * variance**0.5).mean())
