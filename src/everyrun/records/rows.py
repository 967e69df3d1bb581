"""Tables, rows and changes to rows, in a form that is the same for every backend."""

import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

from everyrun.records.errors import InputError, did_you_mean

Row = dict[str, Any]
"""Column name to JSON value. `to_cell` tags the few values that JSON cannot hold."""

SCHEMA = "(schema)"
"""The table under which changes to the schema are reported, so that they are stored, shown and
compared like any other. A row is one object: its `kind` and `name`, which are the key, the `table`
that it belongs to or None, and its `definition`."""

JSON_NULL = {"$json": None}
"""The cell of a JSON column that holds `null`. None is SQL's NULL."""

ColumnKind = Literal["number", "text", "json", "any"]

_NUMBER = re.compile(r"[-+]?(\d{1,400}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)


class Instant(str):
    """A query's result that is a moment, and not text that looks like one. It is spelt in UTC."""

    @classmethod
    def read(cls, cell: Any) -> Any:
        """With no offset it is UTC. What is not a time in ISO 8601 is returned as it is."""
        try:
            moment = datetime.fromisoformat(cell)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (TypeError, ValueError, OverflowError):
            return cell
        return cls(re.sub(r"(\.\d*?[1-9])0+\b", r"\1", moment.isoformat()))


def to_cell(value: Any) -> Any:
    """A driver's value as JSON, without loss: {"$blob": hex} or {"$number": digits} if need be."""
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$blob": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$number": str(Decimal(value))}
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return {"$number": str(value)}
    if isinstance(value, Decimal):
        if value.is_finite() and value == value.to_integral_value():
            return to_cell(int(value))
        exact = value.is_finite() and Decimal(repr(float(value))) == value
        return float(value) if exact else {"$number": f"{value:f}"}
    return value


def from_cell(cell: Any) -> Any:
    """The inverse of `to_cell`."""
    if isinstance(cell, dict) and len(cell) == 1:
        with suppress(TypeError, ValueError, ArithmeticError):  # An agent's JSON can look alike.
            if "$blob" in cell:
                return bytes.fromhex(cell["$blob"])
            if isinstance(cell.get("$number"), str):
                return Decimal(cell["$number"])
    return cell


def show_cell(cell: Any) -> str:
    """A value as it appears in a diff."""
    value = from_cell(cell)
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    return str(value) if isinstance(value, Decimal) else json.dumps(value, ensure_ascii=False)


def show_row(row: Row) -> str:
    return ", ".join(f"{column}={show_cell(cell)}" for column, cell in row.items())


@dataclass(frozen=True, slots=True)
class Table:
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


def fit_cell(value: Any, kind: ColumnKind) -> Any:
    if kind == "text" and isinstance(value, int | float):
        return str(value).lower()
    if kind == "number" and isinstance(value, str) and _NUMBER.fullmatch(value):
        return to_cell(Decimal(value))
    return float(value) if isinstance(value, float) else to_cell(value)


Schema = Mapping[str, Table]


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
        return [name for name in before | after if before.get(name) != after.get(name)]

    def reversed(self) -> "Change":
        return Change(self.table, self.after, self.before, self.key)

    def __str__(self) -> str:
        if self.table == SCHEMA:
            verb = {"insert": "create", "update": "alter", "delete": "drop"}[self.operation]
            now = f": {self.after['definition']}" if self.after else ""
            return f"{verb} {self.key['kind']} {self.key['name']}{now}"
        if self.before is None or self.after is None:
            return f"{self.operation} {self.table}: {show_row(self.after or self.before or {})}"
        moves = ", ".join(
            f"{name} {show_cell(self.before.get(name))} → {show_cell(self.after.get(name))}"
            for name in self.changed_columns
        )
        return f"update {self.table}[{show_row(self.key or self.before)}]: {moves}"
