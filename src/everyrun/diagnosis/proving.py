"""`diagnose --prove`: plays the forks that the search asks for, and makes a proof of them."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from everyrun.agents import name_of
from everyrun.diagnosis.bisection import USUAL_FORKS, Bisection, PassCount, Split
from everyrun.diagnosis.proof import Move, Proof, ProofPoint, ProofResult, save_proof
from everyrun.diagnosis.results import Diagnosis, group_causes
from everyrun.engine import ForkBatch, Forks, Result, open_forks
from everyrun.engine.recordings import NO_LIMITS, is_log
from everyrun.processes import TimeLimit
from everyrun.records import InputError, Refused, Run, StopRun, Trial, TrialKey, Usage
from everyrun.store import Store

_MOVES_KEPT = 5
_TRIES = 3
"""At a fork that errors. Leaving it out instead could bias a count."""


@dataclass(slots=True)
class ProofProgress:
    """What the proofs are likely to take, and how far they have got."""

    trials: int = 0
    likely_forks: int = 0
    """For the trials that have no finished proof yet."""
    likely_usage: Usage = field(default_factory=Usage)
    """Of those forks, if each takes as much as its whole trial did."""
    done: int = 0
    played: int = 0
    """Forks that the store did not have."""
    spent: Usage = field(default_factory=Usage)
    """Since the command began, so that a judge and the forks share --max-cost."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ProofRequest:
    """Which failures to prove, and how to play their forks."""

    per_cause: int
    suites: Sequence[str]
    given: Mapping[str, Any]
    """As `open_forks` takes it."""
    max_time: float | None

    @classmethod
    def of(
        cls, prove: bool, options: Mapping[str, Any], max_cost: float | None
    ) -> "ProofRequest | None":
        """From those keywords of `diagnose` that only `prove` uses. Raises InputError."""
        given = {name: value for name, value in options.items() if value is not None}
        for name, value in given.items():
            flag = f"--{name.replace('_', '-')}"
            if not prove:
                raise InputError("it needs --prove.", flag)
            if name in ("per_cause", "max_time") and not value > 0:
                raise InputError(f"{value} is not above 0.", flag)
        if not prove:
            return None
        suite = given.pop("suite", ())
        given["env"] = [f"{name}={text}" for name, text in given.get("env", {}).items()]
        return cls(
            per_cause=given.pop("per_cause", 1),
            suites=[str(suite)] if isinstance(suite, str | Path) else suite,
            max_time=given.pop("max_time", None),
            given=given | {"max_cost": max_cost},
        )

    def verify(self, run: Run) -> None:
        """Raise InputError if forks of the run would not be those of its own agent."""
        if is_log(run) or run.options.limits == NO_LIMITS:
            raise InputError(
                "a log's agent cannot be played again. Run that agent with `everyrun run`, or try "
                "another model from one of its steps with `everyrun fork --model`.",
                "--prove",
            )
        agent = self.given.get("agent")
        if agent and (name_of(agent) if callable(agent) else agent) != run.options.agent:
            own = run.options.agent or run.options.model
            raise InputError(f"a proof needs the run's own agent, which is {own}.", "agent")


async def prove_failures(
    source: Result,
    diagnoses: Sequence[Diagnosis],
    store: Store,
    request: ProofRequest,
    progress: ProofProgress,
    on_start: Callable[[ProofProgress], object] | None,
) -> dict[TrialKey, Proof]:
    """Prove each cause's example and its next trials, the commonest cause first, and store that."""
    failed = {each.key: each for each in diagnoses if each.outcome == "failed"}
    keys = [
        key
        for cause in group_causes(failed.values())
        for key in [*dict.fromkeys([cause.example.key, *cause.trials])][: request.per_cause]
    ]
    if not keys:
        return {}
    trials = [source.trial(f"{key.suite}/{key.task}", key.number, key.variant) for key in keys]
    proofs = {}
    async with open_forks(
        source, store, trials, suites=request.suites, given=request.given
    ) as forks:
        forks.prepared.models.budget.charge(progress.spent)
        progress.trials = len(trials)
        for trial in trials:
            earlier = failed[trial.key].proof
            if not (earlier and earlier.is_finished) and not forks.why_not(trial):
                progress.likely_forks += USUAL_FORKS
                progress.likely_usage = sum(
                    [*trial.usage.values()] * USUAL_FORKS, progress.likely_usage
                )
        if on_start:
            on_start(progress)
        provers = [_Prover(forks, trial, failed[trial.key], progress) for trial in trials]
        out_of_time = None
        try:
            async with TimeLimit(request.max_time):
                for prover in provers:
                    proofs[prover.trial.key] = await prover.prove()
                    save_proof(store, prover.trial, proofs[prover.trial.key])
                    progress.done += 1
        except TimeoutError:
            out_of_time = f"The time limit of {request.max_time:g} s was reached."
        for prover in provers[len(proofs) :]:
            proofs[prover.trial.key] = prover.proof("stopped", reason=out_of_time)
            save_proof(store, prover.trial, proofs[prover.trial.key])
        progress.spent = forks.spent
    return proofs


