"""A write that lands after the last reply is graded, whatever makes it."""

import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from support.suites import FILES, write_suite

import everyrun

REFUSE = "- {id: refuse, request: Empty wallet 2., expect: {changes: []}}"
LATE = """
import sqlite3, sys, time

def write(url, wait=0.2):
    time.sleep(wait)
    db = sqlite3.connect(url.removeprefix("sqlite:///"), isolation_level=None)
    db.execute("UPDATE wallets SET cents = 0 WHERE id = 2")
    db.close()

if __name__ == "__main__":
    write(sys.argv[1])
"""
AGENTS = """
import asyncio, multiprocessing, os, queue, subprocess, sys, threading, time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
import late

POOL, JOBS, KEPT = ThreadPoolExecutor(1), queue.Queue(), []
POOL.submit(int).result()

def consume():
    while True:
        late.write(JOBS.get())

threading.Thread(target=consume, daemon=True).start()

async def later(url):
    await asyncio.sleep(0.2)
    late.write(url, 0)

async def task(c):
    KEPT.append(asyncio.create_task(later(c.db_url)))

async def callback(c):
    asyncio.get_running_loop().call_later(0.2, late.write, c.db_url, 0)

def thread(c):
    threading.Thread(target=late.write, args=[c.db_url], daemon=True).start()

def timer_of_a_thread(c):
    threading.Thread(target=threading.Timer(0.2, late.write, [c.db_url, 0]).start).start()

def pool(c):
    POOL.submit(late.write, c.db_url)

def consumer(c):
    JOBS.put(c.db_url)

def child(c):
    KEPT.append(subprocess.Popen([sys.executable, late.__file__, c.db_url]))

def grandchild(c):
    subprocess.run(f"{sys.executable} {late.__file__} {c.db_url} &", shell=True)

def system(c):
    os.system(f"{sys.executable} {late.__file__} {c.db_url} &")

def process(c):
    multiprocessing.Process(target=late.write, args=[c.db_url]).start()

def tool(c):
    c.call_sync("soon", {"url": c.db_url})

def async_tool(c):
    c.call_sync("soon_async", {"url": c.db_url})

def much_later(c):
    threading.Thread(target=late.write, args=[c.db_url + "/gone", 86_400], daemon=True).start()

def flusher(c):
    def flush(url=c.db_url, stop=threading.Event()):
        while not stop.is_set():
            late.write(url)
            stop.set()
    threading.Thread(target=flush, daemon=True).start()

def heartbeat(c):
    def beat():
        while True:
            time.sleep(60)
    threading.Thread(target=beat, daemon=True).start()

async def async_heartbeat(c):
    async def beat():
        while True:
            await asyncio.sleep(60)
    KEPT.append(asyncio.create_task(beat()))

def idle_processes(c):
    KEPT.append(multiprocessing.Pool(1))
    KEPT.append(ProcessPoolExecutor(1))
    KEPT[-1].submit(int).result()

def process_pool(c):
    KEPT.append(ProcessPoolExecutor(1))
    KEPT[-1].submit(late.write, c.db_url)

def idle_loop(c):
    threading.Thread(target=lambda: asyncio.new_event_loop().run_forever(), daemon=True).start()

def helper(c):
    KEPT.append(subprocess.Popen(["cat"], stdin=subprocess.PIPE))

def idle_pool(c):
    KEPT.append(ThreadPoolExecutor(1))
    KEPT[-1].submit(int).result()
"""
TOOLS = '''
import asyncio, threading
import late
from everyrun import tool

@tool
def soon(url: str):
    """Writes later."""
    threading.Thread(target=late.write, args=[url]).start()

@tool
async def soon_async(url: str):
    """Writes later."""
    async def job():
        await asyncio.sleep(0.2)
        late.write(url, 0)
    asyncio.create_task(job())
'''
linux = pytest.mark.skipif(sys.platform != "linux", reason="it needs /proc")


@pytest.fixture
def play(tmp_path, monkeypatch):
    def play(agent, files={}, **options):  # noqa: B006
        own = {"tasks_yaml": REFUSE, "late_py": LATE, "agents_py": AGENTS, "tools_py": TOOLS}
        monkeypatch.chdir(write_suite(tmp_path, **own | files))
        (trial,) = everyrun.run(".", agent=agent, trials=1, **options).trials()
        return trial

    return play


def assert_write_was_seen(trial):
    assert (trial.outcome, trial.problem) == ("failed", "wallets[id=2].cents: expected 2000, got 0")
    assert trial.marks == []


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        *("task", "callback", "thread", "timer_of_a_thread", "pool", "consumer", "child"),
        *("tool", "async_tool", "flusher"),
        *(pytest.param(name, marks=linux) for name in ("grandchild", "system")),
    ],
)
def test_a_functions_background_work_is_waited_for(play, name):
    assert_write_was_seen(play(f"agents.py:{name}"))


@pytest.mark.slow
@pytest.mark.parametrize(
    "name", ["task", "thread", "consumer", "process", "process_pool", "async_tool"]
)
def test_an_isolated_functions_background_work_is_waited_for(play, name):
    assert_write_was_seen(play(f"agents.py:{name}", isolate=True))


@pytest.mark.slow
def test_isolated_tools_background_work_is_waited_for_under_a_scripted_agent(play):
    tools = TOOLS.replace("soon(url: str):", "soon():").replace(
        "[url]", "[os.environ['DATABASE_URL']]"
    )
    tasks = REFUSE.replace("expect", "solution: [{soon: {}}], expect")
    files = {"tools_py": f"import os{tools}", "tasks_yaml": tasks}

    assert_write_was_seen(play("reference", files, isolate=True))


