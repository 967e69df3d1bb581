import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from support.recordings import differences, edit, exported, holds_then_settles, made, write_holds
from support.scripted import Say, ScriptedServer, calls, in_order
from support.suites import FILES, MORE_TASKS, PAY_BEN, cli, write_suite

import everyrun

EXAMPLE = Path(__file__).parents[2] / "examples" / "refunds"
LOOK = ("get_wallet", {"wallet_id": 1})
SAME = "task", "variant", "trial", "outcome", "ended", "failure_kind", "changes"


def record(folder, *replies, flags=()):
    with ScriptedServer(in_order(*replies)) as server:
        return made("run", folder, "--model", server.model, "-n", 1, *flags)["run"]


def essentials(run):
    return [
        ([trial[name] for name in SAME], [(s["body"], s["fault"]) for s in trial["steps"]])
        for trial in exported(run)
    ]


@pytest.mark.slow
def test_a_replay_has_the_same_steps_rows_and_verdicts_with_faults_too(tmp_path):
    folder = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    faults = "--fault", "lost_reply", "--fault", "error"
    first = made("run", folder, "--agent", "flaky", "-n", 3, *faults)

    again = made("replay", first["run"])

    assert again["replay"] == {"trials": 27, "same_verdict": 27, "diverged": 0}
    assert (again["origin"], again["scripted"], first["replay"]) == ("replay", True, None)
    assert essentials(again["run"]) == essentials(first["run"])


@pytest.mark.slow
def test_a_changed_tool_is_marked_at_its_first_result_and_graded(tmp_path):
    run = record(write_suite(tmp_path), calls(LOOK), calls(PAY_BEN), "I paid 25.")
    edit(tmp_path / "tools.py", '"cents", "locked"', '"balance", "locked"')
    edit(tmp_path / "tools.py", 'return "paid"', 'raise ToolError("Closed.")')
    edit(tmp_path / "tasks.yaml", 'says: ["25"]', "changes: [{insert: payments, row: {}}]")

    shown = cli("replay", run)

    (trial,) = exported()
    ((step, message),) = differences(trial)
    assert (step, trial["outcome"], trial["usage"]) == (4, "failed", {})
    assert message.endswith("cents: was 90000, now nothing")
    assert "passed → failed" in shown.out


def test_other_rows_behind_the_same_result_are_a_difference(tmp_path):
    run = record(write_suite(tmp_path), calls(PAY_BEN), "I paid 25.")
    edit(tmp_path / "tools.py", "cents = cents + ?", "cents = cents + 1 + ?")

    made("replay", run)

    assert differences(exported()[0]) == [
        (4, "the rows differ from the recording: wallets.cents: was 4500, now 4501")
    ]


def test_a_new_id_is_carried_to_later_calls(tmp_path):
    with ScriptedServer(holds_then_settles) as server:
        first = made("run", write_holds(tmp_path), "--model", server.model, "-n", 1)

    again = made("replay")

    assert again["replay"] == {"trials": 1, "same_verdict": 1, "diverged": 0}
    assert again["trials"]["passed"] == 1
    assert exported()[0]["changes"] != exported(first["run"])[0]["changes"]


def test_a_trial_that_was_cut_off_does_not_pass_in_a_replay(tmp_path):
    cut_off = Say("I paid 25.", (PAY_BEN,), finish="length")
    run = record(write_suite(tmp_path), calls(PAY_BEN), cut_off)

    assert essentials(made("replay")["run"]) == essentials(run)
    assert exported()[0]["ended"] == "token_limit"


@pytest.mark.slow
def test_a_judges_answer_is_kept_only_while_the_trial_goes_as_it_had(tmp_path):
    tasks = FILES["tasks.yaml"].replace('says: ["25"]', "judge: [Was it polite?]")
    with ScriptedServer(lambda body: "Yes") as judge:
        flags = "--judge-model", judge.model
        run = record(write_suite(tmp_path, tasks_yaml=tasks), calls(PAY_BEN), "Paid.", flags=flags)

    assert made("replay", run)["trials"]["passed"] == 1
    edit(tmp_path / "tools.py", '"paid"', '"queued"')
    assert made("replay", run, status=3)["trials"]["errored"] == 1


