"""View models of one trial's steps, wrong rows and diagnosis."""

import json
import re
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from everyrun.diagnosis import NO_CAUSE, Diagnosis, DroppedSpan, Finding, Suspect
from everyrun.records import (
    DIVERGED,
    SCHEMA,
    Change,
    Diff,
    Mark,
    Parent,
    Step,
    ToolCall,
    Trial,
    show_cell,
    show_row,
)
from everyrun.report import formatting
from everyrun.report.views.model_calls import CallView
from everyrun.report.views.run import ENDINGS

_MOST_LINES = 8
_TRACEBACK = re.compile(r"(Traceback \(most recent call last\):\n(?:[ \t].*\n)+.*\n?)")
_LONGEST_INDENTED = 20_000
_DROPPED = {
    "boilerplate": "boilerplate",
    "repeat": "repeats earlier text",
    "low_priority": "low priority for the budget",
    "masked": "masked",
    "cut": "cut: the budget was too small",
}


class TextSpan(NamedTuple):
    """A stretch of a step's text."""

    text: str
    dropped: str | None
    """Why the judge never saw it, or None if it did."""


@dataclass(slots=True)
class StepView:
    """One step, with all that its trial's marks and diagnosis say about it."""

    number: int
    step: Step
    marks: list[Mark] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    suspect: Suspect | None = None
    rank: int = 0
    """Among the suspects, from 1."""
    ledger: list[TextSpan] = field(default_factory=list)
    """Its whole body, if any of that was dropped."""
    proved: bool = False
    """Forks show that the trial was lost here."""
    is_marked: bool = False
    """It is the trial's `marked_step`."""
    calls: list[tuple[int, CallView]] = field(default_factory=list)
    """The model calls that gave it, each with its place among the trial's."""
    starts_fork: bool = False
    """It is the first that a fork did not keep."""

    @property
    def writes(self) -> int:
        return len(self.step.all_changes)

    @property
    def diverges(self) -> bool:
        """Whether a replay first differs from its recording here."""
        return any(mark.kind == DIVERGED for mark in self.marks)

    @property
    def name(self) -> str | None:
        """Who spoke, if that is a service, has a name, or was not heard by the user."""
        step = self.step
        if step.internal and step.role == "system":
            return f"to {step.name or 'agent'}"
        if step.internal and step.role == "user":
            return "user (leaving)"
        if step.internal and step.text and not step.name:
            return "agent (internal)"
        return step.service or (None if step.role == "tool" else step.name)

    @property
    def role(self) -> str:
        return "agent" if self.step.role == "assistant" else self.step.role

    @property
    def cache_key(self) -> Hashable | None:
        """The same for steps that look the same, their `calls` aside.

        None if a diagnosis or a mark sets it apart.
        """
        if self.marks or self.findings or self.suspect or self.ledger or self.proved:
            return None
        step = self.step
        calls = repr([(call.name, call.arguments, call.malformed) for call in step.tool_calls])
        speaker = step.role, step.name, self.name, self.starts_fork
        return (
            self.number,
            speaker,
            step.text,
            step.reasoning,
            step.failed,
            calls,
            repr((step.changes, step.user_calls, step.consents)),
        )


def suspects(diagnosis: Diagnosis) -> list[Suspect]:
    """Without the guesses that fill up the list, which would look like evidence on a page."""
    return [suspect for suspect in diagnosis.suspects if suspect.cause != NO_CAUSE]


def marked_step(diagnosis: Diagnosis | None) -> int | None:
    """The step to look at first: the one that forks proved, or else the top suspect."""
    if diagnosis and diagnosis.proof and diagnosis.proof.step:
        return diagnosis.proof.step
    return next((each.step for each in suspects(diagnosis)), None) if diagnosis else None


def step_views(
    trial: Trial,
    diagnosis: Diagnosis | None = None,
    clean: Callable[[str], str] = str,
    calls: Sequence[CallView] = (),
    parent: Parent | None = None,
    *,
    digest: bool = True,
) -> list[StepView]:
    """`parent` is that of the trial's run. Without `digest`, no step gets a ledger."""
    views = {number: StepView(number, step) for number, step in enumerate(trial.steps, 1)}
    for index, call in enumerate(calls):
        if call.step in views:
            views[call.step].calls.append((index, call))
    if parent and parent.step in views:
        views[parent.step].starts_fork = True
    for mark in trial.marks:
        if mark.step in views:
            views[mark.step].marks.append(mark)
    if diagnosis:
        _add_diagnosis(views, diagnosis)
    gaps: dict[int, list[DroppedSpan]] = {}
    for gap in diagnosis.digest.dropped if digest and diagnosis and diagnosis.digest else ():
        gaps.setdefault(gap.step, []).append(gap)
    for number in gaps.keys() & views.keys():
        views[number].ledger = list(_spans(views[number].step.body, gaps[number], clean))
    return list(views.values())


def _add_diagnosis(views: dict[int, StepView], diagnosis: Diagnosis) -> None:
    if view := views.get(marked_step(diagnosis) or 0):
        view.is_marked, view.proved = True, bool(diagnosis.proof and diagnosis.proof.step)
    for rank, suspect in reversed(list(enumerate(suspects(diagnosis), 1))):
        if view := views.get(suspect.step):
            view.suspect, view.rank = suspect, rank
    for finding in diagnosis.findings:
        view = views.get(finding.step)
        if view and not (view.suspect and view.suspect.evidence == finding.evidence):
            view.findings.append(finding)


