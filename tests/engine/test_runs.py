import asyncio
import os
import signal
import time
from pathlib import Path

import pytest
from support.scripted import STALL, Say, ScriptedServer, calls, error, in_order
from support.suites import FILES, MORE_TASKS, PAY_BEN, cli, spawn, write_suite

import everyrun
from everyrun.records import Run
from everyrun.store import Store

KEY = "sk-test-0123456789abcdef"

LOGGING_AGENT = """
    import pathlib, time, everyrun
    HERE = pathlib.Path(__file__).parent

    def agent(conversation):
        number = int(conversation.trial_id.split("-")[0])
        with (HERE / "log").open("a") as log:
            print(number, file=log)
        if (HERE / "down").exists() and number == 1:
            raise everyrun.InfrastructureError("down", retry_after=0)
        while (HERE / "hang").exists() and number == 3:
            time.sleep(0.01)
        if number != 2:
            conversation.call_sync("pay", {"payer": 1, "payee": 2, "cents": 2500})
        return "Paid 25."
"""


def pays(body):
    return "Paid 25." if body["messages"][-1]["role"] == "tool" else calls(PAY_BEN)


def counts(output):
    return {name: number for name, number in output.json["trials"].items() if number}


def played(folder):
    return list(map(int, (folder / "log").read_text().split())) if (folder / "log").exists() else []


@pytest.fixture
def logged(tmp_path):
    write_suite(tmp_path, agent_py=LOGGING_AGENT)
    return ["run", tmp_path, "--agent", f"{tmp_path}/agent.py:agent", "-n", 5, "-j", 1, "--json"]


def test_trial_0_of_every_task_goes_first(tmp_path):
    order = []
    suite = write_suite(
        tmp_path, tasks_yaml=MORE_TASKS.replace("replies: [It is 700.00.]", "replies: x")
    )

    def agent(conversation):
        order.extend(conversation.trial_id[0] * (len(conversation.messages) == 1))

    everyrun.run(suite, agent=agent, trials=3, jobs=1)

    assert "".join(order) == "000111222"


@pytest.mark.slow
def test_flaky_is_the_same_for_a_seed_however_many_play_at_once(tmp_path):
    def outcomes(**options):
        result = everyrun.run("retail", agent="flaky", trials=2, **options)
        return [(trial.outcome, trial.problem) for trial in result.trials()]

    assert outcomes(jobs=1) == outcomes(jobs=16) != outcomes(seed=1)


def test_run_works_where_an_event_loop_is_running(tmp_path):
    async def notebook():
        return everyrun.run(write_suite(tmp_path), agent="reference", trials=2)

    assert asyncio.run(notebook()).pass_hat_k[2].value == 1


def test_resume_plays_the_errored_trial_and_no_graded_one(tmp_path, logged):
    (tmp_path / "down").touch()
    first = cli(*logged)
    (tmp_path / "down").unlink()
    (tmp_path / "log").unlink()
    second = cli("resume", first.json["run"][:4], "--json")

    assert (first.status, counts(first)) == (
        3,
        {"planned": 5, "passed": 3, "failed": 1, "errored": 1},
    )
    assert (
        first.json["pass_at_k"]["1"] | {"value": 0.75, "worst": 0.6, "best": 0.8}
        == first.json["pass_at_k"]["1"]
    )
    assert (second.status, counts(second)) == (0, {"planned": 5, "passed": 4, "failed": 1})
    assert played(tmp_path) == [1]


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_an_interrupt_or_a_kill_loses_no_finished_trial(tmp_path, logged, blow, monkeypatch):
    (tmp_path / "hang").touch()
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    with spawn(*logged, env={"TMPDIR": str(scratch)}) as process:
        while 3 not in played(tmp_path):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        rival = cli("resume", "latest")
        process.send_signal(blow)
        _, errors = process.communicate()
    (tmp_path / "hang").unlink()
    resumed = cli("resume", "latest", "--json")

    assert (rival.status, "another process" in rival.err) == (2, True)
    assert process.returncode == (-9 if blow == signal.SIGKILL else 3)
    assert "Traceback" not in errors
    assert counts(resumed) == {"planned": 5, "passed": 4, "failed": 1}
    assert played(tmp_path) == [0, 1, 2, 3, 3, 4]
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
def test_a_resume_that_is_killed_keeps_the_warning_that_it_was_forced(tmp_path, logged):
    (tmp_path / "hang").touch()
    cli(*logged, "--max-time", "1ms")
    (tmp_path / "policy.md").write_text("Another policy.")
    (tmp_path / "log").write_text("")
    with spawn("resume", "latest", "--force") as process:
        while 3 not in played(tmp_path):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.02)
        process.kill()

    assert "policy.md changed" in everyrun.load_run().run.warnings[0]


