import asyncio
import random
import socket
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime

import pytest
from support.scripted import CUT, STALL, Raw, Say, ScriptedServer, error

from everyrun.models import RequestTooLarge, transport
from everyrun.models.retry_policy import ATTEMPTS, ATTEMPTS_IN_AN_OUTAGE, retry_after
from everyrun.models.transport import HttpClient
from everyrun.records import InfrastructureError, InputError, Refused, Step, StopRun

ASK = [Step("user", "Hello.")]
GARBAGE = [
    Raw("<html>Bad gateway</html>"),
    Raw(""),
    Raw(b"\xff\xfe"),
    Raw('{"choices": [{"mess'),
    Raw([1]),
    Raw({}),
    Raw({"choices": None}),
    Raw({"choices": []}),
    Raw({"choices": [{"message": None}]}),
    Raw({"choices": [{"message": {}}]}),
    Raw({"choices": [{"message": {"content": "half"}, "finish_reason": "error"}]}),
    Raw({"choices": [{"message": {"content": "half"}, "finish_reason": None}]}),
    Raw({"choices": [{"message": {"content": "half"}}]}),
    Raw({"choices": [{"message": {"content": None}, "finish_reason": "tool_calls"}]}),
    Raw({"content": [{"type": "text", "text": "half"}], "stop_reason": None}),
    Raw({"content": [{"type": "text", "text": "half"}], "stop_reason": "tool_use"}),
    Raw({"output": [], "status": None}),
    Raw({"output": "x", "content": "x"}),
    Raw({"output": [1], "content": [1]}),
]


@pytest.mark.parametrize(
    "fault",
    [
        *(error(status) for status in (408, 409, 429, 500, 502, 503, 529)),
        CUT,
        error(402),
        error(400, headers={"x-should-retry": "true"}),
        error(200, code=502),
        error(200, code=429),
        error(400, code="tool_use_failed"),
        Raw([{"error": {"message": "You exceeded your current quota, check billing"}}], 429),
    ],
)
async def test_a_passing_fault_is_retried(serve, models, fault):
    model, server = serve("compat/m", fault, "ok")
    assert (await model.complete(ASK)).step.text == "ok"
    assert (len(server.requests), models.budget.spent.calls) == (2, 1)


@pytest.mark.parametrize(
    ("name", "path"), [("compat/m", ""), ("compat/m", "/responses"), ("anthropic/m", "")]
)
async def test_garbage_is_never_taken_for_a_reply(serve, name, path):
    model, _ = serve(name, *(each for junk in GARBAGE for each in (junk, "ok")), path=path)
    assert [(await model.complete(ASK)).step.text for _ in GARBAGE] == ["ok"] * len(GARBAGE)


@pytest.mark.slow
async def test_a_provider_that_fails_three_calls_in_ten_gives_the_same_replies(serve, monkeypatch):
    monkeypatch.setenv("EVERYRUN_REQUEST_SECONDS", "1")
    streams = {str(n): random.Random(n) for n in range(100)}

    def respond(body):
        text = body["messages"][0]["content"]
        faults = [error(429), error(500), CUT, STALL, streams[text].choice(GARBAGE)]
        return streams[text].choice(faults) if streams[text].random() < 0.3 else text

    model, server = serve("compat/m", respond)
    replies = await asyncio.gather(*(model.complete([Step("user", text)]) for text in streams))
    assert [reply.step.text for reply in replies] == list(streams)
    assert len(server.requests) > 120


async def test_an_outage_is_an_error_and_is_soon_recognised(serve):
    down = [error(500, "on fire")] * (ATTEMPTS + ATTEMPTS_IN_AN_OUTAGE)
    model, server = serve("compat/m", *down, "ok", *down[: ATTEMPTS - 1], "ok")
    for attempts in (ATTEMPTS, ATTEMPTS_IN_AN_OUTAGE):
        with pytest.raises(InfrastructureError, match=f"{attempts} attempts. HTTP 500: on fire"):
            await model.complete(ASK)
    assert len(server.requests) == len(down)
    assert [(await model.complete(ASK)).step.text for _ in range(2)] == ["ok", "ok"]


async def test_rate_limits_do_not_use_up_attempts_but_do_end(serve):
    model, _ = serve("compat/m", *[error(429)] * (ATTEMPTS + 2), "ok", error(429))
    assert (await model.complete(ASK)).step.text == "ok"
    with pytest.raises(InfrastructureError, match="HTTP 429"):
        await model.complete(ASK)


@pytest.mark.parametrize(
    ("headers", "wait"), [({"retry-after": "121"}, 121), ({"x-should-retry": "false"}, None)]
)
@pytest.mark.parametrize("status", [429, 503])
async def test_a_long_wait_or_advice_not_to_retry_ends_the_call(serve, status, headers, wait):
    model, _ = serve("compat/m", error(status, headers=headers), "ok")
    with pytest.raises(InfrastructureError) as raised:
        await model.complete(ASK)
    assert raised.value.retry_after == wait
    assert (await model.complete(ASK)).step.text == "ok"


