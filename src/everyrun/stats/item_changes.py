"""Exact tests that weigh each item by how unlike its own past it is, so gains offset nothing.

An item's weight is minus the logarithm of its own p-value, and the statistic is their sum. That is
Fisher's way to combine tests, but the sum's distribution is computed by convolution, since his
chi-squared does not hold for counts this small.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple

from everyrun.stats.pass_k import Sample

if TYPE_CHECKING:
    from everyrun.stats.intervals import Floats, Ints

_Counts = tuple[Any, int]
"""Passes, as one number or as an array of all that they could be, and trials."""

_WEIGHT_STEP = 0.2
_MOST_WEIGHT = 20
_ROUNDING = 1e-9
_NEGLIGIBLE = 1e-30


class ItemTest(NamedTuple):
    """The result of a test at some level."""

    fired: bool
    p_value: float
    size: float
    """The chance that this test, on these items, fires when nothing has changed."""


class ItemRuns(NamedTuple):
    """One item's results in the baseline, in some runs since, and in the latest run."""

    baseline: Sample
    since: Sample
    latest: Sample

    @property
    def is_lower(self) -> bool:
        return bool(_is_lower(*self))


def fall_test(items: Iterable[ItemRuns], level: float) -> ItemTest:
    """Whether items have fallen below their baseline, and are still there in the latest run."""
    weighed = []
    for baseline, since, latest in items:
        passes = baseline.passes + since.passes + latest.passes
        if 0 < passes < baseline.trials + since.trials + latest.trials:
            weights, chances = _falls(passes, baseline.trials, since.trials, latest.trials)
            weighed.append((int(weights[since.passes, latest.passes]), chances))
    return _combined(weighed, level)


def churn_test(items: Iterable[tuple[Sample, Sample]], level: float) -> ItemTest:
    """Whether items have changed, each in either direction, from their samples before to after."""
    weighed = []
    for before, after in items:
        if 0 < (passes := before.passes + after.passes) < before.trials + after.trials:
            weights, chances = _changes(passes, before.trials, after.trials)
            weighed.append((int(weights[after.passes]), chances))
    return _combined(weighed, level)


def _is_lower(baseline: _Counts, since: _Counts, latest: _Counts) -> Any:
    """The runs after the baseline are below it, and the latest is nearer to them than to it."""
    old, last = (passes / trials for passes, trials in (baseline, latest))
    new = (since[0] + latest[0]) / (since[1] + latest[1])
    return (new < old - _ROUNDING) & (last <= (old + new) / 2 + _ROUNDING)


@lru_cache(maxsize=1024)
def _falls(passes: int, baseline: int, since: int, latest: int) -> tuple[Ints, Floats]:
    """The weight for each count of passes since and in the latest run, and each weight's chance."""
    import numpy as np

    in_since, in_latest = np.indices((since + 1, latest + 1))
    after = in_since + in_latest
    samples = (passes - after, baseline), (in_since, since), (in_latest, latest)
    chances, lower = _split_chances(*samples), _is_lower(*samples)
    as_low = np.bincount(after.ravel(), (chances * lower).ravel()).cumsum()
    return _weights(np.where(lower, as_low[after], 1), chances)


@lru_cache(maxsize=1024)
def _changes(passes: int, before: int, after: int) -> tuple[Ints, Floats]:
    """The weight for each count of passes after, and each weight's chance."""
    import numpy as np

    counts = np.arange(after + 1)
    chances = _split_chances((passes - counts, before), (counts, after))
    as_rare = chances[None, :] <= chances[:, None] * (1 + _ROUNDING)
    return _weights(as_rare @ chances, chances)


def _split_chances(*samples: _Counts) -> Floats:
    """The chance of each split of the passes among the samples, if they fall at random."""
    import numpy as np
    from scipy.special import gammaln

    logs = -sum(gammaln(passes + 1) + gammaln(trials - passes + 1) for passes, trials in samples)
    ways: Floats = np.exp(logs - np.max(logs))
    return ways / float(ways.sum())


def _weights(p_values: Floats, chances: Floats) -> tuple[Ints, Floats]:
    import numpy as np

    surprise = -np.log(np.clip(p_values, np.exp(-_MOST_WEIGHT), 1))
    weights = np.rint(surprise / _WEIGHT_STEP).astype(np.int64)
    return weights, np.bincount(weights.ravel(), chances.ravel()).astype(float)


def _combined(weighed: Iterable[tuple[int, Floats]], level: float) -> ItemTest:
    import numpy as np

    chances, observed = np.ones(1), 0
    for weight, own in weighed:
        chances = np.convolve(chances, own)
        chances[chances < _NEGLIGIBLE] = 0
        chances = chances[: np.flatnonzero(chances)[-1] + 1]
        observed += weight
    tails = np.append(chances[::-1].cumsum()[::-1], 0)
    p_value = min(float(tails[min(observed, len(chances))]), 1)
    return ItemTest(p_value <= level, p_value, float(tails[tails <= level][0]))
