"""The store's format, and opening a store in it.

To change the format, append a function to `MIGRATIONS`. Never edit one that has been released.
"""

import sqlite3
import time
from collections.abc import Callable
from pathlib import Path
from sqlite3 import Connection

from everyrun.records import InputError

APPLICATION_ID = 0x45565259  # "EVRY"


def _create_tables(db: Connection) -> None:
    db.execute(
        """CREATE TABLE runs (
            seq INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE,
            origin TEXT NOT NULL,
            record TEXT NOT NULL
        )"""
    )
    db.execute(
        """CREATE TABLE trials (
            id INTEGER PRIMARY KEY,
            run TEXT NOT NULL REFERENCES runs (id),
            suite TEXT NOT NULL,
            task TEXT NOT NULL,
            variant TEXT NOT NULL,
            number INTEGER NOT NULL,
            outcome TEXT NOT NULL,
            verdict TEXT NOT NULL,
            UNIQUE (run, suite, task, variant, number)
        )"""
    )
    # Apart from the verdicts, so that a summary reads no transcript.
    db.execute(
        """CREATE TABLE transcripts (
            trial INTEGER PRIMARY KEY REFERENCES trials ON DELETE CASCADE,
            record TEXT NOT NULL,
            original BLOB
        )"""
    )
    # Paid-for results that are worked out from trials, by a hash of all that they depend on.
    db.execute("CREATE TABLE analyses (key TEXT PRIMARY KEY, record TEXT NOT NULL)")


MIGRATIONS: list[Callable[[Connection], None]] = [_create_tables]


def migrate(db: Connection, where: str) -> None:
    """Bring the file to the newest format, whole or not at all."""
    if _format(db, where) == len(MIGRATIONS):
        return
    with db:
        db.execute("BEGIN IMMEDIATE")
        for migration in MIGRATIONS[_format(db, where) :]:
            migration(db)
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {len(MIGRATIONS)}")


def _format(db: Connection, where: str) -> int:
    owner, version, tables = db.execute(
        "SELECT *, (SELECT count(*) FROM sqlite_master) "
        "FROM pragma_application_id, pragma_user_version"
    ).fetchone()
    if owner != APPLICATION_ID and (owner or version or tables):
        raise InputError("this is not an everyrun store. Choose another with --store.", where)
    if version > len(MIGRATIONS):
        raise InputError(
            f"this store has format {version}, and this everyrun reads up to {len(MIGRATIONS)}. "
            "Upgrade everyrun.",
            where,
        )
    return int(version)


def connect(path: Path) -> sqlite3.Connection:
    """A connection that waits for other processes, and starts no transaction by itself."""
    return sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)


def open_migrated(path: Path) -> sqlite3.Connection:
    """A connection to the store, which is made or brought to the newest format first."""
    db = connect(path)
    try:
        migrate(db, str(path))
        _use_wal(db)
        # A commit then survives the death of the process at once, and a power cut within moments.
        db.execute("PRAGMA synchronous = NORMAL")
        db.execute("PRAGMA foreign_keys = ON")
    except BaseException:
        db.close()
        raise
    return db


def _use_wal(db: sqlite3.Connection) -> None:
    """SQLite does not wait its turn for this one, so two first runs at once must retry."""
    for attempts_left in reversed(range(100)):
        try:
            db.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not attempts_left:
                raise
            time.sleep(0.05)
