"""How each kind of agent finds the gateway, where its calls go, and who has the key."""

import json
import subprocess
import sys
import urllib.request

import pytest
from support.own_agents import KEY, MODEL, SEND, chat, messages, run_tool
from support.scripted import ScriptedServer, calls, error, in_order
from support.suites import cli, write_suite

import everyrun
from everyrun.records import InputError, Refused

pytestmark = pytest.mark.slow

AGENT = """
import json, os, sys, urllib.request

def ask(url):
    body = json.dumps({"model": "gpt-4o-mini", "messages": [{"role": "user", "content": "Hi"}]})
    with urllib.request.urlopen(f"{url}/chat/completions", body.encode()) as reply:
        return json.load(reply)["choices"][0]["message"]["content"]

URL = os.environ["OPENAI_BASE_URL"]  # As a client that is made on import reads it.

def agent(conversation):
    assert URL == os.environ["ANTHROPIC_BASE_URL"] == os.environ["EVERYRUN_MODEL_URL"]
    seen = json.dumps(dict(os.environ))
    if conversation and os.path.exists(".env"):
        seen += open(".env").read()
    return f"{ask(URL)} {os.environ['OPENAI_API_KEY']} {'sk-real' in seen}"

if __name__ == "__main__":
    print(agent(None))
"""
KINDS = ["own.py:agent", f"cmd:{sys.executable} own.py"]
WITHOUT_THE_KEY = "Hello. everyrun-gateway False"


@pytest.fixture
def server(tmp_path):
    (tmp_path / "own.py").write_text(AGENT)
    with ScriptedServer(in_order("Hello.")) as running:
        yield running


@pytest.mark.parametrize("agent", KINDS, ids=["file", "command"])
def test_a_process_finds_the_gateway_in_its_environment_and_no_key(
    bank, server, agent, monkeypatch
):
    monkeypatch.setenv("MY_LLM", f"key={KEY}")
    monkeypatch.setenv("GROQ_API_KEY", "sk-real-of-another-provider")
    assert bank.trial(agent, server).steps[-1].text == WITHOUT_THE_KEY
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize("agent", KINDS, ids=["file", "command"])
def test_the_key_and_address_in_a_dotenv_are_the_gateways_alone(bank, server, agent, tmp_path):
    (tmp_path / "own.py").write_text(AGENT if "cmd:" not in agent else AGENT.replace('.env"', '"'))
    (tmp_path / ".env").write_text(
        f'OPENAI_API_KEY="{KEY}"\r\nexport OPENAI_BASE_URL={server.url}\n'
    )
    result = everyrun.run(write_suite(bank.folder), agent=agent, gateway=True, trials=1)
    assert result.trial("pay-ben", 0).steps[-1].text == WITHOUT_THE_KEY
    assert server.headers[0]["authorization"] == f"Bearer {KEY}"


def test_a_command_that_would_prefer_its_dotenv_is_refused(bank, server, tmp_path):
    (tmp_path / ".env").write_text(f"OPENAI_API_KEY={KEY}\n")
    (tmp_path / "settings.py").write_text("load_dotenv(override=True)")
    with pytest.raises(InputError, match=r"\.env:1: .* would get OPENAI_API_KEY from it"):
        bank.run(KINDS[1], server)


def test_a_service_finds_the_gateway_in_a_header(bank, server):
    def service(body):
        url = f"{agent.headers[-1]['X-Everyrun-Model-Url']}/chat/completions"
        asked = json.dumps({"model": MODEL, "messages": body["messages"]}).encode()
        with urllib.request.urlopen(url, asked) as reply:
            return json.load(reply)["choices"][0]["message"]["content"]

    with ScriptedServer(service) as agent:
        trial = bank.trial(agent.url, server)
    assert (trial.steps[-1].text, len(trial.model_calls), trial.usage["agent"].tokens) == (
        "Hello.",
        1,
        110,
    )


@pytest.mark.parametrize("agent", [chat, messages])
def test_with_a_model_every_call_goes_to_it(bank, server, agent):
    with ScriptedServer(in_order(calls(SEND), "Done.")) as chosen:
        result = bank.run(lambda c: agent(c), server, model=chosen.model, gateway=False)
    assert (result.summary.pass_at_k[1].value, server.requests) == (1, [])
    assert [request["model"] for request in chosen.requests] == ["scripted"] * 2
    assert KEY not in str(chosen.headers)
    assert result.run.models["agent"]["versions"] == ["scripted"]


