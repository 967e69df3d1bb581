"""Intervals count a family as one unit."""

import pytest

from everyrun.records import Planned, Run, RunOptions, Verdict
from everyrun.stats import summarize


def summary_of(outcomes, size, **options):
    """A family of that size for each outcome, whose members all have it."""
    plan = [
        Planned("shop", f"f{family}:{member}", 1, family=f"f{family}" if size > 1 else None)
        for family in range(len(outcomes))
        for member in range(size)
    ]
    verdicts = [
        Verdict(suite="shop", task=each.task, outcome=outcomes[index // size])
        for index, each in enumerate(plan)
    ]
    return summarize(Run(options=RunOptions(trials=1, **options), plan=plan), verdicts)


@pytest.mark.parametrize("interval", ["clopper-pearson", "bootstrap"])
def test_copies_of_a_task_do_not_narrow_the_interval(interval):
    outcomes = ["passed"] * 5 + ["failed"] * 2
    alone, copied = (summary_of(outcomes, n, interval=interval).pass_at_k[1] for n in (1, 30))

    assert (copied.value, copied.low, copied.high) == pytest.approx((5 / 7, alone.low, alone.high))


def test_one_large_family_cannot_meet_a_gate_on_the_interval():
    gates = summary_of(["passed"], 500, require=("pass@1.low>=0.9", "pass@1>=1")).gates

    assert [gate.status for gate in gates] == ["failed", "passed"]
