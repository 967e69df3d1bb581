"""Tells "my provider was down or throttled" from a crash, by the exceptions of the common SDKs.

They are known by name, so that none of those SDKs need be installed.
"""

import math
import re
import sys
import traceback
from collections.abc import Iterator
from typing import Any

from everyrun.records import InfrastructureError, Outage, Refused, StopRun, describe

_CLIENTS = "openai|anthropic|groq|cerebras|together|mistralai|cohere|ollama|litellm|botocore|azure"
_SDK = re.compile(rf"({_CLIENTS}|google|pydantic_ai|langchain\w*)(\.|$)|agents\.exceptions")
"""The modules whose exceptions are read."""
_MODEL_CALLER = re.compile(
    rf"({_CLIENTS}|google\.genai|(pydantic_ai|agents)\.models|langchain_\w+\.(chat_models|llms))\b"
)
"""The modules in which anything that is raised is about a model's provider, and not a tool."""
_TRANSPORT = re.compile(r"(httpx|httpcore)\d?|aiohttp|requests|urllib3|anyio|tenacity")
_NO_ANSWER = {
    *("ConnectError", "ReadError", "WriteError", "RemoteProtocolError", "TimeoutException"),
    *("ConnectionError", "TimeoutError", "Timeout", "ChunkedEncodingError"),
    *("ClientConnectionError", "ClientPayloadError"),
}
# These say enough without a status: no answer came, or a broken one, or an error in a stream.
_UNAVAILABLE = {
    *("APIConnectionError", "APITimeoutError", "ServiceRequestError", "ServiceResponseError"),
    *("EndpointConnectionError", "ConnectionClosedError", "ResponseStreamingError"),
    *("ConnectTimeoutError", "ReadTimeoutError", "ModelConnectionError", "ModelTimeoutError"),
    *("ModelRequestTimeout", "ModelRateLimitError", "ModelUnavailableError", "ModelServerError"),
    *("ModelEmptyResponseError", "ModelInvalidResponseError", "IncompleteStreamError"),
    *("OpenAIResponsesServerError", "OpenAIStreamServerError", "StreamChunkTimeoutError"),
}
_GENERATION_PATHS = ("/chat/completions", "/responses", "/messages")
_CODED_TEXT = re.compile(r"ResponseError\(code=|[a-z]+(_[a-z]+)+: ")
_CODE = re.compile(r"""\b(?:code|type)['"]?[=:] ?['"]?(\w+)""")


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BUSY = _any_of(
    r"overloaded|rate.?limit|throttl|\bapi_error|server.?error|internal.?(server|error)",
    "unavailable|bad gateway|timed? ?out|at capacity|try again|ModelStreamError",
)
_QUOTA_SPENT = _any_of(
    "insufficient_quota|credit balance is too low|credit_balance_exhausted|billing_hard_limit",
    "(usage|spend)_limit_(exceeded|reached)|reached your specified [a-z ]*usage limits",
    "exceeded_current_quota_error|prepayment credits are depleted|monthly spending cap",
)
_NO_KEY = re.compile(r"[A-Z]_KEY\W+environment variable|resolve authentication method")
_BAD_KEY = _any_of("api_key_invalid|api key (not valid|expired)")
# Whatever their status, these are about what the agent sent or wrote, which earns no second try.
_CAUSED_BY_AGENT = _any_of(
    "tool_use_failed|output_parse_failed|error parsing tool call",
    "failed to parse (tool call|input at pos)",
    "was flagged|content_filter|policy_violation|(cyber|bio)_policy|invalid_prompt",
    "context[_ ](length|size|window)|(prompt|input) is too long",
)


def as_outage(error: BaseException) -> Outage | StopRun | None:
    """What the error, or one that it wraps, says about the agent's provider."""
    for cause in _causes(error):
        text = " ".join(describe(cause).split())[:500]
        if isinstance(cause, InfrastructureError):
            return Outage(text, retry_after=cause.retry_after)
        kinds = type(cause).__mro__
        names = {kind.__name__ for kind in kinds if _SDK.match(kind.__module__)}
        if (names or isinstance(cause, TypeError)) and not _status(cause) and _NO_KEY.search(text):
            return Refused(f"The agent has no key for its provider: {text}")
        unanswered = _NO_ANSWER & {kind.__name__ for kind in kinds}
        if unanswered and _MODEL_CALLER.match(_raised_in(cause)):
            return Outage(text)
        inside = _is_inside_a_reply(cause, names)
        if names or inside:
            codes = _codes(cause) | set(_CODE.findall(text) if inside else ())
            if _CAUSED_BY_AGENT.search(f"{codes} {text}"):
                return None
            if meaning := _interpret(cause, names, codes, text, inside):
                return meaning
    return None