def _spans(
    body: str, gaps: Sequence[DroppedSpan], clean: Callable[[str], str]
) -> Iterator[TextSpan]:
    """The body is cleaned whole and then cut, since half of a key would not be recognised."""
    text = clean(body)

    def moved(offset: int) -> int:
        if text == body:
            return offset
        start = clean(body[:offset])
        return len(start) if text.startswith(start) else _shared_start(start, text)

    done = 0
    for gap in sorted(gaps, key=lambda gap: gap.start):
        start = max(moved(gap.start), done)
        end = max(moved(gap.end), start)
        if start > done:
            yield TextSpan(text[done:start], None)
        yield TextSpan(text[start:end], _DROPPED[gap.reason])
        done = end
    if text[done:]:
        yield TextSpan(text[done:], None)


def _shared_start(one: Sequence[str], other: Sequence[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def last_reply(trial: Trial) -> StepView | None:
    for number, step in reversed(list(enumerate(trial.steps, 1))):
        if step.role == "assistant" and step.text.strip() and not (step.service or step.internal):
            return StepView(number, step)
    return None


def arguments(call: ToolCall) -> str:
    if call.malformed is not None:
        return call.malformed
    return json.dumps(call.arguments, ensure_ascii=False, indent=2)


def is_long(text: str) -> bool:
    """Whether it takes so many lines that a page shows only its start."""
    return sum(len(line) // 90 + 1 for line in text.split("\n") if line) > _MOST_LINES


def log_parts(text: str) -> list[tuple[str, bool]]:
    """The whole text in pieces, each with whether it is a Python traceback."""
    return [(part, bool(n % 2)) for n, part in enumerate(_TRACEBACK.split(text)) if part]


def has_traceback(text: str) -> bool:
    return bool(_TRACEBACK.search(text))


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


class DiffRow(NamedTuple):
    """One difference between the expected and the actual end state, as text."""

    table: str
    row: str
    column: str
    expected: str
    actual: str


def diff_rows(diffs: Sequence[Diff]) -> list[DiffRow]:
    """A row for each difference, or for each place that differs inside its JSON."""
    rows = []
    for diff in diffs:
        sides, label = (diff.expected, diff.actual), show_row(diff.row) or "new row"
        if diff.table == SCHEMA:
            name = f"{diff.row['kind']} {diff.row['name']}"
            rows.append(DiffRow(SCHEMA, name, "", *(side or "none" for side in sides)))
        elif diff.column is None:
            rows.append(DiffRow(diff.table, label, "", *map(_whole_row, sides)))
        rows += [DiffRow(diff.table, label, *place) for place in diff.places]
    return rows


def diffs_with_steps(diffs: Sequence[Diff], steps: Sequence[Step]) -> list[tuple[DiffRow, str]]:
    """Each of `diff_rows`, with the step that wrote it, if one did."""
    return [(row, _written_at(steps, d, row.column)) for d in diffs for row in diff_rows([d])]


def _written_at(steps: Sequence[Step], diff: Diff, path: str) -> str:
    """The last step that wrote this place of a difference, as in "step 7". Empty if none did."""

    def wrote(change: Change) -> bool:
        if change.table != diff.table or not diff.row.items() <= change.key.items():
            return False
        if diff.column is None:
            return (change.after is None) == (diff.actual is None)
        if change.operation != "update":
            return True
        places = (sorted([path, move.path], key=len) for move in change.moves)
        return any(f"{inner}.".startswith((f"{outer}.", f"{outer}[")) for outer, inner in places)

    for number, step in reversed(list(enumerate(steps, 1))) if diff.row else ():
        if any(map(wrote, step.all_changes)):
            return f"step {number}" + ", by the user" * (not any(map(wrote, step.changes)))
    return ""


def _whole_row(side: object) -> str:
    if isinstance(side, dict):
        return show_row(side)
    return "no row" if side is None else show_cell(side)


def failure_label(trial: Trial) -> str:
    """Such as "wrong_value, harmful, silent" or "other: says". Empty unless it failed."""
    kind: str | None = trial.failure_kind
    if kind == "other" and trial.failed_check:
        kind = f"other: {formatting.one_line(trial.failed_check, 40)}"
    return ", ".join(filter(None, [kind, "harmful" * bool(trial.harmful), "silent" * trial.silent]))


def trial_notes(trial: Trial) -> Iterator[str]:
    """What a reader of its verdict should know."""
    if trial.ended in ENDINGS:
        yield f"Cut short: {ENDINGS[trial.ended]}."
    for number, attempt in enumerate(trial.attempts, 1):
        yield f"Attempt {number} was not scored: {attempt.problem or ''}"
    if not trial.calls_observed:
        yield "The agent may have called tools of its own without reporting them."


def trial_spending(trial: Trial) -> list[str]:
    """Its duration, then each role's tokens and cost."""
    took = [] if trial.seconds is None else [formatting.duration(trial.seconds)]
    return took + [
        f"{role} {formatting.tokens(usage)} tokens"
        + (f", {formatting.cost(usage)}" if usage.cost_at_least else "")
        for role, usage in trial.usage.items()
        if usage.tokens_at_least
    ]


def judge_scores(diagnosis: Diagnosis) -> str:
    """Empty unless a judge ranked the suspects."""
    judgement = diagnosis.judgement if diagnosis.method == "judge" else None
    scores = judgement.scores.items() if judgement else ()
    return ", ".join(f"{name.replace('_', ' ')} {score or '?'}/5" for name, score in scores)


def wrong_rows(trial: Trial) -> list[Diff]:
    return [diff for check in trial.checks if check.passed is False for diff in check.diffs]


def has_state(trial: Trial) -> bool:
    """Whether anything is known of its database. Of an imported trial, often nothing is."""
    checked = any(check.name in ("changes", "any_of") or check.diffs for check in trial.checks)
    return checked or bool(trial.changes)
