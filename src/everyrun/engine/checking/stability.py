"""Finds the columns that differ between two plays of one solution: clocks and random ids."""

from collections.abc import Sequence

from everyrun.grading import compare_changes
from everyrun.records import Change, Diff, Ignored, Schema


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


def also_ignoring(ignored: Ignored, columns: Sequence[str]) -> Ignored:
    return Ignored((*ignored.patterns, *columns))


def _refers(diff: Diff, schema: Schema) -> bool:
    return diff.table in schema and diff.column in schema[diff.table].references
