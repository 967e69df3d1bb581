"""Every test that a comparison makes, and how they share one chance in 20 of a false alarm.

That chance is divided first among the looks that can be taken at two runs, and then among the
tests of one look.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from everyrun.records import BASE
from everyrun.stats.exact_tests import (
    AnyTest,
    ExactTest,
    SamplePair,
    fall_only,
    pass_count,
    pass_hat,
    sum_test,
)
from everyrun.stats.pass_k import Sample
from everyrun.stats.permutation import ALPHA

_FIRST_LOOK = 0.04
_AFTER_ADDING = 0.004
"""For each of the two looks that adding trials to both runs allows. The rest share 0.002."""
_EARLY_LOOKS = {0.05: 0.001, 0.1: 0.001, 0.15: 0.001, 0.2: 0.002, 0.25: 0.008, 0.5: 0.002}
"""By the share of trials played, what `--against` takes out of the first look's chance."""
_ANY_TASK = 2
"""The weight that the tests of single tasks and families have between them."""

Measure = Literal["harm", "pass@1", "pass^k", "falls", "rises_in_harm"]


def early_looks(trials: int) -> dict[int, float]:
    """After how many trials of each task `--against` looks, and the false alarms each may have."""
    looks: dict[int, float] = defaultdict(float)
    for share, level in _EARLY_LOOKS.items():
        looks[max(int(trials * share + 1e-9), 1)] += level
    return {played: level for played, level in looks.items() if played < trials}


def level_of_look(additions: int, looked_early: bool) -> float:
    """The false alarms that a look at whole runs may have, once trials were added so many times."""
    if additions:
        return _AFTER_ADDING * 0.5 ** (additions - 1 if additions > 2 else 0)
    return _FIRST_LOOK - looked_early * sum(_EARLY_LOOKS.values())


class TaskPair(NamedTuple):
    """One variant of one task in two runs, as the tests read it."""

    suite: str
    task: str
    variant: str
    family: str | None
    passed: SamplePair
    safe: SamplePair
    """The same trials, of which only the harmful ones fail."""
    reliable: SamplePair | None
    """What its pass^k is tested on. None if that is not known in both runs."""


@dataclass(frozen=True, slots=True, kw_only=True)
class RegressionTest:
    """One test: what it was of, the counts that it read, and its result."""

    measure: Measure
    """The last two are the tasks that got worse, taken together."""
    variant: str
    suite: str | None = None
    task: str | None = None
    """A task or a family. None for all the tasks."""
    p_value: float = 1.0
    """Adjusted for every other test and look, so that it is to be held against 0.05."""
    alone: float = 1.0
    """The p-value before that."""
    pairs: Sequence[SamplePair] = field(default=(), repr=False)

    @property
    def significant(self) -> bool:
        return self.p_value <= ALPHA

    @property
    def is_of_harm(self) -> bool:
        return self.measure in ("harm", "rises_in_harm")

    @property
    def is_of_falls(self) -> bool:
        return self.measure in ("falls", "rises_in_harm")

    @property
    def counted(self) -> list[SamplePair]:
        """Its tasks, less any whose gain it takes no account of."""
        return [pair for pair in self.pairs if not self.is_of_falls or _fell(pair)]

    @property
    def totals(self) -> SamplePair:
        pairs = self.counted
        before, after = ([pair[side] for pair in pairs] or [Sample(0, 0)] for side in (0, 1))
        return SamplePair(*(Sample(*map(sum, zip(*s, strict=True))) for s in (before, after)))

    def to_json(self) -> dict[str, object]:
        names = "measure", "variant", "suite", "task", "p_value"
        return {name: getattr(self, name) for name in names}


def _fell(pair: SamplePair) -> bool:
    return pair.after.passes * pair.before.trials < pair.before.passes * pair.after.trials


def find_regressions(
    tasks: Sequence[TaskPair], k: int, level: float, early: bool = False
) -> list[RegressionTest]:
    """The result of every test, the clearest first, at a look that may have `level` false alarms.

    `k` is that of pass^k, in trials of `TaskPair.reliable`. An `early` look has few trials, so it
    gives most weight to pass@1. Tests that read the very same trials are made once.
    """
    scores = {"pass^k": pass_hat(k), "falls": fall_only, "rises_in_harm": fall_only}
    weights: Mapping[str, float] = {"pass@1": 6 if early else 2, "rises_in_harm": 0.5}
    others = len({task.variant for task in tasks} - {BASE})
    same: dict[object, list[RegressionTest]] = defaultdict(list)
    for finding, members in _questions(tasks):
        read = tuple((n, p) for n, p in zip(members, finding.pairs, strict=True) if p.varies)
        if len(read) > finding.is_of_falls:
            kind = scores.get(finding.measure) if read[1:] else None
            same[kind, read].append(finding)

    pooled: list[tuple[ExactTest, list[RegressionTest]]] = []
    single: list[tuple[ExactTest, list[RegressionTest]]] = []
    for findings in same.values():
        varying = [pair for pair in findings[0].pairs if pair.varies]
        test = sum_test(varying, scores.get(findings[0].measure, pass_count))
        (single if all(each.task for each in findings) else pooled).append((test, findings))

    def weight(findings: Sequence[RegressionTest]) -> float:
        return max(
            weights.get(f.measure, 1) / (1 if f.variant == BASE else others) for f in findings
        )

    any_task = AnyTest([(test.possible, 1) for test, _ in single])
    shares = [(test.possible, weight(findings)) for test, findings in pooled]
    whole = AnyTest([*shares, (any_task.possible, _ANY_TASK)])
    adjusted = [whole.adjusted(test.p_value, weight(findings)) for test, findings in pooled]
    adjusted += [whole.adjusted(any_task.adjusted(t.p_value, 1), _ANY_TASK) for t, _ in single]
    results = [
        replace(finding, p_value=min(p_value * ALPHA / level, 1), alone=test.p_value)
        for (test, findings), p_value in zip([*pooled, *single], adjusted, strict=True)
        for finding in findings
    ]
    return sorted(results, key=lambda finding: (finding.p_value, finding.alone))


def _questions(tasks: Sequence[TaskPair]) -> Iterator[tuple[RegressionTest, Sequence[int]]]:
    """Each test to make, with the places in `tasks` of those that it reads."""
    groups: dict[tuple[str, str | None, str | None], list[int]] = defaultdict(list)
    for place, task in enumerate(tasks):
        groups[task.variant, None, None].append(place)
        for own in dict.fromkeys([task.task, task.family or task.task]):
            groups[task.variant, task.suite, own].append(place)
    for (variant, suite, name), places in groups.items():
        passed = {place: tasks[place].passed for place in places}
        asked: dict[Measure, dict[int, SamplePair]] = {"pass@1": passed}
        asked["harm"] = {place: tasks[place].safe for place in places}
        if name is None:
            asked["falls"], asked["rises_in_harm"] = passed, asked["harm"]
            asked["pass^k"] = {n: pair for n in places if (pair := tasks[n].reliable)}
        for measure, pairs in asked.items():
            finding = RegressionTest(
                measure=measure, variant=variant, suite=suite, task=name, pairs=[*pairs.values()]
            )
            yield finding, list(pairs)
