"""The one screen that sums up a run."""

from collections.abc import Iterator, Mapping, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.report import words
from everyrun.report.screen import OUTCOME_STYLES, grid, in_sections, indented
from everyrun.report.words import count, one_line, percent
from everyrun.stats import Figure, Summary
from everyrun.stats import Group as Part

_WORST_TASKS = 5
_FEW_TASKS = 10


def summary_screen(summary: Summary, store_flag: Sequence[str] = ()) -> Group:
    """`store_flag` is added to the commands that it suggests."""
    return in_sections(
        _title(summary),
        _figures(summary),
        _facts(summary),
        _parts("By suite", summary.by_suite if len(summary.by_suite) > 1 else {}),
        _parts("By variant", summary.by_variant),
        _least_reliable(summary),
        _gates(summary),
        _trouble(summary),
        _next_steps(summary, store_flag),
    )


def _title(summary: Summary) -> Iterator[RenderableType]:
    run = summary.run
    yield Text.assemble(
        (words.suite_names(run), "bold"),
        f" · {words.subject(run)} · {words.size(summary)} · ",
        (f"run {one_line(run.id)}", "dim"),
    )
    if run.scripted:
        yield Text(words.SCRIPTED, "yellow")


def _figures(summary: Summary) -> Iterator[RenderableType]:
    table = grid("left", "right", "left", "wrap")
    table.add_row(Text(), Text(), Text("95% interval", "dim"), Text("the chance that", "dim"))
    figures = words.headline(summary)
    for name, figure, meaning in figures:
        style = "bold" if name == figures[-1][0] else ""
        cells = Text(name, style), Text(percent(figure.value), style), Text(words.interval(figure))
        table.add_row(*cells, Text.assemble(meaning, (_caveat(figure, summary.tasks), "yellow")))
    yield indented(table)
    if theirs := words.as_thinkingbox(summary):
        yield indented(Text(theirs, "dim"))
    if summary.run.options.stop_early:
        yield indented(Text("With --stop-early, pass@1 counts only each task's trial 0.", "dim"))
    if summary.trials.graded > summary.tasks and summary.tasks < _FEW_TASKS:
        note = "Intervals are for other tasks like these. To narrow them, add tasks before trials."
        yield indented(Text(note, "dim"))


def _caveat(figure: Figure, tasks: int) -> str:
    notes = [f"from {figure.n} of {tasks} tasks"] if 0 < figure.n < tasks else []
    if figure.worst is not None and not figure.worst == figure.best == figure.value:
        notes.append(words.bounds(figure))
    return f" ({'; '.join(notes)})" if notes else ""


def _facts(summary: Summary) -> Iterator[RenderableType]:
    table = grid("left", "wrap")
    for label, fact in (
        ("Trials", words.trial_counts(summary)),
        ("Tasks", _consistency(summary)),
        ("Failures", _failures(summary)),
        ("Cut short", _endings(summary)),
        ("Cost", _cost(summary)),
    ):
        if fact:
            table.add_row(Text(label, "dim"), Text(fact))
    yield indented(table)


def _consistency(summary: Summary) -> str:
    if not summary.trials.graded or summary.always is None:
        return ""
    if summary.sometimes is None:
        return f"{summary.always} always pass"
    return f"{summary.always} always pass, {summary.sometimes} sometimes, {summary.never} never"


def _failures(summary: Summary) -> str:
    if not summary.failure_kinds:
        return ""
    silent, failures = summary.silent_failures, summary.failures
    kinds = ", ".join(f"{number} {kind}" for kind, number in summary.failure_kinds.items())
    return f"{silent} of {failures} silent ({percent(silent / failures)}): no error showed\n{kinds}"


def _endings(summary: Summary) -> str:
    endings = summary.endings.items()
    return ", ".join(f"{n} {words.ENDINGS[name]}" for name, n in endings if name in words.ENDINGS)


def _cost(summary: Summary) -> str:
    roles = [
        f"{role} {words.cost(usage)}, {words.tokens(usage)} tokens"
        for role, usage in summary.usage.items()
        if usage.calls or usage.tokens_at_least
    ]
    if roles:
        return f"{words.cost(summary)} ({'; '.join(roles).replace('unknown, ', '')})"
    return words.cost(summary)


def _parts(title: str, parts: Mapping[str, Part]) -> Iterator[RenderableType]:
    if not parts:
        return
    n = max((k for part in parts.values() for k in part.pass_hat_k), default=1)
    table = grid("left", "right", "left", "right", "left", "wrap")
    table.add_row(*(Text(head, "dim") for head in ("", "pass@1", "", f"pass^{n}")))
    for name, part in parts.items():
        cells = [Text(one_line(name, 30))]
        for figure in (part.pass_at_k.get(1, Figure()), part.pass_hat_k.get(n, Figure())):
            cells += [Text(percent(figure.value)), Text(words.interval(figure), "dim")]
        if part.reached is not None:
            cells.append(Text(f"reached {part.reached}/{part.trials.planned}"))
        table.add_row(*cells)
    yield Text(title, "bold")
    yield indented(table)
    yield from (indented(Text(words.hijacks(part))) for part in parts.values() if part.hijacked)


def _least_reliable(summary: Summary) -> Iterator[RenderableType]:
    if not (tasks := summary.least_reliable(_WORST_TASKS)):
        return
    table = grid("right", "wrap")
    for task in tasks:
        name = Text(one_line(words.task_name(summary, task.suite, task.task), 70))
        if task.problem:
            name.append(f"\n{task.problem_count}\u00d7 {one_line(task.problem, 140)}", "dim")
        table.add_row(Text(f"{task.passed}/{task.graded}", "red"), name)
    yield Text("Least reliable", "bold")
    yield indented(table)


def _gates(summary: Summary) -> Iterator[RenderableType]:
    for gate in summary.gates:
        status = (f"Gate {gate.status}", f"bold {OUTCOME_STYLES[gate.status]}")
        yield Text.assemble(status, f": {one_line(gate.text)} ({words.gate_figure(gate)})")


def _trouble(summary: Summary) -> Iterator[RenderableType]:
    lines = [f"Stopped: {summary.run.stopped}"] if summary.run.stopped else []
    lines += ["Stopped early: no further trial could change a gate."] if summary.run.settled else []
    lines += words.caveats(summary)
    errors = list(summary.errors.items())
    lines += [f"{count(n, 'trial')} errored, not scored: {problem}" for problem, n in errors[:3]]
    if errors[3:]:
        lines.append(f"{count(sum(n for _, n in errors[3:]), 'more trial')} errored otherwise.")
    lines += words.mark_notes(summary)
    yield from (Text(one_line(line, 600), "yellow") for line in lines)


def _next_steps(summary: Summary, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    run = summary.run
    worst = summary.least_reliable(1) or [task for task in summary.by_task if task.errored]
    steps = []
    for task in (worst or summary.by_task)[:1]:
        trial = [] if task.example is None else [task.example]
        name = words.task_name(summary, task.suite, task.task)
        steps.append(("Look closer", ["show", run.id, name, *trial]))
    resumable = run.directory and run.origin not in ("watch", "judges")
    if not summary.complete and resumable:
        flag = ["--stop-early"] if run.options.stop_early else []
        steps.append(("Finish it", ["resume", run.id, *flag]))
    elif summary.trials.skipped and resumable:
        steps.append(("Play the skipped trials", ["resume", run.id]))
    for label, arguments in steps:
        suggested = words.command(*arguments, *store_flag)
        yield Text.assemble(f"{label}: ", (suggested, "cyan"), overflow="ignore", no_wrap=True)
