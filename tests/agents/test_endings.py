"""However a trial ends, what the agent did is graded, and what broke around it is not."""

import asyncio
import functools
import sys

import pytest
from support.suites import cli, write_suite

import everyrun
from everyrun.sandbox import Environment


def play(tmp_path, agent, **options):
    return everyrun.run(write_suite(tmp_path), agent=agent, **{"trials": 1} | options)


async def exits_in_a_task_of_its_own(conversation):
    async def give_up():
        sys.exit(1)

    await asyncio.create_task(give_up())


async def fails_a_pytest_check(conversation):
    pytest.fail("not what I expected")


@pytest.mark.parametrize("agent", [exits_in_a_task_of_its_own, fails_a_pytest_check])
def test_whatever_an_async_agent_raises_is_a_crash(tmp_path, agent):
    result = play(tmp_path, agent, trials=2, trial_timeout=20)

    assert [(t.outcome, t.ended) for t in result.trials()] == [("failed", "crashed")] * 2


def test_an_agent_that_blocks_the_loop_and_runs_out_of_calls_gets_no_second_try(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("everyrun.agents.function.AgentLoop._blocked_seconds", lambda _: next(up))
    up, both_in = iter(range(0, 10**12, 1000)), asyncio.Barrier(2)

    async def agent(conversation):
        await both_in.wait()
        while True:
            await conversation.call("get_wallet", {"wallet_id": 1})

    result = play(tmp_path, agent, trials=2, max_calls=1)

    assert [(t.outcome, t.ended) for t in result.trials()] == [("failed", "call_limit")] * 2


def test_cost_that_is_reported_while_the_agent_is_being_stopped_counts(tmp_path, monkeypatch):
    monkeypatch.setattr("everyrun.agents.function._CLEANUP_SECONDS", 600)

    async def agent(conversation):
        try:
            while True:
                await conversation.call("get_wallet", {"wallet_id": 1})
        finally:
            conversation.record(usage={"input_tokens": 7, "output_tokens": 3, "cost": 0.5})

    assert play(tmp_path, agent, max_calls=1).summary.cost == 0.5


def test_an_attempt_that_stops_the_run_with_a_long_wait_keeps_its_cost(tmp_path):
    def agent(conversation):
        conversation.record(usage={"input_tokens": 7, "output_tokens": 3, "cost": 0.5})
        raise everyrun.InfrastructureError("come back tomorrow", retry_after=86400)

    result = play(tmp_path, agent)

    assert (result.exit_status, result.summary.cost) == (3, 0.5)


def test_an_mcp_endpoint_that_does_not_start_is_not_the_agents_crash(tmp_path, monkeypatch):
    async def start(*_):
        raise OSError("Too many open files")

    monkeypatch.setattr("uvicorn.Server.startup", start)
    (trial,) = play(tmp_path, lambda conversation: conversation.mcp_url).trials()

    assert (trial.outcome, trial.problem) == ("errored", "OSError: Too many open files")


def test_a_verdict_survives_a_sandbox_that_breaks_while_it_is_removed(tmp_path, monkeypatch):
    really_destroy = Environment._destroy
    played = []

    async def destroy(*arguments):
        await really_destroy(*arguments)
        if played:
            raise OSError("it is gone")

    monkeypatch.setattr(Environment, "_destroy", destroy)
    (trial,) = play(tmp_path, played.append).trials()

    assert (trial.outcome, trial.failure_kind) == ("failed", "no_write")


class Throttled:
    def __init__(self, *_):
        pass

    def __call__(self, conversation):
        raise everyrun.InfrastructureError("down", retry_after=0)


@pytest.mark.parametrize(
    "agent",
    [
        Throttled(),
        functools.wraps(fails_a_pytest_check)(functools.partial(Throttled())),
        functools.partial(fails_a_pytest_check),
    ],
    ids=["object", "wrapper", "partial"],
)
def test_resume_never_plays_another_function_in_place_of_one_that_has_no_name(tmp_path, agent):
    play(tmp_path, agent)
    resumed = cli("resume", "latest")

    assert (resumed.status, "top level of a file" in resumed.err) == (2, True)
