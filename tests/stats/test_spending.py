"""Totals of tokens and cost."""

from dataclasses import replace
from random import Random

from everyrun.records import Usage
from everyrun.stats.aggregate import UsageTotal


def total(usages):
    spending = UsageTotal(*usages[:2])
    for usage in usages[2:]:
        spending.add(usage)
    return spending.total()


def test_a_long_run_adds_up_exactly_in_any_order():
    usages = [Usage(2, n, 1, 0, 3, 4, n / 10) for n in range(1000)]
    assert total(usages) == Usage(2000, 499_500, 1000, 0, 3000, 4000, 49_950.0)
    assert total(Random(0).sample(usages, 1000)) == total(usages)


def test_one_early_unknown_leaves_a_lower_bound():
    usages = [Usage(1, cached_tokens=None, cost=None), *[Usage(1, 5, cost=0.5)] * 600]
    assert total(usages) == replace(usages[0], calls=601, input_tokens=3000, cost_at_least=300)
