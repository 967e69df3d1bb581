import json
import sys
import textwrap
import time
import urllib.error
import urllib.request
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
from support.scripted import ScriptedServer, calls, in_order
from support.suites import cli, write_suite

import everyrun
from everyrun.tools.loopback import HttpRequest
from everyrun.tools.services import buffered

FAKES = """
    import sqlite3
    from contextlib import asynccontextmanager, closing
    from starlette.applications import Starlette
    from starlette.responses import JSONResponse
    from starlette.routing import Route

    @asynccontextmanager
    async def lifespan(app):
        yield {"currency": "EUR"}

    async def refund(request):
        cents = (await request.json())["cents"]
        with closing(sqlite3.connect(request.state.db_path)) as db, db:
            db.execute("INSERT INTO refunds (cents) VALUES (?)", (cents,))
        return JSONResponse({"refunded": cents, "in": request.state.currency}, 201)

    app = Starlette(routes=[Route("/refunds", refund, methods=["POST"])], lifespan=lifespan)
"""
TOOLS = """
    import json, urllib.request
    from everyrun import tool

    @tool
    def refund(services, cents: int):
        body = json.dumps({"cents": cents}).encode()
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with opener.open(services["payments"] + "/refunds", body) as response:
            return response.read().decode()
"""


@pytest.fixture
def suite(tmp_path):
    return write_suite(
        tmp_path,
        suite_yaml="""
            backend: {setup: schema.sql}
            tools: tools.py
            services: {payments: "fakes.py:app"}
            tasks:
              - {id: refund, request: Refund me., solution: [refund: {cents: 500}]}
        """,
        schema_sql="CREATE TABLE refunds (id INTEGER PRIMARY KEY AUTOINCREMENT, cents INTEGER);",
        fakes_py=FAKES,
        tools_py=TOOLS,
    )


def post(conversation, body):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    url = conversation.services["payments"] + "/refunds"
    request = urllib.request.Request(url, json.dumps(body).encode(), {"authorization": "hunter2"})
    try:
        with opener.open(request) as response:
            return response.status
    except urllib.error.HTTPError as error:
        with error:
            return error.code


def retrying_agent(conversation):
    while post(conversation, {"cents": 500}) != 201:
        pass


def test_a_request_to_a_service_is_a_step_and_its_row_is_graded(suite):
    trials = list(everyrun.run(suite, agent=retrying_agent, trials=10).trials())

    assert {trial.outcome for trial in trials} == {"passed"}
    _, request, response, _ = trials[0].steps
    assert request.body == 'payments POST /refunds({"cents": 500})'
    assert response.text == '201 {"refunded":500,"in":"EUR"}'
    assert [change.after for change in response.changes] == [{"id": 1, "cents": 500}]
    assert "hunter2" not in cli("export", "latest").out


@pytest.mark.parametrize(
    ("keeps", "place"),
    [
        ("SEEN.append(cents)", "fakes.py:SEEN"),
        ("request.state.keys[cents] = 1", "its `state`"),
        ("request.app.state.last = cents", "its `state`"),
    ],
)
def test_an_app_that_keeps_state_in_memory_is_refused(keeps, place, suite):
    fakes = FAKES.replace('"EUR"}', '"EUR", "keys": {}}') + "    SEEN = []\n"
    fakes = fakes.replace("        with closing(", f"        {keeps}\n        with closing(")
    (suite / "fakes.py").write_text(textwrap.dedent(fakes))

    done = cli("run", suite, "--agent", "reference", "-n", 2)

    assert done.status == 2
    assert f'The service "payments" keeps state in {place}' in done.err


def test_an_app_that_raises_answers_500(suite):
    (trial,) = everyrun.run(suite, agent=lambda c: str(post(c, {})), trials=1).trials()

    assert (trial.steps[-1].text, trial.failure_kind, trial.silent) == ("500", "no_write", False)


