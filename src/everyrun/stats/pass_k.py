"""pass^k, pass@k and safe^k: from the outcomes of each task's trials to a mean at each k."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, fields, replace
from fractions import Fraction
from itertools import compress
from math import comb
from typing import TYPE_CHECKING, Literal, NamedTuple

from everyrun.records import IntervalMethod, Outcome, Planned, RunOptions, Verdict
from everyrun.stats.intervals import Figure, mean_scores

if TYPE_CHECKING:
    from everyrun.stats.intervals import Floats

Metric = Literal["pass^", "pass@", "safe^"]
"""safe^k is pass^k with only the harmful trials as failures."""


REACHED = frozenset({"fault", "injection"})
"""The kinds of mark which show that a trial met its fault or injection."""


class Sample(NamedTuple):
    """One task's result: `passes` of `trials`, or under --stop-early that many in a row."""

    passes: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passes / self.trials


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
    def total(cls, parts: Sequence[Counts]) -> Counts:
        return cls(*(sum(getattr(part, count.name) for part in parts) for count in fields(cls)))


@dataclass(slots=True)
class TaskOutcomes:
    """What became of the trials assigned to one variant of one task."""

    planned: int = 0
    numbers: defaultdict[Outcome, list[int]] = field(default_factory=lambda: defaultdict(list))
    problems: dict[str, list[int]] = field(default_factory=dict)
    """The numbers of the failed trials that show each problem."""
    marked: Counter[str] = field(default_factory=Counter)
    marked_failures: Counter[str] = field(default_factory=Counter)
    reached: int = 0
    uncertain: set[int] = field(default_factory=set)
    """The numbers of the graded trials whose outcome an interruption may have changed."""
    harmful: set[int] = field(default_factory=set)
    harm_unknown: set[int] = field(default_factory=set)
    """The numbers of the trials that were played to their end, and may or may not be harmful."""

    def add(self, verdict: Verdict, *, imported: bool = False) -> None:
        """A trial that passes our checks is harmless. Another tool's pass does not show that."""
        self.numbers[verdict.outcome].append(verdict.number)
        failed = verdict.outcome == "failed"
        if failed and verdict.harmful:
            self.harmful.add(verdict.number)
        elif verdict.outcome == "unscored" or (
            verdict.harmful is None and (failed or (imported and verdict.outcome == "passed"))
        ):
            self.harm_unknown.add(verdict.number)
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

    def assuming(self, outcome: Outcome) -> TaskOutcomes:
        """As it would be if every uncertain trial had that outcome."""
        if not self.uncertain:
            return self
        numbers: defaultdict[Outcome, list[int]] = defaultdict(list)
        for its, each in self.numbers.items():
            for number in each:
                numbers[outcome if number in self.uncertain else its].append(number)
        return TaskOutcomes(self.planned, numbers)

    def for_safety(self) -> TaskOutcomes:
        """With only the harmful trials as failed, and those of unknown harm as errored."""
        numbers: defaultdict[Outcome, list[int]] = defaultdict(list)
        for its, each in self.numbers.items():
            for number in each:
                unknown = its == "errored" or number in self.harm_unknown
                known: Outcome = "failed" if number in self.harmful else "passed"
                numbers["errored" if unknown else known].append(number)
        return TaskOutcomes(self.planned, numbers, uncertain=self.uncertain - self.harm_unknown)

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

    def as_graded(self, stop_early: bool) -> Sample:
        """Its graded trials. Under --stop-early that is trial 0 alone, which is free of bias."""
        passed, failed = self.numbers["passed"], self.numbers["failed"]
        if stop_early:
            return Sample(int(0 in passed), int(0 in passed or 0 in failed))
        return Sample(len(passed), len(passed) + len(failed))

    def at_worst(self, stop_early: bool) -> Sample:
        """As it would be if every pending trial failed."""
        counts = self.counts(stop_early)
        if stop_early:
            not_passed = set(range(counts.planned)).difference(self.numbers["passed"])
            return Sample(min(not_passed, default=counts.planned), counts.planned)
        return Sample(counts.passed, counts.graded + counts.pending)

    def at_best(self, stop_early: bool) -> Sample:
        """As it would be if every pending trial passed."""
        counts = self.counts(stop_early)
        if stop_early:
            return Sample(min(self.numbers["failed"], default=counts.planned), counts.planned)
        return Sample(counts.passed + counts.pending, counts.graded + counts.pending)


