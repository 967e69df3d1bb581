"""The histories that agent frameworks keep, as Chat Completions messages.

They are read by their fields, since they may be a framework's objects or the JSON of those.
"""

from collections.abc import Iterator
from typing import Any

from pydantic_core import to_json

from everyrun.models.shapes import field

_LANGCHAIN_ROLES = {"human": "user", "ai": "assistant", "system": "system", "tool": "tool"}
_NOT_MESSAGES = ("reasoning", "compaction", "item_reference", "mcp_list_tools")
_TEXT_BLOCKS = ("text", "input_text", "output_text")


def as_chat(message: Any) -> Iterator[Any]:
    """The messages that this one stands for. One of no known dialect is passed on as it is."""
    kind = str(field(message, "type"))
    if field(message, "kind") in ("request", "response"):
        yield from _from_pydantic_ai(message)
    elif field(message, "role") is not None:
        yield from _from_blocks(message)
    elif kind in _LANGCHAIN_ROLES:
        yield _from_langchain(message, _LANGCHAIN_ROLES[kind])
    elif kind.endswith(("_call", "_call_output")):
        yield from _from_responses(message, kind)
    elif kind not in _NOT_MESSAGES:
        yield message


def _from_pydantic_ai(message: Any) -> Iterator[Any]:
    texts, calls, results = [], [], []
    for part in field(message, "parts") or ():
        kind = str(field(part, "part_kind"))
        id, content = field(part, "tool_call_id"), field(part, "content")
        if kind == "user-prompt":
            results.append({"role": "user", "content": content})
        elif kind == "text":
            texts.append(content)
        elif kind.endswith("tool-call"):
            calls.append(_call(id, field(part, "tool_name"), field(part, "args")))
        elif kind.endswith("tool-return"):
            results.append(_result(id, content, field(part, "outcome") not in (None, "success")))
        elif kind == "retry-prompt" and field(part, "tool_name"):
            results.append(_result(id, content, True))
    if texts or calls:
        yield {"role": "assistant", "content": texts, "tool_calls": calls}
    yield from results


def _from_langchain(message: Any, role: str) -> Any:
    content = field(message, "content")
    if role == "tool":
        return _result(field(message, "tool_call_id"), content, field(message, "status") == "error")
    made = [*(field(message, "tool_calls") or ()), *(field(message, "invalid_tool_calls") or ())]
    calls = [_call(field(call, "id"), field(call, "name"), field(call, "args")) for call in made]
    return {"role": role, "content": content, "tool_calls": calls}


def _from_responses(item: Any, kind: str) -> Iterator[Any]:
    """A hosted tool's item has no name but its type, and may hold its own result."""
    id, output = field(item, "call_id") or field(item, "id"), field(item, "output")
    if kind.endswith("_call"):
        name = field(item, "name") or kind.removesuffix("_call")
        call = _call(id, name, field(item, "arguments") or field(item, "input"))
        yield {"role": "assistant", "tool_calls": [call]}
    if kind.endswith("_output") or output is not None:
        yield _result(id, output, bool(field(item, "error")))


def _from_blocks(message: Any) -> Iterator[Any]:
    """Anthropic keeps calls and results among the blocks of a message's content."""
    content = field(message, "content")
    blocks = content if isinstance(content, list) else []
    calls, results = [], []
    for block in blocks:
        if field(block, "type") in ("tool_use", "server_tool_use", "mcp_tool_use"):
            calls.append(_call(field(block, "id"), field(block, "name"), field(block, "input")))
        elif (id := field(block, "tool_use_id")) is not None:
            results.append(_result(id, field(block, "content"), field(block, "is_error") is True))
    if calls:
        yield {"role": "assistant", "content": blocks, "tool_calls": calls}
    elif not results or field(message, "role") == "assistant":
        yield message
    yield from results


def _call(id: Any, name: Any, arguments: Any) -> dict[str, Any]:
    return {"id": id, "name": name, "arguments": arguments}


def _result(id: Any, content: Any, failed: bool) -> dict[str, Any]:
    """A tool may return any value, such as a list of rows, which must not be taken for blocks."""
    blocks = content if isinstance(content, list) else [content]
    is_text = blocks and all(field(block, "type") in _TEXT_BLOCKS for block in blocks)
    if is_text:
        content = blocks
    elif not isinstance(content, str | None):
        content = to_json(content, fallback=str, bytes_mode="hex").decode()
    return {"role": "tool", "tool_call_id": id, "content": content, "is_error": failed}
