"""A server's tools reach any agent under names that providers accept, and are run as themselves."""

import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import write_suite

import everyrun

SERVER = """
    import json, sys

    hidden = {"name": "refresh", "_meta": {"ui": {"visibility": ["app"]}}}
    for request in map(json.loads, sys.stdin):
        said = f"ran {request.get('params', {}).get('name')}"
        content = [{"type": "text", "text": said}]
        result = {"tools": [{"name": "bank.ping"}, hidden], "content": content}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
"""
SUITE = """
    tools: [{command: [python, server.py]}]
    tasks: [{id: t, request: Ping., expect: {calls: [bank.ping]}}]
"""


@pytest.fixture
def suite(tmp_path):
    return write_suite(tmp_path, suite_yaml=SUITE, server_py=SERVER)


def assert_ran_the_real_tool(result):
    trial = next(result.trials())
    assert [step.body for step in trial.steps[1:]] == ["bank.ping({})", "ran bank.ping", "Done."]
    assert trial.outcome == "passed"


def test_a_model_calls_the_offered_name(suite):
    with ScriptedServer(in_order(calls(("bank_ping", {})), "Done.")) as server:
        assert_ran_the_real_tool(everyrun.run(suite, model=server.model, trials=1))
    assert [tool["function"]["name"] for tool in server.requests[0]["tools"]] == ["bank_ping"]
    assert "'bank.ping'" not in str(server.requests)


@pytest.mark.parametrize("name", ["bank_ping", "bank.ping"])
def test_a_users_agent_calls_either_name_and_reports_its_history(suite, name):
    def agent(conversation):
        conversation.call_sync(name, {})
        (tool,), (call,) = conversation.tools, conversation.messages[1]["tool_calls"]
        assert tool["function"]["name"] == call["function"]["name"] == "bank_ping"
        conversation.record(conversation.messages)
        return "Done."

    assert_ran_the_real_tool(everyrun.run(suite, agent=agent, trials=1))
