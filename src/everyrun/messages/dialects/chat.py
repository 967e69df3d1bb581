"""Chat Completions: messages with a role, as OpenAI and the servers that copy it write them.

Anthropic, Gemini, Bedrock, Inspect and OpenTelemetry also give messages a role, and differ only in
the blocks of their content, so their messages are read here too.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import groupby, takewhile
from typing import Any

from everyrun.messages.content import (
    Part,
    Reasoning,
    assistant_step,
    content_text,
    join_lines,
    read_call,
    read_parts,
    text_of,
    tool_result,
)
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.protocol import (
    Finish,
    ModelReply,
    OutgoingStep,
    arguments_json,
    sendable_arguments,
)
from everyrun.messages.tool_schemas import function_schema
from everyrun.messages.values import (
    JsonObject,
    Unreadable,
    as_dict,
    as_list,
    as_name,
    as_text,
    describe_value,
    has,
    non_empty,
    pick,
)
from everyrun.records import Role, Step, ToolCall, ToolSpec

ROLES: dict[str, Role] = {
    "system": "system",
    "developer": "system",
    "user": "user",
    "human": "user",
    "assistant": "assistant",
    "ai": "assistant",
    "agent": "assistant",
    "model": "assistant",
    "tool": "tool",
    "function": "tool",
    "ipython": "tool",
    "tool-response": "tool",
}

# Gateways pass on the reasons of the providers behind them.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "context"),
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened"), "blocked"),
    **dict.fromkeys(("refusal", "safety", "sensitive", "recitation"), "blocked"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii"), "blocked"),
}
_BROKEN_OFF = ("", "error", "network_error", "abort", "cancelled", "insufficient_system_resource")
_STREAMED_TEXTS = {"content", "refusal", "reasoning", "reasoning_content"}
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


def matches(value: Any) -> bool:
    holders = ("content", "parts", "tool_calls", "toolCalls", "function_call")
    return bool(as_name(pick(value, "role"))) and any(has(value, key) for key in holders)


def speaker_of(message: Any) -> str:
    """The message's role, or else its type."""
    kind = as_name(pick(message, "type"))
    return as_name(pick(message, "role")) or kind.removesuffix("Chunk").removesuffix("Message")


def read(message: Any, logged: bool) -> list[Step]:
    """In a log, an unknown speaker is an assistant of that name. Otherwise it is Unreadable."""
    speaker = speaker_of(message)
    role = ROLES.get(speaker.lower())
    if logged and role is None and pick(message, "tool_call_id") and has(message, "content"):
        role = "tool"
    if not (role or (logged and speaker)):
        raise Unreadable(f"should be a message with a role, but is {describe_value(message)}")
    content = _content(message)
    if content is None and role is None and not has(message, "role"):
        content = as_text(message)  # A kind of item that is not known here, kept as it is.
    parts = read_parts(content, logged=logged)
    if role == "tool" and not any(isinstance(part, Step) for part in parts):
        is_approval = any(pick(b, "type") == "tool-approval-response" for b in as_list(content))
        return [] if is_approval else [tool_result(message, content)]
    if thought := pick(message, "reasoning_content", "reasoning"):
        parts.insert(0, Reasoning(content_text(thought)))
    if listed := [read_call(call, logged=logged) for call in listed_calls(message)]:
        # LangChain lists a call both as a content block and under "tool_calls".
        ids = {call.id for call in listed}
        parts = [part for part in parts if not (isinstance(part, ToolCall) and part.id in ids)]
    name = as_name(pick(message, "name")) or (None if role else speaker)
    return _steps_of([*parts, *listed], role or "assistant", name)


def listed_calls(message: Any) -> list[Any]:
    """The calls that a message lists beside its content."""
    calls = as_list(decode_embedded(pick(message, "tool_calls", "toolCalls")))
    calls = calls + as_list(pick(message, "invalid_tool_calls"))
    return calls or list(filter(None, [pick(message, "function_call")]))


def _content(message: Any) -> Any:
    content = pick(message, "content", "parts")
    return content or pick(message, "refusal") or content


def _steps_of(parts: list[Part], role: Role, name: str | None) -> list[Step]:
    """A step for each tool result, and one for each run of other parts."""
    steps: list[Step] = []
    for is_result, group in groupby(parts or [""], lambda part: isinstance(part, Step)):
        run = list(group)
        steps += [part for part in run if isinstance(part, Step)]
        if not is_result:
            calls = [part for part in run if isinstance(part, ToolCall)]
            thought = join_lines(*(part.text for part in run if isinstance(part, Reasoning)))
            steps.append(Step(role, text_of(run), calls, name=name, reasoning=thought or None))
    return steps


def read_response(body: JsonObject) -> ModelReply:
    """The reply in a response body.

    Raises LookupError, TypeError, AttributeError or ValueError if the body is no whole reply.
    """
    choice = body["choices"][0]
    reason = str(choice.get("finish_reason") or "").lower()
    finish = _FINISHES.get(reason.partition(":")[0], "stop")
    message = choice["message"] if finish == "stop" else choice.get("message") or {}
    if not (message or {}).get("tool_calls"):
        cause = f"{reason} {choice.get('native_finish_reason') or ''}".strip().lower()
        if "malformed_function_call" in cause:
            return ModelReply(_reply_step({"tool_calls": [_lost_call(cause)]}), "stop")
        if reason == "tool_calls":
            raise ValueError("no call")
    if reason in _BROKEN_OFF or not isinstance(message, dict):
        raise ValueError(reason)
    if finish == "stop" and not message:
        raise ValueError("no message")
    return ModelReply(_reply_step(message), finish, [message])