def test_a_log_gets_rows_and_verdicts_and_its_unknown_tasks_are_named(tmp_path):
    def line(task, cents):
        arguments = json.dumps(PAY_BEN[1] | {"cents": cents})
        call = {"id": "a", "function": {"name": "pay", "arguments": arguments}}
        messages = [
            {"role": "assistant", "content": "Hello."},
            {"role": "user", "content": "25 to Ben pls"},
            {"role": "assistant", "tool_calls": [call]},
            {"role": "tool", "tool_call_id": "a", "content": "paid"},
            {"role": "assistant", "content": "I paid 25."},
        ]
        return json.dumps({"task_id": task, "messages": messages}) + "\n"

    log, folder = tmp_path / "log.jsonl", write_suite(tmp_path / "bank")
    log.write_text(line("pay-ben", 2500) + line("pay-ben", 25) + line("other", 1))

    summary = made("replay", log, "--suite", folder)

    right, wrong = exported()
    assert (right["outcome"], wrong["failure_kind"]) == ("passed", "wrong_value")
    assert [len(step["changes"]) for step in wrong["steps"]] == [0, 0, 0, 3, 0]
    assert summary["replay"] == {"trials": 2, "same_verdict": None, "diverged": 0}
    assert 'bank has no task "other"' in summary["warnings"][0]
    assert "--suite" in cli("replay", log).err

    with ScriptedServer(in_order(calls(PAY_BEN), "I paid 25.")) as server:
        flags = "--step", 3, "-n", 1, "--model", server.model
        assert made("fork", summary["run"], "pay-ben", 1, *flags)["trials"]["passed"] == 1
    assert server.requests[0]["messages"][-1]["content"] == "25 to Ben pls"


@pytest.mark.slow
def test_the_database_is_kept_at_the_end_or_at_a_step(tmp_path):
    run = record(write_suite(tmp_path), calls(PAY_BEN, PAY_BEN), calls(PAY_BEN), "I paid 25.")

    def payments(*flags):
        url = cli("replay", run, "pay-ben", 0, *flags).out.splitlines()[-1]
        with closing(sqlite3.connect(url.removeprefix("sqlite:///"))) as db:
            return db.execute("SELECT count(*) FROM payments").fetchone()[0]

    assert [payments("--step", step) for step in (3, 4, 6)] == [0, 1, 2]
    assert payments("--keep-db") == 3


def test_an_agent_with_its_own_tools_is_replayed_on_postgres_and_its_database_kept(role):
    import psycopg

    agent = "--agent", f"{EXAMPLE}/agent.py:naive"
    first = made("run", EXAMPLE, *agent, "-n", 1, "--fault", "lost_reply", "--task", "refund-*")

    again = made("replay", first["run"])
    kept = made("replay", first["run"], "refund-on-day-30", 0, "--keep-db")["database"]

    assert again["replay"] == {"trials": 2, "same_verdict": 2, "diverged": 0}
    name = kept.rpartition("/")[2]
    assert role.databases() == [name]
    with psycopg.connect(role.url, dbname=name) as db:
        assert db.execute("SELECT cents FROM payments.refunds").fetchall() == [(3990,)]


@pytest.mark.slow
def test_workers_replay_as_this_process_does(tmp_path):
    with ScriptedServer(holds_then_settles) as server:
        made("run", write_holds(tmp_path), "--model", server.model, "-n", 2)

    assert made("replay", "--processes", 2)["replay"]["same_verdict"] == 2


def test_the_function_takes_none_for_env_as_run_does(tmp_path):
    first = everyrun.run(write_suite(tmp_path), agent="reference", trials=1, env=None)

    assert everyrun.replay(first, env=None).pass_hat_k[1].value == 1
