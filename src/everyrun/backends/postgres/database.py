"""One trial's PostgreSQL database: the tools' connection to it, and our own reads and writes."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any, TypeVar

import psycopg
from psycopg import errors
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from everyrun.backends.base import Database
from everyrun.backends.disk_space import FULL_POSTGRES
from everyrun.backends.postgres.address import (
    Address,
    Connection,
    as_infrastructure_error,
    explain,
    literal,
)
from everyrun.backends.postgres.cells import json_result, result_cell
from everyrun.backends.postgres.layout import PostgresLayout
from everyrun.backends.postgres.replay import SequenceHistory, replay
from everyrun.backends.postgres.server_state import SHARED_WRITES, ServerState
from everyrun.backends.postgres.tracker import LogTracker, PostgresTemplate
from everyrun.records import (
    SCHEMA,
    Change,
    DatabaseDamaged,
    InfrastructureError,
    InputError,
    Row,
    StopRun,
    show_row,
)

T = TypeVar("T")

# Out of resources or memory, a failed read or write, and corruption.
_BROKEN = ("53000", "53200", "58030", "XX001", "XX002")

_END_LOCKS = """
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'relation' AND mode LIKE $1 AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND pid IN (SELECT pid FROM pg_stat_activity WHERE usename = session_user)
"""
_PREPARED = "SELECT gid FROM pg_prepared_xacts WHERE database = current_database()"

_LEAST_GROWTH_TO_BLAME = 64 * 2**20

# As psycopg, asyncpg, SQLAlchemy, node-postgres and pgx name it.
_DISK_FULL = re.compile(r"\bDiskFull(Error)?[:)']|code: '53100'|\(SQLSTATE 53100\)")
_ANOTHER_ERROR = re.compile(
    r"(psycopg2?\.errors|asyncpg\.exceptions)\.(?!DiskFull|InFailed)|(code: '|SQLSTATE )(?!53100)\d"
)
_RAISED_IN = re.compile(r"PL/pgSQL function ([^\s(]+).* at RAISE")
_RAISERS = """
    SELECT oid::regproc::text FROM pg_proc WHERE oid >= 16384 AND prosrc ~* '53100|disk_full'
"""
# A temporary table is written to disk at once, and this one takes a few hundred kilobytes.
_PROBE = """
    CREATE TEMP TABLE _everyrun_probe AS SELECT repeat('x', 1900) FROM generate_series(1, 130)
"""


class ServerDisk:
    """Tells a full disk on the server from an agent that only says so, or that filled it."""

    def __init__(self, template: Connection, template_bytes: int) -> None:
        self.template_bytes = template_bytes
        self.raisers = frozenset(name for (name,) in template.execute(_RAISERS))
        """The suite's own functions that report a full disk. Any other RAISE is the agent's."""

    def is_full(self, db: Connection, crash: str | None) -> bool:
        """Whether the disk was full, judged by the agent's last error or else by a test write."""
        if crash and _DISK_FULL.search(crash) and not _ANOTHER_ERROR.search(crash):
            return self.explains(db, crash)
        try:
            with db.transaction(force_rollback=True):
                db.execute(_PROBE)
        except errors.DiskFull:
            return self.explains(db, "")
        return False

    def explains(self, db: Connection, error: str) -> bool:
        """Whether an error that names a full disk is real, and none of this trial's making."""
        if not self.raisers.issuperset(_RAISED_IN.findall(error)):
            return False
        if "pgsql_tmp" in error:  # Its own query took the space, unless the disk is still full.
            return self.is_full(db, None)
        ((size,),) = db.execute("SELECT pg_database_size(current_database())")
        return bool(size - self.template_bytes < max(self.template_bytes, _LEAST_GROWTH_TO_BLAME))