@pytest.mark.parametrize(("agent", "provider"), [(chat, "anthropic"), (messages, "openai")])
def test_a_protocol_that_the_model_does_not_speak_is_refused(bank, server, agent, provider):
    with pytest.raises(Refused, match="Choose a model that speaks"):
        bank.run(agent, server, model=f"{provider}/other")
    assert server.requests == []


def test_a_protocol_that_the_server_turns_out_not_to_have_is_refused(bank):
    with ScriptedServer(in_order(error(404, "Not Found"))) as server, pytest.raises(Refused) as no:
        bank.run(messages, server, model=server.model)
    assert "choose a model that speaks anthropic-messages" in str(no.value)


def test_an_agent_that_made_no_call_is_told_so_and_does_not_stand_for_the_model(bank, server):
    def agent(conversation):
        return run_tool(conversation, *SEND)

    assert bank.trial(agent, server).usage["agent"].tokens is None
    assert "In 1 trial, the agent made no call through" in " ".join(
        cli("show", "latest").out.split()
    )
    with pytest.raises(Refused, match="did not test --model: the agent made no call"):
        bank.run(agent, server, model=server.model)


def test_an_agent_that_only_lists_the_models_does_not_stand_for_the_model(bank, server):
    def agent(conversation):
        urllib.request.urlopen(f"{conversation.model_url}/models").close()
        return run_tool(conversation, *SEND)

    server.models = ["scripted"]
    with pytest.raises(Refused, match="did not test --model"):
        bank.run(agent, server, model=server.model)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"agent": "noop", "gateway": True}, "noop is a script, and calls no model"),
        ({"model": "ollama/x", "gateway": True}, "Add --agent"),
        ({"agent": chat, "model": "ollama/x", "temperature": 1}, "writes its own requests"),
        ({"agent": chat}, "asks for model_url. Add --gateway"),
        ({"agent": chat, "model": "ollama/x", "max_cost": 1}, "its price is not known"),
    ],
)
def test_options_that_cannot_work_are_refused(bank, options, message):
    with pytest.raises((InputError, Refused), match=message):
        everyrun.run(write_suite(bank.folder), trials=1, **options)


def test_a_resumed_run_goes_through_the_gateway_too(bank, server):
    server.respond = in_order(*[error(503)] * 12, "Hello.")
    assert bank.trial(KINDS[0], server).outcome == "errored"
    assert cli("resume", "latest").status == 0
    trial = everyrun.load_run().trial("pay-ben", 0)
    assert trial.steps[-1].text == WITHOUT_THE_KEY
    assert (
        trial.attempts[0].model_calls[0].request
        == trial.model_calls[0].request
        == server.requests[0]
    )


def test_worker_processes_have_gateways_of_their_own(bank, server):
    result = bank.run(KINDS[0], server, processes=2, trials=2, jobs=2, max_cost=1)
    assert [trial.steps[-1].text for trial in result.trials()] == [WITHOUT_THE_KEY] * 2
    assert [trial.model_calls[0].request for trial in result.trials()] == server.requests
    assert result.run.models["agent"]["versions"] == [MODEL]


def test_pytest_takes_the_option(bank, server):
    bank.use(server)
    write_suite(bank.folder)
    flags = ["--everyrun-agent", KINDS[0], "--everyrun-gateway", "--everyrun-trials", "1"]
    subprocess.run(
        [sys.executable, "-m", "pytest", "bank", *flags], capture_output=True, check=False
    )
    assert everyrun.load_run().trial("pay-ben", 0).steps[-1].text == WITHOUT_THE_KEY


def test_each_run_of_a_matrix_sends_its_calls_to_its_own_model(bank, server):
    bank.use(server)
    models = [flag for name in "ab" for flag in ("--model", f"compat/{name}@{server.url}")]
    finished = cli("run", write_suite(bank.folder), "--agent", KINDS[0], *models, "-n", 2, "--json")
    assert [
        everyrun.load_run(each["run"]).run.models["agent"]["versions"]
        for each in finished.json["runs"]
    ] == [["a"], ["b"]]
    assert sorted(request["model"] for request in server.requests) == ["a", "a", "b", "b"]
