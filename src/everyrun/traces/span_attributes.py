"""What a span's attributes and events say, in the conventions of GenAI (old and new), OpenInference
and the Vercel AI SDK. Langfuse keeps the same attributes for the spans that it is sent.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from everyrun.messages.content import join_lines
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import read_message, read_reply, read_request, with_source
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_number, as_text, has, pick
from everyrun.records import Step, Usage
from everyrun.traces.spans import Span, SpanKind, record_tool_use

_KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
    "langfuse.observation.type",
)
_MODEL_CALLS = {
    "llm",
    "chat",
    "completion",
    "text_completion",
    "generate_content",
    "call_llm",
    "generation",
}
_SESSION = (
    *("session.id", "gen_ai.conversation.id", "langfuse.session.id", "gcp.vertex.agent.session_id"),
    *("ai.telemetry.metadata.sessionId", "traceloop.association.properties.session_id"),
    *("langsmith.metadata.session_id", "langsmith.metadata.thread_id"),
)
_TOOL_NAME = ("gen_ai.tool.name", "ai.toolCall.name", "tool.name", "traceloop.entity.name")
_CALL_ID = ("gen_ai.tool.call.id", "ai.toolCall.id", "tool.id", "tool_call.id")
_REQUEST = (
    *("gen_ai.prompt", "gcp.vertex.agent.llm_request", "ai.prompt.messages", "ai.prompt"),
    *("input.value", "langfuse.observation.input"),
)
_REPLY = ("gen_ai.completion", "output.value", "langfuse.observation.output", "final_result")
_TOOL_ARGUMENTS = (
    *("ai.toolCall.args", "ai.toolCall.input"),
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "input.value",
    "langfuse.observation.input",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "traceloop.entity.output",
    "output.value",
    "langfuse.observation.output",
    *("ai.toolCall.result", "ai.toolCall.output"),
)
_COUNTERS = ("gen_ai", "llm.token_count", "ai")
_COUNTS = {
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens", "prompt"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens", "completion"),
    "cached_tokens": (
        "usage.cache_read.input_tokens",
        "usage.cache_read_input_tokens",
        "usage.details.cache_read_tokens",
        "usage.cachedInputTokens",
        "prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "usage.cache_write.input_tokens",
        "usage.cache_creation.input_tokens",
        "usage.details.cache_write_tokens",
        "usage.cache_creation_input_tokens",
        "prompt_details.cache_write",
    ),
    "reasoning_tokens": ("usage.reasoning.output_tokens", "completion_details.reasoning"),
}


@dataclass(frozen=True, slots=True)
class Attributes:
    """The attributes of a span or an event by dotted name, however its exporter wrote them."""

    values: dict[str, Any]
    pointer: str
    """Of the span or the event that has them."""

    @classmethod
    def of(cls, owner: Any, pointer: str) -> "Attributes":
        given = pick(owner, "attributes", "tags")
        if isinstance(given, list):
            return cls(_pairs(given), pointer)
        # Phoenix's data frames have a column for each attribute.
        columns = {k: v for k, v in as_dict(owner).items() if k.startswith("attributes.")}
        flat = {key.removeprefix("attributes."): value for key, value in columns.items()}
        return cls(dict(_flattened(flat | as_dict(given), "")), pointer)

    def get(self, *names: str) -> Any:
        """The first of these that is set."""
        return next((v for name in names if (v := self.values.get(name)) not in (None, "")), None)

    def indexed(self, name: str) -> list["Attributes"]:
        """The items of a list, whether it is kept whole or flattened to NAME.0.KEY."""
        if whole := as_list(self.values.get(name)):
            return [Attributes(dict(_flattened(as_dict(item), "")), self.pointer) for item in whole]
        items: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in self.values.items():
            if key.startswith(f"{name}."):
                index, _, rest = key[len(name) + 1 :].partition(".")
                if index.isdecimal():
                    items[index][rest] = value
        in_order = sorted(items, key=lambda index: (len(index), index))
        return [Attributes(items[index], self.pointer) for index in in_order]


def _flattened(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """An object is kept whole too, since it may be a value, such as a tool's arguments."""
    for key, value in values.items():
        yield prefix + key, value
        if isinstance(value, dict) and len(prefix + key) < 100:
            yield from _flattened(value, f"{prefix}{key}.")