@pytest.mark.parametrize("file", ["policy.md", "agent.py", "tools.py"])
def test_resume_refuses_changed_code_unless_forced(tmp_path, logged, file):
    (tmp_path / "down").touch()
    cli(*logged)
    (tmp_path / "down").unlink()
    with (tmp_path / file).open("a") as edited:
        edited.write("\n# edited\n")

    refused, forced = cli("resume", "latest"), cli("resume", "latest", "--force", "--json")

    assert (refused.status, f"{file} changed" in refused.err) == (2, True)
    assert forced.status == 0
    assert f"{file} changed" in forced.json["warnings"][0]


def test_regrade_applies_new_checks_to_the_rebuilt_state_without_the_agent(tmp_path, logged):
    first = cli(*logged).json
    check = "changes: any, sql: {query: SELECT cents FROM wallets WHERE id = 2, rows: [[2000]]}"
    write_suite(
        tmp_path,
        tasks_yaml=f"- {{id: pay-ben, request: Pay Ben 25.00 from wallet 1., expect: {{{check}}}}}",
    )

    second = cli("regrade", "latest", "--json")

    assert counts(second) == {"planned": 5, "passed": 1, "failed": 4}
    assert played(tmp_path) == [0, 1, 2, 3, 4]
    assert cli("show", "latest", "--json").json["run"] == second.json["run"] != first["run"]
    assert cli("show", first["run"], "--json").json == first


def test_regrade_refuses_trials_that_started_from_other_rows(tmp_path, logged):
    cli(*logged)
    write_suite(tmp_path, schema_sql=FILES["schema.sql"].replace("2000", "1"))

    refused = cli("regrade", "latest")

    assert (refused.status, "start state" in refused.err) == (2, True)


@pytest.mark.parametrize(
    "refusal",
    [
        error(401, f"Incorrect API key provided: {KEY}", code="invalid_api_key"),
        error(404, "The model does not exist", code="model_not_found"),
    ],
)
def test_a_refused_key_or_model_is_bad_input_at_once(tmp_path, monkeypatch, refusal):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(in_order(refusal)) as server:
        done = cli("run", write_suite(tmp_path), "--model", f"openai/gpt-4o@{server.url}", "-j", 2)

    assert (done.status, done.out, done.err.count("\n")) == (2, "", 1)
    assert KEY not in done.err
    assert len(server.requests) <= 2


def test_a_spent_quota_stops_the_run_and_keeps_what_was_finished(tmp_path):
    spent = error(429, "You exceeded your current quota", type="insufficient_quota")
    with ScriptedServer(in_order(calls(PAY_BEN), "25", spent)) as server:
        done = cli("run", write_suite(tmp_path), "--model", server.model, "-j", 1, "--json")

    assert (done.status, counts(done)) == (3, {"planned": 20, "passed": 1, "missing": 19})
    assert "quota" in done.json["stopped"]
    assert len(server.requests) == 3


