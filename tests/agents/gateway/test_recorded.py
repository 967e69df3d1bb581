"""Replays and forks of an agent that has its own tools."""

import json
from pathlib import Path

import pytest
from support.own_agents import LOOK, PAID, SEND, chat
from support.recordings import differences, edit, exported, made
from support.scripted import Raw, ScriptedServer, calls, in_order
from support.suites import cli, write_suite

import everyrun

pytestmark = pytest.mark.slow

AGENT = """
    import sys, time, uuid
    sys.path.insert(0, {tests!r})
    from support import own_agents

    def agent(conversation):
        own_agents.SYSTEM = f"Be brief. Session {{uuid.uuid4()}}, at {{time.strftime('%F %T')}}."
        return own_agents.{call}
"""
TOO_LITTLE = ("send", SEND[1] | {"cents": 25})
CALLS = "chat(conversation, True)", "responses(conversation, True)", "messages(conversation, True)"


@pytest.fixture
def record(bank):
    """Records a trial that looks, pays too little at step 5, and says so."""

    def run(call="chat(conversation)"):
        code = AGENT.format(tests=str(Path(__file__).parents[2]), call=call)
        write_suite(bank.folder, tasks_yaml=PAID, agent_py=code)
        agent = f"{bank.folder}/agent.py:agent"
        run = made("run", bank.folder, "--agent", agent, "--gateway", "-n", 1)["run"]
        server.respond, server.requests[:] = in_order("Sent."), []
        return run, server

    with ScriptedServer(in_order(calls(LOOK), calls(TOO_LITTLE), "Sent.")) as server:
        bank.use(server)
        yield run


@pytest.mark.parametrize("call", CALLS)
def test_the_agents_code_runs_on_recorded_streams_and_a_reply_can_be_replaced(record, call):
    run, server = record(call)

    again = made("replay", run)
    assert again["replay"] == {"trials": 1, "same_verdict": 1, "diverged": 0}
    assert (again["cost"], server.requests) == (0, [])
    assert exported()[0]["changes"] == exported(run)[0]["changes"]

    line = json.dumps(dict([SEND]))
    forks = made("fork", run, "pay-ben", 0, "--step", 5, "-n", 1, "--replace", line)
    assert (forks["trials"]["passed"], len(server.requests)) == (1, 1)


def test_another_prompt_ends_a_replay_unscored_and_is_what_a_fork_tries(record, bank, monkeypatch):
    run, server = record()
    edit(bank.folder / "agent.py", "Be brief", "Be exact")
    server.respond = in_order(calls(SEND), "Sent.")

    with monkeypatch.context() as patch:
        patch.delenv("OPENAI_API_KEY")
        again = made("replay", run, status=3)
    assert (again["replay"]["diverged"], again["trials"]["errored"], server.requests) == (1, 1, [])
    assert 'now "Be exact' in differences(exported()[0])[0][1]

    forks = made("fork", run, "pay-ben", 0, "--step", 5, "-n", 1)
    assert (forks["trials"]["passed"], forks["usage"]["agent"]["calls"]) == (1, 2)


def test_other_data_is_marked_in_a_replay_and_refused_in_a_fork(record, bank):
    run, server = record()
    edit(bank.folder / "schema.sql", "90000", "80000")

    made("replay", run)
    (trial,) = exported()
    refused = cli("fork", run, "pay-ben", 0, "--step", 7)

    assert (differences(trial)[0][0], trial["outcome"]) == (4, "failed")
    assert (refused.status, "other rows" in refused.err, server.requests) == (2, True, [])


def test_a_function_is_given_again_from_python_and_meets_the_same_fault(bank):
    def agent(conversation):
        return chat(conversation)

    def retries(body):
        return "Sent." if body["messages"][-1]["content"] == "sent" else calls(SEND)

    with ScriptedServer(retries) as server:
        first = bank.run(agent, server, faults="lost_reply")
        server.respond = in_order("It may have been sent.")
        forks = everyrun.fork(
            first, "pay-ben", 0, variant="lost_reply", step=5, agent=agent, trials=2
        )
    again = everyrun.replay(first, agent=agent)

    assert (first.summary.trials.failed, forks.summary.trials.passed) == (1, 2)
    assert again.to_json()["replay"] == {"trials": 2, "same_verdict": 2, "diverged": 0}


@pytest.mark.parametrize(("size", "status"), [(1536, 0), (100_000, 3)])
def test_embeddings_are_replayed_unless_they_were_too_many_to_keep(bank, size, status):
    code = """
        import openai

        def agent(conversation):
            with openai.OpenAI() as client:
                found = client.embeddings.create(model="text-embedding-3-small", input="Ben")
                asked = [{"role": "user", "content": str(sum(found.data[0].embedding))}]
                client.chat.completions.create(model="gpt-5-mini", messages=asked)
            return "Sent."
    """
    write_suite(bank.folder, tasks_yaml=PAID, agent_py=code)
    agent = f"{bank.folder}/agent.py:agent"
    vectors = Raw({"object": "list", "data": [{"embedding": [0.5] * size}]})
    with ScriptedServer(in_order(vectors, "Sent.")) as server:
        bank.use(server)
        run = made("run", bank.folder, "--agent", agent, "--gateway", "-n", 1)["run"]

        again = made("replay", run, "--agent", agent, status=status)

    assert (again["replay"]["diverged"], len(server.requests)) == (bool(status), 2)
