from itertools import combinations, product

import numpy as np
import pytest
from statsmodels.stats.contingency_tables import mcnemar

from everyrun.stats.intervals import mean_difference
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import paired_test


def test_it_matches_a_count_of_every_permutation():
    items = [((7, 7), (0, 1)), ((3, 4), (0, 2)), ((1, 3), (1, 1)), ((5, 5), (1, 3))]
    deals = [
        [sum(trial < a + b for trial in dealt) for dealt in combinations(range(m + n), n)]
        for (a, m), (b, n) in items
    ]
    totals = np.array([sum(each) for each in product(*deals)])
    test = paired_test([(Sample(*before), Sample(*after)) for before, after in items])
    assert test.p_value == pytest.approx(2 * (totals <= 2).mean())
    assert test.excess == pytest.approx(2 - totals.mean())
    p_values = {t: 2 * min((totals <= t).mean(), (totals >= t).mean()) for t in set(totals)}
    assert test.size == pytest.approx(np.mean([p_values[t] <= 0.05 for t in totals]))


@pytest.mark.parametrize(("broke", "mended"), [(5, 0), (6, 0), (2, 11), (7, 7), (0, 0)])
def test_with_one_trial_a_side_it_is_mcnemars(broke, mended):
    yes, no = Sample(1, 1), Sample(0, 1)
    test = paired_test([(yes, no)] * broke + [(no, yes)] * mended + [(yes, yes)] * 30)
    assert test.p_value == pytest.approx(mcnemar([[30, broke], [mended, 0]]).pvalue)


def test_a_huge_change_does_not_overflow():
    test = paired_test([(Sample(200, 200), Sample(0, 200))] * 20)
    assert test.significant
    assert test.excess == -2000


def test_the_paired_interval_is_bonett_and_prices_for_scores_of_0_and_1():
    figure = mean_difference([1] * 12 + [-1] * 3 + [0] * 35)
    up, down = 13 / 52, 4 / 52
    margin = 1.959964 * ((up + down - (up - down) ** 2) / 52) ** 0.5
    assert (figure.value, figure.n) == (0.18, 50)
    assert (figure.low, figure.high) == pytest.approx((up - down - margin, up - down + margin))
