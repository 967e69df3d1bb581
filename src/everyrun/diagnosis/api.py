"""`diagnose`, which diagnoses the trials of a run or of some traces, and what it returns."""

import asyncio
import os
import sys
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from everyrun.diagnosis.digest import DEFAULT_BUDGET, make_digest
from everyrun.diagnosis.judge import DiagnosisJudge
from everyrun.diagnosis.labels import match_labels, read_labels
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.offline import diagnose_each
from everyrun.diagnosis.profile import Profile, choose_profile
from everyrun.diagnosis.profiling import ToolStats
from everyrun.diagnosis.proof import Move, Proof, existing_store
from everyrun.diagnosis.proving import ProofProgress, ProofRequest, prove_failures
from everyrun.diagnosis.results import Cause, Diagnosis, group_causes, key_json
from everyrun.diagnosis.scoring import LabelScores, score
from everyrun.diagnosis.sources import Source, open_source
from everyrun.diagnosis.trial_view import TrialView
from everyrun.engine import Result, open_recorded
from everyrun.models import Models
from everyrun.processes import run_sync
from everyrun.records import InputError, Run, Trial, Usage
from everyrun.stats.json_fields import json_fields
from everyrun.store import Store

CHARACTERS_PER_TOKEN = 3
"""Low for English and about right for JSON, so that a budget in tokens is seldom passed."""
_CALLS_AT_ONCE = 4


@dataclass(slots=True)
class FullComparison:
    """How a judge's answers change when it reads whole trials instead of digests."""

    compared: int = 0
    unanswered: int = 0
    """One of the two calls gave no usable answer, as when the whole trial is too large."""
    changed: list[tuple[Diagnosis, Diagnosis]] = field(default_factory=list)
    """From the digest, and from the whole trial."""

    def to_json(self) -> dict[str, Any]:
        changed = [
            key_json(short.key) | {"digest": short.answer._asdict(), "full": full.answer._asdict()}
            for short, full in self.changed
        ]
        return {"compared": self.compared, "unanswered": self.unanswered, "changed": changed}


@dataclass(slots=True, kw_only=True)
class Diagnoses:
    """The diagnoses of a run's trials, with their causes, scores and cost."""

    source: str
    run: Run = field(repr=False)
    profile: str
    budget: int
    model: str | None = None
    trials: Counter[str] = field(default_factory=Counter)
    """All of the source's, by outcome."""
    diagnoses: list[Diagnosis] = field(default_factory=list, repr=False)
    scores: LabelScores | None = None
    full: FullComparison | None = None
    usage: Usage = field(default_factory=Usage)
    """Spent now, by the judge and the forks. Stored replies and forks cost nothing."""
    forks_played: int | None = None
    """Now, for --prove. None without it."""
    unproved: int = 0
    """Trials whose proof was stopped, or that could not be forked."""
    reused: int = 0
    unanswered: int = 0
    """Trials that the judge never answered for. Diagnosing again asks for those alone."""
    seconds: float = 0.0
    skipped: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def causes(self) -> list[Cause]:
        return group_causes(self.diagnoses)

    @property
    def characters(self) -> dict[str, int]:
        digests = [each.digest for each in self.diagnoses if each.digest]
        return {
            "traces": sum(digest.characters for digest in digests),
            "kept": sum(digest.kept_characters for digest in digests),
            "digests": sum(len(digest.text) for digest in digests),
        }

    @property
    def exit_status(self) -> int:
        return 3 if self.skipped or self.unanswered or self.unproved else 0

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return {
            "scripted": self.run.scripted,
            "model_calls": self.usage.calls,
            "characters": self.characters,
            "causes": [cause.to_json() for cause in self.causes],
            **json_fields(self, without=["run"]),
        }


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
    tasks: str | Sequence[str] = (),
    trial: int | None = None,
    prove: bool = False,
    per_cause: int | None = None,
    suite: str | Path | Sequence[str] | None = None,
    agent: Callable[..., Any] | None = None,
    env: Mapping[str, str] | None = None,
    jobs: int | None = None,
    max_time: float | None = None,
    max_cost: float | None = None,
    store: str | Path | None = None,
    on_judged: Callable[[Diagnosis], object] | None = None,
    on_proving: Callable[[ProofProgress], object] | None = None,
) -> Diagnoses:
    """Find where each failed or unscored trial went wrong.

    `source` is a run's id, a file or folder of traces, or a result. With `model`, a judge reads a
    digest of at most `budget` characters, less whatever the patterns in `mask` match. `all` adds
    the trials that passed, and hides every verdict from the detectors. `on_judged` is called
    with each diagnosis as the judge finishes it. `tasks` and `trial` narrow what is diagnosed.

    `prove` forks `per_cause` failures of each cause, by default one. `suite`, `env` and `jobs` are
    as for `fork`, and `agent` is the function that the run was given, if it was given one.
    `on_proving` is called before the first fork, with a progress that is then kept up to date.
    """
    started = time.monotonic()
    if type(budget) is not int or budget < 1:
        raise InputError(f"{budget!r} is not a whole number of characters above 0.", "--budget")
    if max_cost is not None and not max_cost > 0:
        raise InputError(f"{max_cost} is not an amount above 0.", "--max-cost")
    if compare_full and not model:
        raise InputError("it needs --model: the signals read the whole trial.", "--compare-full")
    forking = {"per_cause": per_cause, "suite": suite, "agent": agent, "env": env, "jobs": jobs}
    request = ProofRequest.of(prove, forking | {"max_time": max_time}, max_cost)
    if prove and all:
        raise InputError("it needs the verdicts, which --all hides.", "--prove")
    rules = choose_profile(profile, mask)
    opened = open_source(source, store).only([tasks] if isinstance(tasks, str) else tasks)
    if request:
        request.verify(opened.run)
    result = Diagnoses(source=opened.name, run=opened.run, profile=rules.name, budget=budget)
    result.skipped = opened.skipped
    answers = None
    if labels is not None:
        answers, unused = match_labels(read_labels(labels, opened.trials()), opened.trials())
        result.warnings += [
            f"{len(unused)} of the labels are for no failed or unscored trial, and are left out. "
            f"The first is at {first.where}."
            for first in unused[:1]
        ]
    folder = opened.store.absolute()
    with Store(folder) if model or prove else existing_store(folder) as kept:
        found = diagnose_each(_counting(opened.trials(), rules, result), rules, all, kept)
        by_signals = (pair for pair in found if trial in (None, pair[1].number))
        if model and kept:
            result.full = FullComparison() if compare_full else None
            models = Models(max_cost=max_cost)
            run_sync(_judge_all(by_signals, result, models, model, kept, on_judged))
        else:
            for view, diagnosis in by_signals:
                diagnosis = replace(diagnosis, digest=make_digest(view, diagnosis, budget))
                result.diagnoses.append(_masked(diagnosis, view.masker))
        if trial is not None and not result.diagnoses:
            raise InputError(f"no trial {trial} is failed or unscored.", "--trial")
        if request and kept:
            if not isinstance(source, Result):
                source, _ = open_recorded(os.fspath(source), folder)
            _prove(source, result, kept, request, rules, on_proving)
    result.scores = score(result.diagnoses, answers, all) if answers else None
    result.seconds = round(time.monotonic() - started, 3)
    return result


