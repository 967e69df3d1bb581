"""One trial's PostgreSQL database."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from typing import Any

import psycopg
from psycopg import errors
from psycopg.rows import tuple_row
from psycopg.types.json import set_json_loads
from psycopg.types.string import TextLoader

from everyrun.records import Change, DatabaseDamaged, InfrastructureError, InputError, Row, show_row
from everyrun.sandbox.backend import Database
from everyrun.sandbox.postgres.address import Connection, explain
from everyrun.sandbox.postgres.cells import json_result, result_cell
from everyrun.sandbox.postgres.layout import Layout
from everyrun.sandbox.postgres.pool import Clean
from everyrun.sandbox.postgres.replay import replay
from everyrun.sandbox.postgres.tracker import Tracker

# Out of resources, shut down, an error of the system, and corruption.
_BROKEN = ("53", "57P", "58", "XX001", "XX002")

_END_EXCLUSIVE_LOCKS = """
    SELECT pg_terminate_backend(pid) FROM pg_locks
    WHERE locktype = 'relation' AND mode = 'AccessExclusiveLock' AND pid <> pg_backend_pid()
      AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
      AND pid IN (SELECT pid FROM pg_stat_activity WHERE usename = session_user)
"""


class PostgresDatabase(Database):
    def __init__(self, clean: Clean) -> None:
        address, template = clean.address, clean.template
        self.clean = clean
        self.address = address
        self.url = address.url
        self._layouts = template.layouts
        self._writer: Connection | None = None
        self._interrupted = False
        self._observer = address.open()
        # After one large transaction, the planner would read the whole log at every poll.
        self._observer.execute(
            "SET lock_timeout = '20ms'; SET enable_seqscan = off; SET synchronous_commit = off"
        )
        self._tracker = Tracker(self._observer, template)

    @property
    def at_rest(self) -> bool:
        """Whether its trial ended in good order, so that none of our threads can still use it."""
        return self._observer.closed and not self._interrupted

    def give(self, given: Mapping[str, list[Row]]) -> None:
        """Upsert the task's rows, and make the result the start state."""
        pending = [(self._layouts[name], row) for name, rows in given.items() for row in rows]
        try:
            with self._patiently() as db:
                db.execute("SET CONSTRAINTS ALL DEFERRED")
                # As in SQLite, a row may come before the one that it refers to.
                while len(left := [p for p in pending if not _upsert(db, *p)]) < len(pending):
                    pending = left
                if pending:
                    raise InputError(f"({show_row(pending[0][1])}) refers to no existing row.")
        except errors.IntegrityError as error:
            raise InputError(f"the rows do not fit: {explain(error)}.") from None
        self._tracker.begin()

    @contextmanager
    def transaction(self) -> Iterator[Connection]:
        if self._writer is None or self._writer.closed:
            try:
                self._writer = self.address.connect()
            except psycopg.Error as error:
                raise InfrastructureError(f"The database broke: {explain(error)}") from None
        db = self._writer
        db.row_factory, db.autocommit = tuple_row, False
        # Begun here, so that a tool's own `with db.transaction()` is a savepoint and no commit.
        db.execute("SHOW transaction_read_only")
        try:
            yield db
            if not db.closed:
                db.commit()
        except BaseException:
            with suppress(psycopg.Error):
                db.rollback()
            raise

    def is_broken_by(self, error: BaseException) -> bool:
        if not isinstance(error, psycopg.Error):
            return False
        lost = self._writer is not None and self._writer.broken
        return lost or (error.sqlstate or "").startswith(_BROKEN)

    def poll(self) -> list[Change]:
        try:
            return self._tracker.poll()
        except psycopg.Error as error:
            raise InfrastructureError(f"The database cannot be read: {explain(error)}") from None

    def net_changes(self) -> list[Change]:
        for _ in range(200):
            if not self._tracker.behind:
                return self._tracker.net_changes()
            self._unblock()
            self._observer.execute("SELECT pg_sleep(0.05)")
            self.poll()
        raise DatabaseDamaged("A table stayed locked after the trial, so it cannot be graded.")

    def apply(self, changes: Sequence[Change]) -> None:
        try:
            replay(self._observer, self._layouts, changes)
        except psycopg.Error as error:
            raise InfrastructureError(f"The changes cannot be written: {explain(error)}") from None
        self.poll()

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        self._unblock()
        try:
            with self._patiently() as db:
                return [row for _, row in self._layouts[table].find(db, where, limit)]
        except (errors.DataError, errors.IntegrityError):
            return []  # No row holds a value that its column cannot hold.

    def query(self, sql: str) -> list[list[Any]]:
        self._unblock()
        with self._patiently() as db, db.transaction(force_rollback=True), db.cursor() as cursor:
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

    @contextmanager
    def _patiently(self) -> Iterator[Connection]:
        with self._observer.transaction():
            self._observer.execute("SET LOCAL lock_timeout = '10s'; SET LOCAL enable_seqscan = on")
            yield self._observer

    def _unblock(self) -> None:
        """For grading, end transactions left open with a table locked against reading.

        What they wrote was never committed, so it would not have been graded.
        """
        self._observer.execute(_END_EXCLUSIVE_LOCKS)


def _upsert(db: Connection, layout: Layout, row: Row) -> bool:
    """False if the row refers to one that is not there."""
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