def _pairs(pairs: Any) -> dict[str, Any]:
    return {as_name(pick(pair, "key")): _any_value(pick(pair, "value")) for pair in as_list(pairs)}


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [_any_value(item) for item in as_list(pick(inner, "values"))]
    return _pairs(pick(inner, "values")) if kind in ("kvlistValue", "kvlist_value") else inner


Events = list[tuple[str, Attributes]]


def describe_span(span: Span, name: str, attributes: Attributes, events: Events) -> None:
    """Fill in a span's kind, messages, model, usage and session."""
    # Pydantic AI used to keep its events in an attribute.
    listed = map(as_dict, as_list(decode_embedded(attributes.get("events"))))
    events = events + [
        (as_name(e.get("event.name")), Attributes(e, attributes.pointer)) for e in listed
    ]
    for event, details in events:
        if event.startswith(("gen_ai.client.inference.", "gen_ai.content.")):
            attributes = Attributes(details.values | attributes.values, attributes.pointer)
    stated = as_name(attributes.get(*_KIND)).lower()
    span.kind = _kind(stated, attributes)
    agent = attributes.get("gen_ai.agent.name", "agent.name", "graph.node.id")
    span.agent = as_name(agent or (name if stated == "agent" else None)) or None
    span.session = as_name(attributes.get(*_SESSION)) or None
    if span.kind == "tool":
        _describe_tool(span, name, attributes, dict(events))
        return
    span.inputs = with_source(attributes.pointer, _inputs(attributes, events))
    span.outputs = with_source(attributes.pointer, _outputs(attributes, events))
    model = attributes.get("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
    span.model, span.tools = as_name(model) or None, _tools(attributes)
    span.usage = _usage(attributes)


def _kind(stated: str, attributes: Attributes) -> SpanKind:
    if stated in ("tool", "execute_tool") or (not stated and attributes.get(*_TOOL_NAME[:2])):
        return "tool"
    asks = attributes.get(
        "gen_ai.request.model", "gen_ai.prompt.0.role", "gen_ai.input.messages", "ai.prompt"
    )
    return "model" if stated in _MODEL_CALLS or (not stated and asks) else "other"


def _describe_tool(
    span: Span, name: str, attributes: Attributes, events: dict[str, Attributes]
) -> None:
    def logged(event: str, key: str) -> Any:
        return decode_embedded(events[event].get(key)) if event in events else None

    output = attributes.get(*_TOOL_RESULT)
    record_tool_use(
        span,
        attributes.pointer,
        name=as_name(attributes.get(*_TOOL_NAME)) or name,
        call_id=as_name(attributes.get(*_CALL_ID)),
        arguments=attributes.get(*_TOOL_ARGUMENTS) or logged("gen_ai.tool.message", "content"),
        output=logged("gen_ai.choice", "message") if output is None else output,
    )


def _inputs(attributes: Attributes, events: Events) -> list[Step]:
    steps = (
        read_request(attributes.get("gen_ai.input.messages"), "")
        or _flat_messages(attributes, "llm.input_messages", "user")
        or _flat_messages(attributes, "gen_ai.prompt", "user")
        or [step for name, event in events for step in _event_message(name, event)]
        or read_request(attributes.get(*_REQUEST), "")
    )
    system = decode_embedded(attributes.get("gen_ai.system_instructions"))
    if system and not any(step.role == "system" for step in steps):
        return read_message({"role": "system", "content": system}, "") + steps
    return steps


def _outputs(attributes: Attributes, events: Events) -> list[Step]:
    choice = next((event for name, event in events if name == "gen_ai.choice"), None)
    own = attributes.get("gen_ai.output")
    if (calls := as_list(decode_embedded(own))) and all(has(call, "tool.name") for call in calls):
        return read_message({"role": "assistant", "tool_calls": calls}, "")  # From any-agent.
    said = attributes.get("ai.response.text", "ai.response.object", "ai.result.text")
    if (calls := attributes.get("ai.response.toolCalls", "ai.result.toolCalls")) or said:
        return read_message({"role": "assistant", "content": said, "tool_calls": calls}, "")
    gemini = pick(decode_embedded(attributes.get("gcp.vertex.agent.llm_response")), "content")
    return (
        read_reply(attributes.get("gen_ai.output.messages"), "")
        or _flat_messages(attributes, "llm.output_messages", "assistant")
        or _flat_messages(attributes, "gen_ai.completion", "assistant")
        or (_choice(choice) if choice else [])
        or read_reply(own or gemini or attributes.get(*_REPLY), "")
    )


def _flat_messages(attributes: Attributes, name: str, role: str) -> list[Step]:
    messages = [_flat_message(item, role) for item in attributes.indexed(name)]
    steps = [step for message in messages for step in read_message(message, "")]
    return steps if any(step.body for step in steps) else []


def _flat_message(item: Attributes, role: str) -> dict[str, Any]:
    """OpenInference has "message." before each key, and the old GenAI attributes do not."""
    item = Attributes({k.removeprefix("message."): v for k, v in item.values.items()}, item.pointer)
    parts = [
        part.get("message_content.text") or f"[{as_name(part.get('message_content.type'))}]"
        for part in item.indexed("contents")
        if part.get("message_content.type") not in ("tool_use", "reasoning")
    ] or [block.get("") for block in item.indexed("content") if block.get("")]
    thoughts = [
        part.get("message_content.text")
        for part in item.indexed("contents")
        if part.get("message_content.type") == "reasoning"
    ]
    calls = [
        {
            "id": call.get("tool_call.id", "id"),
            "name": call.get("tool_call.function.name", "function.name", "name"),
            "arguments": call.get(
                "tool_call.function.arguments", "function.arguments", "arguments"
            ),
        }
        for call in item.indexed("tool_calls")
    ]
    if name := item.get("function_call_name", "function_call.name"):
        arguments = item.get("function_call_arguments_json", "function_call.arguments")
        calls.append({"name": name, "arguments": arguments})
    return {
        "role": as_name(item.get("role")) or role,
        "content": _blocks(item.get("content")) or join_lines(*map(as_text, parts)),
        "name": item.get("name"),
        "tool_call_id": item.get("tool_call_id"),
        "tool_calls": calls,
        "reasoning": join_lines(*map(as_text, thoughts)),
    }


def _blocks(content: Any) -> Any:
    """Content blocks that were logged as JSON text. Any other text stays as it is."""
    blocks = as_list(decode_embedded(content))
    marks = ("text", "toolUse", "toolResult", "tool_use_id", "input")
    named = all(len(as_dict(block)) == 1 or has(block, "type") for block in blocks)
    return blocks if named and any(has(b, mark) for b in blocks for mark in marks) else content


def _event_body(event: Attributes) -> dict[str, Any]:
    return as_dict(decode_embedded(event.get("gen_ai.event.content"))) or event.values


def _event_message(name: str, event: Attributes) -> list[Step]:
    """Before version 1.37 of the conventions, each message was an event."""
    if not (name.startswith("gen_ai.") and name.endswith(".message")):
        return []
    body = _event_body(event)
    role = name.removeprefix("gen_ai.").removesuffix(".message") or "user"
    return read_message(body | {"role": role, "content": _blocks(body.get("content"))}, "")


def _choice(event: Attributes) -> list[Step]:
    body = _event_body(event)
    message = decode_embedded(body.get("message"))
    if not (has(message, "content") or has(message, "tool_calls")):
        message = {"content": _blocks(body.get("message")), "tool_calls": body.get("tool_calls")}
    return read_message(message | {"role": "assistant"}, "")


def _tools(attributes: Attributes) -> list[dict[str, Any]]:
    return read_tools(
        attributes.get("gen_ai.tool.definitions", "ai.prompt.tools")
        or [tool.get("tool.json_schema") for tool in attributes.indexed("llm.tools")]
        or [tool.values for tool in attributes.indexed("llm.request.functions")]
    )


def _usage(attributes: Attributes) -> Usage:
    counts = {
        count: attributes.get(*(f"{p}.{n}" for n in names for p in _COUNTERS))
        for count, names in _COUNTS.items()
    }
    # The conventions count the cache as input. Some tools pass on Anthropic's count, without it.
    cache = sum(as_number(counts[name]) or 0 for name in ("cached_tokens", "cache_write_tokens"))
    if (given := as_number(counts["input_tokens"])) is not None and given < cache:
        counts["input_tokens"] = given + cache
    sides = [as_number(attributes.get(f"gen_ai.usage.{side}_cost")) for side in ("input", "output")]
    summed = None if None in sides else sum(filter(None, sides))
    return stated_usage(counts, attributes.get("llm.cost.total", "gen_ai.usage.cost") or summed)
