"""What one message holds: text, reasoning, media, tool calls and tool results."""

from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import orjson

from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reasoning import split_reasoning
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, is_object, pick
from everyrun.records import Step, ToolCall

CALL_ID = ("call_id", "callId", "tool_call_id", "toolCallId", "tool_use_id", "toolUseId")
_NAME = ("function/name", "custom/name", "name", "function_name", "toolName", "tool.name")
_OTHER_NAME = ("function", "tool_name", "toolType", "tool_type")
_ARGUMENTS = ("function/arguments", "custom/input", "arguments", "args", "input", "tool.args")

# Gemini and Bedrock name a part by its only key instead of by a "type".
_KEYED = {
    "function_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "toolCall": "tool_call",
    "function_response": "tool_result",
    "functionResponse": "tool_result",
    "toolResult": "tool_result",
    "toolResponse": "tool_result",
    "tool_response": "tool_result",
    "reasoningContent": "reasoning",
    "inline_data": "file",
    "inlineData": "file",
    "file_data": "file",
    "fileData": "file",
    "image": "image",
    "document": "document",
    "video": "video",
    "cachePoint": "text",
    "guardContent/text": "text",
    "citationsContent": "text",
    "executable_code": "code",
    "executableCode": "code",
    "code_execution_result": "tool_result",
    "codeExecutionResult": "tool_result",
}
_TEXT = {"text", "input_text", "output_text", "summary_text", "reasoning_text", "refusal"}
_REASONING = {"thinking", "reasoning", "redacted_thinking"}
_CALLS = ("tool_use", "tool_call", "function_call")
_RESULTS = ("tool_result", "tool_call_response")
_MEDIA = ("image", "screenshot", "audio", "video", "file", "document", "blob", "uri")


@dataclass(frozen=True, slots=True)
class Reasoning:
    text: str


Part = str | Reasoning | ToolCall | Step
"""A `Step` is a tool's result."""


def tool_call(name: Any, arguments: Any, call_id: Any = "", *, logged: bool = False) -> ToolCall:
    """A call whose arguments came as an object, as JSON text or as nothing. Others are malformed.

    A tracing tool may encode JSON again, so `logged` arguments are decoded as often as it takes.
    """
    name, call_id = as_name(name), as_name(call_id)
    parsed = decode_embedded(arguments) if logged else arguments
    if isinstance(parsed, dict):
        return ToolCall(name, dict(parsed), call_id)
    if not (written := as_text(arguments)).strip():
        return ToolCall(name, {}, call_id)
    try:
        parsed = None if logged else orjson.loads(written)
    except ValueError:
        parsed = None
    if isinstance(parsed, dict):
        return ToolCall(name, parsed, call_id)
    return ToolCall(name, {}, call_id, malformed=written)


def read_call(call: Any, *, logged: bool = False) -> ToolCall:
    """A tool call, under the field names of any provider or framework."""
    arguments = pick(call, *_ARGUMENTS, "tool_kwargs")
    if served := as_dict(pick(call, "server_tool_call")):  # OpenTelemetry's, run by the provider.
        own = {key: value for key, value in served.items() if key != "type"}
        arguments = served.get("arguments", own)
    if pick(call, "type") in ("custom", "custom_tool_call"):
        arguments = {"input": arguments}  # Free text by design, so not malformed.
    ids = ("id", *CALL_ID) if has(call, "function") else (*CALL_ID, "id")
    return tool_call(pick(call, *_NAME, *_OTHER_NAME), arguments, pick(call, *ids), logged=logged)


def tool_result(result: Any, output: Any) -> Step:
    """The tool step for a message, item or block that returns `output`."""
    error = pick(result, "error/message", "error")
    return Step(
        "tool",
        join_lines(content_text(output), "" if isinstance(error, bool) else as_text(error or None)),
        name=as_name(pick(result, "name", "function", "toolName", "tool_name")) or None,
        call_id=as_name(pick(result, *CALL_ID, "id")) or None,
        failed=says_failed(result),
    )


def says_failed(result: Any) -> bool:
    """Whether a tool's result is marked as an error."""
    flags = ("is_error", "isError", "error", "tool_call_error")
    flagged = any(pick(result, key) for key in flags)
    return flagged or pick(result, "status") in ("error", "failed")


def link_calls(steps: list[Step]) -> None:
    """Give every call an id of its own, and every result its call's id and name.

    Sources reuse ids (tau-bench does in a quarter of its runs) or have none.
    """
    taken: set[str] = set()
    answered: set[str] = set()
    waiting: defaultdict[tuple[str, str], deque[ToolCall]] = defaultdict(deque)
    for step in steps:
        keys_here: set[tuple[str, str]] = set()
        for index, call in enumerate(step.tool_calls):
            unique = call.id
            while not unique or unique in taken:
                unique = f"{unique or 'call'}_{len(taken) + 1}"
            taken.add(unique)
            step.tool_calls[index] = linked = replace(call, id=unique)
            for key in (("id", call.id), ("name", call.name), ("name", "")):
                if key[0] == "id" and key not in keys_here:
                    waiting[key].clear()  # A reused id means the latest call that has it.
                keys_here.add(key)
                waiting[key].append(linked)
        if step.role == "tool":
            by_id = waiting.get(("id", step.call_id)) if step.call_id else None
            unnamed = waiting[("id", "")] if step.call_id else waiting[("name", step.name or "")]
            _link_result(step, by_id or unnamed, answered)


