"""Each exception is raised by the real SDK, from a real reply."""

import json
import socket

import anthropic
import httpx
import openai
import pytest
from support.scripted import CUT, STALL, Raw, ScriptedServer, error, in_order

from everyrun.processes.outages import as_outage
from everyrun.records import InfrastructureError, Outage, Refused, StopRun

HELLO = [{"role": "user", "content": "Hello."}]


def ask_openai(url, stream=False, **options):
    with openai.OpenAI(base_url=url, **{"api_key": "k", "max_retries": 0} | options) as client:
        list(client.chat.completions.create(model="m", messages=HELLO, stream=stream))


def ask_anthropic(url, stream=False, **options):
    options = {"api_key": "k", "max_retries": 0} | options
    with anthropic.Anthropic(base_url=url.removesuffix("/v1"), **options) as client:
        list(client.messages.create(model="m", max_tokens=9, messages=HELLO, stream=stream))


def raised(ask, reply, **options):
    with ScriptedServer(in_order(reply)) as server:
        try:
            ask(server.url, **options)
        except Exception as exception:
            return exception
    raise AssertionError("the SDK raised nothing")


both = pytest.mark.parametrize("ask", [ask_openai, ask_anthropic])


@both
@pytest.mark.parametrize(
    ("reply", "meaning"),
    [
        (error(429, code="rate_limit_exceeded"), Outage),
        (error(500), Outage),
        (error(503), Outage),
        (error(529, type="overloaded_error"), Outage),
        (CUT, Outage),
        (error(401), Refused),
        (error(403), Refused),
        (Raw("Not Found", 404), Refused),
        (error(402), StopRun),
        (error(429, code="insufficient_quota"), StopRun),
        (error(400, "Your credit balance is too low."), StopRun),
        (error(400, code="context_length_exceeded"), type(None)),
        (error(400, code="token_limit_exceeded"), type(None)),
        (error(403, "Your input was flagged."), type(None)),
        (error(498, "Flex capacity exceeded."), Outage),
        (error(413, code="rate_limit_exceeded"), Outage),
        (error(413, code="request_too_large"), type(None)),
        (error(400, "API key not valid."), Refused),
        (error(429, "Your prepayment credits are depleted."), StopRun),
        (error(403, "The model was stopped.", code="misalignment_policy_violation"), type(None)),
        (error(400, "Try again with tool results that follow their calls."), type(None)),
        (error(500, "Input exceeded max context length."), type(None)),
        (error(500, "error parsing tool call: raw='{'"), type(None)),
    ],
)
def test_a_providers_trouble_is_told_from_the_agents_own(ask, reply, meaning):
    assert type(as_outage(raised(ask, reply))) is meaning


@both
@pytest.mark.parametrize(
    ("headers", "wait"),
    [
        ({"retry-after": "7"}, 7),
        ({"retry-after": "7", "retry-after-ms": "250"}, 0.25),
        ({"retry-after": "-1"}, None),
        ({}, None),
    ],
)
def test_the_wait_is_the_one_that_the_provider_asks_for(ask, headers, wait):
    assert as_outage(raised(ask, error(429, headers=headers))).retry_after == wait


@both
def test_a_provider_that_never_answers_is_an_outage(ask):
    assert type(as_outage(raised(ask, STALL, timeout=0.1))) is Outage


@both
def test_a_dead_provider_is_an_outage(ask):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        with pytest.raises((openai.APIError, anthropic.APIError)) as caught:
            ask(f"http://127.0.0.1:{deaf.getsockname()[1]}/v1")
    assert type(as_outage(caught.value)) is Outage


@both
@pytest.mark.parametrize(
    ("inside", "meaning"),
    [
        ({"type": "server_error"}, Outage),
        ({"type": "overloaded_error"}, Outage),
        ({"code": "rate_limit_exceeded"}, Outage),
        ({"code": 502}, Outage),
        ({"code": "insufficient_quota"}, StopRun),
        ({"code": 400}, type(None)),
        ({"type": "api_error", "code": "bio_policy"}, type(None)),
        ({"type": "invalid_request_error"}, type(None)),
    ],
)
def test_an_error_inside_a_stream_is_read_like_any_other(ask, inside, meaning):
    event = json.dumps({"type": "error", "error": {"message": "No.", **inside}})
    reply = Raw(f"event: error\ndata: {event}\n\n", headers={"content-type": "text/event-stream"})
    assert type(as_outage(raised(ask, reply, stream=True))) is meaning


def raised_in(module, statement, **names):
    with pytest.raises((httpx.TransportError, ValueError)) as caught:
        exec(statement, {"__name__": module, **names})
    return caught.value


@pytest.mark.parametrize(
    ("module", "meaning"),
    [
        ("google.genai._api_client", Outage),
        ("mistralai.client.basesdk", Outage),
        ("ollama._client", Outage),
        ("langchain_community.tools.requests", type(None)),
        ("shop.tools", type(None)),
    ],
)
def test_an_http_clients_own_error_is_an_outage_only_under_a_models_sdk(module, meaning):
    with ScriptedServer(in_order(CUT)) as server:
        post = f"httpx.post('{server.url}/chat/completions', json={{}}, trust_env=False)"
        assert type(as_outage(raised_in(module, post, httpx=httpx))) is meaning


@pytest.mark.parametrize(
    ("module", "held", "meaning"),
    [
        ("langchain_openai.chat_models.base", {"message": "No.", "code": 502}, Outage),
        ("langchain_openai.chat_models.base", {"message": "No.", "code": 400}, type(None)),
        ("langchain_openai.chat_models.base", "timeout must be a number", type(None)),
        ("langchain_openai.chat_models.base", "rate_limit_exceeded: Slow down.", Outage),
        ("shop.agent", {"message": "No.", "code": 502}, type(None)),
    ],
)
def test_an_error_that_langchain_passes_on_is_read(module, held, meaning):
    assert type(as_outage(raised_in(module, "raise ValueError(held)", held=held))) is meaning


@both
def test_a_missing_key_stops_the_run(ask):
    assert type(as_outage(raised(ask, "Hello.", api_key=None))) is Refused


def test_an_outage_is_found_behind_a_cause_or_in_a_group_but_not_behind_a_handlers_bug():
    throttled = raised(ask_openai, error(429))
    wrapped, bug = RuntimeError("the step failed"), KeyError("fallback")
    wrapped.__cause__ = bug.__context__ = throttled
    assert type(as_outage(ExceptionGroup("tasks", [ValueError(), wrapped]))) is Outage
    assert as_outage(bug) is None


def test_an_agent_can_declare_an_outage_but_a_lookalike_is_a_crash():
    class RateLimitError(Exception):
        status_code = 429

    assert as_outage(InfrastructureError("busy", retry_after=3)).retry_after == 3
    assert as_outage(RateLimitError()) is None
