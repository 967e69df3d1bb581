from dataclasses import replace

import pytest
from support.scripted import ScriptedServer
from support.suites import MORE_TASKS, cli, write_suite

from everyrun.stats import compare


def test_a_run_does_not_differ_from_itself(summary_of):
    run = summary_of("PPPF", "PFFF", "PPPP")
    comparison = compare(run, run)
    change = comparison.pass_at_1.difference
    assert (comparison.verdict, comparison.p_value, change.value) == ("no_change", 1, 0)
    assert change.low < 0 < change.high
    assert comparison.worse == comparison.better == comparison.warnings == []


def test_a_regression_is_measured_and_its_tasks_are_named(summary_of):
    a = summary_of("P" * 10, "P" * 10, "P" * 9 + "F", "P" * 10)
    b = summary_of("F" * 10, "P" * 8 + "FF", "P" * 10, "P" * 10)
    comparison = compare(a, b)
    assert (comparison.verdict, compare(b, a).verdict) == ("worse", "better")
    assert (comparison.pass_at_1.a, comparison.pass_at_1.b) == (0.975, 0.7)
    assert comparison.pass_at_1.difference.value == -0.275
    assert (comparison.k, comparison.pass_hat_k.difference.value) == (10, -0.25)
    assert [(c.task, c.significant) for c in comparison.worse] == [("t0", True), ("t1", False)]
    assert [change.task for change in comparison.better] == ["t2"]


def test_pass_hat_k_is_compared_at_the_smaller_n(summary_of):
    comparison = compare(summary_of("PP"), summary_of("PPPF"))
    assert (comparison.k, comparison.pass_hat_k.b) == (2, 0.5)


def test_errors_are_not_failures_and_unshared_tasks_are_left_out(summary_of):
    a, b = summary_of("PP", "PP", "PP"), summary_of("PE", "EE", "FF", "FF")
    for summary, digest in ((a, "old"), (b, "new")):
        summary.run.plan[2] = replace(summary.run.plan[2], digest=digest)
    comparison = compare(a, b)
    assert (comparison.tasks, comparison.pass_at_1.difference.value) == (1, 0)
    assert comparison.pass_hat_k.difference.value is None
    assert comparison.left_out == {
        "only_in_a": [],
        "only_in_b": ["shop/t3"],
        "edited": ["shop/t2"],
        "ungraded": ["shop/t1"],
    }
    assert "left out: 3" in comparison.warnings[0]


def test_a_run_that_stopped_early_is_compared_without_its_bias(summary_of):
    stopped = summary_of("PPF.", "PPPP", "F...", stop_early=True)
    comparison = compare(summary_of("PPFP", "PPPP", "FPPP"), stopped)
    assert comparison.pass_at_1.b == pytest.approx(2 / 3)
    assert comparison.pass_hat_k.difference.value == 0
    undecided = summary_of("PPF.", "PP..", "F...", stop_early=True)
    assert compare(stopped, undecided).pass_hat_k.difference.value is None


def test_more_trials_can_show_a_smaller_change(summary_of):
    def smallest(*tasks):
        return compare(summary_of(*tasks), summary_of(*tasks)).smallest_change

    assert smallest("P", "P") is None
    # Six failures against none are the fewest that the test flags; 7.9 expected give six 80% of
    # the time.
    assert smallest(*["P" * 20] * 20) == pytest.approx(7.9 / 400, rel=0.1)
    assert smallest(*["F" * 20] * 20) == smallest(*["P" * 20] * 20)
    assert smallest(*["PF" * 2] * 20) > 2 * smallest(*["PF" * 10] * 20)


def test_a_different_user_or_judge_is_warned_of(summary_of):
    warnings = compare(summary_of("P", model="x/a"), summary_of("P", model="x/b")).warnings
    assert "--user-model" in warnings[0]
    fixed = [summary_of("P", model=name, user_model="x/u", judge_model=name) for name in "ab"]
    assert [warning[:15] for warning in compare(*fixed).warnings] == ["The judge model"]


def test_a_regression_exits_1_only_when_asked(tmp_path):
    suite = write_suite(tmp_path / "bank", tasks_yaml=MORE_TASKS)
    good, bad = (
        cli("run", suite, "--agent", agent, "-n", 3, "--json").json["run"]
        for agent in ("reference", "noop")
    )
    shown = cli("compare", good, "latest")
    assert shown.status == 0
    assert "B is worse" in shown.out
    assert "scripted" in shown.out
    gated = cli("compare", good, bad, "--fail-on-regression", "--json")
    assert (gated.status, gated.json["regression"]) == (1, True)
    assert gated.json["worse"][0]["a"] == {"passed": 3, "trials": 3}
    assert cli("compare", bad, good, "--fail-on-regression").status == 0

    cli("run", suite, "--agent", "noop", "-n", 1, "--task", "pay-ben")
    first = cli("show", "--json").json["run"]
    cli("run", suite, "--agent", "noop", "-n", 1, "--task", "pay-rent")
    apart = cli("compare", first, "latest")
    assert (apart.status, "no unchanged task" in apart.err) == (2, True)


def test_two_models_on_tasks_with_no_user_are_not_warned_of(tmp_path):
    suite = write_suite(tmp_path / "bank")
    with ScriptedServer(lambda body: "No.") as server:
        runs = [
            cli("run", suite, "--model", f"compat/{name}@{server.url}", "-n", 1, "--json")
            for name in "ab"
        ]
    assert cli("compare", *(each.json["run"] for each in runs), "--json").json["warnings"] == []
