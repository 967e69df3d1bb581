"""One trial's SQLite file."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from everyrun.records import (
    Change,
    DatabaseDamaged,
    InfrastructureError,
    InputError,
    Row,
    show_row,
    to_cell,
)
from everyrun.sandbox.backend import Database
from everyrun.sandbox.sqlite.layout import LOG, Layout, open_reader, quote
from everyrun.sandbox.sqlite.tracker import Template, Tracker
from everyrun.sandbox.sqlite.writer import Writer

_BROKEN = {
    sqlite3.SQLITE_CORRUPT,
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_NOMEM,
    sqlite3.SQLITE_NOTADB,
}
_TRIGGERS = "SELECT name, tbl_name, sql FROM sqlite_master WHERE type = 'trigger'"


class SqliteDatabase(Database):
    path: Path

    def __init__(self, path: Path, template: Template) -> None:
        self.path = path
        self.url = f"sqlite:///{path}"
        self._template = template
        self._inode = path.stat().st_ino
        self._writer = Writer(path, first=True)
        self._observer = open_reader(path)
        self._tracker = Tracker(self._observer, template, lambda: self._writer.logged_everything())

    def give(self, given: Mapping[str, list[Row]]) -> None:
        """Upsert the task's rows, and make the result the start state."""
        try:
            with self.transaction() as db:
                db.execute("PRAGMA defer_foreign_keys = ON")
                for table, rows in given.items():
                    for row in rows:
                        _upsert(db, self._template.layouts[table], row)
        except sqlite3.IntegrityError as error:
            raise InputError(f"a row refers to one that does not exist ({error}).") from None
        self._tracker.begin()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        if not self._writer.is_open():
            self._writer = Writer(self.path, first=False)
        db = self._writer
        db.row_factory = None
        db.execute("BEGIN")
        try:
            yield db
            if db.is_open():
                db.commit()
        except BaseException:
            with suppress(sqlite3.Error):
                db.rollback()
            raise

    def is_broken_by(self, error: BaseException) -> bool:
        return _is_broken(error)

    def poll(self) -> list[Change]:
        return self._tracker.poll()

    def net_changes(self) -> list[Change]:
        with suppress(FileNotFoundError):
            if self.path.stat().st_ino == self._inode:
                return self._tracker.net_changes()
        raise DatabaseDamaged("The trial's database file was deleted or replaced.")

    def apply(self, changes: Sequence[Change]) -> None:
        if unknown := {change.table for change in changes} - set(self._template.layouts):
            raise InfrastructureError(f"The suite's setup does not make the table {min(unknown)}.")
        if changes:
            self._write(changes)
        self.poll()

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        layout = self._template.layouts[table]
        return [layout.row(values) for values in layout.find(self._observer, where, limit)]

    def query(self, sql: str) -> list[list[Any]]:
        with self.reader() as db:
            return [list(map(to_cell, values)) for values in db.execute(sql)]

    def reader(self) -> closing[sqlite3.Connection]:
        connection = open_reader(self.path)
        connection.execute("PRAGMA query_only = ON")  # Nor to a database that it attaches.
        return closing(connection)

    def interrupt(self) -> None:
        with suppress(sqlite3.Error):
            self._writer.interrupt()

    def close(self) -> None:
        self._writer.close()
        self._observer.close()  # Last, or the writer would checkpoint and the copy not be reused.

    def _write(self, changes: Sequence[Change]) -> None:
        layouts = self._template.layouts
        with closing(sqlite3.connect(self.path)) as db, db:
            db.executescript("PRAGMA synchronous = OFF; BEGIN IMMEDIATE")
            (old_version,) = db.execute("PRAGMA schema_version").fetchone()
            theirs = db.execute(
                f"{_TRIGGERS} AND name NOT GLOB '{LOG}_*' ORDER BY rowid"
            ).fetchall()
            _drop(db, theirs)
            # All old rows go before any new one comes, so that their order breaks no constraint.
            for change in changes:
                if change.before is not None:
                    _delete(db, layouts[change.table], change.key or change.before)
            for change in changes:
                if change.after is not None:
                    layout = layouts[change.table]
                    layout.insert(
                        db, {n: c for n, c in change.after.items() if n not in layout.generated}
                    )
            _give_ids_back(db, changes)
            # The newest trigger fires first, and one of theirs could stop ours by RAISE(IGNORE).
            tables = {table.lower() for _, table, _ in theirs}
            ours = [each for each in db.execute(_TRIGGERS) if each[1].lower() in tables]
            _drop(db, ours)
            for _, _, sql in theirs + ours:
                db.execute(sql)
            (new_version,) = db.execute("PRAGMA schema_version").fetchone()
        self._tracker.excuse_schema_change(old_version, new_version)


def _is_broken(error: BaseException) -> bool:
    code = getattr(error, "sqlite_errorcode", 0)
    return isinstance(error, sqlite3.Error) and code & 0xFF in _BROKEN


def _drop(db: sqlite3.Connection, triggers: Sequence[tuple[str, str, str]]) -> None:
    for name, _, _ in triggers:
        db.execute(f"DROP TRIGGER {quote(name)}")


def _upsert(db: sqlite3.Connection, layout: Layout, row: Row) -> None:
    key = layout.table.key_of(row)
    try:
        layout.verify(row)
        if key and (found := layout.find(db, key)):
            layout.update(db, found[0], row)
        else:
            layout.insert(db, row)
    except sqlite3.Error as error:
        if _is_broken(error):
            raise
        name = layout.table.name
        raise InputError(f"the row ({show_row(row)}) does not fit {name}: {error}.") from None


def _delete(db: sqlite3.Connection, layout: Layout, row: Row) -> None:
    """Delete one row that has exactly these values, which a collation alone does not ensure."""
    for found in layout.find(db, row):
        if row.items() <= layout.row(found).items():
            layout.delete(db, found)
            return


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