class PostgresDatabase(Database):
    """A copy of the template database. `_writer` is the tools' connection, and `_observer` ours."""

    def __init__(
        self,
        address: Address,
        template: PostgresTemplate,
        server_state: ServerState,
        disk: ServerDisk,
    ) -> None:
        self.address = address
        self.url = address.url
        self._layouts = template.layouts
        self._ignored = template.ignored
        self._server_state = server_state
        self._disk = disk
        self._tracker = LogTracker(template)
        self._writer: Connection | None = None
        self._interrupted = False
        self._observer = self._connect_observer()
        self._sequences = SequenceHistory(self._observer)
        server_state.enter(self, self._observer)

    def add_given_rows(self, given: Mapping[str, list[Row]]) -> None:
        """Upsert the task's rows, and make the result the start state."""
        pending = [(self._layouts[name], row) for name, rows in given.items() for row in rows]
        try:
            with self._waiting_for_locks() as db:
                db.execute("SET CONSTRAINTS ALL DEFERRED")
                # As in SQLite, a row may come before the one that it refers to.
                while len(left := [p for p in pending if not _upsert(db, *p)]) < len(pending):
                    pending = left
                if pending:
                    raise InputError(f"({show_row(pending[0][1])}) refers to no existing row.")
        except errors.IntegrityError as error:
            raise InputError(f"the rows do not fit: {explain(error)}.") from None
        self._tracker.begin(self._observer)
        self._sequences.note(self._observer, [])

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if self._writer is None or self._writer.closed:
            with as_infrastructure_error("The database broke"):
                self._writer = self.address.connect()
        db = self._writer
        db.row_factory, db.autocommit = tuple_row, False
        # Begun here, so that a tool's own `with db.transaction()` is a savepoint and no commit.
        db.execute("SHOW transaction_read_only")
        try:
            yield db
            if not db.closed:
                self._commit(db)
        except BaseException:
            with suppress(psycopg.Error):
                db.rollback()
            raise

    def is_broken_by(self, error: BaseException) -> bool:
        if not isinstance(error, psycopg.Error):
            return False
        if self._writer is not None and self._writer.broken:
            # If the server still answers, it was the statement that ended its own session.
            with suppress(psycopg.Error):
                return not self._observe(lambda db: db.execute("SELECT 1"))
            return True
        if isinstance(error, errors.DiskFull):
            text = f"{error}\nCONTEXT: {error.diag.context}"
            return self._observe(lambda db: self._disk.explains(db, text))
        if self._server_state.explains(self, str(error)):
            return True
        return error.sqlstate in _BROKEN and error.diag.source_function != "exec_stmt_raise"

    def roll_back_if(self, unwanted: Callable[[list[Change]], object]) -> bool:
        db = self._writer
        if db is None or db.info.transaction_status != TransactionStatus.INTRANS:
            return False
        db.row_factory = tuple_row
        db.execute("SET CONSTRAINTS ALL IMMEDIATE")  # A commit that would fail is no write.
        if not unwanted(self._tracker.uncommitted(db)):
            return False
        db.rollback()
        self._sequences.wind_back_to_last_poll(self._observer)
        return True

    def verify_health(self, crash: str | None) -> None:
        with suppress(psycopg.Error):  # Reading the end state comes next, and says what is wrong.
            if self._observe(lambda db: self._disk.is_full(db, crash)):
                raise StopRun(FULL_POSTGRES)
            if crash and self._server_state.explains(self, crash):
                raise InfrastructureError("Another session changed the role during this trial.")

    def poll(self) -> list[Change]:
        with as_infrastructure_error("The database cannot be read"):
            shared = self._server_state.poll(self)
            changes = self._observe(self._tracker.poll)
            self._observe(lambda db: self._sequences.note(db, changes))
            return changes + shared

    def net_changes(self) -> list[Change]:
        with as_infrastructure_error("The database cannot be read"):
            for _ in range(200):
                self._observe(self._tracker.audit)
                if not self._tracker.behind:
                    shared, self.uncertain = self._server_state.net_changes(self)
                    return self._tracker.net_changes() + shared
                self._unblock("%")
                self._observer.execute("SELECT pg_sleep(0.05)")
        raise DatabaseDamaged("A table stayed locked after the trial, so it cannot be graded.")

    def apply(self, changes: Sequence[Change]) -> None:
        # What was done to an ignored table's schema is not made again, and nor are its rows.
        needed = [c for c in changes if c.table != SCHEMA or self._ignored.compared([c])]
        with as_infrastructure_error("The changes cannot be written"):
            replay(self._observer, self._layouts, needed)
            self._sequences.wind_back(self._observer, changes)
        self.poll()

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        self._unblock()
        try:
            with self._waiting_for_locks() as db:
                return [row for _, row in self._layouts[table].find(db, where, limit)]
        except (errors.DataError, errors.IntegrityError):
            return []  # No row holds a value that its column cannot hold.

    def query(self, sql: str) -> list[list[Any]]:
        self._unblock()
        return self._query(sql, "10s")

    def peek(self, sql: str) -> list[list[Any]]:
        try:
            return self._query(sql, "1s")
        except psycopg.OperationalError as error:  # As when the agent has a table locked.
            raise InfrastructureError(explain(error)) from error

    def _query(self, sql: str, lock_timeout: str) -> list[list[Any]]:
        with (
            self._waiting_for_locks(lock_timeout) as db,
            db.transaction(force_rollback=True),
            db.cursor() as cursor,
        ):
            cursor.execute("SET TRANSACTION READ ONLY")
            for kind in ("interval", "tstzrange", "tsrange", "daterange", "int4range", "numrange"):
                cursor.adapters.register_loader(kind, TextLoader)
            set_json_loads(json_result, cursor)
            # A prepared statement is a single one, so it cannot commit first and then write.
            return [result_cell(values) for values in cursor.execute(sql, prepare=True)]

    def reader(self) -> closing[Connection]:
        self._unblock()
        db = self.address.connect()
        db.read_only = True
        return closing(db)

    def interrupt(self) -> None:
        self._interrupted = True
        for db in (self._writer, self._observer):
            if db is not None:
                with suppress(psycopg.Error):
                    db.cancel_safe(timeout=1)

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._observer.close()

    def _connect_observer(self) -> Connection:
        db = self.address.open()
        db.execute("SET lock_timeout = '20ms'; SET synchronous_commit = off")
        return db

    def _observe(self, read: Callable[[Connection], T]) -> T:
        """Call `read` on our connection, and reconnect once if the agent has ended that session."""
        try:
            return read(self._observer)
        except psycopg.Error:
            if self._interrupted or not self._observer.broken:
                raise
        self._observer = self._connect_observer()
        return read(self._observer)

    def _commit(self, db: Connection) -> None:
        """Commits a tool's work. What that does to the server's roles is this trial's alone."""
        usable = db.info.transaction_status == TransactionStatus.INTRANS
        if usable and db.execute(SHARED_WRITES).rowcount:
            self._server_state.commit(self, db)
        else:
            db.commit()

    @contextmanager
    def _waiting_for_locks(self, timeout: str = "10s") -> Iterator[Connection]:
        with self._observer.transaction():
            self._observer.execute(f"SET LOCAL lock_timeout = {literal(timeout)}")
            yield self._observer

    def _unblock(self, mode: str = "AccessExclusiveLock") -> None:
        """For grading, end transactions left open with a table locked against reading.

        What they wrote was never committed, so it would not have been graded.
        """
        self._observe(lambda db: db.execute(_END_LOCKS, (mode,)))
        for (id_,) in self._observer.execute(_PREPARED):
            self._observer.execute(f"ROLLBACK PREPARED {literal(id_)}")


def _upsert(db: Connection, layout: PostgresLayout, row: Row) -> bool:
    """Insert or update a row. Returns False if it refers to one that is not there."""
    key = layout.table.key_of(row)
    try:
        with db.transaction():
            if not (key and layout.find(db, key)):
                layout.insert(db, row)
                layout.advance_sequences(db)
            elif values := {name: cell for name, cell in row.items() if name not in key}:
                layout.update(db, key, values)
    except errors.ForeignKeyViolation:
        return False
    except errors.OperationalError:
        raise
    except psycopg.Error as error:
        name = layout.table.name
        raise InputError(
            f"the row ({show_row(row)}) does not fit {name}: {explain(error)}."
        ) from None
    return True
