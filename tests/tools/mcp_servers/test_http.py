import asyncio
import socket

import pytest
from aiohttp import web

from everyrun.processes import Command
from everyrun.records import InfrastructureError, InputError
from everyrun.tools.mcp_servers import HttpServer


@pytest.fixture
async def service():
    """A running server of an old revision. Its tool echoes the request, or gives a status."""

    async def handle(request):
        message = await request.json()
        if request.headers.get("Authorization") == "wrong":
            return web.Response(status=401)
        if "id" not in message:
            return web.Response(status=202)
        arguments = message.get("params", {}).get("arguments", {})
        if "hang" in arguments:
            await asyncio.Event().wait()
        if "status" in arguments:
            return web.Response(status=arguments["status"], text="<html>")
        seen = {"headers": {k.lower(): v for k, v in request.headers.items()}, **request.query}
        about = {"capabilities": {}, "serverInfo": {"name": "old", "version": "1"}}
        result = {
            "initialize": {"protocolVersion": "2025-03-26", **about},
            "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
            "tools/call": {"content": [], "structuredContent": seen},
        }.get(message["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "What?"}}
        return web.json_response({"jsonrpc": "2.0", "id": message["id"], **reply})

    app = web.Application()
    app.router.add_post("/mcp", handle)
    runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    yield f"http://127.0.0.1:{runner.addresses[0][1]}/mcp"
    await runner.cleanup()


@pytest.mark.parametrize(
    ("host", "own", "told"),
    [
        ("127.0.0.1", {}, "postgresql://app:pw@db/trial"),
        ("tools.test", {}, "postgresql://app@db/trial"),
        ("tools.test", {"X-Everyrun-Db-Url": "{db_url}"}, "postgresql://app:pw@db/trial"),
    ],
)
def test_a_server_elsewhere_gets_the_password_only_if_the_suite_says_so(host, own, told):
    server = HttpServer(f"https://{host}/mcp", own)
    _, headers = server._address({"db_url": "postgresql://app:pw@db/trial"})
    assert headers["x-everyrun-db-url"] == told


@pytest.mark.slow
async def test_a_running_server_is_told_the_trials_database(service, running, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", "made-up")
    headers = {"Authorization": "Bearer ${CRM_TOKEN}", "X-File": "{db_path}"}
    server = await running(HttpServer(service + "?db={db_path}", headers))
    values = {"db_url": "sqlite:///1", "db_path": "/a&b=é", "now": "2026-03-02T09:00:00"}
    async with server.connect(values, 30) as connection:
        seen, _ = await connection.call("echo", {})
    assert '"x-everyrun-db-url": "sqlite:///1"' in seen
    assert '"x-everyrun-now": "2026-03-02T09:00:00"' in seen
    assert '"authorization": "Bearer made-up"' in seen
    assert '"x-file": "/a&b=%C3%A9"' in seen
    assert '"db": "/a&b=é"' in seen


async def test_a_server_that_is_told_the_password_is_not_reached_by_proxy(
    service, running, monkeypatch
):
    look_up = socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda _, *a, **k: look_up("127.0.0.1", *a, **k))
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    server = await running(HttpServer(service.replace("127.0.0.1", "tools.localhost"), {}))
    with socket.socket() as dead_proxy:
        dead_proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{dead_proxy.getsockname()[1]}")
        async with server.connect({"db_url": "postgresql://app:pw@db/trial"}, 30) as connection:
            seen, _ = await connection.call("echo", {})
    assert "app:pw@db" in seen


@pytest.mark.parametrize("status", [502, 404, 302, 202, 200])
async def test_a_gateways_page_is_not_taken_for_the_tools_refusal(service, running, status):
    async with (await running(HttpServer(service, {}))).connect({}, 30) as connection:
        with pytest.raises(InfrastructureError, match=f"HTTP {status}"):
            await connection.call("echo", {"status": status})


@pytest.mark.parametrize("transport", ["streamable-http", "sse"])
async def test_a_server_that_is_down_is_named_without_its_key(running, monkeypatch, transport):
    monkeypatch.setenv("CRM_TOKEN", "made-up")
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{not_listening.getsockname()[1]}/${{CRM_TOKEN}}"
        server = await running(HttpServer(url, {}, transport=transport))
        with pytest.raises(InfrastructureError, match=r"\$\{CRM_TOKEN\} failed \(Conn") as caught:
            async with server.connect({}, 30):
                pass
    assert "made-up" not in str(caught.value)


async def test_a_call_that_hangs_runs_out_of_time(service, running):
    async with (await running(HttpServer(service, {}))).connect({}, 0.1) as connection:
        with pytest.raises(InfrastructureError, match=r"did not answer in 0\.1 s"):
            await connection.call("echo", {"hang": True})


async def test_a_refused_key_shows_the_status(service, running):
    server = await running(HttpServer(service, {"Authorization": "wrong"}))
    with pytest.raises(InfrastructureError, match=r"HTTP 401 Unauthorized.* while starting"):
        async with server.connect({}, 30):
            pass


async def test_a_header_cannot_smuggle_another(service, running):
    with pytest.raises(InputError, match="one line of ASCII"):
        await running(HttpServer(service, {"X-A": "1\r\nX-B: 2"}))


@pytest.mark.slow
@pytest.mark.parametrize(("transport", "path"), [("streamable-http", "mcp"), ("sse", "sse")])
async def test_a_command_serves_each_trial_on_its_own_port(folder, running, transport, path):
    command = Command(("python", "sdk_server.py", transport, "{port}"), folder)
    url = "http://127.0.0.1:{port}/" + path
    server = await running(HttpServer(url, {}, transport=transport, command=command, warm=True))

    async def trial(name, last_tool):
        async with server.connect({"db_url": name}, 30) as connection:
            assert await connection.call("database", {}) == (name, False)
            assert await connection.call("header", {"name": "x-everyrun-db-url"}) == (name, False)
            assert await connection.call("refuse", {}) == ("Error: not today", True)
            try:
                return await connection.call(last_tool, {})
            except InfrastructureError as error:
                return str(error)

    died, fine = await asyncio.gather(trial("one", "die"), trial("two", "database"))
    assert 'during a call to "die"' in died
    assert "the vault is on fire" in died
    assert fine == ("two", False)


@pytest.mark.slow
async def test_a_command_that_exits_before_it_listens_is_shown(folder, running):
    command = Command(("sh", "-c", "echo no license >&2; exit 5"), folder)
    server = await running(HttpServer("http://127.0.0.1:{port}", {}, command=command))
    with pytest.raises(InfrastructureError, match=r"(?s)status 5 while starting.*\nno license"):
        async with server.connect({}, 30):
            pass
