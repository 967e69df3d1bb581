"""Opens the results database so that several processes can share it."""

import sqlite3
import time
from pathlib import Path

from everyrun.store.migrations import migrate


def connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=60, isolation_level=None, check_same_thread=False)


def open_migrated(path: Path) -> sqlite3.Connection:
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
