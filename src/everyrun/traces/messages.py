"""Messages as steps. Tracing tools log whatever their client sent, so one reader takes every
dialect: Chat Completions, Responses items, Anthropic, Gemini, LangChain, Inspect, OpenTelemetry."""

from collections.abc import Callable
from typing import Any

from everyrun.records import Role, Step, ToolCall
from everyrun.traces.calls import CALL_ID, read_call, tool_call
from everyrun.traces.fields import as_dict, as_list, as_name, as_text, has, kind_of, pick
from everyrun.traces.format import Unreadable
from everyrun.traces.jsontext import embedded
from everyrun.traces.parts import (
    Part,
    Reasoning,
    content_text,
    read_parts,
    reasoning_text,
    says_failed,
)

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
}
_ITEM_ENDINGS = ("_call", "_call_output", "_call_result")


def is_item(value: Any) -> bool:
    """Whether this is a Responses item other than a message."""
    kind = as_name(pick(value, "type"))
    return kind == "reasoning" or kind.endswith(_ITEM_ENDINGS)


def is_message(value: Any) -> bool:
    message = _unwrap(value)
    speaks = bool(as_name(message.get("role"))) or _speaker(message).lower() in ROLES
    says = any(key in message for key in ("content", "parts", "tool_calls", "function_call"))
    return (speaks and says) or is_item(message)


def has_speaker(value: Any) -> bool:
    """Whether `read_message` can read this."""
    message = _unwrap(value)
    return is_item(message) or bool(_speaker(message))


def read_messages(
    messages: list[Any], pointer: str, keep: Callable[[Any], bool] = lambda _: True
) -> list[Step]:
    """The steps of the list at `pointer`. Reasoning that stands alone joins the reply after it."""
    steps: list[Step] = []
    for index, message in enumerate(messages):
        if not keep(message):
            continue
        for step in read_message(message, f"{pointer}/{index}"):
            if steps and step.role == "assistant" and _only_reasons(steps[-1]):
                step.reasoning = _join(steps.pop().reasoning, step.reasoning) or None
            steps.append(step)
    return steps


def read_message(value: Any, pointer: str) -> list[Step]:
    """One step, or more if the message holds tool results."""
    message = _unwrap(value)
    if is_item(message) and not as_name(message.get("role")):
        steps = _read_item(message)
    elif speaker := _speaker(message):
        steps = _read_turn(message, speaker)
    else:
        raise Unreadable(f"{pointer} should be a message with a role, but is {kind_of(value)}")
    for step in steps:
        step.source = pointer
    return steps


def _unwrap(value: Any) -> dict[str, Any]:
    """LangChain's three serialised forms as a plain message."""
    if has(value, "lc", "kwargs"):
        return {"type": (as_list(value.get("id")) or [""])[-1]} | as_dict(value["kwargs"])
    if has(value, "type", "data") and has(value["data"], "content"):
        return {"type": value["type"]} | as_dict(value["data"])
    if isinstance(value, list) and len(value) == 2 and as_name(value[0]) in ROLES:
        return {"role": value[0], "content": value[1]}
    return as_dict(value)


def _speaker(message: dict[str, Any]) -> str:
    kind = as_name(message.get("type"))
    return as_name(message.get("role")) or kind.removesuffix("Chunk").removesuffix("Message")


def _only_reasons(step: Step) -> bool:
    return step.reasoning is not None and not step.text and not step.tool_calls


def _join(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def _read_turn(message: dict[str, Any], speaker: str) -> list[Step]:
    role = ROLES.get(speaker.lower())
    name = as_name(message.get("name")) or (None if role else speaker)
    content = pick(message, "content", "parts", "refusal")
    if content is None and role is None and "role" not in message:
        content = as_text(message)  # A kind of item that is not known here, kept as it is.
    parts = read_parts(content)
    if role == "tool" and not any(isinstance(part, Step) for part in parts):
        return [_tool_message(message, content)]
    if thought := pick(message, "reasoning_content", "reasoning"):
        parts.insert(0, Reasoning(content_text(thought)))
    if listed := _listed_calls(message):
        # LangChain lists a call both as a content block and under "tool_calls".
        ids = {call.id for call in listed}
        parts = [part for part in parts if not (isinstance(part, ToolCall) and part.id in ids)]
    return _steps_of([*parts, *listed], role or "assistant", name)


def _listed_calls(message: dict[str, Any]) -> list[ToolCall]:
    for holder in (message, as_dict(message.get("additional_kwargs"))):
        calls = [
            *as_list(embedded(pick(holder, "tool_calls", "toolCalls"))),
            *as_list(holder.get("invalid_tool_calls")),
        ]
        if calls := calls or list(filter(None, [holder.get("function_call")])):
            return [read_call(call) for call in calls]
    return []


def _tool_message(message: dict[str, Any], content: Any) -> Step:
    return Step(
        "tool",
        _join(content_text(content), _error_text(message)),
        name=as_name(pick(message, "name", "function")) or None,
        call_id=as_name(pick(message, *CALL_ID, "id")) or None,
        failed=says_failed(message),
    )


def _error_text(message: dict[str, Any]) -> str:
    error = pick(message, "error/message", "error")
    return "" if isinstance(error, bool) else as_text(error or None)


def _steps_of(parts: list[Part], role: Role, name: str | None) -> list[Step]:
    runs: list[Step | list[Part]] = []
    for part in parts:
        if isinstance(part, Step):
            runs.append(part)
        elif runs and isinstance(runs[-1], list):
            runs[-1].append(part)
        else:
            runs.append([part])
    return [run if isinstance(run, Step) else _speech(run, role, name) for run in runs or [[]]]


def _speech(parts: list[Part], role: Role, name: str | None) -> Step:
    return Step(
        role,
        _join(*(part for part in parts if isinstance(part, str))),
        [part for part in parts if isinstance(part, ToolCall)],
        name=name,
        reasoning=_join(*(part.text for part in parts if isinstance(part, Reasoning))) or None,
    )


def _read_item(item: dict[str, Any]) -> list[Step]:
    kind = item["type"]
    if kind == "reasoning":
        return [Step("assistant", reasoning=reasoning_text(item))]
    if not kind.endswith("_call"):
        output = pick(item, "output/text", "output")
        return [_tool_message(item, [output] if has(output, "image_url") else output)]
    call = read_call(item)
    if not call.name:  # One of the provider's own tools, such as web_search_call.
        given = {key: item[key] for key in ("queries", "code") if key in item}
        call = tool_call(
            kind.removesuffix("_call"), pick(item, "action", "operation") or given, call.id
        )
    output = pick(item, "output", "outputs", "results")
    ran = output is not None or says_failed(item)
    return [Step("assistant", tool_calls=[call]), *([_tool_message(item, output)] if ran else [])]
