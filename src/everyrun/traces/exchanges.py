"""What was sent to a model and what came back, in any of the shapes that clients log."""

from typing import Any

from everyrun.records import Role, Step
from everyrun.traces.calls import read_tools
from everyrun.traces.fields import as_dict, as_list, as_name, has, pick
from everyrun.traces.jsontext import embedded
from everyrun.traces.messages import has_speaker, is_message, read_message, read_messages
from everyrun.traces.parts import content_text

SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_REQUEST_KEYS = ("messages", "contents", "input", "prompt", "prompts")
_REPLY_KEYS = ("choices", "candidates", "generations", "message", "output", "messages", "text")


def pointing_at(pointer: str, steps: list[Step]) -> list[Step]:
    """For steps that were decoded from a string, which a JSON Pointer cannot reach into."""
    for step in steps:
        step.source = pointer
    return steps


def read_request(body: Any, pointer: str, *, decoded: bool = False) -> list[Step]:
    """JSON in a string is decoded once. Any that is inside that is what the user wrote."""
    if not decoded and (parsed := embedded(body)) is not body:
        return pointing_at(pointer, read_request(parsed, "", decoded=True))
    key = next((key for key in _REQUEST_KEYS if pick(body, key) is not None), None)
    if key is None or is_message(body):
        return _read_any(body, pointer, "user")
    return system_steps(body, pointer) + read_request(
        body[key], f"{pointer}/{key}", decoded=decoded
    )


def system_steps(body: Any, pointer: str) -> list[Step]:
    """The system message, for the APIs that take it beside the others."""
    for key in (*SYSTEM_KEYS, "config/system_instruction"):
        if system := pick(body, key):
            text = content_text(pick(system, "parts") or system)
            return [Step("system", text, source=f"{pointer}/{key}")]
    return []


def read_reply(body: Any, pointer: str, *, decoded: bool = False) -> list[Step]:
    """Of several choices, the first."""
    if not decoded and (parsed := embedded(body)) is not body and _holds_reply(parsed):
        return pointing_at(pointer, read_reply(parsed, "", decoded=True))
    key = next((key for key in _REPLY_KEYS if pick(body, key) is not None), None)
    if key is None or is_message(body):
        return _read_any(body, pointer, "assistant")
    inner, pointer = body[key], f"{pointer}/{key}"
    while key in ("choices", "candidates", "generations") and as_list(inner):
        inner, pointer = inner[0], f"{pointer}/0"
    if key == "candidates" and has(inner, "content"):
        inner, pointer = inner["content"], f"{pointer}/content"
    return read_reply(inner, pointer, decoded=decoded)


def _holds_reply(value: Any) -> bool:
    """As opposed to being the reply itself, from a model that answers in JSON."""
    if isinstance(value, list):
        return any(map(is_message, value))
    inner = pick(value, *_REPLY_KEYS)
    return is_message(value) or isinstance(inner, list) or is_message(inner)


def _read_any(value: Any, pointer: str, role: Role) -> list[Step]:
    if isinstance(value, list) and len(value) == 1 and not is_message(value[0]):
        return _read_any(value[0], f"{pointer}/0", role)  # LangChain logs a batch of one.
    if is_message(value):
        return read_message(value, pointer)
    if any(map(is_message, as_list(value))):
        return read_messages(value, pointer, keep=_is_spoken)
    if value in (None, "", [], {}):
        return []
    return [Step(role, content_text(value), source=pointer)]


def _is_spoken(message: Any) -> bool:
    return has_speaker(message) and not _is_schema(message)


def _is_schema(message: Any) -> bool:
    """Langfuse's LangChain handler logs each tool's schema as if it were a tool message."""
    content = as_dict(pick(message, "content"))
    is_tool = pick(message, "role") == "tool" and pick(message, "tool_call_id") is None
    return is_tool and (has(content, "type", "function") or has(content, "name", "input_schema"))


def tools_in(request: Any) -> list[dict[str, Any]]:
    request = embedded(request)
    inline = [message["content"] for message in as_list(request) if _is_schema(message)]
    return read_tools(pick(request, "tools", "functions", "config/tools") or inline)


def model_in(*bodies: Any) -> str | None:
    return next(filter(None, (as_name(pick(body, "model")) for body in bodies)), None)