def _prove(
    source: Result,
    result: Diagnoses,
    store: Store,
    request: ProofRequest,
    profile: Profile,
    on_start: Callable[[ProofProgress], object] | None,
) -> None:
    progress = ProofProgress(spent=result.usage)
    proofs = run_sync(prove_failures(source, result.diagnoses, store, request, progress, on_start))
    for key, proof in proofs.items():
        trial = source.trial(f"{key.suite}/{key.task}", key.number, key.variant)
        proofs[key] = _masked_proof(proof, TrialView(trial, profile).masker)
    result.diagnoses = [
        replace(each, proof=proofs.get(each.key, each.proof)) for each in result.diagnoses
    ]
    result.usage, result.forks_played = progress.spent, progress.played
    result.unproved = sum(not proof.is_finished for proof in proofs.values())


def _masked_proof(proof: Proof, masker: Masker) -> Proof:
    def masked(move: Move) -> Move:
        return replace(move, body=masker.apply(move.body))

    failing = proof.failing and masked(proof.failing)
    return replace(proof, failing=failing, passing=[*map(masked, proof.passing)])


def _masked(diagnosis: Diagnosis, masker: Masker) -> Diagnosis:
    """The diagnosis with its evidence masked, since quotes end up in tickets and CI logs."""
    return replace(
        diagnosis,
        suspects=[replace(s, evidence=masker.apply(s.evidence)) for s in diagnosis.suspects],
        expected_calls=diagnosis.expected_calls and [*map(masker.apply, diagnosis.expected_calls)],
        failures=[replace(f, evidence=masker.apply(f.evidence)) for f in diagnosis.failures],
        findings=[replace(f, evidence=masker.apply(f.evidence)) for f in diagnosis.findings],
        proof=diagnosis.proof and _masked_proof(diagnosis.proof, masker),
    )


def _counting(trials: Iterable[Trial], profile: Profile, result: Diagnoses) -> Iterator[Trial]:
    """Yield the trials, count them in `result`, and warn at the end if the profile does not fit.

    Passed trials count too, as they did for the profile: failed ones alone have more errors.
    """
    stats = ToolStats()
    for trial in trials:
        result.trials[trial.outcome] += 1
        if profile.tools is not None or profile.error_rate is not None:
            stats.add(TrialView(trial, profile))
        yield trial
    result.warnings += stats.warnings(profile)


async def _judge_all(
    by_signals: Iterator[tuple[TrialView, Diagnosis]],
    result: Diagnoses,
    models: Models,
    name: str,
    store: Store,
    on_judged: Callable[[Diagnosis], object] | None,
) -> None:
    done: dict[int, Diagnosis] = {}
    pending = enumerate(by_signals)

    async def work(judge: DiagnosisJudge) -> None:
        for index, (view, diagnosis) in pending:
            judged = await judge.diagnose(view, diagnosis, result.budget)
            done[index] = _masked(judged, view.masker)
            if result.full:
                await _compare_with_full(judge, view, diagnosis, done[index], result.full)
            if on_judged:
                on_judged(done[index])

    async with models:
        model = models.get(name)
        judge = DiagnosisJudge(model, store)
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


async def _compare_with_full(
    judge: DiagnosisJudge,
    view: TrialView,
    signals: Diagnosis,
    short: Diagnosis,
    report: FullComparison,
) -> None:
    if short.digest is None or short.digest.whole:
        return
    judged = await judge.read(view, signals, sys.maxsize, shrink=False)
    full = judged.applied_to(signals)
    if not (short.method == full.method == "judge" and judged.digest.whole):
        report.unanswered += 1
        return
    report.compared += 1
    if full.answer != short.answer:
        report.changed.append((short, full))
