"""Reads messages of any dialect as steps: an agent's history, and logged requests and replies."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from everyrun.messages.content import (
    assistant_step,
    content_text,
    is_call,
    is_content,
    join_lines,
    link_calls,
    read_parts,
    text_of,
)
from everyrun.messages.dialects import DIALECTS, Dialect, chat
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.printed import printed_messages
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.values import Unreadable, as_dict, as_list, as_name, has, pick
from everyrun.records import InputError, Role, Step

_SYSTEM_KEYS = ("system", "instructions", "system_instruction", "systemInstruction")
_REQUEST_KEYS = ("messages", "contents", "input", "prompt", "prompts")
_REPLY_KEYS = ("choices", "candidates", "generations", "message", "output", "messages", "text")
_FINISH_KEYS = ("finishReason", "finish_reason")
_ERROR_KEYS = {"error", "type", "request_id"}
_MODEL_KEYS = ("model", "modelVersion", "model_version", "modelId", "model_name")

_NOT_MESSAGES = ("reasoning", "compaction", "item_reference", "mcp_list_tools")


def read_history(messages: Iterable[Any]) -> list[Step]:
    """The steps that a running agent reports, as dicts or as its framework's objects.

    Every call gets a unique id. Raises InputError for a message of no known dialect.
    """
    steps: list[Step] = []
    for number, message in enumerate(messages, 1):
        if pick(message, "role") is None and pick(message, "type") in _NOT_MESSAGES:
            continue
        try:
            read = _dialect_of(message).read(message, False)
        except Unreadable:
            raise InputError(
                f"message {number} has the role {pick(message, 'role')!r}. Give a list of Chat "
                "Completions, Anthropic, LangChain or Pydantic AI messages, or of Responses items."
            ) from None
        if pick(message, "role") == "user" and any(step.role == "tool" for step in read):
            read = [step for step in read if step.role == "tool"]  # Text beside these is no turn.
        steps += map(_reported, read)
    link_calls(steps)
    return steps


def _reported(step: Step) -> Step:
    if step.role == "assistant":
        return assistant_step(step.text, step.reasoning, step.tool_calls)
    return step if step.role == "tool" else Step(step.role, step.text)


def is_message(value: Any) -> bool:
    return any(dialect.matches(value) for dialect in DIALECTS) or _lacks_role(value)


def _dialect_of(message: Any) -> Dialect:
    return next((dialect for dialect in DIALECTS if dialect.matches(message)), chat)


def read_message(value: Any, pointer: str) -> list[Step]:
    """The steps of the logged message at this JSON Pointer. Raises Unreadable if it is none."""
    if _lacks_role(value):
        value = value | {"role": "user"}
    try:
        return with_source(pointer, _dialect_of(value).read(value, True))
    except Unreadable as error:
        raise Unreadable(f"{pointer} {error}") from None


def _lacks_role(value: Any) -> bool:
    """Gemini takes a message of parts alone as the user's."""
    return [key for key, field in as_dict(value).items() if field is not None] == ["parts"]


def read_messages(
    messages: list[Any], pointer: str, keep: Callable[[Any], bool] = lambda _: True
) -> list[Step]:
    """The steps of the list at `pointer`. Reasoning that stands alone joins the reply after it."""
    steps: list[Step] = []
    for index, message in enumerate(messages):
        if not keep(message):
            continue
        for step in read_message(message, f"{pointer}/{index}"):
            if steps and step.role == "assistant" and _is_reasoning_only(steps[-1]):
                step.reasoning = join_lines(steps.pop().reasoning, step.reasoning) or None
            steps.append(step)
    return steps


def _is_reasoning_only(step: Step) -> bool:
    return step.reasoning is not None and not step.text and not step.tool_calls


def with_source(pointer: str, steps: list[Step]) -> list[Step]:
    """The steps, each with `pointer` as its source."""
    for step in steps:
        step.source = pointer
    return steps


def read_request(body: Any, pointer: str, *, decoded: bool = False) -> list[Step]:
    """The steps of a logged request, in any form that clients log.

    JSON in a string is decoded once. Any that is inside that is what the user wrote.
    """
    if not decoded and (parsed := decode_embedded(body)) is not body:
        return with_source(pointer, read_request(parsed, "", decoded=True))
    key = next((key for key in _REQUEST_KEYS if pick(body, key) is not None), None)
    if key is None or is_message(body):
        return _read_any(body, pointer, "user")
    return system_steps(body, pointer) + read_request(
        body[key], f"{pointer}/{key}", decoded=decoded
    )


def system_steps(body: Any, pointer: str) -> list[Step]:
    """The system message, for the APIs that take it beside the others."""
    for key in (*_SYSTEM_KEYS, "config/system_instruction", "config/systemInstruction"):
        if system := pick(body, key):
            blocks = pick(system, "parts") or system
            text = text_of(read_parts(as_list(blocks))) or content_text(blocks)
            return [Step("system", text, source=f"{pointer}/{key}")]
    return []