def _reply_step(message: JsonObject) -> Step:
    calls = [read_call(call) for call in message.get("tool_calls") or ()]
    thought = message.get("reasoning") or message.get("reasoning_content")
    text = text_of(read_parts(_content(message)))
    return assistant_step(text, thought if isinstance(thought, str) else None, calls)


def _lost_call(reason: str) -> JsonObject:
    """Gemini reports a call that it could not parse by a finish reason alone."""
    return {"function": {"name": "unknown", "arguments": reason}}


def assemble(events: list[JsonObject]) -> JsonObject:
    """The response body with its first choice. Empty for another API's events."""
    # Azure's first event, and some servers' last, has no choices and names no model.
    if not (body := next((event for event in reversed(events) if event.get("choices")), None)):
        return {}
    reason = usage = None
    texts: defaultdict[str, list[str]] = defaultdict(list, content=[])
    calls: list[JsonObject] = []
    for event in events:
        usage = event.get("usage") or usage
        for choice in map(as_dict, as_list(event.get("choices"))):
            if choice.get("index"):
                continue
            reason = choice.get("finish_reason") or reason
            for name, value in as_dict(choice.get("delta")).items():
                if name in _STREAMED_TEXTS and value:
                    texts[name].append(as_text(value))
                elif name == "tool_calls":
                    for piece in as_list(value):
                        _add_to_calls(calls, piece)
    message: JsonObject = {name: "".join(pieces) for name, pieces in texts.items()}
    message |= {"role": "assistant", **non_empty(tool_calls=calls)}
    choice = {"index": 0, "message": message, "finish_reason": reason}
    return body | {"object": "chat.completion", "choices": [choice], "usage": usage}


def _add_to_calls(calls: list[JsonObject], piece: Any) -> None:
    """Gemini gives every call the same index, or none, so a new id starts a call too."""
    index, id = pick(piece, "index"), pick(piece, "id")
    call = next((each for each in reversed(calls) if each["index"] == index), None)
    if call is None or (id and id != call["id"] and pick(piece, "function/name")):
        function = {"name": "", "arguments": ""}
        calls.append(call := {"index": index, "id": id, "type": "function", "function": function})
    call["function"]["name"] = pick(piece, "function/name") or call["function"]["name"]
    call["function"]["arguments"] += as_text(pick(piece, "function/arguments"))


def write_request(
    steps: Sequence[OutgoingStep], tools: Sequence[ToolSpec], provider: str
) -> JsonObject:
    """The fields of a request body that hold the conversation and the tools."""
    # Many chat templates take one system message at most.
    opening = list(takewhile(lambda outgoing: outgoing.step.role == "system", steps))
    system = "\n\n".join(outgoing.step.text for outgoing in opening if outgoing.step.text)
    messages = [{"role": "system", "content": system}] if system else []
    messages += [_outgoing_message(outgoing, provider) for outgoing in steps[len(opening) :]]
    body: JsonObject = {"messages": messages}
    return body | {"tools": chat_tools(tools)} if tools else body


def _outgoing_message(outgoing: OutgoingStep, provider: str) -> JsonObject:
    step, ids, items = outgoing
    message = dict(items[0]) if items else _plain_message(step, ids)
    if step.role != "assistant":
        return message
    message["role"] = "assistant"
    written = message.pop("tool_calls", None)
    if not written:
        return message | {"content": message.get("content") or ""}
    calls = [_sendable(*each) for each in zip(written, step.tool_calls, ids, strict=True)]
    if provider == "gemini" and not items:
        calls[0]["extra_content"] = _UNSIGNED
    if provider == "deepseek" and message.get("reasoning_content") is None:
        message["reasoning_content"] = ""
    return message | {"tool_calls": calls}


def _sendable(written: JsonObject, call: ToolCall, id: str) -> JsonObject:
    """The call as written, less what makes a server fail on its own model's mistake."""
    arguments = (written.get("function") or written).get("arguments")
    function = {"name": call.name, "arguments": sendable_arguments(arguments, call)}
    return written | {"id": id, "type": "function", "function": function}


def chat_tools(specs: Iterable[ToolSpec]) -> list[dict[str, Any]]:
    """The `tools` parameter of Chat Completions."""
    return [{"type": "function", "function": function_schema(spec)} for spec in specs]


def chat_messages(steps: Iterable[Step]) -> list[dict[str, Any]]:
    """Plain messages that any server accepts, so malformed arguments are written as `{}`."""
    return [_plain_message(s, [c.id for c in s.tool_calls] or [s.call_id or ""]) for s in steps]


def _plain_message(step: Step, ids: Sequence[str]) -> dict[str, Any]:
    """One message. `ids` name the step's tool calls, or the call that it answers."""
    if step.role == "tool":
        return {"role": "tool", "tool_call_id": ids[0], "content": step.text}
    if not step.tool_calls:
        return {"role": step.role, "content": step.text}
    calls = [
        {
            "id": id,
            "type": "function",
            "function": {"name": call.name, "arguments": arguments_json(call)},
        }
        for id, call in zip(ids, step.tool_calls, strict=True)
    ]
    return {"role": step.role, "content": step.text or None, "tool_calls": calls}
