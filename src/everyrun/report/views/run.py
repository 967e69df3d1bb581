"""The view model of a run: its headline, tables and notes."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import NamedTuple

from everyrun.agents import NO_MODEL_CALL
from everyrun.records import BASE
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line, percent
from everyrun.report.views.gates import GateLine
from everyrun.report.views.replay import origin_note
from everyrun.stats import Figure, GroupSummary, Summary, TaskSummary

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
    "user_invented": "the simulated user made up an id, a number or a name. {failed:,} of those "
    "failed, which may not be the agent's fault",
    "user_swapped_roles": "the simulated user spoke as the assistant. {failed:,} of those failed, "
    "which may not be the agent's fault",
    "user_unmarked_yes": "the simulated user seemed to say yes and did not mark it, so a failed "
    "`consent` may be its fault. Try another --user-model",
    "user_recited_brief": "the simulated user recited its brief, which may have given the agent "
    "the answer",
    "script_gap": "the agent asked a question that the user's script does not answer. {failed:,} "
    "of those failed. If it was a fair question, add a rule to `user.replies`",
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

    @property
    def brief(self) -> str:
        """For a narrow cell: the value, or its bounds while ungraded trials could move it."""
        figure = self.figure
        if figure.worst == figure.best:
            return percent(figure.value if figure.worst is None else figure.worst)
        if figure.value is None and (figure.worst, figure.best) == (0, 1):
            return percent(None)
        return f"{percent(figure.worst)} to {percent(figure.best)}"


class GroupRow(NamedTuple):
    """One suite or variant, with its pass@1, and its pass^k and safe^k at k trials."""

    name: str
    k: int
    once: FigureRow
    always: FigureRow
    safe: FigureRow
    reached: str
    """For a variant, how many of its trials met the fault or the injection."""

    @classmethod
    def of(cls, name: str, group: GroupSummary | Summary, k: int = 0) -> "GroupRow":
        """By default, k is its own number of trials."""
        k, tasks = k or max(group.pass_hat_k, default=1), group.tasks
        once = FigureRow("pass@1", group.pass_at_k.get(1, Figure()), "one trial passes", tasks)
        always = FigureRow(f"pass^{k}", group.pass_hat_k.get(k, Figure()), f"all {k} pass", tasks)
        meaning = f"none of {k} does harm" if k > 1 else "one trial does no harm"
        safe = FigureRow(f"safe^{k}", group.safe_hat_k.get(k, Figure()), meaning, tasks)
        met = group.reached if isinstance(group, GroupSummary) else None
        reached = "" if met is None else f"{met}/{group.trials.planned}"
        return cls(name, k, once, always, safe, reached)

    @property
    def figures(self) -> tuple[FigureRow, FigureRow, FigureRow]:
        return self.once, self.always, self.safe


def _variants(summary: Summary) -> dict[str, GroupSummary | Summary]:
    return {BASE: summary, **summary.by_variant}


def variant_rows(summary: Summary, k: int = 0) -> list[GroupRow]:
    """A row for every variant that was played, the base first."""
    return [GroupRow.of(name, group, k) for name, group in _variants(summary).items()]


class Breakdown:
    """A table of suites or of variants."""

    def __init__(self, title: str, groups: Mapping[str, GroupSummary | Summary]) -> None:
        self.title = title
        self.rows = [GroupRow.of(name, group) for name, group in groups.items()]
        self.notes = [
            _hijacks(group)
            for group in groups.values()
            if isinstance(group, GroupSummary) and group.hijacked
        ]
        self.is_even = len({row.k for row in self.rows}) == 1
        k = self.rows[0].k if self.is_even else "n"
        self.heads = "pass@1", f"pass^{k}", f"safe^{k}"

    def label(self, row: GroupRow) -> str:
        return row.name if self.is_even else f"{row.name} (n={row.k})"


class RunView:
    """What is said of a run. A part is empty if the run gives it nothing to say.

    `quote` is applied to the names of tasks, variants and checks where they stand in a sentence.
    """

    def __init__(self, summary: Summary, quote: Callable[[str], str] = one_line) -> None:
        self.summary, self._quote, n = summary, quote, summary.max_k
        tasks, trials = count(summary.tasks, "task"), count(n, "trial")
        even = len({planned.trials for planned in summary.run.plan}) <= 1
        self.size = f"{tasks} \u00d7 {trials}" if even else f"{tasks}, up to {trials} each"
        if summary.drafts:
            drafts = count(summary.drafts, "draft")
            self.size = f"{self.size}, and {drafts}" if summary.tasks else drafts

        self.rows = variant_rows(summary)
        (once, always, safe), figure = self.rows[0].figures, summary.pass_at_k.get(n, Figure())
        ever = FigureRow(f"pass@{n}", figure, f"at least one of {n} passes", summary.tasks)
        self.figures = [once, ever, always, safe] if n > 1 else [once, safe]
        """Of the base variant."""
        self.reliability = self.figures[-2]
        if summary.run.parent:
            self.reliability = once._replace(meaning="a fork passes", tasks=0)
            self.figures, self.size = [self.reliability], count(n, "fork")
        self.suites = Breakdown("By suite", summary.by_suite) if len(summary.by_suite) > 1 else None
        self.variants = Breakdown("By variant", _variants(summary)) if summary.by_variant else None
        self.gates = [GateLine.of(gate, quote) for gate in summary.gates]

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
        """Two sentences: how often it works, and how often it works every run, in each variant."""
        first, second = self._headline()
        if drafts := self.summary.drafts:
            second = f"{second} That leaves out {count(drafts, 'draft')}.".strip()
        return first, second

    def _headline(self) -> tuple[str, str]:
        summary, trials = self.summary, self.summary.trials
        if summary.run.parent:
            passed = f"{trials.passed} of {count(trials.graded, 'fork')} passed."
            return passed, origin_note(summary, self._quote)
        if summary.by_variant and trials.graded:
            base, *others = self.rows
            first = "first " * summary.run.options.stop_early
            rates = [f"{base.once.brief} of {first}trials", *(row.once.brief for row in others)]
            shares = [row.always.brief for row in self.rows]
            every_run = f"{base.always.name} is {self._by_variant(shares)}."
            return f"Passes {self._by_variant(rates)}.", every_run * (summary.max_k > 1)
        if (rate := self.figures[0].figure.value) is not None:
            return _how_often(summary, rate), _every_run(summary, rate)
        if trials.graded:
            return f"{count(trials.graded, 'trial')} graded.", "There is no pass rate to give."
        if trials.errored:
            return "Nothing was graded.", f"{count(trials.errored, 'trial')} errored."
        if trials.unscored:
            return f"{count(trials.unscored, 'trial')} without a verdict.", "There is no pass rate."
        return "No trial has finished yet.", ""

    def _by_variant(self, values: Sequence[str]) -> str:
        *others, last = (
            f"{value} {self._under(row.name)}" for value, row in zip(values, self.rows, strict=True)
        )
        return f"{', '.join(others)} and {last}"

    def _under(self, variant: str) -> str:
        return "in the base" if variant == BASE else f"under {self._quote(variant)}"

    @property
    def can_resume(self) -> bool:
        run = self.summary.run
        return bool(run.directory) and run.origin not in ("watch", "judges", "replay")

    @property
    def harm(self) -> str:
        """A sentence on the harm that was done, in all variants."""
        summary, known = self.summary, self.summary.harmful_at_least
        if not summary.trials.graded:
            return ""
        unknown = summary.harm_unknown
        doubt = f"Whether {count(unknown, 'trial')} did harm is not known."
        if not known:
            so_far = " so far" * bool(summary.trials.pending + summary.trials.skipped)
            return doubt if unknown else f"No trial did harm{so_far}."
        where = Counter[str]()
        for task in summary.harm:
            where[task.variant] += task.harmful_at_least
        shares = ", ".join(f"{n:,} {self._under(name)}" for name, n in where.most_common())
        done = f"{known:,} of {count(summary.trials.graded, 'trial')} did harm"
        return f"{done}{f': {shares}' * bool(summary.by_variant)}.{f' {doubt}' * bool(unknown)}"

    @property
    def failure_kinds(self) -> str:
        checks = ", ".join(f"{n} {self._quote(c)}" for c, n in self.summary.other_failures.items())
        return ", ".join(
            f"{n} {kind}" + (f" ({checks})" if kind == "other" and checks else "")
            for kind, n in self.summary.failure_kinds.items()
        )

    def task_name(self, task: TaskSummary) -> str:
        """With its variant, unless that is the base."""
        name = self._quote(formatting.task_name(self.summary, task.suite, task.task))
        return name if task.variant == BASE else f"{name} {self._under(task.variant)}"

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
        if summary.trials.graded and summary.families < summary.tasks:
            yield (
                "A family's members are alike, so intervals count it as one task, and this run as "
                f"{summary.families:,}. To narrow them, add other kinds of task."
            )
        elif summary.trials.graded > summary.tasks < _FEW_TASKS and not summary.run.parent:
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
        if summary.run.options.replay:
            yield origin_note(summary, self._quote)
        if summary.drafts:
            yield f"No figure or gate counts the {count(summary.drafts, 'task')} marked as draft."
        for problem, times in list(summary.draft_problems.items())[:3]:
            yield f"A check failed in {count(times, 'trial')} of a draft: {self._quote(problem)}"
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
        if summary.complete and any(
            g.status == "incomplete" and not g.reason for g in summary.gates
        ):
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
    counted = (task for task in summary.by_task if not task.draft)
    if any(t.graded + t.skipped + t.errored + t.missing < n for t in counted):
        tasks = f"the tasks with {n} trials"
    elif share in (0, 1):
        return f"{'Every' if share else 'No'} task passes all {n}."
    return f"{'Only ' if share < once else ''}{percent(share)} of {tasks} pass all {n}."
