"""pass^k and pass@k: each task's score at each k, and their means."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from math import comb
from typing import TYPE_CHECKING, Literal, NamedTuple

from everyrun.records import IntervalMethod, Outcome, RunOptions
from everyrun.stats.figure import Figure
from everyrun.stats.intervals import DECIMALS, mean_scores
from everyrun.stats.tally import Counts, Tally

if TYPE_CHECKING:
    from everyrun.stats.intervals import Floats

Metric = Literal["pass^", "pass@"]


class Sample(NamedTuple):
    """One task's result: `passes` of `trials`, or under --stop-early that many in a row."""

    passes: int
    trials: int


@dataclass(frozen=True, slots=True)
class Estimator(ABC):
    """Turns one sample for each task into figures, over the tasks that have k trials."""

    method: IntervalMethod
    seed: int

    @abstractmethod
    def scores(self, metric: Metric, samples: Sequence[Sample], last: int) -> Floats:
        """A row for each k from 1 to `last`, and a column for each task."""

    @abstractmethod
    def exact_score(self, metric: Metric, sample: Sample, k: int) -> Fraction: ...

    def exact(self, metric: Metric, samples: Sequence[Sample], k: int) -> Fraction | None:
        scores = [self.exact_score(metric, sample, k) for sample in samples if sample.trials >= k]
        return Fraction(sum(scores), len(scores)) if scores else None

    def figures(self, metric: Metric, samples: Sequence[Sample], last: int) -> list[Figure]:
        """One for each k from 1 to `last`."""
        import numpy as np

        scores = self.scores(metric, samples, last)
        trials = np.array([sample.trials for sample in samples], int)
        figures: list[Figure] = []
        for upto in sorted({min(sample.trials, last) for sample in samples} - {0} | {last}):
            enough = trials >= upto
            rows = scores[len(figures) : upto, enough]
            figures += mean_scores(rows, int(trials[enough].sum()), self.method, self.seed)
        return figures

    def values(self, metric: Metric, samples: Sequence[Sample], last: int) -> list[float | None]:
        """The values of `figures`, without the cost of their intervals."""
        import numpy as np

        enough = np.arange(last)[:, None] < np.array([sample.trials for sample in samples])
        tasks = enough.sum(axis=1)
        means = self.scores(metric, samples, last).sum(axis=1, where=enough) / np.maximum(tasks, 1)
        pairs = zip(means.round(DECIMALS).tolist(), tasks, strict=True)
        return [mean if count else None for mean, count in pairs]


class Subsets(Estimator):
    """The share of a task's k-trial subsets in which all trials pass, or any does."""

    def scores(self, metric: Metric, samples: Sequence[Sample], last: int) -> Floats:
        import numpy as np

        passes, trials = np.array(samples, float).reshape(-1, 2).T
        alike = passes if metric == "pass^" else trials - passes
        drawn = np.arange(last)[:, None]
        # C(c,k)/C(n,k) is the product of (c-i)/(n-i) for i below k, which cannot overflow.
        all_alike = np.cumprod(np.maximum(alike - drawn, 0) / np.maximum(trials - drawn, 1), axis=0)
        return all_alike if metric == "pass^" else 1 - all_alike

    def exact_score(self, metric: Metric, sample: Sample, k: int) -> Fraction:
        if metric == "pass^":
            return Fraction(comb(sample.passes, k), comb(sample.trials, k))
        return 1 - Fraction(comb(sample.trials - sample.passes, k), comb(sample.trials, k))


class Streaks(Estimator):
    """Whether a task's first k trials all pass. At k = 1 that is pass@1 too."""

    def scores(self, metric: Metric, samples: Sequence[Sample], last: int) -> Floats:
        import numpy as np

        streaks = np.array([sample.passes for sample in samples], int)
        return (np.arange(last)[:, None] < streaks).astype(float)

    def exact_score(self, metric: Metric, sample: Sample, k: int) -> Fraction:
        return Fraction(sample.passes >= k)


def survives_stopping(metric: Metric, k: int) -> bool:
    """Whether a figure can be had without bias when each task stops at its first failure."""
    return metric == "pass^" or k == 1


@dataclass(frozen=True, slots=True)
class Scores:
    """Some tasks' samples: as graded, and with their pending trials all failed or all passed."""

    estimator: Estimator
    graded: list[Sample]
    worst: list[Sample]
    best: list[Sample]
    max_k: int
    pending: bool
    extremes: tuple[Scores, Scores] | None = None
    """If some trials are uncertain, the scores with all of those failed, and with all passed."""

    @classmethod
    def of(cls, tasks: Sequence[tuple[Tally, Counts]], options: RunOptions) -> Scores:
        graded, worst, best = [], [], []
        for tally, counts in tasks:
            if options.stop_early:
                sure, possible = tally.streaks(counts.planned)
                graded.append(Sample(min(sure, 1), int(sure > 0 or possible == 0)))
                worst.append(Sample(sure, counts.planned))
                best.append(Sample(possible, counts.planned))
            else:
                graded.append(Sample(counts.passed, counts.graded))
                worst.append(Sample(counts.passed, counts.graded + counts.pending))
                best.append(Sample(counts.passed + counts.pending, counts.graded + counts.pending))
        estimator = (Streaks if options.stop_early else Subsets)(options.interval, options.seed)
        max_k = max((counts.planned for _, counts in tasks), default=0)
        pending = any(counts.pending for _, counts in tasks)
        scores = cls(estimator, graded, worst, best, max_k, pending)
        if not any(tally.uncertain for tally, _ in tasks):
            return scores

        def assuming(outcome: Outcome) -> Scores:
            tallies = [tally.assuming(outcome) for tally, _ in tasks]
            return cls.of([(each, each.counts(options.stop_early)) for each in tallies], options)

        return replace(scores, extremes=(assuming("failed"), assuming("passed")))

    def measures(self, metric: Metric, k: int) -> bool:
        stopped = isinstance(self.estimator, Streaks)
        return 1 <= k <= self.max_k and (not stopped or survives_stopping(metric, k))

    def figures(self, metric: Metric) -> dict[int, Figure]:
        """A figure for every k up to the most trials that any task was assigned."""
        if self.max_k == 0:
            return {}
        if isinstance(self.estimator, Streaks):
            figures = self._after_stopping(metric)
        else:
            figures = self.estimator.figures(metric, self.graded, self.max_k)
        if self.pending:
            worst = self.estimator.values(metric, self.worst, self.max_k)
            best = self.estimator.values(metric, self.best, self.max_k)
            figures = [
                replace(figure, worst=low, best=high)
                for figure, low, high in zip(figures, worst, best, strict=True)
            ]
        return {
            k: figure if self.measures(metric, k) else Figure()
            for k, figure in enumerate(figures, start=1)
        }

    def _after_stopping(self, metric: Metric) -> list[Figure]:
        """Beyond k = 1, a figure is unknown until every task is decided.

        One failure decides a task, but a pass takes k trials, so the undecided tasks are the good
        ones, and a mean without them would be too low. Trial 0 is played whatever happens.
        """
        undecided = {
            k
            for worst, best in zip(self.worst, self.best, strict=True)
            for k in range(worst.passes + 1, best.passes + 1)
        }
        decided = self.estimator.figures(metric, self.worst, self.max_k)
        later = [Figure() if k in undecided else decided[k - 1] for k in range(2, self.max_k + 1)]
        return self.estimator.figures(metric, self.graded, 1) + later