def _link_result(result: Step, calls: deque[ToolCall], answered: set[str]) -> None:
    while calls:
        call = calls.popleft()
        if call.id not in answered:
            answered.add(call.id)
            result.call_id, result.name = call.id, result.name or call.name
            return


def read_parts(content: Any, *, logged: bool = False) -> list[Part]:
    """The parts of a message's content, in order.

    Media and blocks of an unknown kind become text only if `logged`. Elsewhere they are left out,
    since a check would take that text for the agent's words.
    """
    if not isinstance(content, list | tuple):
        return _read_block(content, logged) or [as_text(content)]
    return [part for block in content for part in _read_block(block, logged)]


def is_call(block: Any) -> bool:
    """Whether this is a tool call as an API or an SDK marks one, and no data that looks like it."""
    kind, fields = _kind(block)
    is_marked = kind.endswith(_CALLS) or (kind in ("function", "") and has(block, "id", "function"))
    return is_marked and bool(as_name(pick(fields, *_NAME, *_OTHER_NAME)))


def is_content(blocks: Any) -> bool:
    """Whether this list is the content of one message, with at least one tool call in it."""
    others = [block for block in as_list(blocks) if not is_call(block)]
    is_said = all(_kind(block)[0] in _TEXT | _REASONING for block in others)
    return is_said and len(others) < len(as_list(blocks))


def text_of(parts: Iterable[Part]) -> str:
    return join_lines(*(part for part in parts if isinstance(part, str)))


def join_lines(*texts: str | None) -> str:
    return "\n".join(filter(None, texts))


def content_text(content: Any) -> str:
    """A tool's output as text: its text blocks if it is made of blocks, else its JSON."""
    blocks = [content] if pick(content, "type") == "text" else content
    if isinstance(blocks, list | tuple) and blocks and all(map(_is_block, blocks)):
        return "\n".join(part for part in read_parts(blocks, logged=True) if isinstance(part, str))
    return as_text(content)


def reasoning_text(block: Any) -> str:
    if pick(block, "redacted"):
        return as_text(pick(block, "summary"))
    keys = ("thinking", "reasoning", "text", "reasoningText/text", "content", "summary")
    return next((content_text(found) for key in keys if (found := pick(block, key))), "")


def _kind(block: Any) -> tuple[str, Any]:
    if kind := as_name(pick(block, "type")):
        return kind.replace("-", "_"), block
    for key, kind in _KEYED.items():
        if is_object(inner := pick(block, key)):
            return kind, inner
    if has(block, "toolCallId", "toolName"):
        is_result = has(block, "result") or has(block, "output")
        return "tool_result" if is_result else "tool_call", block
    if isinstance(pick(block, "text"), str):
        return "reasoning" if pick(block, "thought") else "text", block
    return "", block


def _is_block(block: Any) -> bool:
    """Strict, because a tool's own rows may well have a "type" or a "text" column."""
    fields = as_dict(block)
    kind = as_name(pick(block, "type"))
    if kind in _TEXT:
        has_content = set(fields) == {"type", "content"}
        return isinstance(pick(block, "content" if has_content else "text"), str)
    payloads = ("source", "data", "image", "image_url", "file_id", "file_data", "audio", "video")
    is_media = any(word in kind for word in _MEDIA) and any(key in fields for key in payloads)
    is_bedrocks = len(fields) == 1 and pick(
        block, "image/source", "document/source", "video/source"
    )
    return bool(is_media or is_bedrocks or list(fields) == ["text"])


def _read_block(block: Any, logged: bool) -> list[Part]:
    if not is_object(block):
        return [as_text(block)]
    kind, fields = _kind(block)
    if kind in _TEXT:
        return [content_text(pick(fields, "text", "content", "refusal") or None)]
    if kind.startswith("tool_approval_") or [*as_dict(block)] == ["thoughtSignature"]:
        return [""]
    if kind in _REASONING:
        return [Reasoning(reasoning_text(fields))]
    if kind == "code" and fields is not block:
        return [tool_call("code_execution", fields)]
    if kind.endswith(_CALLS) or (logged and is_call(block)):
        call = read_call(fields, logged=logged)
        # Inspect keeps a provider-side call and its result in one block.
        return [call, _result_block(fields)] if has(fields, "result") else [call]
    if kind.endswith(_RESULTS):
        return [_result_block(fields)]
    if not logged:
        return [text] if isinstance(text := pick(block, "text"), str) else []
    media = next((word for word in _MEDIA if word in kind), None)
    return [f"[{media}]" if media else as_text(block)]


def _result_block(block: Any) -> Step:
    keys = ("content", "response", "result", "output/value", "output", "server_tool_call_response")
    output = pick(block, *keys)
    if isinstance(output, list):  # Bedrock wraps data in a block of its own.
        output = [{"text": as_text(b["json"])} if [*as_dict(b)] == ["json"] else b for b in output]
    step = tool_result(block, output)
    step.failed |= [*as_dict(pick(block, "response"))] == ["error"]  # As Gemini asks.
    step.failed |= pick(block, "outcome") in ("OUTCOME_FAILED", "OUTCOME_DEADLINE_EXCEEDED")
    step.failed |= as_name(pick(block, "content/type")).endswith("_error")
    step.failed |= as_name(pick(block, "output/type")).startswith(("error-", "execution-denied"))
    return step


def assistant_step(text: str, reasoning: str | None, calls: list[ToolCall]) -> Step:
    """An assistant's step, with any reasoning in its text moved to its own field."""
    said, thought = split_reasoning(text) if text else ("", None)
    return Step("assistant", said, calls, reasoning=join_lines(reasoning, thought) or None)
