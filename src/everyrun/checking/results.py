"""The results of `check`, for each task and for the suites as a whole."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Literal

FindingKind = Literal[
    "invalid",
    "solution_fails",
    "unstable",
    "noop_passes",
    "recital_passes",
    "mutant_survives",
    "consent_skipped",
    "number_misplaced",
    "contradiction",
    "errored",
]


@dataclass(frozen=True, slots=True)
class TaskFinding:
    """A fault in a task, and how to fix it."""

    kind: FindingKind
    problem: str
    fix: str


@dataclass(slots=True)
class TaskCheck:
    """The result of checking one task."""

    name: str
    """As `--task` takes it."""
    where: str | None
    has_solution: bool
    fixes: Mapping[str, str] = field(default_factory=dict)
    """The suite's own advice, which takes the place of the usual."""
    family: str | None = None
    reference_passed: bool = False
    stand_in_passed: bool = False
    """It has no solution, and an agent that did just what it expects passed."""
    unchecked: list[str] = field(default_factory=list)
    """The expectations that this stand-in could not meet, and that were left out."""
    mutants_tried: int = 0
    """Those that left a wrong state."""
    mutants_caught: int = 0
    needs_judge: bool = False
    """Some of what the task expects was left out."""
    trials: int = 0
    done: bool = False
    findings: list[TaskFinding] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    """Notes that do not fail the check."""

    @property
    def group(self) -> str:
        """Its family's name, or else its own."""
        return self.family or self.name

    def add(self, kind: FindingKind, problem: str, fix: str) -> None:
        self.findings.append(TaskFinding(kind, problem, self.fixes.get(kind, fix)))


@dataclass(slots=True)
class SuiteCheck:
    """The result of checking some suites. It is filled in as tasks finish, to show progress."""

    suites: list[str] = field(default_factory=list)
    tasks: list[TaskCheck] = field(default_factory=list)
    with_mutants: bool = True
    drafts: list[str] = field(default_factory=list)
    """The tasks with `draft: true`, which give no verdict to check."""
    sampled: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each family that was not checked whole, its `checked` and all its `members`."""
    warnings: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not any(task.findings for task in self.tasks)

    def having(self, kind: FindingKind) -> list[str]:
        return [task.name for task in self.tasks if any(f.kind == kind for f in task.findings)]

    def to_json(self) -> dict[str, Any]:
        mutants = {
            "tried": sum(task.mutants_tried for task in self.tasks),
            "caught": sum(task.mutants_caught for task in self.tasks),
        }
        unsolved = [task for task in self.tasks if not task.has_solution]
        return {
            "tasks": len(self.tasks),
            "reference_passed": sum(task.reference_passed for task in self.tasks),
            "noop_passed": self.having("noop_passes"),
            "recital_passed": self.having("recital_passes"),
            "mutants": mutants,
            "verified_by_expected_rows": [task.name for task in unsolved if task.stand_in_passed],
            "unverified": [task.name for task in unsolved if not task.stand_in_passed],
            "not_checked": {task.name: task.unchecked for task in self.tasks if task.unchecked},
            "drafts": self.drafts,
            "sampled": self.sampled,
            "judge_not_checked": [task.name for task in self.tasks if task.needs_judge],
            "findings": [
                {"task": task.name, "where": task.where, **asdict(finding)}
                for task in self.tasks
                for finding in task.findings
            ],
            "warnings": self.warnings,
        }
