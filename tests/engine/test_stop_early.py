import threading

import pytest
from support.suites import PAY_BEN, cli, write_suite

import everyrun
from everyrun.engine.schedule import PendingTrials

AGENT = f"""
    def agent(conversation):
        if conversation.trial_id.split("-")[0] != conversation.messages[0]["content"]:
            conversation.call_sync(*{PAY_BEN})
"""


def suite_failing_at(folder, *numbers):
    """A task for each number, which fails the trial of that number alone."""
    solution = "[pay: {payer: 1, payee: 2, cents: 2500}]"
    tasks = (f"- {{id: t{n}, request: {n}, solution: {solution}}}" for n in numbers)
    write_suite(folder, tasks_yaml="\n".join(tasks), agent_py=AGENT)
    return ["run", folder, "--agent", f"{folder}/agent.py:agent", "-j", 1, "--stop-early", "--json"]


@pytest.mark.slow
def test_a_task_ends_at_its_first_failure_and_resume_completes_the_run(tmp_path):
    early = cli(*suite_failing_at(tmp_path, 0, 2, 99), "-n", 5)
    whole = cli("resume", "latest", "--json")

    assert (early.status, whole.status) == (0, 0)
    assert [task["passed"] + task["failed"] for task in early.json["by_task"]] == [1, 3, 5]
    assert (early.json["trials"]["skipped"], whole.json["trials"]["skipped"]) == (6, 0)
    assert early.json["pass_hat_k"]["5"]["value"] == whole.json["pass_hat_k"]["5"]["value"] > 0.33
    assert (early.json["pass_at_k"]["5"]["value"], whole.json["pass_at_k"]["5"]["value"]) == (
        None,
        1,
    )


def test_resume_refuses_to_stop_early_under_a_gate_that_needs_every_trial(tmp_path):
    cli("run", write_suite(tmp_path), "--agent", "reference", "-n", 2, "--require", "pass@2>=1")

    done = cli("resume", "latest", "--stop-early")

    assert (done.status, "Leave out --stop-early" in done.err) == (2, True)


def test_a_later_trial_that_fails_sooner_hides_no_earlier_one(tmp_path, monkeypatch):
    note, one_is_graded = PendingTrials.note, threading.Event()
    monkeypatch.setattr(PendingTrials, "note", lambda *given: (note(*given), one_is_graded.set()))

    def agent(conversation):
        if conversation.trial_id.startswith("3-"):
            return "No."
        one_is_graded.wait()
        return f"{conversation.call_sync(*PAY_BEN)} 25"

    result = everyrun.run(write_suite(tmp_path), agent=agent, trials=20, jobs=4, stop_early=True)

    assert [result.pass_hat_k[k].value for k in (1, 3, 4, 20)] == [1, 1, 0, 0]


def test_the_run_ends_once_its_gates_are_settled(tmp_path):
    done = cli(*suite_failing_at(tmp_path, 1, 998, 999), "-n", 20, "--require", "pass^20>=0.9")

    trials = done.json["trials"]
    assert (done.status, done.json["settled"], trials["missing"]) == (1, True, 0)
    assert trials["passed"] == 3
    assert sum(task["skipped"] for task in done.json["by_task"]) == trials["skipped"]
    assert done.json["pass_at_k"]["1"]["n"] == 3
    assert done.json["pass_hat_k"]["20"]["value"] is done.json["consistency"]["always"] is None


def test_a_gate_that_a_settled_run_leaves_open_does_not_exit_0(tmp_path):
    cli(*suite_failing_at(tmp_path, 1, 998, 999), "-n", 20, "--require", "pass^20>=0.9")

    for command in ("show", "regrade"):
        done = cli(command, "latest", "--require", "pass^20>=0.5", "--json")
        assert (done.status, done.json["gates"][0]["status"]) == (3, "incomplete")


@pytest.mark.slow
def test_a_run_that_stopped_early_does_not_pass_for_a_whole_one(tmp_path):
    done = cli(*suite_failing_at(tmp_path, 1, 998, 999), "-n", 20, "--require", "pass^20>=0.9")

    screen = cli("show", "latest").out
    assert "Gate failed: pass^20>=0.9 (0.0% at worst, 66.7% at best)" in screen
    assert "pass@1 counts only each task's trial 0" in screen
    assert "100.0% at worst" not in screen
    assert f" {60 - done.json['trials']['skipped']}/60 " in cli("list").out

    whole = cli("resume", "latest").out
    assert "Gate failed: pass^20>=0.9 (measured: 66.7%)" in whole
    assert "--stop-early" not in whole
    assert "add tasks before trials" in whole
