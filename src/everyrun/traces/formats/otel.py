"""OpenTelemetry spans: OTLP JSON, Tempo and Jaeger exports, and flat dumps from the SDKs.

`span_attributes` reads what they say.
"""

import base64
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.values import as_dict, as_list, as_name, as_number, as_text, pick
from everyrun.traces.fields import as_time
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, group_records
from everyrun.traces.span_attributes import Attributes, describe_span
from everyrun.traces.spans import Span, read_trace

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
    describe_span(span, as_name(pick(raw, "name", "operationName")), attributes, events)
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
