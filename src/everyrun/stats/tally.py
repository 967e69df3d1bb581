"""What became of the trials assigned to one variant of one task."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, fields

from everyrun.records import Outcome, Verdict

REACHED = frozenset({"fault", "injection"})
"""The kinds of mark which show that a trial met what its variant had in store."""


@dataclass(frozen=True, slots=True)
class Counts:
    """Trials by what became of them. The others add up to `planned`."""

    planned: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    unscored: int = 0
    skipped: int = 0
    """Left out on purpose by --stop-early."""
    missing: int = 0
    """Still to be played."""

    @property
    def graded(self) -> int:
        return self.passed + self.failed

    @property
    def pending(self) -> int:
        """The trials that could still pass or fail."""
        return self.errored + self.missing

    @classmethod
    def total(cls, parts: Sequence["Counts"]) -> "Counts":
        return cls(*(sum(getattr(part, count.name) for part in parts) for count in fields(cls)))


@dataclass(slots=True)
class Tally:
    planned: int = 0
    numbers: defaultdict[Outcome, list[int]] = field(default_factory=lambda: defaultdict(list))
    problems: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the failed trials that show each problem."""
    marked: Counter[str] = field(default_factory=Counter)
    marked_failures: Counter[str] = field(default_factory=Counter)
    reached: int = 0
    uncertain: set[int] = field(default_factory=set)
    """The numbers of the graded trials whose outcome an interruption may have changed."""

    def add(self, verdict: Verdict) -> None:
        self.numbers[verdict.outcome].append(verdict.number)
        failed = verdict.outcome == "failed"
        if verdict.uncertain and (failed or verdict.outcome == "passed"):
            self.uncertain.add(verdict.number)
        if failed and verdict.problem:
            self.problems.setdefault(verdict.problem, []).append(verdict.number)
        if verdict.marks:
            kinds = {mark.kind for mark in verdict.marks}
            self.reached += not kinds.isdisjoint(REACHED)
            for kind in kinds:
                self.marked[kind] += 1
                self.marked_failures[kind] += failed

    def assuming(self, outcome: Outcome) -> "Tally":
        """As it would be if every uncertain trial had that outcome."""
        numbers: defaultdict[Outcome, list[int]] = defaultdict(list)
        for its, each in self.numbers.items():
            for number in each:
                numbers[outcome if number in self.uncertain else its].append(number)
        return Tally(self.planned, numbers)

    @property
    def first_failure(self) -> int | None:
        return min(self.numbers["failed"], default=None)

    def counts(self, stop_early: bool) -> Counts:
        played = sum(map(len, self.numbers.values()))
        planned = max(self.planned, played)
        skipped = 0
        if stop_early and (first := self.first_failure) is not None:
            skipped = len(set(range(first + 1, planned)).difference(*self.numbers.values()))
        return Counts(
            planned=planned,
            passed=len(self.numbers["passed"]),
            failed=len(self.numbers["failed"]),
            errored=len(self.numbers["errored"]),
            unscored=len(self.numbers["unscored"]),
            skipped=skipped,
            missing=planned - played - skipped,
        )

    def streaks(self, planned: int) -> tuple[int, int]:
        """How many trials in a row, from trial 0, pass at worst and at best."""
        passed = set(self.numbers["passed"])
        worst = next((number for number in range(planned) if number not in passed), planned)
        return worst, min(self.numbers["failed"], default=planned)
