import asyncio
import json
import os
import shlex
import signal
import sys
import threading
import time
import urllib.error
import venv
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from support import agent_kinds
from support.suites import MORE_TASKS, PAY_BEN, cli, spawn, write_suite

import everyrun

KINDS = agent_kinds.__file__
VERDICTS = {
    "pay-ben": ("passed", None),
    "pay-rent": ("failed", "wrong_record"),
    "locked-wallet": ("passed", None),
}


def verdicts(tmp_path, agent, **options):
    suite = write_suite(tmp_path / "suite", tasks_yaml=MORE_TASKS)
    result = everyrun.run(suite, agent=agent, trials=1, **options)
    return {trial.task: (trial.outcome, trial.failure_kind) for trial in result.trials()}


def one_trial(tmp_path, agent, **options):
    result = everyrun.run(write_suite(tmp_path / "suite"), agent=agent, trials=1, **options)
    return next(result.trials())


def script(tmp_path, code):
    (tmp_path / "agent.py").write_text(code)
    return tmp_path / "agent.py"


def command(path):
    return f"cmd:{shlex.join([sys.executable, str(path)])}"


@contextmanager
def service(respond, retry_after="0"):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            status, reply = respond(body, self.headers)
            self.send_response(status)
            self.send_header("retry-after", retry_after)
            self.end_headers()
            self.wfile.write(json.dumps({"choices": [{"message": {"content": reply}}]}).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1"
        server.shutdown()


def as_a_service(body, headers):
    return 200, agent_kinds.answer(
        body["messages"], agent_kinds.over_mcp(headers["X-Everyrun-Mcp-Url"])
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("agent", "isolate"),
    [
        (f"{KINDS}:function", False),
        (f"{KINDS}:function", True),
        (f"{KINDS}:function_over_mcp", False),
        (f"{KINDS}:function_over_mcp", True),
        (command(KINDS), False),
    ],
)
def test_every_kind_of_agent_gets_the_same_verdicts(tmp_path, agent, isolate):
    assert verdicts(tmp_path, agent, isolate=isolate) == VERDICTS


@pytest.mark.slow
def test_a_running_service_gets_the_same_verdicts(tmp_path):
    with service(as_a_service) as url:
        assert verdicts(tmp_path, url) == VERDICTS


def test_an_agent_runs_in_an_interpreter_that_has_none_of_our_packages(tmp_path):
    venv.create(tmp_path / "env", symlinks=True)
    path = script(
        tmp_path,
        "import importlib.util, os, everyrun\n"
        "URL = os.environ['EVERYRUN_DB_URL']\n"
        "async def agent(conversation: everyrun.Conversation):\n"
        "    assert URL == conversation.db_url and not importlib.util.find_spec('pydantic')\n"
        f"    await conversation.call(*{PAY_BEN})\n"
        "    conversation.record(usage={'input_tokens': 5, 'output_tokens': 1})\n"
        "    return '25'\n",
    )
    trial = one_trial(tmp_path, f"{path}:agent", python=tmp_path / "env")

    assert (trial.outcome, trial.usage["agent"].tokens) == ("passed", 6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "outcome", "problem"),
    [
        ("import os; os._exit(9)", "failed", "exited with status 9"),
        ("raise KeyError('x')", "failed", "KeyError"),
        ("raise everyrun.InfrastructureError('down', retry_after=0)", "errored", "down"),
    ],
)
def test_a_process_that_crashes_fails_and_one_that_is_throttled_does_not(
    tmp_path, body, outcome, problem
):
    path = script(tmp_path, f"import everyrun\ndef agent(conversation):\n    {body}\n")
    trial = one_trial(tmp_path, f"{path}:agent", isolate=True)

    assert trial.outcome == outcome
    assert problem in trial.problem


@pytest.mark.slow
def test_an_agent_that_does_not_load_is_bad_input_and_leaves_no_run(tmp_path):
    path = script(tmp_path, "\nimport no_such_framework\n")
    done = cli("run", write_suite(tmp_path / "suite"), "--agent", f"{path}:agent", "--isolate")

    assert done.status == 2
    assert "agent.py:2" in done.err
    assert cli("list", "--json").json == {"runs": []}


