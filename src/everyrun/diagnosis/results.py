"""The diagnosis of one trial, and failures grouped by cause.

Steps count from 1, and offsets index a step's body.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from enum import StrEnum
from typing import Any, Literal, NamedTuple

from everyrun.diagnosis.proof import Proof
from everyrun.records import BASE, Outcome, TrialKey, Usage
from everyrun.stats.json_fields import json_fields

Level = Literal["ok", "warning", "error"]
Method = Literal["signals", "judge", "fallback"]
"""Who ranked the suspects. "fallback" is the signals, after a judge gave no usable reply."""
DropReason = Literal["boilerplate", "repeat", "low_priority", "masked", "cut"]

NO_CAUSE = "no step stands out"

MAX_SUSPECTS = 3


class Category(StrEnum):
    """AgentRx's kinds of failure."""

    ADHERENCE = "Instruction/Plan Adherence Failure"
    INVENTION = "Invention of New Information"
    INVOCATION = "Invalid Invocation"
    MISREADING = "Misinterpretation of Tool Output"
    MISALIGNMENT = "Intent Plan Misalignment"
    UNDERSPECIFIED = "Underspecified User Intent"
    UNSUPPORTED = "Intent Not Supported"
    GUARDRAILS = "Guardrails Triggered"
    SYSTEM = "System Failure"
    INCONCLUSIVE = "Inconclusive"


def category_named(name: Any) -> Category | None:
    """The category of that name, in any of the spellings in AgentRx's files, or None."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower().replace("/plan", ""))

    return next((c for c in Category if letters(c) == letters(str(name))), None)


@dataclass(frozen=True, slots=True)
class Finding:
    """One thing that a signal noticed."""

    step: int
    signal: str
    category: Category
    weight: float
    """From 0 to 1: how strongly it points at this step as the cause. Not a probability."""
    cause: str
    """In a few words that other trials with the same trouble share."""
    evidence: str
    level: Level = "warning"
    related: tuple[int, ...] = ()
    """Steps that are needed to understand it, such as the result of a call."""


@dataclass(frozen=True, slots=True)
class Suspect:
    """A step at which the trial may have gone wrong."""

    step: int
    category: Category
    evidence: str
    """A signal's account of the step, or the judge's quote, which was found in that step."""
    cause: str
    signal: str
    """The strongest signal at the step, or "judge"."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A step that went wrong, whether or not the trial recovered from it."""

    step: int
    category: Category
    evidence: str
    """As a suspect's."""
    problem: str = ""
    """What went wrong, in a few words."""


@dataclass(frozen=True, slots=True)
class KeptSpan:
    """A range of a step's body that a digest shows."""

    step: int
    start: int
    end: int


@dataclass(frozen=True, slots=True)
class DroppedSpan:
    """A range of a step's body that a digest leaves out, and why."""

    step: int
    start: int
    end: int
    reason: DropReason


@dataclass(frozen=True, slots=True)
class Digest:
    """The text that a judge reads. Each character of the trial is in `kept` or in `dropped`."""

    text: str
    kept: list[KeptSpan]
    dropped: list[DroppedSpan]
    budget: int

    @property
    def kept_characters(self) -> int:
        return sum(span.end - span.start for span in self.kept)

    @property
    def characters(self) -> int:
        """The size of the whole trial."""
        return self.kept_characters + sum(gap.end - gap.start for gap in self.dropped)

    @property
    def cut(self) -> bool:
        """Whether the budget was so small that whole steps had to go."""
        return any(gap.reason == "cut" for gap in self.dropped)

    @property
    def whole(self) -> bool:
        """Whether nothing was dropped to fit the budget."""
        return all(gap.reason in ("masked", "boilerplate") for gap in self.dropped)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"characters": self.characters, "cut": self.cut}


