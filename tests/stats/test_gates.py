from fractions import Fraction

import pytest

from everyrun.records import InputError, RunOptions
from everyrun.stats import parse_gate, proportion


def outcome(summary):
    (gate,) = summary.gates
    return gate.status, gate.value, gate.worst, gate.best


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("pass^20>=0.9", ("pass^", 20, "value", ">=", Fraction(9, 10))),
        (" pass@1.low >\t.8 ", ("pass@", 1, "low", ">", Fraction(4, 5))),
        ("Pass^N <= 99.5 %", ("pass^", None, "value", "<=", Fraction(199, 200))),
        ("pass ^ 3.high<1", ("pass^", 3, "high", "<", 1)),
    ],
)
def test_a_gate_is_read(text, expected):
    gate = parse_gate(text)
    assert (gate.metric, gate.k, gate.part, gate.comparison, gate.threshold) == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        *[(text, "not a gate") for text in ["", "pass^20", "pass^k>=1", "pass^2=1", "pass^2>=nan"]],
        *[(text, "not a gate") for text in ["pass@1.mid>0", "pass^2>=0,9", "pass^2>=1 or 1"]],
        *[(text, "from 0 to 1") for text in ["pass^2>=90", "pass^2>=-0.1", "pass^2>=101%"]],
        ("pass^0>=0.9", "at least 1"),
    ],
)
def test_a_wrong_gate_is_refused_with_an_example(text, complaint):
    with pytest.raises(InputError, match=complaint) as caught:
        parse_gate(text)
    assert str(caught.value).startswith(f"--require '{text}': ")
    assert "'pass^20>=0.9'" in str(caught.value)


def test_a_gate_needs_enough_trials():
    parse_gate("pass^20>=0.9").validate(RunOptions(trials=20))
    with pytest.raises(InputError, match=r"Use -n 20, or require pass\^19"):
        parse_gate("pass^20>=0.9").validate(RunOptions(trials=19))


@pytest.mark.parametrize("text", ["pass@2>=0.9", "pass@n.low>=0.9"])
def test_a_gate_on_a_figure_that_stopping_biases_is_refused(text):
    options = RunOptions(stop_early=True)
    parse_gate("pass@1>=0.9").validate(options)
    parse_gate("pass^n>=0.9").validate(options)
    with pytest.raises(InputError, match="Leave out --stop-early"):
        parse_gate(text).validate(options)


@pytest.mark.parametrize("stop_early", [False, True])
@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("pass^2>=0.9", "passed"),
        ("pass^n>=90%", "passed"),
        ("pass^2<=0.9", "passed"),
        ("pass^2>0.9", "failed"),
        ("pass^2<0.9", "failed"),
        ("pass^2>=0.90000000000000000001", "failed"),
    ],
)
def test_18_of_20_tasks_is_exactly_nine_tenths(summary_of, text, status, stop_early):
    summary = summary_of(*["PP"] * 18, "PF", "PF", require=(text,), stop_early=stop_early)
    assert outcome(summary) == (status, 0.9, None, None)


def test_fractional_scores_are_added_exactly(summary_of):
    tasks = ["P" * 7 + "FFF"] * 3
    assert (0.7 + 0.7 + 0.7) / 3 < 0.7
    gates = summary_of(*tasks, require=("pass@1>=0.7", "pass^1>=0.7", "pass@1>0.7")).gates
    assert [gate.status for gate in gates] == ["passed", "passed", "failed"]


@pytest.mark.parametrize(
    ("text", "status", "value"),
    [
        ("pass@1>=0.5", "passed", 0.5),
        ("pass@1>=0.6", "incomplete", 0.5),
        ("pass@1>=0.75", "incomplete", 0.5),
        ("pass@1>=0.8", "failed", 0.75),
        ("pass@1<=0.75", "passed", 0.75),
        ("pass@1<=0.6", "incomplete", 0.5),
        ("pass@1<0.5", "failed", 0.5),
    ],
)
def test_pending_trials_decide_nothing_that_they_could_overturn(summary_of, text, status, value):
    summary = summary_of("PPPP", "FFE.", require=(text,))
    assert outcome(summary) == (status, value, 0.5, 0.75)


def test_an_intervals_end_is_tested_in_both_completions(summary_of):
    require = ("pass^2.low>=0.7", "pass^2.low>=0.8", "pass^2.low>=0.9", "pass^2.high<1")
    gates = summary_of(*["PP"] * 19, "PE", require=require).gates
    assert [gate.status for gate in gates] == ["passed", "incomplete", "failed", "incomplete"]
    expected = proportion(19, 20).low, proportion(20, 20).low
    assert (gates[1].worst, gates[1].best) == pytest.approx(expected)


def test_a_gate_on_an_intervals_end_tests_the_number_that_is_shown(summary_of):
    tasks = "PPF", "PPP", "PFF", "PPP"
    low = summary_of(*tasks, interval="bootstrap").pass_hat_k[2].low
    require = f"pass^2.low>={low}", f"pass^2.low>{low}"
    gates = summary_of(*tasks, interval="bootstrap", require=require).gates
    assert [(gate.status, gate.low) for gate in gates] == [("passed", low), ("failed", low)]


@pytest.mark.parametrize("text", ["pass^3>=0", "pass^3<=1", "pass@3.low>=0", "pass^999999999>=0"])
@pytest.mark.parametrize("tasks", [["PP"], ["PPU"], ["P."], []])
def test_a_gate_that_no_task_has_enough_trials_for_fails(summary_of, text, tasks):
    assert outcome(summary_of(*tasks, require=(text,))) == ("failed", None, None, None)


def test_a_stopped_run_can_fail_before_its_figure_is_known(summary_of):
    require = ("pass^3>=0.9", "pass^3>=0.5", "pass@2>=0")
    summary = summary_of("F..", "P..", stop_early=True, require=require)
    assert [(g.status, g.value, g.worst, g.best) for g in summary.gates] == [
        ("failed", 0.5, 0.0, 0.5),
        ("incomplete", None, 0.0, 0.5),
        ("failed", None, None, None),
    ]


@pytest.mark.parametrize(
    ("short", "bound", "status"),
    [("PF", 1, "incomplete"), ("PF", 0.5, "passed"), ("PP", 1, "passed")],
)
def test_a_failure_is_not_hidden_by_its_task_having_few_trials(summary_of, short, bound, status):
    assert summary_of("PPP", short, require=(f"pass^3>={bound}",)).gates[0].status == status
