"""Langfuse: a downloaded trace, a trace from the API, or exported observations."""

from collections.abc import Iterator
from typing import Any

from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import read_reply, read_request, tools_in
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, non_empty, pick
from everyrun.records import Step, Usage
from everyrun.traces.fields import as_count, as_time, verdict_among
from everyrun.traces.format import (
    ImportedTrial,
    TraceFormat,
    TraceRecord,
    group_records,
    split_records,
)
from everyrun.traces.history_merger import words_in
from everyrun.traces.source_check import is_data
from everyrun.traces.span_attributes import Attributes, describe_span
from everyrun.traces.spans import Span, read_trace, record_tool_use

_TYPES = (
    *("GENERATION", "SPAN", "EVENT", "TOOL", "AGENT", "CHAIN"),
    *("RETRIEVER", "EMBEDDING", "EVALUATOR", "GUARDRAIL"),
)


def _is_observation(value: Any) -> bool:
    return pick(value, "type") in _TYPES and pick(value, "traceId", "trace_id") is not None


def _is_langfuse(value: Any) -> bool:
    is_trace = has(value, "trace", "observations") or has(value, "id", "observations", "timestamp")
    return is_trace or has(value, "id", "projectId", "timestamp", "input") or _is_observation(value)


def _matches(value: Any) -> bool:
    return _is_langfuse(value) or any(map(_is_langfuse, as_list(pick(value, "data"))))


def _trace_id(value: Any) -> str | None:
    return as_name(pick(value, "traceId", "trace_id")) if _is_observation(value) else None


