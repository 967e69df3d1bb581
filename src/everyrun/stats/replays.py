"""How a replay's trials compare with their recordings."""

from dataclasses import dataclass, field
from typing import Any

from everyrun.records import DIVERGED, Mark, Verdict

_GRADED = ("passed", "failed")
_EXAMPLES = 5


@dataclass(slots=True)
class ReplayCounts:
    """Counts over all variants, and the trials that are most worth a look."""

    trials: int = 0
    had_verdict: int = 0
    """Those whose recording had passed or failed. A log may have no verdicts."""
    same_verdict: int = 0
    diverged: int = 0
    """Those with a result, a row or a request that differs from the recording."""
    examples: list[Verdict] = field(default_factory=list)
    """A few that differ, those with another verdict first."""

    def add(self, verdict: Verdict) -> None:
        had_verdict = verdict.recorded_outcome in _GRADED
        self.trials += 1
        self.had_verdict += had_verdict
        self.same_verdict += had_verdict and verdict.outcome == verdict.recorded_outcome
        self.diverged += divergence(verdict) is not None
        if divergence(verdict) or has_other_verdict(verdict):
            self.examples.append(verdict)
            self.examples.sort(key=lambda each: (not has_other_verdict(each), each.key))
            del self.examples[_EXAMPLES:]

    def to_json(self) -> dict[str, Any]:
        same = self.same_verdict if self.had_verdict else None
        return {"trials": self.trials, "same_verdict": same, "diverged": self.diverged}


def divergence(verdict: Verdict) -> Mark | None:
    """Where the trial first differs from its recording."""
    return next((mark for mark in verdict.marks if mark.kind == DIVERGED), None)


def has_other_verdict(verdict: Verdict) -> bool:
    return verdict.recorded_outcome in _GRADED and verdict.outcome != verdict.recorded_outcome
