import asyncio
import sqlite3
import sys
import threading
import time
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from datetime import datetime

import pytest
from support.suites import FILES, MORE_TASKS, PAY_BEN, write_suite

import everyrun
from everyrun.agents.endings import Clock


def play(tmp_path, agent, files=None, **options):
    result = everyrun.run(
        write_suite(tmp_path, **files or {}), agent=agent, **{"trials": 1} | options
    )
    return result, list(result.trials())


@pytest.fixture
def time_is_up(monkeypatch):
    """Agents have time until this is set, however slow the machine is."""
    event = threading.Event()
    monkeypatch.setattr(Clock, "left", property(lambda _: 0 if event.is_set() else 0.01))
    return event


def pay_directly(conversation):
    with closing(sqlite3.connect(conversation.db_url.removeprefix("sqlite:///"))) as db, db:
        db.execute("UPDATE wallets SET cents = cents + iif(id = 1, -2500, 2500) WHERE id < 3")
        db.execute("INSERT INTO payments VALUES (NULL, 1, 2, 2500)")


def test_the_conversation_has_all_that_the_application_would_know(tmp_path):
    seen = {}

    async def agent(conversation):
        seen.update(vars(conversation), messages=conversation.messages, tools=conversation.tools)
        return f"{await conversation.call(*PAY_BEN)} 25"

    tasks = (
        FILES["tasks.yaml"] + "      now: 2026-03-16T10:00:00\n          context: {customer: Ada}"
    )
    _, (trial,) = play(tmp_path, agent, {"tasks_yaml": tasks})

    assert trial.outcome == "passed"
    assert seen["policy"] == FILES["policy.md"]
    assert (seen["now"], seen["context"]) == (datetime(2026, 3, 16, 10), {"customer": "Ada"})
    assert "Monday, 2026-03-16 10:00" in seen["instructions"]
    assert seen["messages"] == [{"role": "user", "content": "Pay Ben 25.00 from wallet 1."}]
    assert seen["tools"][1]["function"]["parameters"]["required"] == ["payer", "payee", "cents"]


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_context_manager_is_entered_once_for_each_trial(tmp_path, flavour):
    events = []

    def turn(conversation):
        events.append("turn")
        return "OK."

    @contextmanager
    def sync_agent(conversation):
        events.append("enter")
        yield turn
        events.append("leave")

    @asynccontextmanager
    async def async_agent(conversation):
        with sync_agent(conversation):
            yield turn

    agent = sync_agent if flavour == "sync" else async_agent
    play(tmp_path, agent, {"tasks_yaml": MORE_TASKS}, tasks="pay-rent", trials=2, jobs=1)

    assert events == ["enter", "turn", "turn", "leave"] * 2


@pytest.mark.parametrize("crash", [lambda: 1 / 0, lambda: sys.exit(1), lambda: {"reply": "25"}])
def test_a_crash_fails_the_trial_even_when_the_rows_are_right(tmp_path, crash):
    def agent(conversation):
        conversation.call_sync(*PAY_BEN)
        return crash()

    result, (trial,) = play(tmp_path, agent)

    assert (trial.outcome, trial.ended, trial.silent) == ("failed", "crashed", False)
    assert trial.problem.startswith("the agent crashed: ")
    assert result.exit_status == 0


def test_an_agent_cannot_swallow_its_call_limit(tmp_path):
    def agent(conversation):
        for _ in range(10):
            with suppress(Exception):
                conversation.call_sync("get_wallet", {"wallet_id": 1})
        return "25"

    _, (trial,) = play(tmp_path, agent, max_calls=2)

    assert trial.ended == "call_limit"
    assert sum(step.role == "tool" for step in trial.steps) == 2


