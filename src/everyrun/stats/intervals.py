"""`Figure`, and its 95% intervals: for a proportion, a mean over tasks and a paired difference."""

from __future__ import annotations

import math
import statistics
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from everyrun.records import IntervalMethod
from everyrun.stats.json_fields import json_fields

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

    Floats = NDArray[np.float64]
    Ints = NDArray[np.int64]

TAIL = 0.025
Z = statistics.NormalDist().inv_cdf(1 - TAIL)
RESAMPLES = 5000
DECIMALS = 12
"""Enough to keep every real digit, and few enough that 0.42 is not 0.42000000000000004."""

_DRAWS_AT_ONCE = 1_000_000


@dataclass(frozen=True, slots=True)
class Figure:
    """A rate and its 95% interval, which are None when unknown. `n` counts tasks or items."""

    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int = 0
    worst: float | None = None
    """The value if every errored or missing trial failed. None if there are no such trials."""
    best: float | None = None
    """The value if every one of them passed."""

    def to_json(self) -> dict[str, float | None]:
        return json_fields(self)


def proportion(count: int, total: int) -> Figure:
    """`count` of `total` independent items, with the Clopper-Pearson interval."""
    if not 0 <= count <= total:
        raise ValueError(f"{count} of {total} is not a proportion")
    if total == 0:
        return Figure()
    low, high = _clopper_pearson(count, total)
    return Figure(count / total, float(low), float(high), total)


def clustered_proportion(groups: Sequence[tuple[int, int]]) -> Figure:
    """The share of all items, from the count and the total of each group of dependent ones.

    The interval is Clopper-Pearson at Kish's effective number of groups, which is right if the
    items of a group all go the same way, and wider than need be if they do not.
    """
    count, total = map(sum, zip(*groups, strict=True))
    size = total**2 / sum(own**2 for _, own in groups)
    low, high = _clopper_pearson(count / total * size, size)
    return Figure(count / total, float(low), float(high), total)


def mean_score(
    scores: Sequence[float],
    trials: int,
    method: IntervalMethod = "clopper-pearson",
    seed: int = 0,
    families: Sequence[Hashable] = (),
) -> Figure:
    """The mean of one score from 0 to 1 for each task, measured in `trials` trials in all.

    The task is the unit, since trials of one task are not independent. The default method is
    Clopper-Pearson at an effective sample size; the other is the percentile bootstrap over tasks.
    """
    import numpy as np

    row = np.array([scores], float)
    if not ((row >= 0) & (row <= 1)).all() or trials < len(scores):
        raise ValueError("each task needs a score from 0 to 1, and at least one trial")
    return mean_scores(row, trials, method, seed, families)[0]


def mean_difference(differences: Sequence[float], families: Sequence[Hashable] = ()) -> Figure:
    """The mean of one paired difference, from -1 to 1, for each task.

    The interval is Wald's after adding a difference of -1 and one of 1. Where every score is 0 or
    1, that is Bonett and Price's interval for paired proportions.
    `families` is as in `mean_scores`.
    """
    import numpy as np

    if not differences:
        return Figure()
    units, sizes = _by_family(np.array([differences], float), families)
    padded, weights = np.append(units, [-1, 1]), np.append(_weights(sizes), [1, 1])
    centre = float(np.average(padded, weights=weights))
    margin = Z * math.sqrt(np.average((padded - centre) ** 2, weights=weights) / weights.sum())
    figures = statistics.fmean(differences), max(centre - margin, -1), min(centre + margin, 1)
    value, low, high = (round(figure, DECIMALS) + 0.0 for figure in figures)
    return Figure(value, low, high, len(differences))


