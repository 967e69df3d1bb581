"""Rate limits, retries, time and cost are everyrun's."""

import asyncio
import json
import random
import threading
import urllib.request

import openai
import pytest
from support.own_agents import KEY, LOOK, MODEL, SEND, SYSTEM, chat, messages, responses, run_tool
from support.scripted import CUT, Say, ScriptedServer, calls, error, in_order

from everyrun.records import Refused

pytestmark = pytest.mark.slow


def ask(conversation, prompt):
    """One call, by a client with no retries."""
    body = json.dumps({"model": MODEL, "messages": [{"role": "user", "content": prompt}]})
    urllib.request.urlopen(f"{conversation.model_url}/chat/completions", body.encode()).close()


@pytest.mark.parametrize("agent", [chat, responses, messages])
def test_a_stream_that_breaks_midway_is_asked_for_again(bank, agent):
    broken = [Say(calls=(LOOK, LOOK), breaks=how) for how in ("error", "end")]
    with ScriptedServer(in_order(*broken, CUT, error(429), calls(SEND), "Done.")) as server:
        trial = bank.trial(lambda c: agent(c, stream=True), server)
    assert (trial.outcome, trial.restarts, len(trial.steps)) == ("passed", 0, 5)
    assert (trial.usage["agent"].tokens, trial.usage["agent"].tokens_at_least) == (None, 220)


def test_with_30_percent_of_calls_failing_an_agent_with_long_bad_runs_still_scores_half(bank):
    chance, failures = random.Random(1), [error(429), error(500), error(503), CUT]

    def agent(conversation):
        """It is right in every other trial."""
        is_good = int(conversation.trial_id.partition("-")[0]) % 2
        for step in range(1 if is_good else 10):
            ask(conversation, f"Step {step}")
        return run_tool(conversation, *SEND) if is_good else "No."

    with ScriptedServer(
        lambda _: chance.choice(failures) if chance.random() < 0.3 else "Ok."
    ) as server:
        summary = bank.run(agent, server, trials=20, jobs=4).summary
    assert (summary.pass_at_k[1].value, summary.restarts, summary.uncertain) == (0.5, 0, 0)
    assert len(server.requests) > 130  # 110 of them succeed.


def test_waiting_for_the_provider_is_not_the_agents_time(bank):
    with ScriptedServer(in_order(error(429, headers={"retry-after": "1.1"}), "No.")) as server:
        trial = bank.trial(lambda c: ask(c, "Pay?"), server, trial_timeout=1)
    assert (trial.ended, len(server.requests)) == ("done", 2)


def test_the_models_own_time_is_the_agents(bank):
    async def slowly(body):
        await asyncio.sleep(0.1)
        return calls(LOOK)

    with ScriptedServer(slowly) as server:
        assert bank.trial(chat, server, trial_timeout=0.3).ended == "time_limit"


def test_a_call_that_the_client_gives_up_on_and_sends_again_is_paid_for_once(bank):
    gave_up = threading.Event()

    async def respond(body):
        await asyncio.to_thread(gave_up.wait)
        return "No."

    def agent(conversation):
        with pytest.raises(openai.APITimeoutError):
            chat(conversation, timeout=0.3, max_retries=0)
        gave_up.set()
        return chat(conversation)

    with ScriptedServer(respond) as server:
        trial = bank.trial(agent, server)
    assert (len(server.requests), trial.usage["agent"].tokens, trial.restarts) == (1, 110, 0)
    assert [step.text for step in trial.steps[2:]] == ["No."]


def test_a_client_that_times_out_while_the_gateway_waits_has_not_failed(bank, monkeypatch):
    monkeypatch.setattr("everyrun.engine.schedule.FIRST_WAIT_SECONDS", 0)
    timeouts = iter([0.5])

    def agent(conversation):
        try:
            return chat(conversation, timeout=next(timeouts, 60), max_retries=0)
        except openai.APITimeoutError:
            return "Sorry, something went wrong."

    down = error(503, headers={"retry-after": "60"})
    with ScriptedServer(in_order(down, calls(SEND), "Done.")) as server:
        trial = bank.trial(agent, server)
    assert (trial.outcome, trial.restarts, trial.uncertain) == ("passed", 1, True)


def test_a_provider_that_stays_down_errors_the_trial_even_if_the_agent_apologises(bank):
    def agent(conversation):
        try:
            return chat(conversation)
        except openai.APIError:
            return "Sorry."

    with ScriptedServer(in_order(error(503))) as server:
        trial = bank.trial(agent, server)
    assert (trial.outcome, "gave up after 12 attempts" in trial.problem) == ("errored", True)
    assert trial.steps[0].text == SYSTEM


def test_a_refusal_of_what_the_agent_sent_is_the_agents_to_handle_and_has_no_key_in_it(bank):
    def agent(conversation):
        with pytest.raises(openai.BadRequestError) as refusal:
            chat(conversation)
        assert ("Bad tools" in str(refusal.value), KEY in str(refusal.value)) == (True, False)
        return chat(conversation)

    with ScriptedServer(in_order(error(400, f"Bad tools for {KEY}"), calls(SEND), "Ok.")) as server:
        trial = bank.trial(agent, server)
    assert (trial.outcome, [call.step for call in trial.model_calls]) == ("passed", [None, 3, 5])


def test_a_refused_key_stops_the_run(bank):
    with ScriptedServer(in_order(error(401))) as server, pytest.raises(Refused) as refusal:
        bank.run(chat, server)
    assert "check OPENAI_API_KEY" in str(refusal.value)


def test_the_cost_cap_stops_an_agent_in_the_middle_of_a_trial(bank):
    dear = Say(calls=(LOOK,), input_tokens=1_000_000, output_tokens=0)  # 15 cents.
    with ScriptedServer(in_order(dear)) as server:
        result = bank.run(chat, server, max_cost=0.4, trials=3)
    assert (len(server.requests), "cost cap" in result.run.stopped) == (3, True)
    assert result.run.discarded_usage["agent"].cost == pytest.approx(0.45)
