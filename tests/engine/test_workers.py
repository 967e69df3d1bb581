"""Trials in other processes: this machine's, and a real Dask cluster's."""

import asyncio
import json
import os
import shutil
import signal
import socket
import subprocess
import sys
import zipfile
from functools import partial
from io import BytesIO
from pathlib import Path

import dask
import psutil
import pytest
from support.bench import PROGRAMS
from support.cluster import Cluster, wait_for
from support.scripted import ScriptedServer, calls, error
from support.suites import FILES, MORE_TASKS, PAY_BEN, cli, spawn, write_suite

import everyrun
from everyrun.agents.command import CommandAgent
from everyrun.engine.workers import plugin
from everyrun.engine.workers.cluster import dask_client
from everyrun.engine.workers.file_bundle import RunSetup, pack_files, unpack_files
from everyrun.engine.workers.limits import SharedLimits, call_limits
from everyrun.models import Budget
from everyrun.records import RunOptions, Usage

KEY = "sk-known-to-workers-only-0123456789"

AGENT = """
    import os, pathlib, time
    HERE, SHARED = pathlib.Path(__file__).parent, pathlib.Path({shared!r})

    def agent(conversation):
        number = int(conversation.trial_id.split("-")[0])
        conversation.record([], usage={{"input_tokens": 7, "output_tokens": 0}})
        if number % 3:
            conversation.call_sync("pay", {{"payer": 1, "payee": 2, "cents": 2500}})
        if (SHARED / "hold").exists():
            (SHARED / f"held-{{number}}-{{os.getpid()}}").touch()
            while (SHARED / "hold").exists():
                time.sleep(0.02)
        if number == 1 and (SHARED / "fatal").exists():
            os._exit(1)
        if number == 1 and (SHARED / "signal-once").exists():
            signal = int((SHARED / "signal-once").read_text())
            (SHARED / "signal-once").unlink()
            os.kill(os.getpid(), signal)
        reply = (HERE / "prompts" / "reply.txt").read_text()
        return f"{{reply}} {{HERE}} {{os.getpid()}} {{os.environ.get('SOME_API_KEY')}}"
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


def held(folder):
    """The process of each trial that is being held."""
    return [int(path.name.split("-")[2]) for path in folder.glob("held-*")]


def is_running(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def pays(body):
    return "Paid 25." if body["messages"][-1]["role"] == "tool" else calls(PAY_BEN)


@pytest.mark.slow
def test_two_processes_give_the_verdicts_of_one_with_faults_and_mistakes(tmp_path):
    suite = write_suite(tmp_path, tasks_yaml=MORE_TASKS)
    options = {"agent": "flaky", "trials": 12, "faults": "lost_write", "seed": 3}

    one, two = (verdicts(everyrun.run(suite, processes=n, **options)) for n in (1, 2))

    assert two == one
    assert {outcome for outcome, *_ in one.values()} == {"passed", "failed"}


SCRIPT = """
import sys
import everyrun

def refuse_the_network(event, arguments):
    if event in ("socket.bind", "socket.connect", "socket.getaddrinfo", "socket.sendto"):
        print(event, arguments)
        raise PermissionError(event)

sys.addaudithook(refuse_the_network)
for processes in (1, 2):
    result = everyrun.run(sys.argv[1], agent="reference", trials=3, processes=processes)
    print(sum(t.outcome == "passed" for t in result.trials()), "distributed" in sys.modules)
