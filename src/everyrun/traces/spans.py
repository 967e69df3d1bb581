"""Turns a tree of spans, from any tracing tool, into one trial."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import Any, Literal

from everyrun.messages.content import content_text, tool_call
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import is_message, read_message
from everyrun.messages.usage import total_usage
from everyrun.messages.values import Unreadable, as_number, non_empty, pick
from everyrun.records import Outcome, Step, ToolCall, Trial, Usage
from everyrun.traces.fields import outcome_of, timestamp
from everyrun.traces.format import ImportedTrial

SpanKind = Literal["model", "tool", "other"]

_VERDICTS = ("correctness", "correct", "passed", "pass", "success", "reward", "accuracy")

_MAX_PARALLEL = 64
"""How many unanswered calls a result is compared with, which keeps the time linear."""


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
    model: str | None = None
    tools: list[dict[str, Any]] = field(default_factory=list)
    usage: Usage = field(default_factory=lambda: Usage.unknown(calls=1))


def record_tool_use(
    span: Span, pointer: str, *, name: str, call_id: str, arguments: Any, output: Any
) -> None:
    """Fill in a tool span's call and result."""
    result = Step(
        "tool", content_text(output), failed=pick(decode_embedded(output), "isError") is True
    )
    if is_message(message := decode_embedded(output)):
        result = next((step for step in read_message(message, "") if step.role == "tool"), result)
    call = tool_call(name, arguments, call_id or result.call_id or "", logged=True)
    if call.malformed is not None:  # The tool ran, so this is only how its input was logged.
        call = replace(call, arguments={"input": arguments}, malformed=None)
    span.inputs = [Step("assistant", tool_calls=[call], source=pointer)]
    text, failed = result.text or span.error or "", result.failed or span.error is not None
    span.outputs = [Step("tool", text, name=name or None, failed=failed, source=pointer)]


def read_trace(spans: list[Span], task: str) -> ImportedTrial | None:
    """The spans as a trial. None if they hold no conversation, as in a health check's trace."""
    tree = list(_walk(spans))
    active = _without_wrappers(tree)
    calls = [span for span in active if span.kind == "model"]
    steps = _conversation(active, [span for span, _ in tree if span.kind == "other"])
    if calls and not steps:
        raise Unreadable("its model calls hold no messages. Turn on content capture to get them")
    if not steps:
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
        usage={"agent": total_usage(span.usage for span in calls)},
        error=error,
        ended="crashed" if error else None,
        started_at=timestamp(start),
        seconds=round(end - start, 3) if start and end and end >= start else None,
        metadata=non_empty(tools=list(tools.values())),
    )
    models = Counter(span.model for span in calls if span.model)
    return ImportedTrial(trial, model=models.most_common(1)[0][0] if models else None)


def verdict_among(scores: Mapping[str, Any]) -> Outcome:
    """The outcome by the score that is named like a verdict. A toxicity of 0 is no failure."""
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
    """The model and tool spans, with each call once.

    A framework and its client often both trace one call. The inner span counts if it has messages,
    and takes over what only the outer one knows.
    """
    dropped: set[Span] = set()
    for span, above in reversed(tree):
        if (
            above
            and span.kind == above.kind == "model"
            and (span in dropped or _has_messages(span))
        ):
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


def _has_messages(span: Span) -> bool:
    return bool(span.inputs or span.outputs)


def _inherit(span: Span, other: Span) -> None:
    span.tools, span.model = span.tools or other.tools, span.model or other.model
    if span.usage.tokens is None and other.usage.tokens is not None:
        span.usage = other.usage


def _conversation(active: list[Span], others: list[Span]) -> list[Step]:
    merger = _HistoryMerger()
    # Without model calls, the outermost span's input and output are all that was said.
    has_calls = any(span.kind == "model" and _has_messages(span) for span in active)
    frame = None if has_calls else next(filter(_has_messages, others), None)
    if frame:
        merger.add_history(frame.inputs)
    running: dict[Span, _CallState] = {}
    for _, _, _, span in sorted(_events(active), key=lambda event: event[:3]):
        if span.kind == "model":
            merger.add_history(span.inputs)
            for step in span.outputs:
                if step.role == "assistant":
                    step.name = step.name or span.agent
            merger.add_reply(span.outputs)
        elif span in running:
            merger.answer(running[span], span.outputs[0])
        else:
            running[span] = merger.start_tool(span.inputs[0])
    if frame:
        merger.add_history(frame.outputs)
    return merger.steps


def _events(active: list[Span]) -> Iterator[tuple[float, int, int, Span]]:
    """The spans' starts and the tools' ends, as sort keys.

    A reply is placed at its call's start, since some frameworks run tools inside that span.
    """
    latest = 0.0
    for index, span in enumerate(active):
        latest = span.start or latest
        yield latest, index, 0, span
        if span.kind == "tool":
            yield max(span.end or latest, latest), index, 1, span