def test_the_wait_is_read_in_the_sdks_order():
    assert retry_after({"retry-after-ms": "1500", "retry-after": "9"}) == 1.5
    assert retry_after({"retry-after-ms": "soon", "retry-after": "9"}) == 9
    later = format_datetime(datetime.now(UTC) + timedelta(hours=1), usegmt=True)
    assert retry_after({"retry-after": later}) == pytest.approx(3600, abs=100)
    assert [retry_after({"retry-after": text}) for text in ("", "nan", "-1")] == [None] * 3


async def test_fast_replies_do_not_shorten_the_wait_for_a_long_one(serve, monkeypatch):
    request, allowed = HttpClient.request, set()

    def spy(http, method, url, headers, body, seconds):
        allowed.add(seconds)
        return request(http, method, url, headers, body, seconds)

    monkeypatch.setattr(HttpClient, "request", spy)
    model, _ = serve("compat/m", "ok")
    for _ in range(12):
        await model.complete(ASK)
    assert allowed == {3600}


async def test_a_silent_connection_is_kept_alive(serve, monkeypatch):
    make, made = transport._socket, []
    monkeypatch.setattr(transport, "_socket", lambda to: made.append(make(to)) or made[-1])
    model, _ = serve("compat/m", "ok")
    await model.complete(ASK)
    assert made[0].getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)


def test_a_wrong_number_of_seconds_names_its_variable(models, monkeypatch):
    monkeypatch.setenv("EVERYRUN_REQUEST_SECONDS", "soon")
    with pytest.raises(InputError, match="EVERYRUN_REQUEST_SECONDS"):
        models.get("ollama/m")


@pytest.mark.parametrize(
    ("reply", "kind", "words"),
    [
        (error(429, type="insufficient_quota"), StopRun, "quota"),
        (error(429, code="credit_balance_exhausted"), StopRun, "quota"),
        (error(429, code="organization_usage_limit_exceeded"), StopRun, "quota"),
        *(
            (error(429, code=f"{scope}_spend_limit_exceeded"), StopRun, "quota")
            for scope in ("organization", "project", "api_key")
        ),
        (error(429, details={"error_code": "enforced_spend_limit_reached"}), StopRun, "quota"),
        (error(400, "You have reached your specified API usage limits."), StopRun, "quota"),
        (error(429, "Rate limit reached on tokens per day (TPD)"), StopRun, "quota"),
        (error(429, type="exceeded_current_quota_error"), StopRun, "quota"),
        (error(429, "Your prepayment credits are depleted."), StopRun, "quota"),
        (error(429, "Your project has exceeded its monthly spending cap."), StopRun, "quota"),
        (error(402, headers={}), StopRun, "credit"),
        (error(200, code=402, headers={}), StopRun, "credit"),
        (error(401), Refused, "GROQ_API_KEY"),
        (error(403), Refused, "GROQ_API_KEY"),
        (Raw([{"error": {"message": "API key not valid."}}], 400), Refused, "GROQ_API_KEY"),
        (error(404, code="model_not_found"), Refused, "unknown or retired"),
        (error(400, code="model_decommissioned"), Refused, "unknown or retired"),
        (error(404, "model: claude-0", type="not_found_error"), Refused, "unknown or retired"),
        (error(400, "`temperature` is deprecated for this model."), Refused, "parameter"),
        (error(400, "reasoning_format raw does not work with tools"), Refused, "parameter"),
        (error(400, '"auto" needs --enable-auto-tool-choice'), Refused, "enable-auto-tool-choice"),
        (Raw("Not Found", 404), Refused, "base URL"),
    ],
)
async def test_what_no_retry_can_mend_stops_every_later_call(serve, reply, kind, words):
    model, server = serve("groq/m", reply, "ok")
    for _ in range(2):
        with pytest.raises(StopRun, match=words) as raised:
            await model.complete(ASK)
        assert type(raised.value) is kind
    assert len(server.requests) == 1


async def test_a_refusal_wakes_the_calls_that_are_waiting(serve):
    wait = {"retry-after": "100"}

    async def respond(body):
        status = int(body["messages"][0]["content"])
        if status != 401:
            return error(status, headers=wait)
        while len(server.requests) < 3:
            await asyncio.sleep(0.01)
        await asyncio.sleep(0.05)
        return error(401)

    model, server = serve("groq/m", respond)
    asked = [model.complete([Step("user", status)]) for status in ("401", "500", "429")]
    async with asyncio.timeout(50):
        results = await asyncio.gather(*asked, return_exceptions=True)
    assert [type(result) for result in results] == [Refused] * 3


async def test_an_odd_refusal_of_one_conversation_does_not_stop_the_others(serve):
    model, _ = serve("compat/m", "ok", error(400, "messages[7] is odd"), "ok")
    await model.complete(ASK)
    with pytest.raises(InfrastructureError, match="is odd"):
        await model.complete(ASK)
    assert (await model.complete(ASK)).step.text == "ok"


