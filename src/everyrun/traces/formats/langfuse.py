"""Langfuse: a downloaded trace, a trace from the API, or exported observations."""

from collections.abc import Iterator
from typing import Any

from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import read_reply, read_request, tools_in
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, non_empty, pick
from everyrun.records import Usage
from everyrun.traces.fields import as_count, as_time
from everyrun.traces.format import (
    ImportedTrial,
    TraceFormat,
    TraceRecord,
    group_records,
    split_records,
)
from everyrun.traces.spans import Span, read_trace, record_tool_use, verdict_among

_TYPES = ("GENERATION", "SPAN", "EVENT", "TOOL", "AGENT", "CHAIN", "RETRIEVER", "EMBEDDING")


def _is_observation(value: Any) -> bool:
    kind = pick(value, "type") in (*_TYPES, "EVALUATOR", "GUARDRAIL")
    return kind and pick(value, "traceId", "trace_id") is not None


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
    spans = [_span(o, f"{pointer}/{i}") for i, o in enumerate(observations) if isinstance(o, dict)]
    spans.insert(0, _span({key: pick(trace, key) for key in ("input", "output")}, at))
    first = observations[0] if observations else None
    found = read_trace(spans, as_name(pick(trace, "id") or pick(first, "traceId", "trace_id")))
    if found:
        listed = as_list(pick(trace, "scores") or pick(value, "scores"))
        scores = {
            as_name(s.get("name")): s.get("value")
            for s in map(as_dict, listed)
            if not s.get("observationId")
        }
        found.trial.outcome = verdict_among(scores)
        found.trial.metadata |= non_empty(
            scores=scores, session=pick(trace, "sessionId", "session_id")
        )
    return found


def _span(observation: dict[str, Any], pointer: str) -> Span:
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
        agent=name if kind == "AGENT" else None,
    )
    # Before Langfuse had a TOOL type, a LangChain tool was a span that returned a tool message.
    if kind == "TOOL" or (kind == "SPAN" and has(decode_embedded(gave), "tool_call_id", "content")):
        span.kind = "tool"
        record_tool_use(span, pointer, name=name, call_id="", arguments=given, output=gave)
        return span
    span.inputs = read_request(given, f"{pointer}/input")
    span.outputs = read_reply(gave, f"{pointer}/output")
    if kind == "GENERATION":
        span.kind, span.tools, span.usage = "model", tools_in(given), _usage(observation)
        span.model = as_name(pick(observation, "model", "provided_model_name")) or None
    return span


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
        "cache_write_tokens": named("cache_creation"),
        "reasoning_tokens": named("reasoning"),
    }
    # A model that Langfuse has no price for is given a total of 0.
    cost = pick(observation, "costDetails/total", "cost_details/total", "calculatedTotalCost")
    return stated_usage(counts, cost or None)


LANGFUSE = TraceFormat("langfuse", _matches, _read, _traces, _trace_id, priority=80)
