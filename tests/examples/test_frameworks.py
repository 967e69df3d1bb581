"""The example agents, each on its real framework. Only the model is scripted."""

import json
import os
import subprocess
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pytest
from support.scripted import CUT, Raw, ScriptedServer, calls, error, in_order
from support.suites import Output, cli
from support.tiers import not_installed

import everyrun

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples" / "agents"
MODEL = "gpt-4o-mini"
INPUT_PRICE, OUTPUT_PRICE = 0.15e-6, 0.6e-6
QUIET = {
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "true",
    "OTEL_SDK_DISABLED": "true",
    "FASTMCP_CHECK_FOR_UPDATES": "off",
    "PYDANTIC_AI_NO_BANNER": "1",
}

# What must have been built; whether everyrun runs from it; and the flags that name the agent.
AGENTS = {
    "pydantic-ai": (".venv-agents", True, ["--agent", "pydantic-ai/agent.py:agent"]),
    "openai-agents": (".venv-agents", True, ["--agent", "openai-agents/agent.py:agent"]),
    "langgraph": (".venv-langgraph", False, ["--agent", "langgraph/agent.py:agent"]),
    "node": ("examples/agents/node/node_modules", False, ["--agent", "cmd:node node/agent.mjs"]),
}

TAKEN = ("book_room", {"room": "Birch", "hour": 10, "employee": "Mei"})
FREE = ("book_room", {"room": "Birch", "hour": 15, "employee": "Mei"})
CONVERSATION = [
    calls(("list_bookings", {})),
    "At what time?",
    calls(TAKEN, text="One moment."),
    calls(FREE),
    "Birch is yours at 3 pm.\n",
]


@pytest.fixture
def example_environment(name):
    """The folder that .ci/examples builds for the agent that the test names."""
    folder = AGENTS[name][0]
    if not (ROOT / folder / ".stamp").exists():
        not_installed(f"{folder} is not built: run .ci/examples")
    return ROOT / folder


def play(name, environment, server, *more, apart=False):
    """One trial of a task of two turns."""
    _, hosts_everyrun, flags = AGENTS[name]
    arguments = ["run", "rooms", "--task", "book-*", "-n", "1", "--json", *flags, *more]
    provider = {"OPENAI_MODEL": MODEL, "OPENAI_BASE_URL": server.url, "OPENAI_API_KEY": "scripted"}
    with chdir(EXAMPLES), patch.dict(os.environ, QUIET | provider):
        if name == "node":
            return cli(*arguments)
        if apart or not hosts_everyrun:
            return cli(*arguments, "--python", environment)
        argv = [environment / "bin" / "python", "-m", "everyrun", *arguments]
        finished = subprocess.run(argv, capture_output=True, text=True, check=False)
        return Output(finished.returncode, finished.stdout, finished.stderr)


def final(status, **fields):
    """An error that the SDK does not retry by itself."""
    return error(status, headers={"x-should-retry": "false", "retry-after": "0"}, **fields)


def assert_played_well(finished, server):
    assert finished.status == 0, finished.out + finished.err
    trial = everyrun.load_run().trial("book-after-asking", 0)
    assert trial.outcome == "passed", trial.error or trial.problem
    assert [(step.role, step.text.strip()[:12], len(step.tool_calls)) for step in trial.steps] == [
        ("system", "You book mee", 0),
        ("user", "Book Birch f", 0),
        ("assistant", "", 1),
        ("tool", trial.steps[3].text[:12], 0),
        ("assistant", "At what time", 0),
        ("user", "At 3 pm.", 0),
        ("assistant", "One moment.", 1),
        ("tool", "Error: Birch", 0),
        ("assistant", "", 1),
        ("tool", "booked", 0),
        ("assistant", "Birch is you", 0),
    ]
    usage = trial.usage["agent"]
    assert (usage.input_tokens, usage.output_tokens) == (500, 50)
    assert usage.cost == pytest.approx(500 * INPUT_PRICE + 50 * OUTPUT_PRICE)
    last_request = json.dumps(server.requests[-1])
    for remembered in (
        "meeting rooms",
        "Book Birch for me",
        "Omar",
        "At what time?",
        "is taken at",
    ):
        assert last_request.count(remembered) == 1, remembered


@pytest.mark.parametrize("name", AGENTS)
def test_outages_are_restarts_and_the_history_and_tokens_are_recorded_once(
    name, example_environment
):
    # The first attempt gets as far as writing, which a restart on the same database would trip on.
    # It asks first, since a write before the answer would fail the trial, outage or not.
    outages = ["At what time?", calls(FREE), final(429), final(503), CUT, CUT, CUT]
    if name == "pydantic-ai":  # It has an error of its own for a reply with no choices.
        outages.append(Raw({"id": "x", "object": "chat.completion", "created": 1, "model": MODEL}))
    with ScriptedServer(in_order(*outages, *CONVERSATION)) as server:
        finished = play(name, example_environment, server)
    assert_played_well(finished, server)
    assert len(server.requests) == len(outages) + len(CONVERSATION)


@pytest.mark.parametrize("name", AGENTS)
def test_through_the_gateway_an_outage_costs_one_call_and_nothing_is_recorded_twice(
    name, example_environment
):
    with ScriptedServer(
        in_order(*CONVERSATION[:3], error(429), error(503), *CONVERSATION[3:])
    ) as server:
        finished = play(name, example_environment, server, "--gateway", apart=True)
    assert_played_well(finished, server)
    trial = everyrun.load_run().trial("book-after-asking", 0)
    assert (trial.restarts, [call.step for call in trial.model_calls]) == (0, [3, 5, 7, 9, 11])


@pytest.mark.parametrize("name", ["pydantic-ai", "openai-agents"])
def test_a_frameworks_objects_are_read_from_another_process_too(name, example_environment):
    with ScriptedServer(in_order(*CONVERSATION)) as server:
        finished = play(name, example_environment, server, apart=True)
    assert_played_well(finished, server)


@pytest.mark.parametrize("name", AGENTS)
def test_a_refused_key_stops_the_run(name, example_environment):
    with ScriptedServer(in_order(final(401, message="Incorrect API key"))) as server:
        finished = play(name, example_environment, server)
    assert (finished.status, len(server.requests)) == (2, 1)
    assert "Incorrect API key" in finished.err


@pytest.mark.parametrize("name", ["langgraph"])
def test_langgraphs_environment_has_the_old_mcp_and_no_everyrun(example_environment):
    installed = [path.name for path in example_environment.glob("lib/*/*/*.dist-info")]
    assert any(name.startswith("mcp-1.") for name in installed)
    assert not any(name.startswith("everyrun") for name in installed)


@pytest.mark.slow
def test_the_suite_passes_its_own_check():
    checked = cli("check", EXAMPLES / "rooms", "--json")
    assert (checked.status, checked.json["reference_passed"]) == (0, 3)
