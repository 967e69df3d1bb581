import runpy
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from statsmodels.stats.proportion import proportion_confint

from everyrun.stats.intervals import Figure, clustered_proportion, mean_score, proportion

COVERAGE = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "coverage.py"))


@pytest.mark.parametrize(
    ("count", "total"), [(0, 1), (1, 1), (0, 20), (20, 20), (10, 50), (3, 999)]
)
def test_a_proportion_has_the_clopper_pearson_interval(count, total):
    figure = proportion(count, total)
    assert (figure.value, figure.n) == (count / total, total)
    assert (figure.low, figure.high) == pytest.approx(
        proportion_confint(count, total, method="beta")
    )


def test_nothing_measured_is_unknown():
    unknown = {"value": None, "low": None, "high": None, "n": 0}
    assert proportion(0, 0).to_json() == mean_score([], 0).to_json() == unknown


@pytest.mark.parametrize(("scores", "trials"), [([1.5], 1), ([float("nan")], 1), ([1, 1], 1)])
def test_impossible_scores_are_refused(scores, trials):
    with pytest.raises(ValueError, match="from 0 to 1"):
        mean_score(scores, trials)


def test_an_impossible_count_is_refused():
    with pytest.raises(ValueError, match="3 of 2"):
        proportion(3, 2)


@pytest.mark.parametrize(
    ("scores", "trials", "capped"),
    [([1, 1, 0.95, 0.5, 0, 0.8], 120, False), ([0.5] * 40, 80, True)],
)
def test_the_suite_interval_uses_the_effective_sample_size(scores, trials, capped):
    padded = np.array([*scores, 0, 1])
    size = len(scores) * padded.mean() * (1 - padded.mean()) / padded.var()
    assert (size > trials) == capped
    size = min(size, trials)
    expected = proportion_confint(np.mean(scores) * size, size, method="beta")
    figure = mean_score(scores, trials)
    assert (figure.low, figure.high) == pytest.approx(expected)
    assert (figure.value, figure.n) == (pytest.approx(np.mean(scores)), len(scores))


@pytest.mark.parametrize("passing", [0, 18, 20])
def test_repeating_tasks_that_never_vary_does_not_narrow_the_interval(passing):
    figure, once = mean_score([1] * passing + [0] * (20 - passing), 400), proportion(passing, 20)
    assert (figure.low, figure.high) == pytest.approx((once.low, once.high))


def test_the_bootstrap_agrees_with_scipys():
    scores = np.random.default_rng(1).beta(2, 1, 300)
    expected = stats.bootstrap(
        [scores], np.mean, method="percentile", random_state=1
    ).confidence_interval
    figure = mean_score(scores, 6000, "bootstrap")
    assert (figure.low, figure.high) == pytest.approx(tuple(expected), abs=0.005)


def test_the_bootstrap_depends_on_the_seed_and_not_on_task_order():
    scores = np.random.default_rng(1).random(30).tolist()
    figure = mean_score(scores, 600, "bootstrap", seed=7)
    assert figure == mean_score(scores[::-1], 600, "bootstrap", seed=7)
    assert figure.low != mean_score(scores, 600, "bootstrap", seed=-7).low


def test_the_bootstrap_of_one_task_has_no_interval():
    assert mean_score([0.5], 20, "bootstrap") == Figure(0.5, None, None, 1)


@pytest.mark.parametrize("metric", ["pass@1", "pass^n"])
@pytest.mark.parametrize("shape", COVERAGE["SHAPES"])
def test_the_interval_covers_the_truth_93_times_in_100(shape, metric):
    for rest in product([10, 50, 500], [1, 5, 20], [0.5, 0.9, 0.99]):
        setting = COVERAGE["Setting"](shape, *rest)
        assert COVERAGE["measure"](setting, metric, suites=2000).coverage >= 0.93, setting


def test_the_same_simulation_catches_the_bootstrap_out():
    setting = COVERAGE["Setting"]("all equal", 50, 1, 0.98)
    coverage = COVERAGE["measure"](setting, "pass@1", "bootstrap").coverage
    assert coverage == pytest.approx(1 - 0.98**50, abs=0.03)


@pytest.mark.slow
def test_numpy_waits_to_be_used_and_scipy_stats_is_never_loaded():
    script = (
        "import sys, everyrun.stats as s; s.parse_gate('pass^n>=1'); print('numpy' in sys.modules);"
        "s.proportion(1, 2); print('scipy.stats' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert printed.split() == ["False", "False"]


def test_items_that_go_the_same_way_in_each_group_count_as_one():
    clustered, by_group = clustered_proportion([(5, 5)] * 3 + [(0, 5)] * 7), proportion(3, 10)
    assert (clustered.value, clustered.n) == (0.3, 50)
    assert (clustered.low, clustered.high) == pytest.approx((by_group.low, by_group.high))
