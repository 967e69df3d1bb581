"""Trials in other processes: this machine's, and a real Dask cluster's."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import zipfile
from base64 import b64decode
from io import BytesIO
from pathlib import Path

import dask
import pytest
from support.cluster import Cluster, wait_for
from support.scripted import ScriptedServer, calls, error
from support.suites import FILES, MORE_TASKS, PAY_BEN, cli, spawn, write_suite

import everyrun
from everyrun.agents.command import CommandAgent
from everyrun.engine.workers import recruiting
from everyrun.engine.workers.luggage import pack_files, unpack_files
from everyrun.engine.workers.messages import Brief
from everyrun.records import RunOptions

KEY = "sk-known-to-workers-only-0123456789"

AGENT = """
    import os, pathlib, time
    HERE, SHARED = pathlib.Path(__file__).parent, pathlib.Path({shared!r})

    def agent(conversation):
        number, worker = int(conversation.trial_id.split("-")[0]), os.environ.get("WORKER")
        conversation.record([], usage={{"input_tokens": 7, "output_tokens": 0}})
        if number % 3:
            conversation.call_sync("pay", {{"payer": 1, "payee": 2, "cents": 2500}})
        if worker == "doomed" and number >= 6:
            time.sleep(1.5)  # Until a pulse has told the run what this trial has spent.
            (SHARED / "stuck").touch()
            time.sleep(600)
        if number == 1 and (SHARED / "fatal").exists():
            os._exit(1)
        reply = (HERE / "prompts" / "reply.txt").read_text()
        return f"{{reply}} {{os.getpid()}} {{HERE}} {{os.environ.get('SOME_API_KEY')}}"
