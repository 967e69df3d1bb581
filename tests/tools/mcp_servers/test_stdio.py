import asyncio
import json

import pytest

from everyrun.records import InfrastructureError
from everyrun.tools.mcp_servers import connection as connections

either_way = pytest.mark.parametrize("warm", [False, True], ids=["cold", "warm"])


def text(words):
    return {"type": "text", "text": words}


@pytest.fixture
async def puppet(stdio):
    async with (await stdio("python", "puppet.py")).connect({}, 30) as connection:
        yield connection


@pytest.mark.parametrize("flags", [[], ["--newest-only"]], ids=["oldest", "newest"])
async def test_every_page_of_tools_is_read_in_any_protocol_revision(stdio, flags):
    async with (await stdio("python", "puppet.py", *flags)).connect({}, 30) as connection:
        assert [tool.name for tool in connection.tools] == ["evaluate", "reply"]
        assert await connection.call("evaluate", {"code": "6 * 7"}) == ("42", False)


@pytest.mark.slow
async def test_a_server_on_the_official_sdk_works(stdio):
    async with (await stdio("python", "sdk_server.py", "stdio")).connect({}, 30) as connection:
        assert connection.tools[0].description == "Add two numbers."
        assert connection.tools[0].parameters["required"] == ["a", "b"]
        assert await connection.call("add", {"a": 1, "b": 2}) == ("3", False)
        assert (await connection.call("add", {"a": "one"}))[1]


async def test_each_kind_of_result_becomes_text(puppet):
    image = {"type": "image", "data": "AAAA", "mimeType": "image/png"}
    page = {"type": "resource", "resource": {"uri": "x:1", "text": "a page"}}
    link = {"type": "resource_link", "uri": "x:2"}
    for result, expected in [
        ({"content": [text("a"), text("b")], "structuredContent": {"c": 1}}, ("a\nb", False)),
        ({"content": [], "structuredContent": {"é": 1}}, ('{"é": 1}', False)),
        ({"content": [image]}, ("[image: image/png, not shown]", False)),
        ({"content": [page, link]}, ("a page\n[resource: x:2]", False)),
        ({"content": [text("no")], "isError": True}, ("no", True)),
    ]:
        assert await puppet.call("reply", {"result": result}) == expected


async def test_a_json_rpc_error_is_a_failed_result(puppet):
    error = {"code": -32602, "message": "not today"}
    assert await puppet.call("reply", {"error": error}) == ("Error: not today", True)


@pytest.mark.slow
async def test_a_malformed_result_breaks_the_trial_and_is_not_the_agents_fault(puppet):
    with pytest.raises(InfrastructureError, match="content is not a list"):
        await puppet.call("reply", {"result": {"content": "done"}})


@pytest.mark.parametrize("value", [float("nan"), "\ud83d"], ids=["nan", "surrogate"])
async def test_arguments_that_cannot_be_sent_go_back_to_the_agent(puppet, value):
    problem, failed = await puppet.call("evaluate", {"code": value})
    assert failed
    assert "not valid JSON" in problem


async def test_megabytes_pass_whole_in_both_directions(puppet):
    words = "é\n" * 1_000_000
    assert await puppet.call("reply", {"result": {"content": [text(words)]}}) == (words, False)


async def test_half_an_emoji_does_not_lose_the_reply(puppet):
    assert await puppet.call("evaluate", {"code": "'cut ' + chr(0xD83D)"}) == ("cut ?", False)


async def test_stray_output_and_notifications_are_passed_over(puppet):
    code = """(
        print("Listening..."), print([1]), print('{"id": 4, "result": {}}'),
        wire.send(method="notifications/message"), print("{no line end} ", end=""), "fine"
    )[-1]"""
    assert await puppet.call("evaluate", {"code": code}) == ("fine", False)


@pytest.mark.parametrize(("method", "key"), [("ping", "result"), ("roots/list", "error")])
async def test_a_servers_own_request_is_answered(puppet, method, key):
    code = f"wire.send(id='mine', method='{method}') or sys.stdin.readline()"
    answer = json.loads((await puppet.call("evaluate", {"code": code}))[0])
    assert answer.keys() == {"jsonrpc", "id", key}
    assert answer["id"] == "mine"


