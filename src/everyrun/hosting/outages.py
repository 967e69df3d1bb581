"""Tells "my provider was down or throttled" from a crash, by the exceptions of the common SDKs.

They are known by name, so that none of those SDKs need be installed.
"""

import math
import re
from collections.abc import Iterator
from typing import Any

from everyrun.records import InfrastructureError, Outage, Refused, StopRun, describe

_SDKS = {
    *("openai", "anthropic", "groq", "cerebras", "together", "mistralai", "cohere", "ollama"),
    *("litellm", "pydantic_ai", "google", "botocore", "azure"),
}
# These say enough without a status: no answer came, or a broken one, or an error in a stream.
_UNAVAILABLE = {
    *("APIConnectionError", "APITimeoutError", "ServiceRequestError", "EndpointConnectionError"),
    *("ConnectTimeoutError", "ReadTimeoutError", "ModelConnectionError", "ModelTimeoutError"),
    *("ModelRequestTimeout", "ModelRateLimitError", "ModelUnavailableError", "ModelServerError"),
    *("ModelEmptyResponseError", "ModelInvalidResponseError", "IncompleteStreamError"),
    *("OpenAIResponsesServerError", "OpenAIStreamServerError"),
}
_BUSY_CODES = {"overloaded_error", "rate_limit_error", "api_error", "server_error"}
_GENERATION_PATHS = ("/chat/completions", "/responses", "/messages")
_SPENT = re.compile(
    "insufficient_quota|credit balance is too low|credit_balance_exhausted|billing_hard_limit"
    "|(usage|spend)_limit_(exceeded|reached)|reached your specified [a-z ]*usage limits"
)
_NO_KEY = re.compile(r"[A-Z]_KEY\W+environment variable|resolve authentication method")
# Whatever their status, these are about what the agent sent or wrote, which earns no second try.
_AGENTS_DOING = re.compile(
    "tool_use_failed|error parsing tool call|failed to parse (tool call|input at pos)"
    "|exceed_context_size_error|was flagged",
    re.IGNORECASE,
)


def as_outage(error: BaseException) -> Outage | StopRun | None:
    """What the error, or one that it wraps, says about the agent's provider."""
    for cause in _causes(error):
        text = " ".join(describe(cause).split())[:500]
        if isinstance(cause, InfrastructureError):
            return Outage(text, retry_after=cause.retry_after)
        names = {kind.__name__ for kind in type(cause).__mro__ if _is_from_sdk(kind)}
        if (names or isinstance(cause, TypeError)) and not _status(cause) and _NO_KEY.search(text):
            return Refused(f"The agent has no key for its provider: {text}")
        if names and _AGENTS_DOING.search(f"{_codes(cause)} {text}"):
            return None
        if names and (meaning := _interpret(cause, names, text)):
            return meaning
    return None


def _is_from_sdk(kind: type) -> bool:
    package = kind.__module__.partition(".")[0]
    return package in _SDKS or package.startswith("langchain")


def _interpret(error: BaseException, names: set[str], text: str) -> Outage | StopRun | None:
    status, codes = _status(error), _codes(error)
    spent = "ModelQuotaExceededError" in names or _SPENT.search(f"{codes} {text if status else ''}")
    if status == 402 or spent:
        return StopRun(f"The agent's provider says that its quota is spent: {text}")
    # The agent's own tools may use these SDKs too, and ask for a file that is not theirs.
    about_the_model = "model" in text or _asked_for_a_reply(error)
    if status == 401 or (status in (403, 404) and about_the_model):
        return Refused(f"The agent's provider refuses its key, its model or its URL: {text}")
    if status in (408, 429) or (status or 0) >= 500:
        return Outage(text, retry_after=_retry_after(error))
    if status in (None, 200) and (names & _UNAVAILABLE or codes & _BUSY_CODES):
        return Outage(text, retry_after=_retry_after(error))
    return None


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
    try:
        seconds = float(value)
    except (TypeError, ValueError):
        return None
    return seconds if math.isfinite(seconds) and seconds >= 0 else None
