"""One trial's SQLite file: the tools' connection to it, and our own reads and writes."""

import re
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from everyrun.backends.base import Database
from everyrun.backends.disk_space import file_size_limit, likely_shortage
from everyrun.backends.sqlite.copies import withdraw
from everyrun.backends.sqlite.layout import SqliteLayout, Values, open_reader, quote, read_layouts
from everyrun.backends.sqlite.tracker import (
    INDEXED,
    PageTracker,
    SqliteTemplate,
    is_lack_of_resources,
)
from everyrun.processes import unusable
from everyrun.records import (
    SCHEMA,
    Change,
    InfrastructureError,
    InputError,
    Row,
    StopRun,
    show_row,
    to_cell,
)

_ANY_READ = "PRAGMA schema_version"
_WRITE_FAILED = re.compile("database or disk is full|disk I/O error")

_OLD_ROWS = "everyrun old rows"


class SqliteDatabase(Database):
    """A copy of the template file. Its `PageTracker` finds what changed."""

    path: Path

    def __init__(self, path: Path, template: SqliteTemplate) -> None:
        self.path = path
        self.url = f"sqlite:///{path}"
        self._template = template
        self._tracker = PageTracker(path, template)
        self.file = self._tracker.file
        self._db: sqlite3.Connection | None = None
        """The tools' `db`. It is opened on first use, as an open connection blocks some pragmas."""
        self._reader: sqlite3.Connection | None = None
        self._inode = self._most_pages = 0

    def add_given_rows(self, given: Mapping[str, list[Row]]) -> None:
        """Upsert the task's rows, and make the result the start state."""
        try:
            with self._own_connection() as db, db:
                db.executescript("PRAGMA foreign_keys = ON; BEGIN; PRAGMA defer_foreign_keys = ON")
                for table, rows in given.items():
                    for row in rows:
                        _upsert(db, self._tracker.latest.catalog.layouts[table], row)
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
            unusable.refuse_relative_writes(self._db)
        db = self._db
        db.row_factory = None
        db.execute("BEGIN")
        try:
            yield db
            if _is_open(db):
                db.commit()
        except BaseException as error:
            unusable.explain_refusal(error)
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
        return likely_shortage() is not None

    def verify_health(self, crash: str | None) -> None:
        limit = file_size_limit()
        reached = limit is not None and self.file.largest() >= limit
        if (reached or _WRITE_FAILED.search(crash or "")) and (shortage := likely_shortage()):
            raise StopRun(shortage)

    def poll(self) -> list[Change]:
        return self._tracker.poll()

    def net_changes(self) -> list[Change]:
        return self._tracker.net_changes()

    def apply(self, changes: Sequence[Change]) -> None:
        if changes:
            earlier = self._tracker.before([change.reversed() for change in reversed(changes)])
            with self._own_connection() as db:
                if earlier:  # Every page goes back, and so do rowids, counters and indexes.
                    with self._tracker.view(earlier) as source:
                        source.backup(db, progress=_give_up_if_locked)
                else:
                    with db:
                        db.execute("BEGIN IMMEDIATE")
                        _make_changes(db, changes)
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

    def peek(self, sql: str) -> list[list[Any]]:
        """Reads the data as it was at the last poll, and takes no lock on the trial's file."""
        with self._template.reader.private(self._tracker.latest.image) as db:
            db.execute("PRAGMA query_only = ON")
            self._reader = db
            return [list(map(to_cell, values)) for values in db.execute(sql)]

    @contextmanager
    def reader(self) -> Iterator[sqlite3.Connection]:
        with ExitStack() as stack:
            try:
                db = stack.enter_context(closing(open_reader(self.path)))
                db.execute(_ANY_READ).fetchall()
            except sqlite3.OperationalError:  # A writer kept its lock, or died and left a journal.
                db = stack.enter_context(self._template.reader.private(self.file.read()))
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
        """A connection for our own writes, which leaves no lock and causes no checkpoint."""
        tools = self._db
        if tools and _is_open(tools) and _pragma(tools, "locking_mode") == "exclusive":
            tools.executescript(f"PRAGMA locking_mode = NORMAL; {_ANY_READ}")
        with closing(open_reader(self.path)) as last, closing(_connect(self.path)) as db:
            yield db
            # The last connection to close checkpoints, unless it is read-only.
            with suppress(sqlite3.OperationalError):
                last.execute(_ANY_READ).fetchall()


def _give_up_if_locked(status: int, *_: int) -> None:
    if status in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_LOCKED):
        raise InfrastructureError("A write cannot be taken back: the database is locked.")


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
    """False if a tool has closed its connection, which loses what it had not committed."""
    try:
        return db.total_changes >= 0
    except sqlite3.ProgrammingError:
        return False


def _pragma(db: sqlite3.Connection, name: str) -> Any:
    cursor = sqlite3.Cursor(db)  # Without a tool's row_factory.
    return cursor.execute(f"PRAGMA {name}").fetchall()[0][0]


def _upsert(db: sqlite3.Connection, layout: SqliteLayout, row: Row) -> None:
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


def _make_changes(db: sqlite3.Connection, changes: Sequence[Change]) -> None:
    """Write the changes with no trigger firing, in a transaction that has foreign keys off."""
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
    """Delete one row with exactly those values, whatever the collation. Returns its rowid."""
    row = change.key or change.before or {}
    for found in layout.find(db, row):
        if row.items() <= layout.row(found).items():
            layout.delete(db, found)
            return found[: len(layout.place)] if layout.rowid else ()
    return ()


def _insert(db: sqlite3.Connection, layout: SqliteLayout, row: Row, place: Values) -> None:
    """Insert a row. With `place`, an updated row keeps its rowid, and so its order."""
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
        db.execute(f"CREATE TEMP TABLE {quote(_OLD_ROWS)} AS SELECT {columns} FROM {old.name}")
    db.execute(f"DROP TABLE IF EXISTS {quote(name)}")
    if new:
        db.execute(new["definition"])
    if old and new:
        table = read_layouts(db)[name].table
        kept = [c for c in table.columns if c in old.table.columns and c not in table.generated]
        if columns := ", ".join(map(quote, kept)):
            db.execute(
                f"INSERT INTO {old.name} ({columns}) SELECT {columns} FROM {quote(_OLD_ROWS)}"
            )
        db.execute(f"DROP TABLE {quote(_OLD_ROWS)}")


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
