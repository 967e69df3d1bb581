"""Turns a tree of spans, from any tracing tool, into one trial."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from everyrun.messages.content import content_text, says_failed, tool_call
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import is_message, read_message, with_calls_from_text
from everyrun.messages.usage import total_usage
from everyrun.messages.values import Unreadable, as_dict, non_empty, pick
from everyrun.records import Mark, Step, Trial, Usage
from everyrun.traces.fields import session_facts, timestamp
from everyrun.traces.format import ImportedTrial
from everyrun.traces.history_merger import CallState, HistoryMerger, call_keys, words_in
from everyrun.traces.source_check import NOT_IMPORTED, check_output, holds_output, is_data

SpanKind = Literal["model", "tool", "other"]

_NO_CONTENT = "its model calls hold no messages. Turn on content capture to get them"
_RUNNING = re.compile(r"\A(?:execute_tool|running tool:|tool:|ai\.toolCall) +")


@dataclass(slots=True, kw_only=True, eq=False)
class Span:
    """One span, in the terms that all tracing tools share.

    A tool span has one input, the step that calls it, and one output, its result.
    """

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
    session: str | None = None
    model: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage.unknown(calls=1))
    above: "Span | None" = None
    """The nearest model or tool span that it is part of. `read_trace` sets it."""


def record_tool_use(
    span: Span, pointer: str, *, name: str, call_id: str, arguments: Any, output: Any
) -> None:
    """Make it a tool span, with its call and its result."""
    name = _RUNNING.sub("", name)
    if name.startswith("(merged"):  # Google's ADK sums up parallel calls in a span of this kind.
        span.kind, span.inputs, span.outputs = "other", [], []
        return
    decoded = decode_embedded(output)
    result = Step("tool", content_text(output), failed=pick(decoded, "isError") is True)
    if is_message(decoded):
        result = next((step for step in read_message(decoded, "") if step.role == "tool"), result)
    elif [*as_dict(decoded)] == ["error"]:
        result.failed = says_failed(decoded)
    call = tool_call(name, _keywords(arguments), call_id or result.call_id or "", logged=True)
    if call.malformed is not None:  # The tool ran, so this is only how its input was logged.
        call = replace(call, arguments={"input": arguments}, malformed=None)
    span.kind, span.inputs = "tool", [Step("assistant", tool_calls=[call], source=pointer)]
    text, failed = result.text or span.error or "", result.failed or span.error is not None
    span.outputs = [Step("tool", text, name=name or None, failed=failed, source=pointer)]


def _keywords(arguments: Any) -> Any:
    """A decorator logs a Python call as its `args` and `kwargs`."""
    given = as_dict(decode_embedded(arguments))
    is_call = isinstance(given.get("args"), list) or list(given) == ["kwargs"]
    if is_call and isinstance(given.get("kwargs"), dict):
        return non_empty(args=given.get("args")) | given["kwargs"]
    return arguments


def read_trace(spans: list[Span], task: str) -> ImportedTrial | None:
    """The spans as a trial. None if they hold no conversation, as in a health check's trace."""
    tree = list(_walk(spans))
    for span in tree:
        if span.kind != "tool":
            span.inputs, span.outputs = map(with_calls_from_text, (span.inputs, span.outputs))
    calls, tools_run = _without_helpers(_model_calls(tree)), _tool_runs(tree)
    agents = [] if any(map(_has_messages, calls)) else _agents(tree)
    if calls and not any(span.inputs for span in calls) and not agents:
        calls[0].inputs = next((s.inputs for s in tree if s.kind == "other" and s.inputs), [])
    active = {*calls, *tools_run, *agents}
    answer = _final_output(tree, [*calls, *tools_run] or agents)
    steps = _conversation([span for span in tree if span in active])
    if calls and not steps:
        raise Unreadable(_NO_CONTENT)
    if not steps:
        return None
    if answer and _is_last_word(answer, steps, was_lost=bool(calls and not calls[-1].outputs)):
        steps.append(answer)
    ids = {span.id for span in spans}
    error = next((span.error for span in tree if span.error and span.parent not in ids), None)
    start = min((span.start for span in spans if span.start), default=None)
    end = max((span.end for span in spans if span.end), default=None)
    session = next((span.session for span in tree if span.session), None)
    paid = calls or [span for span in agents if span.usage.tokens is not None]
    tools = {tool["name"]: tool for span in calls or agents for tool in span.tools}
    trial = Trial(
        suite="",
        task=task,
        steps=steps,
        usage={"agent": total_usage(span.usage for span in paid)},
        error=error,
        ended="crashed" if error else None,
        started_at=timestamp(start),
        seconds=round(end - start, 3) if start and end and end >= start else None,
        metadata=non_empty(tools=list(tools.values())) | session_facts(session, start),
    )
    if answer:
        check_output(trial, answer)
    elif calls and not agents and not any(map(_has_messages, calls)):
        trial.marks.append(Mark(NOT_IMPORTED, _NO_CONTENT))
    models = Counter(span.model for span in calls or agents if span.model)
    return ImportedTrial(trial, model=models.most_common(1)[0][0] if models else None)


