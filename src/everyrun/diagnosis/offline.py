"""Diagnoses trials with no model: runs the signals, and ranks the steps that they point to."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import groupby
from math import prod

from everyrun.diagnosis.digest import DEFAULT_BUDGET, make_digest
from everyrun.diagnosis.judge import last_judged
from everyrun.diagnosis.profile import Profile, general_profile
from everyrun.diagnosis.proof import stored_proof
from everyrun.diagnosis.results import MAX_SUSPECTS, Diagnosis, Failure, Finding, Level, Suspect
from everyrun.diagnosis.signals import SIGNALS
from everyrun.diagnosis.signals.contrast import TrialCalls, calls_of, contrast
from everyrun.diagnosis.signals.conversation import fallback_guesses
from everyrun.diagnosis.signals.expected import expected
from everyrun.diagnosis.signals.state import PROOF, state
from everyrun.diagnosis.trial_view import TrialView
from everyrun.records import Trial
from everyrun.store import Store

_FLAG_AT = 0.5
_SERIOUS = 0.3
_LATER_DISCOUNT = 0.65
"""A step's score is multiplied by this for each kind of serious finding before it."""


def diagnose_each(
    trials: Iterable[Trial], profile: Profile, blind: bool = False, store: Store | None = None
) -> Iterator[tuple[TrialView, Diagnosis]]:
    """Diagnose the failed and unscored trials by signals. A task's trials must be adjacent.

    With `blind`, passed trials are included, and nothing that follows from a verdict is used.
    Otherwise a trial gets the proof that `store` has of it.
    """
    wanted = ("failed", "unscored", "passed") if blind else ("failed", "unscored")
    for _, group in groupby(trials, key=lambda trial: trial.key[:3]):
        siblings = list(group)
        chosen = [trial for trial in siblings if trial.outcome in wanted]
        passed = [
            calls_of(trial.number, TrialView(trial, profile))
            for trial in siblings
            if trial.outcome == "passed" and chosen and not blind
        ]
        for trial in chosen:
            view = TrialView(trial, profile, blind)
            proof = stored_proof(store, trial) if store and not blind else None
            yield view, replace(_diagnose_by_signals(trial, view, passed), proof=proof)


def diagnose_trials(
    trials: Iterable[Trial], *, store: Store | None = None, digests: bool = False
) -> Iterator[Diagnosis]:
    """A diagnosis of each failed or unscored trial, without calling a model.

    Give the passed trials too, a task at a time, as `Store.trials` does: they are the contrast. A
    trial that a judge has read gets that result from `store`, with the digest that the judge saw.
    The others get a digest only if `digests` is set. A stored proof is added too.
    """
    for view, diagnosis in diagnose_each(trials, general_profile(), store=store):
        if store and (judged := last_judged(store, view, diagnosis)):
            yield judged.applied_to(diagnosis)
        elif digests:
            yield replace(diagnosis, digest=make_digest(view, diagnosis, DEFAULT_BUDGET))
        else:
            yield diagnosis


def _diagnose_by_signals(trial: Trial, view: TrialView, passed: Sequence[TrialCalls]) -> Diagnosis:
    """A diagnosis from signals alone."""
    findings = [finding for signal in SIGNALS for finding in signal(view)]
    compared = [*expected(view)] or contrast(view, passed)
    findings += [*state(trial, view), *compared]
    findings.sort(key=lambda finding: finding.step)
    marked = {finding.step for finding in findings}
    guesses = [guess for guess in fallback_guesses(view) if guess.step not in marked]
    return Diagnosis(
        suite=trial.suite,
        task=trial.task,
        variant=trial.variant,
        number=trial.number,
        outcome=trial.outcome,
        flagged=_combined(findings) >= _FLAG_AT,
        suspects=_suspects([*findings, *guesses]),
        failures=_failures(findings),
        expected_calls=None if view.expected_calls is None else [*map(str, view.expected_calls)],
        marks=_marks(view, findings),
        findings=findings,
    )


def _combined(findings: Iterable[Finding]) -> float:
    """The joint weight of the findings, as of independent evidence. Each signal counts once."""
    strongest: dict[str, float] = {}
    for finding in findings:
        strongest[finding.signal] = max(finding.weight, strongest.get(finding.signal, 0))
    return 1 - prod(1 - weight for weight in strongest.values())


def _suspects(findings: Sequence[Finding]) -> list[Suspect]:
    """The top steps: first those that a check establishes, then those the transcript suggests."""
    by_step: defaultdict[int, list[Finding]] = defaultdict(list)
    for finding in findings:
        by_step[finding.step].append(finding)
    scores: dict[int, tuple[float, float]] = {}
    earlier: set[str] = set()
    for step, here in sorted(by_step.items()):
        proof = max((f.weight for f in here if f.signal == "state" or f.weight >= PROOF), default=0)
        scores[step] = proof, _combined(here) * _LATER_DISCOUNT ** len(earlier)
        earlier |= {finding.signal for finding in here if finding.weight >= _SERIOUS}
    ranked = sorted(scores, key=scores.__getitem__, reverse=True)[:MAX_SUSPECTS]
    best = (max(by_step[step], key=lambda finding: finding.weight) for step in ranked)
    return [Suspect(f.step, f.category, f.evidence, f.cause, f.signal) for f in best]


def _failures(findings: Sequence[Finding]) -> list[Failure]:
    """The strongest finding at each step that has an error or a serious finding."""
    serious = (f for f in findings if f.level == "error" or f.weight >= _SERIOUS)
    strongest = {f.step: f for f in sorted(serious, key=lambda f: (f.step, f.weight))}
    return [Failure(f.step, f.category, f.evidence, f.cause) for f in strongest.values()]


def _marks(view: TrialView, findings: Sequence[Finding]) -> list[Level]:
    marks: list[Level] = ["ok"] * len(view.steps)
    for finding in findings:
        if marks[finding.step - 1] != "error":
            marks[finding.step - 1] = finding.level
        for number in finding.related if finding.level == "error" else ():
            if view.step(number).role == "tool" and view.is_error(number):
                marks[number - 1] = "error"
    return marks
