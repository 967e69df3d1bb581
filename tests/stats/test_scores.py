import json
from itertools import combinations
from math import comb
from statistics import fmean

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.published import DATA, needs_published

from everyrun.stats.intervals import Figure, mean_score

TAU_BENCH = DATA / "tau-bench" / "gpt-4o-airline.json"


def by_listing_subsets(tasks, k, rule):
    graded = [[letter == "P" for letter in task if letter in "PF"] for task in tasks]
    scores = [fmean(map(rule, combinations(task, k))) for task in graded if len(task) >= k]
    return mean_score(scores, sum(len(task) for task in graded if len(task) >= k))


def graded(task):
    return task.count("P") + task.count("F")


def completed(tasks, letter):
    return [task.replace("E", letter).replace(".", letter) for task in tasks]


@pytest.mark.slow
@settings(deadline=None, max_examples=80, derandomize=True, database=None)
@given(tasks=st.lists(st.text("PPFEU.", min_size=1, max_size=6), min_size=1, max_size=5))
def test_every_figure_matches_a_listing_of_all_subsets(summary_of, tasks):
    summary = summary_of(*tasks)
    for figures, rule in [(summary.pass_hat_k, all), (summary.pass_at_k, any)]:
        assert list(figures) == list(range(1, max(map(len, tasks)) + 1))
        for k, figure in figures.items():
            expected = by_listing_subsets(tasks, k, rule).to_json()
            worst = by_listing_subsets(completed(tasks, "F"), k, rule).value
            if not summary.complete and worst is not None:
                best = by_listing_subsets(completed(tasks, "P"), k, rule).value
                assert (figure.worst, figure.best) == pytest.approx((worst, best))
                assert figure.value is None or figure.worst <= figure.value <= figure.best
                assert figure.value is not None or worst < best
                expected |= {"worst": worst, "best": best}
            if not any(graded(task) < k <= graded(*completed([task], "F")) for task in tasks):
                assert figure.to_json() == pytest.approx(expected)


def test_a_task_with_a_failure_counts_whatever_else_of_it_errored(summary_of):
    summary = summary_of("PFE", "FF.", "PPP", "PPE")
    always, ever = summary.pass_hat_k[3], summary.pass_at_k[3]
    assert (always.value, always.n) == (pytest.approx(1 / 3), 3)
    assert (ever.value, ever.n) == (0.75, 4)


def test_a_run_under_way_is_not_judged_by_its_failures_alone(summary_of):
    assert summary_of("PF..", "PP..").pass_hat_k[4] == Figure(worst=0, best=0.5)


def test_19_of_20_never_passes_20_times_in_a_row(summary_of):
    summary = summary_of("P" * 19 + "F")
    assert [summary.pass_hat_k[k].value for k in (1, 10, 20)] == [0.95, 0.5, 0.0]
    assert [summary.pass_at_k[k].value for k in (1, 2)] == [0.95, 1.0]


def test_a_thousand_trials_do_not_overflow(summary_of):
    figure = summary_of("P" * 997 + "FFF").pass_hat_k[500]
    assert figure.value == pytest.approx(comb(997, 500) / comb(1000, 500), abs=1e-11)


def test_an_error_is_not_scored_but_bounds_the_figure(summary_of):
    summary = summary_of("PPPE", "PPPP")
    first, last = summary.pass_hat_k[1], summary.pass_hat_k[4]
    assert (first.value, first.n, first.worst, first.best) == (1.0, 2, 0.875, 1.0)
    assert (last.value, last.n, last.worst, last.best) == (1.0, 1, 0.5, 1.0)


def test_unscored_trials_leave_a_run_complete_and_unknown(summary_of):
    summary = summary_of("UU", "U")
    assert summary.complete
    assert summary.pass_hat_k == summary.pass_at_k == {1: Figure(), 2: Figure()}


def test_the_runs_interval_method_and_seed_are_used(summary_of):
    summary = summary_of("PPPF", "PFFF", "PPPP", "PPFF", interval="bootstrap", seed=3)
    assert summary.pass_at_k[1] == mean_score([0.75, 0.25, 1, 0.5], 16, "bootstrap", 3)
    assert summary.pass_hat_k[4] == mean_score([0, 0, 1, 0], 16, "bootstrap", 3)


@needs_published
def test_tau_benchs_published_figures_are_reproduced(summary_of):
    tasks = {}
    for record in json.loads(TAU_BENCH.read_bytes()):
        tasks.setdefault(record["task_id"], []).append("P" if record["reward"] == 1 else "F")
    figures = summary_of(*map("".join, tasks.values())).pass_hat_k
    assert [round(figure.value, 3) for figure in figures.values()] == [0.42, 0.273, 0.22, 0.2]
