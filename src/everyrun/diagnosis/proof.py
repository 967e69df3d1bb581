"""What forks showed about one failed trial, and how that is found again in the store."""

import hashlib
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from everyrun.diagnosis.bisection import PassCount
from everyrun.engine import Result
from everyrun.records import Trial, Usage
from everyrun.stats.json_fields import json_fields
from everyrun.store import Store, decode, encode

ProofResult = Literal[
    "agent_step", "user_step", "fails_from_start", "never_lost", "too_thin", "stopped", "no_forks"
]
"""Only the first two name a step. The last two say why in `Proof.reason`."""


@dataclass(frozen=True, slots=True)
class ProofPoint:
    """All the forks that were counted at one step. They keep the steps before it."""

    step: int
    count: PassCount
    run: str
    """The id of the stored run that holds them."""

    def to_json(self) -> dict[str, Any]:
        return {"step": self.step, **self.count.to_json(), "run": self.run}


@dataclass(frozen=True, slots=True)
class Move:
    """What a trial said or called at one step."""

    body: str
    forks: int = 0
    """How many of the passing forks did the same."""
    example: int | None = None
    """One such fork's number, in the run of the point at that step."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Proof:
    """The step after which a trial was lost, or why none was shown."""

    result: ProofResult
    step: int | None = None
    before: PassCount | None = None
    """The fresh forks from just before `step`. For "never_lost", all from the trial's end."""
    after: PassCount | None = None
    """The fresh forks from just after `step`. For "fails_from_start", all from the start."""
    points: list[ProofPoint] = field(default_factory=list)
    """In the order of their steps. They count the search's forks and the fresh ones."""
    failing: Move | None = None
    """What the trial did at `step`."""
    passing: list[Move] = field(default_factory=list)
    """What the forks that passed did at `step`, the commonest first. Rare moves are left out."""
    reason: str | None = None
    usage: Usage = field(default_factory=Usage)
    """Of all its forks, whenever they were played."""
    warnings: list[str] = field(default_factory=list)

    @property
    def forks(self) -> int:
        return sum(point.count.n for point in self.points)

    @property
    def is_finished(self) -> bool:
        return self.result not in ("stopped", "no_forks")

    def to_json(self) -> dict[str, Any]:
        return json_fields(self) | {"forks": self.forks}


def stored_proof(store: Store, trial: Trial) -> Proof | None:
    """The last proof of this very trial, as it was graded."""
    record = store.analysis(_key(trial)) if trial.outcome == "failed" else None
    return decode(Proof, record) if record else None


def proof_of(result: Result, trial: Trial) -> Proof | None:
    """The same for a trial of a result, whose store is not made if there is none."""
    with existing_store(result.store) as store:
        return stored_proof(store, trial) if store else None


def existing_store(folder: Path) -> AbstractContextManager[Store | None]:
    return Store(folder) if (folder / "results.db").exists() else nullcontext()


def save_proof(store: Store, trial: Trial, proof: Proof) -> None:
    """Keep the proof, unless it has no forks or would put an unfinished one over a finished one."""
    earlier = stored_proof(store, trial)
    if proof.is_finished or (proof.points and not (earlier and earlier.is_finished)):
        store.save_analysis(_key(trial), proof)


def _key(trial: Trial) -> str:
    checks = [(check.name, check.passed, check.message) for check in trial.checks]
    bodies = [step.body for step in trial.steps]
    identity = encode([trial.key, trial.started_at, trial.seconds, bodies, checks])
    return f"proof:{hashlib.sha256(identity.encode()).hexdigest()}"
