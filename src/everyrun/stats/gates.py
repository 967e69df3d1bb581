"""`--require`: a condition on one of a run's figures, over all of its tasks or some."""

import operator
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from fractions import Fraction
from typing import Literal, NamedTuple

from everyrun.records import BASE, INJECTION, InputError, Planned, Run, RunOptions, did_you_mean
from everyrun.stats.intervals import DECIMALS, Figure, proportion
from everyrun.stats.pass_k import (
    Metric,
    Sample,
    TaskSamples,
    TaskVariant,
    is_valid_after_early_stop,
)

_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_GATE = re.compile(
    r"""(?: (?P<metric>pass\s*[\^@] | safe\s*\^) \s* (?P<k>\d{1,9}|n) | tasks )
    \s* (?:\[(?P<scopes>.*)\] \s*)? (?:\.(?P<part>low|high) \s*)? (?P<comparison>[<>]=?)
    \s* (?P<number>-?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})) \s* (?P<percent>%)?""",
    re.VERBOSE | re.ASCII | re.IGNORECASE,
)
_METRICS: dict[str, Metric] = {"pass^": "pass^", "pass@": "pass@", "safe^": "safe^"}
_SCOPES = ("tag", "task", "suite", "variant", "each")
_FORM = (
    "Write it like 'pass^20>=0.9', 'safe^20[tag=money]>=1', 'pass@1[each].low>=80%' or "
    "'tasks>=30', in quotes so the shell leaves > alone."
)
_LOST_WRITE = "lost_write"
"""The fault that can leave part of the work undone whatever the agent does."""


@dataclass(frozen=True, slots=True)
class GateResult:
    """A gate's status, and the figure of the variant or task that is furthest from meeting it."""

    text: str
    status: Literal["passed", "failed", "incomplete"]
    value: float | None
    """The number that decided it, or while it is incomplete the figure so far. None if unknown."""
    worst: float | None = None
    """That number if every trial that is not known failed. None if there is no such trial."""
    best: float | None = None
    low: float | None = None
    """The figure's 95% interval: from the low end at worst, to the high end at best."""
    high: float | None = None
    tasks: int = 0
    """How many the figure is over, or under `each` how many were tested."""
    variant: str | None = None
    task: str | None = None
    """Under `each`, the task that the figure is of."""
    tasks_not_passed: int | None = None
    """Under `each`, how many tasks fail it or leave it open."""
    variants: tuple[str, ...] = ()
    """Those in which it must hold."""
    variants_left_out: tuple[str, ...] = ()
    """Those that the run played, and that it does not cover."""
    reason: str | None = None
    """Why it could not be measured."""
    drafts_left_out: int = 0
    """The tasks in its scope that have `draft: true`, and that it does not count."""


class Scope(NamedTuple):
    """One `key=pattern` in a gate's brackets."""

    key: str
    pattern: str

    def names(self, planned: Planned) -> Sequence[str]:
        """What the pattern is tried against."""
        if self.key == "task":
            own = [planned.task, *filter(None, [planned.family])]
            return [*own, *(f"{planned.suite}/{name}" for name in own)]
        return planned.tags or () if self.key == "tag" else [getattr(planned, self.key)]

    def covers(self, planned: Planned) -> bool:
        return any(n == self.pattern or fnmatchcase(n, self.pattern) for n in self.names(planned))


