"""OpenTelemetry spans: OTLP JSON, Tempo and Jaeger exports, and flat dumps from the SDKs.

Their attributes follow the GenAI conventions, old or new, or OpenInference.
"""

import base64
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import read_message, read_reply, read_request, with_source
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_number, as_text, has, pick
from everyrun.records import Step, Usage
from everyrun.traces.fields import as_time
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, group_records
from everyrun.traces.spans import Span, SpanKind, read_trace, record_tool_use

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

_ENVELOPES = (
    "resourceSpans",
    "resource_spans",
    "batches",
    "scopeSpans",
    "scope_spans",
    "instrumentationLibrarySpans",
    "spans",
    "trace",
    "data",
)
_TRACE_ID = ("traceId", "trace_id", "traceID", "context/trace_id", "context.trace_id")
_SPAN_ID = ("spanId", "span_id", "spanID", "context/span_id", "context.span_id")
_START = ("startTimeUnixNano", "start_time_unix_nano", "start_time", "startTime", "timestamp")
_PARENT = ("parentSpanId", "parent_span_id", "parent_id", "parentId", "parent/span_id")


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


def _describe_span(span: Span, name: str, attributes: Attributes, events: Events) -> None:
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
    span.inputs = with_source(attributes.pointer, _inputs(attributes, events))
    span.outputs = with_source(attributes.pointer, _outputs(attributes, events))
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
        return decode_embedded(events[event].get(key)) if event in events else None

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
    system = decode_embedded(attributes.get("gen_ai.system_instructions"))
    if system and not any(step.role == "system" for step in steps):
        return read_message({"role": "system", "content": system}, "") + steps
    return steps


def _outputs(attributes: Attributes, events: Events) -> list[Step]:
    choice = next((event for name, event in events if name == "gen_ai.choice"), None)
    own = attributes.get("gen_ai.output")
    if (calls := as_list(decode_embedded(own))) and all(has(call, "tool.name") for call in calls):
        return read_message({"role": "assistant", "tool_calls": calls}, "")  # From any-agent.
    gemini = pick(decode_embedded(attributes.get("gcp.vertex.agent.llm_response")), "content")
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
    blocks = as_list(decode_embedded(content))
    marks = ("text", "toolUse", "toolResult", "tool_use_id", "input")
    named = all(len(as_dict(block)) == 1 or has(block, "type") for block in blocks)
    return blocks if named and any(has(b, mark) for b in blocks for mark in marks) else content


def _event_message(name: str, event: Attributes) -> list[Step]:
    """Before version 1.37 of the conventions, each message was an event."""
    if not (name.startswith("gen_ai.") and name.endswith(".message")):
        return []
    body = as_dict(decode_embedded(event.get("gen_ai.event.content"))) or event.values
    role = name.removeprefix("gen_ai.").removesuffix(".message") or "user"
    return read_message(body | {"role": role, "content": _blocks(body.get("content"))}, "")


def _choice(event: Attributes) -> list[Step]:
    body = as_dict(decode_embedded(event.get("gen_ai.event.content"))) or event.values
    message = decode_embedded(body.get("message"))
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


def _spans(value: Any) -> Iterator[dict[str, Any]]:
    if isinstance(value, list):
        for item in value:
            yield from _spans(item)
    elif pick(value, "name", "operationName") is not None and (
        pick(value, *_SPAN_ID) is not None or (pick(value, *_TRACE_ID) and "attributes" in value)
    ):
        yield value
    elif isinstance(value, dict):
        for key in _ENVELOPES:
            yield from _spans(value.get(key))


def _matches(value: Any) -> bool:
    return next(_spans(value), None) is not None


def _traces(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """A span that was exported twice counts once."""
    spans: dict[tuple[str, str | int], TraceRecord] = {}
    for record in records:
        for span in _spans(record.value):
            key = _trace_id(span), as_name(pick(span, *_SPAN_ID, "id")) or len(spans)
            spans[key] = replace(record, value=span)
    return group_records(spans.values(), _trace_id)


def _trace_id(span: Any) -> str:
    """In hexadecimal, as tracing tools show it. Exporters also write a number or base64."""
    given = pick(span, *_TRACE_ID)
    if type(given) is int:
        return f"{given:032x}"
    text = as_name(given)
    if len(text) == 24 and text.endswith("=="):
        try:
            return base64.b64decode(text, validate=True).hex()
        except ValueError:
            return text
    return text.removeprefix("0x")


def _read(record: TraceRecord) -> ImportedTrial | None:
    spans = [_span(span, f"/{index}") for index, span in enumerate(record.value)]
    return read_trace(spans, _trace_id(record.value[0]))


def _span(raw: dict[str, Any], pointer: str) -> Span:
    attributes = Attributes.of(raw, pointer)
    listed = "events" if "events" in raw else "span_events"
    events = [
        (as_name(pick(each, "name", "event_name")), Attributes.of(each, f"{pointer}/{listed}/{i}"))
        for i, each in enumerate(as_list(raw.get(listed)))
    ]
    start = as_time(pick(raw, *_START))
    end = as_time(pick(raw, "endTimeUnixNano", "end_time_unix_nano", "end_time", "endTime"))
    if start and not end:  # Jaeger, and the JavaScript console exporter, give microseconds.
        end = start + (as_number(raw.get("duration")) or 0) / 1e6
    reference = next(iter(as_list(raw.get("references"))), None)
    span = Span(
        kind="other",
        id=as_name(pick(raw, *_SPAN_ID, "id")),
        parent=as_name(
            pick(raw, *_PARENT, "parentSpanContext/spanId") or pick(reference, "spanID")
        ),
        start=start,
        end=end,
        error=_error(raw, attributes, dict(events)),
    )
    _describe_span(span, as_name(pick(raw, "name", "operationName")), attributes, events)
    return span


def _error(
    raw: dict[str, Any], attributes: Attributes, events: dict[str, Attributes]
) -> str | None:
    status = as_dict(raw.get("status"))
    code = pick(status, "code", "status_code") or raw.get("status_code")
    code = as_name(code or attributes.get("otel.status_code")).upper()
    if not (code == "2" or code.endswith("ERROR") or attributes.get("error.type")):
        return None
    thrown = events["exception"].get("exception.message") if "exception" in events else None
    message = pick(status, "message", "description") or raw.get("status_message") or thrown
    return as_text(message or attributes.get("error.type")) or "error"


OTEL = TraceFormat("opentelemetry", _matches, _read, _traces, _trace_id, priority=100)