def read_reply(body: Any, pointer: str, *, decoded: bool = False) -> list[Step]:
    """The steps of a logged reply. Of several choices, the first is read."""
    if not decoded and (parsed := decode_embedded(body)) is not body and _holds_reply(parsed):
        return with_source(pointer, read_reply(parsed, "", decoded=True))
    if _says_nothing(body):
        return []
    if _is_bare_reply(body):
        content = pick(body, "content", "text")
        return read_message(body | {"role": "assistant", "content": content}, pointer)
    if is_message(pick(body, "content")) and not is_message(body):  # As Google's ADK logs one.
        return read_message(body["content"], f"{pointer}/content")
    key = next((key for key in _REPLY_KEYS if pick(body, key) is not None), None)
    if key is None or is_message(body):
        return _read_any(body, pointer, "assistant")
    inner, pointer = body[key], f"{pointer}/{key}"
    while key in ("choices", "candidates", "generations") and as_list(inner):
        inner, pointer = inner[0], f"{pointer}/0"
    if key == "candidates" and (has(inner, "content") or pick(inner, *_FINISH_KEYS)):
        if not (content := pick(inner, "content")) or list(as_dict(content)) == ["role"]:
            return []  # It was blocked, or thought until its token limit.
        inner = {"role": "model"} | content if _lacks_role(content) else content
        pointer += "/content"
    return read_reply(inner, pointer, decoded=decoded)


def _says_nothing(body: Any) -> bool:
    """Whether this is an API's error, or Gemini's refusal of a prompt."""
    is_error = has(pick(body, "error"), "message") and set(as_dict(body)) <= _ERROR_KEYS
    return is_error or bool(
        pick(body, "promptFeedback/blockReason", "prompt_feedback/block_reason")
    )


def _holds_reply(value: Any) -> bool:
    """Whether decoded JSON wraps a reply, and is not itself the text that a model wrote."""
    if isinstance(value, list):
        return any(map(is_message, value))
    inner = pick(value, *_REPLY_KEYS)
    wrapped = (value, inner, pick(value, "content"), pick(inner, "message"))
    return isinstance(inner, list) or _is_bare_reply(value) or any(map(is_message, wrapped))


def _is_bare_reply(value: Any) -> bool:
    """A model's message without its role, which its calls show to be one."""
    if not isinstance(value, dict) or is_message(value):
        return False
    lists_calls = any(has(value, key) for key in ("tool_calls", "toolCalls"))
    is_said = has(value, "content") or has(value, "text") or bool(chat.listed_calls(value))
    return (lists_calls and is_said) or is_content(value.get("content"))


def with_calls_from_text(steps: list[Step]) -> list[Step]:
    """The steps, with the calls that a tracing tool logged as a message's JSON text read as calls.

    Each must have an id, which a model that only writes about a call does not give it.
    """
    read = []
    for step in steps:
        may_be = step.role == "assistant" or (step.role == "tool" and not step.call_id)
        decoded = decode_embedded(step.text) if may_be and not step.tool_calls else None
        blocks = [decoded] if is_call(decoded) else decoded
        if is_content(blocks):
            said = read_message({"role": "assistant", "content": blocks}, step.source or "")
            if all(call.id for each in said for call in each.tool_calls):
                read += [replace(each, name=each.name or step.name) for each in said]
                continue
        read.append(step)
    return read


def _read_any(value: Any, pointer: str, role: Role) -> list[Step]:
    if printed := printed_messages(value):
        return with_source(pointer, read_messages(printed, pointer, keep=is_message))
    if role == "assistant" and is_content(value) and not all(map(is_message, value)):
        return read_message({"role": role, "content": value}, pointer)
    if isinstance(value, list) and len(value) == 1 and not is_message(value[0]):
        return _read_any(value[0], f"{pointer}/0", role)  # LangChain logs a batch of one.
    if is_message(value):
        return read_message(value, pointer)
    if any(map(is_message, as_list(value))):
        return read_messages(value, pointer, keep=_is_readable)
    if value in (None, "", [], {}):
        return []
    return [Step(role, content_text(value), source=pointer)]


def _is_readable(message: Any) -> bool:
    return bool(chat.speaker_of(message) or is_message(message)) and not _is_schema(message)


def _is_schema(message: Any) -> bool:
    """Langfuse's LangChain handler logs each tool's schema as if it were a tool message."""
    content = as_dict(pick(message, "content"))
    is_tool = pick(message, "role") == "tool" and pick(message, "tool_call_id") is None
    return is_tool and (has(content, "type", "function") or has(content, "name", "input_schema"))


def tools_in(request: Any) -> list[dict[str, Any]]:
    """The tool schemas of a logged request."""
    request = decode_embedded(request)
    inline = [message["content"] for message in as_list(request) if _is_schema(message)]
    listed = pick(request, "tools", "functions", "config/tools", "toolConfig/tools")
    return read_tools(listed or inline)


def model_in(*bodies: Any) -> str | None:
    """The model that the first of these bodies names."""
    return next(filter(None, (as_name(pick(body, *_MODEL_KEYS)) for body in bodies)), None)
