"""Reads a database's tables, and reads and writes their rows."""

import re
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property, lru_cache
from pathlib import Path
from sqlite3 import Connection, DataError, OperationalError, connect
from typing import Any

from everyrun.records import ColumnKind, Row, Table, from_cell, to_cell, write_json

_DEFINITIONS = (
    "SELECT name, sql FROM sqlite_master WHERE lower(type) = 'table' "
    "AND name != 'sqlite_sequence' AND name NOT GLOB 'sqlite_stat[1-4]'"
)
_WORD = re.compile(r"""(?s)'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|\w+|\S""")
_JSON_CHECK = re.compile(r"""(?i)\bCHECK[\s(]+json_valid\(\s*["`]?(\w+)["`]?\s*\)""")
"""How Django declares a JSON column."""
_QUOTES = "'\"`[]"
_FTS4 = ("fts3", "fts4")
_TERMS = '"everyrun terms"'
_FTS5_TERMS = (
    "SELECT doc, group_concat(term, ' ') "
    f"FROM (SELECT doc, term FROM temp.{_TERMS} ORDER BY doc, col, offset) GROUP BY doc"
)
_FTS4_TERMS = f"SELECT NULL, total(occurrences) || ' words' FROM temp.{_TERMS} WHERE col = '*'"

Values = tuple[Any, ...]
"""A row as the driver gives it: first its place (see `SqliteLayout.place`), then its columns."""


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _to_sql(cell: Any) -> Any:
    """A cell as a value that the driver can bind."""
    value = from_cell(cell)
    if isinstance(value, dict | list):
        return write_json(cell)
    return float(value) if isinstance(value, Decimal) else value


def open_reader(path: Path, *, locking: bool = True) -> Connection:
    """A connection that never waits, and cannot write: not even the checkpoint on closing."""
    uri = f"{path.as_uri()}?mode=ro&nolock={int(not locking)}"
    connection = connect(uri, timeout=0, uri=True, isolation_level=None, check_same_thread=False)
    connection.text_factory = lambda data: data.decode(errors="backslashreplace")
    return connection


@dataclass(frozen=True)
class SqliteLayout:
    """One table as SQLite stores it, with the statements that read and write its rows."""

    table: Table
    sql: str
    rowid: str | None
    """A name for the rowid. None in a WITHOUT ROWID table, or if columns have taken all three."""
    place: tuple[str, ...]
    """The SQL names that find one row: the rowid, or the key of a WITHOUT ROWID table."""
    module: str | None = None
    """The module of a virtual table, such as fts5."""
    private: frozenset[str] = frozenset()
    """The tables in which a virtual table keeps its data."""
    content: str | None = None
    """The table whose rows a full-text index shows as its own; empty if it shows no text."""

    @property
    def holds_rows(self) -> bool:
        """False for a virtual table that only shows what is kept elsewhere."""
        return self.module is None or (bool(self.private) and self.content is None)

    @property
    def stored_in(self) -> str | None:
        """The table that has a row at the same place for each of this one's."""
        name = self.table.name
        return name if self.module is None else f"{name}_content" if self.terms else None

    @property
    def terms(self) -> tuple[str, str] | None:
        """For a full-text index, a table of what it holds, and the query for that by row."""
        if self.module == "fts5":
            return f"fts5vocab(main, {self.name}, instance)", _FTS5_TERMS
        return (f"fts4aux(main, {self.name})", _FTS4_TERMS) if self.module in _FTS4 else None

    @cached_property
    def name(self) -> str:
        return quote(self.table.name)

    @cached_property
    def select(self) -> str:
        columns = ", ".join([*self.place, *map(quote, self.table.columns)])
        return f"SELECT {columns} FROM {self.name}"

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

    def read(self, connection: Connection, places: Iterable[Values] | None) -> dict[Values, Values]:
        """The rows at those places, or all, by place."""
        if places is None:
            found = connection.execute(f"{self.select} NOT INDEXED").fetchall()
        else:
            query = f"{self.select} WHERE {self.at_place}"
            found = [row for place in places for row in connection.execute(query, place).fetchall()]
        return {values[: len(self.place)] or (n,): values for n, values in enumerate(found)}

    def read_terms(self, connection: Connection) -> dict[int | None, str]:
        """What a full-text index holds, by rowid; under None if it cannot tell rows apart."""
        assert self.terms is not None
        connection.execute(f"CREATE VIRTUAL TABLE temp.{_TERMS} USING {self.terms[0]}")
        try:
            return dict(connection.execute(self.terms[1]).fetchall())
        finally:
            connection.execute(f"DROP TABLE temp.{_TERMS}")

    def find(self, connection: Connection, where: Row, limit: int | None = None) -> list[Values]:
        test = " AND ".join(f"{quote(name)} IS ?" for name in where) or "1"
        values = [*map(_to_sql, where.values()), -1 if limit is None else limit]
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
        connection.execute(f"INSERT INTO {self.name} {values}", [*map(_to_sql, row.values())])

    def update(self, connection: Connection, found: Values, row: Row) -> None:
        width = len(self.place)
        assignments = ", ".join(f"{quote(name)} = ?{n}" for n, name in enumerate(row, width + 1))
        values = [*found[:width], *map(_to_sql, row.values())]
        connection.execute(f"UPDATE {self.name} SET {assignments} WHERE {self.at_place}", values)

    def delete(self, connection: Connection, found: Values) -> None:
        place = found[: len(self.place)]
        connection.execute(f"DELETE FROM {self.name} WHERE {self.at_place}", place)