@either_way
async def test_a_server_gets_only_the_keys_that_the_suite_names(stdio, monkeypatch, warm):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-1")
    monkeypatch.setenv("CRM_TOKEN", "made-up-2")
    server = await stdio("python", "puppet.py", env={"CRM": "${CRM_TOKEN} {db_url}"}, warm=warm)
    async with server.connect({"db_url": "sqlite:///1"}, 30) as connection:
        environment, _ = await connection.call("evaluate", {"code": "dict(os.environ)"})
    assert "sk-made-up-1" not in environment
    assert "'CRM': 'made-up-2 sqlite:///1'" in environment
    assert "'EVERYRUN_DB_URL': 'sqlite:///1'" in environment


@either_way
@pytest.mark.parametrize(
    ("code", "problem"),
    [
        ("sys.exit('out of ink')", r"(?s)exited with status 1 during a call.*out of ink"),
        ("1 / 0", r"(?s)exited with status 1 .*ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "was killed by signal 9"),
    ],
    ids=["exit", "exception", "signal"],
)
async def test_a_death_is_explained_and_spares_other_trials(stdio, warm, code, problem):
    server = await stdio("python", "puppet.py", warm=warm)
    async with server.connect({}, 30) as doomed, server.connect({}, 30) as other:
        for _ in range(2):
            with pytest.raises(InfrastructureError, match=problem):
                await doomed.call("evaluate", {"code": code})
        assert await other.call("evaluate", {"code": "1"}) == ("1", False)


@pytest.mark.slow
@either_way
async def test_a_hung_server_is_killed_with_what_it_started(stdio, ended, warm):
    server = await stdio("python", "puppet.py", warm=warm)
    code = "print('stuck', subprocess.Popen(['sleep', '600']).pid, os.getpid(), file=sys.stderr)"

    async def trial():
        async with server.connect({}, 1) as connection:
            await connection.call("evaluate", {"code": f"{code} or time.sleep(600)"})

    with pytest.raises(InfrastructureError, match="did not answer in 1 s") as caught:
        await trial()
    for pid in str(caught.value).rpartition("\nstuck ")[2].split():
        assert await ended(int(pid))


@pytest.mark.slow
async def test_a_death_is_noticed_while_a_grandchild_holds_the_output_open(puppet):
    with pytest.raises(InfrastructureError, match="exited with status 4"):
        await puppet.call("evaluate", {"code": "subprocess.Popen(['sleep', '600']), os._exit(4)"})


@pytest.mark.slow
async def test_a_program_that_does_not_speak_mcp_is_shown(stdio, monkeypatch):
    monkeypatch.setattr(connections, "START_SECONDS", 1)
    server = await stdio("sh", "-c", "echo Serving on port 80$((40 + 40)); sleep 600")
    with pytest.raises(InfrastructureError, match=r"(?s)while starting.*not MCP.*port 8080"):
        async with server.connect({}, 1):
            pass


@either_way
async def test_trials_cancelled_at_any_moment_leave_the_server_usable(stdio, warm):
    server = await stdio("python", "puppet.py", warm=warm)

    async def trial():
        async with server.connect({}, 30) as connection:
            return await connection.call("evaluate", {"code": "1"})

    for turns in range(1, 14):
        task = asyncio.create_task(trial())
        for _ in range(turns):
            await asyncio.sleep(0)
        task.cancel()
        await asyncio.wait([task])
    assert await trial() == ("1", False)


@either_way
@pytest.mark.parametrize(
    ("values", "env", "seen"),
    [
        ({"db_url": "sqlite:///trial"}, {}, "sqlite:///trial"),
        ({"db_url": "sqlite:///trial"}, {"DATABASE_URL": "named"}, "named"),
        ({}, {}, "sqlite:////dev/null/everyrun_needs_isolate.db"),
    ],
)
async def test_database_url_is_the_trials_unless_the_suite_says_otherwise(
    stdio, monkeypatch, warm, values, env, seen
):
    monkeypatch.setenv("DATABASE_URL", "sqlite:///live")
    server = await stdio("python", "puppet.py", env=env, warm=warm)
    async with server.connect(values, 30) as connection:
        assert (await connection.call("evaluate", {"code": "os.getenv('DATABASE_URL')"}))[0] == seen
