"""Diagnoses that cost nothing: signals, and what a judge has already said."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import groupby

from everyrun.diagnosis.digest import DEFAULT_BUDGET, make_digest
from everyrun.diagnosis.judge import last_judged
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.profile import Profile, general_profile
from everyrun.diagnosis.ranking import examine
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis
from everyrun.diagnosis.signals.contrast import path_of
from everyrun.records import Trial
from everyrun.store import Store


def examine_all(
    trials: Iterable[Trial], profile: Profile, blind: bool = False
) -> Iterator[tuple[Reading, Diagnosis]]:
    """Failed and unscored trials, from a stream in which each task's trials are adjacent.

    If `blind`, passed ones too, and nothing that follows from a verdict is used.
    """
    wanted = ("failed", "unscored", "passed") if blind else ("failed", "unscored")
    for _, group in groupby(trials, key=lambda trial: trial.key[:3]):
        siblings = list(group)
        chosen = [trial for trial in siblings if trial.outcome in wanted]
        passed = [
            path_of(trial.number, Reading(trial, profile))
            for trial in siblings
            if trial.outcome == "passed" and chosen and not blind
        ]
        for trial in chosen:
            reading = Reading(trial, profile, blind)
            yield reading, examine(trial, reading, passed)


def diagnose_trials(
    trials: Iterable[Trial], *, store: Store | None = None, digests: bool = False
) -> Iterator[Diagnosis]:
    """A diagnosis of each failed or unscored trial, without calling a model.

    Give the passed trials too, a task at a time, as `Store.trials` does: they are the contrast. A
    trial that a judge has read gets that result from `store`, with the digest that the judge saw.
    The others get a digest only if `digests` is set.
    """
    masker = Masker()
    for reading, diagnosis in examine_all(trials, general_profile()):
        if store and (judged := last_judged(store, reading, diagnosis)):
            yield judged.applied_to(diagnosis)
        elif digests:
            yield replace(diagnosis, digest=make_digest(reading, diagnosis, masker, DEFAULT_BUDGET))
        else:
            yield diagnosis
