"""The Django example, on real Django and the real OpenAI SDK. Only the model is scripted."""

import runpy
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest
from support.suites import cli

import everyrun

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "django-shop"

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model_url():
    handler = runpy.run_path(str(EXAMPLE / "scripted_model.py"))["Handler"]
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


@pytest.fixture
def play(model_url, tmp_path, monkeypatch):
    """Runs the shop's agent once on each task, with DATABASE_URL naming a database of our own."""
    own = tmp_path / "own.db"
    monkeypatch.setenv("DATABASE_URL", f"sqlite:///{own}")

    def run(model, *flags):
        monkeypatch.setenv("OPENAI_BASE_URL", model_url)
        monkeypatch.setenv("OPENAI_API_KEY", "scripted")
        monkeypatch.setenv("OPENAI_MODEL", model)
        agent = ["--agent", f"{EXAMPLE / 'agent.py'}:agent"]
        finished = cli("run", EXAMPLE, *agent, "-n", 1, "--json", *flags)
        assert (finished.status, own.exists()) == (0, False), finished.err
        return finished.json["trials"]

    return run


def test_an_agent_that_follows_its_prompt_passes_every_task(play):
    assert play("careful")["passed"] == 4


def test_a_refund_of_the_wrong_line_fails(play):
    assert play("careless", "--task", "refund-the-kettle")["failed"] == 1
    trial = everyrun.load_run().trial("refund-the-kettle", 0)
    assert "line_id: expected 2, got 1" in trial.problem
