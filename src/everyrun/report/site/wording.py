"""The sentences that only the site says. Numbers in them are worded by `report.words`."""

import re
from dataclasses import replace

from everyrun.records import Run
from everyrun.report import words
from everyrun.report.words import count, percent
from everyrun.stats import Figure, Summary

KINDS = {
    "wrong_value": ("Wrong value", "the right rows, with a wrong value"),
    "wrong_record": ("Wrong record", "the write went to another record"),
    "no_write": ("No write", "changes were expected, and none made"),
    "partial": ("Partial", "fewer rows written than expected"),
    "extra_write": ("Extra write", "more rows written than expected"),
    "other": ("Another check", "no row is wrong, but another check failed"),
}
DROPPED = {
    "boilerplate": "boilerplate",
    "repeat": "repeats earlier text",
    "low_priority": "low priority for the budget",
    "masked": "masked",
    "cut": "cut: the budget was too small",
}


def model_name(model: str) -> str:
    """Without the address of its server."""
    return re.sub(r"@https?://\S*", "", model)


def subject(run: Run) -> str:
    model = run.options.model and model_name(run.options.model)
    return words.subject(replace(run, options=replace(run.options, model=model)))


def task_label(name: str) -> str:
    """A bare number would not be read as a name."""
    return f"Task {name}" if name.isdecimal() else name


def headline(summary: Summary) -> tuple[str, str]:
    """How often it works, and how often it works every run."""
    trials, once = summary.trials, summary.pass_at_k.get(1, Figure())
    if once.value is not None:
        return _how_often(summary, once.value), _every_run(summary, once.value)
    if trials.graded:
        return f"{count(trials.graded, 'trial')} graded.", "There is no pass rate to give."
    if trials.errored:
        return "Nothing was graded.", f"{count(trials.errored, 'trial')} errored."
    if trials.unscored:
        return f"{count(trials.unscored, 'trial')} without a verdict.", "There is no pass rate."
    return "No trial has finished yet.", ""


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


def method(run: Run) -> str:
    bootstrap = run.options.interval == "bootstrap"
    return "percentile bootstrap" if bootstrap else "Clopper\u2013Pearson"
