"""Turns a tree of spans, from any tracing tool, into one conversation."""

from everyrun.traces.spans.span import Span, SpanKind, record_tool_use
from everyrun.traces.spans.trace import read_trace, verdict_among

__all__ = ["Span", "SpanKind", "read_trace", "record_tool_use", "verdict_among"]
