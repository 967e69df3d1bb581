"""What a span's attributes mean: the GenAI conventions, old and new, and OpenInference."""

from typing import Any

from everyrun.records import Step, Usage
from everyrun.traces.calls import read_tools
from everyrun.traces.exchanges import pointing_at, read_reply, read_request
from everyrun.traces.fields import as_dict, as_list, as_name, as_number, has, pick
from everyrun.traces.formats.otel_attributes import Attributes
from everyrun.traces.jsontext import embedded
from everyrun.traces.messages import read_message
from everyrun.traces.spans import Span, SpanKind, record_tool_use
from everyrun.traces.usage import stated_usage

Events = list[tuple[str, Attributes]]

_KIND = (
    "openinference.span.kind",
    "gen_ai.operation.name",
    "llm.request.type",
    "traceloop.span.kind",
)
_MODEL_CALLS = {"llm", "chat", "completion", "text_completion", "generate_content", "call_llm"}
_TOOL_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "gen_ai.tool.args",
    "gcp.vertex.agent.tool_call_args",
    "tool_arguments",
    "traceloop.entity.input",
    "input.value",
)
_TOOL_RESULT = (
    "gen_ai.tool.call.result",
    "gen_ai.output",
    "gcp.vertex.agent.tool_response",
    "tool_response",
    "traceloop.entity.output",
    "output.value",
)
_COUNTS = {
    "input_tokens": ("usage.input_tokens", "usage.prompt_tokens", "prompt"),
    "output_tokens": ("usage.output_tokens", "usage.completion_tokens", "completion"),
    "cached_tokens": (
        "usage.cache_read.input_tokens",
        "usage.cache_read_input_tokens",
        "prompt_details.cache_read",
    ),
    "cache_write_tokens": (
        "usage.cache_creation.input_tokens",
        "usage.cache_creation_input_tokens",
        "prompt_details.cache_write",
    ),
    "reasoning_tokens": ("usage.reasoning.output_tokens", "completion_details.reasoning"),
}


def describe_span(span: Span, name: str, attributes: Attributes, events: Events) -> None:
    """Fill in a span's kind, messages, model and usage."""
    for event, details in events:
        if event.startswith(("gen_ai.client.inference.", "gen_ai.content.")):
            attributes = Attributes(details.values | attributes.values, attributes.pointer)
    stated = as_name(attributes.get(*_KIND)).lower()
    span.kind = _kind(stated, attributes)
    agent = attributes.get("gen_ai.agent.name", "agent.name", "graph.node.id")
    span.agent = as_name(agent or (name if stated == "agent" else None)) or None
    if span.kind == "tool":
        _describe_tool(span, name, attributes, dict(events))
        return
    span.inputs = pointing_at(attributes.pointer, _inputs(attributes, events))
    span.outputs = pointing_at(attributes.pointer, _outputs(attributes, events))
    if span.kind == "model":
        model = attributes.get("gen_ai.response.model", "gen_ai.request.model", "llm.model_name")
        span.model, span.tools = as_name(model) or None, _tools(attributes)
        span.usage = _usage(attributes)


def _kind(stated: str, attributes: Attributes) -> SpanKind:
    if stated in ("tool", "execute_tool") or (not stated and attributes.get("gen_ai.tool.name")):
        return "tool"
    asks = attributes.get("gen_ai.request.model", "gen_ai.prompt.0.role", "gen_ai.input.messages")
    return "model" if stated in _MODEL_CALLS or (not stated and asks) else "other"


def _describe_tool(
    span: Span, name: str, attributes: Attributes, events: dict[str, Attributes]
) -> None:
    def logged(event: str, key: str) -> Any:
        return embedded(events[event].get(key)) if event in events else None

    output = attributes.get(*_TOOL_RESULT)
    stated = attributes.get("gen_ai.tool.name", "tool.name", "traceloop.entity.name")
    record_tool_use(
        span,
        attributes.pointer,
        name=as_name(stated) or name.removeprefix("execute_tool "),
        call_id=as_name(attributes.get("gen_ai.tool.call.id", "tool.id", "tool_call.id")),
        arguments=attributes.get(*_TOOL_ARGUMENTS) or logged("gen_ai.tool.message", "content"),
        output=logged("gen_ai.choice", "message") if output is None else output,
    )


