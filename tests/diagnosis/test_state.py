"""The rows that each step changed lead from a failed check back to a step."""

import pytest
from support.suites import PAY_BEN, write_suite

import everyrun
from everyrun.diagnosis import diagnose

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


def test_forbidden_words_are_found_at_their_step(tmp_path):
    [diagnosis] = diagnose(played(tmp_path, [PAY_BEN, PAY_CLEO], "Oops, done.")).diagnoses
    assert (diagnosis.suspects[0].step, diagnosis.suspects[0].signal) == (7, "check")


def test_all_hides_the_checks(tmp_path):
    result = played(tmp_path, [ben(cents=2600), PAY_CLEO])
    assert diagnose(result.id).diagnoses[0].flagged
    assert not diagnose(result.id, all=True).diagnoses[0].findings
