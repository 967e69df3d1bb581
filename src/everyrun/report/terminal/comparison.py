"""The screen of `everyrun compare`."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.report import formatting
from everyrun.report.formatting import count, one_line, percent, points, points_interval
from everyrun.report.terminal.layout import grid, in_sections, indented, suggestion
from everyrun.report.views.comparison import ComparisonView
from everyrun.report.views.run import RunView
from everyrun.stats import Comparison, TaskChange
from everyrun.stats.drift import p_in_words

_TASKS_SHOWN = 8
_STYLES = {
    "worse": "bold red",
    "better": "bold green",
    "no_change": "bold",
    "incomplete": "bold yellow",
}


def comparison_screen(comparison: Comparison, store_flag: Sequence[str] = ()) -> Group:
    """`store_flag` is added to the commands that it suggests."""
    view = ComparisonView(comparison)
    return in_sections(
        _title(comparison),
        _figures(view),
        _verdict(view),
        _tasks("Worse", comparison.worse, comparison),
        _tasks("Better", comparison.better, comparison),
        [Text(f"{why}: {one_line(names, 240)}", "yellow") for why, names in view.left_out.items()],
        _next_steps(comparison, store_flag),
    )


def _next_steps(comparison: Comparison, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    if not (more := comparison.more_trials):
        return
    for letter, summary in (("A", comparison.a), ("B", comparison.b)):
        run = summary.run
        if RunView(summary).can_resume:
            yield suggestion(f"Add them to {letter}", "resume", run.id, "-n", more, *store_flag)
        elif not run.directory:
            yield Text(f"{letter} was not played here. Resume it where it was, with -n {more}.")


def _title(comparison: Comparison) -> Iterator[RenderableType]:
    for letter, summary in (("A", comparison.a), ("B", comparison.b)):
        run = summary.run
        yield Text.assemble(
            (f"{letter}  ", "bold"),
            f"{formatting.suite_names(run)} · {formatting.subject(run)} · ",
            (f"run {one_line(run.id)}", "dim"),
        )
    if comparison.a.run.scripted or comparison.b.run.scripted:
        yield Text(formatting.SCRIPTED, "yellow")


def _figures(view: ComparisonView) -> Iterator[RenderableType]:
    if not view.comparison.tasks:
        return
    heads = "", "A", "B", "points", "95% interval", ""
    table = grid("left", "right", "right", "right", "left", "left", heads=heads)
    for name, each in view.figures.items():
        change = each.difference
        cells = name, percent(each.a), percent(each.b), points(change.value)
        tasks = Text(count(change.n, "task"), "dim")
        table.add_row(*map(Text, cells), Text(points_interval(change)), tasks)
    sides = view.comparison.a, view.comparison.b
    if any(side.usage and (side.cost is not None or side.cost_at_least) for side in sides):
        table.add_row(Text("Cost"), *(Text(formatting.cost(side)) for side in sides))
        table.add_row(Text("Per trial"), *(Text(formatting.cost_a_trial(s)) for s in sides))
    yield indented(table)


def _verdict(view: ComparisonView) -> Iterator[RenderableType]:
    both = view.comparison
    tested = both.tasks and both.verdict != "incomplete"
    p_value = f" ({p_in_words(both.p_value)})" if tested else ""
    yield Text(f"{view.verdict}{p_value}.", _STYLES[both.verdict])
    yield from (indented(Text(one_line(line), "red")) for line in view.findings[:_TASKS_SHOWN])
    if rest := view.findings[_TASKS_SHOWN:]:
        yield indented(Text(f"and {len(rest):,} more, in --json", "dim"))
    doubtful = both.unsettled or not both.smallest_change
    yield from (Text(one_line(note, 600), "yellow" if doubtful else "") for note in view.notes)


def _tasks(
    title: str, changes: Sequence[TaskChange], comparison: Comparison
) -> Iterator[RenderableType]:
    if not changes:
        return
    yield Text.assemble((title, "bold"), (f"  {count(len(changes), 'task')}", "dim"))
    table = grid("left", "right", "left", "right", "left")
    clearest = sorted(changes, key=lambda each: not each.significant)
    for each in clearest[:_TASKS_SHOWN]:
        name = one_line(formatting.task_name(comparison.b, each.suite, each.task), 60)
        a, b = (f"{side.passes}/{side.trials}" for side in (each.a, each.b))
        note = Text("more than noise, by itself" if each.significant else "", "bold")
        table.add_row(Text(name), Text(a), Text("→", "dim"), Text(b), note)
    yield indented(table)
    if len(changes) > _TASKS_SHOWN:
        yield indented(Text(f"and {len(changes) - _TASKS_SHOWN:,} more, in --json", "dim"))
