"""How often the drift flags and `compare` fire, by seeded simulation.

python benchmarks/drift.py
"""

from dataclasses import replace

import numpy as np

from everyrun.stats import ItemScore, Measurement
from everyrun.stats.comparison import smallest_change
from everyrun.stats.drift import baseline_for, interval_rule, paired_rule
from everyrun.stats.intervals import mean_difference
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import paired_test

RATES = np.array([0.995] * 38 + [0.6] * 6 + [0.02] * 6)
SERIES = 4000
SERIES_FOR_THE_BOOTSTRAP = 1000


def night(random: np.random.Generator, broken: int = 0) -> Measurement:
    passed = random.random(len(RATES)) < RATES
    passed[:broken] = False
    items = {str(index): ItemScore("", int(each), 1) for index, each in enumerate(passed)}
    return Measurement(track="simulated", model="simulated", items=items)


def flags(random: np.random.Generator) -> None:
    print("| Reliable items broken | `paired` fires | `interval_rule` fires |\n|---|---|---|")
    for broken in (0, 3, 5, 8, 12):
        paired, intervals = [], []
        for number in range(SERIES):
            quiet, now = [night(random) for _ in range(7)], night(random, broken)
            paired.append(paired_rule(now, quiet).paired)
            if number < SERIES_FOR_THE_BOOTSTRAP:
                intervals.append(interval_rule(now, quiet[-1])[0])
        print(f"| {broken} | {np.mean(paired):.1%} | {np.mean(intervals):.1%} |")


def quiet_nights(random: np.random.Generator, nights: int = 9000) -> None:
    """One long series, so that the baselines that false alarms restart are counted too."""
    series, alarms, expected = [night(random)], 0, 0.0
    for _ in range(nights):
        now = night(random)
        drift = paired_rule(now, baseline_for(now, series))
        series.append(replace(now, drift=drift))
        alarms, expected = alarms + drift.paired, expected + (drift.false_alarm_rate or 0)
    print(f"\nIn {nights:,} quiet nights: {alarms} false alarms, and {expected:.0f} predicted.\n")


def comparisons(random: np.random.Generator, pairs: int = 1000) -> None:
    """Rates are beta-distributed around 0.8, and then fall by the smallest change reported."""
    print("| Tasks | Trials | False regressions | Smallest change | Found | Interval covers |")
    print("|---|---|---|---|---|---|")
    for tasks, trials in ((20, 5), (20, 20), (50, 1), (50, 4), (100, 20)):

        def play(a: np.ndarray, b: np.ndarray, n: int = trials) -> list[tuple[Sample, Sample]]:
            passes = zip(
                random.binomial(n, a).tolist(), random.binomial(n, b).tolist(), strict=True
            )
            return [(Sample(x, n), Sample(y, n)) for x, y in passes]

        def worse(samples: list[tuple[Sample, Sample]]) -> bool:
            test = paired_test(samples)
            return test.significant and test.excess < 0

        suites = random.beta(2, 0.5, (pairs, tasks))
        least = float(np.mean([smallest_change(play(each, each)) for each in suites[:30]]))
        false = np.mean([worse(play(each, each)) for each in suites])
        fallen = [play(each, each * (1 - least / 0.8)) for each in suites]
        figures = [mean_difference([(b[0] - a[0]) / trials for a, b in each]) for each in fallen]
        covers = np.mean([each.low <= -least <= each.high for each in figures])
        found = np.mean(list(map(worse, fallen)))
        print(
            f"| {tasks} | {trials} | {false:.1%} | {least * 100:.1f} points | {found:.0%} "
            f"| {covers:.1%} |"
        )


if __name__ == "__main__":
    for seed, part in enumerate((flags, quiet_nights, comparisons)):
        part(np.random.default_rng(seed))
