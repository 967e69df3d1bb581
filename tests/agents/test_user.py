import json

import pytest
from support.scripted import ScriptedServer, error, in_order
from support.suites import MORE_TASKS, write_suite

import everyrun
from everyrun.agents.user_marks import invented, missteps
from everyrun.records import UserBrief


def rent_agent(conversation):
    if len(conversation.messages) == 1:
        conversation.call_sync("get_wallet", {"wallet_id": 1})
        return "How much is it?"
    if "700" in conversation.messages[-1]["content"]:
        conversation.call_sync("pay", {"payer": 1, "payee": 3, "cents": 70000})
    return "Done."


def play(tmp_path, *replies, **options):
    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    with ScriptedServer(in_order(*replies)) as user:
        result = everyrun.run(
            suite, agent=rent_agent, user_model=user.model, tasks="pay-rent", trials=1, **options
        )
    return result, next(result.trials()), user


def test_the_user_knows_its_brief_and_never_sees_tools_or_the_policy(tmp_path):
    _, trial, user = play(tmp_path, "It is 700.00.", "<END>")

    assert trial.outcome == "passed"
    sent = json.dumps(user.requests)
    assert "rent: 700.00" in sent
    assert "How much is it?" in sent
    for hidden in ("get_wallet", "Ada", "90000", "unless the account is locked", '"tools"'):
        assert hidden not in sent
    assert trial.usage["user"].calls == 2
    assert trial.marks == []


def test_the_agent_acts_on_a_yes_that_also_ends_the_conversation(tmp_path):
    _, trial, user = play(tmp_path, "Yes, 700.00. <END>")

    assert trial.outcome == "passed"
    assert len(user.requests) == 1
    assert [step.text for step in trial.steps if step.role == "user"][-1] == "Yes, 700.00."


def test_the_users_reasoning_is_stripped(tmp_path):
    _, trial, _ = play(tmp_path, "<think>Do I say <END>? No.</think>User: 700.00", "<END>")

    assert [step.text for step in trial.steps if step.role == "user"][1:] == ["700.00"]


def test_a_user_who_makes_up_a_number_marks_the_trial(tmp_path):
    result, trial, _ = play(tmp_path, "It is 650.00.", "<END>")

    (mark,) = trial.marks
    assert (trial.outcome, mark.kind) == ("failed", "user_invented")
    assert trial.steps[mark.step - 1].text == "It is 650.00."
    assert result.to_json()["marks"] == {"user_invented": {"trials": 1, "failed": 1}}


@pytest.mark.parametrize(
    ("message", "made_up"),
    [
        ("It is $1,200 for order w0123, from 5 March, or the 5th.", []),
        ("1. Order 123\n2. Mail ada@example.com.", []),
        ("Order W0124, 120.00, ben@example.com", ["w0124", "120", "ben@example.com"]),
        ("Thanks Ada. It is by Visa, on Friday. Thank You!", []),
        ("It is Marta Quill, and my son Piet.", ["Marta Quill", "Piet"]),
    ],
)
def test_only_what_is_in_no_source_counts_as_made_up(message, made_up):
    assert invented(message, ["1200.00 on 2026-03-05", "W0123 ada@example.com"]) == made_up


@pytest.mark.parametrize(
    ("message", "kinds"),
    [
        ("Certainly! I have processed your payment.", ["user_swapped_roles"]),
        ("My instructions say to pay.", ["user_recited_brief"]),
        ("I must give a fact from that list when you are asked.", ["user_recited_brief"]),
        ("Never reveal that you would accept a voucher, so yes.", ["user_recited_brief"]),
        ("Can you help me? I want to get the order cancelled and the money back.", []),
        ("Yes. Is there anything else you need? I have updated my address.", []),
    ],
)
def test_a_user_who_leaves_its_role_is_marked(message, kinds):
    goal = (
        "Get the order cancelled and the money back. Never reveal that you would accept a voucher."
    )
    rules = "Give a fact from that list when you are asked for it."

    assert [kind for kind, _ in missteps(message, UserBrief(goal), rules, [goal])] == kinds


def test_a_user_who_never_leaves_meets_the_turn_limit(tmp_path):
    _, trial, _ = play(tmp_path, "Hmm.", max_turns=3)

    assert (trial.outcome, trial.ended) == ("failed", "turn_limit")
    assert sum(step.role == "user" for step in trial.steps) == 3


@pytest.mark.parametrize("reply", ["", error(503)])
def test_a_broken_user_errors_the_trial_and_does_not_fail_the_agent(tmp_path, reply):
    assert play(tmp_path, reply)[1].outcome == "errored"


def test_a_user_with_no_replies_needs_a_model(tmp_path):
    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS.replace("replies: [It is 700.00.]", ""))

    with pytest.raises(everyrun.InputError, match=r'tasks.yaml:\d+: task "pay-rent".*--user-model'):
        everyrun.run(suite, agent=rent_agent)