class _Prover:
    """Searches one trial. Point i of the search is a fork at the i-th of `_steps`."""

    def __init__(
        self, forks: Forks, trial: Trial, diagnosis: Diagnosis, progress: ProofProgress
    ) -> None:
        self.trial, self._forks, self._progress = trial, forks, progress
        choices = forks.steps(trial)
        self._steps = [*choices, len(trial.steps) + 1]
        self._batches: dict[int, ForkBatch] = {}
        """By point, the forks that the search was given."""
        suspects = (bisect_right(choices, suspect.step) - 1 for suspect in diagnosis.suspects)
        self._search = Bisection(len(choices), [s for s in suspects if s >= 0], self._sample)

    async def prove(self) -> Proof:
        if reason := self._forks.why_not(self.trial):
            return self.proof("no_forks", reason=reason)
        try:
            split = await self._search.run()
        except Refused as refusal:
            return self.proof("no_forks", reason=str(refusal))
        except StopRun as stop:
            return self.proof("stopped", reason=str(stop))
        if split is None:
            return self.proof("too_thin")
        if split.before and split.after:
            return self._at_step(split)
        result: ProofResult = "never_lost" if split.before else "fails_from_start"
        return self.proof(result, before=split.before, after=split.after)

    def proof(self, result: ProofResult, **found: Any) -> Proof:
        """With the forks that have been counted so far."""
        batches = sorted(self._batches.items())
        points = [
            ProofPoint(self._steps[point], PassCount(each.passed, len(each.trials)), each.run.id)
            for point, each in batches
        ]
        usage = sum((batch.usage for _, batch in batches), Usage())
        # One that only some steps have, as that nothing was written, follows from their past.
        said = Counter(text for _, batch in batches for text in set(batch.run.warnings))
        warnings = sorted(text for text, times in said.items() if times == len(batches))
        return Proof(result=result, points=points, usage=usage, warnings=warnings, **found)

    async def _sample(self, point: int, n: int) -> list[bool]:
        """Raises StopRun unless all of the first n forks have a verdict."""
        for _ in range(_TRIES):
            batch = await self._forks.play(self.trial, self._steps[point], n)
            self._progress.played += batch.played
            self._progress.spent = self._forks.spent
            if len(graded := [fork for fork in batch.graded if fork.number < n]) == n:
                self._batches[point] = ForkBatch(batch.run, graded)
                return [fork.outcome == "passed" for fork in graded]
            if batch.run.stopped:
                raise StopRun(batch.run.stopped)
        problem = next(fork.problem for fork in batch.trials if fork.outcome == "errored")
        raise StopRun(f"A fork at step {self._steps[point]} errored {_TRIES} times: {problem}")

    def _at_step(self, split: Split) -> Proof:
        number = self._steps[split.point - 1]
        step = self.trial.steps[number - 1]
        alike: defaultdict[str, list[int]] = defaultdict(list)
        for fork in self._batches[split.point - 1].trials:
            if fork.outcome == "passed":
                moves = (s for s in fork.steps[number - 1 :] if s.role == step.role)
                alike[next((s.body for s in moves if not s.service), "")].append(fork.number)
        passing = [Move(body, len(forks), forks[0]) for body, forks in alike.items()]
        same = alike.get(step.body, [])
        return self.proof(
            "user_step" if step.role == "user" else "agent_step",
            step=number,
            before=split.before,
            after=split.after,
            failing=Move(step.body, len(same), next(iter(same), None)),
            passing=sorted(passing, key=lambda move: -move.forks)[:_MOVES_KEPT],
        )
