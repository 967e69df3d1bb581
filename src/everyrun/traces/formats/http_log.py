"""Recorded requests to a model API with their responses, streamed or not."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.records import Step
from everyrun.traces.exchanges import model_in, pointing_at, read_reply, read_request, tools_in
from everyrun.traces.fields import as_count, as_dict, as_name, as_text, has, pick
from everyrun.traces.format import Format, Found, Record
from everyrun.traces.formats.chat import dialect
from everyrun.traces.jsontext import embedded
from everyrun.traces.spans import Span, read_trace
from everyrun.traces.streams import assemble, is_stream
from everyrun.traces.usage import stated_usage


def _body(pair: Any, side: str) -> tuple[Any, str]:
    """The request or the response as JSON, and its pointer within the pair."""
    path = f"{side}/body" if has(pair[side], "body") else side
    body = pick(pair, path)
    return assemble(body) if is_stream(body) else embedded(body), f"/{path}"


def _matches(value: Any) -> bool:
    if not has(value, "request", "response") or pick(value, "reward", "task_id") is not None:
        return False
    return pick(_body(value, "request")[0], "messages", "input", "contents") is not None


def _conversations(records: list[Record]) -> Iterator[Record]:
    """A request goes on with the conversation that it repeats the start of, or names."""
    conversations: list[Record] = []
    latest: dict[Any, tuple[Record, int]] = {}
    for record in records:
        # Headers and URLs hold keys, which are never stored.
        pair = {side: _without_secrets(record.value[side]) for side in ("request", "response")}
        request = _body(pair, "request")[0]
        steps = read_request(request, "")
        opening = next((step.text for step in steps if step.role == "user"), "")
        follows = as_name(pick(request, "previous_response_id"))
        conversation, length = latest.get(("id", follows) if follows else opening, (None, 0))
        if conversation is None or len(steps) <= length:
            conversations.append(conversation := replace(record, value=[]))
        conversation.value.append(pair)
        latest[opening] = conversation, len(steps) - bool(_error(pair))  # A retry is as long.
        latest["id", as_name(pick(_body(pair, "response")[0], "id"))] = conversation, -1
    return iter(conversations)


def _without_secrets(side: Any) -> Any:
    secret = ("headers", "extra_headers", "cookies", "url", "uri", "api_key")
    return {key: side[key] for key in side if key not in secret} if as_dict(side) else side


def _error(pair: Any) -> str | None:
    status = as_count(pick(pair, "response/status_code", "response/status")) or 200
    return f"HTTP {status}: {as_text(pick(pair, 'response/body'))[:500]}" if status >= 400 else None


def _read(record: Record) -> Found | None:
    found = read_trace([_span(pair, f"/{i}") for i, pair in enumerate(record.value)], task="")
    if found:
        last = record.value[-1]
        found.trial.metadata["format"] = dialect(
            _body(last, "request")[0], _body(last, "response")[0]
        )
        if error := _error(last):
            found.trial.outcome, found.trial.error = "errored", error
    return found


def _span(pair: Any, pointer: str) -> Span:
    request, reply = _body(pair, "request")[0], _body(pair, "response")[0]
    return Span(
        kind="model",
        inputs=_steps(pair, "request", pointer),
        outputs=[] if _error(pair) else _steps(pair, "response", pointer),
        model=model_in(reply, request),
        tools=tools_in(request),
        usage=stated_usage(pick(reply, "usage", "usageMetadata")),
    )


def _steps(pair: Any, side: str, pointer: str) -> list[Step]:
    body, inner = _body(pair, side)
    steps = (read_request if side == "request" else read_reply)(body, pointer + inner)
    return steps if body is pick(pair, inner[1:]) else pointing_at(pointer + inner, steps)


HTTP_LOG = Format("recorded API calls", _matches, _read, _conversations)
