"""False alarms and power of `compare` and `--against`, and what `--stop-early` saves.

    python benchmarks/compare.py [RUNS]

The trials are seeded coin tosses with random durations. The order of play, the looks and the
verdicts are everyrun's own code.
"""

import heapq
import sys
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from itertools import count

import numpy as np

from everyrun.engine.baselines import EarlyLooks
from everyrun.engine.schedule import PendingTrials
from everyrun.records import AgentConfig, Planned, Run, RunOptions, StopRun, Verdict, trial_specs
from everyrun.stats import Summary, compare, summarize

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
Random = np.random.Generator
Rates = Callable[[Random], np.ndarray]


def play(
    random: Random,
    rates: np.ndarray,
    trials: int = 20,
    variants: tuple[str, ...] = ("base",),
    against: Summary | None = None,
    stop_early: bool = False,
) -> tuple[Summary, int]:
    """A run with the default -j, and how many trials it started.

    Half of the failures are harmful, and a failure takes half as long as a pass.
    """
    options = RunOptions(trials=trials, stop_early=stop_early, against=against and "baseline")
    plan = [
        Planned("s", str(task), trials, name) for task in range(len(rates)) for name in variants
    ]
    run, verdicts, in_flight = Run(options=options, plan=plan), [], []
    pending = PendingTrials(trial_specs(plan, AgentConfig()), [], stop_early, len(plan))
    looks = against and EarlyLooks(run, against, lambda: verdicts)
    specs, order, now = iter(pending), count(), 0.0
    with suppress(StopRun):
        while True:
            while len(in_flight) < options.jobs and (spec := next(specs, None)):
                passed = random.random() < rates[int(spec.task)]
                verdict = Verdict(**spec.key._asdict(), outcome="passed" if passed else "failed")
                verdict.harmful = not passed and random.random() < 0.5
                seconds = random.lognormal(0, 0.5) * (2 if passed else 1)
                heapq.heappush(in_flight, (now + seconds, next(order), verdict))
            if not in_flight:
                break
            now, _, verdict = heapq.heappop(in_flight)
            verdicts.append(verdict)
            pending.note(verdict)
            if looks:
                looks.look(pending)
    return summarize(run, verdicts), next(order)


def mixed(tasks: int) -> Rates:
    """Rates around 0.8, of which many are near 1."""
    return lambda random: random.beta(2, 0.5, tasks)


def even(tasks: int, rate: float) -> Rates:
    return lambda _: np.full(tasks, rate)


def share(hits: list[bool]) -> str:
    return f"{np.mean(hits):.1%}"


UNCHANGED = (
    ("1 task at 0.7, 20 trials", even(1, 0.7), 20, ("base",)),
    ("26 mixed tasks, 20 trials", mixed(26), 20, ("base",)),
    ("26 tasks at 0.6, 20 trials", even(26, 0.6), 20, ("base",)),
    ("10 mixed tasks, 3 variants, 10 trials", mixed(10), 10, ("base", "timeout", "injection")),
)


def false_regressions(random: Random) -> None:
    print("\n| Unchanged suite | `compare` | `--against` |\n|---|---|---|")
    for row, own in zip(UNCHANGED, random.spawn(len(UNCHANGED)), strict=True):
        unchanged(own, *row)


def unchanged(
    random: Random, name: str, rates: Rates, trials: int, variants: tuple[str, ...]
) -> None:
    plain, sequential = [], []
    for _ in range(RUNS):
        own = rates(random)
        a, _ = play(random, own, trials, variants)
        plain.append(compare(a, play(random, own, trials, variants)[0]).verdict == "worse")
        b, _ = play(random, own, trials, variants, against=a)
        sequential.append(compare(a, b).verdict == "worse")
    print(f"| {name} | {share(plain)} | {share(sequential)} |", flush=True)


