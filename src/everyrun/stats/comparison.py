"""Two runs, task by task: what changed, and whether it is more than noise."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from math import comb
from statistics import fmean
from typing import Any, Literal

from everyrun.records import BASE, Run
from everyrun.stats.exact_tests import SamplePair
from everyrun.stats.intervals import DECIMALS, Figure, mean_difference
from everyrun.stats.json_fields import json_fields
from everyrun.stats.pairing import Key, Pairing, Reading, TaskCounts, changed_data
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import paired_test
from everyrun.stats.power import more_trials, smallest_change
from everyrun.stats.regressions import RegressionTest, early_looks, find_regressions, level_of_look
from everyrun.stats.summary import Summary

_Verdict = Literal["worse", "better", "no_change", "incomplete"]
_WORTH_SETTLING = 0.15
"""A fall with a p-value below this, before any adjustment, is one that more trials could settle."""
_SHARE_OF_ONE_TEST = 0.5
"""About how much of a look's false alarms pass@1 gets, and the single tasks between them."""


@dataclass(frozen=True, slots=True)
class FigureChange:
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
    """More than noise, allowing for all the other tests."""

    @property
    def difference(self) -> float:
        return self.b.rate - self.a.rate

    def to_json(self) -> dict[str, Any]:
        samples = {"a": self.a, "b": self.b}
        return asdict(self) | {
            name: {"passed": each.passes, "trials": each.trials} for name, each in samples.items()
        }


