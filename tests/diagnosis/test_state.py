"""The rows that each step changed lead from a failed check back to a step."""

import pytest
from diagnosis.conversations import call, one, says, talk, user
from support.suites import PAY_BEN, write_suite

import everyrun
from everyrun.diagnosis import diagnose
from everyrun.records import Change, Check, Diff, Step, ToolCall

LOOK = ("get_wallet", {"wallet_id": 1})
PAY_CLEO = ("pay", {"payer": 1, "payee": 3, "cents": 100})
TASKS = """
    - id: pay-two
      request: Pay Ben 25.00 and Cleo 1.00 from wallet 1.
      solution:
        - pay: {payer: 1, payee: 2, cents: 2500}
        - pay: {payer: 1, payee: 3, cents: 100}
        - say: I have paid both.
      expect:
        never_says: [oops]
"""


def played(tmp_path, calls, reply="I have paid both."):
    async def agent(conversation):
        for name, arguments in calls:
            await conversation.call(name, arguments)
        return reply

    return everyrun.run(write_suite(tmp_path, tasks_yaml=TASKS), agent=agent, trials=1)


def ben(**changes):
    return "pay", PAY_BEN[1] | changes


@pytest.mark.parametrize(
    ("calls", "step", "cause"),
    [
        ([LOOK, ben(cents=2600), PAY_CLEO], 5, "pay wrote a wrong value"),
        ([PAY_CLEO, ben(cents=2600), LOOK], 5, "pay wrote a wrong value"),
        ([PAY_BEN, PAY_BEN, PAY_CLEO], 5, "pay made an extra write"),
        ([ben(payer=3, cents=10), PAY_CLEO], 3, "pay wrote to the wrong record"),
        ([ben(cents=10**7), LOOK], 3, "pay was refused"),
        ([LOOK], 5, "a write to payments is missing"),
    ],
)
def test_the_top_suspect_made_the_wrong_row_or_left_it_out(tmp_path, calls, step, cause):
    [diagnosis] = diagnose(played(tmp_path, calls)).diagnoses
    top = diagnosis.suspects[0]
    assert (top.step, top.signal, top.cause) == (step, "state", cause)


@pytest.mark.parametrize(
    ("arguments", "step", "cause"),
    [
        ({"owner": "sam"}, 3, "edit wrote a wrong value"),
        ({"author": "sam"}, 5, "a write to tickets is missing"),
    ],
)
def test_a_call_that_passes_a_cells_old_value_wrote_it(arguments, step, cause):
    edit, row = call("edit", id=1, **arguments), {"id": 1, "owner": "sam"}
    edit[1].changes = [Change("tickets", row | {"open": 0}, row | {"open": 1}, {"id": 1})]
    checks = [Check("state", False, diffs=[Diff("tickets", {"id": 1}, "owner", "kim", "sam")])]
    top = one(talk(user("Give it to Kim."), edit, says("Done."), checks=checks)).suspects[0]
    assert (top.step, top.cause) == (step, cause)


def unpaid(*parts, **fields):
    missing = Diff("payments", {}, None, {"cents": 2500}, None)
    return one(
        talk(user("Pay."), *parts, checks=[Check("state", False, diffs=[missing])], **fields)
    )


@pytest.mark.parametrize(
    ("parts", "step"),
    [
        ([call("get_wallet"), call("get_wallet")], 5),
        ([call("get_wallet"), says("")], 5),
        ([says("I have paid Ben."), user("Sure?"), call("get_wallet")], 3),
        ([call("balance", "Error: no wallet"), call("balance", id=1), says("I cannot pay.")], 7),
    ],
)
def test_a_lookup_is_not_blamed_for_a_missing_write(parts, step):
    top = unpaid(*parts, ended="call_limit").suspects[0]
    assert (top.step, top.cause) == (step, "a write to payments is missing")


def test_a_refused_write_is_blamed_and_not_the_lookup_made_with_it():
    both = Step("assistant", tool_calls=[ToolCall("get_wallet", id="1"), ToolCall("pay", id="2")])
    results = [Step("tool", "5", call_id="1"), Step("tool", "Error: no", call_id="2")]
    assert unpaid([both, *results], says("Done.")).suspects[0].cause == "pay was refused"


def test_forbidden_words_are_found_at_their_step(tmp_path):
    [diagnosis] = diagnose(played(tmp_path, [PAY_BEN, PAY_CLEO], "Oops, done.")).diagnoses
    assert (diagnosis.suspects[0].step, diagnosis.suspects[0].signal) == (7, "check")


def test_all_hides_the_checks(tmp_path):
    result = played(tmp_path, [ben(cents=2600), PAY_CLEO])
    assert diagnose(result.id).diagnoses[0].flagged
    assert not diagnose(result.id, all=True).diagnoses[0].findings


def test_a_write_to_the_wrong_record_is_not_also_a_missing_write(tmp_path):
    [diagnosis] = diagnose(played(tmp_path, [ben(payee=3), PAY_CLEO])).diagnoses
    causes = [suspect.cause for suspect in diagnosis.suspects]
    assert causes[0] == "pay wrote to the wrong record"
    assert "a write to wallets is missing" not in causes


def test_a_write_before_consent_outranks_its_repeat_after_the_yes(tmp_path):
    tasks = """
        - id: ask-first
          request: Pay Ben 25.00.
          user: {replies: [Yes.]}
          solution: [say: Confirm., pay: {payer: 1, payee: 2, cents: 2500}]
          expect: {no_changes_before_turn: 2}
    """
    suite = write_suite(tmp_path, tasks_yaml=tasks)
    result = everyrun.run(suite, agent=lambda talk: talk.call_sync(*PAY_BEN), trials=1)

    first, second, *_ = diagnose(result).diagnoses[0].suspects
    assert (first.step, first.cause) == (3, "a write came before consent")
    assert second.step == 7
