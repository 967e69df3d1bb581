"""A trace's spans as one trial."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from everyrun.records import Outcome, Step, Trial
from everyrun.traces.fields import as_number, known, outcome_of, timestamp
from everyrun.traces.format import Found, Unreadable
from everyrun.traces.spans.span import Span
from everyrun.traces.spans.transcript import Made, Transcript
from everyrun.traces.usage import total

_VERDICTS = ("correctness", "correct", "passed", "pass", "success", "reward", "accuracy")


def read_trace(spans: list[Span], task: str) -> Found | None:
    """None if no span is a model's, a tool's or an agent's, as in a health check's trace."""
    tree = list(_walk(spans))
    active = _without_wrappers(tree)
    calls = [span for span in active if span.kind == "model"]
    steps = _conversation(active, [span for span, _ in tree if span.kind == "other"])
    if not steps:
        if calls:
            raise Unreadable(
                "its model calls hold no messages. Turn on content capture to get them"
            )
        return None
    ids = {span.id for span in spans}
    error = next((span.error for span, _ in tree if span.error and span.parent not in ids), None)
    start = min((span.start for span in spans if span.start), default=None)
    end = max((span.end for span in spans if span.end), default=None)
    tools = {tool["name"]: tool for span in calls for tool in span.tools}
    trial = Trial(
        suite="",
        task=task,
        steps=steps,
        usage={"agent": total(span.usage for span in calls)},
        error=error,
        ended="crashed" if error else None,
        started_at=timestamp(start),
        seconds=round(end - start, 3) if start and end and end >= start else None,
        metadata=known(tools=list(tools.values())),
    )
    models = Counter(span.model for span in calls if span.model)
    return Found(trial, model=models.most_common(1)[0][0] if models else None)


def verdict_among(scores: Mapping[str, Any]) -> Outcome:
    """Only a score that is named like a verdict is one: a toxicity of 0 is no failure."""
    by_name = {
        name.lower(): as_number(int(v) if isinstance(v, bool) else v) for name, v in scores.items()
    }
    return outcome_of(next((by_name[n] for n in _VERDICTS if by_name.get(n) is not None), None))


def _walk(spans: list[Span]) -> Iterator[tuple[Span, Span | None]]:
    """Each span, parents first, with the nearest model or tool span above it."""
    ids = {span.id for span in spans if span.id}
    children: defaultdict[str, list[Span]] = defaultdict(list)
    for span in spans:
        children[span.parent if span.parent in ids else ""].append(span)
    visited: set[Span] = set()
    for root in [*children.pop("", []), *spans]:  # The rest are reached only if parents loop.
        stack: list[tuple[Span, Span | None]] = [(root, None)]
        while stack:
            span, above = stack.pop()
            if span in visited:
                continue
            visited.add(span)
            yield span, above
            for child in reversed(children.pop(span.id, [])):
                child.agent = child.agent or span.agent
                stack.append((child, above if span.kind == "other" else span))


def _without_wrappers(tree: list[tuple[Span, Span | None]]) -> list[Span]:
    """A framework and its client often both trace one call. The inner span counts, if it has
    messages; it takes over whatever the outer one alone knows."""
    dropped: set[Span] = set()
    for span, above in reversed(tree):
        if above and span.kind == above.kind == "model" and (span in dropped or _speaks(span)):
            dropped.add(above)
    for span, above in tree:
        if not above or span.kind != above.kind:
            continue
        if span.kind == "tool":
            if span.outputs[0].name == above.outputs[0].name:
                dropped.add(span)
        elif above in dropped:
            _inherit(span, above)
        else:
            _inherit(above, span)
            dropped.add(span)
            span.usage = above.usage
    return [span for span, _ in tree if span.kind != "other" and span not in dropped]


def _speaks(span: Span) -> bool:
    return bool(span.inputs or span.outputs)


def _inherit(span: Span, other: Span) -> None:
    span.tools, span.model = span.tools or other.tools, span.model or other.model
    if span.usage.tokens is None and other.usage.tokens is not None:
        span.usage = other.usage


def _conversation(active: list[Span], others: list[Span]) -> list[Step]:
    transcript = Transcript()
    # Without model calls, the outermost span's input and output are all that was said.
    has_calls = any(span.kind == "model" and _speaks(span) for span in active)
    frame = None if has_calls else next(filter(_speaks, others), None)
    if frame:
        transcript.add_history(frame.inputs)
    running: dict[Span, Made] = {}
    for _, _, _, span in sorted(_events(active), key=lambda event: event[:3]):
        if span.kind == "model":
            transcript.add_history(span.inputs)
            transcript.add_reply(_spoken_by(span))
        elif span in running:
            transcript.answer(running[span], span.outputs[0])
        else:
            running[span] = transcript.start_tool(span.inputs[0])
    if frame:
        transcript.add_history(frame.outputs)
    return transcript.steps


def _events(active: list[Span]) -> Iterator[tuple[float, int, int, Span]]:
    """A reply is placed at its call's start, since some frameworks run tools inside that span."""
    latest = 0.0
    for index, span in enumerate(active):
        latest = span.start or latest
        yield latest, index, 0, span
        if span.kind == "tool":
            yield max(span.end or latest, latest), index, 1, span


def _spoken_by(span: Span) -> list[Step]:
    for step in span.outputs:
        if step.role == "assistant":
            step.name = step.name or span.agent
    return span.outputs
