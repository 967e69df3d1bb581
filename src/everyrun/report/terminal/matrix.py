"""The ranked table that a matrix ends with, and its forecast."""

from collections.abc import Iterator, Sequence

from rich.console import Group, RenderableType
from rich.text import Text

from everyrun.engine import Forecast
from everyrun.records import Usage
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line, percent
from everyrun.report.terminal.layout import grid, in_sections, indented, labelled, suggestion
from everyrun.report.terminal.run import forecast_screen, gate_lines
from everyrun.report.views.ranking import Ranking, once_or_by_label
from everyrun.report.views.run import GroupRow, RunView
from everyrun.stats import Summary


def matrix_screen(summaries: Sequence[Summary], store_flag: Sequence[str] = ()) -> Group:
    """`store_flag` is added to the commands that it suggests."""
    ranking = Ranking(summaries)
    runs = [row.summary.run for row in ranking.rows]
    views = [RunView(row.summary) for row in ranking.rows]
    size = f" · {count(len(runs), 'run')} · {views[0].size}"
    title = [Text.assemble((formatting.suite_names(runs[0]), "bold"), size)]
    scripted = once_or_by_label(runs, [[formatting.SCRIPTED] * run.scripted for run in runs])
    notes = once_or_by_label(runs, [view.figure_notes for view in views])
    trouble = once_or_by_label(runs, [view.trouble for view in views])
    return in_sections(
        [*title, *(Text(one_line(line, 600), "yellow") for line in scripted)],
        [
            indented(_table(ranking)),
            *(
                indented(Text(one_line(n, 600), "dim"))
                for n in (ranking.shared_models, *notes)
                if n
            ),
        ],
        [
            Text(f"{one_line(run.label or '')}: {view.harm}", "bold red")
            for run, view in zip(runs, views, strict=True)
            if view.summary.harmful_at_least
        ],
        _gates(views),
        [Text(one_line(line, 600), "yellow") for line in (*trouble, *ranking.warnings)],
        _next_steps(ranking, store_flag),
    )


def _table(ranking: Ranking) -> RenderableType:
    """A row for each run, and one below it for each fault or injection."""
    names = dict.fromkeys(["pass@1", f"pass^{ranking.k}"])
    heads = "", "label", *names, "95% interval", f"safe^{ranking.k}", "passed", "cost", "run"
    justify = "right", "wrap", *["right"] * len(names), "wrap", "wrap", "right", "right", "left"
    table = grid(*justify, heads=heads)

    def figures(row: GroupRow) -> Iterator[Text]:
        once, always, safe = row.figures
        yield from (Text(percent(each.figure.value)) for each in (once, always)[: len(names)])
        yield from (Text(formatting.interval(always.figure), "dim"), Text(safe.brief))

    for row in ranking.rows:
        run, trials = row.summary.run, row.summary.trials
        left = f", {trials.pending:,} left" if trials.pending else ""
        table.add_row(
            *(Text(str(row.rank or "")), Text(one_line(run.label or "", 200), "bold")),
            *figures(row.base),
            Text.assemble(f"{trials.passed:,}/{trials.graded:,}", (left, "yellow")),
            *(Text(formatting.cost(row.summary)), Text(run.id, "cyan")),
        )
        for variant in row.variants:
            table.add_row(Text(), Text(f"under {one_line(variant.name, 36)}"), *figures(variant))
    return table


def _gates(views: Sequence[RunView]) -> Iterator[RenderableType]:
    for view in views:
        for line in view.gates:
            yield from gate_lines(line, f" for {one_line(view.summary.run.label or '')}")


def _next_steps(ranking: Ranking, store_flag: Sequence[str]) -> Iterator[RenderableType]:
    best, second = (row.summary.run for row in ranking.rows[:2])
    steps = {
        "Look closer": ["show", best.id],
        "Is the lead more than noise": ["compare", second.id, best.id],
    }
    if not all(row.summary.complete for row in ranking.rows):
        steps["Finish them"] = ["resume", best.id, *["--stop-early"] * best.options.stop_early]
    yield from (suggestion(name, *words, *store_flag) for name, words in steps.items())


def matrix_forecast(forecasts: Sequence[Forecast]) -> Group:
    """Each run's forecast, and then their sum. They share -j, so their times add up too."""
    costs, seconds = [each.cost for each in forecasts], [each.seconds for each in forecasts]
    known = Usage(
        cost=None if None in costs else sum(filter(None, costs)),
        cost_at_least=sum(each.cost_at_least for each in forecasts),
    )
    time = "unknown" if None in seconds else formatting.duration(sum(filter(None, seconds)))
    total = labelled(
        ("Trials", f"{sum(each.trials for each in forecasts):,}"),
        ("Cost", formatting.cost(known)),
        ("Time", time),
    )
    title = Text(f"All {len(forecasts)} runs", "bold")
    return Group(*map(forecast_screen, forecasts), in_sections([title], [total]))
