"""What an error from a provider means: whose fault it is, and whether to try again."""

import re
from dataclasses import dataclass, replace
from typing import Any, Literal

from everyrun.messages.content import tool_call
from everyrun.messages.json_text import decode_json, encode_json
from everyrun.messages.values import pick
from everyrun.models.retry_policy import retry_after, seconds_until
from everyrun.models.transport import ProviderResponse
from everyrun.records import InfrastructureError, ToolCall

FailureKind = Literal[
    "transient",
    "throttled",
    "final",
    "quota",
    "key",
    "redirected",
    "forbidden",
    "model",
    "parameter",
    "rejected",
    "too_large",
    "over_the_minute",
    "needs_responses",
    "context",
    "blocked",
    "bad_tool_call",
]
"""A "rejected" or "forbidden" (403) request was refused for no reason that we know. "final" must
not be retried. "over_the_minute" is larger than the account's limit on tokens a minute."""


class RequestTooLarge(InfrastructureError):
    """The request is beyond a limit of the account or a gateway. Waiting does not help."""


@dataclass(frozen=True, slots=True)
class ProviderFailure:
    """A request that failed. `wait` is the seconds that the provider asked to wait."""

    kind: FailureKind
    message: str
    wait: float | None = None
    generation: str | None = None
    """What the model wrote, if the provider refused it as a tool call."""


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BAD_TOOL_CALL = _any_of(
    "tool_use_failed",
    "output_parse_failed",
    "error parsing tool call",
    "failed to parse tool call arguments",
    "failed to parse input at pos",
    "model produced output that does not match",
)
_QUOTA = _any_of(
    "insufficient_quota",
    "credit_balance_exhausted",
    "(usage|spend)_limit_(exceeded|reached)",
    "billing_(hard_limit_reached|not_active|error)",
    "credit balance is too low",
    "reached your specified [a-z ]*usage limits",
    "budget_exceeded",
    "exceeded_current_quota_error",
    "credits are depleted",
)
# Words that a 400 could also be quoting from a conversation about money.
_NO_CREDIT = _any_of("spending (cap|limit)", "insufficient (balance|credits)", "key limit exceeded")
_DAILY = _any_of("per[ -]?day")
_OVER_THE_MINUTE = _any_of("request too large")
_CONTEXT_WINDOW = _any_of(
    "context_length_exceeded",
    "exceed_context_size_error",
    "maximum (context|prompt|model) length",
    r"(exceed|longer than|larger than)[^.]{0,40}\bcontext[ _](length|size|window|limit)",
    "context[ _](length|size|window|limit)[^.]{0,20}exceeded",
)
_CONTEXT = _any_of(
    _CONTEXT_WINDOW.pattern,
    "request_too_large",
    "(prompt|input) (is )?too long",
    "exceeds? (the )?(available |model's )?context",
    "input token count.* exceeds the maximum",
    "exceeds? the (configured limit|maximum number of tokens)",
    "exceeded model token limit",
    "max_new_tokens",
    "reduce the length of the messages",
)
_BLOCKING_CODE = _any_of(
    "_policy(_violation)?$", "^content_filter", "^invalid_prompt$", "^data_inspection_failed$"
)
_BLOCKED = _any_of(
    "content_filter",
    "(content|cyber|bio|misalignment)_policy",
    "content filtering policy",
    "content exists risk",
    "prohibited_content",
    "(input|prompt|content|request) (was|has been) flagged",
)
_KEY = _any_of(
    "api key (not valid|expired)",
    "api_key_invalid",
    "valid api key",
    "invalid_api_key",
    "permission_(error|denied)",
    r"\b(key|token|account|organization)\b[^.]{0,40}(expired|revoked|disabled|deactivated|suspended)",
)
_MODEL = _any_of(
    "model_not_found",
    "model_decommissioned",
    "DeploymentNotFound",
    "not a valid model",
    "invalid model",
    "model not exist",
    r"model (\S+ ){0,2}(does not exist|not found)",
    "not_found_error model",
)
_RESPONSES = _any_of("v1/responses", "responses api")
_PARAMETER = _any_of(
    "unsupported[_ ](parameter|value)",
    "unknown[_ ]parameter",
    r"\b(temperature|top_[pk]|budget_tokens|reasoning[_.](effort|format))\b",
    "enable-auto-tool-choice",
    "does not support (tools|thinking)",
)
_REFUSALS: list[tuple[re.Pattern[str], FailureKind]] = [
    (_CONTEXT, "context"),
    (_BLOCKED, "blocked"),
    (_KEY, "key"),
    (_RESPONSES, "needs_responses"),
    (_MODEL, "model"),
    (_PARAMETER, "parameter"),
]


