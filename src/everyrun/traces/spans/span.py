"""One span, in the terms that all tracing tools share."""

from dataclasses import dataclass, field, replace
from typing import Any, Literal

from everyrun.records import Step, Usage
from everyrun.traces.calls import tool_call
from everyrun.traces.fields import pick
from everyrun.traces.jsontext import embedded
from everyrun.traces.messages import is_message, read_message
from everyrun.traces.parts import content_text

SpanKind = Literal["model", "tool", "other"]


@dataclass(slots=True, kw_only=True, eq=False)
class Span:
    """A tool span has one input, the step that calls it, and one output, its result."""

    kind: SpanKind
    id: str = ""
    parent: str = ""
    start: float | None = None
    end: float | None = None
    inputs: list[Step] = field(default_factory=list)
    outputs: list[Step] = field(default_factory=list)
    error: str | None = None
    agent: str | None = None
    """The name of the agent that this span, and those under it, belong to."""
    model: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage.unknown(calls=1))


def record_tool_use(
    span: Span, pointer: str, *, name: str, call_id: str, arguments: Any, output: Any
) -> None:
    """Fill in a tool span's call and result."""
    result = Step("tool", content_text(output), failed=pick(embedded(output), "isError") is True)
    if is_message(message := embedded(output)):
        result = next((step for step in read_message(message, "") if step.role == "tool"), result)
    call = tool_call(name, arguments, call_id or result.call_id or "")
    if call.malformed is not None:  # The tool ran, so this is only how its input was logged.
        call = replace(call, arguments={"input": arguments}, malformed=None)
    span.inputs = [Step("assistant", tool_calls=[call], source=pointer)]
    span.outputs = [
        Step(
            "tool",
            result.text or span.error or "",
            name=name or None,
            failed=result.failed or span.error is not None,
            source=pointer,
        )
    ]
