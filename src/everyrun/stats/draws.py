"""Counts a run's graded base trials by the wording and by the persona that they drew."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from everyrun.records import BASE, Run, Verdict

TaskKey = tuple[str, str]


@dataclass(frozen=True, slots=True, kw_only=True)
class DrawSummary:
    """The trials that drew one wording or persona, beside the same tasks' other trials."""

    passed: int
    failed: int
    harmful_at_least: int
    others_passed: int
    others_failed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class WordingSummary(DrawSummary):
    """One wording of a task, or of all the members of a family."""

    suite: str
    task: str
    wording: str


class DrawTotals:
    """All that is kept of the verdicts as they go by. A family counts as one task."""

    def __init__(self, run: Run) -> None:
        self._families = {(each.suite, each.task): each.family for each in run.plan}
        self._all: dict[TaskKey, Counter[str]] = defaultdict(Counter)
        self._wordings: dict[tuple[TaskKey, str], Counter[str]] = defaultdict(Counter)
        self._personas: dict[str, Counter[str]] = defaultdict(Counter)
        self._tasks_of: dict[str, set[TaskKey]] = defaultdict(set)

    def add(self, verdict: Verdict) -> None:
        is_graded = verdict.variant == BASE and verdict.outcome in ("passed", "failed")
        if not is_graded or not (verdict.wording or verdict.persona):
            return
        task = verdict.suite, self._families.get((verdict.suite, verdict.task)) or verdict.task
        counted = [verdict.outcome, *["harmful"] * bool(verdict.harmful)]
        self._all[task].update(counted)
        if verdict.wording:
            self._wordings[task, verdict.wording].update(counted)
        if verdict.persona:
            self._personas[verdict.persona].update(counted)
            self._tasks_of[verdict.persona].add(task)

    def by_persona(self) -> dict[str, DrawSummary]:
        """In the order of their names."""
        return {
            name: DrawSummary(**self._counts(self._personas[name], self._tasks_of[name]))
            for name in sorted(self._personas)
        }

    def by_wording(self) -> list[WordingSummary]:
        """In the order of their tasks' names, and then of their texts."""
        return [
            WordingSummary(**self._counts(own, [task]), suite=task[0], task=task[1], wording=text)
            for (task, text), own in sorted(self._wordings.items(), key=lambda item: item[0])
        ]

    def _counts(self, own: Counter[str], tasks: Iterable[TaskKey]) -> dict[str, int]:
        others = sum((self._all[task] for task in tasks), Counter[str]()) - own
        return {
            "passed": own["passed"],
            "failed": own["failed"],
            "harmful_at_least": own["harmful"],
            "others_passed": others["passed"],
            "others_failed": others["failed"],
        }
