"""Families of near-copies: how often intervals hold the truth, and how long a family takes to load.

    python benchmarks/families.py

Each simulated suite draws its families from a population. A family has one pass rate, which its
members share or nearly share, and the truth is the population's mean. Exits with status 1 if any
setting is covered below 93%.
"""

import sys
import tempfile
import time
from collections.abc import Callable
from itertools import product
from pathlib import Path

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from everyrun.records import InputError
from everyrun.stats.intervals import mean_scores
from everyrun.suites import load_suite
from everyrun.suites.families import MAX_MEMBERS

Floats = NDArray[np.float64]

TARGET = 0.93
SUITES = 2000
TRIALS = 5
RATES = (0.5, 0.8, 0.92, 0.95, 0.99)
SIZES = {
    "3 families of 50": [50] * 3,
    "10 of 20": [20] * 10,
    "40 of 5": [5] * 40,
    "1 of 200, and 20 lone tasks": [200] + [1] * 20,
    "3 of 30, and 60 lone tasks": [30] * 3 + [1] * 60,
    "1 of 15, and 150 lone tasks": [15] + [1] * 150,
    "1 of 40, and 400 lone tasks": [40] + [1] * 400,
    "20, of 1 to 20 members": list(range(1, 21)),
}
SHAPES: dict[str, Callable[[Generator, float, tuple[int, ...]], Floats]] = {
    "all equal": lambda random, rate, size: np.full(size, rate),
    "beta spread": lambda random, rate, size: random.beta(2 * rate, 2 * (1 - rate), size),
    "all or nothing": lambda random, rate, size: 1.0 * (random.random(size) < rate),
    "a few flaky": lambda random, rate, size: np.where(
        random.random(size) < (1 - rate) / 0.6, 0.4, 1
    ),
}
OWN_RATE = (0.0, 0.2)
"""The share of members whose pass rate is drawn afresh, and is not their family's."""


def coverage(sizes: list[int], shape: str, rate: float, own: float) -> Floats:
    """For pass@1 and pass^n: with a family as the unit, and then with each member as one."""
    random, draw = np.random.default_rng(0), SHAPES[shape]
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rates = draw(random, rate, (SUITES, len(sizes)))[:, labels]
    rates = np.where(random.random(rates.shape) < own, draw(random, rate, rates.shape), rates)
    passes = random.binomial(TRIALS, rates)
    every_run = float(np.mean(draw(random, rate, (1_000_000,)) ** TRIALS))
    found = []
    for units, (scores, truth) in product(
        (labels.tolist(), ()), ((passes / TRIALS, rate), (1.0 * (passes == TRIALS), every_run))
    ):
        figures = mean_scores(scores, len(labels) * TRIALS, "clopper-pearson", 0, units)
        found.append(np.mean([f.low <= truth <= f.high for f in figures]))  # type: ignore[operator]
    return np.reshape(found, (2, 2))


def print_coverage() -> float:
    settings = list(product(SHAPES, RATES, OWN_RATE))
    print(f"{len(settings)} settings for each row, {SUITES} suites each, {TRIALS} trials a task\n")
    print("| Suite | Mean | Lowest | Lowest if members were units |\n|---|---|---|---|")
    lowest = 1.0
    for name, sizes in SIZES.items():
        found = np.array([coverage(sizes, *setting) for setting in settings])
        ours, naive = found[:, 0], found[:, 1]
        print(f"| {name} | {ours.mean():.1%} | {ours.min():.1%} | {naive.min():.1%} |", flush=True)
        lowest = min(lowest, ours.min())
    return lowest


SCHEMA = """
CREATE TABLE orders (id INTEGER PRIMARY KEY, paid_cents INTEGER, refunded_cents INTEGER);
WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < MEMBERS)
INSERT INTO orders SELECT i, 1000 + i, 0 FROM n;
"""
SUITE = """
backend: {type: sqlite, setup: [schema.sql]}
tasks:
  - id: refund
    for_each: SELECT id AS order_id, paid_cents FROM orders
    request: ["Refund order {{ order_id }}.", "money back for {{ order_id }} pls"]
    user:
      persona: [terse, pushy]
      replies: [{when: [confirm, shall i], say: "Yes.", consents: true}]
    expect:
      consent: {mentions: ["{{ paid_cents / 100 }}"]}
      changes:
        - update: orders
          where: {id: "{{ order_id }}"}
          set: {refunded_cents: {$add: "{{ paid_cents }}"}}
"""


def load(members: int) -> str:
    """The CPU time that loading takes, at best of three, and whether it was refused."""
    times, refused = [], ""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.sql").write_text(SCHEMA.replace("MEMBERS", str(members)))
        Path(folder, "suite.yaml").write_text(SUITE)
        for _ in range(3):
            began = time.process_time()
            try:
                load_suite(folder)
            except InputError:
                refused = ", refused"
            times.append(time.process_time() - began)
    return f"{min(times):.2f} s{refused}"


if __name__ == "__main__":
    worst = print_coverage()
    print("\n| Members | To load |\n|---|---|")
    for count in (1000, 10_000, MAX_MEMBERS + 1):
        print(f"| {count:,} | {load(count)} |", flush=True)
    sys.exit(0 if worst >= TARGET else 1)
