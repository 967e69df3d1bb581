"""A run as one page of Markdown: first the decision and its grounds, and then the figures."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from everyrun.engine import Result
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line, percent, points, points_interval
from everyrun.report.views.comparison import ComparisonView
from everyrun.report.views.families import result_tables
from everyrun.report.views.run import FigureRow, RunView
from everyrun.stats import TaskSummary

_MOST_HARMS_LISTED = 10
_MOST_TASKS_LISTED = 25


def markdown(result: Result) -> Iterator[bytes]:
    """Names and messages stand in code spans, so the page is safe to post on a pull request."""
    view, run = RunView(result.summary, _code), result.run
    title = f"## everyrun: {_code(formatting.suite_names(run))}, {_code(formatting.subject(run))}\n"
    lines = chain(
        [title, *[f"> **{formatting.SCRIPTED}**\n"] * run.scripted],
        _decision(result, view),
        _harm(result, view),
        _change(result),
        _cost(view),
        _figures(view),
    )
    return (f"{line}\n".encode() for line in lines)


def _decision(result: Result, view: RunView) -> Iterator[str]:
    summary, run = view.summary, view.summary.run
    yield f"**{_verdict(result)}** {' '.join(filter(None, [*view.headline, view.harm]))}\n"
    for gate, decided_by, details in view.gates:
        line = f"**Gate {gate.status}:** {_code(gate.text)} ({decided_by})"
        yield f"{line}: {details}\n" if details else f"{line}\n"
    if errored := summary.trials.errored:
        yield f"> {count(errored, 'trial')} errored, not scored.\n"
    if missing := summary.trials.missing:
        yield f"> {count(missing, 'trial')} not played.\n"
    yield from (f"> {note}\n" for note in view.notes)
    yield from (f"> {_code(note)}\n" for note in (run.stopped, *run.warnings) if note)


def _verdict(result: Result) -> str:
    """It agrees with the exit status: "Failed" is 1, and "Undecided" is 3."""
    statuses: list[str] = [gate.status for gate in result.summary.gates]
    against, comparison = result.baseline, result.comparison

    def gates(status: str, what: str) -> list[str]:
        number = statuses.count(status)
        return [f"{count(number, 'gate')} of {len(statuses)} {what}"] * bool(number)

    if result.exit_status == 1:
        worse = comparison is not None and comparison.verdict == "worse"
        reasons = [*gates("failed", "not met"), *["worse than the baseline"] * worse]
        return f"Failed: {', and '.join(reasons)}."
    if result.exit_status:
        reasons = gates("incomplete", "could go either way")
        reasons += ["the run is incomplete"] * (not result.summary.complete)
        return f"Undecided: {', and '.join(reasons) or 'not all of the baseline was compared'}."
    reasons = ["every gate is met"] * bool(statuses) + ["no regression was found"] * bool(against)
    options = result.run.options
    scope = " as a replay" * bool(options.replay)
    scope += " on the tasks that had failed" * bool(options.failed_in)
    return f"Passed{scope}: {', and '.join(reasons)}." if reasons else "No gate was set."


def _harm(result: Result, view: RunView) -> Iterator[str]:
    if not (tasks := view.summary.harm):
        return
    yield "### Harm\n"
    yield from _table(
        ("Task", "Harmful trials", "Example"),
        (
            (view.task_name(t), f"{t.harmful_at_least} of {t.graded}", _example(result, t))
            for t in tasks[:_MOST_HARMS_LISTED]
        ),
    )
    if rest := tasks[_MOST_HARMS_LISTED:]:
        trials = count(sum(task.harmful_at_least for task in rest), "more harmful trial")
        yield f"And {trials}, in {count(len(rest), 'task')}.\n"


def _example(result: Result, task: TaskSummary) -> str:
    """What made one trial harmful, which after a crash is not its `problem`."""
    trial = result.trial(f"{task.suite}/{task.task}", task.example or 0, task.variant)
    harms = [check.message for check in trial.checks if check.passed is False and check.harmful]
    return f"Trial {trial.number}: {'; '.join(map(_code, harms[:3] or [trial.problem or '']))}"


def _change(result: Result) -> Iterator[str]:
    if not (name := result.baseline):
        return
    yield "### Change from the baseline\n"
    if (comparison := result.comparison) is None:
        yield f"The baseline, {_code(name)}, cannot be read.\n"
        return
    view, baseline = ComparisonView(comparison), comparison.a
    named = f"{_code(formatting.subject(baseline.run))} in {_code(Path(baseline.run.id).name)}"
    yield f"**{view.verdict}.** A is the baseline, {named}, and B is this run.\n"
    if findings := view.findings:
        yield from (f"- {_code(finding)}" for finding in findings[:_MOST_HARMS_LISTED])
        more = len(findings[_MOST_HARMS_LISTED:])
        yield f"- and {more:,} more\n" if more else ""
    rows = []
    for name, each in view.figures.items():
        change = points(each.difference.value), points_interval(each.difference)
        rows.append((_code(name), percent(each.a), percent(each.b), *change))
    costs = map(formatting.cost_a_trial, (baseline, comparison.b))
    yield from _table(
        ("", "Baseline", "This run", "Points", "95% interval"),
        [*rows, ("Cost a trial", *costs, "", "")],
    )
    yield from (f"> {why}: {_code(names)}\n" for why, names in view.left_out.items())
    yield from (f"> {_code(note)}\n" for note in (*view.notes, *comparison.warnings))


def _cost(view: RunView) -> Iterator[str]:
    summary = view.summary
    each = f", or {formatting.cost_a_trial(summary)} a trial" if summary.cost_at_least else ""
    yield f"**Cost:** {formatting.cost(summary)}{each}.\n"


def _figures(view: RunView) -> Iterator[str]:
    summary = view.summary
    yield "### Figures\n"
    yield from _table(
        ("In the base" if view.variants else "", "", "95% interval", "The chance that"),
        (
            (f"**{row.name}**", _rate(row), formatting.interval(row.figure), row.meaning)
            for row in view.figures
        ),
    )
    yield from (f"{note}\n" for note in view.figure_notes)
    yield (
        f"{count(summary.tasks, 'task')}. {count(summary.trials.planned, 'trial')}: "
        f"{view.trials}. Run {_code(summary.run.id)}.\n"
    )
    if view.silent:
        yield f"Failures: {view.silent}. {view.failure_kinds}".rstrip(". ") + ".\n"
    for table in filter(None, (view.variants, view.suites)):
        rows = ((_code(table.label(row)), *map(_rate, row.figures)) for row in table.rows)
        yield from _table((table.title, *table.heads), rows)
        yield from (f"{note}\n" for note in table.notes)
    for results in result_tables(summary, _MOST_TASKS_LISTED):
        title = ": ".join(filter(None, [results.title, _code(results.subject)]))
        rows = ((_code(row.name), *row.cells) for row in results.rows)
        yield from _table((title, *results.heads), rows)
        yield from [f"{results.note}\n"] * bool(results.note)
    if tasks := summary.failing[:_MOST_TASKS_LISTED]:
        yield from _table(
            ("Least reliable", "Passed", "Commonest failure", "Harmful"),
            (
                (view.task_name(t), f"{t.passed}/{t.graded}", _code(t.problem or ""), _harmful(t))
                for t in tasks
            ),
        )


def _harmful(task: TaskSummary) -> str:
    if task.harmful is not None:
        return str(task.harmful)
    return f"at least {task.harmful_at_least}" if task.harmful_at_least else "unknown"


def _rate(row: FigureRow) -> str:
    return percent(row.figure.value) + row.aside


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for row in chain([heads, ("---",) * len(heads)], rows):
        yield f"| {' | '.join(row)} |"
    yield ""


def _code(text: str) -> str:
    """A code span, in which a forge renders no link, image, mention or HTML."""
    line = one_line(text, 300).replace("|", "\\|")
    fence = "`" * (max(map(len, re.findall("`+", line)), default=0) + 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`" if line else ""
