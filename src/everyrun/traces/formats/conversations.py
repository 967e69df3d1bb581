"""Conversations as model APIs have them.

`CHAT` reads a list of messages, one message a line, or a request with or without its response.
`HTTP_LOG` reads a series of recorded requests and responses, streamed or not.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.dialects import assemble_stream, dialect_name, is_stream, stream_events
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import (
    is_message,
    model_in,
    read_messages,
    read_reply,
    read_request,
    system_steps,
    tools_in,
    with_source,
)
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import (
    Unreadable,
    as_dict,
    as_list,
    as_name,
    as_text,
    has,
    non_empty,
    pick,
)
from everyrun.records import Step, Trial
from everyrun.traces.fields import (
    as_count,
    as_time,
    outcome_of,
    required_list,
    session_facts,
    timestamp,
)
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, group_records
from everyrun.traces.spans import Span, read_trace

_REQUESTS = ("responses_create_params", "request", "body", "input/inputBodyJson", "modelInput")
_REPLIES = ("response", "output/outputBodyJson", "modelOutput", "output", "completion")
_USAGE = ("usage", "usageMetadata", "usage_metadata")
_MESSAGES = (
    "messages",
    "contents",
    "input",
    "items",
    "conversation",
    "trajectory",
    "history",
    "data",
    "automatic_function_calling_history",
    "automaticFunctionCallingHistory",
)
_TASK = ("task_id", "_ng_task_index", "instance_id", "custom_id", "id", "conversation_id")
_SESSION = ("session_id", "sessionId", "conversation_id", "thread_id", "chatId", "chat_id")
_START = ("timestamp", "createdAt", "created_at")
_NUMBER = ("trial", "_ng_rollout_index")


def _request(value: Any) -> tuple[Any, str]:
    key = next((key for key in _REQUESTS if isinstance(pick(value, key), dict)), None)
    return (pick(value, key), f"/{key}") if key else (value, "")


def _reply(value: Any) -> tuple[Any, str]:
    if _is_reply(value):
        return value, ""
    key = next((key for key in _REPLIES if pick(value, key)), None)
    return (pick(value, key), f"/{key}") if key else (None, "")


def _messages(request: Any) -> list[Any]:
    return as_list(request) or as_list(pick(request, *_MESSAGES))


def _messages_key(request: Any) -> str | None:
    holding = (key for key in _MESSAGES if any(map(is_message, as_list(pick(request, key)))))
    return next(holding, None)


def _is_reply(value: Any) -> bool:
    first = _first_candidate(value)
    is_gemini = has(first, "content") and (_is_unfinished(value) or _has_finished(first))
    is_bedrock = has(value, "stopReason") and is_message(pick(value, "output/message"))
    return is_gemini or is_bedrock or pick(value, "object") in ("chat.completion", "response")


def _first_candidate(value: Any) -> Any:
    return next(iter(as_list(pick(value, "candidates"))), None)


def _has_finished(candidate: Any) -> bool:
    return pick(candidate, "finishReason", "finish_reason") is not None


def _is_unfinished(value: Any) -> bool:
    """Whether this is a chunk of Gemini's stream, and not the last."""
    first = _first_candidate(value)
    return has(pick(first, "content"), "parts") and not _has_finished(first)


def _is_conversation(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_message, value))
    request, _ = _request(value)
    asks = isinstance(pick(request, "input"), str) and _is_reply(pick(value, "response"))
    return _messages_key(request) is not None or asks or _is_reply(value) or is_message(value)