@dataclass(slots=True, eq=False)
class _CallState:
    """A tool call in the conversation, and what has been seen of it."""

    call: ToolCall
    result: Step | None = None
    ran: bool = False
    """A tool span has been matched to it."""
    shown: bool = False
    """Its result was seen in a model's input."""


class _HistoryMerger:
    """Builds `steps` from the inputs and outputs of model calls and from tool spans.

    History is matched text by text and call by call, because a framework may split, join or trim
    messages before it sends them again.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._said: Counter[Hashable] = Counter()
        self._replies: set[Hashable] = set()
        self._last_request: Hashable = None
        self._made: defaultdict[Hashable, list[_CallState]] = defaultdict(list)
        self._not_run: defaultdict[Hashable, deque[_CallState]] = defaultdict(deque)

    def add_history(self, history: list[Step]) -> None:
        """Add what is new in a model's input."""
        seen: Counter[Hashable] = Counter()
        open_calls: deque[_CallState] = deque()
        before: Hashable = None
        for step in history:
            if step.role == "tool":
                self._show_result(step, open_calls, seen)
                continue
            words = _words(step)
            seen[words] += 1
            is_new = seen[words] > self._said[words]
            if step.role == "user":
                is_new |= step is history[-1] and self._is_said_again(words, before)
                self._replies.add((before, words))
            before = words if step.role == "assistant" else before
            earlier = [self._find(call, seen) for call in step.tool_calls]
            calls = [call for call, made in zip(step.tool_calls, earlier, strict=True) if not made]
            text = step.text if is_new else ""
            added = iter(self.add(replace(step, text=text, tool_calls=calls)))
            open_calls += [made or next(added) for made in earlier]

    def _is_said_again(self, words: Hashable, before: Hashable) -> bool:
        """A second "yes", in an input that no longer holds the first."""
        if before is None:
            return words != self._last_request
        return (before, words) not in self._replies

    def add(self, step: Step, *, always: bool = False) -> list[_CallState]:
        """Add a step that is known to be new, unless it is empty."""
        if not (always or step.text or step.tool_calls):
            return []
        self.steps.append(step)
        self._said[_words(step)] += 1
        if step.role == "user":
            self._last_request = _words(step)
        made = [_CallState(call) for call in step.tool_calls]
        for entry in made:
            for key in _keys(entry.call):
                self._made[key].append(entry)
                self._not_run[key].append(entry)
        return made

    def add_reply(self, reply: list[Step]) -> None:
        """Add a model's output, which holds results too when the provider ran the tool."""
        open_calls: deque[_CallState] = deque()
        for step in reply:
            if step.role == "tool":
                self._show_result(step, open_calls, Counter())
            else:
                open_calls += self.add(step, always=True)

    def start_tool(self, asking: Step) -> _CallState:
        """The call that a tool span ran. If no model is seen to make it, it is added."""
        for key in _keys(asking.tool_calls[0]):
            waiting = self._not_run[key]
            while waiting and waiting[0].ran:
                waiting.popleft()
            if waiting:
                made = waiting.popleft()
                break
        else:
            made = self.add(asking)[0]
        made.ran = True
        return made

    def answer(self, made: _CallState, result: Step) -> None:
        if made.result is None:
            made.result = replace(result, call_id=made.call.id or None, name=made.call.name or None)
            self.steps.append(made.result)
        made.result.failed |= result.failed

    def _find(self, call: ToolCall, seen: Counter[Hashable]) -> _CallState | None:
        keys = _keys(call)[:-1]
        for key in keys:
            seen[key] += 1
        for key in keys:
            if seen[key] <= len(self._made[key]):
                return self._made[key][seen[key] - 1]
        return None

    def _show_result(
        self, result: Step, open_calls: deque[_CallState], seen: Counter[Hashable]
    ) -> None:
        made = self._call_for(result, open_calls)
        if made is None:
            words = _words(result)
            seen[words] += 1
            if seen[words] > self._said[words]:
                self.add(result, always=True)
            return
        self.answer(made, result)
        if made.result is not None and not made.shown:
            # What the model was shown counts, rather than the tool span's wrapping of it.
            made.result.text, made.result.source, made.shown = result.text, result.source, True

    def _call_for(self, result: Step, open_calls: deque[_CallState]) -> _CallState | None:
        for index, made in enumerate(islice(open_calls, _MAX_PARALLEL)):
            if result.call_id and made.call.id:
                fits = made.call.id == result.call_id
            else:
                fits = result.name in (None, made.call.name)
            if fits:
                del open_calls[index]
                return made
        earlier = self._made.get(
            ("id", result.call_id) if result.call_id else ("name", result.name)
        )
        return earlier[-1] if earlier else None


def _words(step: Step) -> Hashable:
    return step.role, step.call_id, step.text.strip()


def _keys(call: ToolCall) -> list[Hashable]:
    """Ways to recognise a call, the surest first."""
    arguments = call.malformed or json.dumps(call.arguments, sort_keys=True)
    by_id: list[Hashable] = [("all", call.id, call.name, arguments), ("id", call.id)]
    return [*(by_id if call.id else []), ("call", call.name, arguments), ("name", call.name)]
