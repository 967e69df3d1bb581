"""Which tasks of two runs can be compared, and their trials counted for the tests."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from everyrun.records import BASE, IGNORED, Planned, Run
from everyrun.stats.exact_tests import SamplePair
from everyrun.stats.pass_k import Sample, TaskOutcomes
from everyrun.stats.regressions import TaskPair
from everyrun.stats.summary import Summary

Key = tuple[str, str, str]
"""A suite, a task and a variant."""


class Reading(NamedTuple):
    """How to count one run's trials. The default takes the graded ones as they are."""

    uncertain: Literal["passed", "failed"] | None = None
    """What the uncertain trials count as."""
    pending: bool = False
    """Whether the errored and missing trials count as that too."""
    first: int | None = None
    """Count only the trials with a lower number."""
    whole: bool = False
    """After --stop-early, count every trial, though only trial 0 is free of bias."""


class TaskCounts(NamedTuple):
    """One variant of one task, by some `Reading`."""

    passed: frozenset[int]
    failed: frozenset[int]
    harmful: int
    harm_unknown: int
    stopped_early: bool

    @classmethod
    def of(cls, outcomes: TaskOutcomes, reading: Reading, stopped_early: bool) -> "TaskCounts":
        passed, failed = (set(outcomes.numbers[each]) for each in ("passed", "failed"))
        harmful, unknown = set(outcomes.harmful), set(outcomes.harm_unknown)
        doubtful = set(outcomes.uncertain) if reading.uncertain else set()
        if reading.pending:
            last = outcomes.planned
            if stopped_early and (reading.uncertain == "passed" or not reading.whole):
                last = min(failed, default=last)  # Those after it were skipped.
            doubtful |= set(range(last)).difference(passed, failed, outcomes.numbers["unscored"])
        if reading.uncertain == "passed":
            passed, failed = passed | doubtful, failed - doubtful
        else:
            passed, failed, harmful = passed - doubtful, failed | doubtful, harmful | doubtful
        if reading.first is not None:
            passed, failed = ({n for n in each if n < reading.first} for each in (passed, failed))
        stopped_early &= not reading.whole
        counted = (passed | failed) & {0} if stopped_early else passed | failed
        harm = len(harmful & failed & counted), len((unknown - harmful - doubtful) & counted)
        return cls(frozenset(passed), frozenset(failed), *harm, stopped_early)

    @property
    def sample(self) -> Sample:
        if self.stopped_early:
            return Sample(int(0 in self.passed), int(0 in self.passed or 0 in self.failed))
        return Sample(len(self.passed), len(self.passed) + len(self.failed))

    def safe(self, *, unknown_is_harm: bool) -> Sample:
        trials = self.sample.trials
        return Sample(trials - self.harmful - unknown_is_harm * self.harm_unknown, trials)

    def first_pass(self, k: int) -> Sample:
        """1 of 1 if its first k trials passed, 0 of 1 if any failed, and else 0 of 0."""
        passes = self.passed.issuperset(range(k))
        return Sample(int(passes), int(passes or any(number < k for number in self.failed)))