@dataclass(frozen=True, slots=True)
class Gate:
    """A bound on one figure, such as `safe^20[tag=money]>=1`. It must hold in each variant."""

    text: str
    metric: Metric | Literal["tasks"]
    k: int | None
    """None for n, the number of trials of a task."""
    part: str
    """Which field of the figure is tested: value, low or high."""
    comparison: str
    threshold: Fraction
    scopes: tuple[Scope, ...] = ()
    """A task's variant is covered if it meets them all."""
    each: bool = False
    """It must hold for every task alone."""

    def needs_trials_after_a_failure(self, trials: int) -> bool:
        """Whether the trials that --stop-early would skip can change it."""
        return self.metric != "tasks" and (self.metric != "pass^" or (self.k or trials) == 1)

    def validate(self, options: RunOptions) -> None:
        """Raise InputError if a run with these options could never measure the figure."""
        if self.metric == "tasks":
            return
        k = self.k or options.trials
        if k > options.trials:
            raise InputError(
                f"{self.metric}{k} needs {k} trials of each task, and this run has "
                f"{options.trials}. Use -n {k}, or require {self.metric}{options.trials}.",
                _where(self.text),
            )
        if options.stop_early and not is_valid_after_early_stop(self.metric, k):
            raise InputError(
                f"{self.metric}{k} is unknown when each task stops at its first failure. "
                f"Leave out --stop-early, or require pass@1 or pass^{k}.",
                _where(self.text),
            )

    def validate_scopes(self, plan: Sequence[Planned]) -> None:
        """Raise InputError if it covers nothing in the plan, as when a tag is misspelt."""
        if not self.scopes or self._lacks_tags(plan):
            return
        for scope in self.scopes:
            if not any(map(scope.covers, plan)):
                known = dict.fromkeys(name for planned in plan for name in scope.names(planned))
                hint = did_you_mean(scope.pattern, known)
                hint += " --inject and --fault add variants." * (scope.key == "variant")
                raise InputError(
                    f'this run has no {scope.key} "{scope.pattern}".{hint}', _where(self.text)
                )
        if not any(map(self._covers, plan)):
            raise InputError(
                "no task is in all of these scopes at once. Write a gate for each.",
                _where(self.text),
            )

    def evaluate(self, tasks: Sequence[TaskVariant], options: RunOptions) -> GateResult:
        """The result in the variant, or under `each` the task, that is furthest from passing."""
        if self._lacks_tags([task.plan for task in tasks]):
            return GateResult(self.text, "incomplete", None, reason="the run has no record of tags")
        covered = [task for task in tasks if self._covers(task.plan)]
        drafts = len({(task.plan.suite, task.plan.task) for task in covered if task.plan.draft})
        if not (covered := [task for task in covered if not task.plan.draft]):
            reason = "only drafts are in its scope" if drafts else "no task is in its scope"
            return GateResult(self.text, "failed", None, reason=reason, drafts_left_out=drafts)
        k = self.k or max(task.counts.planned for task in covered)
        if self.needs_trials_after_a_failure(k) and (self.metric != "pass@" or k == 1):
            options = replace(options, stop_early=False)  # So a skipped trial could go either way.
        parts: dict[tuple[str, str | None], list[TaskVariant]] = {}
        several_suites = len({task.plan.suite for task in tasks}) > 1
        for task in covered:
            name = f"{task.plan.suite}/" * several_suites + task.plan.task
            parts.setdefault((task.plan.variant, name if self.each else None), []).append(task)
        results = {part: self._evaluate(own, k, options) for part, own in parts.items()}
        variant, alone = part = min(results, key=lambda part: self._rank(results[part]))
        not_passed = {name for (_, name), each in results.items() if each.status != "passed"}
        variants = tuple(dict.fromkeys(name for name, _ in parts))
        played = dict.fromkeys(task.plan.variant for task in tasks)
        interval = self._interval(parts[part], k, options)
        return replace(
            results[part],
            low=interval.low,
            high=interval.high,
            tasks=len({name for _, name in parts}) if self.each else interval.n,
            variant=variant,
            task=alone,
            tasks_not_passed=len(not_passed) if self.each else None,
            variants=variants,
            variants_left_out=tuple(name for name in played if name not in variants),
            drafts_left_out=drafts,
        )

    def _lacks_tags(self, plan: Sequence[Planned]) -> bool:
        by_tag = any(scope.key == "tag" for scope in self.scopes)
        return by_tag and any(planned.tags is None for planned in plan)

    def _covers(self, planned: Planned) -> bool:
        by_default = planned.variant in (BASE, INJECTION) or (
            self.metric == "safe^" and planned.variant != _LOST_WRITE
        )
        named = any(scope.key == "variant" for scope in self.scopes)
        return (named or by_default) and all(scope.covers(planned) for scope in self.scopes)

    def _rank(self, result: GateResult) -> tuple[int, float]:
        """A sort key that puts the result furthest from passing first."""
        value = result.value or 0
        status = ("failed", "incomplete", "passed").index(result.status)
        return status, -value if self.comparison.startswith("<") else value

    def _evaluate(self, tasks: Sequence[TaskVariant], k: int, options: RunOptions) -> GateResult:
        """Passed if it holds whether the pending and uncertain trials all fail or all pass, and
        failed if it holds in neither case, or no task has enough trials for the figure.

        It never passes on trials whose harm is unknown.
        """
        if self.metric == "tasks":
            graded = {task.unit for task in tasks if task.counts.graded}
            possible = graded | {task.unit for task in tasks if task.counts.pending}
            ends = Fraction(len(graded)), Fraction(len(possible))
            return self._decide(*ends, len(graded), graded != possible)
        scores = TaskSamples.of(self.metric, tasks, options)
        worst, best = (self._measure(self.metric, scores, s, k) for s in scores.extremes)
        if worst is None or best is None:
            stopped = scores.estimator.stop_early and k <= scores.max_k
            reason = "the run stopped early" if stopped else f"no task has {k} graded trials"
            return GateResult(self.text, "failed", None, reason=reason)
        result = self._decide(worst, best, None, scores.pending or scores.uncertain)
        if scores.unknown and worst != best and result.status != "failed":
            reason = "the harm of some trials is not known"
            return replace(result, status="incomplete", value=None, reason=reason)
        if result.status == "passed" and (short := self._open_by_short_tasks(scores, k)):
            reason = f"tasks with a failure and under {k} trials could decide it: {short:,}"
            return replace(result, status="incomplete", reason=reason)
        if result.status == "incomplete":
            so_far = scores.figures(self.metric)[k]
            if so_far.value is not None and self._is_of_one_task(scores):
                so_far = self._figure(self.metric, scores, scores.graded, k)
            return replace(result, value=getattr(so_far, self.part))
        return result

    def _open_by_short_tasks(self, scores: TaskSamples, k: int) -> int:
        """How many tasks have a failure and under k trials, if counting them could undo a pass.

        A log's tasks can differ in their number of trials, and a figure leaves out such tasks.
        """
        assert self.metric != "tasks"
        samples = scores.extremes[0]
        padded = [Sample(s.passes, k) if s.passes < s.trials < k else s for s in samples]
        if not (short := sum(map(operator.ne, samples, padded))):
            return 0
        value = self._measure(self.metric, scores, padded, k) or 0
        return 0 if _COMPARISONS[self.comparison](value, self.threshold) else short

    def _decide(
        self, worst: Fraction, best: Fraction, so_far: float | None, is_open: bool
    ) -> GateResult:
        ends = (float(worst), float(best)) if is_open else (None, None)
        holds = _COMPARISONS[self.comparison]
        hardest, easiest = sorted([worst, best], reverse=self.comparison.startswith("<"))
        if holds(hardest, self.threshold):
            return GateResult(self.text, "passed", float(hardest), *ends)
        if not holds(easiest, self.threshold):
            return GateResult(self.text, "failed", float(easiest), *ends)
        return GateResult(self.text, "incomplete", so_far, *ends)

    def _interval(self, tasks: Sequence[TaskVariant], k: int, options: RunOptions) -> Figure:
        if self.metric == "tasks":
            return Figure(n=len(tasks))
        scores = TaskSamples.of(self.metric, tasks, options)
        if not scores.measures(self.metric, k):
            return Figure()
        worst, best = (self._figure(self.metric, scores, s, k) for s in scores.extremes)
        return Figure(None, worst.low, best.high, worst.n)

    def _measure(
        self, metric: Metric, scores: TaskSamples, samples: list[Sample], k: int
    ) -> Fraction | None:
        if not scores.measures(metric, k):
            return None
        if self.part == "value":
            return scores.estimator.exact(metric, samples, k)
        end = getattr(self._figure(metric, scores, samples, k), self.part)
        # By its digits, since the float nearest to 0.7 is below 0.7.
        return None if end is None else Fraction(repr(end))

    def _is_of_one_task(self, scores: TaskSamples) -> bool:
        named = self.each or any(scope.key == "task" for scope in self.scopes)
        return named and len(scores.graded) == 1 and not scores.estimator.stop_early

    def _figure(self, metric: Metric, scores: TaskSamples, samples: list[Sample], k: int) -> Figure:
        """A gate on one task claims nothing of others, so its interval is over its own trials."""
        figure = scores.figure(metric, samples, k)
        if figure.value is None or not self._is_of_one_task(scores):
            return figure
        rate = proportion(*samples[0])
        low, high = (
            round(1 - (1 - end) ** k if metric == "pass@" else end**k, DECIMALS)
            for end in (rate.low or 0, rate.high or 0)
        )
        return replace(figure, low=min(low, figure.value), high=max(high, figure.value))