@pytest.mark.slow
def test_a_cost_cap_stops_the_run_and_every_token_is_counted(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(pays) as server:
        model = f"openai/gpt-4o@{server.url}"
        capped = cli(
            "run", write_suite(tmp_path), "--model", model, "-j", 1, "--max-cost", 0.001, "--json"
        )
        resumed = cli("resume", "latest", "--json")

    per_call = 100 * 2.5e-6 + 10 * 10e-6
    assert (capped.status, counts(capped)["passed"]) == (3, 1)
    assert capped.json["cost"] == pytest.approx(3 * per_call)
    assert resumed.status == 0
    assert resumed.json["cost"] == pytest.approx(41 * per_call) == len(server.requests) * per_call


def test_a_cost_cap_is_refused_for_a_model_with_no_price(tmp_path):
    with ScriptedServer(pays) as server:
        done = cli("run", write_suite(tmp_path), "--model", server.model, "--max-cost", 1)

    assert (done.status, server.requests) == (2, [])


@pytest.mark.slow
def test_a_time_cap_leaves_unfinished_trials_missing_and_not_failed(tmp_path):
    with ScriptedServer(in_order(STALL)) as server:
        done = cli(
            "run", write_suite(tmp_path), "--model", server.model, "--max-time", "0.2s", "--json"
        )

    assert (done.status, counts(done)) == (3, {"planned": 20, "missing": 20})


def test_a_run_records_what_it_was_and_never_a_key(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with ScriptedServer(in_order(Say(f"My key is {KEY}."))) as server:
        model = f"openai/gpt-4o@{server.url}"
        everyrun.run(write_suite(tmp_path), model=model, trials=1, seed=7, temperature=0.5)

    run = everyrun.load_run().run
    assert (run.options.seed, run.version) == (7, everyrun.__version__)
    assert run.models["agent"]["parameters"]["temperature"] == 0.5
    assert set(run.suites[0].files) == set(FILES)
    for file in Path(os.environ["EVERYRUN_STORE"]).glob("results.db*"):
        assert KEY.encode() not in file.read_bytes()


def test_a_broken_solution_is_refused_before_any_model_call(tmp_path):
    suite = write_suite(
        tmp_path, tasks_yaml=FILES["tasks.yaml"].replace("cents: 2500", "amount: 2500")
    )
    with ScriptedServer(pays) as server:
        done = cli("run", suite, "--model", server.model)

    assert (done.status, server.requests) == (2, [])
    assert 'tasks.yaml:1: task "pay-ben"' in done.err


def test_forbidding_a_tool_that_a_model_could_never_call_is_refused(tmp_path):
    suite = write_suite(
        tmp_path, tasks_yaml=FILES["tasks.yaml"] + "        never_calls: wire_money"
    )
    with ScriptedServer(pays) as server:
        done = cli("run", suite, "--model", server.model)

    assert (done.status, 'there is no tool "wire_money"' in done.err) == (2, True)


def test_a_key_among_the_extra_fields_is_sent_and_not_stored(tmp_path):
    with ScriptedServer(pays) as server:
        options = {"trials": 1, "extra_body": {"api_key": KEY}}
        everyrun.run(write_suite(tmp_path), model=server.model, **options)

    assert server.requests[0]["api_key"] == KEY
    assert KEY not in cli("export", "latest").out


@pytest.mark.parametrize("door", ["command", "function"])
def test_an_agent_that_changes_the_working_directory_loses_no_result(tmp_path, monkeypatch, door):
    code = f"import os\nos.chdir('bank')\ndef agent(c):\n    return c.call_sync(*{PAY_BEN}) + ' 25'"
    suite = write_suite(tmp_path / "bank", agent_py=code)
    monkeypatch.chdir(tmp_path)
    agent = "bank/agent.py:agent"
    if door == "command":
        summary = cli("run", suite, "--agent", agent, "-n", 1, "--store", "here", "--json").json
    else:
        summary = everyrun.run(suite, agent=agent, trials=1, store="here").to_json()

    assert summary["trials"]["passed"] == 1
    assert everyrun.load_run(store=tmp_path / "here").run.directory == str(tmp_path)


@pytest.mark.parametrize("command", ["resume", "regrade"])
def test_a_run_made_by_watch_is_neither_resumed_nor_regraded(command):
    with Store() as store:
        store.add_run(run := Run(origin="watch"))

    done = cli(command, run.id)

    assert (done.status, "made by `everyrun watch`" in done.err) == (2, True)
