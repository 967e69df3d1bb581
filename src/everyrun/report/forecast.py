"""What `run --dry-run` prints."""

from rich.console import Group
from rich.filesize import decimal
from rich.text import Text

from everyrun.engine import Forecast
from everyrun.report import words
from everyrun.report.screen import grid, in_sections, indented


def forecast_screen(forecast: Forecast) -> Group:
    run = forecast.run
    title = Text.assemble(
        (words.suite_names(run), "bold"), f" · {words.subject(run)} · ", ("dry run", "dim")
    )
    table = grid("left", "wrap")
    for label, fact in _facts(forecast).items():
        table.add_row(Text(label, "dim"), Text(fact))
    if forecast.basis:
        note = f"The estimates are from run {forecast.basis}, of the same suites and models."
    else:
        note = "To estimate cost and time, first play one trial of each task with -n 1."
    if run.options.stop_early:
        note += " With --stop-early, fewer trials may be needed."
    return in_sections([title], [indented(table)], [Text(note, "dim")])


def _facts(forecast: Forecast) -> dict[str, str]:
    variants = dict.fromkeys(planned.variant for planned in forecast.run.plan)
    each = f"{forecast.run.options.trials} of each of {words.count(forecast.tasks, 'task')}"
    each += f", as {', '.join(variants)}" if len(variants) > 1 else ""
    databases = (
        "an unknown amount" if forecast.database_bytes is None else decimal(forecast.database_bytes)
    )
    stored = (
        f", and about {decimal(forecast.store_bytes)} in the store" if forecast.store_bytes else ""
    )
    return {
        "Trials": f"{forecast.trials:,}: {each}",
        "At once": f"{forecast.at_once:,}",
        "Disk": f"{databases} for databases while it runs{stored}",
        "Connections": f"up to {forecast.connections:,}"
        if forecast.connections
        else "none to a database server",
        "Cost": ("" if forecast.cost is None else "about ") + words.cost(forecast),
        "Time": "unknown"
        if forecast.seconds is None
        else f"about {words.duration(forecast.seconds)}",
    }
