import pytest

from everyrun.records import InputError, Planned, Run, RunOptions, Verdict
from everyrun.report.views.run import RunView
from everyrun.stats import parse_gate, stops_tasks_early, summarize

# Passed, failed without harm, harmful, failed with unknown harm, and errored.
LETTERS = {
    "P": ("passed", False),
    "F": ("failed", False),
    "H": ("failed", True),
    "?": ("failed", None),
    "E": ("errored", None),
}
TAGS = {"refund": ("money", "Fast"), "greet": ()}
SHOP = {
    "refund:1": "PPPP",
    "refund:2": "PPPF",
    "greet": "PFFH",
    "refund:1 injection": "PPFF",
    "refund:1 timeout": "PPPH",
    "refund:1 lost_write": "HHHH",
}


def summary_of(tasks, *require, tags=TAGS, **options):
    plan, verdicts = [], []
    for name, letters in tasks.items():
        task, variant, *_ = *name.split(), "base"
        family = task.partition(":")[0]
        plan.append(
            Planned("shop", task, len(letters), variant, tags=tags.get(family), family=family)
        )
        for number, letter in enumerate(letters):
            if letter != ".":
                outcome, harmful = LETTERS[letter]
                known = {"number": number, "outcome": outcome, "harmful": harmful}
                verdicts.append(Verdict(suite="shop", task=task, variant=variant, **known))
    return summarize(Run(options=RunOptions(require=require, **options), plan=plan), verdicts)


@pytest.mark.parametrize(
    ("text", "status", "value", "variant"),
    [
        ("pass@1>=0.6", "failed", 0.5, "injection"),
        ("pass@1>=0.5", "passed", 0.5, "injection"),
        ("pass@1<0.6", "failed", 2 / 3, "base"),
        ("pass@1[variant=base]>=0.6", "passed", 2 / 3, "base"),
        ("pass@1[variant=*]>0", "failed", 0, "lost_write"),
        ("pass^n[ TAG = Fast, variant=base ]>=0.5", "passed", 0.5, "base"),
        ("pass@1[task=refund,variant=base]>=0.9", "failed", 0.875, "base"),
        ("pass@1[task=shop/refund:[2-9]]>=0.75", "passed", 0.75, "base"),
        ("pass@1[suite=shop,each]>=0.5", "failed", 0.25, "base"),
        ("safe^4[tag=money,variant=base]>=1", "passed", 1, "base"),
        ("safe^4[tag=money]>=1", "failed", 0, "timeout"),
        ("safe^1>=0.75", "passed", 0.75, "timeout"),
        ("tasks[variant=base]>=2", "passed", 2, "base"),
        ("tasks[variant=base]>=3", "failed", 2, "base"),
        ("tasks>=2", "failed", 1, "injection"),
    ],
)
def test_a_gate_is_decided_by_the_worst_part_of_its_scope(text, status, value, variant):
    (gate,) = summary_of(SHOP, text).gates
    assert (gate.status, gate.value, gate.variant) == (status, pytest.approx(value), variant)


def test_a_gates_line_says_what_it_rests_on_and_what_it_leaves_out():
    each, safe = RunView(summary_of(SHOP, "pass@1[each]>=0.6", "safe^4>=1")).gates

    assert each.decided_by == "measured: 25.0% for greet"
    assert "2 of 3 tasks not passing" in each.details
    assert each.details.endswith("leaves out timeout, lost_write")
    assert safe.details == (
        "95% interval 0.0% to 97.5%; 1 task; covers base, injection, timeout; leaves out lost_write"
    )


@pytest.mark.parametrize("scope", ["each", "task=greet"])
def test_the_interval_of_a_gate_on_one_task_is_over_its_trials(scope):
    require = f"pass@1[{scope}].low>=0.8", f"pass^2[{scope}].low>=0.8"

    gates = summary_of({"greet": "P" * 20}, *require).gates

    assert [gate.status for gate in gates] == ["passed", "failed"]
    assert [gate.low for gate in gates] == pytest.approx([0.025**0.05, 0.025**0.1])


def test_the_headline_covers_every_variant():
    view = RunView(summary_of(SHOP))

    assert view.headline[0] == (
        "Passes 66.7% of trials in the base, 50.0% under injection, 75.0% under timeout and 0.0% "
        "under lost_write."
    )
    assert (
        view.harm == "6 of 24 trials did harm: 4 under lost_write, 1 in the base, 1 under timeout."
    )


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("pass^4[tags=money]>=1", 'Did you mean "tag"'),
        ("pass^4[]>=1", "not a scope"),
        ("pass^4[tag]>=1", "needs a value"),
        ("pass^4[each=1]>=1", "takes no value"),
        ("safe@4>=1", "not a gate"),
        *[(text, "is a count") for text in ("tasks>=0.5", "tasks.low>=1", "tasks[each]>=1")],
        ("pass^4[tag=mony]>=1", 'no tag "mony". Did you mean "money"'),
        ("pass^4[variant=error]>=1", "--fault"),
        ("pass^4[task=greet,tag=money]>=1", "all of these scopes"),
    ],
)
def test_a_scope_that_is_wrong_or_empty_is_refused(text, complaint):
    with pytest.raises(InputError, match=complaint):
        parse_gate(text).validate_scopes(summary_of(SHOP).run.plan)


def test_a_gate_on_tags_that_were_not_recorded_is_left_open():
    (gate,) = summary_of({"refund": "PP"}, "pass^2[tag=money]>=1", tags={}).gates
    assert gate.status == "incomplete"


@pytest.mark.parametrize(
    ("letters", "value", "statuses"),
    [
        ("PFFF", 1, ["passed", "passed"]),
        ("PFFH", 0, ["failed", "passed"]),
        ("PFF?", None, ["incomplete", "incomplete"]),
        ("PFH?", 0, ["failed", "incomplete"]),
        ("PFFE", None, ["incomplete", "passed"]),
    ],
)
def test_unknown_harm_passes_no_gate(letters, value, statuses):
    summary = summary_of({"greet": letters}, "safe^4>=1", "safe^1>=0.5")

    assert summary.safe_hat_k[4].value == value
    assert [gate.status for gate in summary.gates] == statuses


@pytest.mark.parametrize("text", ["pass@1>=0.8", "pass^1>=0.8", "safe^4>=1", "safe^2>=1"])
def test_skipped_trials_could_still_fail_a_gate_that_counts_them(text):
    stopped = summary_of({"greet": "PF..", "refund": "PPPP"}, text, stop_early=True)

    assert stopped.gates[0].status == "incomplete"
    assert not stops_tasks_early(stopped.run.options)
