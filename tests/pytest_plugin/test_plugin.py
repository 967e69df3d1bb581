import io
import subprocess
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout

import pytest
from support.suites import MORE_TASKS, cli, write_suite

from everyrun.engine import stored_runs

OPTIONS = ["-p", "everyrun.pytest_plugin", "-p", "no:faulthandler", "-rA"]

AGENTS = """
import itertools
from everyrun import InfrastructureError

numbers = itertools.count()

def slips(conversation):
    cents = 250 if next(numbers) in (2, 5, 11) else 2500
    conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": cents})
    return "I paid 25."

def down(conversation):
    if next(numbers):
        raise InfrastructureError("the provider is down", retry_after=0)
    conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": 2500})
    return "I paid 25."
"""


@pytest.fixture
def project(tmp_path):
    write_suite(tmp_path / "bank", tasks_yaml=MORE_TASKS)
    (tmp_path / "agents.py").write_text(AGENTS)
    return tmp_path


@pytest.fixture(autouse=True)
def only_our_plugin(monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.setenv("COLUMNS", "200")


def run_pytest(folder, *arguments):
    """In this process, which is much faster than `spawn_pytest`."""
    with chdir(folder), redirect_stdout(io.StringIO()) as out, redirect_stderr(out):
        status = pytest.main([*OPTIONS, "--capture=sys", "--assert=plain", *arguments])
    return status, out.getvalue()


def spawn_pytest(folder, *arguments):
    argv = [sys.executable, "-m", "pytest", *OPTIONS, *arguments]
    finished = subprocess.run(argv, cwd=folder, capture_output=True, text=True, check=False)
    return finished.returncode, finished.stdout + finished.stderr


@pytest.mark.slow
def test_a_failure_shows_the_count_the_diff_and_a_command_that_works(project):
    status, out = run_pytest(project, "--everyrun-agent=agents.py:slips", "-k", "pay-ben")

    assert status == 1
    assert "FAILED bank/suite.yaml::pay-ben - Failed: 17/20 trials passed\n" in out
    assert "wallets[id=1].cents: expected 87500, got 89750" in out
    assert "scripted" not in out.replace(str(project), "")
    (result,) = stored_runs()
    assert [planned.task for planned in result.run.plan] == ["pay-ben"]
    command = out.partition("Look closer: everyrun ")[2].partition("\n")[0]
    assert "89750" in cli(*command.split()).out


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "workers"),
    [(run_pytest, ()), (spawn_pytest, ("-p", "xdist", "-n", "2"))],
    ids=["alone", "xdist"],
)
def test_a_suites_tasks_are_one_run_and_a_script_is_labelled(project, run, workers):
    status, out = run(project, "--everyrun-agent=reference", "--everyrun-trials=2", *workers)

    (result,) = stored_runs()
    assert (status, result.summary.trials.passed) == (0, 6)
    assert "3 passed" in out
    assert out.count("bank · reference (scripted) · 3 tasks · pass^2 100.0%") == 1


def test_errored_trials_are_neither_a_pass_nor_a_failure(project):
    agent = "--everyrun-agent=agents.py:down"
    status, out = run_pytest(project, agent, "--everyrun-trials=2", "bank/suite.yaml::pay-ben")

    assert status == 1
    assert "ERROR bank/suite.yaml::pay-ben" in out
    assert "incomplete: of 2 trials, 1 passed, 1 errored" in out
    assert "the provider is down" in out
    assert "Finish it: everyrun resume" in out
    assert "FAILED" not in out


@pytest.mark.slow
def test_ini_paths_are_relative_to_the_file_and_options_win(project):
    ini = "[pytest]\neveryrun_agent = agents.py:slips\neveryrun_trials = 9\n"
    (project / "pytest.ini").write_text(ini)
    status, _ = run_pytest(project / "bank", "--everyrun-trials=2", "-k", "pay-ben")

    assert (status, stored_runs()[0].summary.trials.passed) == (0, 2)


@pytest.mark.slow
def test_a_broken_suite_and_a_missing_agent_say_what_is_wrong_without_a_traceback(project):
    write_suite(project / "broken", tasks_yaml="- {id: a, request: b, expects: {}}")
    _, out = run_pytest(project, "--everyrun-agent=nope.py:a", "--continue-on-collection-errors")

    assert 'Did you mean "expect"?' in out
    assert "--everyrun-agent: there is no file" in out
    assert "4 errors" in out
    assert "InputError" not in out


@pytest.mark.parametrize(
    "options", [["--everyrun-trials=3"], ["--everyrun-agent=noop", "--everyrun-trials=0"]]
)
def test_options_that_cannot_work_are_a_usage_error(project, options):
    status, out = run_pytest(project, *options)
    assert (status, "--everyrun-trials" in out) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.slow
def test_an_option_with_two_values_is_a_usage_error(project):
    status, out = run_pytest(project, "--everyrun-agent=noop", "--everyrun-agent=reference")
    assert (status, "takes one value" in out) == (pytest.ExitCode.USAGE_ERROR, True)


@pytest.mark.slow
def test_planning_plays_nothing(project):
    status, out = run_pytest(project, "--everyrun-agent=noop", "--setup-plan")
    assert (status, "pay-ben" in out, stored_runs()) == (0, True, [])


def test_a_project_that_names_no_agent_collects_and_imports_nothing(project):
    (project / "test_imports.py").write_text(
        "import sys\n"
        "def test_it():\n"
        "    ours = {name for name in sys.modules if name.startswith('everyrun.')}\n"
        "    assert {name.rpartition('.')[2] for name in ours} == {'pytest_plugin', 'options'}\n"
    )
    status, out = spawn_pytest(project)
    assert (status, "collected 1 item\n" in out) == (0, True)
