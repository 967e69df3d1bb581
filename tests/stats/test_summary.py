import json
import random
from dataclasses import replace

import pytest

from everyrun.records import Mark, Planned, Run, Usage, Verdict, add_by_role
from everyrun.stats import summarize
from everyrun.stats.pass_k import Counts
from everyrun.stats.summary import MarkCount

FAULT, INVENTED = Mark("fault", "reply lost"), Mark("invented", "the user made up 17")


def verdict(task, number, outcome, suite="shop", **rest):
    return Verdict(suite=suite, task=task, number=number, outcome=outcome, **rest)


def failure(number, problem, **rest):
    return verdict("refund", number, "failed", problem=problem, **rest)


RUN = Run(
    id="r1",
    scripted=True,
    plan=[
        Planned("shop", "refund", 6),
        Planned("shop", "refund", 3, "lost_reply"),
        Planned("bank", "refund", 2),
    ],
)
VERDICTS = [
    failure(0, "rare", failure_kind="no_write", ended="turn_limit", seconds=1.0),
    failure(1, "twice", failure_kind="extra_write", silent=True, ended="done", seconds=2.0),
    failure(2, "also twice", failure_kind="extra_write", marks=[INVENTED, INVENTED]),
    failure(3, "also twice"),
    failure(4, "twice", usage={"agent": Usage(1, cost=0.1)}),
    verdict("refund", 5, "passed", ended="done", marks=[INVENTED], seconds=11.0),
    failure(0, "paid twice", variant="lost_reply", silent=True, marks=[FAULT], ended="done"),
    verdict("refund", 1, "passed", variant="lost_reply", usage={"agent": Usage(1, cost=0.2)}),
    verdict("refund", 2, "errored", variant="lost_reply", problem="HTTP 503"),
    verdict("refund", 0, "passed", suite="bank", usage={"agent": Usage(1, cost=0.3)}),
]


@pytest.fixture(scope="module")
def summary():
    return summarize(RUN, iter(VERDICTS))


def test_trials_and_errors_cover_every_variant(summary):
    assert summary.tasks == 2
    assert summary.trials == Counts(planned=11, passed=3, failed=6, errored=1, missing=1)
    assert summary.errors == {"HTTP 503": 1}
    assert not summary.complete


def test_headlines_are_the_base_variants(summary):
    assert summary.pass_at_k[1].value == pytest.approx((1 / 6 + 1) / 2)
    assert (summary.failures, summary.silent_failures) == (5, 1)
    assert list(summary.failure_kinds.items()) == [("extra_write", 2), ("no_write", 1)]
    assert summary.endings == {"done": 2, "turn_limit": 1}
    assert summary.marks == {"invented": MarkCount(trials=2, failed=1)}


def test_a_variant_is_scored_as_assigned_whether_or_not_its_fault_struck(summary):
    ((name, group),) = summary.by_variant.items()
    assert (name, group.reached, group.pass_at_k[1].value) == ("lost_reply", 1, 0.5)
    assert group.marks == {"fault": MarkCount(1, 1)}


def test_each_suite_has_its_own_figures_and_gaps(summary):
    shop, bank = summary.by_suite["shop"], summary.by_suite["bank"]
    assert (shop.trials.planned, shop.pass_at_k[6].value, shop.pass_at_k[6].worst) == (6, 1, None)
    assert (list(bank.pass_hat_k), bank.pass_hat_k[1].worst) == ([1, 2], 0.5)


def test_a_task_names_its_commonest_problem_and_the_first_trial_to_show_it(summary):
    task = summary.by_task[0]
    assert (task.problem, task.problem_count, task.example) == ("twice", 2, 1)


def test_a_failure_with_no_stated_problem_is_still_an_example(summary_of):
    task = summary_of("PFF").by_task[0]
    assert (task.problem, task.problem_count, task.example) == (None, 0, 1)


@pytest.mark.parametrize("run", [RUN, replace(RUN, plan=[])], ids=["planned", "unplanned"])
def test_the_order_of_verdicts_changes_no_byte(run):
    shuffles = [random.Random(seed).sample(VERDICTS, len(VERDICTS)) for seed in range(10)]
    assert len({json.dumps(summarize(run, each).to_json()) for each in shuffles}) == 1


def test_a_trial_outside_the_plan_is_not_dropped():
    assert summarize(Run(), VERDICTS).trials == Counts(planned=10, passed=3, failed=6, errored=1)


def test_tasks_are_split_by_their_graded_trials(summary_of):
    summary = summary_of("PP", "PE", "PF", "FF", "F.", "FU", "E.")
    assert (summary.always, summary.sometimes, summary.never) == (2, 1, 3)


def test_the_least_reliable_tasks_are_failing_ones_by_pass_rate(summary_of):
    summary = summary_of("PPPF", "PPPP", "F...", "FFFF", "EEEE", "PFFF")
    assert [task.task for task in summary.least_reliable(9)] == ["t3", "t2", "t5", "t0"]
    assert len(summary.least_reliable(2)) == 2


def test_seconds_are_of_the_trials_that_were_timed(summary, summary_of):
    assert (summary.median_seconds, summary.p95_seconds) == (2.0, 10.1)
    assert summary_of("P").to_json()["seconds"] == {"median": None, "p95": None}


def test_usage_includes_attempts_that_were_thrown_away():
    spent = {"agent": Usage(1, 2, 3, 4, 5, 6, 0.25), "user": Usage(1, 10, None, cost=0.5)}
    discarded = {"agent": Usage(2, 100, cost=1.0), "judge": Usage(1, cost=2.0)}
    verdicts = [verdict("a", number, "passed", usage=spent) for number in range(2)]
    summary = summarize(Run(discarded_usage=discarded), verdicts)
    assert summary.usage == add_by_role([spent, spent, discarded])
    assert summary.cost == 4.5


@pytest.mark.parametrize(
    ("origin", "usages", "cost"),
    [
        ("run", [{}], 0.0),
        ("run", [{"agent": Usage(cost=1.0)}, {"user": Usage(cost=None)}], None),
        ("import", [{}], None),
        ("import", [{"agent": Usage(cost=1.0)}, {}], None),
        ("import", [{"agent": Usage(cost=1.0)}], 1.0),
    ],
)
def test_cost_is_unknown_if_any_part_is(origin, usages, cost):
    verdicts = [verdict("a", n, "passed", usage=usage) for n, usage in enumerate(usages)]
    assert summarize(Run(origin=origin), verdicts).cost == cost


def test_the_json_document_has_the_documented_keys(summary):
    document = json.loads(json.dumps(summary.to_json(), allow_nan=False))
    assert (document["run"], document["scripted"], document["complete"]) == ("r1", True, False)
    assert (document["tasks"], document["trials"]["skipped"], document["cost"]) == (2, 0, 0.6)
    assert list(document["pass_hat_k"]) == list(document["pass_at_k"]) == list("123456")
    assert list(document["pass_hat_k"]["1"]) == ["value", "low", "high", "n", "worst", "best"]
    assert list(document["by_suite"]["shop"]["pass_at_k"]["1"]) == ["value", "low", "high", "n"]
    assert (document["failure_kinds"]["no_write"], document["silent_failures"]) == (1, 1)
    assert document["by_variant"]["lost_reply"]["pass_hat_k"]["2"]["value"] == 0
    first = {"suite": "shop", "task": "refund", "passed": 1, "failed": 5, "errored": 0}
    assert document["by_task"][0].items() >= first.items()


def test_an_empty_run_has_no_figures():
    summary = summarize(Run(), [])
    assert (summary.trials, summary.pass_hat_k, summary.max_k) == (Counts(), {}, 0)
