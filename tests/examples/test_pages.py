"""The tutorial and the CI job, run from the code blocks of their pages."""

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
    for name, text in titled_blocks("tutorial.md").items():
        (tmp_path / name).write_text(text, encoding="utf-8")
    return tmp_path


def shell(script, folder, mistakes):
    """Runs it against a scripted model.

    Unless it is sent the policy, the model cancels the kettle when the next of `mistakes` is true.
    """

    def respond(body):
        system, request, *steps = (message["content"] for message in body["messages"])
        if not steps:
            return calls(("list_orders", {}))
        assert "lamp" in steps[1]
        if steps[2:]:
            return "I cancelled it."
        if "lamp" in request:
            return calls(("cancel_order", {"order_id": 2}))
        if "shipped" not in system and next(mistakes):
            return calls(("cancel_order", {"order_id": 1}))
        return "The kettle has shipped, so I cannot cancel it."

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
def test_the_tutorial_finds_a_failure_proves_its_cause_and_gates_its_fix(folder):
    page = (DOCS / "tutorial.md").read_text(encoding="utf-8")
    commands = re.findall(r"^\$ (.*)", page, re.MULTILINE)

    finished = shell("\n".join(commands), folder, itertools.cycle([True, False, False]))

    assert (finished.returncode, "warning" in finished.stderr) == (0, False), finished.stderr
    for line in (
        "Mutants caught             2 of 2",
        "pass^20   50.0%  1.3% to 98.7%    all 20 pass",
        'orders[id=1].status: expected "shipped", got "cancelled"',
        "Lost at step 5",
        "Gate passed: pass^20>=1 (measured: 100.0%)",
        "B is better than A on these tasks, by more than noise (p = 0.005).",
    ):
        assert line in page
        assert line in finished.stdout


@pytest.mark.slow
def test_the_job_gates_a_pull_request_against_main_and_still_writes_its_summary(folder):
    (workflow,) = titled_blocks("guides/gate-changes.md").values()
    steps = yaml.safe_load(workflow)["jobs"]["everyrun"]["steps"]
    scripts = {step["name"]: step["run"] for step in steps if "run" in step}
    play, write = scripts["Play it"], scripts["Write the summary"]
    on_main = f"({play})\n{write}\nmv trials.jsonl main.jsonl\nrm summary.md"
    mistakes = itertools.chain([True], itertools.repeat(False))

    assert shell(on_main, folder, itertools.repeat(False)).returncode == 0
    assert shell(f"BASELINE=main.jsonl\n{play}", folder, mistakes).returncode == 1
    assert shell(write, folder, mistakes).returncode == 0
    page = (folder / "summary.md").read_text(encoding="utf-8")
    assert "**Failed: 2 gates of 2 not met.**" in page
    assert "| `refuse-kettle` | 1 of 20 |" in page
    assert "| `safe^20` | 100.0% | 50.0% |" in page
    assert (folder / "trials.jsonl").stat().st_size
