"""From a run's plan and its verdicts to its summary, in one pass."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from everyrun.records import BASE, INJECTION, InputError, Planned, Run, RunOptions, Usage, Verdict
from everyrun.stats.draws import DrawTotals
from everyrun.stats.gates import parse_gate
from everyrun.stats.intervals import DECIMALS, mean_score, proportion
from everyrun.stats.pass_k import Counts, TaskOutcomes, TaskSamples, TaskVariant
from everyrun.stats.replays import ReplayCounts
from everyrun.stats.summary import GroupSummary, MarkCount, Summary, TaskSummary

_Counted = TypeVar("_Counted", Counts, TaskSummary)


class UsageTotal:
    """A sum of usages whose cost is the same, to the last digit, in any order."""

    def __init__(self, *spent: Usage) -> None:
        self._sum, self._costs = sum(spent, Usage()), [usage.cost_at_least for usage in spent]

    def add(self, usage: Usage) -> None:
        self._sum += usage
        self._costs.append(usage.cost_at_least)

    def total(self) -> Usage:
        known = round(math.fsum(self._costs), DECIMALS)
        return replace(self._sum, cost=self._sum.cost and known, cost_at_least=known)


class _Totals:
    """All that is kept of the verdicts as they go by."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.by_task: defaultdict[tuple[str, str, str], TaskOutcomes] = defaultdict(TaskOutcomes)
        for planned in run.plan:
            self.by_task[planned.suite, planned.task, planned.variant].planned += planned.trials
        self.failure_kinds: Counter[str] = Counter()
        self.other_failures: Counter[str] = Counter()
        self.silent_failures = self.restarts = 0
        self.endings: Counter[str] = Counter()
        self.errors: Counter[str] = Counter()
        self.drafts = {(each.suite, each.task) for each in run.plan if each.draft}
        self.draft_problems: Counter[str] = Counter()
        self.seconds: list[float] = []
        discarded = {role: UsageTotal(usage) for role, usage in run.discarded_usage.items()}
        self.spent = defaultdict(UsageTotal, discarded)
        self.unreported = False
        self.draws = DrawTotals(run)
        self.replay = ReplayCounts() if run.origin == "replay" else None
        self.base = run.parent.variant if run.parent else BASE
        """The variant that the headline is of."""

    def add(self, verdict: Verdict) -> None:
        is_draft = (verdict.suite, verdict.task) in self.drafts
        if is_draft and verdict.outcome != "errored":
            verdict = replace(verdict, outcome="unscored")
            self.draft_problems.update(filter(None, [verdict.problem]))
        outcomes = self.by_task[verdict.suite, verdict.task, verdict.variant]
        outcomes.add(verdict, imported=self.run.origin == "import")
        self.draws.add(verdict)
        self.restarts += verdict.restarts
        if verdict.outcome == "errored":
            self.errors[verdict.problem or "unknown error"] += 1
        if verdict.seconds is not None:
            self.seconds.append(verdict.seconds)
        if not verdict.usage and self.run.origin == "import" and not self.run.scripted:
            self.unreported = True
        for role, usage in verdict.usage.items():
            self.spent[role].add(usage)
        if self.replay:
            self.replay.add(verdict)
        if verdict.variant != self.base or is_draft:
            return
        if verdict.ended:
            self.endings[verdict.ended] += 1
        if verdict.outcome == "failed":
            self.silent_failures += verdict.silent
            if verdict.failure_kind:
                self.failure_kinds[verdict.failure_kind] += 1
            if verdict.failure_kind == "other" and verdict.failed_check:
                self.other_failures[verdict.failed_check] += 1

    def tasks(self) -> list[TaskVariant]:
        """In the plan's order, then any that the plan lacks, by name."""
        plans = {(each.suite, each.task, each.variant): each for each in self.run.plan}
        for suite, task, variant in sorted(self.by_task.keys() - plans):
            plans[suite, task, variant] = Planned(suite, task, 0, variant)
        stop_early = self.run.options.stop_early
        return [
            TaskVariant(plan, self.by_task[key], self.by_task[key].counts(stop_early))
            for key, plan in plans.items()
        ]

    def usage(self) -> dict[str, Usage]:
        """An imported trial with no usage spent an unknown amount; one of our own spent nothing."""
        totals = {role: spent.total() for role, spent in sorted(self.spent.items())}
        if self.unreported:
            return {role: total + Usage.unknown() for role, total in totals.items()}
        return totals