def _walk(spans: list[Span]) -> Iterator[Span]:
    """Each span, parents first and then by time, with `above` and `agent` filled in."""
    ids = {span.id for span in spans if span.id}
    children: defaultdict[str, list[Span]] = defaultdict(list)
    is_timed = all(span.start for span in spans if span.id)
    for span in sorted(spans, key=lambda span: span.start or 0) if is_timed else spans:
        children[span.parent if span.parent in ids else ""].append(span)
    visited: set[Span] = set()
    for root in [*children.pop("", []), *spans]:  # The rest are reached only if parents loop.
        stack: list[tuple[Span, Span | None]] = [(root, None)]
        while stack:
            span, above = stack.pop()
            if span in visited:
                continue
            visited.add(span)
            span.above = above
            yield span
            for child in reversed(children.pop(span.id, [])):
                child.agent = child.agent or span.agent
                stack.append((child, above if span.kind == "other" else span))


def _has_messages(span: Span) -> bool:
    return bool(span.inputs or span.outputs)


def _call_count(steps: list[Step]) -> int:
    return sum(len(step.tool_calls) for step in steps)


def _split_at_reply(steps: list[Step]) -> tuple[list[Step], list[Step]]:
    """An output that repeats the conversation, as that and what follows the user's last words."""
    asked = max((i + 1 for i, step in enumerate(steps) if step.role == "user"), default=0)
    return steps[:asked], steps[asked:]


def _model_calls(tree: list[Span]) -> list[Span]:
    """The model spans, with each call once.

    A framework and its client often both trace one call, or the framework traces a loop of them.
    The inner spans count, and take over what only the outer one knows. But a model span that starts
    once the outer one's reply is being acted on is another agent's.
    """
    under: defaultdict[Span | None, list[Span]] = defaultdict(list)
    for span in tree:
        under[span.above].append(span)
    calls: dict[Span, list[Span]] = {}
    for outer in (span for span in reversed(tree) if span.kind == "model"):
        asked = [call for step in outer.outputs[-1:] for call in step.tool_calls]
        made = {key for call in asked for key in call_keys(call)[:-1]}
        inner: list[Span] = []
        for span in under[outer]:
            if span.kind == "tool" and made.intersection(call_keys(span.inputs[0].tool_calls[0])):
                break
            inner += calls.pop(span, [])
        calls[outer] = inner or [outer]
        if inner:
            _inherit(inner, outer)
    kept = {span for spans in calls.values() for span in spans}
    return [span for span in tree if span in kept]


def _without_helpers(calls: list[Span]) -> list[Span]:
    """A model client's other methods may be traced as calls. They turn data into data, unpaid."""

    def is_helper(span: Span) -> bool:
        steps = [*span.inputs, *span.outputs]
        is_dump = len(steps) == 2 and all(is_data(s.text) and not s.tool_calls for s in steps)
        return is_dump and not span.usage.tokens

    is_paid = any(span.usage.tokens for span in calls)
    return [span for span in calls if not (is_paid and is_helper(span))]