@pytest.mark.parametrize("flavour", ["sync", "async"])
def test_a_hung_agent_is_graded_as_it_stands(tmp_path, flavour, time_is_up):
    def sync_agent(conversation):
        conversation.call_sync(*PAY_BEN)
        time_is_up.set()
        while True:
            time.sleep(0.01)

    async def async_agent(conversation):
        await conversation.call(*PAY_BEN)
        time_is_up.set()
        await asyncio.Event().wait()

    _, (trial,) = play(tmp_path, sync_agent if flavour == "sync" else async_agent)

    assert (trial.outcome, trial.ended, trial.failure_kind) == ("failed", "time_limit", "other")


@pytest.mark.slow
def test_a_trial_that_blocks_the_loop_fails_and_those_it_holds_up_do_not(tmp_path, time_is_up):
    both_in = asyncio.Barrier(2)

    async def agent(conversation):
        await both_in.wait()
        if conversation.trial_id.startswith("0-"):
            time.sleep(3)
            time_is_up.set()
        await asyncio.Event().wait()

    _, trials = play(tmp_path, agent, trials=2, trial_timeout=8)

    assert (trials[0].outcome, trials[0].ended) == ("failed", "time_limit")
    assert trials[1].outcome == "errored"
    assert "--isolate" in trials[1].problem


def test_an_agent_with_its_own_tools_is_graded_and_its_record_becomes_steps(tmp_path):
    def agent(conversation):
        pay_directly(conversation)
        call = {"id": "a", "function": {"name": "send", "arguments": '{"to": "Ben"}'}}
        messages = [
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": "sent"},
        ]
        conversation.record(messages, usage={"input_tokens": 7, "output_tokens": 3, "cost": 0.5})
        return "Sent 25."

    result, (trial,) = play(tmp_path, agent)

    assert trial.outcome == "passed"
    assert [step.body for step in trial.steps[2:]] == ['send({"to": "Ben"})', "sent", "Sent 25."]
    assert len(trial.steps[3].changes) == 3
    assert (trial.usage["agent"].tokens, result.summary.cost) == (10, 0.5)


def test_an_agent_that_reports_nothing_has_unknown_cost_and_cannot_pass_never_calls(tmp_path):
    def agent(conversation):
        pay_directly(conversation)
        return "Sent 25."

    tasks = FILES["tasks.yaml"] + "        never_calls: [get_wallet]"
    result, (trial,) = play(tmp_path, agent, {"tasks_yaml": tasks})

    assert trial.outcome == "errored"
    assert "did not report its own tool calls" in trial.problem
    assert result.to_json()["cost"] is None


@pytest.mark.slow
def test_there_is_a_warning_when_no_trial_touched_its_database(tmp_path):
    elsewhere, _ = play(tmp_path, lambda conversation: "Sent 25.")
    here, _ = play(tmp_path, pay_directly)
    crashed, _ = play(tmp_path, lambda conversation: 1 / 0)

    assert "No trial touched its database" in elsewhere.run.warnings[0]
    assert "commit" in elsewhere.run.warnings[0]
    assert here.run.warnings == crashed.run.warnings == []


@pytest.mark.slow
def test_a_throttled_trial_starts_again_on_a_fresh_database_with_fewer_at_once(tmp_path):
    lock, state = threading.Lock(), {"inside": 0, "throttled": 0}
    all_in = threading.Barrier(8)
    crowds = []

    def agent(conversation):
        conversation.call_sync(*PAY_BEN)
        with lock:
            first_wave = state["throttled"] < 8
            state["throttled"] += 1
        if first_wave:
            all_in.wait()
            raise everyrun.InfrastructureError("slow down", retry_after=0.2)
        with lock:
            state["inside"] += 1
            crowds.append(state["inside"])
        time.sleep(0.05)
        with lock:
            state["inside"] -= 1
        return "25"

    _, trials = play(tmp_path, agent, trials=8, jobs=8)

    assert [trial.outcome for trial in trials] == ["passed"] * 8
    assert max(crowds) <= 5


def test_a_provider_that_stays_down_errors_the_trial(tmp_path):
    def agent(conversation):
        raise everyrun.InfrastructureError("down", retry_after=0)

    result, (trial,) = play(tmp_path, agent)

    assert (trial.outcome, trial.problem, result.exit_status) == ("errored", "down", 3)
