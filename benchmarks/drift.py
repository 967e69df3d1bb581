"""How often the drift flags fire, by seeded simulation.

python benchmarks/drift.py
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from everyrun.stats import Drift, ItemScore, Measurement
from everyrun.stats.drift import detect_drift

RATES = np.array([0.995] * 38 + [0.6] * 6 + [0.02] * 6)
CONTROLS = np.array([0.995] * 8 + [0.6] * 2)
SERIES = 1000

_FLAGS = "paired", "sustained", "churn", "controls", "interval_rule"
_FIRST_NIGHT = "paired", "interval_rule", "flagged"


def night(random: np.random.Generator, broken: int = 0, mended: int = 0) -> Measurement:
    passed = random.random(len(RATES)) < RATES
    passed[:broken] = False
    passed[len(RATES) - mended :] = True
    controls = random.random(len(CONTROLS)) < CONTROLS
    items, control_items = (
        {f"{kind}{n}": ItemScore("", int(each), 1) for n, each in enumerate(results)}
        for kind, results in (("item", passed), ("control", controls))
    )
    return Measurement(track="simulated", model="m", items=items, control_items=control_items)


def watched(series: list[Measurement], nights: Iterable[Measurement]) -> list[Measurement]:
    """The series after these nights, each tested as `watch` tests it."""
    series = list(series)
    for now in nights:
        series.append(replace(now, drift=detect_drift(now, series)))
    return series


def changes(random: np.random.Generator) -> None:
    """Each series has seven quiet runs first, with whatever false alarms they had."""
    starts = [watched([], (night(random) for _ in range(7))) for _ in range(SERIES)]

    def drifts(*plan: tuple[int, ...]) -> list[list[Drift]]:
        played = (watched(start, (night(random, *each) for each in plan)) for start in starts)
        return [[each.drift for each in series[7:]] for series in played]

    def share(found: Iterable[bool]) -> str:
        return f"{np.mean(list(found)):.1%}"

    print("| Reliable items broken | `paired` | `interval_rule` | Any flag | Any, two nights on |")
    print("|---|---|---|---|---|")
    for broken in (0, 3, 5, 8, 12):
        played = drifts(*[(broken,)] * 3)
        cells = [share(getattr(each[0], flag) for each in played) for flag in _FIRST_NIGHT]
        print(f"| {broken} | {' | '.join(cells)} | {share(e[-1].flagged for e in played)} |")
    creep = drifts(*[(1 + n // 2,) for n in range(14)])
    first = [next((1 + n // 2 for n, e in enumerate(each) if e.sustained), 8) for each in creep]
    print(
        f"\nOne more item breaks every second night: `sustained` before the eighth in "
        f"{share(n < 8 for n in first)}, with {np.median(first):g} broken at the median."
    )
    print(
        f"5 break and 5 mend: flagged that night in {share(e[0].flagged for e in drifts((5, 5)))}."
    )
    mended = share(each[-1].flagged for each in drifts((8,), (8,), (8,), (0,)))
    print(f"8 break and mend 3 nights later: flagged that night in {mended}.")


def quiet_nights(random: np.random.Generator, series: int = 400, nights: int = 90) -> None:
    """Many series, since a baseline that was lucky stays with its series."""
    played = [watched([], (night(random) for _ in range(nights + 1)))[1:] for _ in range(series)]
    drifts = [each.drift for own in played for each in own]
    alarms = sum(each.flagged for each in drifts)
    expected = sum(each.false_alarm_rate or 0 for each in drifts)
    print(
        f"\nIn {len(drifts):,} quiet nights of {series} series: {alarms} false alarms "
        f"({alarms / len(drifts):.1%}), and {expected:.0f} predicted."
    )
    print(", ".join(f"{flag} {sum(getattr(e, flag) for e in drifts)}" for flag in _FLAGS), "\n")


if __name__ == "__main__":
    for seed, part in enumerate((changes, quiet_nights)):
        part(np.random.default_rng(seed))
