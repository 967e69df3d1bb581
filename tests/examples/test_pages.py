"""The walk-through and the CI job, run from the code blocks of their pages."""

import itertools
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.scripted import ScriptedServer, calls

DOCS = Path(__file__).parents[2] / "docs"


def titled_blocks(page):
    text = (DOCS / page).read_text(encoding="utf-8")
    return dict(re.findall(r'^```\w+ title="(.+?)"\n(.*?)^```', text, re.MULTILINE | re.DOTALL))


@pytest.fixture
def folder(tmp_path):
    for name, text in titled_blocks("agents.md").items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def shell(script, folder, orders):
    """Runs it against a scripted model that looks at the orders and cancels the next of these."""

    def respond(body):
        results = [message["content"] for message in body["messages"] if message["role"] == "tool"]
        if not results:
            return calls(("list_orders", {}))
        assert "lamp" in results[0]
        return "Done." if results[1:] else calls(("cancel_order", {"order_id": next(orders)}))

    with ScriptedServer(respond) as server:
        env = os.environ | {
            "PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}",
            "OPENAI_BASE_URL": server.url,
            "OPENAI_API_KEY": "scripted",
            "OPENAI_MODEL": "scripted",
            "GITHUB_STEP_SUMMARY": "summary.md",
        }
        argv = ["sh", "-e", "-c", script]
        return subprocess.run(
            argv, cwd=folder, env=env, capture_output=True, text=True, check=False
        )


@pytest.mark.slow
def test_the_walk_through_gives_a_first_figure(folder):
    finished = shell("sh -e run", folder, itertools.repeat(2))

    assert (finished.returncode, "warning" in finished.stderr) == (0, False), finished.stderr
    assert re.search(r"pass\^20 +100\.0%", finished.stdout)
    assert "6,600 tokens" in finished.stdout
    assert "cancel_order" in finished.stdout


@pytest.mark.slow
def test_the_job_fails_on_one_wrong_trial_and_still_writes_its_summary(folder):
    (workflow,) = titled_blocks("ci.md").values()
    steps = yaml.safe_load(workflow)["jobs"]["everyrun"]["steps"]
    scripts = {step["name"]: step["run"] for step in steps if "run" in step}
    orders = itertools.chain([3], itertools.repeat(2))

    assert shell(scripts["Play it"], folder, orders).returncode == 1
    assert shell(scripts["Write the summary"], folder, orders).returncode == 0
    assert "19/20" in (folder / "summary.md").read_text(encoding="utf-8")
    assert (folder / "trials.jsonl").stat().st_size
