"""Which trials of a run are still to be played, and in what order."""

import math
from collections.abc import Iterable, Iterator, Sequence

from everyrun.records import Planned, TrialKey, Verdict


class PendingTrials:
    """Trial 0 of every task, then trial 1, and so on: a run that is cut off covers them all.

    With `stop_early`, a task's trials after its first failure are skipped. "First" is by number and
    never by when a trial finished, since failures may finish sooner than passes.
    """

    def __init__(
        self, plan: Sequence[Planned], stored: Iterable[Verdict], stop_early: bool
    ) -> None:
        self.passed = self.failed = 0
        """Among the stored trials."""
        self.ungraded: list[TrialKey] = []
        """The stored trials that were played to their end, and errored in being graded."""
        self._plan = plan
        self._stop_early = stop_early
        self._graded: set[TrialKey] = set()
        self._errored: set[TrialKey] = set()
        self._first_failure: dict[tuple[str, ...], int] = {}
        for verdict in stored:
            (self._errored if verdict.outcome == "errored" else self._graded).add(verdict.key)
            self.ungraded += [verdict.key] * (verdict.outcome == "errored" and bool(verdict.ended))
            self.passed += verdict.outcome == "passed"
            self.failed += verdict.outcome == "failed"
            self.note(verdict)

    def leave_out(self, verdict: Verdict) -> None:
        """Do not play this trial, which has been dealt with."""
        self._graded.add(verdict.key)
        self.note(verdict)

    def note(self, verdict: Verdict) -> None:
        if self._stop_early and verdict.outcome == "failed":
            task = verdict.key[:3]
            self._first_failure[task] = min(
                self._first_failure.get(task, verdict.number), verdict.number
            )

    def __iter__(self) -> Iterator[TrialKey]:
        """Lazy, so that each trial is skipped or not on all that is known when its turn comes."""
        for number in range(max(planned.trials for planned in self._plan)):
            for planned in self._plan:
                key = TrialKey(planned.suite, planned.task, planned.variant, number)
                settled = number > self._first_failure.get(key[:3], math.inf)
                if number < planned.trials and key not in self._graded:
                    yield from [key] if key in self._errored or not settled else []