def test_a_command_can_report_its_steps_and_usage(tmp_path):
    steps = [
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "think"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "hm"},
    ]
    report = {"reply": "No.", "steps": steps, "usage": {"prompt_tokens": 9, "completion_tokens": 1}}
    trial = one_trial(
        tmp_path, command(script(tmp_path, f"print('banner\\n' + {json.dumps(report)!r})"))
    )

    assert [step.body for step in trial.steps[2:]] == ["think({})", "hm", "No."]
    assert trial.usage["agent"].tokens == 10


@pytest.mark.parametrize(("status", "outcome"), [(1, "failed"), (75, "errored")])
def test_a_commands_exit_status_tells_a_crash_from_an_outage(tmp_path, status, outcome):
    code = "import sys; print('{\"retry_after\": 0}'); print('why', file=sys.stderr)\n"
    code += f"sys.exit({status})"
    trial = one_trial(tmp_path, command(script(tmp_path, code)))

    assert trial.outcome == outcome
    assert "why" in trial.problem


def test_a_reply_over_the_limit_fails_and_says_so(tmp_path, monkeypatch):
    for kind in ("command", "remote"):
        monkeypatch.setattr(f"everyrun.agents.{kind}.MAX_REPLY_BYTES", 100)
    with service(lambda *_: (200, "x" * 101)) as url:
        for agent in (url, command(script(tmp_path, "print('x' * 101)"))):
            trial = one_trial(tmp_path, agent)
            assert trial.outcome == "failed"
            assert "over the limit" in trial.problem


@pytest.mark.slow
@pytest.mark.parametrize(("status", "outcome"), [(429, "passed"), (503, "passed"), (500, "failed")])
def test_a_busy_service_is_tried_again_and_a_broken_one_fails(tmp_path, status, outcome):
    statuses = iter([status])

    def respond(body, headers):
        _, reply = as_a_service(body, headers)
        return next(statuses, 200), reply

    with service(respond) as url:
        assert one_trial(tmp_path, url).outcome == outcome


def test_a_service_that_names_a_far_date_to_come_back_is_not_asked_again(tmp_path):
    asked = []

    def respond(body, headers):
        asked.append(body)
        return 429, ""

    with service(respond, retry_after="Fri, 01 Jan 2100 00:00:00 GMT") as url:
        result = everyrun.run(write_suite(tmp_path), agent=url, trials=1)

    assert (result.exit_status, len(asked)) == (3, 1)


@pytest.mark.parametrize(
    "agent",
    ["cmd:no-such-program", "cmd:", "cmd:sh 'open", "refrence", "no.py:f", "http://127.0.0.1:port"],
)
def test_an_agent_that_cannot_exist_is_bad_input(tmp_path, agent):
    done = cli("run", write_suite(tmp_path), "--agent", agent)

    assert (done.status, done.err.count("\n")) == (2, 1)


def test_the_official_client_sees_the_tools_and_their_errors(tmp_path):
    from mcp import Client

    async def agent(conversation):
        async with Client(conversation.mcp_url) as client:
            names = [tool.name for tool in (await client.list_tools()).tools]
            refused = await client.call_tool("get_wallet", {"wallet_id": 9})
            await client.call_tool(*PAY_BEN)
        return f"25 {names} {refused.is_error} {refused.content[0].text}"

    trial = one_trial(tmp_path, agent)

    assert trial.outcome == "passed"
    assert trial.steps[-1].text == "25 ['get_wallet', 'pay'] True Error: No wallet 9."


@pytest.mark.slow
def test_200_trials_at_once_see_nothing_of_each_other(tmp_path):
    tools = (
        "from everyrun import tool\n"
        "@tool\ndef mark(db, text: str):\n    db.execute('INSERT INTO marks VALUES (?)', (text,))\n"
        "@tool\ndef marks(db):\n    return [row[0] for row in db.execute('SELECT * FROM marks')]\n"
    )
    suite = write_suite(
        tmp_path,
        suite_yaml="{backend: {setup: schema.sql}, tools: tools.py, tasks: tasks.yaml}",
        schema_sql="CREATE TABLE marks (text TEXT);",
        tools_py=tools,
        tasks_yaml="- {id: mark, request: Go., expect: {changes: any, says: alone}}",
    )
    all_marked, urls = asyncio.Barrier(200), set()

    async def agent(conversation):
        urls.add(url := conversation.mcp_url)
        call = agent_kinds.over_mcp(url)
        await asyncio.to_thread(call, "mark", {"text": conversation.trial_id})
        await all_marked.wait()
        seen = json.loads(await asyncio.to_thread(call, "marks", {}))
        return "alone" if seen == [conversation.trial_id] else str(seen)

    result = everyrun.run(suite, agent=agent, trials=200, jobs=200)

    assert result.summary.trials.passed == len(urls) == 200