def error_in(body: Any) -> Any:
    """The error that a body holds, if any. Gemini wraps it in a list."""
    body = body[0] if isinstance(body, list) and body else body
    choices = pick(body, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    return pick(body, "error") or pick(choice, "error")


def classify(response: ProviderResponse) -> ProviderFailure:
    """The failure that an error response stands for."""
    body = decode_json(response.content)
    error = error_in(body) or body
    status, code = response.status, pick(error, "code")
    if status == 200 and isinstance(code, int):
        status = code
    said = pick(error, "message") or pick(error, "detail") or error
    said = str(said or response.content.decode(errors="replace") or "no message")
    if upstream := pick(error, "metadata/raw"):
        said += f" ({upstream})"
    if 300 <= status < 400:
        target = response.headers.get("location", "").partition("?")[0]
        said = f"redirected to {target}, which is not followed. Correct the base URL."
    # Never the whole body: it may quote the model, whose words must not decide what went wrong.
    details = encode_json(pick(error, "details")).decode()
    text = f"{code} {pick(error, 'type')} {said[:2000]} {details}"
    wait = retry_after(response.headers)
    if wait is None and (delay := re.search(r'"retryDelay":"([^"]+)"', details)):
        wait = seconds_until(delay[1])
    blocked = any(_BLOCKING_CODE.search(str(pick(error, key))) for key in ("code", "type"))
    kind = "blocked" if blocked else _kind(status, text, wait)
    advice = response.headers.get("x-should-retry")
    if advice == "false" and kind in ("transient", "throttled"):
        kind = "final"
    elif advice == "true" and kind == "rejected":
        kind = "transient"
    generation = _generation(error, said) if kind == "bad_tool_call" else None
    return ProviderFailure(kind, f"HTTP {status}: {said}", wait, generation)


def _kind(status: int, text: str, wait: float | None) -> FailureKind:
    if 300 <= status < 400:
        return "redirected"
    if _BAD_TOOL_CALL.search(text):
        return "bad_tool_call"
    no_credit = status in (403, 429) and _NO_CREDIT.search(text)
    if no_credit or _QUOTA.search(text) or (status == 402 and wait is None):
        return "quota"
    if status == 413:
        if "request_too_large" in text:
            return "context"  # Anthropic's limit on bytes lies far beyond any context window.
        return "over_the_minute" if "rate_limit_exceeded" in text else "too_large"
    if status in (402, 429):
        if _OVER_THE_MINUTE.search(text):
            return "over_the_minute"
        return "quota" if _DAILY.search(text) else "throttled"
    if status in (408, 409, 498, 499) or status >= 500:
        return "context" if _CONTEXT_WINDOW.search(text) else "transient"
    if status in (401, 407):
        return "key"
    for pattern, kind in _REFUSALS:
        if pattern.search(text):
            return kind
    return "transient" if status < 300 else "forbidden" if status == 403 else "rejected"


def _generation(error: Any, said: str) -> str:
    if written := pick(error, "failed_generation"):
        return written if isinstance(written, str) else encode_json(written).decode()
    quoted = re.search(r"raw='(.*)', err=", said, re.DOTALL)
    return quoted[1] if quoted else said


def after_accepted_request(failure: ProviderFailure) -> ProviderFailure:
    """What a failure means if the conversation's earlier requests were accepted.

    The key, the tools and the parameters are the same, so what is refused is what the model added.
    """
    if failure.kind in ("rejected", "forbidden", "parameter", "needs_responses"):
        return replace(failure, kind="blocked")
    return replace(failure, kind="context") if failure.kind == "too_large" else failure


def rejected_call(generation: str) -> ToolCall:
    """The call that a provider refused to pass on, as far as it can be read. It is never run."""
    written = decode_json(generation.encode(errors="replace"))
    if isinstance(name := pick(written, "name"), str):
        call = tool_call(name, written.get("arguments", written.get("parameters")), "")
        return replace(call, malformed=call.malformed or encode_json(call.arguments).decode())
    named = re.search(r'<function=([\w.-]{1,64})|^\W*name"\s*:\s*"([\w.-]{1,64})"', generation)
    return ToolCall(named[1] or named[2] if named else "unknown", malformed=generation)


def token_limit_that_fits(message: str, sent: int | None, request_bytes: int) -> int | None:
    """A lower limit on the reply that brings a request within the per-minute limit, if any."""
    figures = re.search(r"Limit:? (\d+), Requested:? (\d+)", message)
    if figures is None:
        return None
    limit, requested = int(figures[1]), int(figures[2])
    fits = limit - request_bytes // 3 if sent is None else sent - max(requested - limit, 1)
    return fits if fits >= 256 else None
