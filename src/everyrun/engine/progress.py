"""How far a run has got."""

import time
from dataclasses import dataclass, field

from everyrun.records import Run, Usage, Verdict


@dataclass(slots=True)
class Progress:
    """The engine keeps this up to date, and a display may read it from any thread."""

    run: Run | None = None
    """Set once the input has been accepted, and the run is in the store."""
    planned: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    usage: Usage = field(default_factory=Usage)
    _played: int = 0
    _started: float = 0.0

    def start(self, run: Run, passed: int, failed: int) -> None:
        self.planned = sum(planned.trials for planned in run.plan)
        self.passed, self.failed, self._started = passed, failed, time.monotonic()
        self.run = run

    def add(self, trial: Verdict) -> None:
        self._played += 1
        setattr(self, trial.outcome, getattr(self, trial.outcome) + 1)
        self.usage = sum(trial.usage.values(), self.usage)

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errored

    @property
    def seconds_left(self) -> float | None:
        if not self._played:
            return None
        return (time.monotonic() - self._started) / self._played * (self.planned - self.done)
