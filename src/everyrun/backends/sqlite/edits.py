"""Writes a task's given rows, and makes changes exactly as they are described."""

import re
import sqlite3
from collections.abc import Mapping, Sequence

from everyrun.backends.sqlite.layout import SqliteLayout, Values, quote, read_layouts
from everyrun.backends.sqlite.tracker import INDEXED, is_lack_of_resources
from everyrun.records import SCHEMA, Change, InfrastructureError, InputError, Row, show_row

_OLD = "everyrun old rows"


def upsert(db: sqlite3.Connection, layout: SqliteLayout, row: Row) -> None:
    key = layout.table.key_of(row)
    try:
        layout.verify(row)
        if key and (found := layout.find(db, key)):
            layout.update(db, found[0], row)
        else:
            layout.insert(db, row)
    except sqlite3.Error as error:
        if is_lack_of_resources(error):
            raise
        name = layout.table.name
        raise InputError(f"the row ({show_row(row)}) does not fit {name}: {error}.") from None


def make_changes(db: sqlite3.Connection, changes: Sequence[Change]) -> None:
    """Within the caller's transaction, which has foreign keys off. No trigger fires."""
    objects = [change for change in changes if change.table == SCHEMA]
    rows = [change for change in changes if change.table != SCHEMA]
    if any(INDEXED in (change.after or ()) for change in rows):
        raise InfrastructureError("A full-text index was changed directly, which cannot be redone.")
    # The newest trigger fires first, so they are made again in their order.
    others = {
        (kind, name): sql
        for kind, name, sql in db.execute(
            "SELECT type, name, sql FROM sqlite_master WHERE sql NOTNULL "
            "AND (type = 'trigger' OR ? AND type != 'table') ORDER BY rowid",
            (bool(objects),),
        ).fetchall()
    }
    for kind, name in sorted(others, key=lambda key: key[0] != "trigger"):
        db.execute(f"DROP {kind} {quote(name)}")

    # All old rows go before any new one comes, so that their order breaks no constraint.
    layouts = read_layouts(db)
    places = [_delete(db, _layout(layouts, c), c) if c.before is not None else () for c in rows]
    for change in objects:
        kind, name = change.key["kind"], change.key["name"]
        if kind == "table":
            _replace_table(db, name, layouts.get(name), change.after)
        elif change.after is None:
            del others[kind, name]
        else:
            others[kind, name] = change.after["definition"]
    layouts = read_layouts(db) if objects else layouts
    for change, place in sorted(zip(rows, places, strict=True), key=lambda pair: not pair[1]):
        if change.after is not None:
            _insert(db, _layout(layouts, change), change.after, place)

    _give_ids_back(db, rows)
    triggers = [sql for (kind, _), sql in others.items() if kind == "trigger"]
    _rebuild_indexes(db, layouts, {change.table.lower() for change in rows}, triggers)
    for key in sorted(others, key=lambda key: key[0] == "trigger"):
        db.execute(others[key])


def _layout(layouts: Mapping[str, SqliteLayout], change: Change) -> SqliteLayout:
    if change.table not in layouts:
        raise InfrastructureError(f"The suite's setup does not make the table {change.table}.")
    return layouts[change.table]


def _delete(db: sqlite3.Connection, layout: SqliteLayout, change: Change) -> Values:
    """Delete one row with exactly those values, which a collation alone does not ensure."""
    row = change.key or change.before or {}
    for found in layout.find(db, row):
        if row.items() <= layout.row(found).items():
            layout.delete(db, found)
            return found[: len(layout.place)] if layout.rowid else ()
    return ()


def _insert(db: sqlite3.Connection, layout: SqliteLayout, row: Row, place: Values) -> None:
    """A row that is updated keeps its rowid, and so its place in the table's order."""
    stored = {name: cell for name, cell in row.items() if name not in layout.table.generated}
    if place and layout.rowid:  # Of two names for it, the last counts: the table's own column.
        stored = {layout.rowid: place[0]} | stored
    layout.insert(db, stored)


def _replace_table(
    db: sqlite3.Connection, name: str, old: SqliteLayout | None, new: Row | None
) -> None:
    """Create, drop or redefine a table. The columns that it keeps have their values kept."""
    if old and new:
        columns = ", ".join(quote(column) for column in old.table.columns)
        db.execute(f"CREATE TEMP TABLE {quote(_OLD)} AS SELECT {columns} FROM {old.name}")
    db.execute(f"DROP TABLE IF EXISTS {quote(name)}")
    if new:
        db.execute(new["definition"])
    if old and new:
        table = read_layouts(db)[name].table
        kept = [c for c in table.columns if c in old.table.columns and c not in table.generated]
        if columns := ", ".join(map(quote, kept)):
            db.execute(f"INSERT INTO {old.name} ({columns}) SELECT {columns} FROM {quote(_OLD)}")
        db.execute(f"DROP TABLE {quote(_OLD)}")


def _give_ids_back(db: sqlite3.Connection, changes: Sequence[Change]) -> None:
    """Wind AUTOINCREMENT back over the newest rows, where those were deleted."""
    if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'sqlite_sequence'").fetchall():
        gone = [
            (change.table, cell)
            for change in changes
            for cell in change.key.values()
            if change.after is None and isinstance(cell, int)
        ]
        db.executemany(
            "UPDATE sqlite_sequence SET seq = seq - 1 WHERE name = ? AND seq = ?",
            sorted(gone, reverse=True),
        )


def _rebuild_indexes(
    db: sqlite3.Connection,
    layouts: Mapping[str, SqliteLayout],
    written: set[str],
    triggers: list[str],
) -> None:
    """Do for the full-text indexes of the tables that were written what their triggers would."""
    for name, layout in layouts.items():
        if not layout.content or (
            layout.content in layouts and layout.content.lower() not in written
        ):
            continue
        if not any(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", sql) for sql in triggers):
            raise InfrastructureError(f"No trigger tells how the index {name} is kept up to date.")
        db.execute(f"INSERT INTO {layout.name} ({layout.name}) VALUES ('rebuild')")