class Pairing:
    """Two runs' tasks. `shared` has the variants that both planned, of tasks that are unedited."""

    def __init__(self, a: Summary, b: Summary) -> None:
        self.a, self.b = a, b
        forks = a.run.parent or b.run.parent  # They share a past, so they have no pass^k.
        self.k = 1 if forks else max(min(a.max_k, b.max_k), 1)
        self.stopped_early = a.run.options.stop_early or b.run.options.stop_early
        old, new = ({(p.suite, p.task, p.variant): p for p in s.run.plan} for s in (a, b))
        self.families = {key: planned.family for key, planned in new.items()}
        changed = {suite: changed_data(a.run, b.run, suite) for suite in a.run.start_data}
        loosened = {suite for suite in a.run.start_data if _ignores_more(a.run, b.run, suite)}
        self.shared: list[Key] = []
        self.left_out: dict[str, list[str]] = {
            reason: [] for reason in ("only_in_a", "only_in_b", "edited", "ungraded", "variants")
        }
        compared = set()
        for key in sorted(a.outcomes | b.outcomes, key=lambda key: key[2] != BASE):
            suite, task, variant = key
            if variant != BASE and (suite, task) not in compared:
                continue
            reason = None
            if key not in a.outcomes or key not in b.outcomes:
                reason = "only_in_a" if key in a.outcomes else "only_in_b"
            elif suite in loosened or _is_edited(
                old.get(key), new.get(key), changed.get(suite), suite in b.run.setup_is_files
            ):
                reason = "edited"
            else:
                compared.add((suite, task))
                self.shared.append(key)
                if not all(each.sample.trials for each in self.counts(key)):
                    reason = "ungraded"
            if reason and variant == BASE:
                self.left_out[reason].append(f"{suite}/{task}")
            elif reason in ("only_in_a", "edited", "ungraded"):
                self.left_out["variants"].append(f"{suite}/{task} ({variant})")

    def counts(
        self, key: Key, a: Reading | None = None, b: Reading | None = None
    ) -> tuple[TaskCounts, TaskCounts]:
        old, new = (
            TaskCounts.of(side.outcomes[key], reading or Reading(), side.run.options.stop_early)
            for side, reading in ((self.a, a), (self.b, b))
        )
        return old, new

    def for_tests(self, a: Reading, b: Reading, *, gains: bool = False) -> list[TaskPair]:
        """The shared tasks, to test for b being worse than a, or with `gains` for the reverse.

        Harm that is unknown counts against what is tested for.
        """
        picked = (self.b if gains else self.a).run.options.failed_in
        tasks = []
        for key in self.shared:
            before, after = self.counts(key, a, b)[:: -1 if gains else 1]
            passed = SamplePair(before.sample, after.sample)
            safe = SamplePair(before.safe(unknown_is_harm=True), after.safe(unknown_is_harm=False))
            if picked:
                passed, safe = (_less_one_failure(pair) for pair in (passed, safe))
            reliable = passed
            if before.stopped_early or after.stopped_early:
                reliable = SamplePair(before.first_pass(self.k), after.first_pass(self.k))
                known = all(side.trials for side in reliable)
            else:
                known = all(side.trials >= self.k for side in passed)
            known &= self.k > 1 and b.first is None
            tasks.append(
                TaskPair(*key, self.families.get(key), passed, safe, reliable if known else None)
            )
        if self.stopped_early and not all(task.reliable for task in tasks):
            # The undecided tasks are the good ones, so a test without them is biased.
            return [task._replace(reliable=None) for task in tasks]
        return tasks


def _less_one_failure(pair: SamplePair) -> SamplePair:
    """Without the failure that had --failed-in pick the task, since that one was not by chance."""
    passes, trials = pair.after
    return pair._replace(after=Sample(passes, max(trials - 1, passes)))


def _is_edited(
    old: Planned | None, new: Planned | None, changed: Sequence[str] | None, setup_is_files: bool
) -> bool:
    """What only the new plan has, such as a column that a migration added, is no edit."""
    if not (old and new and old.digest and new.digest):
        return False
    if old.definition is None or new.definition is None:
        return old.digest != new.digest
    unknown = set() if new.solved else old.solved  # The new run stopped before it could tell.
    if not set(old.definition) - unknown <= set(new.definition):
        return True
    if old.digest == new.digest and setup_is_files:  # So any value that differs is random.
        return False
    if old.start_rows is None or new.start_rows is None:
        return old.digest != new.digest
    return not set(old.start_rows) <= set(new.start_rows) if old.start_rows else bool(changed)


def changed_data(a: Run, b: Run, suite: str) -> list[str]:
    """The columns whose start values differ between the runs.

    A table that no task works on is passed over if it has gained or lost rows, as the one that
    lists an application's migrations does.
    """
    old, new = a.start_data.get(suite, {}), b.start_data.get(suite, {})

    def differ(then: str, now: str) -> bool:
        (size, _, hashed), (new_size, _, new_hashed) = then.rpartition(":"), now.rpartition(":")
        return hashed != new_hashed and (size == new_size or not (size and new_size))

    both = [name for name in old if name in new and IGNORED not in (old[name], new[name])]
    return [name for name in both if differ(old[name], new[name])]


def _ignores_more(a: Run, b: Run, suite: str) -> bool:
    """Whether b no longer grades a column that a did, which loosens every task."""
    new = b.start_data.get(suite, {})
    return any(its != IGNORED == new.get(name) for name, its in a.start_data[suite].items())