def _inherit(inner: list[Span], outer: Span) -> None:
    first, last, reply = inner[0], inner[-1], _split_at_reply(outer.outputs)[1]
    # A client may log as bare text the messages and calls that the framework has whole.
    is_fuller = _call_count(reply) > _call_count(last.outputs) or (
        len(outer.inputs) > len(first.inputs) and _call_count(reply) == _call_count(last.outputs)
    )
    if first is last and is_fuller:
        first.inputs, last.outputs = outer.inputs or first.inputs, reply or last.outputs
    first.inputs = first.inputs or outer.inputs
    if not any(step.body for step in last.outputs):
        last.outputs = (reply if first is last else reply[-1:]) or last.outputs
    takes_usage = outer.usage.tokens is not None and all(s.usage.tokens is None for s in inner)
    for span in inner:
        span.tools, span.model = span.tools or outer.tools, span.model or outer.model
        if takes_usage:
            span.usage = outer.usage if span is last else Usage(calls=1)


def _tool_runs(tree: list[Span]) -> list[Span]:
    """The tool spans, without one that traces again the tool that it is part of."""
    runs = []
    for span in (span for span in tree if span.kind == "tool"):
        outer = span.above if span.above and span.above.kind == "tool" else None
        names = [each.outputs[0].name or "" for each in (span, outer or span)]
        if outer and (
            names[0] in (names[1], *words_in(names[1])) or names[1] in words_in(names[0])
        ):
            outer.outputs[0].failed |= span.outputs[0].failed
            outer.outputs[0].text = outer.outputs[0].text or span.outputs[0].text
        else:
            runs.append(span)
    return runs


def _agents(tree: list[Span]) -> list[Span]:
    """Without model calls, the spans whose input and output are all that was said.

    They are the outermost that count tokens or make calls, or else the outermost with messages.
    """
    agents: list[Span] = []
    inside: set[str] = set()
    others = [span for span in tree if span.kind == "other" and _has_messages(span)]
    telling = {span for span in others if span.usage.tokens or _call_count(span.outputs)}
    for span in tree:
        is_inside = span.parent in inside
        if span.id and (is_inside or span in telling):
            inside.add(span.id)
        if span in telling and span.id and not is_inside and span.above is None:
            agents.append(span)
    if agents and not agents[0].inputs:
        agents[0].inputs = others[0].inputs
    return agents or others[:1]


def _final_output(tree: list[Span], active: list[Span]) -> Step | None:
    """What the outermost span around all the work gave back, if that is the agent's words."""
    around = Counter(active)
    by_id = {span.id: span for span in tree if span.id}
    for span in reversed(tree):
        if parent := by_id.get(span.parent):
            around[parent] += around[span]
    frames = (span for span in tree if around[span] == len(active) or not span.id)
    last = next((s.outputs[-1] for s in frames if s.kind == "other" and s.outputs), None)
    return replace(last, tool_calls=[]) if last and last.role == "assistant" and last.text else None


def _is_last_word(answer: Step, steps: list[Step], *, was_lost: bool) -> bool:
    """Whether the final output is a reply that the conversation lacks.

    Data may be the application's state, so it is a reply only where the model's own is missing.
    """
    if steps[-1].role == "assistant" and steps[-1].text:
        return False
    said = [Step(step.role, step.text) for step in steps if step.role == "assistant"]
    return (was_lost or not is_data(answer.text)) and not holds_output(said[-1:], answer.text)


def _conversation(active: list[Span]) -> list[Step]:
    merger = HistoryMerger()
    running: dict[Span, CallState] = {}
    for *_, is_end, span in sorted(_events(active), key=lambda event: event[:3]):
        if span.kind == "model":
            merger.add_history(span.inputs)
            for step in span.outputs:
                if step.role == "assistant":
                    step.name = step.name or span.agent
            merger.add_reply(span.outputs)
        elif span.kind == "other":
            merger.add_expected()
            history, reply = _split_at_reply(span.outputs)
            merger.add_history(span.inputs)
            merger.add_history(history)
            merger.expect([step for step in reply if step.body or step.role == "tool"])
        elif is_end:
            merger.answer(running[span], span.outputs[0])
        else:
            is_nested = bool(span.above and span.above.kind == "tool")
            running[span] = merger.start_tool(span.inputs[0], is_nested=is_nested)
    merger.add_expected()
    return merger.steps


def _events(active: list[Span]) -> Iterator[tuple[float, int, bool, Span]]:
    """The spans' starts and the tools' ends, as sort keys.

    A reply is placed at its call's start, since some frameworks run tools inside that span.
    """
    latest = 0.0
    for index, span in enumerate(active):
        latest = span.start or latest
        yield latest, index, False, span
        if span.kind == "tool":
            yield max(span.end or latest, latest), index, True, span