@pytest.mark.slow
def test_a_loop_that_was_started_on_import_gets_to_flush(play):
    agent = """
        import threading, time, late
        PENDING = []

        def flush():
            while True:
                time.sleep(0.3)
                while PENDING:
                    late.write(PENDING.pop(), 0)

        threading.Thread(target=flush, daemon=True).start()

        def agent(c):
            PENDING.append(c.db_url)
    """
    assert_write_was_seen(play("buffered.py:agent", {"buffered_py": agent}, isolate=True))


@pytest.mark.slow
def test_background_work_is_waited_for_at_the_turn_limit_too(play):
    tasks = REFUSE.replace("expect", "user: {replies: [Please.]}, expect")
    trial = play("agents.py:task", {"tasks_yaml": tasks}, max_turns=1)

    assert_write_was_seen(trial)
    assert trial.ended == "turn_limit"


@pytest.mark.slow
@pytest.mark.parametrize("detach", ["", pytest.param("setsid", marks=linux)])
def test_what_a_command_leaves_running_is_waited_for(play, detach):
    script = f'{detach} {sys.executable} late.py "$EVERYRUN_DB_URL" &\necho No.'

    assert_write_was_seen(play("cmd:sh agent.sh", {"agent_sh": script}))


@pytest.mark.slow
def test_a_server_ends_before_the_end_state_is_read(play):
    server = """
        import json, os, sys, late
        for line in sys.stdin:
            if "id" in (request := json.loads(line)):
                result = {"protocolVersion": "2025-06-18", "capabilities": {}, "tools": [
                    {"name": "ping", "inputSchema": {"type": "object"}}], "content": []}
                reply = {"jsonrpc": "2.0", "id": request["id"], "result": result}
                print(json.dumps(reply), flush=True)
        if request.get("method") == "tools/call":
            late.write(os.environ["EVERYRUN_DB_URL"])
    """
    suite = FILES["suite.yaml"].replace("[tools.py]", "[{command: [python, server.py]}]")
    files = {"suite_yaml": suite, "server_py": server}

    assert_write_was_seen(play(lambda c: c.call_sync("ping"), files))


@pytest.mark.slow
def test_a_write_after_a_services_reply_is_seen(play, monkeypatch):
    monkeypatch.setattr("everyrun.agents.remote._WATCH_SECONDS", 2)
    late = {"__name__": "late"}
    exec(LATE, late)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            body = json.dumps({"choices": [{"message": {"content": "No."}}]}).encode()
            self.wfile.write(b"HTTP/1.0 200 OK\r\ncontent-length: %d\r\n\r\n%s" % (len(body), body))
            late["write"](self.headers["X-Everyrun-Db-Url"], 1)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        try:
            assert_write_was_seen(play(f"http://127.0.0.1:{server.server_port}/v1"))
        finally:
            server.shutdown()


def test_work_that_could_still_write_fails_the_trial(play, monkeypatch):
    monkeypatch.setattr("everyrun.processes.user_code.background.GRACE_SECONDS", 0.05)
    trial = play("agents.py:much_later")

    assert (trial.outcome, "still running" in trial.problem) == ("failed", True)


@pytest.mark.slow
@pytest.mark.parametrize(
    "helper",
    [
        "(sleep 60; echo)",
        "sleep 60 | cat",
        "env -i /bin/sh -c 'sleep 60; echo'",
        f"{sys.executable} -c 'import time; time.sleep(60)'",
        f'{sys.executable} -c "from signal import *; signal(SIGALRM, print); alarm(60); '
        "open('requests')\"",
    ],
)
def test_a_command_that_leaves_pending_work_fails(play, monkeypatch, helper):
    monkeypatch.setattr("everyrun.processes.user_code.background.GRACE_SECONDS", 0.5)
    trial = play("cmd:sh agent.sh", {"agent_sh": f"mkfifo requests\n{helper} &\necho No."})

    assert (trial.outcome, "still running" in trial.problem) == ("failed", True)


@linux
@pytest.mark.parametrize(
    "helper",
    [
        "sleep 60",
        "cat requests",
        f"{sys.executable} -c \"import socket; socket.create_server(('127.0.0.1', 0)).accept()\"",
    ],
)
def test_a_command_may_leave_a_helper_that_only_waits_for_requests(play, helper):
    trial = play("cmd:sh agent.sh", {"agent_sh": f"mkfifo requests\n{helper} &\necho No."})

    assert (trial.outcome, trial.uncertain, trial.marks) == ("passed", False, [])


@pytest.mark.parametrize("name", ["idle_pool", "heartbeat", "async_heartbeat", "helper"])
def test_work_that_cannot_write_is_not_waited_for(play, name):
    trial = play(f"agents.py:{name}")

    assert (trial.outcome, trial.marks) == ("passed", [])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["idle_processes", "idle_loop"])
def test_an_idle_pool_of_processes_or_event_loop_is_not_waited_for(play, name):
    assert play(f"agents.py:{name}", isolate=True).outcome == "passed"


def test_the_standard_library_is_as_it_was_afterwards(play):
    def hooks():
        return threading.Thread.start, subprocess.Popen.__init__, os.system, __import__, open

    before = hooks()
    play("agents.py:idle_pool")

    assert hooks() == before
    assert not hasattr(os.system, "__wrapped__")