def mean_scores(
    scores: Floats,
    trials: int,
    method: IntervalMethod,
    seed: int,
    families: Sequence[Hashable] = (),
) -> list[Figure]:
    """`mean_score` for each row of a matrix that has one column for each task.

    With a label for each task in `families`, the tasks that share one are a single unit of the
    interval, weighted by their number. The value is still the mean over tasks.
    """
    import numpy as np

    rows, tasks = scores.shape
    if tasks == 0:
        return [Figure()] * rows
    mean = scores.mean(axis=1)
    units, sizes = _by_family(scores, families)
    if method == "bootstrap" and len(sizes) == 1:
        # Resampling one unit would give an interval of no width, where the width is unknown.
        return [Figure(value, n=tasks) for value in mean.round(DECIMALS).tolist()]
    if method == "bootstrap":
        low, high = _bootstrap(units, sizes, seed)
    else:
        size = _effective_size(units, sizes, trials)
        low, high = _clopper_pearson(mean * size, size)
    columns = np.round([mean, low, high], DECIMALS).tolist()
    return [Figure(value, low, high, tasks) for value, low, high in zip(*columns, strict=True)]


def _by_family(scores: Floats, families: Sequence[Hashable]) -> tuple[Floats, Floats]:
    """A column with the mean of each family, and how many tasks each has."""
    import numpy as np

    numbers = {family: number for number, family in enumerate(dict.fromkeys(families))}
    if len(numbers) == len(families):
        return scores, np.ones(scores.shape[1])
    labels = np.array([numbers[family] for family in families])
    sizes = np.bincount(labels).astype(float)
    sums = [np.bincount(labels, weights=row) for row in scores]
    return np.reshape(sums, (-1, len(sizes))) / sizes, sizes


def _weights(sizes: Floats) -> Floats:
    """In proportion to the units' sizes, and adding up to their effective number.

    That number goes by the cubes of the sizes. Kish's squares would match the variance, but not
    the skew from one large family that seldom fails.
    """
    weights: Floats = sizes * math.sqrt(sizes.sum() / (sizes**3).sum())
    return weights


def _effective_size(scores: Floats, sizes: Floats, trials: int) -> Floats:
    """How many independent items would give a mean as precise as that of these units' scores.

    This is Korn and Graubard's idea, but the variance is taken after adding a score of 0 and one
    of 1. Without them, a few tasks that happen to agree would count as many independent trials.
    """
    import numpy as np

    weights = _weights(sizes)
    units = weights.sum()
    mean = (scores @ weights + 1) / (units + 2)
    squares = (scores - mean[:, None]) ** 2 @ weights + mean**2 + (1 - mean) ** 2
    size: Floats = np.minimum(units * mean * (1 - mean) / (squares / (units + 2)), trials)
    return size


def _clopper_pearson(count: Floats | float, size: Floats | float) -> tuple[Floats, Floats]:
    """The interval by its beta quantiles, which also exist for counts that are not whole."""
    import numpy as np
    from scipy.special import betaincinv

    rest = size - count
    negligible = 10.0**-DECIMALS
    low = betaincinv(np.maximum(count, negligible), rest + 1, TAIL)
    high = betaincinv(count + 1, np.maximum(rest, negligible), 1 - TAIL)
    return np.where(count > negligible, low, 0.0), np.where(rest > negligible, high, 1.0)


def _bootstrap(scores: Floats, sizes: Floats, seed: int) -> tuple[Floats, Floats]:
    """Every row gets the same resamples, of its sorted scores, so task order does not matter."""
    import numpy as np

    tasks = scores.shape[1]
    order = np.lexsort((np.broadcast_to(sizes, scores.shape), scores))
    weights = sizes[order]
    totals = np.take_along_axis(scores, order, axis=1) * weights
    random = np.random.default_rng(seed % 2**64)
    batch = max(1, _DRAWS_AT_ONCE // tasks)
    means = []
    for done in range(0, RESAMPLES, batch):
        resamples = min(batch, RESAMPLES - done)
        drawn = random.integers(tasks, size=(resamples, tasks))
        drawn += np.arange(resamples)[:, None] * tasks
        times = np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape)
        means.append(totals @ times.T.astype(float) / (weights @ times.T.astype(float)))
    low, high = np.quantile(np.hstack(means), [TAIL, 1 - TAIL], axis=1)
    return low, high
