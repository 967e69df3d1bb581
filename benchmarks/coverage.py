"""How often the suite interval holds the true pass@1 and pass^n, by seeded simulation.

    python benchmarks/coverage.py

Each simulated suite draws its tasks from a population, and each task's trials from that task's own
pass rate. The truth is the population's mean. Exits with status 1 if any setting is below 93%.
"""

import sys
from collections.abc import Callable, Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaln, comb

from everyrun.records import IntervalMethod
from everyrun.stats.intervals import mean_scores

Floats = NDArray[np.float64]

TARGET = 0.93
SUITES = 4000
TASKS = (10, 20, 50, 100, 200, 500)
TRIALS = (1, 2, 5, 10, 20)
RATES = (0.5, 0.7, 0.8, 0.9, 0.95, 0.98, 0.99)


def mixture(trials: int, *parts: tuple[float, float]) -> Floats:
    """The chance of each number of passes, for (share of tasks, pass rate) pairs."""
    passes = np.arange(trials + 1)
    return comb(trials, passes) * sum(
        share * rate**passes * (1 - rate) ** (trials - passes) for share, rate in parts
    )


def beta_spread(trials: int, rate: float) -> Floats:
    """Two trials of one task have a correlation of 1/3."""
    passes, a, b = np.arange(trials + 1), 2 * rate, 2 * (1 - rate)
    return comb(trials, passes) * np.exp(betaln(passes + a, trials - passes + b) - betaln(a, b))


def few_flaky(trials: int, rate: float) -> Floats:
    """Tasks are perfect, or pass 40% of the time."""
    flaky = (1 - rate) / 0.6
    return mixture(trials, (flaky, 0.4), (1 - flaky, 1.0))


def few_broken(trials: int, rate: float) -> Floats:
    """Half of all failures come from tasks that never pass, and the other tasks are all equal."""
    broken = (1 - rate) / 2
    return mixture(trials, (broken, 0.0), (1 - broken, rate / (1 - broken)))


SHAPES: dict[str, Callable[[int, float], Floats]] = {
    "all equal": lambda trials, rate: mixture(trials, (1.0, rate)),
    "beta spread": beta_spread,
    "all or nothing": lambda trials, rate: mixture(trials, (rate, 1.0), (1 - rate, 0.0)),
    "a few flaky": few_flaky,
    "a few broken": few_broken,
}


class Setting(NamedTuple):
    shape: str
    tasks: int
    trials: int
    rate: float

    def __str__(self) -> str:
        return f"{self.shape}, {self.tasks} tasks x {self.trials}, rate {self.rate}"


class Measured(NamedTuple):
    coverage: float
    width: float


def measure(
    setting: Setting, metric: str, method: IntervalMethod = "clopper-pearson", suites: int = SUITES
) -> Measured:
    """The share of simulated suites whose interval holds the truth, and its mean width."""
    shape, tasks, trials, rate = setting
    chances = SHAPES[shape](trials, rate)
    scores = np.arange(trials + 1) / trials
    if metric == "pass^n":
        chances, scores = np.array([chances[:-1].sum(), chances[-1]]), np.array([0.0, 1.0])
    truth = chances @ scores
    random = np.random.default_rng([list(SHAPES).index(shape), tasks, trials, round(rate * 1000)])
    # A suite is how many tasks got each score. Many are alike, and each is worked out only once.
    drawn = random.multinomial(tasks, chances / chances.sum(), size=suites)
    distinct, times = np.unique(drawn, axis=0, return_counts=True)
    rows = np.repeat(np.tile(scores, len(distinct)), distinct.ravel()).reshape(-1, tasks)
    figures = mean_scores(rows, tasks * trials, method, seed=0)
    low, high = np.array([(figure.low, figure.high) for figure in figures]).T
    covered = (low <= truth + 1e-12) & (truth - 1e-12 <= high)
    return Measured(float(times @ covered / suites), float(times @ (high - low) / suites))


def lowest(settings: Iterable[Setting], metric: str) -> tuple[float, float, Setting]:
    """The lowest coverage, the mean coverage, and where the lowest is."""
    found = {setting: measure(setting, metric).coverage for setting in settings}
    where = min(found, key=found.__getitem__)
    return found[where], sum(found.values()) / len(found), where


def print_grid() -> float:
    print(f"{len(SHAPES) * len(TASKS) * len(TRIALS) * len(RATES)} settings, {SUITES} suites each\n")
    print("| Figure | Tasks' pass rates | Mean | Lowest | At tasks, trials, rate |")
    print("|---|---|---|---|---|")
    overall = 1.0
    for metric, shape in product(("pass@1", "pass^n"), SHAPES):
        grid = (Setting(shape, *rest) for rest in product(TASKS, TRIALS, RATES))
        least, mean, at = lowest(grid, metric)
        where = f"{at.tasks}, {at.trials}, {at.rate}"
        print(f"| {metric} | {shape} | {mean:.1%} | {least:.1%} | {where} |", flush=True)
        overall = min(overall, least)
    return overall


def print_comparison() -> None:
    print("\nBeta spread: coverage (mean width)\n")
    print("| Figure | Tasks | Trials | Rate | Default | Bootstrap |")
    print("|---|---|---|---|---|---|")
    for metric, *rest in [
        ("pass@1", 50, 1, 0.98),
        ("pass@1", 10, 20, 0.95),
        ("pass@1", 50, 20, 0.98),
        ("pass@1", 50, 5, 0.7),
        ("pass@1", 500, 20, 0.9),
        ("pass^n", 20, 20, 0.99),
        ("pass^n", 500, 20, 0.9),
    ]:
        setting = Setting("beta spread", *rest)
        both = [measure(setting, metric, method) for method in ("clopper-pearson", "bootstrap")]
        cells = [metric, *map(str, rest), *(f"{m.coverage:.1%} ({m.width:.3f})" for m in both)]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    worst = print_grid()
    print_comparison()
    sys.exit(0 if worst >= TARGET else 1)