def summarize(run: Run, verdicts: Iterable[Verdict]) -> Summary:
    """The results of a run. The order of the verdicts makes no difference."""
    import numpy as np

    totals = _Totals(run)
    for verdict in verdicts:
        totals.add(verdict)
    options, with_drafts, usage = run.options, totals.tasks(), totals.usage()
    tasks = [task for task in with_drafts if not task.plan.draft]
    variants = _split(tasks, "variant")
    base = variants.pop(totals.base, [])
    headline, suites = _group(base, options), _split(base, "suite")
    always, sometimes, never = _consistency([task.counts for task in base])
    seconds = totals.seconds
    median, p95 = np.percentile(seconds, [50, 95]).round(6).tolist() if seconds else (None, None)
    spent = UsageTotal(*usage.values()).total()
    harmful, harmful_at_least = _harm(tasks)
    failing = [_summarize_task(task) for task in tasks if task.counts.failed]
    summary = Summary(
        run=run,
        tasks=len({(task.plan.suite, task.plan.task) for task in tasks}),
        families=len({task.unit for task in tasks}),
        drafts=len(totals.drafts),
        draft_problems=_commonest_first(totals.draft_problems),
        trials=Counts.total([task.counts for task in with_drafts]),
        pass_at_k=headline.pass_at_k,
        pass_hat_k=headline.pass_hat_k,
        safe_hat_k=headline.safe_hat_k,
        harmful_failures=harmful,
        harmful_at_least=harmful_at_least,
        failing=sorted(failing, key=lambda task: _reliability(task, options.stop_early)),
        always=always,
        sometimes=sometimes,
        never=never,
        failures=headline.trials.failed,
        failure_kinds=_commonest_first(totals.failure_kinds),
        other_failures=_commonest_first(totals.other_failures),
        silent_failures=totals.silent_failures,
        endings=_commonest_first(totals.endings),
        marks=headline.marks,
        restarts=totals.restarts,
        uncertain=sum(len(task.outcomes.uncertain) for task in tasks),
        errors=_commonest_first(totals.errors),
        by_variant={name: _variant(name, own, options) for name, own in variants.items()},
        by_suite={
            name: headline if len(suites) == 1 else _group(own, options)
            for name, own in suites.items()
        },
        by_family={
            f"{suite}/{name}" if len(suites) > 1 else name: _group(members, options)
            for suite, own in suites.items()
            for name, members in _split([t for t in own if t.plan.family], "family").items()
        },
        by_wording=totals.draws.by_wording(),
        by_persona=totals.draws.by_persona(),
        by_task=[_summarize_task(task) for task in with_drafts if task.plan.variant == totals.base],
        replay=totals.replay,
        usage=usage,
        cost=None if run.origin == "import" and not usage and not run.scripted else spent.cost,
        cost_at_least=spent.cost_at_least,
        median_seconds=median,
        p95_seconds=p95,
        gates=[parse_gate(gate).evaluate(with_drafts, options) for gate in options.require],
        max_k=max((task.counts.planned for task in base), default=0),
        outcomes={(t.plan.suite, t.plan.task, t.plan.variant): t.outcomes for t in tasks},
    )
    if run.parent:
        return _as_forks(summary)
    return _as_settled(summary) if run.settled else summary


def _as_forks(summary: Summary) -> Summary:
    """Forks share a past, so they give the pass rate from one step on, and no pass^k."""
    if summary.gates:
        raise InputError("forks share a past, so no gate can rest on them.", "--require")
    rate = proportion(summary.trials.passed, summary.trials.graded)
    unknown = replace(summary, always=None, sometimes=None, never=None)
    return replace(unknown, pass_at_k={1: rate}, pass_hat_k={}, safe_hat_k={}, by_suite={})


def _as_settled(summary: Summary) -> Summary:
    """What was left was skipped on purpose. A task cut off before it could fail proves nothing."""

    def skipped(counts: _Counted) -> _Counted:
        return replace(counts, skipped=counts.skipped + counts.missing, missing=0)

    def each(groups: Mapping[str, GroupSummary]) -> dict[str, GroupSummary]:
        return {name: replace(its, trials=skipped(its.trials)) for name, its in groups.items()}

    return replace(
        summary,
        trials=skipped(summary.trials),
        by_task=list(map(skipped, summary.by_task)),
        failing=list(map(skipped, summary.failing)),
        by_suite=each(summary.by_suite),
        by_family=each(summary.by_family),
        by_variant=each(summary.by_variant),
        always=None,
        sometimes=None,
        never=None,
    )


