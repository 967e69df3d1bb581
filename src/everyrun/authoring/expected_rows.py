"""Turns the rows that a trial changed into the entries of `expect.changes`."""

import json
from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from everyrun.authoring.fresh_values import FreshValues
from everyrun.credentials import MASK, redact
from everyrun.grading import has_matcher, read_matchers
from everyrun.records import (
    SCHEMA,
    Change,
    Ignored,
    InputError,
    Row,
    Schema,
    Table,
    Trial,
    freeze,
    from_cell,
)
from everyrun.records.json_paths import decoded

_ANY = {"$any": "not-null"}


@dataclass(slots=True)
class ExpectedRows:
    """One trial's changes as a task would list them."""

    trial: Trial
    schema: Schema
    ignored: Ignored
    fresh: FreshValues
    free: Ignored
    """The columns that the user has asked to leave out."""
    left_out: dict[str, str] = field(default_factory=dict)
    """By `table.column`, why `entries` does not hold its value."""
    _names: dict[tuple[str, str, Hashable], Any] = field(default_factory=dict)
    """What to write for each new key that a row refers to."""

    def entries(self) -> list[dict[str, Any]]:
        """Raises InputError if a row cannot be named."""
        changes = [c for c in self.ignored.compared(self.trial.changes) if c.table != SCHEMA]
        for change in changes:
            if change.table not in self.schema:
                raise InputError(f"it wrote to {change.table}, which the start state lacks")
        self._name_new_keys(changes)
        return [entry for change in changes if (entry := self._entry(change))]

    def _name_new_keys(self, changes: list[Change]) -> None:
        """An ignored key becomes a name, so that the rows must still point to each other."""
        referred = {
            (*target, freeze(change.after.get(column)))
            for change in changes
            if change.after
            for column, target in self.schema[change.table].references.items()
        }
        for change in (change for change in changes if change.operation == "insert"):
            for column, cell in change.key.items():
                if (key := (change.table, column, freeze(cell))) not in referred:
                    continue
                if self.ignored.column(change.table, column):
                    self._names[key] = f"new-{len(self._names) + 1}"
                elif self.fresh.reason(self.trial, change, column, cell) or _is_secret(cell):
                    raise InputError(
                        f"{change.table}.{column} is new in each trial, and other rows refer to "
                        "it. Add it to `backend.ignore`, so that they can be tied to it by a name"
                    )
                else:
                    self._names[key] = _as_data(cell)

    def _entry(self, change: Change) -> dict[str, Any] | None:
        table = self.schema[change.table]
        if change.before is None:
            cells = self._cells(table, change, list(change.after or ()))
            row = {n: v for n, v in cells.items() if v is not _ANY or table.key != (n,)}
            return {"insert": table.name, "row": row}
        where = change.key or self.ignored.strip(table.name, change.before)
        where = {name: _as_data(cell) for name, cell in where.items() if not _is_secret(cell)}
        if not where or len(where) < len(change.key):
            raise InputError(f"it changed a row of {table.name} whose key is a secret")
        if change.after is None:
            return {"delete": table.name, "where": where}
        cells = self._cells(table, change, change.changed_columns)
        return {"update": table.name, "where": where, "set": cells} if cells else None

    def _cells(self, table: Table, change: Change, columns: list[str]) -> Row:
        cells = {}
        for column in columns:
            cell = (change.after or {}).get(column)
            key = *table.references.get(column, (table.name, column)), freeze(cell)
            is_ignored = self.ignored.column(table.name, column)
            if key in self._names and not (is_ignored and column in table.references):
                cells[column] = self._names[key]
            elif not is_ignored and column not in table.generated:
                cells[column] = self._cell(table, change, column, cell)
        return cells

    def _cell(self, table: Table, change: Change, column: str, cell: Any) -> Any:
        def left_out(why: str) -> Any:
            self.left_out[f"{table.name}.{column}"] = why
            return _ANY

        def expected(value: Any) -> Any:
            if isinstance(value, list):
                return list(map(expected, value))
            if isinstance(value, dict) and not any(key.startswith("$") for key in value):
                return {key: expected(item) for key, item in value.items()}
            if _is_secret(value):
                return left_out("it holds a secret")
            if column in table.references:
                return _as_data(value)
            if why := self.fresh.reason(self.trial, change, column, value):
                return left_out(why)
            pattern = isinstance(value, str) and self.fresh.pattern(
                self.trial, change, column, value
            )
            return {"$matches": pattern} if pattern else _as_data(value)

        if self.free.column(table.name, column):
            left_out("--leave-out names it")
            return _ANY if change.before is None and table.key == (column,) else {"$any": True}
        is_counter = table.key == (column,) and column not in table.references
        if is_counter and isinstance(cell, int) and not self.fresh.was_chosen(self.trial, cell):
            return left_out("the database numbers new rows")
        inner = decoded(cell)
        if (value := expected(inner)) == _as_data(inner):
            value = _as_data(cell)  # JSON in a text column stays as it was spelt.
        return left_out("it holds a secret") if _is_secret(value) else value


def _as_data(value: Any) -> Any:
    """A cell, with each part that would be read as a matcher marked as data."""
    if isinstance(value, list):
        return list(map(_as_data, value))
    if not isinstance(value, dict) or from_cell(value) is not value:
        return value
    try:
        is_data = not has_matcher(read_matchers(dict.fromkeys(value, True)))
    except InputError:
        is_data = False
    return {key: _as_data(item) for key, item in value.items()} if is_data else {"$json": value}


def _is_secret(value: Any) -> bool:
    text = json.dumps(value, ensure_ascii=False)
    return MASK in text or redact(text) != text
