"""Finds the columns that differ between two plays of one solution: clocks and random ids."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime

from everyrun.grading import compare_changes
from everyrun.records import Change, Diff, Ignored, Schema, Trial


def unstable_columns(
    first: Sequence[Change], second: Sequence[Change], schema: Schema, ignored: Ignored
) -> dict[str, Diff]:
    """The fewest columns to ignore, as `table.column`, each with its two values."""
    found: dict[str, Diff] = {}
    while True:
        diffs, _ = compare_changes(first, second, schema, also_ignoring(ignored, list(found)))
        cells = {f"{diff.table}.{diff.column}": diff for diff in diffs if diff.column}
        cells = {name: diff for name, diff in cells.items() if name not in found}
        if not cells:
            return found
        # A foreign key follows its row once that row's key is ignored, and is still compared.
        found |= {name: d for name, d in cells.items() if not _refers(d, schema)} or cells


def columns_with_today(trial: Trial, ignored: Ignored) -> Iterator[str]:
    """Clocks too slow to move between two plays: today's date, where no step had mentioned it."""
    told = "\n".join(step.body for step in trial.steps if step.role != "tool")
    days = {str(date.today()), str(datetime.now(UTC).date())}
    untold = tuple(day for day in days if day not in told)
    for change in ignored.compared(trial.changes):
        for column, cell in ignored.strip(change.table, change.after or {}).items():
            if column in change.changed_columns and str(cell).startswith(untold):
                yield f"{change.table}.{column}"


def also_ignoring(ignored: Ignored, columns: Sequence[str]) -> Ignored:
    return Ignored((*ignored.patterns, *columns))


def _refers(diff: Diff, schema: Schema) -> bool:
    return diff.table in schema and diff.column in schema[diff.table].references
