"""Reads a database's tables, and reads and writes their rows."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from sqlite3 import Connection, DataError, connect
from typing import Any

from everyrun.records import ColumnKind, Row, Table, from_cell, to_cell, write_json

LOG = "_everyrun_log"
"""The name of our log, and the start of the name of all else that we add to a database."""

Values = tuple[Any, ...]
"""A row as the driver gives it: first its place, then its columns."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def to_sql(cell: Any) -> Any:
    value = from_cell(cell)
    if isinstance(value, dict | list):
        return write_json(cell)
    return float(value) if isinstance(value, Decimal) else value


def open_reader(path: Path, *, immutable: bool = False) -> Connection:
    """A connection that cannot write to the file, not even the checkpoint of the last to close."""
    options = "immutable=1" if immutable else "mode=ro"
    connection = connect(
        f"{path.as_uri()}?{options}", uri=True, isolation_level=None, check_same_thread=False
    )
    connection.text_factory = lambda data: data.decode(errors="backslashreplace")
    return connection


@dataclass(frozen=True)
class Layout:
    table: Table
    place: tuple[str, ...]
    """The SQL names that find one row: the rowid, or the key of a WITHOUT ROWID table."""
    generated: frozenset[str]
    virtual: bool

    @cached_property
    def name(self) -> str:
        return quote(self.table.name)

    @cached_property
    def select(self) -> str:
        return (
            f"SELECT {', '.join([*self.place, *map(quote, self.table.columns)])} FROM {self.name}"
        )

    @cached_property
    def at_place(self) -> str:
        """A test for exactly one place. The first half lets a key with a collation be used."""
        return " AND ".join(
            f"{name} = ?{n} AND {name} = ?{n} COLLATE BINARY"
            for n, name in enumerate(self.place, 1)
        )

    def row(self, values: Values) -> Row:
        return {
            name: to_cell(value) if type(value) in (bytes, float) else value
            for name, value in zip(self.table.columns, values[len(self.place) :], strict=True)
        }

    def fetch(self, connection: Connection, place: Values) -> Values | None:
        found = connection.execute(f"{self.select} WHERE {self.at_place}", place).fetchall()
        return found[0] if found else None

    def scan(self, connection: Connection) -> dict[Values, Values]:
        width = len(self.place)
        found = enumerate(connection.execute(self.select))
        return {values[:width] or (index,): values for index, values in found}

    def find(self, connection: Connection, where: Row, limit: int | None = None) -> list[Values]:
        test = " AND ".join(f"{quote(name)} IS ?" for name in where) or "1"
        values = [*_bound(where.values()), -1 if limit is None else limit]
        return connection.execute(f"{self.select} WHERE {test} LIMIT ?", values).fetchall()

    def verify(self, row: Row) -> None:
        """Refuse a user's `no` or `n/a` in a numeric column: SQLite would keep it as text."""
        for name, cell in row.items():
            if self.table.columns[name] == "number" and isinstance(cell, str):
                raise DataError(
                    f'"{name}" holds numbers, and "{cell}" is text. Write a number, true or false, '
                    "or leave it out"
                )

    def insert(self, connection: Connection, row: Row) -> None:
        columns, slots = ", ".join(map(quote, row)), ", ".join("?" * len(row))
        values = f"({columns}) VALUES ({slots})" if row else "DEFAULT VALUES"
        connection.execute(f"INSERT INTO {self.name} {values}", _bound(row.values()))

    def update(self, connection: Connection, found: Values, row: Row) -> None:
        width = len(self.place)
        moves = ", ".join(f"{quote(name)} = ?{n}" for n, name in enumerate(row, width + 1))
        values = [*found[:width], *_bound(row.values())]
        connection.execute(f"UPDATE {self.name} SET {moves} WHERE {self.at_place}", values)

    def delete(self, connection: Connection, found: Values) -> None:
        place = found[: len(self.place)]
        connection.execute(f"DELETE FROM {self.name} WHERE {self.at_place}", place)


def _bound(cells: Iterable[Any]) -> list[Any]:
    return list(map(to_sql, cells))


def read_layouts(connection: Connection) -> dict[str, Layout]:
    """Every table but SQLite's own, our log, and the private ones behind a virtual table."""
    listed = connection.execute(
        "SELECT name, type, wr FROM pragma_table_list WHERE schema = 'main' "
        "AND type IN ('table', 'virtual') AND name NOT GLOB 'sqlite_*' AND name NOT GLOB ? "
        "ORDER BY name",
        (f"{LOG}*",),
    ).fetchall()
    columns = {
        name: connection.execute(
            "SELECT name, type, pk, hidden FROM pragma_table_xinfo(?) WHERE hidden != 1", (name,)
        ).fetchall()
        for name, _, _ in listed
    }
    layouts = {}
    for name, kind, without_rowid in listed:
        kinds = {column: _kind(declared) for column, declared, _, _ in columns[name]}
        generated = frozenset(column for column, _, _, hidden in columns[name] if hidden)
        references = _references(connection, name, columns)
        table = Table(name, kinds, _key(columns[name]), references, generated)
        taken = {column.lower() for column in kinds}
        rowid = [alias for alias in ("rowid", "_rowid_", "oid") if alias not in taken][:1]
        place = tuple(map(quote, table.key)) if without_rowid else tuple(rowid)
        layouts[name] = Layout(table, place, generated, kind == "virtual")
    return layouts


def _key(columns: Sequence[Values]) -> tuple[str, ...]:
    return tuple(name for name, _, position, _ in sorted(columns, key=lambda c: c[2]) if position)


def _kind(declared: str) -> ColumnKind:
    """By SQLite's rules for affinity, apart from JSON, dates and the like, which hold text."""
    declared = declared.upper()
    if "JSON" in declared:
        return "json_text"
    if re.search(r"(?<!PO)INT(?!ERVAL)", declared):
        return "number"
    if any(word in declared for word in ("CHAR", "CLOB", "TEXT")):
        return "text"
    return "number" if re.search(r"REAL|FLOA|DOUB|\bNUM|DEC|BOOL", declared) else "any"


def _references(
    connection: Connection, table: str, columns: dict[str, list[Values]]
) -> dict[str, tuple[str, str]]:
    tables = {name.lower(): name for name in columns}
    references = {}
    for position, parent, source, target in connection.execute(
        'SELECT seq, "table", "from", "to" FROM pragma_foreign_key_list(?)', (table,)
    ):
        if parent := tables.get(parent.lower()):
            spelt = {column[0].lower(): column[0] for column in columns[parent]}
            key = dict(enumerate(_key(columns[parent])))
            if column := spelt.get(target.lower()) if target else key.get(position):
                references[source] = parent, column
    return references
