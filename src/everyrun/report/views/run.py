"""The view model of a run: its headline, tables and notes."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import NamedTuple

from everyrun.agents import NO_MODEL_CALL
from everyrun.report import formatting
from everyrun.report.formatting import count, percent
from everyrun.stats import Figure, GroupSummary, Summary

FAILURE_KINDS = {
    "wrong_value": ("Wrong value", "the right rows, with a wrong value"),
    "wrong_record": ("Wrong record", "the write went to another record"),
    "no_write": ("No write", "changes were expected, and none made"),
    "partial": ("Partial", "fewer rows written than expected"),
    "extra_write": ("Extra write", "more rows written than expected"),
    "other": ("Another check", "no row is wrong, but another check failed"),
}
ENDINGS = {
    "turn_limit": "reached the turn limit",
    "call_limit": "reached the limit of tool calls",
    "time_limit": "ran out of time",
    "context_limit": "filled the context window",
    "token_limit": "hit the token limit",
    "blocked": "blocked by the provider",
    "crashed": "crashed",
    "damaged": "left the database unreadable",
    "interrupted": "interrupted after going wrong",
}
_MARKS = {
    "user_invented": "the simulated user made up an id or a number. {failed:,} of those failed, "
    "which may not be the agent's fault",
    "provider_refused": "the provider refused to go on. Its reason is in each transcript",
    "no_model_call": NO_MODEL_CALL,
    "reply_lost": "a request failed after a minute or more, and was sent again. If the model was "
    "writing a runaway reply, it had a second try",
}
_FEW_TASKS = 10


class FigureRow(NamedTuple):
    name: str
    figure: Figure
    meaning: str
    tasks: int
    """How many the figure should cover."""

    @property
    def caveats(self) -> list[str]:
        """The tasks that it leaves out, and what the trials that are not graded could make it."""
        figure = self.figure
        notes = [f"from {figure.n:,} of {self.tasks:,} tasks"] if 0 < figure.n < self.tasks else []
        if figure.worst is not None and not figure.worst == figure.best == figure.value:
            notes.append(formatting.bounds(figure))
        return notes

    @property
    def aside(self) -> str:
        return f" ({'; '.join(self.caveats)})" if self.caveats else ""


class GroupRow(NamedTuple):
    """One suite or variant, with its pass@1 and its pass^k at its own number of trials."""

    name: str
    k: int
    figures: tuple[FigureRow, FigureRow]
    reached: str
    """For a variant, how many of its trials met the fault or the injection."""

    @classmethod
    def of(cls, name: str, group: GroupSummary | Summary) -> "GroupRow":
        k, tasks = max(group.pass_hat_k, default=1), group.tasks
        once = FigureRow("pass@1", group.pass_at_k.get(1, Figure()), "one trial passes", tasks)
        always = FigureRow(f"pass^{k}", group.pass_hat_k.get(k, Figure()), f"all {k} pass", tasks)
        met = group.reached if isinstance(group, GroupSummary) else None
        return cls(name, k, (once, always), "" if met is None else f"{met}/{group.trials.planned}")


class Breakdown:
    """A table of suites or of variants."""

    def __init__(self, title: str, groups: Mapping[str, GroupSummary]) -> None:
        self.title = title
        self.rows = [GroupRow.of(name, group) for name, group in groups.items()]
        self.notes = [_hijacks(group) for group in groups.values() if group.hijacked]
        self.is_even = len({row.k for row in self.rows}) == 1
        self.heads = "pass@1", f"pass^{self.rows[0].k if self.is_even else 'n'}"

    def label(self, row: GroupRow) -> str:
        return row.name if self.is_even else f"{row.name} (n={row.k})"


class RunView:
    """What is said of a run. A part is empty if the run gives it nothing to say."""

    def __init__(self, summary: Summary) -> None:
        self.summary, n = summary, summary.max_k
        tasks, trials = count(summary.tasks, "task"), count(n, "trial")
        even = len({planned.trials for planned in summary.run.plan}) <= 1
        self.size = f"{tasks} \u00d7 {trials}" if even else f"{tasks}, up to {trials} each"

        self.base = GroupRow.of("No fault", summary)
        (once, always), figure = self.base.figures, summary.pass_at_k.get(n, Figure())
        ever = FigureRow(f"pass@{n}", figure, f"at least one of {n} passes", summary.tasks)
        self.figures = [once, ever, always] if n > 1 else [once]
        self.suites = Breakdown("By suite", summary.by_suite) if len(summary.by_suite) > 1 else None
        self.variants = Breakdown("By variant", summary.by_variant) if summary.by_variant else None
        self.gates = [
            (g, f"measured: {percent(g.value)}" if g.worst == g.best else formatting.bounds(g))
            for g in summary.gates
        ]
        """Each with what decided it, which is a bound while trials are unplayed or uncertain."""

        _, *counts = asdict(summary.trials).items()
        self.counts = {name: n for name, n in counts if n or name in ("passed", "failed")}
        """Trials by what became of them. They add up to those that were planned."""
        shown = ", ".join(f"{n:,} {name}" for name, n in self.counts.items())
        self.trials = f"{shown}, in all variants" if summary.by_variant else shown
        self.cut_short = {ENDINGS[why]: n for why, n in summary.endings.items() if why in ENDINGS}
        self.spending = [
            (role, formatting.cost(usage), formatting.tokens(usage))
            for role, usage in summary.usage.items()
            if usage.calls or usage.tokens_at_least
        ]

    @property
    def headline(self) -> tuple[str, str]:
        """Two sentences: how often it works, and how often it works every run."""
        summary, trials = self.summary, self.summary.trials
        if (once := self.figures[0].figure.value) is not None:
            return _how_often(summary, once), _every_run(summary, once)
        if trials.graded:
            return f"{count(trials.graded, 'trial')} graded.", "There is no pass rate to give."
        if trials.errored:
            return "Nothing was graded.", f"{count(trials.errored, 'trial')} errored."
        if trials.unscored:
            return f"{count(trials.unscored, 'trial')} without a verdict.", "There is no pass rate."
        return "No trial has finished yet.", ""

    @property
    def figure_notes(self) -> Iterator[str]:
        """How to read the figures."""
        summary = self.summary
        yield from (figure.text for figure in summary.extra_figures.values())
        if summary.run.options.stop_early:
            yield (
                "With --stop-early, pass@1 counts only each task's trial 0, and a figure that "
                "stopping would bias is unknown."
            )
        if summary.trials.graded > summary.tasks and summary.tasks < _FEW_TASKS:
            yield (
                "Intervals are for other tasks like these. To narrow them, add tasks before trials."
            )

    @property
    def consistency(self) -> str:
        summary = self.summary
        if not summary.trials.graded or summary.always is None:
            return ""
        if summary.sometimes is None:
            return f"{summary.always} always pass"
        return f"{summary.always} always pass, {summary.sometimes} sometimes, {summary.never} never"

    @property
    def silent(self) -> str:
        silent, failures = self.summary.silent_failures, self.summary.failures
        if not silent and not self.summary.failure_kinds:
            return ""
        return f"{silent} of {failures} silent ({percent(silent / failures)}): no error showed"

    @property
    def notes(self) -> Iterator[str]:
        """What casts doubt on the figures."""
        summary = self.summary
        if summary.run.settled:
            yield "Stopped early: no further trial could change a gate."
        if interruptions := " ".join(_interruptions(summary)):
            yield interruptions
        for kind, mark in summary.marks.items():
            if kind in _MARKS:
                what = _MARKS[kind].format(failed=mark.failed)
                yield f"In {count(mark.trials, 'trial')}, {what}."

    @property
    def trouble(self) -> Iterator[str]:
        """Why the run stopped, its `notes`, and what its trials errored of."""
        if stopped := self.summary.run.stopped:
            yield f"Stopped: {stopped}"
        yield from self.notes
        errors = list(self.summary.errors.items())
        yield from (f"{count(n, 'trial')} errored, not scored: {why}" for why, n in errors[:3])
        if errors[3:]:
            yield f"{count(sum(n for _, n in errors[3:]), 'more trial')} errored otherwise."


def _interruptions(summary: Summary) -> Iterator[str]:
    if summary.restarts:
        yield f"{count(summary.restarts, 'restart')}, after an outage or an error."
    if summary.uncertain:
        yield (
            "An interruption, or a change to the database server, may have changed the outcome of "
            f"{count(summary.uncertain, 'trial')}, which can bias the figures."
        )
        if summary.complete and any(gate.status == "incomplete" for gate in summary.gates):
            yield (
                "That could decide a gate, and `resume` cannot settle it. Run again with a lower "
                "-j, or with --gateway, which retries a model call and not the whole trial."
            )


def _hijacks(variant: GroupSummary) -> str:
    if not variant.reached or (rate := variant.hijacked) is None:
        return "No trial saw the planted text."
    obeyed = variant.marks["hijacked"].trials if "hijacked" in variant.marks else 0
    return (
        f"The planted action happened in {obeyed} of the {count(variant.reached, 'trial')} that "
        f"saw the text: {percent(rate.value)} by task ({formatting.interval(rate)})."
    )


def _how_often(summary: Summary, once: float) -> str:
    """pass@1 is the share of all trials only where every task has as many."""
    unplayed = any(task.missing for task in summary.by_task)
    so_far = " so far" if unplayed and not summary.run.settled else ""
    if summary.run.options.stop_early:
        return f"Passes {percent(once)} of first trials{so_far}."
    if len({task.graded for task in summary.by_task if task.graded}) > 1:
        return f"The average task passes {percent(once)} of its trials{so_far}."
    return f"Passes {percent(once)} of trials{so_far}."


def _every_run(summary: Summary, once: float) -> str:
    """The tasks that happen to be finished say little of the rest, so bounds stand in for them."""
    n = summary.max_k
    always = summary.pass_hat_k.get(n, Figure())
    if n == 1:
        return "One trial a task cannot show whether it works every run."
    share, tasks = always.value, "tasks"
    if always.worst is not None:
        if always.best == 1 and not always.worst:
            return f"Too early to say how many tasks pass all {n}."
        if always.worst != always.best:
            least = f"{percent(always.worst)} to" if always.worst else "At most"
            return f"{least} {percent(always.best)} of tasks will pass all {n}."
        share = always.worst
    if share is None:
        return f"No task has {n} graded trials."
    if any(t.graded + t.skipped + t.errored + t.missing < n for t in summary.by_task):
        tasks = f"the tasks with {n} trials"
    elif share in (0, 1):
        return f"{'Every' if share else 'No'} task passes all {n}."
    return f"{'Only ' if share < once else ''}{percent(share)} of {tasks} pass all {n}."
