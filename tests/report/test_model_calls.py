import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import PAY_BEN, cli, write_suite

from everyrun.engine import load_run
from everyrun.report.views.model_calls import model_calls, stored_tools
from everyrun.store import Store

LOOK = calls(("get_wallet", {"wallet_id": 1}), ("no such tool", "{broken"), text="One moment.")


def calls_of(name="latest"):
    result = load_run(name)
    with Store(result.store) as store:
        return model_calls(result.run, result.trial("pay-ben", 0), stored_tools(store))


@pytest.mark.parametrize("model", ["compat/m@{}", "compat/m@{}/responses", "anthropic/m@{}"])
def test_the_built_in_agents_requests_are_those_that_the_provider_got(tmp_path, monkeypatch, model):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "not-a-real-key")
    with ScriptedServer(in_order(LOOK, calls(PAY_BEN), "I paid 25.00.")) as server:
        flags = "--model", model.format(server.url), "--temperature", 0.3, "-n", 1
        assert cli("run", write_suite(tmp_path / "bank"), *flags).status == 0

    found = calls_of()

    assert [call.request() for call in found] == server.requests
    assert [call.step for call in found] == [3, 6, 8]
    assert found[0].spending.endswith(" out")
    assert "Pay from one wallet" not in cli("export", "latest", "--format", "jsonl").out


@pytest.mark.slow
def test_a_fork_and_a_replay_show_only_the_calls_that_they_made(tmp_path):
    with ScriptedServer(in_order(LOOK, calls(PAY_BEN), "I paid 25.00.")) as server:
        flags = "--model", server.model, "-n", 1, "--label", "first"
        cli("run", write_suite(tmp_path / "bank"), *flags)
        cli("fork", "first", "pay-ben", 0, "--step", 8, "-n", 1)

    assert [(call.step, call.request()) for call in calls_of()] == [(8, server.requests[3])]
    assert cli("show", "first", "pay-ben", 0, "--request", 6).json == server.requests[1]
    assert "steps 3, 6, 8" in cli("show", "first", "pay-ben", 0, "--request", 4).err
    cli("replay", "first")
    assert calls_of() == []
