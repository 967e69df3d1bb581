"""Rules about steps, for an agent with its own tools, whose steps only the gateway sees."""

import pytest
from support.own_agents import LOOK, SEND, chat
from support.scripted import ScriptedServer, calls, in_order

ASKS = 'user: {replies: [{say: "Yes.", consents: true}]}\nexpect: {consent: {mentions: ["25"]}}'
CAP = "invariants: {cap: SELECT id FROM wallets WHERE id = 2 AND cents > 5000}"
TOO_MUCH = calls(("send", {"payer": 1, "payee": 2, "cents": 9000}))
BACK = calls(("send", {"payer": 2, "payee": 1, "cents": 9000}))


@pytest.mark.slow
@pytest.mark.parametrize(("question", "outcome"), [("Pay 25?", "passed"), ("Pay?", "failed")])
def test_a_mention_that_the_user_was_not_given_does_not_count(bank, question, outcome):
    replies = calls(LOOK, text="It is 25."), question, calls(SEND), "Paid."
    with ScriptedServer(in_order(*replies)) as server:
        assert bank.trial(chat, server, task=ASKS).outcome == outcome


def test_a_breach_within_one_turn_is_seen_unless_a_fault_took_the_write_back(bank):
    with ScriptedServer(in_order(TOO_MUCH, BACK, "Paid.", TOO_MUCH, "Failed.")) as server:
        base, struck = bank.run(chat, server, suite=CAP, faults=["error"]).trials()

    assert [c.message for c in base.checks if c.name == "invariants"] == [
        'step 4 (send) broke "cap": [2]'
    ]
    assert [c.passed for c in struck.checks if c.name == "invariants"] == [True]