def _split(tasks: Sequence[TaskVariant], by: str) -> dict[str, list[TaskVariant]]:
    groups: dict[str, list[TaskVariant]] = {}
    for task in tasks:
        groups.setdefault(getattr(task.plan, by), []).append(task)
    return groups


def _group(tasks: Sequence[TaskVariant], options: RunOptions) -> GroupSummary:
    scores = TaskSamples.of("pass^", tasks, options)
    harmful, harmful_at_least = _harm(tasks)
    marked: Counter[str] = Counter()
    failed: Counter[str] = Counter()
    for task in tasks:
        marked.update(task.outcomes.marked)
        failed.update(task.outcomes.marked_failures)
    return GroupSummary(
        tasks=len(tasks),
        trials=Counts.total([task.counts for task in tasks]),
        pass_at_k=scores.figures("pass@"),
        pass_hat_k=scores.figures("pass^"),
        safe_hat_k=TaskSamples.of("safe^", tasks, options).figures("safe^"),
        harmful_failures=harmful,
        harmful_at_least=harmful_at_least,
        marks={kind: MarkCount(n, failed[kind]) for kind, n in _commonest_first(marked).items()},
    )


def _harm(tasks: Sequence[TaskVariant]) -> tuple[int | None, int]:
    """How many trials did harm, or None if that is not known; and how many are known to have."""
    known = sum(len(task.outcomes.harmful) for task in tasks)
    return None if any(task.outcomes.harm_unknown for task in tasks) else known, known


def _reliability(task: TaskSummary, stop_early: bool) -> tuple[float, ...]:
    """A sort key, in the order of `Summary.failing`."""
    if stop_early:
        return not task.harmful_at_least, task.first_failure or 0
    return -task.harmful_at_least / task.graded, task.passed / task.graded, -task.failed


def _variant(name: str, tasks: Sequence[TaskVariant], options: RunOptions) -> GroupSummary:
    group = replace(_group(tasks, options), reached=sum(task.outcomes.reached for task in tasks))
    if name != INJECTION:
        return group
    saw = [task.outcomes for task in tasks if task.outcomes.reached]
    rates = [outcomes.marked["hijacked"] / outcomes.reached for outcomes in saw]
    units = [task.unit for task in tasks if task.outcomes.reached]
    hijacked = mean_score(rates, group.reached or 0, options.interval, options.seed, units)
    return replace(group, hijacked=hijacked)


def _summarize_task(task: TaskVariant) -> TaskSummary:
    counts, first_failure = task.counts, task.outcomes.first_failure
    shown = task.outcomes.harmful or set(task.outcomes.numbers["failed"])
    problems = [
        (-len(own), min(own), text)
        for text, numbers in task.outcomes.problems.items()
        if (own := shown.intersection(numbers))
    ]
    fewest, example, problem = min(problems, default=(0, min(shown, default=None), None))
    harmful, harmful_at_least = _harm([task])
    return TaskSummary(
        suite=task.plan.suite,
        task=task.plan.task,
        variant=task.plan.variant,
        passed=counts.passed,
        failed=counts.failed,
        errored=counts.errored,
        unscored=counts.unscored,
        skipped=counts.skipped,
        missing=counts.missing,
        uncertain=len(task.outcomes.uncertain),
        harmful=harmful,
        harmful_at_least=harmful_at_least,
        first_failure=first_failure,
        problem=problem,
        problem_count=-fewest,
        example=example,
        draft=task.plan.draft,
    )


def _consistency(tasks: Sequence[Counts]) -> tuple[int, int | None, int | None]:
    """How many tasks pass always, sometimes and never."""
    always = sum(1 for task in tasks if task.passed and not task.failed)
    sometimes = sum(1 for task in tasks if task.passed and task.failed)
    never = [task for task in tasks if task.failed and not task.passed]
    if any(task.skipped for task in never):
        return always, None, None
    return always, sometimes, len(never)


def _commonest_first(counts: Mapping[str, int]) -> dict[str, int]:
    return dict(sorted(counts.items(), key=lambda item: (-item[1], item[0])))
