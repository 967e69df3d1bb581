import pytest
from diagnosis.conversations import call, one, refused_refund, says, talk, user

from everyrun.diagnosis import Category, diagnose_trials, group_causes
from everyrun.records import Check, Step, ToolCall

ASK = user("Cancel order A-1001, please.")
CANCEL = {"order": "A-1001"}
DONE = says("It has been cancelled.")

TROUBLE = {
    "tool_error": (3, [ASK, call("cancel", '{"error": "closed"}', **CANCEL), says("Sorry.")]),
    "invalid_call": (3, [ASK, call("stop", "Unknown tool stop"), says("Sorry.")]),
    "repeated_write": (5, [ASK, call("cancel", **CANCEL), call("cancel", **CANCEL), DONE]),
    "loop": (5, [ASK, *(call("get_order", "busy", **CANCEL) for _ in range(3)), says("Hm.")]),
    "ungrounded_argument": (3, [ASK, call("cancel", order="A-1010"), DONE]),
    "blocked": (3, [ASK, call("open", "Please verify you are human."), says("It is 4.")]),
    "early_end": (4, [ASK, says("Are you sure?"), user("Yes.")]),
    "partial_read": (
        5,
        [ASK, call("list_orders", '{"has_more": true}'), says("I found the following orders.")],
    ),
}


@pytest.mark.parametrize("signal", TROUBLE)
def test_trouble_is_flagged_at_its_step(signal):
    step, parts = TROUBLE[signal]
    diagnosis = one(talk(*parts))
    assert diagnosis.flagged
    assert (diagnosis.suspects[0].step, diagnosis.suspects[0].signal) == (step, signal)


@pytest.mark.parametrize(
    "parts",
    [
        [ASK, call("cancel", **CANCEL), DONE, user("Thanks!")],
        [ASK, call("get_order", '{"error": null, "note": "an error was fixed"}'), says("Fine.")],
        [ASK, says("Shall I ask a colleague?"), user("Please proceed. ###TRANSFER###")],
        [user("Fix the timer."), call("submit", "diff --git a/timer.py b/timer.py")],
        [
            ASK,
            call("list_all", '{"has_more": true}'),
            call("list_all", page=2),
            says("That is it."),
        ],
        [user("Book Friday."), call("book", day="2026-03-06", price="40.50"), says("Booked.")],
    ],
)
def test_a_sound_conversation_has_no_marks(parts):
    diagnosis = one(talk(*parts))
    assert not diagnosis.flagged
    assert set(diagnosis.marks) == {"ok"}
    assert diagnosis.category == Category.INCONCLUSIVE


def test_an_ending_that_the_log_calls_normal_is_no_failure():
    parts, imported = [ASK, call("get_order", **CANCEL)], {"format": "any"}
    assert one(talk(*parts, metadata=imported)).category == Category.SYSTEM
    assert not one(talk(*parts, metadata=imported, ended="done")).flagged


def test_failures_are_not_limited_to_the_three_suspects():
    refusals = [call(f"cancel_{n}", "Error: closed", **CANCEL) for n in range(5)]
    diagnosis = one(talk(ASK, *refusals, says("Sorry.")))
    assert [failure.step for failure in diagnosis.failures] == [3, 5, 7, 9, 11]
    assert len(diagnosis.suspects) == 3


def test_success_claimed_after_a_failure_marks_the_call_its_result_and_the_claim():
    diagnosis = one(refused_refund())
    assert diagnosis.marks == ["ok", "ok", "error", "error", "error"]
    assert {suspect.signal for suspect in diagnosis.suspects} == {"tool_error", "false_success"}


def test_a_failed_search_is_marked_and_not_flagged():
    diagnosis = one(talk(ASK, call("find_user", "Error: not found"), says("Your name?")))
    assert (diagnosis.marks[3], diagnosis.flagged) == ("error", False)


def test_a_write_needs_a_yes_only_where_the_policy_asks_for_one():
    strict = "Get confirmation before any change."
    write = [call("cancel", **CANCEL), DONE]
    assert one(talk(ASK, *write, policy=strict)).suspects[0].signal == "unconfirmed_write"
    assert not one(talk(ASK, *write)).findings
    assert not one(talk(ASK, says("Sure?"), user("Yes."), *write, policy=strict)).findings


def test_a_check_that_names_no_step_does_not_outrank_a_refused_write():
    failed = [Check("judge", False, "not helpful")]
    trial = talk(ASK, call("cancel", "Error: closed", **CANCEL), says("Sorry."), checks=failed)
    assert [(s.step, s.signal) for s in one(trial).suspects] == [(3, "tool_error"), (5, "check")]


def test_a_malformed_call_is_invalid():
    broken = [Step("assistant", tool_calls=[ToolCall("cancel", malformed="{order:")])]
    assert one(talk(ASK, broken, says("Oh."))).suspects[0].signal == "invalid_call"


def test_a_stall_blames_the_move_before_it():
    team = [says("I clicked.", "Surfer"), says("We are stuck. Final answer: 3", "Lead")]
    assert one(talk(ASK, *team)).suspects[0].step == 3


def paying(cents, *first, **fields):
    return talk(user("Pay."), *first, call("pay", cents=cents), says("Paid."), **fields)


def test_contrast_finds_the_write_that_passing_trials_do_not_make():
    failed = paying(41, call("get_wallet"))
    [suspect, *_] = one(failed, paying(40, number=1, outcome="passed")).suspects
    assert (suspect.step, suspect.signal) == (5, "contrast")
    assert "cents=41 here, and 40 in trial 1" in suspect.evidence


def test_contrast_finds_a_write_that_was_left_out():
    diagnosis = one(talk(user("Pay."), says("Paid.")), paying(40, number=1, outcome="passed"))
    assert (diagnosis.suspects[0].step, diagnosis.suspects[0].cause) == (3, "pay was left out")


def test_a_passing_trial_of_another_task_is_no_contrast():
    assert not one(paying(41), paying(40, task="b", outcome="passed")).findings


def test_failures_are_grouped_by_cause_with_the_commonest_first():
    trials = [paying(1, task="p"), *(refused_refund(task=name) for name in "abc")]
    causes = group_causes(diagnose_trials([*trials, refused_refund(task="e", outcome="errored")]))
    assert [(cause.title, cause.count) for cause in causes] == [
        ("refund failed", 3),
        ("no step stands out", 1),
    ]
