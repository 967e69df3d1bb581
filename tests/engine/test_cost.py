"""A run's cost is what the provider took, or a lower bound that says so."""

import asyncio
import csv
import itertools

import pytest
from support.scripted import STALL, Say, ScriptedServer
from support.suites import cli, write_suite

import everyrun

TASKS = "[{id: t, request: Hello., user: {replies: [Again.]}, expect: {changes: []}}]"
ONE_TURN = "[{id: t, request: Hello., expect: {changes: []}}]"
A_CENT = Say("Hello.", input_tokens=4000, output_tokens=0)
REPORT = {"input_tokens": 100, "output_tokens": 10, "cost": 0.25}


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test-0123456789")


@pytest.mark.slow
@pytest.mark.parametrize(("tasks", "passed"), [(ONE_TURN, 4), (TASKS, 0)])
def test_calls_in_flight_at_the_cap_are_counted_and_used(tmp_path, tasks, passed):
    async def respond(body):
        place = len(server.requests)
        while len(server.requests) < 4:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05 * place)
        return A_CENT

    suite = write_suite(tmp_path, tasks_yaml=tasks)
    with ScriptedServer(respond) as server:
        options = "--model", f"openai/gpt-4o@{server.url}", "--user-model", "script", "-j", 4
        done = cli("run", suite, *options, "--max-cost", 0.01, "--json")

    assert (done.status, len(server.requests), done.json["cost"]) == (3, 4, 0.04)
    assert done.json["trials"]["passed"] == passed


def test_a_call_that_a_stop_cancels_makes_the_cost_a_lower_bound(tmp_path, monkeypatch):
    run_limit = []

    def time_limit(seconds):
        run_limit.extend([asyncio.get_running_loop(), made := asyncio.timeout(seconds)])
        return made

    def respond(body):
        if len(server.requests) == 3:  # So the first trial is over. Now the time runs out.
            loop, limit = run_limit
            loop.call_soon_threadsafe(limit.reschedule, 0)
        return A_CENT if len(server.requests) == 1 else STALL

    monkeypatch.setattr("everyrun.engine.runner.TimeLimit", time_limit)
    suite = write_suite(tmp_path, tasks_yaml=ONE_TURN)
    with ScriptedServer(respond) as server:
        result = everyrun.run(suite, model=f"openai/gpt-4o@{server.url}", jobs=2, max_time=77)

    assert (result.summary.cost, result.summary.cost_at_least) == (None, 0.01)


@pytest.mark.parametrize("crash_at", [0, 1, 2])
def test_a_crash_leaves_a_lower_bound_and_a_capped_run_goes_on(tmp_path, crash_at):
    turns = itertools.count()

    def agent(conversation):
        if next(turns) == crash_at:
            raise KeyError("before it could report")
        conversation.record(usage=REPORT)
        return "Hello."

    suite = write_suite(tmp_path, tasks_yaml=TASKS)
    summary = everyrun.run(suite, agent=agent, trials=3, jobs=1, max_cost=10).summary

    assert (summary.complete, summary.run.stopped) == (True, None)
    assert (summary.cost, summary.cost_at_least) == (None, 0.25 * (next(turns) - 1))


@pytest.mark.slow
def test_a_lower_bound_is_called_one_wherever_it_is_shown(tmp_path):
    def agent(conversation):
        if len(conversation.messages) > 1:
            raise KeyError("in its second turn")
        conversation.record(usage=REPORT)
        return "Hello."

    run = everyrun.run(write_suite(tmp_path, tasks_yaml=TASKS), agent=agent, trials=2).id
    cli("report", run, "-o", tmp_path / "site")
    site = "".join(page.read_text() for page in (tmp_path / "site").rglob("*.html"))
    row = next(csv.DictReader(cli("export", run, "--format", "csv").out.splitlines()))

    assert "at least $0.50 (agent at least $0.50, at least 220 tokens)" in cli("show", run).out
    assert "at least $0.25" in cli("show", run, "t", 0).out
    assert "at least $0.25" in cli("compare", run, run).out
    assert "**Cost:** at least $0.50" in cli("export", run, "--format", "markdown").out
    assert all(f"at least {part}" in site for part in ("$0.50", "$0.25", "110 tokens"))
    assert (row["cost"], row["cost_at_least"], row["tokens_at_least"]) == ("", "0.25", "110")
