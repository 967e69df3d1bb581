from datetime import date

import pytest
from support.suites import FILES, MORE_TASKS, PAY_BEN, write_suite

import everyrun
from everyrun.models import priced_usage


def exchange(name, arguments, result="ok", id="a"):
    return [
        {"role": "assistant", "tool_calls": [{"id": id, "name": name, "arguments": arguments}]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def play(tmp_path, agent, task="pay-ben", tasks=MORE_TASKS):
    suite = write_suite(tmp_path, tasks_yaml=tasks)
    return everyrun.run(suite, agent=agent, trials=1, tasks=task).trial(task, 0)


def called(trial):
    return [call.name for step in trial.steps for call in step.tool_calls]


@pytest.mark.parametrize(
    ("name", "arguments"),
    [PAY_BEN, ("bank__pay", PAY_BEN[1]), ("pay", PAY_BEN[1] | {"cents": "2500"})],
)
def test_a_call_that_we_served_is_not_added_again(tmp_path, name, arguments):
    def agent(conversation):
        conversation.call_sync(*PAY_BEN)
        reply = {"role": "assistant", "content": "Paid 25.\n"}
        conversation.record([*exchange(name, arguments), reply])
        return reply["content"]

    trial = play(tmp_path, agent)
    assert (trial.outcome, called(trial), len(trial.steps)) == ("passed", ["pay"], 5)


def test_an_attempt_that_never_reached_us_is_kept_beside_the_one_that_did(tmp_path):
    def agent(conversation):
        conversation.call_sync(*PAY_BEN)
        conversation.record(exchange("pay", {"cents": 1}, "invalid", "x") + exchange(*PAY_BEN))
        return "Paid 25."

    steps = play(tmp_path, agent).steps
    assert [call.arguments["cents"] for step in steps for call in step.tool_calls] == [2500, 1]


@pytest.mark.parametrize("each_turn", [True, False])
def test_a_whole_history_counts_once_whenever_it_is_reported(tmp_path, each_turn):
    def agent():
        history, seen = [{"role": "user", "content": "An example."}, *exchange("example", {})], []

        def turn(conversation):
            seen.append(conversation)
            history.extend([conversation.messages[-1], *exchange("note", {})])
            history.append({"role": "assistant", "content": "Noted."})
            for _ in range(2 * each_turn):
                conversation.record(history)
            return "Noted."

        yield turn
        seen[0].record(history)

    trial = play(tmp_path, agent, "pay-rent")
    assert called(trial) == ["note", "note"]
    assert [step.text for step in trial.steps].count("Noted.") == 2


@pytest.mark.parametrize("reworded", [{}, {"content": "The customer wants to pay."}])
def test_a_user_message_that_a_framework_adds_hides_no_forbidden_call(tmp_path, reworded):
    def agent(conversation):
        request, nudge = conversation.messages[0], {"role": "user", "content": "Try again."}
        conversation.call_sync(*PAY_BEN)
        conversation.record([request | reworded, *exchange("wipe", {}), nudge])
        return "Paid 25."

    trial = play(tmp_path, agent, tasks=FILES["tasks.yaml"] + "        never_calls: [wipe]")
    assert trial.outcome == "failed"
    assert "wipe" in trial.problem


def test_usage_may_be_a_list_or_keyed_by_model():
    one = {"input_tokens": 1_000_000, "output_tokens": 0}
    listed, keyed = priced_usage([one, one], "gpt-4o-mini"), priced_usage({"gpt-4o-mini": one})
    assert (listed.calls, listed.tokens, listed.cost) == (2, 2_000_000, pytest.approx(0.3))
    assert keyed.cost == pytest.approx(0.15)
    assert priced_usage(one | {"cost": "0.25"}).cost == 0.25


@pytest.mark.parametrize(
    "usage",
    [
        {"requests": 1, "input_tokens": 0, "output_tokens": 0},
        {"requests": 2, "input_tokens": 9, "output_tokens": 1, "unmeasured_requests": 1},
        [{"input_tokens": 9, "output_tokens": 1}, None],
    ],
)
def test_a_reply_that_came_without_usage_makes_the_total_unknown(usage):
    read = priced_usage(usage, "gpt-4o-mini")
    assert (read.tokens, read.cost) == (None, None)


def test_reported_arguments_that_are_not_json_become_text(tmp_path):
    def agent(conversation):
        conversation.call_sync(*PAY_BEN)
        conversation.record(exchange("note", {"day": date(2026, 3, 16), "tags": {"rent"}}))
        return "Paid 25."

    trial = play(tmp_path, agent)
    assert trial.outcome == "passed"
    assert trial.steps[4].tool_calls[0].arguments["day"] == "2026-03-16"