"""


@pytest.fixture
def own_agent(tmp_path):
    suite = write_suite(tmp_path / "bank", agent_py=AGENT.format(shared=str(tmp_path)))
    (suite / "prompts").mkdir()
    (suite / "prompts" / "reply.txt").write_text("25")
    return ["run", suite, "--agent", f"{suite}/agent.py:agent", "--json"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        cluster.add_workers(*[{"OPENAI_API_KEY": KEY, "SOME_API_KEY": KEY}] * 2)
        yield cluster


def finished(*arguments):
    done = cli(*arguments)
    return done.status, done.out and done.json, done.err


def verdicts(result):
    return {t.key: (t.outcome, t.failure_kind, t.problem, t.changes) for t in result.trials()}


def last_words():
    return [trial.steps[-1].text.split() for trial in everyrun.load_run().trials()]


def pays(body):
    return "Paid 25." if body["messages"][-1]["role"] == "tool" else calls(PAY_BEN)


def test_two_processes_give_the_verdicts_of_one_with_faults_and_mistakes(tmp_path):
    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    options = {"agent": "flaky", "trials": 12, "faults": "lost_write", "seed": 3}

    one, two = (verdicts(everyrun.run(suite, processes=n, **options)) for n in (1, 2))

    assert two == one
    assert {outcome for outcome, *_ in one.values()} == {"passed", "failed"}


def test_a_run_that_fills_a_core_takes_on_another_process(tmp_path, monkeypatch):
    async def always_busy():
        await asyncio.sleep(0.01)
        return 1

    monkeypatch.setattr(recruiting, "_share_of_a_core", always_busy)
    monkeypatch.setattr(recruiting, "_WORTH_SECONDS", 0)
    monkeypatch.setattr(recruiting, "_cores", lambda: 2)
    suite, players = write_suite(tmp_path), set()
    with (suite / "tools.py").open("a") as tools:
        tools.write(
            "\n@tool\ndef whoami():\n    'The process.'\n    return __import__('os').getpid()"
        )

    async def respond(body):
        if body["messages"][-1]["role"] != "tool":
            return calls(("whoami", {}))
        players.add(body["messages"][-1]["content"])
        await asyncio.sleep(0.2)
        return error(401) if len(players) == 2 else "Done."

    with ScriptedServer(respond) as server:
        cli("run", suite, "--model", server.model, "-n", 1000, "-j", 2)

    assert len(players) == 2


def test_a_worker_whose_tools_write_nothing_passes_nobody(tmp_path):
    elsewhere = f"if __import__('os').getpid() != {os.getpid()}: return 'paid'\n            "
    debit = 'db.execute("UPDATE wallets SET cents = cents -'
    suite = write_suite(tmp_path, tools_py=FILES["tools.py"].replace(debit, elsewhere + debit))

    result = everyrun.run(suite, agent="reference", trials=2, processes=2)

    assert sorted(trial.outcome for trial in result.trials()) == ["errored", "passed"]


def test_workers_read_a_suite_from_its_files(tmp_path):
    with pytest.raises(everyrun.InputError, match="give its path"):
        everyrun.run(everyrun.load_suite(write_suite(tmp_path)), agent="noop", processes=2)


def test_a_run_with_a_worker_killed_midway_gives_the_verdicts_of_a_local_one(
    own_agent, cluster, tmp_path
):
    assert cli(*own_agent, "-n", 18).status == 0
    local = everyrun.load_run()

    (doomed,) = cluster.add_workers({"WORKER": "doomed"})
    running = spawn(*own_agent, "-n", 18, "-j", 18, "--cluster", cluster.address)
    wait_for((tmp_path / "stuck").exists)
    doomed.kill()
    out, err = running.communicate()

    shared = everyrun.load_run(json.loads(out)["run"])
    assert (running.returncode, verdicts(shared)) == (0, verdicts(local))
    assert "was lost" in err
    assert shared.run.discarded_usage["agent"].input_tokens >= 7


def test_files_travel_and_keys_do_not(own_agent, cluster):
    before = set(cluster.folder.glob("everyrun-scratch-*"))

    status, _, err = finished(*own_agent, "-n", 24, "-j", 4, "--cluster", cluster.address)

    assert (status, err.count("warning")) == (0, 0)
    replies, processes, folders, keys = map(set, zip(*last_words(), strict=True))
    assert (replies, len(processes), keys) == ({"25"}, 2, {"[redacted]"})
    assert all(Path(folder).is_relative_to(cluster.folder) for folder in folders)
    assert set(cluster.folder.glob("everyrun-scratch-*")) <= before


def test_hidden_installed_and_ignored_files_stay_behind(tmp_path):
    suite = write_suite(tmp_path / "bank", _env="KEY=1", _gitignore="*.pem\nbig/\nschema.sql")
    for name in ("key.pem", "big/dump.sql", "venv/pyvenv.cfg", "node_modules/a.js", "data/a.txt"):
        (suite / name).parent.mkdir(exist_ok=True)
        (suite / name).touch()
    subprocess.run(["git", "init", "-q", tmp_path], check=True)

    packed = pack_files([everyrun.load_suite(suite)], None, tmp_path)

    names = {Path(name).name for name in zipfile.ZipFile(BytesIO(b64decode(packed))).namelist()}
    own = {"suite.yaml", "tasks.yaml", "tools.py", "policy.md", "schema.sql"}
    assert names == own | {"data", "a.txt", "big"}


def test_a_command_finds_its_folder_on_a_worker_and_a_crash_there_is_in_doubt(
    tmp_path, cluster, monkeypatch
):
    tasks = "".join(
        f"- {{id: {w}, request: {w}, expect: {{changes: [], says: [yes!]}}}}\n"
        for w in ("ab", "xy")
    )
    suite = write_suite(tmp_path / "bank", tasks_yaml=tasks)
    home = tmp_path / "home"
    (home / "logs").mkdir(parents=True)
    (tmp_path / "shared").mkdir()
    (tmp_path / "shared" / "reply").write_text("yes!")
    (home / "prompts").symlink_to(tmp_path / "shared")
    (home / "loop").symlink_to(tmp_path)
    (home / ".hidden").touch()
    script = """grep -q '"xy"' && { cat .hidden || exit; }; touch logs/a && cat prompts/reply"""
    (home / "script").write_text(script)
    monkeypatch.chdir(home)

    result = everyrun.run(suite, agent="cmd:sh script", trials=1, cluster=cluster.address)

    assert {t.task: t.outcome for t in result.trials()} == {"ab": "passed", "xy": "failed"}
    assert "for want of a file" in "".join(result.run.warnings)


def test_every_path_in_a_command_is_moved_but_its_interpreter(tmp_path):
    home, root = write_suite(tmp_path / "home"), tmp_path / "root"
    command = f"{sys.executable} {home}/tools.py --policy={home}/policy.md"
    packed = pack_files([], CommandAgent(command, None, home, print).code, home)
    brief = Brief("", RunOptions(agent=f"cmd:{command}"), str(home), [], {}, {}, packed)

    moved = unpack_files(brief, root).options.agent

    assert moved == f"cmd:{command}".replace(str(home), f"{root}{home}")
    assert not list(root.rglob("bin"))


def test_a_pause_that_the_provider_asks_of_one_worker_holds_for_all(tmp_path, cluster):
    paused = {"until": None, "calls": 0}

    def respond(body):
        now = asyncio.get_running_loop().time()
        if len(server.requests) == 40:
            paused["until"] = now + 2
            return error(429, headers={"retry-after": "2"})
        paused["calls"] += paused["until"] is not None and now < paused["until"]
        return pays(body)

    with ScriptedServer(respond) as server:
        arguments = "--model", server.model, "-n", 100, "-j", 4, "--cluster", cluster.address
        status, summary, _ = finished("run", write_suite(tmp_path), *arguments, "--json")

    assert (status, summary["trials"]["passed"]) == (0, 100)
    assert paused["calls"] < 20  # Those that were on their way. Left alone, one would make 160.


def test_the_cost_cap_is_for_all_workers_together(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-the-runs-own-0123456789")
    with ScriptedServer(pays) as server:
        model = f"openai/gpt-4o@{server.url}"  # $0.00035 a call
        arguments = "--model", model, "--max-cost", 0.014, "-n", 100, "-j", 4, "--json"
        arguments = "run", write_suite(tmp_path), *arguments, "--cluster", cluster.address
        status, _, err = finished(*arguments)

    assert (status, "cost cap" in err) == (3, True)
    assert 40 <= len(server.requests) <= 44
    assert {headers["authorization"] for headers in server.headers} == {f"Bearer {KEY}"}


def test_a_worker_that_lacks_a_key_is_named_before_any_trial(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with ScriptedServer(pays) as server:
        arguments = "--model", f"anthropic/claude@{server.url}", "--cluster", cluster.address
        status, _, err = finished("run", write_suite(tmp_path), *arguments)

    assert (status, server.requests) == (2, [])
    assert "The worker at tcp://127.0.0.1" in err
    assert "ANTHROPIC_API_KEY" in err
    assert cli("list", "--json").json == {"runs": []}


def test_a_trial_that_kills_every_worker_is_errored_and_the_rest_go_on(
    own_agent, cluster, tmp_path
):
    (tmp_path / "fatal").touch()

    status, summary, _ = finished(*own_agent, "-n", 3, "-j", 1, "--cluster", cluster.address)

    assert (status, summary["trials"]["errored"], summary["trials"]["passed"]) == (3, 1, 1)
    assert "3 workers were lost" in everyrun.load_run().trial("pay-ben", 1).problem


def test_an_address_where_no_scheduler_answers_is_bad_input(own_agent):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
            status, _, err = finished(*own_agent, "--cluster", address)

    assert (status, err.count("\n")) == (2, 1)
    assert f"no Dask scheduler answers at {address}" in err
