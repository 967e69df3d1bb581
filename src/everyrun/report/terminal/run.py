"""A run's summary, the list of runs, and the forecast of `run --dry-run`."""

from collections.abc import Iterator, Sequence
from datetime import datetime

from rich.console import Group, RenderableType
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from everyrun.engine import Forecast
from everyrun.records import BASE
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line, percent
from everyrun.report.terminal.layout import (
    OUTCOME_STYLES,
    grid,
    in_sections,
    indented,
    labelled,
    suggestion,
)
from everyrun.report.views.families import ResultTable, result_tables
from everyrun.report.views.gates import GateLine
from everyrun.report.views.replay import origin_note, replay_examples
from everyrun.report.views.run import Breakdown, RunView, variant_rows
from everyrun.stats import Summary

_WORST_TASKS = 5
_MOST_ROWS = 8


def summary_screen(summary: Summary, store_flag: Sequence[str] = ()) -> Group:
    """`store_flag` is added to the commands that it suggests."""
    view = RunView(summary)
    return in_sections(
        _title(view),
        _origin(summary),
        _breakdown(view.variants),
        _figures(view),
        [_facts(view)],
        _breakdown(view.suites),
        *map(_result_table, result_tables(summary, _MOST_ROWS)),
        _least_reliable(view),
        (line for gate in view.gates for line in gate_lines(gate)),
        _trouble(view),
        _next_steps(view, store_flag),
    )


def headline_screen(summary: Summary) -> Group:
    """The start of the summary: what was played, the harm and the figures."""
    view = RunView(summary)
    return in_sections(_title(view), _figures(view))


def _title(view: RunView) -> Iterator[RenderableType]:
    run = view.summary.run
    details = f" · {formatting.subject(run)} · {view.size} · "
    yield Text.assemble(
        (formatting.suite_names(run), "bold"), details, (f"run {one_line(run.id)}", "dim")
    )
    if run.scripted:
        yield Text(formatting.SCRIPTED, "yellow")
    if view.summary.harmful_at_least:
        yield Text(view.harm, "bold red")


def _origin(summary: Summary) -> Iterator[RenderableType]:
    if note := origin_note(summary):
        yield Text(note, "bold yellow" if summary.replay and summary.replay.examples else "bold")
    for each in replay_examples(summary):
        yield indented(Text.assemble(each.name, "  ", (each.verdicts, "bold")))
        if each.difference:
            yield indented(Text(each.difference, "dim"), 4)


def _figures(view: RunView) -> Iterator[RenderableType]:
    if view.summary.drafts and not view.summary.tasks:
        return
    table = grid("left", "right", "left", "wrap", heads=("", "", "95% interval", "the chance that"))
    for row in view.figures:
        style, value = "bold" if row == view.reliability else "", percent(row.figure.value)
        cells = Text(row.name, style), Text(value, style), Text(formatting.interval(row.figure))
        table.add_row(*cells, Text.assemble(row.meaning, (row.aside, "yellow")))
    if view.variants:
        yield Text("The base, with no fault or injection", "bold")
    yield indented(table)
    yield from (indented(Text(note, "dim")) for note in view.figure_notes)


def _facts(view: RunView) -> RenderableType:
    roles = "; ".join(f"{role} {cost}, {tokens} tokens" for role, cost, tokens in view.spending)
    by_role = roles and f" ({roles.replace('unknown, ', '')})"
    return labelled(
        ("Trials", view.trials),
        ("Tasks", view.consistency),
        ("Failures", f"{view.silent}\n{view.failure_kinds}".strip()),
        ("Harm", "" if view.summary.harmful_at_least else view.harm),
        ("Cut short", ", ".join(f"{n} {why}" for why, n in view.cut_short.items())),
        ("Cost", formatting.cost(view.summary) + by_role),
    )


def _breakdown(breakdown: Breakdown | None) -> Iterator[RenderableType]:
    if breakdown is None:
        return
    once, always, safe = breakdown.heads
    justify = "left", "right", "right", "wrap", "right", "wrap"
    table = grid(*justify, heads=("", once, always, "95% interval", safe))
    for row in breakdown.rows:
        once, always, safe = (each.brief for each in row.figures)
        table.add_row(
            Text(one_line(breakdown.label(row), 36)),
            *(Text(once), Text(always), Text(formatting.interval(row.always.figure), "dim")),
            *(Text(safe), Text(row.reached and f"reached {row.reached}")),
        )
    yield Text(breakdown.title, "bold")
    yield indented(table)
    yield from (indented(Text(note)) for note in breakdown.notes)


def _result_table(results: ResultTable) -> Iterator[RenderableType]:
    table = grid("wrap", *["right"] * len(results.heads), heads=("", *results.heads))
    for row in results.rows:
        name = Text(one_line(row.name, 60), "red" if row.failed else "")
        table.add_row(name, *map(Text, row.cells))
    yield Text(": ".join(filter(None, [results.title, one_line(results.subject, 60)])), "bold")
    yield indented(table)
    if results.note:
        yield indented(Text(results.note, "dim"))


