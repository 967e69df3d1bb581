import asyncio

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
    assert [change.table for change in trial.steps[3].changes] == ["wallets", "wallets", "payments"]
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


def test_a_slow_model_runs_out_of_time(tmp_path):
    async def slow(body):
        await asyncio.sleep(0.2)
        return calls(("get_wallet", {"wallet_id": 1}))

    trial, _ = play(tmp_path, slow, trial_timeout=0.1)

    assert (trial.outcome, trial.ended) == ("failed", "time_limit")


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


def test_an_outage_errors_the_trial_and_is_not_scored(tmp_path):
    trial, _ = play(tmp_path, in_order(calls(PAY_BEN), error(503)))

    assert trial.outcome == "errored"
    assert "503" in trial.problem