def _regroup(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """Messages in rows are one conversation for each session. A stream's chunks are one reply."""
    rows: list[TraceRecord] = []
    chunks: list[Any] = []
    for index, record in enumerate(records, 1):
        value = record.value
        if (
            _is_unfinished(value)
            and index < len(records)
            and has(records[index].value, "candidates")
        ):
            chunks.append(value)
        elif chunks:
            rows.append(replace(record, value=assemble_stream([*chunks, value])))
            chunks = []
        elif isinstance(value, list) and all(_session(m) and is_message(m) for m in value):
            rows += [replace(record, value=message) for message in value]
        else:
            rows.append(record)
    is_named = all(_session(row.value) for row in rows if is_message(row.value))
    return group_records(
        rows, lambda v: (_session(v) if is_named else "") if is_message(v) else None
    )


def _session(value: Any) -> str:
    return as_name(pick(value, *_SESSION))


def _read_conversation(record: TraceRecord) -> ImportedTrial:
    value = record.value
    request, pointer = _request(value)
    reply, reply_pointer = _reply(value)
    steps = _request_steps(request, pointer) + read_reply(reply, reply_pointer)
    if not steps:
        raise Unreadable("holds no messages")
    verdict = pick(value, "reward", "passed", "success")
    error = as_text(pick(value, "error/message", "error", "response/error/message") or None)
    messages = _messages(request)
    about = [value, *messages[:1]]
    session = next(filter(None, map(_session, about)), None)
    start = next(filter(None, (as_time(pick(each, *_START)) for each in about)), None)
    dialect = dialect_name(request, messages, reply)
    trial = Trial(
        suite="",
        task=as_name(pick(value, *_TASK)),
        steps=steps,
        outcome="errored" if error and verdict is None else outcome_of(verdict),
        error=error or None,
        started_at=timestamp(start),
        metadata=non_empty(format=dialect, tools=tools_in(request), reward=verdict)
        | session_facts(session, start),
    )
    # A response counts only its own call, which is not the whole of a longer conversation.
    is_whole = not any(step.role == "assistant" for step in steps[:-1])
    paid = [pick(message, "usage", "metadata/usage") for message in messages]
    if counts := pick(reply, *_USAGE) if is_whole and reply is not None else None:
        trial.usage["agent"] = stated_usage(counts)
    elif reply is not value and (counts := pick(value, "usage")):
        trial.usage["agent"] = stated_usage(counts, pick(value, "cost"))
    elif any(paid) and reply is None:
        replies = [
            counts for counts, m in zip(paid, messages, strict=True) if counts or _is_models(m)
        ]
        trial.usage["agent"] = total_usage(map(stated_usage, replies))
    model = model_in(reply, request, *messages)
    return ImportedTrial(trial, as_count(pick(value, *_NUMBER)), model)


def _is_models(message: Any) -> bool:
    return pick(message, "role", "kind") in ("assistant", "model", "response")


def _request_steps(request: Any, pointer: str) -> list[Step]:
    if isinstance(request, list):
        # Pydantic AI keeps the instructions on each request.
        first = request[0] if pick(request[0], "kind") == "request" else None
        return system_steps(first, f"{pointer}/0") + read_messages(request, pointer)
    steps = system_steps(request, pointer)
    if key := _messages_key(request):
        return steps + read_messages(required_list(request, key), f"{pointer}/{key}")
    text = as_text(request.get("input"))
    return [*steps, Step("user", text, source=f"{pointer}/input")] if text else steps


CHAT = TraceFormat(
    "OpenAI or Anthropic messages", _is_conversation, _read_conversation, _regroup, priority=130
)


def _body(pair: Any, side: str) -> tuple[Any, str]:
    """The request or the response as JSON, and its pointer within the pair."""
    path = f"{side}/body" if has(pair[side], "body") else side
    body = pick(pair, path)
    if is_stream(body):
        return assemble_stream(stream_events(body.encode(errors="replace"))), f"/{path}"
    body = decode_embedded(body)
    events = as_list(body) or as_list(pick(body, "stream"))
    return assemble_stream(list(map(as_dict, events))) or body, f"/{path}"


def _is_api_call(value: Any) -> bool:
    if not has(value, "request", "response") or pick(value, "reward", "task_id") is not None:
        return False
    return pick(_body(value, "request")[0], "messages", "input", "contents") is not None


def _conversations(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """A request goes on with the conversation that it repeats the start of, or names."""
    conversations: list[TraceRecord] = []
    latest: dict[Any, tuple[TraceRecord, int]] = {}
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
    if status >= 400:
        return f"HTTP {status}: {as_text(pick(pair, 'response/body'))[:500]}"
    return as_text(pick(pair, "response/error/message", "response/body/error/message")) or None


def _read_api_calls(record: TraceRecord) -> ImportedTrial | None:
    found = read_trace([_span(pair, f"/{i}") for i, pair in enumerate(record.value)], task="")
    if found:
        last = record.value[-1]
        request, reply = _body(last, "request")[0], _body(last, "response")[0]
        found.trial.metadata["format"] = dialect_name(request, _messages(request), reply)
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
        usage=stated_usage(pick(reply, *_USAGE)),
    )


def _steps(pair: Any, side: str, pointer: str) -> list[Step]:
    body, inner = _body(pair, side)
    steps = (read_request if side == "request" else read_reply)(body, pointer + inner)
    return steps if body is pick(pair, inner[1:]) else with_source(pointer + inner, steps)


HTTP_LOG = TraceFormat(
    "recorded API calls", _is_api_call, _read_api_calls, _conversations, priority=120
)
