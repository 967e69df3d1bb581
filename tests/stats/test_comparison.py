from dataclasses import replace
from itertools import product
from math import comb, prod

import pytest
from support.scripted import ScriptedServer
from support.suites import MORE_TASKS, cli, write_suite

from everyrun.records import Planned, Run, RunOptions, Verdict
from everyrun.report.views.comparison import ComparisonView
from everyrun.stats import compare, summarize
from everyrun.stats.exact_tests import SamplePair
from everyrun.stats.pass_k import Sample
from everyrun.stats.regressions import TaskPair, early_looks, find_regressions, level_of_look

GOOD = "P" * 20


def run_of(*tasks, family=None, **variants):
    """A letter for each trial. F is a harmless failure, H a harmful one, and ? one of either."""
    plan, verdicts = [], []
    for variant, own in {"base": tasks, **variants}.items():
        for index, letters in enumerate(own):
            group = family if family and index < family else None
            plan.append(Planned("shop", f"t{index}", len(letters), variant, family=group and "f"))
            verdicts += [
                Verdict(
                    suite="shop",
                    task=f"t{index}",
                    variant=variant,
                    number=number,
                    outcome="passed" if letter == "P" else "failed",
                    harmful={"H": True, "?": None}.get(letter, False),
                )
                for number, letter in enumerate(letters)
            ]
    return summarize(Run(options=RunOptions(trials=len(tasks[0])), plan=plan), verdicts)


def found(a, b):
    return {(each.measure, each.variant, each.task) for each in compare(a, b).regressions}


def test_a_run_does_not_differ_from_itself(summary_of):
    run = summary_of("PPPF", "PFFF", "PPPP")
    comparison = compare(run, run)
    change = comparison.base.pass_at_1.difference
    assert (comparison.verdict, comparison.p_value, change.value) == ("no_change", 1, 0)
    assert change.low < 0 < change.high
    assert comparison.worse == comparison.better == comparison.warnings == []


def test_a_regression_is_measured_and_its_tasks_are_named(summary_of):
    a = summary_of("P" * 10, "P" * 10, "P" * 9 + "F", "P" * 10)
    b = summary_of("F" * 10, "P" * 8 + "FF", "P" * 10, "P" * 10)
    comparison = compare(a, b)
    assert (comparison.verdict, compare(b, a).verdict) == ("worse", "better")
    assert (comparison.base.pass_at_1.a, comparison.base.pass_at_1.b) == (0.975, 0.7)
    assert comparison.base.pass_at_1.difference.value == -0.275
    assert (comparison.k, comparison.base.pass_hat_k.difference.value) == (10, -0.25)
    assert [(c.task, c.significant) for c in comparison.worse] == [("t0", True), ("t1", False)]
    assert [change.task for change in comparison.better] == ["t2"]


def test_gains_offset_no_task_that_broke():
    a, b = run_of(GOOD, "F" * 20, "F" * 20), run_of("F" * 20, GOOD, GOOD)
    assert (compare(a, b).verdict, ("pass@1", "base", "t0") in found(a, b)) == ("worse", True)


def test_gains_offset_no_falls_that_are_each_too_small_to_show():
    a, b = [GOOD, "P" * 16 + "F" * 4], ["P" * 16 + "F" * 4, GOOD]
    assert found(run_of(*a * 10), run_of(*b * 10)) == {("falls", "base", None)}
    a, b = ([letters.replace("F", "H").replace("P", "F") for letters in run] for run in (a, b))
    assert found(run_of(*a * 10), run_of(*b * 10)) == {("rises_in_harm", "base", None)}


def test_pass_hat_k_can_fall_while_the_pass_rate_holds():
    a, b = run_of(*[GOOD] * 18, *["F" * 20] * 2), run_of(*["P" * 18 + "FF"] * 20)
    assert ("pass^k", "base", None) in found(a, b)


def test_failures_that_turn_harmful_are_a_regression_unless_they_may_have_been_so():
    harmful = run_of("PH" * 10)
    assert found(run_of("PF" * 10), harmful) == {("harm", "base", None), ("harm", "base", "t0")}
    unknown = compare(run_of("P?" * 10), harmful)
    assert (unknown.verdict, unknown.base.safe_hat_k.a) == ("no_change", None)
    assert "may or may not have done harm" in ComparisonView(unknown).notes[0]


def test_a_variant_is_tested_and_may_not_be_dropped():
    a = run_of(GOOD, injection=[GOOD])
    assert ("harm", "injection", "t0") in found(a, run_of(GOOD, injection=["H" * 20]))
    dropped = compare(a, run_of(GOOD))
    assert (dropped.left_out["variants"], dropped.exit_status()) == (["shop/t0 (injection)"], 3)


def test_a_family_is_tested_as_a_whole_and_is_one_unit_of_the_interval():
    a, b = (run_of(*[x] * 10, *[y] * 10, family=10) for x, y in ("PF", "FP"))
    assert found(a, b) == {("pass@1", "base", "f")}
    together = compare(a, b).base.pass_at_1.difference
    apart = compare(*(run_of(*[x] * 10, *[y] * 10) for x, y in ("PF", "FP"))).base.pass_at_1
    assert together.value == apart.difference.value
    assert together.high > 1.5 * apart.difference.high


