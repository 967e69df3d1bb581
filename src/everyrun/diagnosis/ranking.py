"""From findings to a diagnosis: which steps to suspect, and whether to flag the trial."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from math import prod

from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis, Finding, Level, Suspect
from everyrun.diagnosis.signals import SIGNALS
from everyrun.diagnosis.signals.contrast import Path, contrast
from everyrun.records import Trial

MAX_SUSPECTS = 3
_FLAG_AT = 0.5
_ECHO = 0.8
"""A signal that fires again is mostly a consequence of its first time, so it counts for less."""


def examine(trial: Trial, reading: Reading, passed: Sequence[Path], blind: bool) -> Diagnosis:
    """A diagnosis from signals alone. A `blind` one uses nothing that follows from the verdict."""
    findings = [finding for signal in SIGNALS for finding in signal(reading)]
    if not blind:
        findings += contrast(reading, passed)
    findings.sort(key=lambda finding: finding.step)
    return Diagnosis(
        suite=trial.suite,
        task=trial.task,
        variant=trial.variant,
        number=trial.number,
        outcome=trial.outcome,
        flagged=_combined(findings) >= _FLAG_AT,
        suspects=_suspects(findings),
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
    by_step: defaultdict[int, list[Finding]] = defaultdict(list)
    first: dict[str, int] = {}
    for finding in findings:
        by_step[finding.step].append(finding)
        first.setdefault(finding.signal, finding.step)

    def score(step: int) -> float:
        is_first = any(first[finding.signal] == step for finding in by_step[step])
        return _combined(by_step[step]) * (1 if is_first else _ECHO)

    ranked = sorted(by_step, key=score, reverse=True)[:MAX_SUSPECTS]
    best = (max(by_step[step], key=lambda finding: finding.weight) for step in ranked)
    return [Suspect(f.step, f.category, f.evidence, f.cause, f.signal) for f in best]


def _marks(reading: Reading, findings: Sequence[Finding]) -> list[Level]:
    marks: list[Level] = ["ok"] * len(reading.steps)
    for finding in findings:
        if marks[finding.step - 1] != "error" and finding.level != "ok":
            marks[finding.step - 1] = finding.level
        for number in finding.related if finding.level == "error" else ():
            if reading.step(number).role == "tool" and reading.is_error(number):
                marks[number - 1] = "error"
    return marks
