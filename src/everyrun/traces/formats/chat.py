"""Plain conversations: Chat Completions messages, Responses items or Anthropic messages, as a
list, one message a line, a request body, or a request with its response."""

from collections.abc import Iterator
from typing import Any

from everyrun.records import Step, Trial
from everyrun.traces.exchanges import model_in, read_reply, system_steps, tools_in
from everyrun.traces.fields import (
    as_count,
    as_list,
    as_name,
    as_text,
    has,
    known,
    outcome_of,
    pick,
    required_list,
)
from everyrun.traces.format import Format, Found, Record, Unreadable, gather
from everyrun.traces.messages import is_item, is_message, read_messages
from everyrun.traces.usage import stated_usage

_REQUESTS = ("responses_create_params", "request", "body")
_MESSAGES = ("messages", "input", "items", "conversation", "trajectory", "history", "data")
_TASK = ("task_id", "_ng_task_index", "instance_id", "custom_id", "id", "conversation_id")
_NUMBER = ("trial", "_ng_rollout_index")


def _request(value: Any) -> tuple[Any, str]:
    key = next((key for key in _REQUESTS if isinstance(pick(value, key), dict)), None)
    return (value[key], f"/{key}") if key else (value, "")


def _reply(value: Any) -> tuple[Any, str]:
    if _is_reply(value):
        return value, ""
    key = next((key for key in ("response", "output", "completion") if pick(value, key)), None)
    return (value[key], f"/{key}") if key else (None, "")


def _messages_key(request: Any) -> str | None:
    holding = (key for key in _MESSAGES if any(map(is_message, as_list(pick(request, key)))))
    return next(holding, None)


def _is_reply(value: Any) -> bool:
    return pick(value, "object") in ("chat.completion", "response")


def _matches(value: Any) -> bool:
    if isinstance(value, list):
        return any(map(is_message, value))
    request, _ = _request(value)
    asks = isinstance(pick(request, "input"), str) and _is_reply(pick(value, "response"))
    return _messages_key(request) is not None or asks or _is_reply(value) or is_message(value)


def _regroup(records: list[Record]) -> Iterator[Record]:
    """A file with one message a line is one conversation."""
    return gather(records, lambda value: "" if is_message(value) else None)


def _read(record: Record) -> Found:
    value = record.value
    request, pointer = _request(value)
    reply, reply_pointer = _reply(value)
    steps = _asked(request, pointer) + read_reply(reply, reply_pointer)
    if not steps:
        raise Unreadable("holds no messages")
    verdict = pick(value, "reward", "passed", "success")
    error = as_text(pick(value, "error/message", "error", "response/error/message") or None)
    trial = Trial(
        suite="",
        task=as_name(pick(value, *_TASK)),
        steps=steps,
        outcome="errored" if error and verdict is None else outcome_of(verdict),
        error=error or None,
        metadata=known(format=dialect(request, reply), tools=tools_in(request), reward=verdict),
    )
    # A response counts only its own call, which is not the whole of a longer conversation.
    is_whole = not any(step.role == "assistant" for step in steps[:-1])
    if counts := pick(reply, "usage") if is_whole and reply is not None else None:
        trial.usage["agent"] = stated_usage(counts)
    elif reply is not value and (counts := pick(value, "usage")):
        trial.usage["agent"] = stated_usage(counts, pick(value, "cost"))
    return Found(trial, as_count(pick(value, *_NUMBER)), model_in(reply, request))


def _asked(request: Any, pointer: str) -> list[Step]:
    if isinstance(request, list):
        return read_messages(request, pointer)
    steps = system_steps(request, pointer)
    if key := _messages_key(request):
        return steps + read_messages(required_list(request, key), f"{pointer}/{key}")
    text = as_text(request.get("input"))
    return [*steps, Step("user", text, source=f"{pointer}/input")] if text else steps


def dialect(request: Any, reply: Any) -> str:
    """Which API these messages are from, as far as they show it."""
    messages = as_list(request) or as_list(pick(request, *_MESSAGES))
    if has(request, "input") or pick(reply, "object") == "response" or any(map(is_item, messages)):
        return "openai-responses"
    blocks = [pick(block, "type") for m in messages for block in as_list(pick(m, "content"))]
    if has(request, "system") or has(reply, "stop_reason") or "tool_use" in blocks:
        return "anthropic-messages"
    return "openai-chat"


CHAT = Format("OpenAI or Anthropic messages", _matches, _read, _regroup)