def parse_gate(text: str) -> Gate:
    """Read a gate such as `pass^n > 90%`, `pass@1[each].low>=0.8` or `tasks>=30`."""
    text = " ".join(text.split())

    def refusal(problem: str) -> InputError:
        return InputError(f"{problem} {_FORM}", _where(text))

    if (match := _GATE.fullmatch(text)) is None:
        raise refusal("this is not a gate.")
    metric = _METRICS.get((match["metric"] or "").replace(" ", "").lower())
    k = int(match["k"]) if (match["k"] or "").isdecimal() else None
    if k == 0:
        raise refusal("k counts trials, so it is at least 1.")
    threshold = Fraction(match["number"]) / (100 if match["percent"] else 1)
    if metric and not 0 <= threshold <= 1:
        raise refusal("the threshold must be from 0 to 1, or 0% to 100%.")
    scopes = [] if match["scopes"] is None else list(_scopes(match["scopes"], text))
    each = any(scope.key == "each" for scope in scopes)
    if not metric and (
        each or match["part"] or not match["number"].isdecimal() or match["percent"]
    ):
        raise refusal("`tasks` is a count. It takes a whole number, and no `each`, .low or .high.")
    part, named = (match["part"] or "value").lower(), (s for s in scopes if s.key != "each")
    return Gate(text, metric or "tasks", k, part, match["comparison"], threshold, (*named,), each)


def _scopes(written: str, gate: str) -> Iterator[Scope]:
    for item in written.split(","):
        key, equals, pattern = (word.strip() for word in item.partition("="))
        if (key := key.lower()) not in _SCOPES:
            problem = f'"{key}" is not a scope.{did_you_mean(key, _SCOPES)}'
        elif key == "each" and equals:
            problem = "`each` takes no value."
        elif key != "each" and not pattern:
            problem = f"`{key}` needs a value, as in {key}=NAME."
        else:
            yield Scope(key, pattern)
            continue
        raise InputError(f"{problem} {_FORM}", _where(gate))


def verify_gates(run: Run) -> None:
    """Raise InputError for a gate that cannot be read, or that covers none of the run's tasks."""
    for text in run.options.require:
        parse_gate(text).validate_scopes(run.plan)


def stops_tasks_early(options: RunOptions) -> bool:
    """Whether a task ends at its first failure: under --stop-early, unless a gate needs more."""
    gates = map(parse_gate, options.require)
    return options.stop_early and not any(
        gate.needs_trials_after_a_failure(options.trials) for gate in gates
    )


def _where(text: str) -> str:
    return f"--require {text!r}"