def _least_reliable(view: RunView) -> Iterator[RenderableType]:
    if not (tasks := view.summary.failing):
        return
    has_harm = bool(view.summary.harmful_at_least)
    table = grid(*["right"] * has_harm, "right", "wrap")
    for task in tasks[:_WORST_TASKS]:
        name = Text(one_line(view.task_name(task), 90))
        harm = Text(f"{task.harmful_at_least} harmful" * bool(task.harmful_at_least), "bold red")
        if task.problem:
            name.append(f"\n{task.problem_count}\u00d7 {one_line(task.problem, 140)}", "dim")
        table.add_row(*[harm] * has_harm, Text(f"{task.passed}/{task.graded}", "red"), name)
    if rest := tasks[_WORST_TASKS:]:
        harmful = sum(1 for task in rest if task.harmful_at_least)
        more = f"and {len(rest):,} more" + f", {harmful:,} with harm" * bool(harmful)
        table.add_row(*[Text()] * has_harm, Text(), Text(more, "dim"))
    yield Text("Least reliable", "bold")
    yield indented(table)


def gate_lines(line: GateLine, whose: str = "") -> Iterator[RenderableType]:
    gate = line.gate
    status = (f"Gate {gate.status}", f"bold {OUTCOME_STYLES[gate.status]}")
    yield Text.assemble(status, f"{whose}: {one_line(gate.text)} ({line.decided_by})")
    if line.details:
        yield indented(Text(line.details, "dim"))


def _trouble(view: RunView) -> Iterator[RenderableType]:
    lines = (line for line in view.trouble if line != origin_note(view.summary))
    yield from (Text(one_line(line, 600), "yellow") for line in lines)


def _next_steps(view: RunView, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    summary, run = view.summary, view.summary.run
    worst = summary.failing or [task for task in summary.by_task if task.errored]
    steps = []
    for task in (worst or summary.by_task)[:1]:
        trial = [] if task.example is None else [task.example]
        variant = formatting.variant_flag(task.variant)
        name = formatting.task_name(summary, task.suite, task.task)
        steps.append(("Look closer", ["show", run.id, name, *trial, *variant]))
    if summary.drafts and not run.parent:
        steps.append(("Accept what the drafts did", ["accept", run.id]))
    if not summary.complete and view.can_resume:
        flag = ["--stop-early"] if run.options.stop_early else []
        steps.append(("Finish it", ["resume", run.id, *flag]))
    elif summary.trials.skipped and view.can_resume:
        steps.append(("Play the skipped trials", ["resume", run.id]))
    yield from (suggestion(name, *words, *store_flag) for name, words in steps)


def run_list(summaries: Sequence[Summary]) -> Table:
    """A row for each run, and one below it for each fault or injection."""
    heads = "run", "started", "suites", "label", "trials", "pass@1", "pass^n", "safe^n"
    table = grid("left", "wrap", "wrap", "wrap", "right", *["wrap"] * 3, heads=heads)
    for summary in summaries:
        run, trials = summary.run, summary.trials
        left = trials.pending + trials.skipped
        done = f"{trials.planned - left}/" if left else ""
        origin = "" if run.origin == "run" else f" ({run.origin})"
        about = [
            Text(run.id, "cyan"),
            Text(f"{datetime.fromisoformat(run.created_at).astimezone():%b %d %H:%M}"),
            Text(formatting.suite_names(run) + origin),
            Text(formatting.subject(run)),
            Text(f"{done}{trials.planned}", "yellow" if left else ""),
        ]
        for row in variant_rows(summary):
            if row.name != BASE:
                about = [Text(), Text(), Text(), Text(f"under {one_line(row.name, 36)}"), Text()]
            once, always, safe = (Text(each.brief) for each in row.figures)
            table.add_row(*about, once, always.append(f" n={row.k}", "dim"), safe)
    return table


def forecast_screen(forecast: Forecast) -> Group:
    run = forecast.run
    title = Text.assemble(
        (formatting.suite_names(run), "bold"),
        f" · {formatting.subject(run)} · ",
        ("dry run", "dim"),
    )
    if forecast.basis:
        note = f"The estimates are from run {forecast.basis}, of the same suites and models."
    else:
        note = "To estimate cost and time, first play one trial of each task with -n 1."
    if run.options.stop_early:
        note += " With --stop-early, fewer trials may be needed."
    return in_sections([title], [_estimates(forecast)], [Text(note, "dim")])


def _estimates(forecast: Forecast) -> RenderableType:
    variants = dict.fromkeys(planned.variant for planned in forecast.run.plan)
    each = f"{forecast.run.options.trials} of each of {count(forecast.tasks, 'task')}"
    each += f", as {', '.join(variants)}" if len(variants) > 1 else ""
    size, kept, seconds = forecast.database_bytes, forecast.store_bytes, forecast.seconds
    databases = "an unknown amount" if size is None else decimal(size)
    stored = f", and about {decimal(kept)} in the store" if kept else ""
    connections = forecast.connections and f"up to {forecast.connections:,}"
    return labelled(
        ("Trials", f"{forecast.trials:,}: {each}"),
        ("At once", f"{forecast.at_once:,}"),
        ("Disk", f"{databases} for databases while it runs{stored}"),
        ("Connections", connections or "none to a database server"),
        ("Cost", ("" if forecast.cost is None else "about ") + formatting.cost(forecast)),
        ("Time", "unknown" if seconds is None else f"about {formatting.duration(seconds)}"),
    )
