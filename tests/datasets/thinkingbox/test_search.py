"""The stand-in for Typesense, on a port of the test's own."""

import asyncio
import json
import socket
import subprocess
import sys
from contextlib import closing
from http.client import HTTPConnection

import pytest
from aiohttp import web
from datasets.thinkingbox.dataset import write_test
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli

from everyrun.datasets.thinkingbox import environment
from everyrun.datasets.thinkingbox.environment import STAND_IN_WARNING, search_available
from everyrun.datasets.thinkingbox.scripts.search_server import search as ranked
from everyrun.records import InputError

OTHER_RUN = """
import asyncio, sys
from everyrun.datasets.thinkingbox import environment
environment.SEARCH_PORT = int(sys.argv[1])
async def hold():
    async with environment.search_available([]):
        print("held", flush=True)
        await asyncio.Event().wait()
asyncio.run(hold())
"""


@pytest.fixture(autouse=True)
def port(monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as free:
        monkeypatch.setattr(environment, "SEARCH_PORT", free.getsockname()[1])
    monkeypatch.setenv("SEARCH_PORT", str(environment.SEARCH_PORT))
    return environment.SEARCH_PORT


def ask(method, path, body=None):
    with closing(HTTPConnection("127.0.0.1", environment.SEARCH_PORT)) as connection:
        connection.request(method, path, json.dumps(body))
        response = connection.getresponse()
        return response.status, json.load(response)


def texts(result):
    return [hit["document"]["text"] for group in result["grouped_hits"] for hit in group["hits"]]


@pytest.mark.slow
def test_an_agent_finds_the_policy_and_the_run_is_marked(tmp_path):
    snippets = "[Loans last a month., Late fees are waived once., Dogs wait outside.]"
    settings = f"init: {{library: {{sources: [{{name: policy, snippets: {snippets}}}]}}}}"
    test = write_test(
        tmp_path, "assert 'waived' in x.tool_calls[0].tool_response.content", settings
    )
    with ScriptedServer(in_order(calls(("search", {"query": "waiving a fee"})), "OK.")) as server:
        result = cli("run", test, "--model", server.model, "-n", 1, "--json").json

    assert (result["trials"]["passed"], result["warnings"]) == (1, [STAND_IN_WARNING])


@pytest.mark.parametrize("query", ['fees" OR (NEAR', "fee*", "text: FEES -"])
def test_a_query_is_only_words_and_every_document_is_a_neighbour(query):
    documents = [{"source": text, "text": text} for text in ("loans", "dogs", "late fees")]

    assert texts(ranked(documents, {"q": query, "query_by": "text"})) == ["late fees"]
    by_meaning = ranked(documents, {"q": query, "query_by": "embedding,text"})
    assert texts(by_meaning) == ["late fees", "loans", "dogs"]


def test_a_source_gives_three_hits_at_most_and_can_be_filtered_out():
    documents = [{"source": source, "text": source} for source in "aaaab"]

    assert texts(ranked(documents, {"q": ""})) == list("aaab")
    assert texts(ranked(documents, {"q": "", "filter_by": "source:=b || source:=c"})) == ["b"]


@pytest.mark.slow
async def test_the_stand_in_outlives_the_run_that_started_it_and_ends_with_the_last(port):
    argv = [sys.executable, "-c", OTHER_RUN, str(port)]
    with subprocess.Popen(argv, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"held\n"
        async with search_available(warnings := []):
            assert ask("POST", "/collections", {"name": "mine"})[0] == 201
            first.kill()
            first.wait()
            assert ask("POST", "/collections", {})[0] == 400
            assert ask("DELETE", "/collections/mine")[0] == 200
            assert ask("GET", "/collections/mine")[0] == 404
            idle, writer = await asyncio.open_connection("127.0.0.1", port)
            writer.write(b"GET /health HTTP/1.1\r\n\r\n")
            await idle.readuntil(b"true}")

    with closing(writer):
        assert await asyncio.wait_for(idle.read(), 20) == b""
    assert warnings == [STAND_IN_WARNING]


async def test_runs_that_start_together_share_one_stand_in():
    everyone = asyncio.Barrier(3)

    async def run(name):
        async with search_available([]):
            ask("POST", "/collections", {"name": name})
            await everyone.wait()
            return ask("GET", "/collections/a")[0]

    assert await asyncio.gather(*map(run, "abc")) == [200] * 3


@pytest.fixture
async def other_server(port):
    async def answer(request):
        return web.json_response({"ok": reply["status"] == 200}, **reply)

    reply = {"status": 200}
    runner = web.ServerRunner(web.Server(answer))
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", port).start()
    yield reply
    await runner.cleanup()


async def test_a_typesense_that_answers_is_used_without_a_warning(other_server):
    async with search_available(warnings := []):
        assert warnings == []


async def test_a_port_that_something_else_holds_is_refused(other_server):
    other_server["status"] = 503

    with pytest.raises(InputError, match="free the port"):
        async with search_available([]):
            pass
