"""The parts of one message's content: text, reasoning, media, tool calls and tool results."""

from dataclasses import dataclass
from typing import Any

from everyrun.records import Step, ToolCall
from everyrun.traces.calls import CALL_ID, read_call
from everyrun.traces.fields import as_dict, as_list, as_name, as_text, pick

# Gemini and Bedrock name a part by its only key instead of by a "type".
_KEYED = {
    "function_call": "tool_call",
    "functionCall": "tool_call",
    "toolUse": "tool_call",
    "function_response": "tool_result",
    "functionResponse": "tool_result",
    "toolResult": "tool_result",
    "reasoningContent": "reasoning",
    "inline_data": "file",
    "inlineData": "file",
    "image": "image",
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


def read_parts(content: Any) -> list[Part]:
    if not isinstance(content, list):
        content = [content]
    return [part for block in content for part in _read_block(block)]


def content_text(content: Any) -> str:
    """A tool's output as text: its text blocks if it is made of blocks, else its JSON."""
    blocks = as_list(content)
    if blocks and all(_is_block(block) for block in blocks):
        return "\n".join(part for part in read_parts(blocks) if isinstance(part, str))
    return as_text(content)


def reasoning_text(block: Any) -> str:
    if pick(block, "redacted"):
        return as_text(pick(block, "summary"))
    keys = ("thinking", "reasoning", "text", "reasoningText/text", "content", "summary")
    return next((content_text(found) for key in keys if (found := pick(block, key))), "")


def says_failed(result: Any) -> bool:
    flagged = any(pick(result, key) for key in ("is_error", "isError", "error"))
    return flagged or pick(result, "status") in ("error", "failed")


def _kind(block: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    if kind := as_name(block.get("type")):
        return kind.replace("-", "_"), block
    for key, kind in _KEYED.items():
        if isinstance(block.get(key), dict):
            return kind, block[key]
    if isinstance(block.get("text"), str):
        return "reasoning" if block.get("thought") else "text", block
    return "", block


def _is_block(block: Any) -> bool:
    """Strict, because a tool's own rows may well have a "type" or a "text" column."""
    fields = as_dict(block)
    kind = as_name(fields.get("type"))
    if kind in _TEXT:
        return isinstance(fields.get("text"), str)
    payloads = ("source", "data", "image", "image_url", "file_id", "file_data", "audio", "video")
    is_media = any(word in kind for word in _MEDIA) and any(key in fields for key in payloads)
    return is_media or list(fields) == ["text"]


def _read_block(block: Any) -> list[Part]:
    if not isinstance(block, dict):
        return [as_text(block)]
    kind, fields = _kind(block)
    if kind in _TEXT:
        return [as_text(pick(fields, "text", "content", "refusal"))]
    if kind in _REASONING:
        return [Reasoning(reasoning_text(fields))]
    if kind.endswith(_CALLS):
        # Inspect keeps a provider-side call and its result in one block.
        return [read_call(fields), *([_result(fields)] if "result" in fields else [])]
    if kind.endswith(_RESULTS):
        return [_result(fields)]
    media = next((word for word in _MEDIA if word in kind), None)
    return [f"[{media}]" if media else as_text(block)]


def _result(block: dict[str, Any]) -> Step:
    output = pick(block, "content", "response", "result", "output/value", "output")
    return Step(
        "tool",
        content_text(output) or as_text(block.get("error") or None),
        name=as_name(pick(block, "name", "toolName")) or None,
        call_id=as_name(pick(block, *CALL_ID, "id")) or None,
        failed=says_failed(block)
        or as_name(pick(block, "content/type")).endswith("_error")
        or as_name(pick(block, "output/type")).startswith("error-"),
    )