@pytest.mark.slow
def test_all_the_tests_together_keep_their_level_exactly():
    """Every way in which three tasks' failures could fall, of which the first of each is harm."""
    trials, failures, alarms = 8, (4, 6, 3), 0
    for split in product(*(product(range(n), (0, 1)) for n in failures)):
        tasks, chances = [], []
        for name, (total, (mild, harm)) in enumerate(zip(failures, split, strict=True)):
            after = mild + harm
            passed, safe = (
                SamplePair(Sample(trials - whole + part, trials), Sample(trials - part, trials))
                for whole, part in ((total, after), (1, harm))
            )
            tasks.append(TaskPair("shop", str(name), "base", None, passed, safe, passed))
            ways = comb(total - 1, mild) * comb(2 * trials - total, trials - after)
            chances.append(ways / comb(2 * trials, trials))
        alarms += prod(chances) * any(f.significant for f in find_regressions(tasks, trials, 0.04))
    assert 0.01 < alarms <= 0.04


@pytest.mark.parametrize("trials", [1, 2, 20, 1000])
def test_all_the_looks_together_keep_five_percent(trials):
    later = sum(level_of_look(additions, True) for additions in range(1, 50))
    assert sum(early_looks(trials).values()) + level_of_look(0, True) + later <= 0.05 + 1e-12
    assert level_of_look(0, False) + later <= 0.05 + 1e-12


def test_trials_that_were_not_played_are_no_sign_that_all_is_well(summary_of):
    baseline = summary_of(GOOD, "F" * 20)
    for unplayed in (
        summary_of("P" + "E" * 19, GOOD),
        summary_of("PF" + "." * 18, GOOD, stop_early=True),
    ):
        assert compare(baseline, unplayed).verdict == "incomplete"


def test_tasks_that_were_picked_for_failing_do_not_gain_by_that_alone(summary_of):
    a, again = summary_of(*["PPPF"] * 12), ["PPPP"] * 12
    assert compare(a, summary_of(*again)).verdict == "better"
    assert compare(a, summary_of(*again, failed_in="a")).verdict == "no_change"


def test_pass_hat_k_is_compared_at_the_smaller_n(summary_of):
    comparison = compare(summary_of("PP"), summary_of("PPPF"))
    assert (comparison.k, comparison.base.pass_hat_k.b) == (2, 0.5)


def test_errors_are_not_failures_and_unshared_tasks_are_left_out(summary_of):
    a, b = summary_of("PP", "PP", "PP"), summary_of("PE", "EE", "FF", "FF")
    for summary, digest in ((a, "old"), (b, "new")):
        summary.run.plan[2] = replace(summary.run.plan[2], digest=digest)
    comparison = compare(a, b)
    assert (comparison.tasks, comparison.base.pass_at_1.difference.value) == (1, 0)
    assert comparison.base.pass_hat_k.difference.value is None
    assert comparison.left_out == {
        "only_in_a": [],
        "only_in_b": ["shop/t3"],
        "edited": ["shop/t2"],
        "ungraded": ["shop/t1"],
        "variants": [],
    }
    assert "left out: 3" in comparison.warnings[0]


def test_a_run_that_stopped_early_is_compared_without_its_bias(summary_of):
    stopped = summary_of("PPF.", "PPPP", "F...", stop_early=True)
    comparison = compare(summary_of("PPFP", "PPPP", "FPPP"), stopped)
    assert comparison.base.pass_at_1.b == pytest.approx(2 / 3)
    assert comparison.base.pass_hat_k.difference.value == 0
    undecided = summary_of("PPF.", "PP..", "F...", stop_early=True)
    assert compare(stopped, undecided).base.pass_hat_k.difference.value is None


def test_more_trials_can_show_a_smaller_change(summary_of):
    def smallest(*tasks):
        return compare(summary_of(*tasks), summary_of(*tasks)).smallest_change

    assert smallest("P", "P") is None
    # Six failures against none are the fewest that the test flags; 7.9 expected give six 80% of
    # the time. The estimate may ask for one more.
    assert 7.9 <= smallest(*["P" * 20] * 20) * 400 <= 9.1
    assert smallest(*["F" * 20] * 20) == smallest(*["P" * 20] * 20)
    assert smallest(*["PF" * 2] * 20) > 2 * smallest(*["PF" * 10] * 20)


def test_a_different_user_or_judge_is_warned_of(summary_of):
    warnings = compare(summary_of("P", model="x/a"), summary_of("P", model="x/b")).warnings
    assert "--user-model" in warnings[0]
    fixed = [summary_of("P", model=name, user_model="x/u", judge_model=name) for name in "ab"]
    assert [warning[:15] for warning in compare(*fixed).warnings] == ["The judge model"]


@pytest.mark.slow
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