def _traces(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """An observation that was exported twice counts once."""
    once: dict[object, TraceRecord] = {}
    for index, record in enumerate(split_records(records, "data")):
        trace, own = _trace_id(record.value), as_name(pick(record.value, "id"))
        once[(trace, own) if trace and own else index] = record
    return group_records(once.values(), _trace_id)


def _read(record: TraceRecord) -> ImportedTrial | None:
    value = record.value
    trace, at = (value["trace"], "/trace") if has(value, "trace") else (value, "")
    observations, pointer = as_list(value), ""
    for path in ("trace/observations", "observations"):
        if listed := as_list(pick(value, path)):
            observations, pointer = listed, f"/{path}"
    places = {f"{pointer}/{i}": o for i, o in enumerate(observations) if isinstance(o, dict)}
    spans = [_span(observation, place) for place, observation in places.items()]
    _find_untyped_tools(spans, places)
    own = {key: pick(trace, key) for key in ("input", "output", "sessionId", "session_id")}
    first = observations[0] if observations else None
    task = as_name(pick(trace, "id") or pick(first, "traceId", "trace_id"))
    found = read_trace([_span(own, at), *spans], task)
    if found:
        given = map(as_dict, as_list(pick(trace, "scores") or pick(value, "scores")))
        scores = [
            (as_name(score.get("name")), _score(score))
            for score in given
            if not pick(score, "observationId", "observation_id")
        ]
        found.trial.outcome = verdict_among(scores)
        found.trial.metadata |= non_empty(scores=dict(scores))
    return found


def _score(score: dict[str, Any]) -> Any:
    """A category's number is only its place in a list, or 0, so its label counts."""
    label, value = pick(score, "stringValue", "string_value"), score.get("value")
    kind = as_name(pick(score, "dataType", "data_type")).upper()
    if kind in ("NUMERIC", "BOOLEAN") and value is not None:
        return value
    return label or (value if not kind or isinstance(value, str) else None)


def _span(observation: dict[str, Any], pointer: str) -> Span:
    """What its OpenTelemetry attributes say, if it has kept any, and then its own fields."""
    kind, name = observation.get("type"), as_name(observation.get("name"))
    given, gave = observation.get("input"), observation.get("output")
    message = as_text(pick(observation, "statusMessage", "status_message"))
    span = Span(
        kind="other",
        id=as_name(observation.get("id")),
        parent=as_name(pick(observation, "parentObservationId", "parent_observation_id")),
        start=as_time(pick(observation, "startTime", "start_time")),
        end=as_time(pick(observation, "endTime", "end_time")),
        error=(message or "error") if observation.get("level") == "ERROR" else None,
    )
    kept = decode_embedded(pick(decode_embedded(observation.get("metadata")), "attributes"))
    attributes = Attributes.of({"attributes": as_dict(kept)}, pointer)
    describe_span(span, name, attributes, [])
    span.agent = span.agent or (name if kind == "AGENT" else None)
    span.session = as_name(pick(observation, "sessionId", "session_id")) or span.session
    # Before Langfuse had a TOOL type, a LangChain tool was a span that returned a tool message.
    if kind == "TOOL" or span.kind == "tool" or (kind == "SPAN" and _is_tool_message(gave)):
        own = {"openinference.span.kind": "TOOL", "input.value": given, "output.value": gave}
        describe_span(span, name, Attributes(attributes.values | non_empty(**own), pointer), [])
        return span
    span.inputs = _fuller(read_request(given, f"{pointer}/input"), span.inputs)
    span.outputs = _fuller(read_reply(gave, f"{pointer}/output"), span.outputs)
    span.kind = "model" if kind == "GENERATION" else "other"
    span.tools = tools_in(given) or span.tools
    span.model = as_name(pick(observation, "model", "provided_model_name")) or span.model
    if (usage := _usage(observation)).tokens or span.usage.tokens is None:
        span.usage = usage
    return span


def _is_tool_message(output: Any) -> bool:
    output = decode_embedded(output)
    answers = has(output, "tool_call_id", "content") or has(pick(output, "kwargs"), "tool_call_id")
    return isinstance(output, dict) and answers


def _fuller(own: list[Step], from_attributes: list[Step]) -> list[Step]:
    """The one with more calls, or more steps, or else that is not one dump of JSON."""

    def measure(steps: list[Step]) -> tuple[int, int, bool]:
        is_text = not any(is_data(step.text) for step in steps)
        return sum(len(step.tool_calls) for step in steps), len(steps), is_text

    is_labelled = [step.text for step in own] == [f"{s.role}: {s.text}" for s in from_attributes]
    return from_attributes if is_labelled else max(own, from_attributes, key=measure)


def _find_untyped_tools(spans: list[Span], places: dict[str, dict[str, Any]]) -> None:
    """A plain span is a tool's if it is named for one that was called and has no other span."""
    called = {call.name for span in spans for step in span.outputs for call in step.tool_calls}
    traced = (span.outputs[0].name or "" for span in spans if span.kind == "tool")
    called -= {word for name in traced for word in words_in(name)}
    for span, (pointer, observation) in zip(spans, places.items(), strict=True):
        name = next(iter(words_in(as_name(observation.get("name")))), "")
        given, gave = observation.get("input"), observation.get("output")
        if observation.get("type") == "SPAN" and span.kind == "other" and name in called:
            record_tool_use(span, pointer, name=name, call_id="", arguments=given, output=gave)


def _usage(observation: dict[str, Any]) -> Usage:
    """Langfuse's counts do not overlap: the input is the sum of all that are named like it."""
    details = as_dict(
        pick(observation, "usageDetails", "usage_details") or observation.get("usage")
    )

    def named(*words: str) -> int | None:
        counts = [as_count(n) for name, n in details.items() if any(w in name for w in words)]
        return sum(filter(None, counts)) if counts else None

    counts = {
        "input_tokens": named("input"),
        "output_tokens": named("output"),
        "cached_tokens": named("cache_read", "cached"),
        "cache_write_tokens": named("cache_creation", "cache_write"),
        "reasoning_tokens": named("reasoning"),
    }
    # A model that Langfuse has no price for is given a total of 0.
    cost = pick(observation, "costDetails/total", "cost_details/total", "calculatedTotalCost")
    return stated_usage(counts, cost or None)


LANGFUSE = TraceFormat("langfuse", _matches, _read, _traces, _trace_id, priority=80)
