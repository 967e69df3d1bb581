import subprocess

import pytest
from support.suites import cli, write_suite

from everyrun.engine import load_run
from everyrun.records import Fingerprint, Planned, Run, Step, Trial
from everyrun.report.views.commands import trial_commands

STEPS = [Step("user", "Pay."), Step("assistant", "No.")]


def words_in_a_shell(line):
    script = f"everyrun() {{ printf '%s\\0' \"$@\"; }}; {line}"
    done = subprocess.run(["sh", "-c", script], capture_output=True, text=True, check=True)
    return done.stdout.split("\0")[:-1]


@pytest.mark.parametrize(
    ("task", "words"),
    [
        ("it's $HOME; `echo x` *", ["ab", "it's $HOME; `echo x` *", "0"]),
        ("--store", ["--", "ab", "--store", "0"]),
        ("two\nlines\u202e", ["ab", "TASK", "0"]),
    ],
)
def test_a_tasks_name_reaches_the_command_as_one_word(task, words):
    run = Run(plan=[Planned("s", task, 1)], suites=[Fingerprint("s", "0")])

    replay, _, _ = trial_commands(run, Trial(suite="s", task=task, steps=STEPS), "ab")

    assert words_in_a_shell(replay.line) == ["replay", *words]


@pytest.mark.slow
def test_the_commands_run(tmp_path):
    cli("run", write_suite(tmp_path / "bank"), "--agent", "reference", "-n", 1)
    result = load_run("latest")

    found = trial_commands(result.run, result.trial("pay-ben", 0), result.id, suspect=4)

    replay, fork, accept = (words_in_a_shell(each.line) for each in found)
    assert fork[-2:] == ["--step", "3"]
    done = [cli(*replay), cli(*fork, "-n", 1), cli(*accept, "--yes")]
    assert [each.status for each in done] == [0, 0, 0], done
