"""The results of a run, and the JSON document that commands print."""

from dataclasses import dataclass, field
from typing import Any

from everyrun.records import BASE, Parent, Run, Usage
from everyrun.stats.draws import DrawSummary, WordingSummary
from everyrun.stats.gates import GateResult
from everyrun.stats.intervals import Figure
from everyrun.stats.json_fields import json_fields
from everyrun.stats.pass_k import Counts, TaskOutcomes
from everyrun.stats.replays import ReplayCounts


@dataclass(frozen=True, slots=True)
class MarkCount:
    """How many trials carry one kind of mark, and how many of those failed."""

    trials: int
    failed: int


@dataclass(frozen=True, slots=True, kw_only=True)
class TaskSummary:
    """One variant of one task."""

    suite: str
    task: str
    variant: str = BASE
    passed: int
    failed: int
    errored: int = 0
    unscored: int = 0
    skipped: int = 0
    missing: int = 0
    uncertain: int = 0
    """Of the graded trials, those whose outcome an interruption may have changed."""
    harmful: int | None = 0
    """Of the failed trials, those that did harm. None if that is not known of some trial."""
    harmful_at_least: int = 0
    first_failure: int | None = None
    """The lowest number of a failed trial."""
    problem: str | None = None
    """The commonest reason that its harmful trials failed, or else that any did. Of equally common
    ones, that of the earliest trial."""
    problem_count: int = 0
    example: int | None = None
    """The lowest number of a trial that shows `problem`, or else of any that failed."""
    draft: bool = False

    @property
    def graded(self) -> int:
        return self.passed + self.failed


@dataclass(frozen=True, slots=True, kw_only=True)
class GroupSummary:
    """One variant over all suites, or the base variant of one suite or family."""

    tasks: int
    trials: Counts
    pass_at_k: dict[int, Figure]
    pass_hat_k: dict[int, Figure]
    safe_hat_k: dict[int, Figure]
    harmful_failures: int | None
    """None if the harm of some trial is not known."""
    harmful_at_least: int
    marks: dict[str, MarkCount]
    reached: int | None = None
    """For a variant, the trials that met its fault or injection. The figures count all trials."""
    hijacked: Figure | None = None
    """For an injection, how often the planted action happened in the trials that saw the text."""