def _raised_in(error: BaseException) -> str:
    """The innermost module of its traceback that is no HTTP client, nor the standard library."""
    for frame, _ in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = (module := frame.f_globals.get("__name__", "")).partition(".")[0]
        if package not in sys.stdlib_module_names and not _TRANSPORT.fullmatch(package):
            return str(module)
    return ""


def _is_inside_a_reply(error: BaseException, names: set[str]) -> bool:
    """Whether it passes on an error that came with HTTP 200, in a stream or in the body."""
    if type(error) is ValueError:  # LangChain's, which holds the provider's error object.
        held = not all(isinstance(each, str) for each in error.args)
        held = held or bool(_CODED_TEXT.match(str(error)))
        return held and _raised_in(error).startswith("langchain")
    if "ModelBehaviorError" in names:
        return str(error).startswith("Responses stream ended with terminal event")
    return bool(names & {"APIError", "EventStreamError"}) and _status(error) in (None, 200)


def _interpret(
    error: BaseException, names: set[str], codes: set[str], text: str, inside: bool
) -> Outage | StopRun | None:
    """An outage, a reason to stop the run, or None if the error is the agent's own."""
    status = _status(error)
    if inside:
        status = next((int(code) for code in codes if re.fullmatch(r"[45]\d\d", code)), None)
    said = f"{codes} {text if status or inside else ''}"
    if status == 402 or "ModelQuotaExceededError" in names or _QUOTA_SPENT.search(said):
        return StopRun(f"The agent's provider says that its quota is spent: {text}")
    # The agent's own tools may use these SDKs too, and ask for a file that is not theirs.
    about_the_model = "model" in text or _asked_for_a_reply(error)
    if status == 401 or (status in (403, 404) and about_the_model) or _BAD_KEY.search(said):
        return Refused(f"The agent's provider refuses its key, its model or its URL: {text}")
    if status in (None, 200):
        busy = bool(names & _UNAVAILABLE or _BUSY.search(said))
    else:  # Groq's 498 is a lack of capacity, and its 413 can be the limit on tokens a minute.
        busy = status in (408, 429, 498) or status >= 500 or "rate_limit_exceeded" in codes
    return Outage(text, retry_after=_retry_after(error)) if busy else None


def _asked_for_a_reply(error: Any) -> bool:
    url = getattr(getattr(error, "request", None), "url", "")
    return str(url).partition("?")[0].endswith(_GENERATION_PATHS)


def _codes(error: Any) -> set[str]:
    """The `type` and `code` in the provider's reply, which the error's text may leave out."""
    body = getattr(error, "body", None)
    body = body.get("error", body) if isinstance(body, dict) else None
    return {str(body.get(name)) for name in ("type", "code")} if isinstance(body, dict) else set()


def _causes(error: BaseException) -> Iterator[BaseException]:
    """The error, those that it was raised `from`, and the members of a group.

    An error that merely happened while another was being handled is the agent's own.
    """
    pending, seen = [error], set()
    while pending:
        if id(cause := pending.pop(0)) not in seen:
            seen.add(id(cause))
            yield cause
            pending += cause.exceptions if isinstance(cause, BaseExceptionGroup) else ()
            pending += [cause.__cause__] if cause.__cause__ else []


def _status(error: Any) -> int | None:
    response = getattr(error, "response", None)
    if isinstance(response, dict):  # botocore
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")  # type: ignore[no-any-return]
    found = (getattr(error, name, None) for name in ("status_code", "code"))
    return next((int(status) for status in found if isinstance(status, int)), None)


def _retry_after(error: BaseException) -> float | None:
    for cause in _causes(error):
        if (seconds := read_seconds(getattr(cause, "retry_after", None))) is not None:
            return seconds
        if headers := getattr(getattr(cause, "response", None), "headers", None):
            if (milliseconds := read_seconds(headers.get("retry-after-ms"))) is not None:
                return milliseconds / 1000
            return read_seconds(headers.get("retry-after"))
    return None


def read_seconds(value: Any) -> float | None:
    """A time to wait, as in Retry-After. None if it is not a finite number of 0 or more."""
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
