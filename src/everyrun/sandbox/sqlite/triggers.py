"""Installs the triggers that log the place of every row that a write may have touched.

They live in the database, so they see every process. The log holds places and not values, so an
entry too many is harmless. That is what catches REPLACE: it deletes the rows in its way without
firing their triggers, so each insert and update first logs the rows that it would collide with.
"""

import re
from collections.abc import Iterator, Sequence
from sqlite3 import Connection

from everyrun.sandbox.sqlite.layout import LOG, Layout, quote

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|\w+|.""", re.DOTALL
)


def install_triggers(connection: Connection, layouts: Sequence[Layout]) -> list[Layout]:
    """Returns the tables that are logged. An entry names its table by its index in that list."""
    logged = [layout for layout in layouts if layout.place and not layout.virtual]
    width = max((len(layout.place) for layout in logged), default=1)
    connection.execute(f"CREATE TABLE {LOG} (seq INTEGER PRIMARY KEY, tbl, {_slots(width)})")
    for event in ("UPDATE", "DELETE"):
        # A tool that empties every table must neither fail nor erase the log.
        connection.execute(
            f"CREATE TRIGGER {LOG}_{event} BEFORE {event} ON {LOG} BEGIN SELECT RAISE(IGNORE); END"
        )
    for index, layout in enumerate(logged):
        log = f"INSERT INTO {LOG} (tbl, {_slots(len(layout.place))}) SELECT {index},"
        old, new = (
            f"{log} {', '.join(f'{row}.{name}' for name in layout.place)};"
            for row in ("OLD", "NEW")
        )
        in_the_way = "".join(
            f"{log} {', '.join(layout.place)} FROM {layout.name} WHERE {test};"
            for test in _collisions(connection, layout)
        )
        bodies = {
            "AFTER INSERT": new,
            "AFTER UPDATE": old + new,
            "AFTER DELETE": old,
            "BEFORE INSERT": in_the_way,
            "BEFORE UPDATE": in_the_way,
        }
        for number, (event, body) in enumerate(bodies.items()):
            if body:
                name = f"{LOG}_{index}_{number}"
                connection.execute(
                    f"CREATE TRIGGER {name} {event} ON {layout.name} BEGIN {body} END"
                )
    return logged


def _slots(width: int) -> str:
    return ", ".join(f"k{index}" for index in range(width))


def _collisions(connection: Connection, layout: Layout) -> Iterator[str]:
    """For each unique index, a test for the rows that NEW would collide with."""
    # REPLACE also swaps a NULL for the default of a NOT NULL column, after BEFORE triggers ran.
    incoming = {
        name: f"coalesce(NEW.{quote(name)}, {_default(default)})"
        if required and default is not None
        else f"NEW.{quote(name)}"
        for name, required, default in connection.execute(
            'SELECT name, "notnull", dflt_value FROM pragma_table_xinfo(?)', (layout.table.name,)
        )
    }
    new_row = ", ".join(f"{value} AS {quote(name)}" for name, value in incoming.items())
    for index, sql in connection.execute(
        "SELECT list.name, made.sql FROM pragma_index_list(?) AS list "
        'LEFT JOIN sqlite_master AS made ON made.name = list.name WHERE list."unique"',
        (layout.table.name,),
    ).fetchall():
        terms, condition = _parse_index(sql) if sql else ([], "")
        tests = [f"({condition})"] if condition else []
        for position, column, collation in connection.execute(
            "SELECT seqno, name, coll FROM pragma_index_xinfo(?) WHERE key", (index,)
        ):
            term = quote(column) if column else f"({terms[position]})"
            value = incoming[column] if column else f"(SELECT {term} FROM (SELECT {new_row}))"
            tests.append(f"{term} = {value} COLLATE {quote(collation)}")
        yield " AND ".join(tests)


def _default(sql: str) -> str:
    """A default as an expression. SQLite reads a bare or double-quoted word there as text."""
    if re.fullmatch(r'".*"|[^\W\d]\w*', sql) and not re.match(
        r"(?i)current_|(true|false|null)$", sql
    ):
        return "'" + sql.strip('"').replace("'", "''") + "'"
    return f"({sql})"


def _parse_index(sql: str) -> tuple[list[str], str]:
    """The indexed expressions of a CREATE INDEX statement, and its WHERE condition."""
    tokens = iter(" " if token[:2] in ("--", "/*") else token for token in _TOKEN.findall(sql))
    terms, depth = [""], 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == ")" and depth == 0:
            break
        if depth == 1 and token == ",":
            terms.append("")
        elif depth > 1 or (depth == 1 and token != "("):
            terms[-1] += token
    condition = re.sub(r"(?i)^\s*where\b", "", "".join(tokens)).strip()
    return [re.sub(r"(?i)\b(asc|desc)\s*$", "", term) for term in terms], condition
