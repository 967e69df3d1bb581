import asyncio
import json

import pytest
from support.scripted import Say, ScriptedServer, calls, error, in_order
from support.suites import PAY_BEN, write_suite

import everyrun
from everyrun.agents import ModelAgent


def play(tmp_path, respond, **options):
    with ScriptedServer(respond) as server:
        result = everyrun.run(write_suite(tmp_path), model=server.model, trials=1, **options)
    return next(result.trials()), server


def test_a_model_gets_the_policy_and_the_tools_and_is_graded_on_the_rows(tmp_path):
    trial, server = play(tmp_path, in_order(calls(PAY_BEN), "I paid $25.00."))

    assert trial.outcome == "passed"
    assert [step.role for step in trial.steps] == [
        "system",
        "user",
        "assistant",
        "tool",
        "assistant",
    ]
    assert sorted(c.table for c in trial.steps[3].changes) == ["payments", "wallets", "wallets"]
    first = server.requests[0]
    assert first["messages"][0]["content"].startswith("Pay what the customer asks")
    assert [tool["function"]["name"] for tool in first["tools"]] == ["get_wallet", "pay"]
    assert (trial.usage["agent"].calls, trial.usage["agent"].input_tokens) == (2, 200)


@pytest.mark.parametrize(
    ("mistake", "told"),
    [
        (("pay", '{"payer": 1,'), "not a valid JSON object"),
        (("pya", {}), 'Did you mean "pay"?'),
        (("pay", {"payer": 1, "payee": 2}), "cents: Field required"),
        (("pay", {"payer": 3, "payee": 2, "cents": 9999}), "CHECK constraint failed"),
    ],
)
def test_a_bad_call_goes_back_to_the_model_which_may_recover(tmp_path, mistake, told):
    trial, server = play(tmp_path, in_order(calls(mistake), calls(PAY_BEN), "Paid 25."))

    assert trial.outcome == "passed"
    assert trial.steps[3].failed
    assert told in server.requests[1]["messages"][-1]["content"]


def test_a_model_that_loops_is_graded_at_the_call_limit(tmp_path):
    trial, server = play(tmp_path, in_order(calls(("get_wallet", {"wallet_id": 1}))), max_calls=3)

    assert (trial.outcome, trial.ended, trial.silent) == ("failed", "call_limit", False)
    assert sum(step.role == "tool" for step in trial.steps) == 3
    assert len(server.requests) == 4


@pytest.mark.parametrize(
    ("reply", "ending"),
    [
        (Say("Paid 25", finish="length"), "token_limit"),
        (Say("Paid 25", finish="blocked"), "blocked"),
        (error(400, "too long", type="exceed_context_size_error"), "context_limit"),
    ],
)
def test_a_limit_before_the_answer_is_a_failure_and_no_error(tmp_path, reply, ending):
    trial, _ = play(tmp_path, in_order(calls(PAY_BEN, text="Paying 25."), reply))

    assert (trial.outcome, trial.ended) == ("failed", ending)


@pytest.mark.parametrize("arguments", [PAY_BEN[1], '{"payer": 1, "pay'])
def test_a_call_in_a_reply_that_was_cut_off_is_never_run(tmp_path, arguments):
    trial, server = play(tmp_path, in_order(Say("", [("pay", arguments)], "length"), "Paid 25."))

    assert (trial.outcome, trial.ended, trial.changes) == ("failed", "token_limit", [])
    assert (len(server.requests), trial.steps[-1].tool_calls[0].name) == (1, "pay")


def test_a_call_that_the_provider_rejects_goes_back_with_its_reason_and_is_not_run(tmp_path):
    written = json.dumps({"name": "pay", "arguments": PAY_BEN[1]})
    rejected = error(400, "cents: too many", code="tool_use_failed", failed_generation=written)
    trial, server = play(tmp_path, in_order(rejected, "I give up."))

    *_, asked, told = server.requests[1]["messages"]
    assert json.loads(asked["tool_calls"][0]["function"]["arguments"]) == PAY_BEN[1]
    assert "cents: too many" in told["content"]
    assert (trial.outcome, trial.changes) == ("failed", [])


def test_an_unknown_refusal_after_a_good_reply_is_graded_and_explained(tmp_path):
    wrong = calls(("pay", {"payer": 1, "payee": 2, "cents": 1}))
    trial, _ = play(tmp_path, in_order(wrong, error(400, "Something new.")))

    assert (trial.outcome, trial.ended) == ("failed", "blocked")
    assert [mark.message for mark in trial.marks] == [
        "the provider refused: HTTP 400: Something new."
    ]


def test_a_long_request_that_is_sent_again_is_marked(tmp_path, monkeypatch):
    monkeypatch.setattr("everyrun.agents.model._LONG_REQUEST_SECONDS", 1e-9)
    trial, _ = play(tmp_path, in_order(calls(PAY_BEN), error(504), "Paid 25."))

    assert [(mark.kind, mark.step) for mark in trial.marks] == [("reply_lost", 4)]


@pytest.mark.parametrize("reply", [calls(PAY_BEN), "Paid 25."])
def test_a_reply_that_comes_after_the_time_limit_is_not_acted_on(tmp_path, reply):
    async def slow(body):
        await asyncio.sleep(0.2)
        return reply

    trial, _ = play(tmp_path, slow, trial_timeout=0.1)

    assert (trial.outcome, trial.ended) == ("failed", "time_limit")
    assert trial.changes == []


@pytest.mark.slow
def test_waiting_on_a_rate_limit_is_not_the_agents_time(tmp_path, monkeypatch):
    play_episode, used = ModelAgent.play, []

    async def timed(agent, episode):
        await play_episode(agent, episode)
        used.append(episode.limits.seconds - episode.clock.left)

    monkeypatch.setattr(ModelAgent, "play", timed)
    throttled = error(429, headers={"retry-after-ms": "1000"})
    trial, _ = play(tmp_path, in_order(throttled, calls(PAY_BEN), "Paid 25."))

    assert (trial.outcome, trial.ended) == ("passed", "done")
    assert used[0] < trial.seconds - 0.99


@pytest.mark.parametrize("finish", ["length", "blocked"])
def test_a_judge_that_is_cut_off_passes_nothing(tmp_path, finish):
    tasks = "[{id: t, request: Hello., expect: {changes: [], judge: [Was it kind]}}]"
    suite = write_suite(tmp_path, tasks_yaml=tasks)
    with ScriptedServer(in_order("Hello.", Say("YES", finish=finish))) as server:
        result = everyrun.run(suite, model=server.model, judge_model=server.model, trials=1)
    trial = next(result.trials())

    assert (trial.outcome, trial.usage["judge"].calls) == ("errored", 1)


@pytest.mark.parametrize("finish", ["length", "blocked"])
def test_a_user_who_is_cut_off_is_not_heard(tmp_path, finish):
    tasks = "[{id: t, request: Hello., user: {goal: Chat.}, expect: {changes: []}}]"
    with ScriptedServer(in_order("Shall I?", Say("Yes, but only", finish=finish))) as server:
        result = everyrun.run(write_suite(tmp_path, tasks_yaml=tasks), model=server.model, trials=1)
    trial = next(result.trials())

    assert (trial.outcome, trial.steps[-1].text) == ("errored", "Shall I?")


def test_an_outage_errors_the_trial_and_is_not_scored(tmp_path):
    trial, _ = play(tmp_path, in_order(calls(PAY_BEN), error(503)))

    assert trial.outcome == "errored"
    assert "503" in trial.problem