def _inputs(attributes: Attributes, events: Events) -> list[Step]:
    steps = (
        read_request(attributes.get("gen_ai.input.messages"), "")
        or _flat_messages(attributes, "llm.input_messages", "user")
        or _flat_messages(attributes, "gen_ai.prompt", "user")
        or [step for name, event in events for step in _event_message(name, event)]
        or read_request(
            attributes.get("gen_ai.prompt", "gcp.vertex.agent.llm_request", "input.value"), ""
        )
    )
    system = embedded(attributes.get("gen_ai.system_instructions"))
    if system and not any(step.role == "system" for step in steps):
        return read_message({"role": "system", "content": system}, "") + steps
    return steps


def _outputs(attributes: Attributes, events: Events) -> list[Step]:
    choice = next((event for name, event in events if name == "gen_ai.choice"), None)
    own = attributes.get("gen_ai.output")
    if (calls := as_list(embedded(own))) and all(has(call, "tool.name") for call in calls):
        return read_message({"role": "assistant", "tool_calls": calls}, "")  # From any-agent.
    gemini = pick(embedded(attributes.get("gcp.vertex.agent.llm_response")), "content")
    return (
        read_reply(attributes.get("gen_ai.output.messages"), "")
        or _flat_messages(attributes, "llm.output_messages", "assistant")
        or _flat_messages(attributes, "gen_ai.completion", "assistant")
        or (_choice(choice) if choice else [])
        or read_reply(own or gemini or attributes.get("gen_ai.completion", "output.value"), "")
    )


def _flat_messages(attributes: Attributes, name: str, role: str) -> list[Step]:
    messages = [_flat_message(item, role) for item in attributes.indexed(name)]
    return [step for message in messages for step in read_message(message, "")]


def _flat_message(item: Attributes, role: str) -> dict[str, Any]:
    """OpenInference has "message." before each key, and the old GenAI attributes do not."""
    item = Attributes({k.removeprefix("message."): v for k, v in item.values.items()}, item.pointer)
    parts = [
        part.get("message_content.text") or f"[{as_name(part.get('message_content.type'))}]"
        for part in item.indexed("contents")
        if part.get("message_content.type") not in ("tool_use", "reasoning")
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
        "content": _blocks(item.get("content")) or parts,
        "name": item.get("name"),
        "tool_call_id": item.get("tool_call_id"),
        "tool_calls": calls,
    }


def _blocks(content: Any) -> Any:
    """Content blocks that were logged as JSON text. Any other text stays as it is."""
    blocks = as_list(embedded(content))
    marks = ("text", "toolUse", "toolResult", "tool_use_id", "input")
    named = all(len(as_dict(block)) == 1 or has(block, "type") for block in blocks)
    return blocks if named and any(has(b, mark) for b in blocks for mark in marks) else content


def _event_message(name: str, event: Attributes) -> list[Step]:
    """Before version 1.37 of the conventions, each message was an event."""
    if not (name.startswith("gen_ai.") and name.endswith(".message")):
        return []
    body = as_dict(embedded(event.get("gen_ai.event.content"))) or event.values
    role = name.removeprefix("gen_ai.").removesuffix(".message") or "user"
    return read_message(body | {"role": role, "content": _blocks(body.get("content"))}, "")


def _choice(event: Attributes) -> list[Step]:
    body = as_dict(embedded(event.get("gen_ai.event.content"))) or event.values
    message = embedded(body.get("message"))
    if not (has(message, "content") or has(message, "tool_calls")):
        message = {"content": _blocks(body.get("message")), "tool_calls": body.get("tool_calls")}
    return read_message(message | {"role": "assistant"}, "")


def _tools(attributes: Attributes) -> list[dict[str, Any]]:
    return read_tools(
        attributes.get("gen_ai.tool.definitions")
        or [tool.get("tool.json_schema") for tool in attributes.indexed("llm.tools")]
        or [tool.values for tool in attributes.indexed("llm.request.functions")]
    )


def _usage(attributes: Attributes) -> Usage:
    counts = {
        count: attributes.get(*(f"{p}.{n}" for n in names for p in ("gen_ai", "llm.token_count")))
        for count, names in _COUNTS.items()
    }
    sides = [as_number(attributes.get(f"gen_ai.usage.{side}_cost")) for side in ("input", "output")]
    summed = None if None in sides else sum(filter(None, sides))
    return stated_usage(counts, attributes.get("llm.cost.total", "gen_ai.usage.cost") or summed)