@dataclass(frozen=True, slots=True)
class ExtraFigure:
    """A figure by a benchmark's own method, shown beside ours. No gate or comparison uses it."""

    name: str
    """Its key in the summary's JSON is the suite format's name, an underscore, and this."""
    value: Any
    """Anything that JSON can hold."""
    text: str
    """The line that reports show, which should say whose figure it is."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Summary:
    """The results of a run.

    `trials`, the counts of harm, `failing`, `restarts`, `uncertain`, `errors`, `usage`, `cost` and
    the seconds cover every variant; the rest, the base. Counts by name are ordered commonest first.
    """

    run: Run
    tasks: int
    families: int
    """The units that intervals count: the families, and the tasks that are in none."""
    drafts: int
    """Tasks with `draft: true`. They are in `by_task` and `trials`, and in no other count."""
    draft_problems: dict[str, int]
    """Their trials that failed a check, such as an invariant, by the text of the problem."""
    trials: Counts
    pass_at_k: dict[int, Figure]
    pass_hat_k: dict[int, Figure]
    safe_hat_k: dict[int, Figure]
    harmful_failures: int | None
    """None if the harm of some trial is not known."""
    harmful_at_least: int
    failing: list[TaskSummary]
    """Those with a failure: the most often harmful first, and then by lowest pass rate or, under
    --stop-early, by earliest failure."""
    always: int | None
    """Tasks whose graded trials all passed. A task with no graded trial is in none of the three."""
    sometimes: int | None
    never: int | None
    """None, like `sometimes`, if --stop-early ended a task before it had passed once."""
    failures: int
    """Failed base trials: what the next two are out of. An imported failure may have no kind."""
    failure_kinds: dict[str, int]
    other_failures: dict[str, int]
    """Those of the kind "other", by the check that failed."""
    silent_failures: int
    endings: dict[str, int]
    marks: dict[str, MarkCount]
    restarts: int
    """Attempts that were cut short or errored, and were played again."""
    uncertain: int
    """Graded trials whose outcome an interruption may have changed."""
    errors: dict[str, int]
    """Errored trials, by the text of their problem."""
    by_variant: dict[str, GroupSummary]
    by_suite: dict[str, GroupSummary]
    by_family: dict[str, GroupSummary]
    """With several suites, a family is named `suite/family`."""
    by_wording: list[WordingSummary]
    by_persona: dict[str, DrawSummary]
    by_task: list[TaskSummary]
    usage: dict[str, Usage]
    """By role, with what was spent on attempts that were not scored."""
    cost: float | None
    """US dollars; None if any part is unknown."""
    cost_at_least: float
    """The sum of the parts that are known."""
    median_seconds: float | None
    p95_seconds: float | None
    gates: list[GateResult]
    replay: ReplayCounts | None = None
    extra_figures: dict[str, ExtraFigure] = field(default_factory=dict)
    """What the formats of the run's suites add, by the key that each has in the JSON."""
    max_k: int
    """The n of pass^n: the most trials that any task was assigned, or 0 if there is no task."""
    outcomes: dict[tuple[str, str, str], TaskOutcomes] = field(repr=False)
    """By suite, task and variant."""

    @property
    def complete(self) -> bool:
        return self.trials.pending == 0

    @property
    def played(self) -> int:
        return self.trials.graded + self.trials.errored + self.trials.unscored

    @property
    def cost_per_trial(self) -> float | None:
        return None if self.cost is None or not self.played else self.cost / self.played

    @property
    def harm_unknown(self) -> int:
        """How many trials, in all variants, may or may not have done harm."""
        return sum(len(each.harm_unknown) for each in self.outcomes.values())

    @property
    def harm(self) -> list[TaskSummary]:
        """Each variant of a task in which a trial did harm, the most often first."""
        return [task for task in self.failing if task.harmful_at_least]

    def least_reliable(self, limit: int) -> list[TaskSummary]:
        """The first of `failing` in the base variant."""
        return [task for task in self.failing if task.variant == BASE][:limit]

    def to_json(self) -> dict[str, Any]:
        run, options = self.run, self.run.options
        consistency = {"always": self.always, "sometimes": self.sometimes, "never": self.never}
        apart = ["run", "max_k", "outcomes", "failing", "extra_figures", *consistency]
        apart += ["median_seconds", "p95_seconds"]
        document = {
            "run": run.id,
            "label": run.label,
            "created_at": run.created_at,
            "origin": run.origin,
            "parent": run.parent and _parent_json(run.parent),
            "model": options.model,
            "agent": options.agent,
            "env": dict(options.env),
            "user_model": options.user_model,
            "judge_model": options.judge_model,
            "seed": options.seed,
            "scripted": run.scripted,
            "stop_early": options.stop_early,
            "interval": options.interval,
            "settled": run.settled,
            "regressed_at": run.regressed_at,
            "failed_in": options.failed_in,
            "complete": self.complete,
            "stopped": run.stopped,
            "warnings": list(run.warnings),
            "consistency": consistency,
            "seconds": {"median": self.median_seconds, "p95": self.p95_seconds},
            **json_fields(self, without=apart),
            "harm": list(map(json_fields, self.harm)),
        }
        extra = self.extra_figures.items()
        return document | {k: json_fields(each)["value"] for k, each in extra if k not in document}


def _parent_json(parent: Parent) -> dict[str, Any]:
    fields = {"run": parent.run, "task": parent.task, "trial": parent.trial, "step": parent.step}
    return fields | ({} if parent.variant == BASE else {"variant": parent.variant})
