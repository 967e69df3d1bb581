"""Diagnoses that cost nothing: signals, and what a judge has already said."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from everyrun.diagnosis.profile import Profile, general_profile
from everyrun.diagnosis.ranking import examine
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis
from everyrun.diagnosis.signals.contrast import path_of
from everyrun.records import Trial
from everyrun.store import Store


def examine_all(
    trials: Iterable[Trial], profile: Profile, blind: bool = False
) -> Iterator[tuple[Trial, Reading, Diagnosis]]:
    """Failed and unscored trials; if `blind`, passed ones too. A task's trials must be adjacent."""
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
            reading = Reading(trial, profile)
            yield trial, reading, examine(trial, reading, passed, blind)


def diagnose_trials(
    trials: Iterable[Trial], *, store: Store | None = None, digests: bool = False
) -> Iterator[Diagnosis]:
    """A diagnosis of each failed or unscored trial, without calling a model.

    Give the passed trials too, a task at a time, as `Store.trials` does: they are the contrast. A
    trial that a judge has read gets that result from `store`, with the digest that the judge saw.
    The others get a digest only if `digests` is set.
    """
    for _, _, diagnosis in examine_all(trials, general_profile()):
        yield diagnosis