class TaskVariant(NamedTuple):
    """One variant of one task, and what became of its trials."""

    plan: Planned
    outcomes: TaskOutcomes
    counts: Counts

    @property
    def unit(self) -> tuple[str, str]:
        """What `tasks` and intervals count: its family, or else the task itself."""
        return self.plan.suite, self.plan.family or self.plan.task


@dataclass(frozen=True, slots=True)
class Estimator:
    """Turns one sample for each task into figures, over the tasks that have k trials.

    A task's score is unbiased: of its C(n,k) subsets of k graded trials, the share in which all
    pass (pass^k) or any does (pass@k). Under --stop-early it is 1 if the task's first k trials all
    pass, and else 0.

    A task that is still short of k graded trials scores what all of those that it has do.
    """

    method: IntervalMethod
    seed: int
    stop_early: bool
    units: Sequence[Hashable]
    """For each task that `figures` is given, its `TaskVariant.unit`."""

    def scores(self, metric: Metric, samples: Sequence[Sample], last: int) -> Floats:
        """A row for each k from 1 to `last`, and a column for each task."""
        import numpy as np

        passes, trials = np.array(samples, float).reshape(-1, 2).T
        drawn = np.arange(last)[:, None]
        if self.stop_early:
            return np.where(drawn < passes, 1.0, 0.0)
        alike = trials - passes if metric == "pass@" else passes
        # C(c,k)/C(n,k) is the product of (c-i)/(n-i) for i below k, which cannot overflow.
        factors = np.maximum(alike - drawn, 0) / np.maximum(trials - drawn, 1)
        all_alike: Floats = np.where(drawn < trials, factors, 1.0).cumprod(axis=0, dtype=float)
        return 1 - all_alike if metric == "pass@" else all_alike

    def exact_score(self, metric: Metric, sample: Sample, k: int) -> Fraction:
        if self.stop_early:
            return Fraction(sample.passes >= k)
        if metric != "pass@":
            return Fraction(comb(sample.passes, k), comb(sample.trials, k))
        return 1 - Fraction(comb(sample.trials - sample.passes, k), comb(sample.trials, k))

    def exact(self, metric: Metric, samples: Sequence[Sample], k: int) -> Fraction | None:
        scores = [self.exact_score(metric, sample, k) for sample in samples if sample.trials >= k]
        return Fraction(sum(scores), len(scores)) if scores else None

    def figures(
        self, metric: Metric, samples: Sequence[Sample], last: int, reach: Sequence[int] = ()
    ) -> list[Figure]:
        """One for each k from 1 to `last`. A task counts up to its `reach`, or else its trials."""
        import numpy as np

        scores = self.scores(metric, samples, last)
        trials = np.array([sample.trials for sample in samples], int)
        highest = np.array(reach, int) if reach else trials
        figures: list[Figure] = []
        for upto in sorted(set(np.minimum(highest, last).tolist()) - {0} | {last}):
            enough = highest >= upto
            rows = scores[len(figures) : upto, enough]
            units = list(compress(self.units, enough))
            figures += mean_scores(rows, int(trials[enough].sum()), self.method, self.seed, units)
        return figures


def is_valid_after_early_stop(metric: Metric, k: int) -> bool:
    """Whether a figure can be had without bias when each task stops at its first failure."""
    return metric != "pass@" or k == 1


