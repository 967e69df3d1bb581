"""Scores diagnoses against labels. Each question has its own denominator and trivial baselines."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from everyrun.diagnosis.digest import MIN_STEP_CHARACTERS
from everyrun.diagnosis.labels import FailureLabel
from everyrun.diagnosis.results import Diagnosis, Digest, DroppedSpan, KeptSpan
from everyrun.records import TrialKey
from everyrun.stats import Figure, clustered_proportion, proportion

_NEAR = 3


@dataclass(frozen=True, slots=True)
class Rate:
    """A count out of a total, beside its baselines."""

    count: int
    total: int
    baselines: dict[str, float] = field(default_factory=dict)
    """What trivial methods score on the same trials."""
    by_run: Sequence[tuple[int, int]] = ()
    """The count and the total of each run, where one run has several items."""

    @property
    def figure(self) -> Figure:
        if self.by_run:
            return clustered_proportion(self.by_run)
        return proportion(self.count, self.total)

    def to_json(self) -> dict[str, Any]:
        return {"count": self.count, **self.figure.to_json(), "baselines": self.baselines}


@dataclass(frozen=True, slots=True)
class LabelScores:
    """How well a run's diagnoses agree with its labels."""

    rates: dict[str, Rate]
    guesses: int
    """The steps that were named to hit `regions`: every failure and suspect."""
    blind: bool
    """Whether the verdicts were hidden. If not, detection is no test."""

    def to_json(self) -> dict[str, Any]:
        rates = {name: rate.to_json() for name, rate in self.rates.items()}
        return rates | {"guesses": self.guesses, "blind": self.blind}


class _LabelledDiagnosis(NamedTuple):
    """A diagnosis and the label of its trial."""

    diagnosis: Diagnosis
    label: FailureLabel

    @property
    def length(self) -> int:
        return len(self.diagnosis.marks)

    @property
    def guesses(self) -> set[int]:
        return {s.step for s in self.diagnosis.suspects} | {f.step for f in self.diagnosis.failures}


def score(
    diagnoses: Sequence[Diagnosis], labels: Mapping[TrialKey, FailureLabel], blind: bool
) -> LabelScores:
    """Score the diagnoses. A trial counts as failed if its verdict says so or it has a label."""
    cases = [_LabelledDiagnosis(each, labels[each.key]) for each in diagnoses if each.key in labels]
    failed = [each for each in diagnoses if each.outcome == "failed" or each.key in labels]
    passed = [each for each in diagnoses if each.outcome == "passed"]
    detected = [case for case in cases if case.diagnosis.flagged]
    rates = {
        "detection": _flagged(failed),
        "false_alarms": _flagged(passed),
        "root_cause_exact": _root_cause(cases, 0),
        "root_cause_within_1": _root_cause(cases, 1),
        "root_cause_within_3": _root_cause(cases, _NEAR),
        "regions": _regions(detected, _NEAR),
        "regions_exact": _regions(detected, 0),
        "category": _category([case for case in cases if case.label.category]),
        "evidence_kept": _evidence(cases),
    }
    return LabelScores(rates, sum(len(case.guesses) for case in detected), blind)


def _rate(hits: Iterable[bool], **baselines: float) -> Rate:
    """`baselines` are counts, or expected counts, over the same items."""
    counted = Counter(hits)
    total = counted.total()
    return Rate(counted[True], total, {name: n / total for name, n in baselines.items() if total})


def _flagged(diagnoses: Sequence[Diagnosis]) -> Rate:
    return _rate((each.flagged for each in diagnoses), flag_all=len(diagnoses), flag_none=0)


def _root_cause(cases: Sequence[_LabelledDiagnosis], within: int) -> Rate:
    """How often the top suspect, flagged or not, is within so many steps of the root cause.

    The baseline of the best fixed step is chosen with hindsight.
    """

    def near(case: _LabelledDiagnosis) -> range:
        root = case.label.root
        return range(max(1, root - within), min(case.length, root + within) + 1)

    steps = range(1, max((case.length for case in cases), default=0) + 1)
    fixed = (sum(min(step, case.length) in near(case) for case in cases) for step in steps)
    return _rate(
        (any(top.step in near(case) for top in case.diagnosis.suspects[:1]) for case in cases),
        random_step=sum(len(near(case)) / case.length for case in cases),
        best_fixed_step=max(fixed, default=0),
        last_step=sum(case.length in near(case) for case in cases),
    )


def _regions(detected: Sequence[_LabelledDiagnosis], within: int) -> Rate:
    """How many labelled failures, root cause or not, are within so many steps of any guess."""

    def found(label: FailureLabel, guesses: Collection[int]) -> list[bool]:
        return [any(abs(guess - step) <= within for guess in guesses) for step in label.steps]

    hits: list[bool] = []
    by_run, spread = [], 0
    for case in detected:
        guesses = case.guesses
        even = [round(case.length * (i + 0.5) / len(guesses)) for i in range(len(guesses))]
        own = found(case.label, guesses)
        spread += sum(found(case.label, even))
        hits += own
        by_run.append((sum(own), len(own)))
    return replace(_rate(hits, evenly_spaced=spread), by_run=by_run)


def _category(cases: Sequence[_LabelledDiagnosis]) -> Rate:
    commonest = max(Counter(case.label.category for case in cases).values(), default=0)
    hits = (case.diagnosis.category == case.label.category for case in cases)
    return _rate(hits, commonest_category=commonest)


def _evidence(cases: Sequence[_LabelledDiagnosis]) -> Rate:
    """Whether the root cause's step keeps 200 characters, or all of itself."""
    pairs = [(digest, case.label.root) for case in cases if (digest := case.diagnosis.digest)]
    return _rate(
        (
            _kept(digest, step) >= min(MIN_STEP_CHARACTERS, _size(digest, step, step))
            for digest, step in pairs
        ),
        cut_the_middle=sum(_survives_a_middle_cut(digest, step) for digest, step in pairs),
    )


def _kept(digest: Digest, step: int) -> int:
    return sum(span.end - span.start for span in digest.kept if span.step == step)


def _size(digest: Digest, first: int, last: int) -> int:
    spans: list[KeptSpan | DroppedSpan] = [*digest.kept, *digest.dropped]
    return sum(span.end - span.start for span in spans if first <= span.step <= last)


def _survives_a_middle_cut(digest: Digest, step: int) -> bool:
    start, end = _size(digest, 1, step - 1), _size(digest, 1, step)
    cut_from, cut_to = digest.budget // 2, digest.characters - digest.budget // 2
    lost = max(0, min(end, cut_to) - max(start, cut_from))
    return end - start - lost >= min(MIN_STEP_CHARACTERS, end - start)
