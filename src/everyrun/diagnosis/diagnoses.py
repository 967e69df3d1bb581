"""The diagnoses of a whole run, with their causes, scores and cost."""

from collections import Counter
from dataclasses import asdict, dataclass, field
from typing import Any

from everyrun.diagnosis.causes import group_causes
from everyrun.diagnosis.results import Cause, Diagnosis, key_json
from everyrun.diagnosis.scoring import Scores
from everyrun.records import Run, Usage


@dataclass(slots=True)
class FullComparison:
    """Where a judge answers otherwise when it reads the whole trial."""

    compared: int = 0
    unanswered: int = 0
    """One of the two readings gave no usable answer, as when the whole trial is too large."""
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
    """What `everyrun.diagnose` returns."""

    source: str
    run: Run = field(repr=False)
    profile: str
    budget: int
    model: str | None = None
    trials: Counter[str] = field(default_factory=Counter)
    """All of the source's, by outcome."""
    diagnoses: list[Diagnosis] = field(default_factory=list, repr=False)
    scores: Scores | None = None
    full: FullComparison | None = None
    usage: Usage = field(default_factory=Usage)
    """Spent now. Stored replies cost nothing."""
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
        return 3 if self.skipped or self.unanswered else 0

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        return {
            "source": self.source,
            "scripted": self.run.scripted,
            "profile": self.profile,
            "budget": self.budget,
            "model": self.model,
            "model_calls": self.usage.calls,
            "reused": self.reused,
            "unanswered": self.unanswered,
            "usage": asdict(self.usage),
            "seconds": self.seconds,
            "characters": self.characters,
            "trials": dict(self.trials),
            "causes": [cause.to_json() for cause in self.causes],
            "scores": self.scores.to_json() if self.scores else None,
            "full": self.full.to_json() if self.full else None,
            "skipped": self.skipped,
            "warnings": self.warnings,
            "diagnoses": [diagnosis.to_json() for diagnosis in self.diagnoses],
        }
