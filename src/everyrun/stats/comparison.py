"""Two runs, task by task: what changed, and whether it is more than noise."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from everyrun.records import BASE
from everyrun.stats.intervals import DECIMALS, Figure, Z, mean_difference
from everyrun.stats.json_fields import json_fields
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import ALPHA, paired_test
from everyrun.stats.summary import Summary

if TYPE_CHECKING:
    from everyrun.stats.intervals import Ints

POWER = 0.8
_SIMULATIONS = 500
_HALVINGS = 14
_Key = tuple[str, str]
_Verdict = Literal["worse", "better", "no_change", "incomplete"]


@dataclass(frozen=True, slots=True)
class Difference:
    """One figure in each run, over the tasks compared, and b minus a with its paired interval."""

    a: float | None
    b: float | None
    difference: Figure


@dataclass(frozen=True, slots=True)
class TaskChange:
    suite: str
    task: str
    a: Sample
    b: Sample
    p_value: float
    """Fisher's exact test on this task alone."""
    significant: bool
    """More than noise, by Holm's correction over all the tasks compared."""

    @property
    def difference(self) -> float:
        return self.b.passes / self.b.trials - self.a.passes / self.a.trials

    def to_json(self) -> dict[str, Any]:
        samples = {"a": self.a, "b": self.b}
        return asdict(self) | {
            name: {"passed": each.passes, "trials": each.trials} for name, each in samples.items()
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Run b against run a, on the base variant of the tasks that both graded."""

    a: Summary
    b: Summary
    tasks: int
    verdict: _Verdict
    """By the exact paired test on these tasks. "no_change" means that none was shown, and
    "incomplete" that the uncertain trials could decide it.
    """
    p_value: float
    pass_at_1: Difference
    k: int
    """The trials that each task was assigned, in the run with fewer."""
    pass_hat_k: Difference
    worse: list[TaskChange]
    """Every task whose pass rate fell, furthest first."""
    better: list[TaskChange]
    smallest_change: float | None
    """The change in pass@1 that would be found 4 times in 5. None if even the largest would not."""
    left_out: dict[str, list[str]]
    """Tasks, as suite/id, under "only_in_a", "only_in_b", "edited" and "ungraded"."""
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "a": _side(self.a),
            "b": _side(self.b),
            "regression": self.verdict == "worse",
            "pass_at_k": {"1": json_fields(self.pass_at_1)},
            "pass_hat_k": {str(self.k): json_fields(self.pass_hat_k)},
            **json_fields(self, without=("a", "b", "k", "pass_at_1", "pass_hat_k")),
        }


def cost_per_trial(summary: Summary) -> float | None:
    return None if summary.cost is None or not summary.played else summary.cost / summary.played


def _side(summary: Summary) -> dict[str, Any]:
    run = summary.run
    return {
        "run": run.id,
        "label": run.label,
        "model": run.options.model,
        "agent": run.options.agent,
        "scripted": run.scripted,
        "complete": summary.complete,
        "restarts": summary.restarts,
        "cost": summary.cost,
        "cost_at_least": summary.cost_at_least,
        "cost_per_trial": cost_per_trial(summary),
    }


class _ComparedTask(NamedTuple):
    digest: str | None
    sample: Sample
    reliable: float | None
    """Its pass^k, if that is known."""


def compare(a: Summary, b: Summary) -> Comparison:
    """Compare b with a by the paired permutation test, over the unedited tasks that both graded.

    `tasks` is 0 if there are none.
    """
    k = max(min(a.max_k, b.max_k), 1)
    old, new = _tasks(a, k), _tasks(b, k)
    shared, left_out = _match(old, new)
    samples = {key: (old[key].sample, new[key].sample) for key in shared}
    test, changes = paired_test(samples.values()), _changes(samples)
    reliable = [(old[key].reliable, new[key].reliable) for key in shared]
    known = [(x, y) for x, y in reliable if x is not None and y is not None]
    if len(known) < len(reliable) and (a.run.options.stop_early or b.run.options.stop_early):
        known = []  # The undecided tasks are the good ones, so a mean without them is biased.
    rates = [(x.passes / x.trials, y.passes / y.trials) for x, y in samples.values()]
    return Comparison(
        a=a,
        b=b,
        tasks=len(shared),
        verdict=_verdict(a, b, shared),
        p_value=test.p_value,
        pass_at_1=_difference(rates),
        k=k,
        pass_hat_k=_difference(known),
        worse=sorted((c for c in changes if c.difference < 0), key=lambda c: c.difference),
        better=sorted((c for c in changes if c.difference > 0), key=lambda c: -c.difference),
        smallest_change=smallest_change(list(samples.values())),
        left_out=left_out,
        warnings=list(_warnings(a, b)),
    )


def _verdict(a: Summary, b: Summary, shared: Sequence[_Key]) -> _Verdict:
    """The verdict that holds whichever run the uncertain trials favour."""

    def extremes(summary: Summary) -> list[list[Sample]]:
        place = {(task.suite, task.task): index for index, task in enumerate(summary.by_task)}
        both = summary.scores.extremes or (summary.scores, summary.scores)
        return [[scores.graded[place[key]] for key in shared] for scores in both]

    sides = zip(extremes(a), reversed(extremes(b)), strict=True)
    tests = [paired_test(list(zip(old, new, strict=True))) for old, new in sides]
    verdicts: set[_Verdict] = {
        "no_change" if not test.significant else "worse" if test.excess < 0 else "better"
        for test in tests
    }
    return verdicts.pop() if len(verdicts) == 1 else "incomplete"


def _tasks(summary: Summary, k: int) -> dict[_Key, _ComparedTask]:
    digests = {(p.suite, p.task): p.digest for p in summary.run.plan if p.variant == BASE}
    scores, tasks = summary.scores, {}
    for task, graded, worst, best in zip(
        summary.by_task, scores.graded, scores.worst, scores.best, strict=True
    ):
        if summary.run.options.stop_early:
            sample, known = worst, worst.trials >= k and not worst.passes < k <= best.passes
        else:
            sample, known = graded, graded.trials >= k
        reliable = float(scores.estimator.exact_score("pass^", sample, k)) if known else None
        key = task.suite, task.task
        tasks[key] = _ComparedTask(digests.get(key), graded, reliable)
    return tasks


def _match(
    old: dict[_Key, _ComparedTask], new: dict[_Key, _ComparedTask]
) -> tuple[list[_Key], dict[str, list[str]]]:
    def group(key: _Key) -> str:
        if key not in old or key not in new:
            return "only_in_a" if key in old else "only_in_b"
        if len({old[key].digest, new[key].digest} - {None}) > 1:
            return "edited"
        return "shared" if old[key].sample.trials and new[key].sample.trials else "ungraded"

    groups = {key: group(key) for key in old | new}
    left_out = {
        reason: ["/".join(key) for key, its in groups.items() if its == reason]
        for reason in ("only_in_a", "only_in_b", "edited", "ungraded")
    }
    return [key for key, its in groups.items() if its == "shared"], left_out


def _difference(scores: Sequence[tuple[float, float]]) -> Difference:
    if not scores:
        return Difference(None, None, Figure())
    a, b = (round(sum(side) / len(scores), DECIMALS) for side in zip(*scores, strict=True))
    return Difference(a, b, mean_difference([y - x for x, y in scores]))


def _changes(samples: dict[_Key, tuple[Sample, Sample]]) -> list[TaskChange]:
    p_values = {key: paired_test([pair]).p_value for key, pair in samples.items()}
    changes, significant = [], True
    for rank, key in enumerate(sorted(p_values, key=p_values.__getitem__)):
        significant = significant and p_values[key] * (len(samples) - rank) <= ALPHA
        changes.append(TaskChange(*key, *samples[key], p_values[key], significant))
    return changes


def _warnings(a: Summary, b: Summary) -> Iterator[str]:
    users = _user(a), _user(b)
    if None not in users and users[0] != users[1]:
        yield (
            f"The user was played by {users[0]} in one run and by {users[1]} in the other, so a "
            "difference may be the user's. Give both runs the same --user-model."
        )
    judges = [each.run.options.judge_model or "none" for each in (a, b)]
    if judges[0] != judges[1]:
        yield f"The judge model was {judges[0]} in one run and {judges[1]} in the other."
    hashes = {suite.name: suite.hash for suite in a.run.suites}
    for suite in b.run.suites:
        if hashes.get(suite.name, suite.hash) != suite.hash:
            yield f"The files of {suite.name} changed between the runs, and so may its checks."
    for summary in (a, b):
        if not summary.complete:
            pending = summary.trials.pending
            yield f"Errored and missing trials of run {summary.run.id} are left out: {pending:,}."
        if summary.restarts or summary.uncertain:
            yield (
                f"Restarts in run {summary.run.id}: {summary.restarts:,}. Trials whose outcome an "
                f"interruption may have changed: {summary.uncertain:,}. With --gateway, an outage "
                "costs one model call and not the trial."
            )
        if summary.run.options.stop_early:
            yield f"Run {summary.run.id} stopped early, so its pass@1 rests on trial 0 alone."


def _user(summary: Summary) -> str | None:
    """The model that played the user, or "script". None if unknown, as for most imported runs."""
    options = summary.run.options
    if summary.run.origin == "import" or options.user_model:
        return options.user_model
    never_asked = summary.usage and "user" not in summary.usage
    return options.model if options.model and not never_asked else "script"


def smallest_change(tasks: Sequence[tuple[Sample, Sample]]) -> float | None:
    """The change in pass@1, spread over the tasks, that the paired test finds 4 times in 5.

    This is a seeded simulation. Each task's trials are dealt out again between the two runs, which
    keeps its noise and removes any real change, and a share of the second run's passes are then
    failed. If most trials fail, failures are passed instead. None if no change is large enough.
    """
    import numpy as np

    if not tasks:
        return None
    table = np.array(sorted(tasks)).reshape(-1, 4).T
    passes, trials, drawn = table[0] + table[2], table[1] + table[3], table[3]
    if (passes / trials).mean() < 0.5:
        passes = trials - passes
    reassigned = np.random.default_rng(0).hypergeometric(
        passes, trials - passes, drawn, (_SIMULATIONS, len(tasks))
    )

    def found(share: float) -> bool:
        lost = np.random.default_rng(1).binomial(reassigned, share)
        return _power(reassigned - lost, passes - lost, trials, drawn) >= POWER

    low, high = 0.0, 1.0
    if not found(high):
        return None
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if found(middle) else (middle, high)
    return round(float(high * (passes / trials).mean()), 4)


def _power(after: Ints, passes: Ints, trials: Ints, drawn: Ints) -> float:
    """The share of rows found worse, by the test's normal form with a continuity correction."""
    rate = passes / trials
    shortfall = (drawn * rate - after).sum(axis=1)
    variance = (drawn * rate * (1 - rate) * (trials - drawn) / (trials - 1)).sum(axis=1)
    return float((shortfall - 0.5 >= Z * variance**0.5).mean())
