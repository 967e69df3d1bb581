"""The Django example, on real Django and the real OpenAI SDK. Only the model is scripted."""

import re
import runpy
import shlex
import threading
from http.server import ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path

import pytest
from support.suites import cli

import everyrun

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "django-shop"
GUIDE = ROOT / "docs" / "guides" / "test-a-django-application.md"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_url():
    handler = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["Handler"]
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture(autouse=True)
def in_the_example(tmp_path, monkeypatch):
    """With DATABASE_URL naming the developer's own database, which nothing may open."""
    monkeypatch.chdir(EXAMPLE)
    monkeypatch.setenv("EVERYRUN_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{tmp_path}/own.db")
    yield
    assert not (tmp_path / "own.db").exists()


def test_a_right_agent_passes_and_each_write_is_on_its_tools_step(model_url):
    agent = ["--agent", "agent.py:agent", "--model", f"compat/careful@{model_url}"]
    finished = cli("run", ".", *agent, "--user-model", "script", "-n", 1, "--sample", 1, "--json")

    assert (finished.status, finished.json["trials"]["passed"]) == (0, 7), finished.err
    steps = everyrun.load_run().trial("cancel-after-confirming", 0).steps
    assert [
        (before.tool_calls[0].name, {change.table for change in step.changes})
        for before, step in pairwise(steps)
        if step.changes
    ] == [("cancel_order", {"shop_order", "shop_product"})]


def test_under_60_lines_make_over_50_tasks_whose_mutants_are_caught():
    report = cli("check", ".", "--sample", 1, "--json").json

    assert len((EXAMPLE / "families.yaml").read_text(encoding="utf-8").splitlines()) < 60
    assert sum(family["members"] for family in report["sampled"].values()) == 52
    assert (report["findings"], report["unverified"], report["warnings"]) == ([], [], [])
    assert report["mutants"]["caught"] == report["mutants"]["tried"] > 20


def test_the_guide_finds_the_wrong_refund_and_the_repeated_one(model_url):
    page = GUIDE.read_text(encoding="utf-8").replace("http://127.0.0.1:8000/v1", model_url)
    commands = re.findall(r"^\$ everyrun (.*)\n((?:[^$`].*\n)*)", page, re.MULTILINE)

    assert [command.split()[0] for command, _ in commands[:3]] == ["run", "show", "diagnose"]
    for command, shown in commands:
        printed = " ".join(cli(*shlex.split(command)).out.split())
        for passage in shown.split("…"):
            assert " ".join(passage.split()) in printed, command