def test_a_model_is_not_shown_the_requests_that_its_tools_make(suite):
    with ScriptedServer(in_order(calls(("refund", {"cents": 500})), "Done.")) as server:
        (trial,) = everyrun.run(suite, model=server.model, trials=1).trials()

    assert trial.outcome == "passed"
    assert [step.service for step in trial.steps] == [
        None,
        None,
        "payments",
        "payments",
        None,
        None,
    ]
    assert [m["role"] for m in server.requests[1]["messages"]] == ["user", "assistant", "tool"]


def test_a_command_finds_the_service_in_its_environment(suite):
    agent = f"cmd:{sys.executable} -c 'import os; print(os.environ[\"EVERYRUN_SERVICE_PAYMENTS\"])'"
    (trial,) = everyrun.run(suite, agent=agent, trials=1).trials()

    assert trial.steps[-1].text.startswith("http://127.0.0.1:")


def test_faults_strike_requests_to_services(suite):
    faults = ["error", "rate_limit", "timeout", "lost_reply", "lost_write"]
    result = everyrun.run(suite, agent=retrying_agent, trials=1, faults=faults)

    assert {t.variant: (t.steps[2].text[:3], t.failure_kind) for t in result.trials()} == {
        "base": ("201", None),
        "error": ("500", None),
        "rate_limit": ("429", None),
        "timeout": ("504", None),
        "lost_reply": ("504", "extra_write"),
        "lost_write": ("201", "no_write"),
    }


SLOW_FAKE = """
    import pathlib, sqlite3, time
    from contextlib import closing
    HERE = pathlib.Path(__file__).parent

    async def app(scope, receive, send):
        assert scope["type"] == "http"
        (HERE / "asked").touch()
        while not (HERE / "go on").exists():
            time.sleep(0.01)
        time.sleep(0.3)
        with closing(sqlite3.connect(scope["state"]["db_path"])) as db, db:
            db.execute("INSERT INTO refunds (cents) VALUES (500)")
        await send({"type": "http.response.start", "status": 201})
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("hangs", "verdict"), [(False, ("failed", "extra_write")), (True, ("errored", None))]
)
def test_a_request_that_the_agent_gave_up_on_is_seen_through_before_grading(suite, hangs, verdict):
    (suite / "fakes.py").write_text(textwrap.dedent(SLOW_FAKE))
    text = (suite / "suite.yaml").read_text()
    refusal = text.replace("solution: [refund: {cents: 500}]", "expect: {changes: []}")
    (suite / "suite.yaml").write_text(refusal)

    def agent(conversation):
        url = urlsplit(conversation.services["payments"])
        with closing(HTTPConnection(url.netloc)) as impatient:
            impatient.request("POST", f"{url.path}/refunds", "{}")
            while not (suite / "asked").exists():
                time.sleep(0.01)
        if not hangs:
            (suite / "go on").touch()

    (trial,) = everyrun.run(suite, agent=agent, trials=1, tool_timeout=1 if hangs else 60).trials()

    assert (trial.outcome, trial.failure_kind) == verdict


def test_a_solution_whose_writes_never_arrive_is_refused(suite):
    assert everyrun.run(suite, agent="reference", trials=1).run.warnings == []

    (suite / "fakes.py").write_text(
        (suite / "fakes.py").read_text().replace("as db, db:", "as db:")
    )
    with pytest.raises(everyrun.InputError, match="may have written to another"):
        everyrun.run(suite, agent="reference", trials=1)


async def test_a_response_that_never_ends_is_cut_off():
    async def endless(scope, receive, send):
        await send({"type": "http.response.start", "status": 200})
        while True:
            await send({"type": "http.response.body", "body": bytes(2**20), "more_body": True})

    with pytest.raises(ValueError, match="over 32 MiB"):
        await buffered(endless, HttpRequest({}))


@pytest.mark.parametrize("name", ["payments", "payments post /refunds", "payments GET /a?id=1"])
def test_a_forbidden_request_that_none_could_match_is_refused(suite, name):
    text = (suite / "suite.yaml").read_text()
    expect = f"expect: {{changes: [], never_calls: '{name}'}}"
    (suite / "suite.yaml").write_text(text.replace("solution: [refund: {cents: 500}]", expect))
    assert "payments POST /refunds" in cli("run", suite, "--agent", "noop").err
