"""The Vercel AI SDK's UI messages, in which one message holds a whole turn with its tools' results.

The SDK's model messages are read by `chat`.
"""

from typing import Any

from everyrun.messages.dialects import chat
from everyrun.messages.values import JsonObject, as_list, as_name, pick
from everyrun.records import Step


def matches(value: Any) -> bool:
    parts = as_list(pick(value, "parts"))
    is_own = any(_is_tool(part) or _is_for_the_page(part) for part in parts)
    is_own |= bool(parts) and isinstance(pick(value, "content"), str)  # Version 4 has both.
    return bool(as_name(pick(value, "role")) and (is_own or pick(value, "toolInvocations")))


def read(message: Any, logged: bool) -> list[Step]:
    """A step for each reply of the model, and after it a step for each of its calls' results."""
    # Before version 4.2 there were no parts, and the text was written after the tools had run.
    parts = as_list(pick(message, "parts")) or [
        *({"toolInvocation": each} for each in as_list(pick(message, "toolInvocations"))),
        *({"type": "text", "text": text} for text in [pick(message, "content")] if text),
    ]
    steps: list[Step] = []
    said: list[Any] = []
    results: list[JsonObject] = []
    for part in [*parts, {"type": "step-start"}]:
        kind = as_name(pick(part, "type"))
        if said and (kind == "step-start" or (results and not _is_tool(part))):
            steps += chat.read({"role": pick(message, "role"), "content": said + results}, logged)
            said, results = [], []
        if _is_tool(part):
            call, *result = _tool_blocks(part, kind)
            said.append(call)
            results += result
        elif not _is_for_the_page(part):
            said.append(part)
    return steps


def _is_for_the_page(part: Any) -> bool:
    kind = as_name(pick(part, "type"))
    return kind in ("step-start", "source") or kind.startswith(("source-", "data-"))


def _is_tool(part: Any) -> bool:
    kind = as_name(pick(part, "type"))
    has_state = (kind.startswith("tool-") or kind == "dynamic-tool") and pick(part, "state")
    return bool(has_state or pick(part, "toolInvocation"))


def _tool_blocks(part: Any, kind: str) -> list[JsonObject]:
    """The call, and its result if the tool has ended."""
    use = pick(part, "toolInvocation") or part
    state = as_name(pick(use, "state"))
    names = {
        "id": pick(use, "toolCallId"),
        "name": pick(use, "toolName") or kind.removeprefix("tool-"),
    }
    call = names | {"type": "tool_call", "input": pick(use, "input", "args", "rawInput")}
    if state != "result" and not state.startswith("output-"):
        return [call]
    output = pick(use, "errorText", "output", "result", "approval/reason")
    failed = state in ("output-error", "output-denied")
    return [call, names | {"type": "tool_result", "content": output, "is_error": failed}]
