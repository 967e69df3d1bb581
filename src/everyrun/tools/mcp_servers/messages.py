"""What a server's answers mean, whichever transport brought them."""

import json
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from pydantic_core import to_jsonable_python

from everyrun.processes import RpcError
from everyrun.records import InfrastructureError, ToolSpec

Message = dict[str, Any]


class Unsendable(RpcError):
    """A server would drop this request unanswered, and the agent's mistake would look a hang."""


def encode(message: Mapping[str, Any]) -> bytes:
    """Strict JSON. Raises Unsendable for what is not, such as NaN."""
    try:
        return json.dumps(
            message, ensure_ascii=False, allow_nan=False, default=to_jsonable_python
        ).encode()
    except (ValueError, RecursionError) as error:
        raise Unsendable(f"The arguments are not valid JSON: {error}") from None


async def list_tools(page_at: Callable[[str | None], Awaitable[Message]]) -> list[ToolSpec]:
    """Every page of the list. `page_at` takes a cursor."""
    tools: list[ToolSpec] = []
    cursors: list[str | None] = [None]
    while True:
        page = await page_at(cursors[-1])
        if not isinstance(listed := page.get("tools"), list):
            raise InfrastructureError("answered tools/list without a list of tools")
        tools += map(_tool_spec, filter(_is_for_models, listed))
        if not (cursor := page.get("nextCursor")):
            return tools
        if cursor in cursors:
            raise InfrastructureError("lists the same page of tools again and again")
        cursors.append(cursor)


def _is_for_models(tool: Any) -> bool:
    """An MCP app may have tools that only its own interface is to call."""
    match tool:
        case {"_meta": {"ui": {"visibility": list(audience)}}}:
            return "model" in audience
    return True


def _tool_spec(tool: Any) -> ToolSpec:
    match tool:
        case {"name": str(name)} if isinstance(schema := tool.get("inputSchema") or {}, dict):
            description = str(tool.get("description") or "")
            return ToolSpec(name, description, schema or {"type": "object", "properties": {}})
    raise InfrastructureError(f"lists a tool with no name or a bad schema: {str(tool)[:200]}")


def read_result(result: Message, first_text_only: bool) -> tuple[str, bool]:
    """A call's result as text, and whether it is an error."""
    if result.get("resultType") == "input_required":
        return "Error: The tool asked its client for input, and this client has none.", True
    if not isinstance(blocks := result.get("content") or [], list):
        raise InfrastructureError("sent a result whose content is not a list")
    parts = list(map(_block_text, blocks))
    texts = [block["text"] for block in blocks if block.get("type") == "text"]
    if texts and first_text_only:
        parts = texts[:1]
    elif not any(texts) and (structured := result.get("structuredContent")) is not None:
        parts = [*filter(None, parts), json.dumps(structured, ensure_ascii=False)]
    return "\n".join(parts), bool(result.get("isError"))


def _block_text(block: Any) -> str:
    match block:
        case {"type": "text", "text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"type": "resource_link", "uri": uri} | {"resource": {"uri": uri}}:
            return f"[resource: {uri}]"
        case {"type": str(kind)} if kind != "text":
            return f"[{kind}: {block.get('mimeType', 'unknown format')}, not shown]"
    raise InfrastructureError(f"sent content that is not MCP: {str(block)[:200]}")