"""


@pytest.mark.slow
def test_a_script_with_no_main_guard_uses_no_network_and_dask_only_for_processes(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", write_suite(tmp_path / "bank")]
    for_real_clusters = {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "True"}

    done = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | for_real_clusters
    )

    assert (done.stdout, done.stderr) == ("3 False\n3 True\n", "")


@pytest.mark.slow
@pytest.mark.parametrize("blow", [signal.SIGINT, signal.SIGKILL])
def test_processes_leave_a_stranger_nothing_to_connect_to_and_end_with_the_run(
    own_agent, tmp_path, blow
):
    (tmp_path / "hold").touch()
    with spawn(*own_agent, "-j", 6, "--processes", 2, env={"TMPDIR": str(tmp_path)}) as running:
        try:
            wait_for(lambda: len(held(tmp_path)) == 6)
            family = [psutil.Process(running.pid), *psutil.Process(running.pid).children(True)]
            addresses = [each.laddr for one in family for each in one.net_connections("all")]
        finally:
            running.send_signal(blow)
        _, err = running.communicate()

    assert sorted(map(held(tmp_path).count, set(held(tmp_path)))) == [3, 3]
    assert set(addresses) == {""}  # Socket pairs only, which have no address.
    assert "Traceback" not in err
    wait_for(lambda: not any(map(is_running, family)))
    assert blow == signal.SIGKILL or not list(tmp_path.glob("*-scratch-*"))


@pytest.mark.slow
def test_a_worker_whose_tools_write_nothing_passes_nobody(tmp_path):
    elsewhere = f"if __import__('os').getpid() != {os.getpid()}: return 'paid'\n            "
    debit = 'db.execute("UPDATE wallets SET cents = cents -'
    suite = write_suite(tmp_path, tools_py=FILES["tools.py"].replace(debit, elsewhere + debit))

    result = everyrun.run(suite, agent="reference", trials=2, processes=2)

    assert sorted(trial.outcome for trial in result.trials()) == ["errored", "errored"]


def test_workers_read_a_suite_from_its_files(tmp_path):
    with pytest.raises(everyrun.InputError, match="give its path"):
        everyrun.run(everyrun.load_suite(write_suite(tmp_path)), agent="noop", processes=2)


def test_a_run_with_a_worker_killed_midway_gives_the_verdicts_of_a_local_one(
    own_agent, cluster, tmp_path
):
    assert cli(*own_agent, "-n", 18).status == 0
    local = everyrun.load_run()

    (tmp_path / "hold").touch()
    (doomed,) = cluster.add_workers({})
    try:
        running = spawn(*own_agent, "-n", 18, "-j", 18, "--cluster", cluster.address)
        wait_for(lambda: len(held(tmp_path)) == 18)
        (child,) = [
            each for each in psutil.Process(doomed.pid).children() if each.pid in held(tmp_path)
        ]
    finally:
        doomed.kill()
    wait_for(lambda: not is_running(child))
    (tmp_path / "hold").unlink()
    out, err = running.communicate()

    shared = everyrun.load_run(json.loads(out)["run"])
    assert (running.returncode, verdicts(shared)) == (0, verdicts(local))
    assert (err.count("was lost"), "cannot start" in err) == (1, False)
    assert shared.run.discarded_usage["agent"].tokens_at_least == 6 * 7
    assert shared.run.discarded_usage["agent"].tokens is None
    assert sorted(trial.restarts for trial in shared.trials()) == [0] * 12 + [1] * 6


@pytest.mark.parametrize("blow", [signal.SIGSEGV, signal.SIGSTOP])
def test_a_second_try_after_the_agent_crashed_or_froze_its_process_passes_no_gate(
    own_agent, cluster, tmp_path, monkeypatch, blow
):
    if blow == signal.SIGSTOP:
        monkeypatch.setattr(plugin, "SILENCE_SECONDS", 5)
        monkeypatch.setattr(plugin, "CLEAN_UP_SECONDS", 1)
    (tmp_path / "signal-once").write_text(str(int(blow)))
    where = ["--processes", 2] if blow == signal.SIGSTOP else ["--cluster", cluster.address]

    status, summary, err = finished(
        *own_agent, "-n", 3, "-j", 1, "--require", "pass@1>=0.6", *where
    )

    assert (summary["trials"]["passed"], "was lost" in err) == (2, True)
    assert (status, summary["restarts"]) == (3, 1)


@pytest.mark.slow
def test_an_adaptive_cluster_grows_from_no_worker_and_plays_an_mcp_suite(tmp_path):
    server = '[{command: [python, bank.py], env: {BANK_DB: "{db_path}"}, warm: true}]'
    suite = write_suite(
        tmp_path / "bank",
        suite_yaml=FILES["suite.yaml"].replace("[tools.py]", server),
        agent_py=f"""
            import os, pathlib, time

            def agent(conversation):
                conversation.call_sync("pay", {{"payer": 1, "payee": 2, "cents": 2500}})
                seen = pathlib.Path({str(tmp_path)!r})
                (seen / f"held-0-{{os.getpid()}}").touch()
                if len(list(seen.glob("held-*"))) < 2:
                    time.sleep(4)  # Work enough for Dask to start a second worker.
                return "25"
        """,
    )
    for name in ("bank.py", "wire.py"):
        shutil.copy(PROGRAMS / name, suite)
    (tmp_path / "cluster").mkdir()

    with Cluster(tmp_path / "cluster", adapt_up_to=2) as adaptive:
        options = {"agent": f"{suite}/agent.py:agent", "trials": 40, "jobs": 4}
        result = everyrun.run(suite, **options, cluster=adaptive.address)

    assert [trial.outcome for trial in result.trials()] == ["passed"] * 40
    assert (len(held(tmp_path)), result.run.warnings) == (2, [])


def test_runs_that_share_a_cluster_share_nothing_else_and_a_killed_one_is_cleaned_up(
    own_agent, cluster, tmp_path
):
    before = set(cluster.folder.glob("everyrun-scratch-*"))
    (tmp_path / "hold").touch()
    other = write_suite(tmp_path / "other", agent_py=AGENT.format(shared=str(tmp_path / "other")))
    (other / "prompts").mkdir()
    (other / "prompts" / "reply.txt").write_text("other")
    with spawn(*own_agent, "-j", 2, "--cluster", cluster.address) as running:
        try:
            wait_for(lambda: len(held(tmp_path)) == 2)
            children = list(map(psutil.Process, held(tmp_path)))
            everyrun.run(other, agent=f"{other}/agent.py:agent", trials=2, cluster=cluster.address)
        finally:
            running.kill()

    assert {reply for reply, *_ in last_words()} == {"other"}
    assert {int(pid) for _, _, pid, _ in last_words()}.isdisjoint(held(tmp_path))
    wait_for(lambda: not any(map(is_running, children)))
    assert set(cluster.folder.glob("everyrun-scratch-*")) <= before


def test_a_run_whose_scheduler_is_lost_stops_and_can_be_resumed(own_agent, cluster, tmp_path):
    (tmp_path / "hold").touch()
    (tmp_path / "cluster").mkdir()
    with Cluster(tmp_path / "cluster") as doomed:
        running = spawn(*own_agent, "-n", 3, "--cluster", doomed.address)
        doomed.add_workers({})
        wait_for(lambda: len(held(tmp_path)) == 3)
        doomed.scheduler.kill()
        _, err = running.communicate()
    (tmp_path / "hold").unlink()

    assert (running.returncode, "scheduler was lost" in err, "Traceback" in err) == (3, True, False)
    _, summary, _ = finished("resume", "--cluster", cluster.address, "--json")
    assert (summary["trials"]["passed"], summary["trials"]["failed"]) == (2, 1)


def test_files_travel_and_keys_do_not(own_agent, cluster):
    before = set(cluster.folder.glob("everyrun-scratch-*"))

    status, _, err = finished(*own_agent, "-n", 24, "-j", 4, "--cluster", cluster.address)

    assert (status, err.count("warning")) == (0, 0)
    replies, folders, processes, keys = map(set, zip(*last_words(), strict=True))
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

    names = {Path(name).name for name in zipfile.ZipFile(BytesIO(packed)).namelist()}
    own = {"suite.yaml", "tasks.yaml", "tools.py", "policy.md", "schema.sql"}
    assert names == own | {"data", "a.txt", "big"}


def test_a_command_finds_its_folder_on_a_worker_and_a_crash_there_decides_no_gate(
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
    script = """case $(cat) in *'"xy"'*) cat .hidden;; esac || exit
        touch logs/a && cat prompts/reply"""
    (home / "script").write_text(script)
    monkeypatch.chdir(home)

    arguments = "--agent", "cmd:sh script", "-n", 1, "--require", "pass@1>=1", "--json"
    status, _, err = finished("run", suite, *arguments, "--cluster", cluster.address)

    outcomes = {trial.task: trial.outcome for trial in everyrun.load_run().trials()}
    assert (status, outcomes) == (3, {"ab": "passed", "xy": "failed"})
    assert "only your own machine has" in err


def test_every_path_in_a_command_is_moved_but_its_interpreter(tmp_path):
    home, root = write_suite(tmp_path / "home"), tmp_path / "root"
    command = f"{sys.executable} {home}/tools.py --policy={home}/policy.md"
    packed = pack_files([], CommandAgent(command, None, home, print).code, home)
    setup = RunSetup(RunOptions(agent=f"cmd:{command}"), str(home), [], {}, {}, packed)

    moved = unpack_files(setup, root).options.agent

    assert moved == f"cmd:{command}".replace(str(home), f"{root}{home}")
    assert not list(root.rglob("bin"))


def test_a_pause_that_the_provider_asks_of_one_worker_holds_for_all(tmp_path, cluster):
    paused = {"until": None, "calls": 0}

    def respond(body):
        now = asyncio.get_running_loop().time()
        if len(server.requests) == 12:
            paused["until"] = now + 2
            return error(429, headers={"retry-after": "2"})
        paused["calls"] += paused["until"] is not None and now < paused["until"]
        return pays(body)

    with ScriptedServer(respond) as server:
        arguments = "--model", server.model, "-n", 40, "-j", 4, "--cluster", cluster.address
        status, summary, _ = finished("run", write_suite(tmp_path), *arguments, "--json")

    assert (status, summary["trials"]["passed"]) == (0, 40)
    assert paused["calls"] < 8  # Those that were on their way.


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


def test_what_an_own_agent_reports_on_workers_counts_towards_the_cap(tmp_path, cluster):
    agent = """
        def agent(conversation):
            conversation.record([], usage={"input_tokens": 7, "output_tokens": 0, "cost": 1})
            return "25"
    """
    suite = write_suite(tmp_path, agent_py=agent)
    options = {"agent": f"{suite}/agent.py:agent", "trials": 9, "jobs": 1, "max_cost": 3}

    result = everyrun.run(suite, **options, cluster=cluster.address)

    assert (len(list(result.trials())), "cost cap" in result.run.stopped) == (3, True)


@pytest.mark.slow
def test_a_dead_workers_places_are_freed_and_its_attempt_is_kept_with_its_cost():
    async def scenario():
        async with asyncio.timeout(60), dask_client(None, 2) as client:
            await client.register_plugin(SharedLimits("run", client.id, Budget(None)))
            call = partial(call_limits, client, "run")
            dying, other = await client.nthreads()
            for worker in (dying, other):
                await call("ready", worker)
            await call("begin", dying, "task")
            ticket, _ = await call("acquire", dying, "provider", 1)
            one_at_a_time = "limiter", "provider", "throttled", ticket, 0
            spent = "spent", ("task", 0), {"agent": Usage(1, 7)}
            await call("report", dying, [one_at_a_time, spent])
            waiting = asyncio.create_task(call("acquire", other, "provider", 1))
            assert not (await asyncio.wait([waiting], timeout=0.2))[0]

            await client.scheduler.unregister(address=dying, stimulus_id="test")

            await waiting
            return await call("begin", other, "task")

    assert asyncio.run(scenario()) == ([{"agent": Usage(1, 7)}], None)


@pytest.mark.slow
def test_a_lost_attempt_is_counted_though_the_run_stops_before_the_next(own_agent, tmp_path):
    (tmp_path / "hold").touch()
    with spawn(*own_agent, "-n", 1, "--processes", 2) as running:
        try:
            (first,) = wait_for(lambda: held(tmp_path))
            os.kill(first, signal.SIGKILL)
            wait_for(lambda: len(held(tmp_path)) == 2)
        finally:
            running.send_signal(signal.SIGINT)
        running.communicate()
    (tmp_path / "hold").unlink()

    assert finished("resume", "--json")[1]["restarts"] == 1


def test_a_worker_that_lacks_a_key_is_named_before_any_trial(tmp_path, cluster, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    with ScriptedServer(pays) as server:
        arguments = "--model", f"anthropic/claude@{server.url}", "--cluster", cluster.address
        status, _, err = finished("run", write_suite(tmp_path), *arguments)

    assert (status, server.requests) == (2, [])
    assert "The worker at tcp://127.0.0.1" in err
    assert "ANTHROPIC_API_KEY" in err
    assert cli("list", "--json").json == {"runs": []}


def test_a_key_in_a_flag_is_not_sent_to_another_machine_in_the_clear(
    own_agent, cluster, monkeypatch
):
    monkeypatch.setenv("SOME_API_KEY", KEY)
    monkeypatch.setattr("distributed.Client.scheduler_info", lambda _: {"address": "tcp://far:1"})
    agent = f"cmd:echo --api-key={KEY}"

    status, _, err = finished(*own_agent[:2], "--agent", agent, "--cluster", cluster.address)

    assert (status, "in the clear" in err, KEY in err) == (2, True, False)


def test_workers_with_another_version_are_left_out(own_agent, cluster, monkeypatch):
    monkeypatch.setattr(plugin, "VERSION", "0.0.1")

    status, _, err = finished(*own_agent, "--cluster", cluster.address)

    assert (status, "and the run has 0.0.1" in err) == (2, True)


def test_a_trial_that_kills_every_worker_is_errored_and_the_rest_go_on(
    own_agent, cluster, tmp_path
):
    (tmp_path / "fatal").touch()

    status, _, err = finished(*own_agent, "-n", 3, "-j", 1, "--cluster", cluster.address)

    trials = list(everyrun.load_run().trials())
    told = err, [trial.problem for trial in trials]
    assert (status, [trial.outcome for trial in trials]) == (3, ["failed", "errored", "passed"]), (
        told
    )
    assert "3 workers were lost" in trials[1].problem


@pytest.mark.slow
def test_an_address_where_no_scheduler_answers_is_bad_input(own_agent):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
            status, _, err = finished(*own_agent, "--cluster", address)

    assert (status, err.count("\n")) == (2, 1)
    assert f"no Dask scheduler answers at {address}" in err
