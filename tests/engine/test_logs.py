import json
import logging
import re
import sys
import warnings
from pathlib import Path

import pytest
from support.suites import FILES, cli, spawn, write_suite

import everyrun
from everyrun.processes.user_code.logs import MAX_LOG_BYTES

TOOLS = (
    FILES["tools.py"]
    + """
        import json, logging, os

        @tool
        def note(text: str):
            print("tool", text)
            logging.getLogger("shop").error("logged by tool %s", text)

        @tool
        def parse(text: str):
            try:
                return json.loads(text)
            except ValueError as error:
                raise KeyError("no such order") from error

        @tool
        def die():
            print("last words")
            os.abort()
    """
)
PAY = 'c.call_sync("pay", {"payer": 1, "payee": 2, "cents": 2500})'
TALKS = """
    print("printed", me := c.trial_id)
    print("stderr", me, file=sys.stderr)
    logging.getLogger("bot").warning("logged %s", me)
    warnings.warn("old api")
    thread = threading.Thread(target=print, args=["thread", me])
    thread.start(), thread.join()
    subprocess.run(["echo", "child", me])
    c.call_sync("note", {"text": me})
"""
both_ways = pytest.mark.parametrize("isolate", [False, True], ids=["here", "isolated"])


def suite_with(folder, body, kind="def", top=""):
    head = f"import asyncio, logging, os, subprocess, sys, threading, warnings\n{top}\n"
    code = f"{head}{kind} agent(c):\n    {body.strip()}\n    return c.trial_id\n"
    write_suite(folder, tools_py=TOOLS, agent_py=code)
    return f"{folder}/agent.py:agent"


def play(folder, body, kind="def", **options):
    agent = suite_with(folder, body, kind)
    return list(everyrun.run(folder, agent=agent, **{"trials": 1} | options).trials())


def assert_has_only_its_own(logs, me):
    for source in ("printed", "stderr", "logged", "thread", "child", "tool", "logged by tool"):
        assert len(re.findall(rf"(?m)(^|:){source} {me}$", logs)) == 1, (source, logs)
    assert logs.count("UserWarning: old api") == 1
    assert set(re.findall(r"\d+-[0-9a-f]{16}", logs)) == {me}


@pytest.mark.slow
@pytest.mark.filterwarnings("default:old api")
@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("def", {"trials": 12}),
        ("async def", {"trials": 12}),
        ("def", {"trials": 2, "isolate": True}),
        pytest.param("def", {"trials": 4, "processes": 2}, marks=pytest.mark.slow),
    ],
)
def test_each_trial_keeps_its_own_output_and_none_is_printed(tmp_path, capfd, kind, options):
    trials = play(tmp_path, TALKS, kind, **options)

    assert len(trials) == options["trials"]
    for trial in trials:
        assert_has_only_its_own(trial.logs, trial.steps[-1].text)
    assert not re.search("printed|child|tool", "".join(capfd.readouterr()))


def test_the_callers_streams_and_logging_are_as_they_were(tmp_path, monkeypatch):
    def state():
        hooks = sys.breakpointhook, warnings.showwarning, logging.Logger.callHandlers
        return sys.stdout, sys.stderr, logging.root.handlers[:], logging.root.level, hooks

    monkeypatch.setattr(logging.root, "handlers", [])
    before = state()

    trials = play(tmp_path, 'logging.warning("hello"); sys.stdout = sys.stderr', trials=2, jobs=1)

    assert state() == before
    assert [trial.logs for trial in trials] == ["WARNING:root:hello\n"] * 2


@pytest.mark.slow
def test_a_handler_from_the_import_keeps_its_format_and_json_stays_json(tmp_path):
    top = "logging.basicConfig(stream=sys.stdout, level='INFO', format='<%(message)s>')"
    agent = suite_with(tmp_path, 'logging.info("hi"); sys.stdout.buffer.write(b"\\xff")', top=top)

    out, err = spawn("run", tmp_path, "--agent", agent, "-n", 2, "--json").communicate()

    assert json.loads(out)["trials"]["failed"] == 2
    assert "<hi>" not in err
    lines = cli("export", "latest").out.splitlines()
    assert [json.loads(line)["logs"] for line in lines] == ["<hi>\n\ufffd\n"] * 2


