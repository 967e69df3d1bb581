"""`--require`: a condition on one of a run's headline figures."""

import operator
import re
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from everyrun.records import InputError, RunOptions
from everyrun.stats.pass_k import Metric, Sample, TaskSamples, is_valid_after_early_stop

_COMPARISONS = {">=": operator.ge, ">": operator.gt, "<=": operator.le, "<": operator.lt}
_GATE = re.compile(
    r"""pass \s* (?P<sign>[\^@]) \s* (?P<k>\d{1,9}|n) \s* (?:\.(?P<part>low|high))?
    \s* (?P<comparison>[<>]=?)
    \s* (?P<number>-?(?:\d{1,30}\.?\d{0,30}|\.\d{1,30})) \s* (?P<percent>%)?""",
    re.VERBOSE | re.ASCII,
)
_FORM = "Write it like 'pass^20>=0.9' or 'pass@1.low>=80%', in quotes so the shell leaves > alone."


@dataclass(frozen=True, slots=True)
class GateResult:
    text: str
    status: Literal["passed", "failed", "incomplete"]
    value: float | None
    """The number that decided it, or while it is incomplete the figure so far. None if unknown."""
    worst: float | None = None
    """That number if every errored, missing or uncertain trial failed. None if there is none."""
    best: float | None = None


@dataclass(frozen=True, slots=True)
class Gate:
    """A bound on one figure, such as `pass^20>=0.9`."""

    text: str
    metric: Metric
    k: int | None
    """None for n, the number of trials of a task."""
    part: str
    """Which field of the figure is tested: value, low or high."""
    comparison: str
    threshold: Fraction

    def validate(self, options: RunOptions) -> None:
        """Raise InputError if a run with these options could never measure the figure."""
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

    def evaluate(self, scores: TaskSamples) -> GateResult:
        """Passed if it holds whether the pending and uncertain trials all fail or all pass, and
        failed if it holds in neither case.

        It also fails if the figure can never be known, as when no task has enough trials for it.
        """
        k = self.k or scores.max_k
        low, high = scores.extremes or (scores, scores)
        worst, best = self._measure(scores, low.worst, k), self._measure(scores, high.best, k)
        if worst is None or best is None:
            return GateResult(self.text, "failed", None)
        ends = (float(worst), float(best)) if scores.pending or scores.extremes else (None, None)
        holds = _COMPARISONS[self.comparison]
        hardest, easiest = sorted([worst, best], reverse=self.comparison.startswith("<"))
        if holds(hardest, self.threshold):
            return GateResult(self.text, "passed", float(hardest), *ends)
        if not holds(easiest, self.threshold):
            return GateResult(self.text, "failed", float(easiest), *ends)
        so_far = getattr(scores.figures(self.metric)[k], self.part)
        return GateResult(self.text, "incomplete", so_far, *ends)

    def _measure(self, scores: TaskSamples, samples: list[Sample], k: int) -> Fraction | None:
        if not scores.measures(self.metric, k):
            return None
        if self.part == "value":
            return scores.estimator.exact(self.metric, samples, k)
        end = getattr(scores.estimator.figures(self.metric, samples, k)[-1], self.part)
        # By its digits, since the float nearest to 0.7 is below 0.7.
        return None if end is None else Fraction(repr(end))


def parse_gate(text: str) -> Gate:
    """Read a gate such as `pass^20>=0.9`, `pass^n > 90%` or `pass@1.low>=0.8`."""
    text = " ".join(text.split())
    match = _GATE.fullmatch(text.lower())
    if match is None:
        raise InputError(f"this is not a gate. {_FORM}", _where(text))
    k = None if match["k"] == "n" else int(match["k"])
    if k == 0:
        raise InputError(f"k counts trials, so it is at least 1. {_FORM}", _where(text))
    threshold = Fraction(match["number"]) / (100 if match["percent"] else 1)
    if not 0 <= threshold <= 1:
        raise InputError(f"the threshold must be from 0 to 1, or 0% to 100%. {_FORM}", _where(text))
    metric: Metric = "pass^" if match["sign"] == "^" else "pass@"
    return Gate(text, metric, k, match["part"] or "value", match["comparison"], threshold)


def _where(text: str) -> str:
    return f"--require {text!r}"