@dataclass(frozen=True, slots=True)
class VariantChange:
    """The figures of one variant in both runs."""

    k: int
    pass_at_1: FigureChange
    pass_hat_k: FigureChange
    safe_hat_k: FigureChange

    def to_json(self) -> dict[str, Any]:
        return {
            "pass_at_k": {"1": json_fields(self.pass_at_1)},
            "pass_hat_k": {str(self.k): json_fields(self.pass_hat_k)},
            "safe_hat_k": {str(self.k): json_fields(self.safe_hat_k)},
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """Run b against run a, on the unedited tasks that both graded."""

    a: Summary
    b: Summary
    tasks: int
    verdict: _Verdict
    """"worse" if any test says so, whatever the others say. "no_change" means that none was shown,
    and "incomplete" that uncertain or unplayed trials could decide it.
    """
    p_value: float
    """For a gain if b is better, and else for a regression. It allows for every test and look."""
    regressions: list[RegressionTest]
    """The tests by which b is worse, the clearest first."""
    k: int
    """The trials that each task was assigned, in the run with fewer."""
    base: VariantChange
    by_variant: dict[str, VariantChange]
    worse: list[TaskChange]
    """Every task whose pass rate fell in the base variant, furthest first."""
    better: list[TaskChange]
    smallest_change: float | None
    """The change in pass@1 that would be found 4 times in 5. None if even the largest would not."""
    unsettled: RegressionTest | None
    """The clearest fall that may be noise, if b is not worse."""
    more_trials: int | None
    """How many more of each task, in each run, would show that fall 4 times in 5 if it is real."""
    look: int
    """1, and one more for each time that trials were added to a run since both existed."""
    left_out: dict[str, list[str]]
    """Tasks, as suite/id, under "only_in_a", "only_in_b", "edited" and "ungraded". Under
    "variants" are a's variants of the other tasks that could not be compared.
    """
    warnings: list[str]

    @property
    def leaves_out_tasks(self) -> bool:
        """Whether anything that a tested was not compared, and so could hide a regression."""
        return any(tasks for reason, tasks in self.left_out.items() if reason != "only_in_b")

    def exit_status(self, accept_changed_tasks: bool = False) -> int:
        """As a gate: 1 for a regression, 3 if what was not compared could be one, and else 0."""
        if self.verdict == "worse":
            return 1
        whole = self.tasks and self.a.complete and self.b.complete and self.verdict != "incomplete"
        return 0 if whole and (accept_changed_tasks or not self.leaves_out_tasks) else 3

    def to_json(self) -> dict[str, Any]:
        return {
            "a": _side(self.a),
            "b": _side(self.b),
            "regression": self.verdict == "worse",
            **self.base.to_json(),
            **json_fields(self, without=("a", "b", "k", "base")),
        }


def _side(summary: Summary) -> dict[str, Any]:
    run = summary.run
    return {
        "run": run.id,
        "label": run.label,
        "model": run.options.model,
        "agent": run.options.agent,
        "scripted": run.scripted,
        "complete": summary.complete,
        "failed_in": run.options.failed_in,
        "regressed_at": run.regressed_at,
        "restarts": summary.restarts,
        "cost": summary.cost,
        "cost_at_least": summary.cost_at_least,
        "cost_per_trial": summary.cost_per_trial,
    }


def compare(a: Summary, b: Summary) -> Comparison:
    """Test whether b is worse than a in any way, or else better. `tasks` is 0 if none is shared."""
    pairing = Pairing(a, b)
    began = max(a.run.created_at, b.run.created_at)
    additions = sum(when >= began for side in (a, b) for when in side.run.extended_at)
    level = level_of_look(additions, looked_early=b.run.options.against is not None)
    verdict, falls, gains = _test(pairing, level)
    counts = {key: pairing.counts(key) for key in pairing.shared}
    graded = {key: both for key, both in counts.items() if all(c.sample.trials for c in both)}
    variants = {
        name: _figures(pairing, {key: both for key, both in graded.items() if key[2] == name})
        for name in dict.fromkeys([BASE, *(key[2] for key in graded)])
    }
    samples = {k: SamplePair(x.sample, y.sample) for k, (x, y) in graded.items() if k[2] == BASE}
    changes = _changes(samples, [*falls, *gains])
    unsettled, more = None, None
    if verdict in ("no_change", "better"):
        unsettled, more = _to_settle(falls, level_of_look(additions + 2, looked_early=False))
    return Comparison(
        a=a,
        b=b,
        tasks=len(samples),
        verdict=verdict,
        p_value=min((f.p_value for f in (gains if verdict == "better" else falls)), default=1.0),
        regressions=[finding for finding in falls if finding.significant],
        k=pairing.k,
        base=variants.pop(BASE),
        by_variant=variants,
        worse=sorted((c for c in changes if c.difference < 0), key=lambda c: c.difference),
        better=sorted((c for c in changes if c.difference > 0), key=lambda c: -c.difference),
        smallest_change=smallest_change(list(samples.values()), level * _SHARE_OF_ONE_TEST),
        unsettled=unsettled,
        more_trials=more,
        look=additions + 1,
        left_out=pairing.left_out,
        warnings=list(_warnings(a, b)),
    )


def look_early(a: Summary, b: Summary, played: int) -> list[RegressionTest]:
    """The tests of `--against` on b's first trials of each task. `played` is one of `early_looks`.

    Trials count by number and not by when they finished, and any without a verdict as passed.
    """
    level = early_looks(b.max_k).get(played)
    readings = Reading("failed"), Reading("passed", pending=True, first=played)
    return find_regressions(Pairing(a, b).for_tests(*readings), 1, level, True) if level else []


def _test(
    pairing: Pairing, level: float
) -> tuple[_Verdict, list[RegressionTest], list[RegressionTest]]:
    """The verdict, and the tests for falls and for gains, each with the doubt against it."""
    k = 1 if pairing.stopped_early else pairing.k

    def found(findings: Sequence[RegressionTest]) -> bool:
        return any(finding.significant for finding in findings)

    falls = find_regressions(pairing.for_tests(Reading("failed"), Reading("passed")), k, level)
    if played := pairing.b.run.regressed_at:
        early = look_early(pairing.a, pairing.b, played)
        falls = early if found(early) else falls
    at_worst = Reading("passed", pending=True), Reading("failed", pending=True)
    gains = find_regressions(pairing.for_tests(*at_worst, gains=True), k, level)
    if found(falls):
        return "worse", falls, gains
    if any(s.uncertain or not s.complete or s.trials.skipped for s in (pairing.a, pairing.b)):
        tasks = pairing.for_tests(*(reading._replace(whole=True) for reading in at_worst))
        if found(find_regressions(tasks, pairing.k, level)):
            return "incomplete", falls, gains
    return "better" if found(gains) else "no_change", falls, gains


def _to_settle(
    falls: Sequence[RegressionTest], level: float
) -> tuple[RegressionTest | None, int | None]:
    """The clearest fall that may be real, and the trials that it needs for a look at `level`."""
    leads = [f for f in falls if f.measure in ("pass@1", "harm") and f.alone <= _WORTH_SETTLING]
    if not leads:
        return None, None
    lead = min(leads, key=lambda finding: (finding.alone, not finding.task))
    rivals = {(each.variant, each.suite, each.task) for each in falls if each.task}
    if len(rivals) > 1:
        level *= _SHARE_OF_ONE_TEST / (len(rivals) if lead.task else 1)
    return lead, more_trials([pair for pair in lead.pairs if pair.varies], level)


def _figures(pairing: Pairing, counts: dict[Key, tuple[TaskCounts, TaskCounts]]) -> VariantChange:
    k = pairing.k

    def all_of_k(sample: Sample) -> float | None:
        return comb(sample.passes, k) / comb(sample.trials, k) if sample.trials >= k else None

    def reliable(task: TaskCounts) -> float | None:
        if not task.stopped_early:
            return all_of_k(task.sample)
        passes, known = task.first_pass(k)
        return passes if known else None

    def safe(task: TaskCounts) -> float | None:
        if task.stopped_early or task.harm_unknown:
            return None
        return all_of_k(task.safe(unknown_is_harm=False))

    def change(score: Callable[[TaskCounts], float | None], needs_all: bool) -> FigureChange:
        pairs = {key: (score(old), score(new)) for key, (old, new) in counts.items()}
        known = {key: (x, y) for key, (x, y) in pairs.items() if x is not None and y is not None}
        if not known or (needs_all and len(known) < len(pairs)):
            return FigureChange(None, None, Figure())
        a, b = (round(fmean(side), DECIMALS) for side in zip(*known.values(), strict=True))
        families = [(key[0], pairing.families.get(key) or key[1]) for key in known]
        return FigureChange(a, b, mean_difference([y - x for x, y in known.values()], families))

    # A task that is undecided after --stop-early is a good one, and one of unknown harm a bad. So
    # a figure without them would be biased.
    harm_unknown = any(task.harm_unknown for both in counts.values() for task in both)
    return VariantChange(
        k,
        pass_at_1=change(lambda task: task.sample.rate, needs_all=False),
        pass_hat_k=change(reliable, needs_all=pairing.stopped_early),
        safe_hat_k=change(safe, needs_all=pairing.stopped_early or harm_unknown),
    )


def _changes(
    samples: dict[Key, SamplePair], findings: Sequence[RegressionTest]
) -> list[TaskChange]:
    moved = {(f.suite, f.task, f.variant) for f in findings if f.significant and not f.is_of_harm}
    return [
        TaskChange(*key[:2], *pair, paired_test([pair]).p_value, key in moved)
        for key, pair in samples.items()
    ]


def _not_new_samples(a: Summary, b: Summary) -> Iterator[str]:
    if a.run.id and a.run.id == b.run.id:
        yield f"A and B are the same run, {a.run.id}, so nothing could have changed."
    for run in (side.run for side in (a, b) if side.run.options.replay):
        yield (
            f"Run {run.id} is a replay. It repeats recorded replies, so it shows nothing of how "
            "the agent's model acts now."
        )


def _warnings(a: Summary, b: Summary) -> Iterator[str]:
    yield from _not_new_samples(a, b)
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
            yield from _suite_changes(a.run, b.run, suite.name)
        elif suite.name in b.run.setup_is_files:
            continue
        if columns := changed_data(a.run, b.run, suite.name):
            yield (
                f"Start values of {suite.name} differ in {', '.join(columns[:8])}. That edits the "
                "tasks that rest on them. If the setup draws them at random, seed it."
            )
    yield from _caveats(a, b)
    yield from _caveats(b, a)


def _caveats(summary: Summary, other: Summary) -> Iterator[str]:
    """What is left out of one of the two runs, or may bias it."""
    if summary.run.options.failed_in:
        yield (
            f"Run {summary.run.id} has only tasks that were picked for failing, which tend to "
            f"do better next time. So one failure of each in {other.run.id} is not counted."
        )
    if not summary.complete and not summary.run.regressed_at:
        pending = summary.trials.pending
        yield f"Errored and missing trials of run {summary.run.id} are left out: {pending:,}."
    if summary.drafts:
        yield f"Draft tasks of run {summary.run.id} are left out: {summary.drafts:,}."
    if summary.restarts or summary.uncertain:
        yield (
            f"Restarts in run {summary.run.id}: {summary.restarts:,}. Trials whose outcome an "
            f"interruption may have changed: {summary.uncertain:,}. With --gateway, an outage "
            "costs one model call and not the trial."
        )
    if summary.run.options.stop_early:
        yield f"Run {summary.run.id} stopped early, so its pass@1 rests on trial 0 alone."


def _suite_changes(a: Run, b: Run, suite: str) -> Iterator[str]:
    """What a change to the suite's files may have done that no task's digest shows."""
    if any(p.definition is None for run in (a, b) for p in run.plan if p.suite == suite):
        yield (
            f"The files of {suite} changed between the runs, and so may its checks. One run is too "
            "old to tell, and any change to the start state counts as an edit. Run it again."
        )
        return
    old, new = (next(s.files for s in run.suites if s.name == suite) for run in (a, b))
    code = [name for name in new if name.endswith(".py") and old.get(name) != new[name]]
    if code and any(check.startswith("check:") for p in b.plan for check in p.checks):
        yield f"{', '.join(code)} of {suite} changed, and so may the code that a `check` calls."


def _user(summary: Summary) -> str | None:
    """The model that played the user, or "script". None if unknown, as for most imported runs."""
    options = summary.run.options
    if summary.run.origin == "import" or options.user_model:
        return options.user_model
    never_asked = summary.usage and "user" not in summary.usage
    return options.model if options.model and not never_asked else "script"