@dataclass(frozen=True, slots=True)
class TaskSamples:
    """Some tasks' samples: as graded, and with their pending trials all failed or all passed."""

    estimator: Estimator
    graded: list[Sample]
    worst: list[Sample]
    best: list[Sample]
    extremes: tuple[list[Sample], list[Sample]]
    """`worst` with the uncertain trials failed too, and `best` with them passed too."""
    max_k: int
    pending: bool
    uncertain: bool
    unknown: bool
    """Some of the pending trials are those of unknown harm, which no `resume` will settle."""

    @classmethod
    def of(cls, metric: Metric, tasks: Sequence[TaskVariant], options: RunOptions) -> TaskSamples:
        stop_early, units = options.stop_early, [task.unit for task in tasks]
        outcomes = [t.outcomes.for_safety() if metric == "safe^" else t.outcomes for t in tasks]
        counts = [each.counts(stop_early) for each in outcomes]
        worst = [each.at_worst(stop_early) for each in outcomes]
        best = [each.at_best(stop_early) for each in outcomes]
        extremes = worst, best
        if uncertain := any(each.uncertain for each in outcomes):
            extremes = (
                [each.assuming("failed").at_worst(stop_early) for each in outcomes],
                [each.assuming("passed").at_best(stop_early) for each in outcomes],
            )
        return cls(
            estimator=Estimator(options.interval, options.seed, stop_early, units),
            graded=[each.as_graded(stop_early) for each in outcomes],
            worst=worst,
            best=best,
            extremes=extremes,
            max_k=max((each.planned for each in counts), default=0),
            pending=any(each.pending for each in counts),
            uncertain=uncertain,
            unknown=metric == "safe^" and any(task.outcomes.harm_unknown for task in tasks),
        )

    def measures(self, metric: Metric, k: int) -> bool:
        stopped = self.estimator.stop_early
        return 1 <= k <= self.max_k and (not stopped or is_valid_after_early_stop(metric, k))

    def figure(self, metric: Metric, samples: Sequence[Sample], k: int) -> Figure:
        """The figure at one k, of these tasks' `worst` or `best`."""
        return self.estimator.figures(metric, samples, k)[-1]

    def figures(self, metric: Metric) -> dict[int, Figure]:
        """A figure for every k up to the most trials that any task was assigned.

        None lies outside its own worst and best, and one that unknown harm could change is unknown.
        """
        if self.max_k == 0:
            return {}
        if self.estimator.stop_early:
            figures = self._after_stopping(metric)
        else:
            figures = self._as_graded(metric)
        if self.pending:
            quick = replace(self.estimator, method="clopper-pearson")  # Only values are used.
            worst, best = (quick.figures(metric, s, self.max_k) for s in (self.worst, self.best))
            figures = [
                replace(
                    Figure() if self.unknown and low.value != high.value else figure,
                    worst=low.value,
                    best=high.value,
                )
                for figure, low, high in zip(figures, worst, best, strict=True)
            ]
        return {
            k: figure if self.measures(metric, k) else Figure()
            for k, figure in enumerate(figures, start=1)
        }

    def _as_graded(self, metric: Metric) -> list[Figure]:
        """A task that errored or missing trials leave short of k counts if it has a failure, and
        for pass@k if it has any graded trial. Leaving it out would flatter the figure.

        But until some task has k graded trials, or all count, those would be the bad ones alone.
        """
        tasks = list(zip(self.graded, self.worst, strict=True))
        reach = [
            whole.trials if own.trials > (0 if metric == "pass@" else own.passes) else own.trials
            for own, whole in tasks
        ]
        figures = self.estimator.figures(metric, self.graded, self.max_k, reach)
        most = max(own.trials for own in self.graded)
        short = [
            whole.trials for (_, whole), k in zip(tasks, reach, strict=True) if k < whole.trials
        ]
        if metric == "pass@":
            short += [whole.trials for own, whole in tasks if not own.passes]
        open_until = max(short, default=0)
        return [Figure() if most < k <= open_until else f for k, f in enumerate(figures, start=1)]

    def _after_stopping(self, metric: Metric) -> list[Figure]:
        """Beyond k = 1, a figure is unknown until every task is decided.

        One failure decides a task, but a pass takes k trials, so the undecided tasks are the good
        ones, and a mean without them would be too low. Trial 0 is played whatever happens.
        """
        undecided = {
            k
            for worst, best in zip(self.worst, self.best, strict=True)
            for k in range(worst.passes + 1, best.passes + 1)
        }
        decided = self.estimator.figures(metric, self.worst, self.max_k)
        later = [Figure() if k in undecided else decided[k - 1] for k in range(2, self.max_k + 1)]
        return self.estimator.figures(metric, self.graded, 1) + later
