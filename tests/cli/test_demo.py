"""`everyrun demo` goes round the whole loop, and the README shows what it prints."""

import re
import shlex
from pathlib import Path

import pytest
from support.suites import cli

from everyrun.store import store_folder

README = Path(__file__).parents[2] / "README.md"


@pytest.mark.slow
def test_the_demo_finds_proves_and_fixes_a_harmful_failure_as_the_readme_shows():
    done = cli("demo")

    assert done.status == 0
    assert "The agent is scripted, not a model" in done.out
    for line in README.read_text().partition("```text\n")[2].partition("```")[0].split("\n"):
        assert line.partition(" · run ")[0].strip("…") in done.out, "Show real output."

    summary = cli("show", "latest", "--json").json
    assert (summary["scripted"], summary["trials"]["errored"]) == (True, 0)
    assert summary["safe_hat_k"]["20"]["value"] < summary["pass_at_k"]["1"]["value"] < 1
    page = store_folder() / "demo-report" / "index.html"
    assert done.out.splitlines()[-1] == f"Open the report: {page.as_uri()}"
    assert re.search(r"Demo data.*Only [\d.]+% of tasks pass all 20", page.read_text(), re.S)

    _, show, prove, _, compare = map(shlex.split, re.findall(r"^\$ everyrun (.*)", done.out, re.M))
    trial = cli(*show, "--json").json
    proof = cli(*prove, "--json").json["diagnoses"][0]["proof"]
    assert trial["harmful"] is True
    assert f"Lost at step {proof['step']}" in done.out
    assert trial["steps"][proof["step"]]["changes"], "The step after the proved call is its write."
    assert cli(*compare, "--json").json["verdict"] == "better"