def read_layouts(connection: Connection) -> dict[str, SqliteLayout]:
    """Every table but SQLite's own, and the private ones behind a virtual table."""
    made = dict(connection.execute(_DEFINITIONS).fetchall())
    listed = {name: rest for _, name, *rest in connection.execute("PRAGMA main.table_list")}
    columns, private = {}, {}
    for name in sorted(made.keys() & listed.keys()):
        try:
            found = connection.execute(f"PRAGMA main.table_xinfo({quote(name)})").fetchall()
        except OperationalError as error:
            if re.match("no such (module|tokenizer)|unknown tokenizer", str(error)):
                continue  # An extension's table is compared by the tables that hold its data.
            raise
        columns[name] = [(c[1], c[2], c[5], c[6]) for c in found if c[6] != 1]
        if listed[name][0] == "virtual":
            named = (other for other in listed if other.startswith(f"{name}_"))
            private[name] = _private_tables(name, made[name]) or frozenset(
                each for each in named if listed[each][0] == "shadow" and each != f"{name}_content"
            )
    for name in set[str]().union(*private.values()):
        columns.pop(name, None)

    layouts = {}
    for name, described in columns.items():
        checked = {column.lower() for column in _JSON_CHECK.findall(made[name])}
        kinds = {c: _kind("JSON" if c.lower() in checked else kind) for c, kind, _, _ in described}
        generated = frozenset(column for column, _, _, hidden in described if hidden)
        table = Table(
            name, kinds, _key(described), _references(connection, name, columns), generated
        )
        taken = {column.lower() for column in kinds}
        rowid = next((each for each in ("rowid", "_rowid_", "oid") if each not in taken), None)
        if listed[name][2]:
            key = connection.execute(f"PRAGMA main.index_info({quote(name)})").fetchall()
            layouts[name] = SqliteLayout(table, made[name], None, tuple(quote(c[2]) for c in key))
        else:
            layouts[name] = SqliteLayout(table, made[name], rowid, (rowid,) if rowid else ())
        if name in private:
            layouts[name] = _as_virtual(layouts[name], private[name])
    return layouts


@lru_cache(256)
def _private_tables(name: str, sql: str) -> frozenset[str]:
    """Those that a virtual table makes when it is created. SQLite itself goes by their names."""
    with closing(connect(":memory:")) as db, suppress(OperationalError):
        db.execute(sql)
        return frozenset(dict(db.execute(_DEFINITIONS).fetchall())) - {name}
    return frozenset()


def _as_virtual(layout: SqliteLayout, private: frozenset[str]) -> SqliteLayout:
    words = [word for word in _WORD.findall(layout.sql) if not word.startswith(("--", "/*"))]
    folded = [word.lower() for word in words]
    module = folded[folded.index("using") + 1].strip(_QUOTES)
    settings = zip(folded, folded[1:], words[2:], strict=False)
    content = next((value for *key, value in settings if key == ["content", "="]), None)
    content = content and content.strip(_QUOTES + ",)")
    return replace(layout, module=module, private=private, content=content)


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
    for _, position, parent, source, target, *_ in connection.execute(
        f"PRAGMA main.foreign_key_list({quote(table)})"
    ):
        if parent := tables.get(parent.lower()):
            spelt = {column[0].lower(): column[0] for column in columns[parent]}
            key = dict(enumerate(_key(columns[parent])))
            if column := spelt.get(target.lower()) if target else key.get(position):
                references[source] = parent, column
    return references
