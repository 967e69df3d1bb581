import pytest
from support.scripted import ScriptedServer, in_order
from support.suites import PAY_BEN, write_suite

import everyrun

TASKS = """
- id: pay
  request: Pay Ben.
  user: {goal: Pay Ben.}
  expect: {changes: any, consent: true}
"""


def agent(conversation):
    if len(conversation.messages) == 1:
        return "Shall I pay 25.00?"
    conversation.call_sync(*PAY_BEN)
    return "Paid."


@pytest.mark.parametrize(
    ("replies", "outcome", "marks"),
    [
        (["Yes. <AGREE>"], "passed", []),
        (["Yes.", "<AGREE>"], "passed", []),
        (["Yes.", "NO"], "failed", ["user_unmarked_yes"]),
        (["Let me think.", "NO, so not <AGREE>"], "failed", []),
    ],
)
def test_a_user_that_may_have_forgotten_its_marker_is_asked(tmp_path, replies, outcome, marks):
    suite = write_suite(tmp_path, tasks_yaml=TASKS)
    with ScriptedServer(in_order(*replies, "<END>")) as user:
        (trial,) = everyrun.run(suite, agent=agent, user_model=user.model, trials=1).trials()

    assert (trial.outcome, [mark.kind for mark in trial.marks]) == (outcome, marks)
    assert len(user.requests) == len(replies) + 1
