"""Installs the triggers that log the place of every row that a write may have touched.

They live in the database, so they see every process. The log holds places and not values, so an
entry too many is harmless. That is what catches REPLACE, which deletes the rows in its way without
firing their triggers: each insert and update also logs the rows that it could have displaced.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from sqlite3 import Connection

from everyrun.sandbox.sqlite.layout import LOG, Layout, quote

_TOKEN = re.compile(
    r"""'(?:[^']|'')*'|"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\]|--[^\n]*|/\*.*?\*/|\w+|.""", re.DOTALL
)


@dataclass(frozen=True, slots=True)
class _UniqueIndex:
    terms: list[str]
    collations: list[str]
    condition: str


def install_triggers(connection: Connection, layouts: Sequence[Layout]) -> list[Layout]:
    """Returns the tables that are logged. An entry names its table by its index in that list."""
    logged = [layout for layout in layouts if layout.place and not layout.virtual]
    width = max((len(layout.place) for layout in logged), default=1)
    _create_append_only(connection, LOG, f"seq INTEGER PRIMARY KEY, tbl, {_slots('k', width)}")
    for index, layout in enumerate(logged):
        _watch(connection, layout, index)
    return logged


def _create_append_only(connection: Connection, name: str, columns: str) -> None:
    """A tool that empties every table must neither fail nor erase one of ours."""
    connection.execute(f"CREATE TABLE {name} ({columns})")
    for event in ("UPDATE", "DELETE"):
        connection.execute(
            f"CREATE TRIGGER {name}_{event} BEFORE {event} ON {name} "
            "BEGIN SELECT RAISE(IGNORE); END"
        )


def _watch(connection: Connection, layout: Layout, index: int) -> None:
    log = f"INSERT INTO {LOG} (tbl, {_slots('k', len(layout.place))}) SELECT DISTINCT {index},"
    old, new = (
        f"{log} {', '.join(f'{row}.{name}' for name in layout.place)};" for row in ("OLD", "NEW")
    )
    incoming, in_the_way = _incoming(connection, layout), ""
    for number, unique in enumerate(_unique_indexes(connection, layout)):
        if all(term in incoming for term in unique.terms):
            in_the_way += f"{log} {_colliding(layout, unique, incoming)};"
        else:
            new += _remember(connection, layout, unique, f"{LOG}_{index}_index_{number}", log)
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
            connection.execute(f"CREATE TRIGGER {name} {event} ON {layout.name} BEGIN {body} END")


def _slots(letter: str, width: int) -> str:
    return ", ".join(f"{letter}{index}" for index in range(width))


def _incoming(connection: Connection, layout: Layout) -> dict[str, str]:
    """What each plain column is about to hold, as a BEFORE trigger can tell."""
    # REPLACE also swaps a NULL for the default of a NOT NULL column, after BEFORE triggers ran.
    return {
        quote(name): f"coalesce(NEW.{quote(name)}, {_default(default)})"
        if required and default is not None
        else f"NEW.{quote(name)}"
        for name, required, default in connection.execute(
            'SELECT name, "notnull", dflt_value FROM pragma_table_info(?)', (layout.table.name,)
        )
    }


def _colliding(layout: Layout, unique: _UniqueIndex, incoming: dict[str, str]) -> str:
    tests = (
        f"{term} = {incoming[term]} COLLATE {collation}"
        for term, collation in zip(unique.terms, unique.collations, strict=True)
    )
    where = " AND ".join([unique.condition, *tests])
    return f"{', '.join(layout.place)} FROM {layout.name} WHERE {where}"


def _remember(
    connection: Connection, layout: Layout, unique: _UniqueIndex, name: str, log: str
) -> str:
    """Statements that log every place that ever held the new row's entry in this index.

    An expression or a generated column is known only once the row is written, when the row that it
    displaced is gone. So a table of ours keeps each entry's places.
    """
    places = _slots("k", len(layout.place))
    columns = (f"v{n} COLLATE {collation}" for n, collation in enumerate(unique.collations))
    _create_append_only(connection, name, ", ".join([*columns, places]))
    connection.execute(f"CREATE INDEX {name}_entry ON {name} ({_slots('v', len(unique.terms))})")
    indexed = f"FROM {layout.name} WHERE {unique.condition}"
    keep = f"INSERT INTO {name} SELECT {', '.join([*unique.terms, *layout.place])} {indexed}"
    connection.execute(keep)

    here = "".join(f" AND {part} = NEW.{part}" for part in layout.place)
    # The plus drops the term's affinity, which would keep our index from being used.
    same = (f"v{n} = (SELECT +{term} {indexed}{here})" for n, term in enumerate(unique.terms))
    return f"{log} {places} FROM {name} WHERE {' AND '.join(same)}; {keep}{here};"


def _unique_indexes(connection: Connection, layout: Layout) -> Iterator[_UniqueIndex]:
    for index, sql in connection.execute(
        "SELECT list.name, made.sql FROM pragma_index_list(?) AS list "
        "LEFT JOIN sqlite_master AS made ON made.name = list.name AND made.type = 'index' "
        'WHERE list."unique"',
        (layout.table.name,),
    ).fetchall():
        written, condition = _parse_index(sql) if sql else ([], "")
        parts = connection.execute(
            "SELECT seqno, name, coll FROM pragma_index_xinfo(?) WHERE key", (index,)
        ).fetchall()
        yield _UniqueIndex(
            [quote(column) if column else f"({written[at]})" for at, column, _ in parts],
            [quote(collation) for _, _, collation in parts],
            f"({condition or 1})",
        )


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