@pytest.mark.parametrize(
    ("reply", "finish"),
    [
        (error(400, code="context_length_exceeded"), "context"),
        (error(400, type="exceed_context_size_error"), "context"),
        (error(400, "prompt is too long: 210000 tokens > 200000 maximum"), "context"),
        (Raw({"message": "This model's maximum context length is 8192 tokens."}, 400), "context"),
        (error(413, type="request_too_large"), "context"),
        (error(400, "exceeded max context length by 4 tokens"), "context"),
        (error(500, "exceeded max context length by 4 tokens"), "context"),
        (error(400, "The input (9 tokens) is longer than the model's context length"), "context"),
        (error(400, "Input tokens exceed the configured limit of 272000 tokens."), "context"),
        (error(400, "The input exceeds the maximum number of tokens allowed"), "context"),
        (error(422, "`inputs` tokens + `max_new_tokens` must be <= 4096"), "context"),
        (error(403, code="misalignment_policy_violation"), "blocked"),
        (error(400, code="cyber_policy"), "blocked"),
        (error(200, code="bio_policy"), "blocked"),
        (Raw({"choices": [{"finish_reason": "SAFETY"}]}), "blocked"),
        (error(400, code="content_filter", innererror={"content_filter_result": {}}), "blocked"),
        (error(403, "Your input was flagged for violence"), "blocked"),
    ],
)
async def test_overflow_and_filters_are_finishes(serve, reply, finish):
    model, server = serve("compat/m", reply)
    assert (await model.complete(ASK)).finish == finish
    assert len(server.requests) == 1


@pytest.mark.parametrize(
    ("refusal", "finish"),
    [
        *((error(status, "Nope."), "blocked") for status in (400, 403, 404, 422, 451)),
        (error(200, "Nope.", code=400), "blocked"),
        (error(400, "Nope: unsupported value in messages[2]"), "blocked"),
        (error(400, "Nope: the model asked for a tool that does not exist"), "blocked"),
        (error(400, "Nope: bad message {'content': 'Insufficient balance'}"), "blocked"),
        (error(400, "Nope: the Responses API takes no such item"), "blocked"),
        (Raw("Nope.", 413), "context"),
    ],
)
async def test_an_unknown_refusal_of_what_the_model_added_is_a_finish(serve, refusal, finish):
    model, server = serve("compat/m", refusal, "ok")
    completion = await model.complete(ASK, accepted_before=True)
    assert (completion.finish, len(server.requests)) == (finish, 1)
    assert "Nope" in completion.refusal


@pytest.mark.parametrize(
    "fault",
    [
        error(401),
        error(403, "This API key has been revoked."),
        error(403, "Key limit exceeded"),
        error(404, code="model_not_found"),
        error(400, "Your credit balance is too low"),
    ],
)
async def test_trouble_with_the_account_in_a_conversation_is_not_the_models(serve, fault):
    model, _ = serve("compat/m", fault)
    with pytest.raises(StopRun):
        await model.complete(ASK, accepted_before=True)


def too_large(status, requested):
    message = f"Request too large on tokens per minute (TPM): Limit 8000, Requested {requested}"
    return error(status, message, code="rate_limit_exceeded")


@pytest.mark.parametrize("status", [413, 429])
async def test_a_request_over_the_minute_limit_is_shrunk(serve, models, status):
    model, server = serve("groq/m", too_large(status, 9000), "ok", max_tokens=4000)
    assert (await model.complete(ASK)).step.text == "ok"
    assert [request["max_completion_tokens"] for request in server.requests] == [4000, 3000]
    assert "lowered" in models.warnings[0]


@pytest.mark.parametrize(
    "replies",
    [
        [too_large(429, 20000)],
        [Raw("<h1>413</h1>", 413)],
        [too_large(413, 9000), Say("Cut sh", finish="length")],
    ],
)
async def test_a_request_that_cannot_fit_is_not_the_agents_doing(serve, replies):
    model, server = serve("groq/m", *replies, max_tokens=4000)
    with pytest.raises(RequestTooLarge):
        await model.complete(ASK)
    assert len(server.requests) == len(replies)


async def test_an_error_holds_no_key_and_no_terminal_codes(serve, key):
    model, _ = serve("groq/m", error(401, f"Wrong key {key}\x1b[2J\n" + "x" * 5000))
    with pytest.raises(Refused) as raised:
        await model.complete(ASK)
    message = str(raised.value)
    assert "Wrong key [redacted]" in message
    assert message.isprintable()
    assert len(message) < 1000


async def test_a_redirect_is_not_followed(serve):
    with ScriptedServer(lambda body: "ok") as elsewhere:
        moved = Raw("", 307, {"location": f"{elsewhere.url}/chat/completions"})
        model, _ = serve("groq/m", moved)
        with pytest.raises(Refused, match="not followed"):
            await model.complete(ASK)
    assert elsewhere.requests == []
