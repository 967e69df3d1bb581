"""From findings to a diagnosis: which steps to suspect, and whether to flag the trial."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod

from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis, Finding, Level, Suspect
from everyrun.diagnosis.signals import SIGNALS
from everyrun.diagnosis.signals.contrast import Path, contrast
from everyrun.diagnosis.signals.endings import last_resort
from everyrun.diagnosis.signals.state import PROOF, state
from everyrun.records import Trial

MAX_SUSPECTS = 3
_FLAG_AT = 0.5
_SERIOUS = 0.3
_ECHO = 0.65
"""Trouble breeds trouble, so a step counts for this much less with each kind that came before."""


def examine(trial: Trial, reading: Reading, passed: Sequence[Path]) -> Diagnosis:
    """A diagnosis from signals alone."""
    findings = [finding for signal in SIGNALS for finding in signal(reading)]
    findings += [*state(trial, reading), *contrast(reading, passed)]
    findings.sort(key=lambda finding: finding.step)
    marked = {finding.step for finding in findings}
    guesses = [guess for guess in last_resort(reading) if guess.step not in marked]
    return Diagnosis(
        suite=trial.suite,
        task=trial.task,
        variant=trial.variant,
        number=trial.number,
        outcome=trial.outcome,
        flagged=_combined(findings) >= _FLAG_AT,
        suspects=_suspects([*findings, *guesses]),
        marks=_marks(reading, findings),
        findings=findings,
    )


def _combined(findings: Iterable[Finding]) -> float:
    """Different signals add up as independent evidence does. One signal counts once."""
    strongest: dict[str, float] = {}
    for finding in findings:
        strongest[finding.signal] = max(finding.weight, strongest.get(finding.signal, 0))
    return 1 - prod(1 - weight for weight in strongest.values())


def _suspects(findings: Sequence[Finding]) -> list[Suspect]:
    """What the checks establish comes first, and then what the transcript suggests."""
    by_step: defaultdict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_step[finding.step].append(finding)
    scores: dict[int, tuple[float, float]] = {}
    earlier: set[str] = set()
    for step, here in sorted(by_step.items()):
        proof = max((f.weight for f in here if f.signal == "state" or f.weight >= PROOF), default=0)
        scores[step] = proof, _combined(here) * _ECHO ** len(earlier)
        earlier |= {finding.signal for finding in here if finding.weight >= _SERIOUS}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_SUSPECTS]
    best = (max(by_step[step], key=lambda finding: finding.weight) for step in ranked)
    return [Suspect(f.step, f.category, f.evidence, f.cause, f.signal) for f in best]


def _marks(reading: Reading, findings: Sequence[Finding]) -> list[Level]:
    marks: list[Level] = ["ok"] * len(reading.steps)
    for finding in findings:
        if marks[finding.step - 1] != "error":
            marks[finding.step - 1] = finding.level
        for number in finding.related if finding.level == "error" else ():
            if reading.step(number).role == "tool" and reading.is_error(number):
                marks[number - 1] = "error"
    return marks
