"""Steps as Chat Completions messages, and back."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import count
from typing import Any

import orjson

from everyrun.models.dialects import as_chat
from everyrun.models.reasoning import split_reasoning
from everyrun.models.shapes import encode, field
from everyrun.records import InputError, Step, ToolCall, ToolSpec


def chat_tools(specs: Iterable[ToolSpec]) -> list[dict[str, Any]]:
    """The `tools` parameter of Chat Completions."""
    return [{"type": "function", "function": function_of(spec)} for spec in specs]


def function_of(spec: ToolSpec) -> dict[str, Any]:
    return {"name": spec.name, "description": spec.description, "parameters": spec.parameters}


def chat_messages(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Plain messages that any server accepts, so malformed arguments are written as `{}`."""
    return [chat_message(step, _own_ids(step)) for step in steps]


def _own_ids(step: Step) -> list[str]:
    return [step.call_id or ""] if step.role == "tool" else [call.id for call in step.tool_calls]


def chat_message(step: Step, ids: Sequence[str]) -> dict[str, Any]:
    """One message. `ids` name the step's tool calls, or the call that it answers."""
    if step.role == "tool":
        return {"role": "tool", "tool_call_id": ids[0], "content": step.text}
    if not step.tool_calls:
        return {"role": step.role, "content": step.text}
    calls = [
        {"id": id, "type": "function", "function": {"name": call.name, "arguments": as_json(call)}}
        for id, call in zip(ids, step.tool_calls, strict=True)
    ]
    return {"role": step.role, "content": step.text or None, "tool_calls": calls}


def as_json(call: ToolCall) -> str:
    return encode(call.arguments).decode()


def sendable_arguments(written: Any, call: ToolCall) -> str:
    """The arguments as the model wrote them, unless a server would fail on reading them back."""
    intact = call.malformed is None and isinstance(written, str) and written.strip()
    return written if intact else as_json(call)


def read_call(name: Any, arguments: Any, id: Any) -> ToolCall:
    """A call whose arguments came as an object, as JSON text, as nothing, or broken."""
    name, id = str(name or ""), str(id or "")
    if isinstance(arguments, dict):
        return ToolCall(name, dict(arguments), id)
    written = arguments if isinstance(arguments, str) else encode(arguments).decode()
    if arguments is None or not written.strip():
        return ToolCall(name, {}, id)
    try:
        parsed = orjson.loads(written)
    except ValueError:
        parsed = None
    if isinstance(parsed, dict):
        return ToolCall(name, parsed, id)
    return ToolCall(name, {}, id, malformed=written)


def text_of(content: Any) -> str:
    """The text of a message's content, which may be a list of parts."""
    if content is None or isinstance(content, str):
        return content or ""
    if not isinstance(content, list | tuple):
        return encode(content).decode()
    parts = (
        part if isinstance(part, str) else field(part, "text") or field(part, "refusal")
        for part in content
    )
    return "\n".join(part for part in parts if isinstance(part, str))


def assistant_step(text: str, reasoning: str | None, calls: list[ToolCall]) -> Step:
    said, thought = split_reasoning(text)
    thoughts = "\n".join(filter(None, [reasoning, thought]))
    return Step("assistant", said, calls, reasoning=thoughts or None)


def read_assistant(message: Any) -> Step:
    """An assistant message as a step. Its calls keep the ids that they came with."""
    calls = []
    for call in field(message, "tool_calls") or ():
        function = field(call, "function") or call
        arguments = field(function, "arguments")
        calls.append(read_call(field(function, "name"), arguments, field(call, "id")))
    text = text_of(field(message, "content") or field(message, "refusal"))
    reasoning = field(message, "reasoning") or field(message, "reasoning_content")
    return assistant_step(text, reasoning if isinstance(reasoning, str) else None, calls)


def fresh_ids(taken: set[str], prefix: str = "call") -> Iterator[str]:
    """Unused ids of nine letters and digits, the only shape that Mistral's templates accept."""
    return (id for n in count(len(taken) + 1) if (id := f"{prefix}{n:05d}") not in taken)


def steps_from_chat(messages: Iterable[Any]) -> list[Step]:
    """Steps from messages, as dicts or a framework's objects.

    Missing and repeated call ids are replaced.
    """
    steps: list[Step] = []
    taken: set[str] = set()
    unanswered: list[tuple[str, ToolCall]] = []
    numbered = ((n, each) for n, given in enumerate(messages, 1) for each in as_chat(given))
    for number, message in numbered:
        role = field(message, "role")
        if role == "assistant":
            step = read_assistant(message)
            given = [call.id for call in step.tool_calls]
            step.tool_calls = [_with_unique_id(call, taken) for call in step.tool_calls]
            unanswered = [*zip(given, step.tool_calls, strict=True), *unanswered]
        elif role in ("tool", "function"):
            step = _tool_step(message, unanswered)
        elif role in ("user", "system", "developer"):
            step = Step("user" if role == "user" else "system", text_of(field(message, "content")))
        else:
            raise InputError(
                f"message {number} has the role {role!r}. Give a list of Chat Completions, "
                "Anthropic, LangChain or Pydantic AI messages, or of Responses items."
            )
        steps.append(step)
    return steps


def _with_unique_id(call: ToolCall, taken: set[str]) -> ToolCall:
    if not call.id or call.id in taken:
        call = replace(call, id=next(fresh_ids(taken)))
    taken.add(call.id)
    return call


def _tool_step(message: Any, unanswered: list[tuple[str, ToolCall]]) -> Step:
    id, name = str(field(message, "tool_call_id") or ""), field(message, "name")
    for place, (given, call) in enumerate(unanswered):
        if given == id if id else name in (None, call.name):
            id, name = call.id, call.name
            del unanswered[place]
            break
    failed = field(message, "is_error") is True or field(message, "status") == "error"
    text = text_of(field(message, "content"))
    return Step("tool", text, name=name, call_id=id or None, failed=failed)
