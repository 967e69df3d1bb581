"""The forms in which providers and frameworks write messages, one module each.

To add one, write a module with the two functions of `Dialect` and list it in `DIALECTS`.
The modules of the three model APIs (`chat`, `responses`, `anthropic`) also have `write_request`,
`read_response` and `assemble`.
"""

import re
from collections import defaultdict
from typing import Any, Protocol

from everyrun.messages.dialects import (
    anthropic,
    chat,
    langchain,
    pydantic_ai,
    responses,
    smolagents,
    vercel,
)
from everyrun.messages.json_text import decode_json
from everyrun.messages.values import JsonObject, as_dict, as_list, as_text, has, pick
from everyrun.records import Step

_DATA = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)
_BEDROCK_PIECES = {
    "id": "start/toolUse/toolUseId",
    "name": "start/toolUse/name",
    "input": "delta/toolUse/input",
    "text": "delta/text",
    "thinking": "delta/reasoningContent/text",
}
_BEDROCK_ENDING = (("stopReason", "messageStop/stopReason"), ("usage", "metadata/usage"))


class Dialect(Protocol):
    def matches(self, value: Any) -> bool:
        """Whether the value is a message of this dialect."""

    def read(self, message: Any, logged: bool) -> list[Step]:
        """The message's steps. `logged` is true for a log, and false for a running agent."""


DIALECTS: tuple[Dialect, ...] = (pydantic_ai, vercel, smolagents, langchain, chat, responses)
"""The first that matches reads a message. `chat` also reads Anthropic's and Gemini's blocks."""


def is_stream(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith(("event:", "data:", ":"))


def stream_events(stream: bytes) -> list[JsonObject]:
    """The JSON objects in a stream of server-sent events."""
    events = [decode_json(data) for data in _DATA.findall(stream)]
    return [event for event in events if isinstance(event, dict)]


def assemble_stream(events: list[JsonObject]) -> JsonObject:
    """The response body that a stream's events add up to."""
    whole = responses.assemble(events) or chat.assemble(events) or anthropic.assemble(events)
    return whole or _assemble_gemini(events) or _assemble_bedrock(events)


def _assemble_gemini(events: list[JsonObject]) -> JsonObject:
    """Each event is a response that holds the next parts. Empty for another API's events."""
    parts: list[JsonObject] = []
    chunks = [event for event in events if as_list(event.get("candidates"))]
    for chunk in chunks:
        for part in map(as_dict, as_list(pick(chunk["candidates"][0], "content/parts"))):
            goes_on = parts and "text" in parts[-1] and "text" in part
            if goes_on and parts[-1].get("thought") == part.get("thought"):
                parts[-1]["text"] = as_text(parts[-1]["text"]) + as_text(part["text"])
            else:
                parts.append(dict(part))
    content = {"role": "model", "parts": parts}
    return events[-1] | {"candidates": [{"content": content}]} if chunks else {}


def _assemble_bedrock(events: list[JsonObject]) -> JsonObject:
    """The events of ConverseStream, each under its own name. Empty for another API's events."""
    blocks: defaultdict[str, defaultdict[str, str]] = defaultdict(lambda: defaultdict(str))
    for event in events:
        index = pick(pick(event, "contentBlockStart", "contentBlockDelta"), "contentBlockIndex")
        for field, path in _BEDROCK_PIECES.items():
            if piece := pick(event, f"contentBlockStart/{path}", f"contentBlockDelta/{path}"):
                blocks[as_text(index)][field] += as_text(piece)
    content = [
        {"type": "tool_use" if "name" in block else "text" if "text" in block else "thinking"}
        | block
        for block in blocks.values()
    ]
    message = {"role": "assistant", "content": content}
    ending = {key: pick(e, path) for e in events for key, path in _BEDROCK_ENDING if pick(e, path)}
    return {"output": {"message": message}, **ending} if blocks else {}


def dialect_name(request: Any, messages: list[Any], reply: Any) -> str:
    """Which API these messages are from, as far as they show it."""
    if any(map(pydantic_ai.matches, messages)):
        return "pydantic-ai"
    if any(map(vercel.matches, messages)):
        return "vercel-ui"
    if has(request, "contents") or has(reply, "candidates"):
        return "gemini"
    content = [block for message in messages for block in as_list(pick(message, "content"))]
    is_keyed = all(isinstance(block, dict) and "type" not in block for block in content)
    if has(reply, "stopReason") or (content and is_keyed):
        return "bedrock-converse"
    if (
        has(request, "input")
        or pick(reply, "object") == "response"
        or any(map(responses.matches, messages))
    ):
        return "openai-responses"
    blocks = [pick(block, "type") for block in content]
    if has(request, "system") or has(reply, "stop_reason") or "tool_use" in blocks:
        return "anthropic-messages"
    return "openai-chat"
