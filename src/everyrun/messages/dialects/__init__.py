"""The forms in which providers and frameworks write messages, one module each.

To add one, write a module with the two functions of `Dialect` and list it in `DIALECTS`.
The modules of the three model APIs (`chat`, `responses`, `anthropic`) also have `write_request`,
`read_response` and `assemble`.
"""

import re
from typing import Any, Protocol

from everyrun.messages.dialects import anthropic, chat, langchain, pydantic_ai, responses
from everyrun.messages.json_text import decode_json
from everyrun.messages.values import JsonObject, as_list, has, pick
from everyrun.records import Step

_DATA = re.compile(rb"^data: ?(\{.*)", re.MULTILINE)


class Dialect(Protocol):
    def matches(self, value: Any) -> bool:
        """Whether the value is a message of this dialect."""

    def read(self, message: Any, logged: bool) -> list[Step]:
        """The message's steps. `logged` is true for a log, and false for a running agent."""


DIALECTS: tuple[Dialect, ...] = (pydantic_ai, langchain, chat, responses)
"""The first that matches reads a message. `chat` also reads Anthropic's and Gemini's blocks."""


def is_stream(body: Any) -> bool:
    return isinstance(body, str) and body.lstrip().startswith(("event:", "data:", ":"))


def stream_events(stream: bytes) -> list[JsonObject]:
    """The JSON objects in a stream of server-sent events."""
    events = [decode_json(data) for data in _DATA.findall(stream)]
    return [event for event in events if isinstance(event, dict)]


def assemble_stream(events: list[JsonObject]) -> JsonObject:
    """The response body that a stream's events add up to."""
    return responses.assemble(events) or chat.assemble(events) or anthropic.assemble(events)


def dialect_name(request: Any, messages: list[Any], reply: Any) -> str:
    """Which API these messages are from, as far as they show it."""
    if (
        has(request, "input")
        or pick(reply, "object") == "response"
        or any(map(responses.matches, messages))
    ):
        return "openai-responses"
    blocks = [pick(block, "type") for m in messages for block in as_list(pick(m, "content"))]
    if has(request, "system") or has(reply, "stop_reason") or "tool_use" in blocks:
        return "anthropic-messages"
    return "openai-chat"
