import asyncio
from random import Random

import pytest
from scipy.stats import fisher_exact

from everyrun.diagnosis.bisection import MOST_FORKS, Bisection, PassCount, is_a_fall


def searched(rates, suspects=(), seed=0):
    """The split, and the search, where forks at point i pass with the chance `rates[i]`."""
    chance, forks = Random(seed), [[] for _ in rates]

    async def sample(point, n):
        forks[point] += [chance.random() < rates[point] for _ in range(n - len(forks[point]))]
        return forks[point]

    search = Bisection(len(rates) - 1, suspects, sample)
    return asyncio.run(search.run()), search


@pytest.mark.parametrize("suspects", [(), (0,), (9,), (15,)])
def test_the_choice_is_found_wherever_the_suspect_is(suspects):
    found = [searched([0.5] * 8 + [0] * 9, suspects, seed)[0] for seed in range(10)]

    assert [split.point for split in found] == [8] * 10


def test_the_forks_that_found_a_choice_do_not_confirm_it():
    split, search = searched([1, 1, 1, 0, 0, 0], [4])

    assert (split.before, split.after) == (PassCount(8, 8), PassCount(0, 8))
    assert min(len(search.outcomes[2]), len(search.outcomes[3])) > 8


def test_a_trial_that_was_lucky_and_then_lost_is_not_blamed_on_its_task():
    assert searched([0] * 7 + [1] + [0] * 4, [9])[0].point == 8


@pytest.mark.parametrize("choices", [0, 1, 12])
def test_no_choice_is_blamed_if_forks_never_pass_or_always_do(choices):
    never, always = (searched([rate] * (choices + 1))[0] for rate in (0, 1))

    assert (never.point, never.before, never.after.passed) == (0, None, 0)
    assert (always.point, always.after) == (choices + 1, None)


def test_a_low_and_even_chance_is_too_thin_within_the_limit_of_forks():
    found = [searched([0.22] * 10, [5], seed) for seed in range(10)]

    assert sum(split is None for split, _ in found) >= 8
    assert max(search.forks for _, search in found) <= MOST_FORKS


def test_a_fall_is_fishers_test_and_must_end_low():
    for before, after in ((b, a) for b in range(13) for a in range(3)):
        p = fisher_exact([[before, 12 - before], [after, 12 - after]], "greater").pvalue
        assert is_a_fall(PassCount(before, 12), PassCount(after, 12)) == (p <= 0.025)
    assert not is_a_fall(PassCount(26, 26), PassCount(8, 26))
