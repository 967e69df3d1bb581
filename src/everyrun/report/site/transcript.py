"""A trial's steps, with all that its diagnosis and its ledger say about each."""

import json
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from everyrun.diagnosis import NO_CAUSE, Diagnosis, DroppedSpan, Finding, Suspect
from everyrun.records import Mark, Step, ToolCall, Trial

_LONGEST_INDENTED = 20_000


class Passage(NamedTuple):
    text: str
    dropped: str | None
    """Why the judge never saw it, or None if it did."""


@dataclass(slots=True)
class StepView:
    number: int
    step: Step
    marks: list[Mark] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    suspect: Suspect | None = None
    rank: int = 0
    """Among the suspects, from 1."""
    ledger: list[Passage] = field(default_factory=list)
    """Its whole body, if any of that was dropped."""

    @property
    def likeness(self) -> Hashable | None:
        """The same for steps that look the same. None if a diagnosis or a mark sets it apart."""
        if self.marks or self.findings or self.suspect or self.ledger:
            return None
        step = self.step
        calls = repr([(call.name, call.arguments, call.malformed) for call in step.tool_calls])
        speaker = step.role, step.name, step.service
        return (
            self.number,
            speaker,
            step.text,
            step.reasoning,
            step.failed,
            calls,
            repr(step.changes),
        )


def suspects(diagnosis: Diagnosis) -> list[Suspect]:
    """Without the guesses that fill up the list, which would look like evidence on a page."""
    return [suspect for suspect in diagnosis.suspects if suspect.cause != NO_CAUSE]


def step_views(
    trial: Trial, diagnosis: Diagnosis | None = None, clean: Callable[[str], str] = str
) -> list[StepView]:
    views = {number: StepView(number, step) for number, step in enumerate(trial.steps, 1)}
    for mark in trial.marks:
        if mark.step in views:
            views[mark.step].marks.append(mark)
    if diagnosis is None:
        return list(views.values())
    for rank, suspect in reversed(list(enumerate(suspects(diagnosis), 1))):
        if view := views.get(suspect.step):
            view.suspect, view.rank = suspect, rank
    for finding in diagnosis.findings:
        view = views.get(finding.step)
        if view and not (view.suspect and view.suspect.evidence == finding.evidence):
            view.findings.append(finding)
    gaps: dict[int, list[DroppedSpan]] = {}
    for gap in diagnosis.digest.dropped if diagnosis.digest else ():
        gaps.setdefault(gap.step, []).append(gap)
    for number in gaps.keys() & views.keys():
        views[number].ledger = list(_passages(views[number].step.body, gaps[number], clean))
    return list(views.values())


def _passages(
    body: str, gaps: Sequence[DroppedSpan], clean: Callable[[str], str]
) -> Iterator[Passage]:
    """The body is cleaned whole and then cut, since half of a key would not be recognised."""
    text = clean(body)

    def moved(offset: int) -> int:
        if text == body:
            return offset
        start = clean(body[:offset])
        return len(start) if text.startswith(start) else shared_start(start, text)

    done = 0
    for gap in sorted(gaps, key=lambda gap: gap.start):
        start = max(moved(gap.start), done)
        end = max(moved(gap.end), start)
        if start > done:
            yield Passage(text[done:start], None)
        yield Passage(text[start:end], gap.reason)
        done = end
    if text[done:]:
        yield Passage(text[done:], None)


def shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def last_reply(trial: Trial) -> StepView | None:
    for number, step in reversed(list(enumerate(trial.steps, 1))):
        if step.role == "assistant" and step.text.strip() and not step.service:
            return StepView(number, step)
    return None


def arguments(call: ToolCall) -> str:
    if call.malformed is not None:
        return call.malformed
    return json.dumps(call.arguments, ensure_ascii=False, indent=2)


def contrasted(call: ToolCall, others: Sequence[ToolCall]) -> list[tuple[str, bool]]:
    """The lines of its arguments, each with whether the other calls of that tool lack it."""
    alike = [arguments(other) for other in others if other.name == call.name]
    known = {line.rstrip(",") for text in alike for line in text.split("\n")}
    lines = arguments(call).split("\n")
    return [(line, bool(known) and line.rstrip(",") not in known) for line in lines]


@lru_cache(maxsize=1024)
def indented(text: str) -> str:
    """JSON laid out for reading, unless that would alter anything but its spaces."""
    if not text.startswith(("{", "[")) or len(text) > _LONGEST_INDENTED:
        return text
    try:
        laid_out = json.dumps(json.loads(text), ensure_ascii=False, indent=2)
    except (ValueError, RecursionError):
        return text
    return laid_out if "".join(laid_out.split()) == "".join(text.split()) else text
