"""The screen of `everyrun compare`."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.report import words
from everyrun.report.screen import grid, in_sections, indented
from everyrun.report.words import count, one_line, percent, points, points_interval
from everyrun.stats import Comparison, TaskChange
from everyrun.stats.drift import p_in_words

_TASKS_SHOWN = 8
_STYLES = {
    "worse": "bold red",
    "better": "bold green",
    "no_change": "bold",
    "incomplete": "bold yellow",
}


def comparison_screen(comparison: Comparison) -> Group:
    return in_sections(
        _title(comparison),
        _figures(comparison),
        _verdict(comparison),
        _tasks("Worse", comparison.worse, comparison),
        _tasks("Better", comparison.better, comparison),
        _left_out(comparison),
    )


def _title(comparison: Comparison) -> Iterator[RenderableType]:
    for letter, summary in (("A", comparison.a), ("B", comparison.b)):
        run = summary.run
        yield Text.assemble(
            (f"{letter}  ", "bold"),
            f"{words.suite_names(run)} · {words.subject(run)} · ",
            (f"run {one_line(run.id)}", "dim"),
        )
    if comparison.a.run.scripted or comparison.b.run.scripted:
        yield Text(words.SCRIPTED, "yellow")


def _figures(comparison: Comparison) -> Iterator[RenderableType]:
    table = grid("left", "right", "right", "right", "left", "left")
    heads = "", "A", "B", "points", "95% interval", ""
    table.add_row(*(Text(head, "dim") for head in heads))
    figures = {"pass@1": comparison.pass_at_1}
    if comparison.k > 1:
        figures[f"pass^{comparison.k}"] = comparison.pass_hat_k
    for name, each in figures.items():
        change = each.difference
        cells = name, percent(each.a), percent(each.b), points(change.value)
        tasks = Text(count(change.n, "task"), "dim")
        table.add_row(*map(Text, cells), Text(points_interval(change)), tasks)
    sides = comparison.a, comparison.b
    if any(side.usage and (side.cost is not None or side.cost_at_least) for side in sides):
        table.add_row(Text("Cost"), *(Text(words.cost(side)) for side in sides))
        table.add_row(Text("Per trial"), *(Text(words.cost_a_trial(s)) for s in sides))
    yield indented(table)


def _verdict(comparison: Comparison) -> Iterator[RenderableType]:
    sentence, style = words.VERDICTS[comparison.verdict], _STYLES[comparison.verdict]
    yield Text(f"{sentence} ({p_in_words(comparison.p_value)}).", style)
    change = comparison.pass_at_1.difference
    if comparison.verdict in ("worse", "better") and (change.low or 0) <= 0 <= (change.high or 0):
        yield Text("The interval is for other tasks like these, and it does not rule out 0 there.")
    if comparison.smallest_change is None:
        yield Text("So few trials could not reliably have shown a change of any size.", "yellow")
    else:
        least = f"{comparison.smallest_change * 100:.1f} points"
        yield Text(f"This many trials would show a change of {least} in pass@1 four times in five.")


def _tasks(
    title: str, changes: Sequence[TaskChange], comparison: Comparison
) -> Iterator[RenderableType]:
    if not changes:
        return
    yield Text.assemble((title, "bold"), (f"  {count(len(changes), 'task')}", "dim"))
    table = grid("left", "right", "left", "right", "left")
    clearest = sorted(changes, key=lambda each: not each.significant)
    for each in clearest[:_TASKS_SHOWN]:
        name = one_line(words.task_name(comparison.b, each.suite, each.task), 60)
        a, b = (f"{side.passes}/{side.trials}" for side in (each.a, each.b))
        note = Text("more than noise, by itself" if each.significant else "", "bold")
        table.add_row(Text(name), Text(a), Text("→", "dim"), Text(b), note)
    yield indented(table)
    if len(changes) > _TASKS_SHOWN:
        yield indented(Text(f"and {len(changes) - _TASKS_SHOWN:,} more, in --json", "dim"))


def _left_out(comparison: Comparison) -> Iterator[RenderableType]:
    for reason, tasks in comparison.left_out.items():
        if tasks:
            names = one_line(", ".join(tasks), 80)
            left_out = f"Left out, {count(len(tasks), 'task')} {words.LEFT_OUT[reason]}: {names}"
            yield Text(left_out, "yellow")
