import random
from functools import partial
from statistics import fmean

import pytest

from everyrun.stats import Figure, proportion
from everyrun.stats.pass_k import Counts

RATES = [0.5, 0.7, 0.9, 1.0]


@pytest.fixture
def stopped(summary_of):
    return partial(summary_of, stop_early=True)


def values(figures):
    return [figure.value for figure in figures.values()]


def play(rng, rate, trials=5):
    """Trials after the first failure may have been in flight, and failures finish sooner."""
    letters = ""
    for _ in range(trials):
        letter = "P" if rng.random() < rate else "F"
        kept = "F" not in letters or rng.random() < (0.6 if letter == "F" else 0.2)
        letters += letter if kept else "."
    return letters


def test_a_task_scores_by_whether_its_first_k_trials_passed(stopped):
    summary = stopped("PPPP", "PPF.", "F...", "PPPF")
    assert values(summary.pass_hat_k) == [0.75, 0.75, 0.5, 0.25]
    assert summary.pass_hat_k[3].to_json() == pytest.approx(proportion(2, 4).to_json())
    assert summary.trials == Counts(planned=16, passed=9, failed=3, skipped=4)
    assert summary.complete


def test_trials_that_were_in_flight_change_no_figure(stopped):
    plain, late = stopped("PF..", "F..."), stopped("PFPP", "F.PF")
    assert (plain.pass_hat_k, plain.pass_at_k) == (late.pass_hat_k, late.pass_at_k)
    assert late.trials.skipped == 1


def test_pass_at_k_is_unknown_beyond_the_first_trial(stopped):
    summary = stopped("PP.", "F..")
    assert summary.pass_at_k == {1: summary.pass_hat_k[1], 2: Figure(), 3: Figure()}


def test_a_gap_before_the_first_failure_is_missing_and_one_after_it_is_skipped(stopped):
    summary = stopped("P.F.")
    assert (summary.trials.missing, summary.trials.skipped, summary.complete) == (1, 1, False)


@pytest.mark.parametrize("gap", "E.")
def test_a_gap_leaves_only_the_figures_that_it_could_change_unknown(stopped, gap):
    figures = stopped(f"P{gap}F.", "PPPP").pass_hat_k
    assert values(figures) == [1.0, None, 0.5, 0.5]
    assert [(f.worst, f.best) for f in figures.values()] == [(1, 1), (0.5, 1), *[(0.5, 0.5)] * 2]


def test_a_run_that_was_cut_off_is_not_judged_by_its_failures_alone(stopped):
    figure = stopped("PP..", "PP..", "PP..", "F...").pass_hat_k[4]
    assert figure == Figure(worst=0.0, best=0.75)


def test_pass_at_1_leaves_out_a_task_whose_first_trial_errored(stopped):
    figure = stopped("EF", "PP", "F.").pass_at_k[1]
    assert (figure.value, figure.n) == (0.5, 2)


@pytest.mark.parametrize(
    ("tasks", "split"),
    [(["PPP", "PF.", "F.."], (1, None, None)), (["PPP", "FP.", "FFF"], (1, 1, 1))],
)
def test_sometimes_and_never_are_given_only_where_they_can_be_told_apart(stopped, tasks, split):
    summary = stopped(*tasks)
    assert (summary.always, summary.sometimes, summary.never) == split


def test_the_least_reliable_task_is_the_one_that_failed_first(stopped):
    assert [task.task for task in stopped("PFF.", "FPPP").least_reliable(5)] == ["t1", "t0"]


@pytest.mark.slow
def test_stopping_early_is_unbiased_where_the_usual_formula_is_not(stopped, summary_of):
    rng = random.Random(0)
    tasks = [play(rng, rate) for rate in RATES * 2000]
    truth = [fmean(rate**k for rate in RATES) for k in range(1, 6)]
    assert values(stopped(*tasks).pass_hat_k) == pytest.approx(truth, abs=0.012)
    assert summary_of(*tasks).pass_hat_k[2].value < truth[1] - 0.03
