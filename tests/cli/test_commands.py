import json
import subprocess
import sys

import pytest
from support.published import DATA, LEDGER, needs_published
from support.suites import MORE_TASKS, cli, spawn, write_suite

WRONG_AMOUNT = """
    import subprocess
    print("loading")

    def agent(conversation):
        print("thinking")
        subprocess.run(["echo", "from a child"])
        cents = 25 if conversation.trial_id.startswith("1-") else 2500
        conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": cents})
        return "I paid 25.00."
"""


@pytest.fixture
def slips_once(tmp_path):
    write_suite(tmp_path, agent_py=WRONG_AMOUNT)
    return ["run", tmp_path, "--agent", f"{tmp_path}/agent.py:agent", "-n", 4]


def squeezed(output):
    return " ".join(output.out.split())


@pytest.mark.slow
def test_the_summary_has_the_figures_the_commonest_diff_and_a_command_that_works(slips_once):
    done = cli(*slips_once)

    for line in (
        "pass@1 75.0%",
        "pass@4 100.0%",
        "pass^4 0.0%",
        "0 always pass, 1 sometimes, 0 never",
        "1 of 1 silent",
        "3/4 pay-ben 1\u00d7 payments[new row].cents: expected 2500, got 25",
        "Cost unknown",
    ):
        assert line in squeezed(done)
    shown = squeezed(cli(*done.out.split("Look closer: everyrun ")[1].split()))
    assert "Δ update wallets[id=1]: cents 90000 → 89975" in shown
    assert "wallets id=1 cents 87500 89975" in shown


@pytest.mark.slow
def test_standard_output_is_one_json_document_whatever_the_agent_prints(slips_once):
    with spawn(*slips_once, "--json") as process:
        out, errors = process.communicate()

    (task,) = json.loads(out)["by_task"]
    assert (task["passed"], task["failed"]) == (3, 1)
    assert "loading" in errors.splitlines()
    logs = cli("show", "latest", "pay-ben", 0, "--json").json["logs"]
    assert logs == "thinking\n--- subprocesses ---\nfrom a child\n"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gate", "status"), [("pass@1>=0.75", 0), ("pass^4>0", 1), ("pass@1.low>=0.5", 1)]
)
def test_a_gate_sets_the_exit_status(slips_once, gate, status):
    assert cli(*slips_once, "--require", gate).status == status
    assert cli("show", "latest", "--require", gate).status == status


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "--model PROVIDER/NAME, or --agent"),
        (["--agent", "noop", "--model", "openai/x"], "calls no model"),
        (["--model", "opnai/gpt-4o"], 'Did you mean "openai"?'),
        (["--model", "openai/gpt-4o"], "OPENAI_API_KEY"),
        (["--agent", "noop", "-n", "0"], "-n must be more than 0"),
        (["--agent", "noop", "--max-cost", "nan"], "--max-cost must be"),
        (["--agent", "noop", "--max-time", "soon"], "1h30m"),
        (["--agent", "noop", "--extra-body", "[]"], "JSON object"),
        (["--agent", "noop", "--task", "pay-bne"], 'Did you mean "pay-ben"?'),
        (["--agent", "noop", "-n", "5", "--require", "pass^20>=0.9"], "needs 20 trials"),
        (["--agent", "noop", "--python", "/no/python"], "--python"),
    ],
)
def test_a_wrong_flag_is_one_message_and_status_2(tmp_path, flags, message):
    done = cli("run", write_suite(tmp_path), *flags)

    assert (done.status, done.out) == (2, "")
    assert message in done.err


def test_check_finds_the_interpreter_as_run_does(tmp_path):
    done = cli("check", write_suite(tmp_path), "--python", "/no/python")

    assert (done.status, "--python" in done.err) == (2, True)


@pytest.mark.slow
def test_a_wrong_name_is_one_message_and_status_2(slips_once):
    cli(*slips_once)

    for arguments, message in (
        (["show", "zzz"], 'no run "zzz"'),
        (["run", "retail", "--agent", "mine.py"], "as in mine.py:agent"),
        (["show", "latest", "pay-bne"], 'Did you mean "pay-ben"?'),
        (["show", "latest", "pay-ben", "9"], "Its trials are 0 to 3."),
        (["show", "latest", "pay-ben", "--require", "pass^4>0"], "Leave out TASK"),
        (["run", "retial", "--agent", "noop"], 'Did you mean "retail"?'),
        (["import", "missing.json"], "missing.json"),
    ):
        done = cli(*arguments)
        assert (done.status, message in done.err) == (2, True), done.err


@pytest.mark.slow
def test_an_export_reads_back_with_the_same_figures(tmp_path, slips_once):
    original = cli(*slips_once, "--json").json
    cli("export", "latest", "-o", tmp_path / "run.jsonl")

    for command in ("show", "import"):
        again = cli(command, tmp_path / "run.jsonl", "--json").json
        for key in ("trials", "pass_at_k", "pass_hat_k", "failure_kinds", "by_task", "cost"):
            assert again[key] == original[key]
    assert [run["origin"] for run in cli("list", "--json").json["runs"]] == ["import", "run"]


def test_several_suites_are_reported_one_by_one(tmp_path):
    suites = write_suite(tmp_path, tasks_yaml=MORE_TASKS), "retail"
    tasks = "--task", "*-rent", "--task", "retail/lost-*"

    done = cli("run", *suites, *tasks, "--agent", "reference", "-n", 1)

    assert "By suite" in done.out
    assert list(cli("show", "latest", "--json").json["by_suite"]) == ["bank", "retail"]


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from everyrun.cli import app\n"
        "app(['--help'], standalone_mode=False)\n"
        "print(*{'pydantic', 'aiohttp', 'numpy', 'rich', 'yaml', 'asyncio', 'everyrun.records'}"
        " & set(sys.modules))"
    )
    output = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    )

    assert output.stdout.splitlines()[-1] == ""


@pytest.mark.slow
@needs_published
def test_the_airline_results_give_the_published_figures():
    summary = cli("import", DATA / "tau-bench/gpt-4o-airline.json", "--json").json

    figures = [round(summary["pass_hat_k"][k]["value"], 3) for k in "1234"]
    assert figures == [0.420, 0.273, 0.220, 0.200]


@needs_published
@pytest.mark.parametrize(("agent", "passed"), [("reference", 3), ("noop", 0)])
def test_the_ledger_example_runs_unchanged(agent, passed):
    summary = cli("run", LEDGER, "--agent", agent, "-n", 1, "--json").json

    assert (summary["trials"]["passed"], summary["trials"]["errored"]) == (passed, 0)


@pytest.mark.slow
def test_a_reader_that_has_gone_does_not_hide_a_failed_gate(slips_once):
    with spawn(*slips_once, "--require", "pass^4>0") as process:
        process.stdout.close()
        errors = process.stderr.read()

    assert (process.returncode, "BrokenPipe" in errors) == (1, False)


@pytest.mark.slow
def test_a_reader_of_the_warnings_that_has_gone_does_not_hide_one_either(tmp_path):
    trace = tmp_path / "run.jsonl"
    trace.write_text('{"task": "t", "outcome": "failed", "steps": []}\n{broken\n')

    with spawn("import", trace, "--require", "pass@1>0") as process:
        process.stderr.close()
        out = process.stdout.read()

    assert (process.returncode, "Gate failed" in out) == (1, True)