def power(random: Random) -> None:
    """The other tasks are mixed, and the same in both runs unless the row says otherwise."""
    print("\n| Change, in 26 tasks of 20 trials | `compare` says worse |\n|---|---|")
    for name, before, after in (
        ("One task from 1 to 0", [1], [0]),
        ("One task from 1 to 0.5", [1], [0.5]),
        ("One task from 1 to 0.5, and two from 0 to 1", [1, 0, 0], [0.5, 1, 1]),
        ("Six from 0.95 to 0.7, and six the other way", [0.95, 0.7] * 6, [0.7, 0.95] * 6),
        ("All from 0.9 to 0.83", [0.9] * 26, [0.83] * 26),
    ):
        found = []
        for _ in range(RUNS // 4):
            rest = mixed(26 - len(before))(random)
            a, b = (play(random, np.append(own, rest))[0] for own in (before, after))
            found.append(compare(a, b).verdict == "worse")
        print(f"| {name} | {share(found)} |", flush=True)


def smallest_change(random: Random) -> None:
    print(
        "\n| Mixed tasks | Trials | Smallest change | A fall of that is found |\n|---|---|---|---|"
    )
    for tasks, trials in ((20, 5), (20, 20), (50, 4)):
        sizes, found = [], []
        for _ in range(RUNS // 5):
            rates = mixed(tasks)(random)
            a, same = (play(random, rates, trials)[0] for _ in "ab")
            sizes.append(compare(a, same).smallest_change)
            b, _ = play(random, rates * (1 - sizes[-1] / rates.mean()), trials)
            found.append(compare(a, b).verdict == "worse")
        print(f"| {tasks} | {trials} | {np.mean(sizes) * 100:.1f} points | {share(found)} |")


def adding_trials(random: Random) -> None:
    """The user looks at 20 trials, then after adding 20 to one run, and after 20 to the other."""
    called = []
    for _ in range(RUNS * 3 // 10):
        rates = mixed(10)(random)
        runs = [play(random, rates, 40)[0] for _ in "ab"]
        a, longer_a, b, longer_b = (first(each, n) for each in runs for n in (20, 40))
        looks = (a, b), (a, longer_b), (longer_a, longer_b)
        called.append(any(compare(*look).verdict == "worse" for look in looks))
    print(f"\nFalse regressions in three looks, with `resume -n` between them: {share(called)}")


def first(summary: Summary, trials: int) -> Summary:
    """The run as it was with so many trials. Any over 20 were added."""
    plan = [replace(planned, trials=trials) for planned in summary.run.plan]
    verdicts = [
        Verdict(suite=suite, task=task, number=n, outcome=outcome, harmful=n in own.harmful)
        for (suite, task, _), own in summary.outcomes.items()
        for outcome, numbers in own.numbers.items()
        for n in numbers
        if n < trials
    ]
    return summarize(replace(summary.run, plan=plan, extended_at=[""] * (trials > 20)), verdicts)


def against(random: Random) -> None:
    print("\n| A fall of 20 points | Called within 130 of 520 trials | Median started |")
    print("|---|---|---|")
    for name, rates in (
        ("Mixed tasks", mixed(26)),
        ("All at 0.95", even(26, 0.95)),
        ("All at 0.8", even(26, 0.8)),
        ("All at 0.6", even(26, 0.6)),
    ):
        started = []
        for _ in range(RUNS // 2):
            own = rates(random)
            baseline, _ = play(random, own)
            started.append(play(random, own * (1 - 0.2 / own.mean()), against=baseline)[1])
        within = share([each <= 130 for each in started])
        print(f"| {name} | {within} | {np.median(started):.0f} |", flush=True)


def stop_early(random: Random) -> None:
    lone = max(play(random, np.zeros(1), stop_early=True)[1] for _ in range(RUNS // 10))
    print(f"\n--stop-early plays at most {lone} of 20 trials of a lone task that always fails.")
    print("\n| Suite | pass@1 | pass^20 | Trials played |\n|---|---|---|---|")
    for name, rates in (
        ("8 tasks: 2 at 1, and 6 at 0.53", np.array([1] * 2 + [0.533] * 6)),
        ("40 tasks: 10 at 1, and 30 at 0.53", np.array([1] * 10 + [0.533] * 30)),
        (
            "40 tasks: 10 at 1, and 30 from 0.2 to 0.87",
            np.r_[[1] * 10, np.linspace(0.2, 0.867, 30)],
        ),
        ("100 tasks, beta-distributed", np.random.default_rng(3).beta(0.6, 0.32, 100)),
    ):
        played = np.mean([play(random, rates, stop_early=True)[1] for _ in range(RUNS // 10)])
        figures = f"{rates.mean():.2f} | {(rates**20).mean():.2f}"
        print(f"| {name} | {figures} | {played / 20 / len(rates):.1%} |", flush=True)


if __name__ == "__main__":
    parts = stop_early, against, power, smallest_change, adding_trials, false_regressions
    for seed, part in enumerate(parts):
        part(np.random.default_rng(seed))
