import asyncio
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import httpx
import pytest

from everyrun.tools.loopback import HttpResponse, TrialRouter, serve


@pytest.fixture
async def router():
    router = TrialRouter()
    async with router.listening():
        yield router


@pytest.fixture
async def client():
    async with httpx.AsyncClient(trust_env=False) as client:
        yield client


async def echo(request):
    return HttpResponse(200, request.path.encode() + request.body)


async def test_a_url_needs_its_token_and_dies_with_its_trial(router, client):
    with router.serving(echo) as url:
        assert (await client.post(f"{url}/a%2Fb?c=d", content="!")).text == "/a%2Fb!"
        assert (await client.get(f"{url[:-1]}/a")).status_code == 404
    assert (await client.get(f"{url}/a")).status_code == 404


async def test_a_request_over_the_limit_is_refused(router, client, monkeypatch):
    monkeypatch.setattr("everyrun.tools.loopback.MAX_BODY_BYTES", 10)
    with router.serving(echo) as url:
        assert (await client.post(url, content=bytes(10))).status_code == 200
        assert (await client.post(url, content=bytes(11))).status_code == 413


async def test_a_redirect_stays_under_the_token(router, client):
    async def moved(request):
        return HttpResponse(307, headers=[(b"location", b"/new")])

    with router.serving(moved) as url:
        assert (await client.get(url)).headers["location"] == f"{url}/new"


async def test_a_request_is_handled_though_its_client_has_already_left(router):
    seen = asyncio.Queue()

    async def note(request):
        seen.put_nowait(request.body)
        return HttpResponse(204)

    with router.serving(note) as url:
        parts = urlsplit(url)
        with socket.create_connection((parts.hostname, parts.port)) as connection:
            head = f"POST {parts.path} HTTP/1.1\r\nHost: x\r\nContent-Length: 2\r\n\r\n"
            connection.sendall(f"{head}hi".encode())
        assert await asyncio.wait_for(seen.get(), 30) == b"hi"


async def test_a_response_is_streamed_and_stopping_ends_it_quietly(client, caplog):
    async def endless(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        await send({"type": "http.response.body", "body": b"first", "more_body": True})
        await asyncio.Event().wait()

    async def handler(request):
        return endless

    async with serve(handler) as url:
        chunks = (await client.send(client.build_request("GET", url), stream=True)).aiter_bytes()
        assert await anext(chunks) == b"first"
    with pytest.raises(httpx.TransportError):
        await anext(chunks)
    assert not caplog.records


async def test_a_request_with_no_token_is_refused_before_its_body_is_sent(router):
    with router.serving(echo) as url:
        reader, writer = await asyncio.open_connection("127.0.0.1", urlsplit(url).port)
        writer.write(b"POST /guess HTTP/1.1\r\nHost: x\r\nContent-Length: 1000000\r\n\r\n")
        try:
            assert b" 404 " in await asyncio.wait_for(reader.readline(), 30)
        finally:
            writer.close()


@pytest.mark.parametrize("turns", range(6))
async def test_a_connection_that_is_made_as_the_server_stops_is_dropped(turns):
    async with serve(echo) as url:
        late = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=5)
        for _ in range(turns):
            await asyncio.sleep(0)

    with late, suppress(ConnectionResetError):
        assert late.recv(1) == b""
