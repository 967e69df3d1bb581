"""One trial's SQLite file."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from everyrun.backends.base import Database
from everyrun.backends.disk_space import file_size_limit, little_room
from everyrun.backends.sqlite.copies import withdraw
from everyrun.backends.sqlite.edits import make_changes, upsert
from everyrun.backends.sqlite.layout import open_reader
from everyrun.backends.sqlite.tracker import Snapshot, Template, Tracker, is_lack_of_resources
from everyrun.records import Change, InfrastructureError, InputError, Row, StopRun, to_cell

_ANY_READ = "PRAGMA schema_version"
_WRITE_FAILED = re.compile("database or disk is full|disk I/O error")


class SqliteDatabase(Database):
    path: Path

    def __init__(self, path: Path, template: Template) -> None:
        self.path = path
        self.url = f"sqlite:///{path}"
        self._template = template
        self._tracker = Tracker(path, template)
        self.file = self._tracker.file
        self._db: sqlite3.Connection | None = None
        self._reader: sqlite3.Connection | None = None
        """The tools' `db`. It is opened when one asks, as it is in the way of some pragmas."""
        self._inode = self._most_pages = 0

    def give(self, given: Mapping[str, list[Row]]) -> None:
        """Upsert the task's rows, and make the result the start state."""
        try:
            with self._own_connection() as db, db:
                db.executescript("PRAGMA foreign_keys = ON; BEGIN; PRAGMA defer_foreign_keys = ON")
                for table, rows in given.items():
                    for row in rows:
                        upsert(db, self._template.snapshot.catalog.layouts[table], row)
        except sqlite3.IntegrityError as error:
            raise InputError(f"a row refers to one that does not exist ({error}).") from None
        self._tracker.begin()

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        inode = self.path.stat().st_ino
        if self._db is None or not _is_open(self._db) or inode != self._inode:
            self._close_db()
            self._db, self._inode = _connect(self.path), inode
            self._db.execute("PRAGMA foreign_keys = ON")
            self._most_pages = _pragma(self._db, "max_page_count")
        db = self._db
        db.row_factory = None
        db.execute("BEGIN")
        try:
            yield db
            if _is_open(db):
                db.commit()
        except BaseException:
            with suppress(sqlite3.Error):
                db.rollback()
            raise

    def is_broken_by(self, error: BaseException) -> bool:
        """A file that is corrupt, or full by `max_page_count`, is so by the trial's own doing."""
        if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_FULL:
            return is_lack_of_resources(error)
        with suppress(sqlite3.Error):
            if self._db is not None:
                return bool(_pragma(self._db, "max_page_count") >= self._most_pages)
        return little_room() is not None

    def verify_health(self, crash: str | None) -> None:
        limit = file_size_limit()
        reached = limit is not None and self.file.largest() >= limit
        if (reached or _WRITE_FAILED.search(crash or "")) and (shortage := little_room()):
            raise StopRun(shortage)

    def poll(self) -> list[Change]:
        return self._tracker.poll()

    def net_changes(self) -> list[Change]:
        return self._tracker.net_changes()

    def apply(self, changes: Sequence[Change]) -> None:
        if changes:
            earlier = self._tracker.before([change.reversed() for change in reversed(changes)])
            with self._own_connection() as db:
                if earlier:
                    self._restore(earlier, db)
                else:
                    with db:
                        db.execute("BEGIN IMMEDIATE")
                        make_changes(db, changes)
        self.poll()

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        latest = self._tracker.latest
        if (layout := latest.catalog.layouts.get(table)) is None:
            return []
        with self._tracker.view(latest) as db:
            return [layout.row(values) for values in layout.find(db, where, limit)]

    def query(self, sql: str) -> list[list[Any]]:
        with self.reader() as db:
            return [list(map(to_cell, values)) for values in db.execute(sql)]

    @contextmanager
    def reader(self) -> Iterator[sqlite3.Connection]:
        with ExitStack() as stack:
            try:
                db = stack.enter_context(closing(open_reader(self.path)))
                db.execute(_ANY_READ).fetchall()
            except sqlite3.OperationalError:  # A writer kept its lock, or died and left a journal.
                db = stack.enter_context(self._template.views.for_user(self.file.read()))
            db.execute("PRAGMA query_only = ON")  # Nor to a database that it attaches.
            self._reader = db
            yield db

    def interrupt(self) -> None:
        for db in filter(None, (self._db, self._reader)):
            with suppress(sqlite3.Error):
                db.interrupt()

    def close(self) -> None:
        withdraw(self.path)  # First: SQLite does not checkpoint a file that has moved.
        self._close_db()
        self.file.close()

    def _close_db(self) -> None:
        if self._db is not None:
            self._db.close()

    @contextmanager
    def _own_connection(self) -> Iterator[sqlite3.Connection]:
        """To write with. It leaves no lock, and no checkpoint."""
        tools = self._db
        if tools and _is_open(tools) and _pragma(tools, "locking_mode") == "exclusive":
            tools.executescript(f"PRAGMA locking_mode = NORMAL; {_ANY_READ}")
        with closing(open_reader(self.path)) as last, closing(_connect(self.path)) as db:
            yield db
            with suppress(sqlite3.OperationalError):
                last.execute(
                    _ANY_READ
                ).fetchall()  # The last to close checkpoints, if it can write.

    def _restore(self, snapshot: Snapshot, db: sqlite3.Connection) -> None:
        """Put back every page, and so also rowids, counters and full-text indexes."""

        def give_up_if_locked(status: int, *_: int) -> None:
            if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
                raise InfrastructureError("A write cannot be taken back: the database is locked.")

        with self._tracker.view(snapshot) as source:
            source.backup(db, progress=give_up_if_locked)


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        # The usual cache of 2 MB would be 2 GB for a thousand trials, and the system has its own.
        db.executescript("PRAGMA synchronous = OFF; PRAGMA cache_size = -256")
    except BaseException:
        db.close()
        raise
    return db


def _is_open(db: sqlite3.Connection) -> bool:
    """A tool can close its connection, and what it had not committed is then lost."""
    try:
        return db.total_changes >= 0
    except sqlite3.ProgrammingError:
        return False


def _pragma(db: sqlite3.Connection, name: str) -> Any:
    cursor = sqlite3.Cursor(db)  # Without a tool's row_factory.
    return cursor.execute(f"PRAGMA {name}").fetchall()[0][0]
