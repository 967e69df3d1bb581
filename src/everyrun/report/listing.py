"""The runs in a store, one to a line."""

from collections.abc import Sequence
from datetime import datetime

from rich.table import Table
from rich.text import Text

from everyrun.report import words
from everyrun.report.screen import grid
from everyrun.stats import Summary


def run_list(summaries: Sequence[Summary]) -> Table:
    table = grid("left", "left", "wrap", "wrap", "right", "right", "right")
    heads = "run", "started", "suites", "agent", "trials", "pass@1", "pass^n"
    table.add_row(*(Text(head, "dim") for head in heads))
    for summary in summaries:
        run, trials, figures = summary.run, summary.trials, words.headline(summary)
        left = trials.pending + trials.skipped
        done = f"{trials.planned - left}/" if left else ""
        origin = "" if run.origin == "run" else f" ({run.origin})"
        table.add_row(
            Text(run.id, "cyan"),
            Text(f"{datetime.fromisoformat(run.created_at).astimezone():%b %d %H:%M}"),
            Text(words.suite_names(run) + origin),
            Text(words.subject(run)),
            Text(f"{done}{trials.planned}", "yellow" if left else ""),
            Text(words.percent(figures[0][1].value)),
            Text.assemble(words.percent(figures[-1][1].value), (f" n={summary.max_k}", "dim")),
        )
    return table
