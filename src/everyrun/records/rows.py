"""Tables, rows and changes to rows, in a form that is the same for every backend."""

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal

from everyrun.records.cells import ColumnKind, fit_cell, freeze, show_cell
from everyrun.records.errors import InputError, did_you_mean
from everyrun.records.json_paths import Difference, differences

Row = dict[str, Any]
"""Column name to cell."""

SCHEMA = "(schema)"
"""The table under which changes to the schema are reported, so that they are stored, shown and
compared like any other. A row is one object: its `kind` and `name`, which are the key, the `table`
that it belongs to or None, and its `definition`."""


def show_row(row: Row) -> str:
    return ", ".join(f"{column}={show_cell(cell)}" for column, cell in row.items())


@dataclass(frozen=True, slots=True)
class Table:
    """A table's columns and keys."""

    name: str
    columns: Mapping[str, ColumnKind]
    key: tuple[str, ...] = ()
    """The primary key; empty if the table has none."""
    references: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    """Foreign keys, column by column: column to (table, column)."""
    generated: frozenset[str] = frozenset()
    """Columns that the database computes. Rows hold them, and listed changes need not."""

    def key_of(self, row: Row) -> Row:
        """The row's primary key; empty if there is none, or if part of it is NULL or left out."""
        key = {name: row.get(name) for name in self.key}
        return {} if None in key.values() else key

    def fit(self, row: Mapping[str, Any]) -> Row:
        """A row from a suite's file, with each value in the type that its column would hold."""
        for name in row:
            if name not in self.columns:
                hint = did_you_mean(name, self.columns)
                raise InputError(f'table "{self.name}" has no column "{name}".{hint}')
        return {name: fit_cell(value, self.columns[name]) for name, value in row.items()}


Schema = Mapping[str, Table]

SCHEMA_TABLE = Table(SCHEMA, {}, ("kind", "name"))


def find_table(schema: Schema, name: str) -> Table:
    if name not in schema:
        raise InputError(f'there is no table "{name}".{did_you_mean(name, schema)}')
    return schema[name]


@dataclass(frozen=True, slots=True)
class Change:
    """One row's change. An insert has no `before`, and a delete has no `after`."""

    table: str
    before: Row | None
    after: Row | None
    key: Row = field(default_factory=dict)
    """The row's primary key; empty if the table has none."""

    @property
    def operation(self) -> Literal["insert", "update", "delete"]:
        if self.before is None:
            return "insert"
        return "delete" if self.after is None else "update"

    @property
    def changed_columns(self) -> list[str]:
        before, after = self.before or {}, self.after or {}
        return [
            name for name in before | after if freeze(before.get(name)) != freeze(after.get(name))
        ]

    @property
    def moves(self) -> list[Difference]:
        """Each value that an update changed, before and after: by path if it is inside JSON."""
        before, after = self.before or {}, self.after or {}
        return [
            move
            for name in self.changed_columns
            for move in differences(name, before.get(name), after.get(name))
        ]

    def reversed(self) -> "Change":
        return Change(self.table, self.after, self.before, self.key)

    def __str__(self) -> str:
        if self.table == SCHEMA:
            verb = {"insert": "create", "update": "alter", "delete": "drop"}[self.operation]
            now = f": {' '.join(self.after['definition'].split())}" if self.after else ""
            return f"{verb} {self.key['kind']} {self.key['name']}{now}"
        if self.before is None or self.after is None:
            return f"{self.operation} {self.table}: {show_row(self.after or self.before or {})}"
        moves = ", ".join(f"{path} {old} → {new}" for path, old, new in self.moves)
        return f"update {self.table}[{show_row(self.key or self.before)}]: {moves}"


def diff_rows(table: Table, before: Mapping[Any, Row], after: Mapping[Any, Row]) -> list[Change]:
    """The changes that turn the rows `before` into the rows `after`.

    Both map a row's place, such as its rowid, to the row. A row is known by its primary key. Rows
    without one are a multiset, and their place only serves to show a delete and an insert as the
    update that they were.
    """
    old: dict[Hashable, list[Any]] = defaultdict(list)
    for place, row in before.items():
        old[freeze(table.key_of(row) or row)].append(place)

    changes, new = [], {}
    for place, row in after.items():
        key = table.key_of(row)
        if twins := old.get(freeze(key or row)):
            if freeze(was := before[twins.pop()]) != freeze(row):
                changes.append(Change(table.name, was, row, key))
        else:
            new[place] = row

    for place in (place for places in old.values() for place in places):
        was, key = before[place], table.key_of(before[place])
        updated = not key and place in new and not table.key_of(new[place])
        changes.append(Change(table.name, was, new.pop(place) if updated else None, key))
    return changes + [Change(table.name, None, row, table.key_of(row)) for row in new.values()]


def combine_changes(changes: Sequence[Change]) -> list[Change]:
    """Changes in the order that they were made, as one for each row that ends up different."""
    rows: dict[Hashable, list[Change]] = {}
    for change in changes:
        known_as, becomes = (
            (change.table, freeze(change.key or row)) for row in (change.before, change.after)
        )
        if (change.key or change.before) and rows.get(known_as):
            change = replace(change, before=rows[known_as].pop().before)
        rows.setdefault(becomes, []).append(change)
    return [change for same in rows.values() for change in same if change.before != change.after]
