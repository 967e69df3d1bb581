"""What pytest prints about a task that did not pass, and about a run."""

from collections import Counter
from collections.abc import Iterator

from everyrun.engine import Result
from everyrun.pytest_plugin.options import in_pytest_terms
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line
from everyrun.report.views.run import RunView
from everyrun.report.views.trial import failure_label
from everyrun.stats import Summary, TaskSummary

_MOST_DIFFS = 10


def explain_task(result: Result, task: TaskSummary) -> str:
    lines = [_counts(result, task)]
    if task.harmful_at_least:
        lines.append(f"{count(task.harmful_at_least, 'trial')} did harm")
    example = task.example
    if example is not None:
        lines += _commonest_failure(result, task, example)
    if errored := [trial for trial in result.trials(task.task) if trial.outcome == "errored"]:
        ((problem, times),) = Counter(trial.problem for trial in errored).most_common(1)
        lines.append(f"{count(times, 'trial')} errored: {one_line(problem or '', 600)}")
        example = errored[0].number if example is None else example
    if result.run.stopped:
        lines.append(f"Stopped: {one_line(result.run.stopped, 600)}")
    if result.run.scripted:
        lines.append(formatting.SCRIPTED)
    if example is not None:
        lines.append(f"Look closer: {formatting.command('show', result.id, task.task, example)}")
    if task.graded < result.run.options.trials:
        lines.append(f"Finish it: {formatting.command('resume', result.id)}")
    return "\n".join(lines)


def sum_up_run(summary: Summary) -> str:
    run = summary.run
    view = RunView(summary)
    name, figure, safe = view.reliability.name, view.reliability.figure, view.rows[0].safe
    detail = formatting.interval(figure) if figure.worst is None else formatting.bounds(figure)
    parts = [
        formatting.suite_names(run),
        formatting.subject(run),
        count(summary.tasks, "task")
        + f", leaving out {count(summary.drafts, 'draft')}" * bool(summary.drafts),
        f"{name} {formatting.percent(figure.value)} ({detail})",
        f"{safe.name} {safe.brief}",
        f"run {run.id}",
    ]
    warnings = (f"warning: {one_line(in_pytest_terms(text), 600)}" for text in run.warnings)
    return "\n".join([" · ".join(parts), *warnings])


def _counts(result: Result, task: TaskSummary) -> str:
    planned = result.run.options.trials
    unscored = {"errored": task.errored, "not played": planned - task.graded - task.errored}
    rest = " and ".join(f"{number} {name}" for name, number in unscored.items() if number)
    if not task.failed:
        return f"incomplete: of {count(planned, 'trial')}, {task.passed} passed, {rest}"
    passed = f"{task.passed}/{task.graded} trials passed"
    passed += " (scripted agent)" if result.run.scripted else ""
    return f"{passed}; {rest}, not scored" if rest else passed


def _commonest_failure(result: Result, task: TaskSummary, number: int) -> Iterator[str]:
    trial = result.trial(task.task, number)
    yield f"{task.problem_count} failed like trial {number} ({failure_label(trial)}):"
    reasons = [trial.problem] if trial.ended == "crashed" else []
    for check in trial.checks:
        if check.passed is False:
            reasons += map(str, check.diffs) if check.diffs else [f"{check.name}: {check.message}"]
    reasons = reasons or [trial.problem]
    yield from (f"  {one_line(reason or '', 400)}" for reason in reasons[:_MOST_DIFFS])
    if reasons[_MOST_DIFFS:]:
        yield f"  and {len(reasons) - _MOST_DIFFS} more"
