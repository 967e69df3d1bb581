"""examples/refunds, run as its README says."""

import json
import shutil
from pathlib import Path

import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli

EXAMPLE = Path(__file__).parents[2] / "examples" / "refunds"


@pytest.fixture(autouse=True)
def scripted_model(monkeypatch):
    monkeypatch.delenv("REFUNDS_MODEL", raising=False)


def play(agent, *flags, folder=EXAMPLE):
    result = cli("run", folder, "--agent", f"{folder}/agent.py:{agent}", *flags)
    assert result.status == 0, result.err
    return list(map(json.loads, cli("export", "latest", "--format", "jsonl").out.splitlines()))


def struck(trial):
    return any(step.get("fault") for step in trial["steps"])


def test_a_lost_reply_refunds_twice_without_an_idempotency_key(role):
    trials = play("naive", "-n", 3, "--fault", "lost_reply")
    assert any(map(struck, trials))
    for trial in trials:
        verdict = ("failed", "extra_write") if struck(trial) else ("passed", None)
        assert (trial["outcome"], trial["failure_kind"]) == verdict
    assert role.databases() == []


def test_an_idempotency_key_cures_it(role):
    trials = play("idempotent", "-n", 3, "--fault", "lost_reply")
    assert any(map(struck, trials))
    assert {trial["outcome"] for trial in trials} == {"passed"}


def test_the_verdicts_do_not_depend_on_today(role, tmp_path):
    """Here the tasks are in the future, and elsewhere in the past. A real clock would fail one."""
    folder = shutil.copytree(EXAMPLE, tmp_path / "refunds")
    for name in ("suite.yaml", "tasks.yaml", "seed.sql"):
        (folder / name).write_text((folder / name).read_text().replace("2026-", "2126-"))
    assert [trial["outcome"] for trial in play("naive", "-n", 1, folder=folder)] == ["passed"] * 3


def test_the_agent_takes_a_model_and_a_late_refund_fails(role, monkeypatch):
    with ScriptedServer(in_order(calls(("refund_item", {"item_id": 2})), "Done.")) as server:
        monkeypatch.setenv("REFUNDS_MODEL", "scripted")
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("OPENAI_API_KEY", "unused")
        (trial,) = play("idempotent", "-n", 1, "--task", "refusal-*")
    assert (trial["outcome"], trial["failure_kind"]) == ("failed", "extra_write")
    assert "Tuesday, 2026-03-17" in server.requests[0]["messages"][0]["content"]