@dataclass(frozen=True, slots=True)
class Judgement:
    """A judge's reply, after its steps and quotes were checked against the digest."""

    model: str
    failed: bool | None = None
    suspects: list[Suspect] = field(default_factory=list)
    category: Category | None = None
    """None unless the judge found that the run failed."""
    root_cause: str = ""
    scores: dict[str, int | None] = field(default_factory=dict)
    """From 1 to 5, by the rubric's names."""
    rejected: list[str] = field(default_factory=list)
    """The claims that the digest did not bear out."""
    problem: str | None = None
    """Why the reply could not be used."""
    usage: Usage = field(default_factory=Usage)
    failures: list[Failure] | None = None
    """None if the judge gave no such list."""


class Prediction(NamedTuple):
    """The part of a diagnosis that is compared between two methods."""

    flagged: bool
    step: int | None
    """Of the top suspect."""
    category: Category


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    """Where one trial went wrong, and the evidence for it."""

    suite: str
    task: str
    variant: str = BASE
    number: int = 0
    outcome: Outcome = "unscored"
    flagged: bool
    """Whether the diagnosis found evidence of a failure."""
    suspects: list[Suspect]
    """Best first, at most three."""
    failures: list[Failure] = field(default_factory=list)
    """Every step that went wrong, in order. A trial that is not flagged may have some."""
    expected_calls: list[str] | None = None
    """Those that the log holds. None if it holds none, or the answers were hidden."""
    marks: list[Level]
    """One for each step, in order."""
    findings: list[Finding]
    method: Method = "signals"
    judgement: Judgement | None = None
    digest: Digest | None = None
    proof: Proof | None = None
    """What forks showed, if --prove has tried this trial. It does not change the suspects."""

    @property
    def key(self) -> TrialKey:
        return TrialKey(self.suite, self.task, self.variant, self.number)

    @property
    def category(self) -> Category:
        return self.suspects[0].category if self.suspects else Category.INCONCLUSIVE

    @property
    def other_failures(self) -> list[Failure]:
        """The failures that are not among the suspects."""
        suspected = {suspect.step for suspect in self.suspects}
        return [failure for failure in self.failures if failure.step not in suspected]

    @property
    def answer(self) -> Prediction:
        return Prediction(
            self.flagged, self.suspects[0].step if self.suspects else None, self.category
        )

    @property
    def root_cause(self) -> str:
        if self.method == "judge" and self.judgement and self.judgement.root_cause:
            return self.judgement.root_cause
        return self.suspects[0].evidence if self.suspects else "No step stands out."

    def to_json(self) -> dict[str, Any]:
        judge = asdict(self.judgement) if self.judgement else None
        derived = {"category": self.category, "root_cause": self.root_cause, "judge": judge}
        return key_json(self.key) | json_fields(self, without=("number", "judgement")) | derived


@dataclass(frozen=True, slots=True)
class Cause:
    """A group of failures whose top suspects have the same cause."""

    title: str
    category: Category
    trials: list[TrialKey]
    example: Diagnosis

    @property
    def count(self) -> int:
        return len(self.trials)

    def to_json(self) -> dict[str, Any]:
        where = {"step": self.example.answer.step, "evidence": self.example.root_cause}
        return {
            "cause": self.title,
            "category": self.category,
            "count": self.count,
            "example": key_json(self.example.key) | where,
            "trials": [key_json(key) for key in self.trials],
        }


def key_json(key: TrialKey) -> dict[str, Any]:
    return {"suite": key.suite, "task": key.task, "variant": key.variant, "trial": key.number}


def group_causes(diagnoses: Iterable[Diagnosis]) -> list[Cause]:
    """Group failures by their top suspect's cause, the commonest first.

    Passed trials are left out, and so are unscored ones that were not flagged.
    """
    groups: defaultdict[str, list[Diagnosis]] = defaultdict(list)
    for diagnosis in diagnoses:
        if diagnosis.outcome == "failed" or (diagnosis.outcome == "unscored" and diagnosis.flagged):
            title = diagnosis.suspects[0].cause if diagnosis.suspects else NO_CAUSE
            groups[title].append(diagnosis)
    causes = []
    for title, members in groups.items():
        # One that has a proof, and then the quickest to read.
        example = min(members, key=lambda each: (each.proof is None, len(each.marks)))
        causes.append(Cause(title, example.category, [member.key for member in members], example))
    return sorted(causes, key=lambda cause: -cause.count)