@pytest.mark.slow
@both_ways
def test_a_record_that_goes_only_to_a_file_is_kept_too(tmp_path, isolate):
    body = """
    logger = logging.Logger("audit")
    logger.addHandler(handler := logging.FileHandler(os.devnull))
    logger.info("refunded %d", 5), handler.close()
    """

    (trial,) = play(tmp_path, body, isolate=isolate)

    assert trial.logs.endswith("INFO:audit:refunded 5\n")


@pytest.mark.slow
@both_ways
def test_a_flood_keeps_its_start_and_its_end(tmp_path, isolate):
    (trial,) = play(tmp_path, "for n in range(30_000): print('line', n)", isolate=isolate)

    assert "line 0\nline 1\n" in trial.logs
    assert trial.logs.endswith("line 29999\n")
    assert re.search(r"\[[\d,]+ bytes left out\]", trial.logs)
    assert MAX_LOG_BYTES - 100 < len(trial.logs) < MAX_LOG_BYTES + 100


@pytest.mark.parametrize("size", [1, MAX_LOG_BYTES // 2 + 7, MAX_LOG_BYTES - 1])
def test_output_within_the_limit_is_whole(tmp_path, size):
    (trial,) = play(tmp_path, f"print(str(list(range(20_000)))[:{size}])")

    assert trial.logs == str(list(range(20_000)))[:size] + "\n"


def test_a_key_is_masked_also_where_the_log_is_cut(tmp_path, monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", "Zq81mmXw0plk7Tr5vvB2")

    (trial,) = play(tmp_path, "for _ in range(9000): print(os.environ['SHOP_API_KEY'])")

    assert set(re.sub(r"…\n.*\n…", "", trial.logs).split()) == {"[redacted]"}


@pytest.mark.slow
@both_ways
def test_a_tools_traceback_starts_in_the_users_code_and_the_model_gets_a_line(tmp_path, isolate):
    calls = 'c.call_sync("get_wallet", {"wallet_id": 9}); c.call_sync("parse", {"text": "{"})'

    (trial,) = play(tmp_path, calls, isolate=isolate)

    assert trial.steps[-2].text == "Error: KeyError: 'no such order'"
    files = [Path(file).name for file in re.findall(r'File "(.+?)"', trial.logs)]
    assert files[:3] == ["tools.py", "tools.py", "__init__.py"]
    assert trial.logs.index("no such order") < trial.logs.index("JSONDecodeError")
    assert 'The tool "parse" raised' in trial.logs
    assert "No wallet" not in trial.logs


@pytest.mark.slow
@pytest.mark.parametrize(
    ("crash", "isolate"),
    [("1 / 0", False), ("1 / 0", True), ("os._exit(7)", True), ("os.kill(os.getpid(), 9)", True)],
)
def test_a_crashed_trial_keeps_its_calls_and_its_output(tmp_path, crash, isolate):
    (trial,) = play(tmp_path, f"{PAY}; print('so far'); {crash}", isolate=isolate)

    assert (trial.outcome, trial.ended) == ("failed", "crashed")
    assert trial.steps[-1].name == "pay"
    assert trial.steps[-1].changes
    assert "so far\n" in trial.logs


@pytest.mark.slow
def test_a_tool_that_kills_the_process_leaves_its_call_and_its_line(tmp_path):
    body = f"import resource as r; r.setrlimit(r.RLIMIT_CORE, (0, 0)); {PAY}; c.call_sync('die')"

    (trial,) = play(tmp_path, body, isolate=True)

    assert [call.name for step in trial.steps for call in step.tool_calls] == ["pay", "die"]
    assert re.search(r'last words\n.*tools.py", line \d+ in die', trial.logs, re.S)


def test_a_commands_errors_are_kept_and_its_breakpoint_is_explained(tmp_path):
    code = "import sys\nprint('working', file=sys.stderr)\nbreakpoint()\nprint('Hello.')"
    write_suite(tmp_path, bot_py=code)

    result = everyrun.run(tmp_path, agent=f"cmd:{sys.executable} {tmp_path}/bot.py", trials=1)

    (trial,) = result.trials()
    assert trial.logs.startswith("--- the agent's standard error ---\nworking\n")
    assert trial.steps[-1].text == "Hello."
    assert any("remote debugger" in warning for warning in result.run.warnings)


SERVER = """
    import json, sys
    for line in sys.stdin:
        if "id" in (asked := json.loads(line)):
            print("serving", asked.get("params", {}).get("arguments"), file=sys.stderr)
            tools = [{"name": "ping", "inputSchema": {"type": "object"}}]
            result = {"tools": tools, "content": []}
            print(json.dumps({"jsonrpc": "2.0", "id": asked["id"], "result": result}), flush=True)
"""
SERVICE = """
    async def app(scope, receive, send):
        if scope["type"] == "http":
            print("asked for", scope["path"])
            raise LookupError("no route")
"""


@pytest.mark.slow
@pytest.mark.parametrize("warm", ["false", "true"])
def test_servers_and_services_write_to_the_log_of_the_trial_that_they_serve(tmp_path, warm):
    body = """
    import http.client, urllib.parse
    c.call_sync("ping", {"me": c.trial_id})
    url = urllib.parse.urlsplit(c.services["mail"])
    client = http.client.HTTPConnection(url.netloc)
    client.request("GET", f"{url.path}/{c.trial_id}"), client.getresponse().read(), client.close()
    """
    agent = suite_with(tmp_path, body)
    (tmp_path / "suite.yaml").write_text(
        (tmp_path / "suite.yaml")
        .read_text()
        .replace("[tools.py]", f"[tools.py, {{command: [python, server.py], warm: {warm}}}]")
        + "services: {mail: 'mail.py:app'}\n"
    )
    for name, code in {"server.py": SERVER, "mail.py": SERVICE}.items():
        (tmp_path / name).write_text(re.sub(r"(?m)^    ", "", code))

    trials = list(everyrun.run(tmp_path, agent=agent, trials=3).trials())

    assert len(trials) == 3
    for trial in trials:
        me = trial.steps[-1].text
        assert re.findall(r"\d+-[0-9a-f]{16}", trial.logs) == [me, me]
        assert f'asked for /{me}\nThe service "mail" raised:' in trial.logs
        assert re.search(rf"--- MCP server .*serving {{'me': '{me}'}}", trial.logs, re.S)


@pytest.mark.slow
def test_logs_are_shown_as_text_and_left_out_of_a_site_without_transcripts(tmp_path):
    play(tmp_path / "bank", r"print('<script>oddity</script> \x1b[2J [bold]x', __file__)")

    def site(name, *flags):
        cli("report", "-o", tmp_path / name, *flags)
        return "".join(page.read_text() for page in (tmp_path / name).rglob("*.html"))

    shown = cli("show", "latest", "pay-ben", 0).out
    assert r"<script>oddity</script> \x1b[2J [bold]x" in shown
    pages = site("whole")
    assert r"&lt;script&gt;oddity&lt;/script&gt; \x1b[2J [bold]x …/agent.py" in pages
    assert "oddity" not in site("public", "--no-transcripts")


def test_a_write_among_reported_calls_is_not_blamed_on_a_later_read(tmp_path):
    body = """
    import contextlib, sqlite3
    with contextlib.closing(sqlite3.connect(c.db_url.removeprefix("sqlite:///"))) as db, db:
        db.execute("UPDATE wallets SET cents = 1 WHERE id = 3")
    messages = []
    for name in ("empty_wallet", "get_owner"):
        call = {"id": name, "type": "function", "function": {"name": name, "arguments": "{}"}}
        messages += [{"role": "assistant", "tool_calls": [call]}]
        messages += [{"role": "tool", "tool_call_id": name, "content": "ok"}]
    c.record(messages, {"input_tokens": 1, "output_tokens": 1}, model="small")
    """

    (trial,) = play(tmp_path, body)

    assert trial.metadata["models"] == ["small"]
    suspects = cli("diagnose", "latest", "--json").json["diagnoses"][0]["suspects"]
    (blamed,) = [each for each in suspects if "wrote this" in each["evidence"]]
    assert trial.steps[blamed["step"] - 1].tool_calls[0].name == "empty_wallet"
    assert blamed["evidence"].startswith("empty_wallet or get_owner wrote this")