def test_a_trials_url_dies_with_it_and_cannot_be_guessed(tmp_path):
    urls, statuses = [], []

    def agent(conversation):
        guess = f"{conversation.mcp_url.rsplit('/', 2)[0]}/{conversation.trial_id}/mcp"
        for url in [*urls, guess]:
            with pytest.raises(urllib.error.HTTPError) as refusal:
                agent_kinds.mcp(url, "tools/list")
            statuses.append(refusal.value.code)
            refusal.value.close()
        urls.append(conversation.mcp_url)

    everyrun.run(write_suite(tmp_path), agent=agent, trials=2, jobs=1)

    assert statuses == [404, 404, 404]


@pytest.mark.slow
def test_no_process_of_an_agent_outlives_a_killed_run(tmp_path):
    pid_file = tmp_path / "pid"
    agent = f"cmd:sh -c 'sleep 600 & echo $! > {pid_file}; wait'"
    with spawn("run", write_suite(tmp_path / "suite"), "--agent", agent, "-n", 1) as process:
        while not (pid_file.exists() and pid_file.read_text()):
            assert process.poll() is None, process.stderr.read()
            time.sleep(0.05)
        process.kill()
    pid = int(pid_file.read_text())

    def alive():
        with suppress(ProcessLookupError, FileNotFoundError):
            os.kill(pid, 0)
            return sys.platform != "linux" or ") Z" not in Path(f"/proc/{pid}/stat").read_text()

    for _ in range(600):
        time.sleep(0.05 if alive() else 0)
    assert not alive()


@pytest.mark.slow
def test_serve_grades_what_a_client_did_and_lists_what_it_could_not_hear(tmp_path):
    with spawn("serve", write_suite(tmp_path), "--task", "pay-ben", "--json") as process:
        url = next(line.split()[1] for line in process.stderr if line.startswith("MCP:"))
        agent_kinds.over_mcp(url)("pay", {"payer": 1, "payee": 3, "cents": 2500})
        process.send_signal(signal.SIGINT)
        trial = json.loads(process.communicate()[0])

    assert (process.returncode, trial["failure_kind"]) == (0, "wrong_record")
    assert [(c["name"], c["passed"]) for c in trial["checks"]] == [
        ("changes", False),
        ("says", None),
    ]


@pytest.mark.slow
def test_serve_ends_by_itself_when_its_sandbox_breaks(tmp_path):
    tools = "import everyrun\n@everyrun.tool\ndef pay():\n"
    tools += "    raise everyrun.InfrastructureError('down')"
    suite = write_suite(
        tmp_path, tools_py=tools, tasks_yaml="- {id: t, request: Go., expect: {changes: []}}"
    )
    with spawn("serve", suite, "--task", "t", "--json") as process:
        url = next(line.split()[1] for line in process.stderr if line.startswith("MCP:"))
        with suppress(OSError):  # It may be gone before it has answered.
            agent_kinds.over_mcp(url)("pay", {})
        trial = json.loads(process.communicate()[0])

    assert (process.returncode, trial["problem"]) == (3, "down")


def test_a_script_that_runs_its_own_agent_is_not_run_again_by_loading_that_agent(tmp_path):
    suite = write_suite(tmp_path / "suite")
    code = f"import everyrun\ndef agent(): ...\neveryrun.run({str(suite)!r}, agent=agent)\n"
    done = cli("run", suite, "--agent", f"{script(tmp_path, code)}:agent")

    assert (done.status, "agent.py:3" in done.err, "__main__" in done.err) == (2, True, True)


def test_a_program_finds_the_trials_database_where_it_would_find_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv("DATABASE_URL", "sqlite:///production.db")
    trial = one_trial(tmp_path, """cmd:sh -c 'echo "$DATABASE_URL $EVERYRUN_DB_URL"'""")

    usual, ours = trial.steps[-1].text.split()
    assert usual == ours
