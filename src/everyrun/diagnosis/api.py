"""`diagnose`: from a run or some traces to a diagnosis of each trial, and their causes."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from everyrun.diagnosis.diagnoses import Diagnoses, FullComparison
from everyrun.diagnosis.digest import DEFAULT_BUDGET, make_digest
from everyrun.diagnosis.fit import Fit
from everyrun.diagnosis.judge import Judge
from everyrun.diagnosis.labels import Label, match_labels, read_labels
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.offline import examine_all
from everyrun.diagnosis.profile import Profile, choose_profile
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis
from everyrun.diagnosis.scoring import score
from everyrun.diagnosis.sources import Opened, Source, open_source
from everyrun.hosting import run_sync
from everyrun.models import Models
from everyrun.records import InputError, Trial, TrialKey
from everyrun.store import Store

CHARACTERS_PER_TOKEN = 3
"""Low for English and about right for JSON, so that a budget in tokens is seldom passed."""
_CALLS_AT_ONCE = 4

Examined = Iterator[tuple[Reading, Diagnosis]]


def diagnose(
    source: Source = "latest",
    *,
    model: str | None = None,
    profile: str | Path | None = None,
    budget: int = DEFAULT_BUDGET,
    all: bool = False,
    labels: str | Path | None = None,
    mask: Sequence[str] = (),
    compare_full: bool = False,
    max_cost: float | None = None,
    store: str | Path | None = None,
    on_judged: Callable[[Diagnosis], object] | None = None,
) -> Diagnoses:
    """Find where each failed or unscored trial went wrong.

    `source` is a run's id, a file or folder of traces, or a result. With `model`, a judge reads a
    digest of at most `budget` characters, less whatever the patterns in `mask` match. `all` adds
    the trials that passed, and hides every verdict from the detectors. `on_judged` is called
    with each diagnosis as the judge finishes it.
    """
    started = time.monotonic()
    if type(budget) is not int or budget < 1:
        raise InputError(f"{budget!r} is not a whole number of characters above 0.", "--budget")
    if max_cost is not None and not max_cost > 0:
        raise InputError(f"{max_cost} is not an amount above 0.", "--max-cost")
    if compare_full and not model:
        raise InputError("it needs --model: the signals read the whole trial.", "--compare-full")
    rules = choose_profile(profile, mask)
    opened = open_source(source, store)
    result = Diagnoses(
        source=opened.name,
        run=opened.run,
        profile=rules.name,
        budget=budget,
        skipped=opened.skipped,
    )
    answers = _labels(labels, opened, result.warnings) if labels is not None else None
    examined = examine_all(_surveyed(opened.trials(), rules, result), rules, blind=all)
    masker = Masker(rules.mask)
    if model:
        result.full = FullComparison() if compare_full else None
        with Store(opened.store) as kept:
            models = Models(max_cost=max_cost)
            run_sync(_judge_all(examined, result, models, model, kept, masker, on_judged))
    else:
        for reading, diagnosis in examined:
            digest = make_digest(reading, diagnosis, masker, budget)
            diagnosis = replace(diagnosis, digest=digest)
            result.diagnoses.append(_masked(diagnosis, masker.including(reading.credentials)))
    result.scores = score(result.diagnoses, answers, all) if answers else None
    result.seconds = round(time.monotonic() - started, 3)
    return result


def _masked(diagnosis: Diagnosis, masker: Masker) -> Diagnosis:
    """Evidence quotes the trial, and tends to end up in tickets and CI logs."""
    return replace(
        diagnosis,
        suspects=[replace(s, evidence=masker.apply(s.evidence)) for s in diagnosis.suspects],
        findings=[replace(f, evidence=masker.apply(f.evidence)) for f in diagnosis.findings],
    )


def _labels(name: str | Path, opened: Opened, warnings: list[str]) -> dict[TrialKey, Label]:
    matched, unused = match_labels(read_labels(name, opened.trials()), opened.trials())
    if unused:
        warnings.append(
            f"{len(unused)} of the labels are for no failed or unscored trial, and are left out. "
            f"The first is at {unused[0].where}."
        )
    return matched


def _surveyed(trials: Iterable[Trial], profile: Profile, result: Diagnoses) -> Iterator[Trial]:
    """Fit is judged on every trial, as the profile was made: failed ones alone have more errors."""
    fit = Fit()
    for trial in trials:
        result.trials[trial.outcome] += 1
        if profile.tools is not None or profile.error_rate is not None:
            fit.add(Reading(trial, profile))
        yield trial
    result.warnings += fit.warnings(profile)


async def _judge_all(
    examined: Examined,
    result: Diagnoses,
    models: Models,
    name: str,
    store: Store,
    masker: Masker,
    on_judged: Callable[[Diagnosis], object] | None,
) -> None:
    done: dict[int, Diagnosis] = {}
    pending = enumerate(examined)

    async def work(judge: Judge) -> None:
        for index, (reading, diagnosis) in pending:
            judged = await judge.diagnose(reading, diagnosis, result.budget)
            done[index] = _masked(judged, masker.including(reading.credentials))
            if result.full:
                await _compare(judge, reading, diagnosis, done[index], result.full)
            if on_judged:
                on_judged(done[index])

    async with models:
        model = models.get(name)
        judge = Judge(model, store, masker)
        workers = [asyncio.create_task(work(judge)) for _ in range(_CALLS_AT_ONCE)]
        try:
            await asyncio.gather(*workers)
        finally:
            for worker in workers:
                worker.cancel()
            await asyncio.wait(workers)
    result.model, result.diagnoses = model.name, [done[index] for index in sorted(done)]
    result.usage, result.reused, result.unanswered = judge.spent, judge.reused, judge.unanswered
    result.warnings += models.warnings


async def _compare(
    judge: Judge, reading: Reading, signals: Diagnosis, short: Diagnosis, report: FullComparison
) -> None:
    if short.digest is None or short.digest.whole:
        return
    judged = await judge.read(reading, signals, sys.maxsize, shrink=False)
    full = judged.applied_to(signals)
    if not (short.method == full.method == "judge" and judged.digest.whole):
        report.unanswered += 1
        return
    report.compared += 1
    if full.answer != short.answer:
        report.changed.append((short, full))
