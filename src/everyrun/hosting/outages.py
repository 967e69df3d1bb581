"""Tells "my provider was down or throttled" from a crash, by the exceptions of the common SDKs.

They are known by name, so that none of those SDKs need be installed.
"""

import math
from collections.abc import Iterator
from typing import Any

from everyrun.records import InfrastructureError, Outage, Refused, StopRun, describe

_SDKS = {
    *("openai", "anthropic", "groq", "cerebras", "together", "mistralai", "cohere", "ollama"),
    *("litellm", "pydantic_ai", "google", "botocore", "azure"),
}
_UNREACHABLE = {
    *("APIConnectionError", "APITimeoutError", "ModelAPIError", "ServiceRequestError"),
    *("EndpointConnectionError", "ConnectTimeoutError", "ReadTimeoutError"),
}
_SPENT = ("insufficient_quota", "credit balance is too low", "_limit_exceeded'", "spend_limit")


def as_outage(error: BaseException) -> Outage | StopRun | None:
    """What the error, or one that it wraps, says about the agent's provider."""
    for cause in _causes(error):
        text = " ".join(describe(cause).split())[:500]
        if isinstance(cause, InfrastructureError):
            return Outage(text, retry_after=cause.retry_after)
        classes = [kind for kind in type(cause).__mro__ if kind.__module__.split(".")[0] in _SDKS]
        if not classes:
            continue
        status = _status(cause)
        if status == 401 or (status == 404 and "model" in text):
            return Refused(f"The agent's provider refuses its key or its model: {text}")
        if status == 402 or any(sign in text.replace("rate_limit", "") for sign in _SPENT):
            return StopRun(f"The agent's provider says that its quota is spent: {text}")
        if status in (408, 429) or (status or 0) >= 500:
            return Outage(text, retry_after=_retry_after(cause))
        if status is None and any(kind.__name__ in _UNREACHABLE for kind in classes):
            return Outage(text)
    return None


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
