import csv
import io
import json
from xml.etree import ElementTree

import pytest
from support.suites import cli, write_suite

import everyrun
from everyrun.engine import Progress
from everyrun.records import Planned, Run, RunOptions, Trial, Usage
from everyrun.report.exports import EXPORTS
from everyrun.report.formatting import cost, percent
from everyrun.report.terminal.layout import progress_line
from everyrun.store import Store

TASK = "=cmd|'x' <b>[red]@all`"
HOSTILE = "\x1b]0;title\x07\x1b[2J[/bold] \u202e\ud83d <img src=x> ]]>"


@pytest.fixture
def hostile_run(tmp_path):
    def agent(conversation):
        if conversation.trial_id.startswith("0-"):
            raise RuntimeError(HOSTILE)
        return f"yes {HOSTILE}"

    tasks = f'- {{id: "{TASK}", request: Go., expect: {{changes: [], says: yes}}}}'
    everyrun.run(write_suite(tmp_path, tasks_yaml=tasks), agent=agent, trials=2)


def stored(letters, **fields):
    """A run of one task, with a letter for each trial: passed, failed, unscored or not played."""
    outcomes = {"P": "passed", "F": "failed", "U": "unscored"}
    trials = [
        Trial(suite="s", task="t", number=number, outcome=outcomes[letter])
        for number, letter in enumerate(letters)
        if letter != "."
    ]
    with Store(None) as store:
        store.add_run(Run(plan=[Planned("s", "t", len(letters))], **fields), trials)


def test_text_from_an_agent_cannot_drive_the_terminal(hostile_run):
    for rest in ([], [TASK], [TASK, 0], [TASK, 1]):
        shown = cli("show", "latest", *rest).out

        assert not {"\x1b", "\x07", "\u202e"} & set(shown)
        assert r"\x1b[2J[/bold]" in shown


def test_no_csv_cell_is_a_formula_and_unknown_cost_is_empty(hostile_run):
    rows = list(csv.DictReader(io.StringIO(cli("export", "latest", "--format", "csv").out)))

    assert [(row["task"], row["outcome"], row["cost"]) for row in rows] == [
        (f"'{TASK}", "failed", ""),
        (f"'{TASK}", "passed", ""),
    ]


def test_junit_fails_a_task_unless_every_trial_passed(hostile_run):
    root = ElementTree.fromstring(cli("export", "latest", "--format", "junit").out)

    assert (root.get("tests"), root.get("failures"), root.get("errors")) == ("1", "1", "0")
    assert root.find(".//testcase").get("name") == TASK
    assert root.find(".//failure").get("message") == "1/2 passed"


def test_markdown_keeps_text_inside_code_spans_and_cells(hostile_run):
    markdown = cli("export", "latest", "--format", "markdown").out

    assert "| `` =cmd\\|'x' <b>[red]@all` `` | 1/2 | `the agent crashed" in markdown


@pytest.mark.parametrize(("settled", "counts"), [(False, ("1", "0")), (True, ("0", "1"))])
def test_junit_calls_unplayed_trials_an_error_unless_the_gates_were_settled(settled, counts):
    stored("PP..", options=RunOptions(stop_early=True), settled=settled)

    root = ElementTree.fromstring(cli("export", "latest", "--format", "junit").out)

    assert (root.get("errors"), root.get("skipped")) == counts


def test_markdown_accounts_for_every_trial():
    stored("UPF..", options=RunOptions(stop_early=True))

    markdown = cli("export", "latest", "--format", "markdown").out

    assert "5 trials: 1 passed, 1 failed, 1 unscored, 2 skipped." in markdown


def test_every_export_says_when_the_agent_was_scripted(tmp_path):
    everyrun.run(write_suite(tmp_path), agent="reference", trials=1)

    signs = {"jsonl": '"scripted":true', "csv": ",true,bank,"}
    for kind in EXPORTS:
        assert signs.get(kind, "(scripted)") in cli("export", "latest", "--format", kind).out


def test_a_cost_is_never_rounded_to_nothing():
    assert [cost(Usage(cost=each)) for each in (0, 0.00002, 0.0002)] == [
        "$0.00",
        "<$0.0001",
        "$0.0002",
    ]


def test_a_rate_is_never_rounded_to_always_or_never():
    assert list(map(percent, [0, 0.0001, 0.9999, 1, None])) == [
        "0.0%",
        "<0.1%",
        ">99.9%",
        "100.0%",
        "unknown",
    ]


def test_progress_shows_done_passing_errors_tokens_cost_and_time_left():
    progress = Progress()
    progress.start(Run(plan=[Planned("s", "t", 10)]), passed=2, failed=1)
    for outcome in ("passed", "errored"):
        progress.add(
            Trial(
                suite="s", task="t", outcome=outcome, usage={"agent": Usage(1, 900, 100, cost=0.25)}
            )
        )

    line = progress_line(progress)
    assert line.startswith("5/10 done · 75.0% passing · 1 error · 2,000 tokens · $0.50 · ")
    assert line.endswith(" left")


def test_thinkingboxs_own_figure_is_shown_beside_ours_and_labelled(tmp_path):
    trial = {"suite": "thinkingbox", "task": "t", "variant": "base", "steps": []}
    outcomes = ["passed"] * 19 + ["failed"]
    lines = (json.dumps(trial | {"trial": n, "outcome": each}) for n, each in enumerate(outcomes))
    (tmp_path / "run.jsonl").write_text("\n".join(lines))

    shown = " ".join(cli("import", tmp_path / "run.jsonl").out.split())

    assert "pass^20 0.0%" in shown
    assert "pass^20 as ThinkingBox computes it, the mean of (c/n)^20: 35.8%" in shown
