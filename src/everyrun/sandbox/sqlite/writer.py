"""The connection that a trial's Python tools get as `db`."""

import sqlite3
import sys
from pathlib import Path
from typing import Any


class Writer(sqlite3.Connection):
    """Knows whether the file can have been written without setting off our triggers.

    A tool that catches a constraint's error, or rolls back to a savepoint, commits pages and leaves
    nothing in the log. So does a write to a blob. Only the second calls for comparing whole tables.
    """

    def __init__(self, path: Path, *, first: bool) -> None:
        """`first` says that nobody else can have written to the file yet."""
        super().__init__(path, check_same_thread=False)
        # The usual cache of 2 MB would be 2 GB for a thousand trials, and the system has its own.
        self.executescript(
            "PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON; PRAGMA cache_size = -256"
        )
        self._trusted_version = self._data_version() if first else None

    def blobopen(self, *arguments: Any, **options: Any) -> sqlite3.Blob:
        self._trusted_version = None
        return super().blobopen(*arguments, **options)

    if sys.version_info >= (3, 12):

        def setconfig(self, *arguments: Any) -> Any:
            """This can turn triggers off."""
            self._trusted_version = None
            return super().setconfig(*arguments)

    def is_open(self) -> bool:
        """A tool can close its connection, and what it had not committed is then lost."""
        try:
            return self.total_changes >= 0
        except sqlite3.ProgrammingError:
            return False

    def logged_everything(self) -> bool:
        """Whether every commit so far was this connection's, and made with plain SQL."""
        try:
            return not self.in_transaction and self._data_version() == self._trusted_version
        except sqlite3.Error:
            return False

    def _data_version(self) -> int:
        """It changes only when another connection commits."""
        cursor = sqlite3.Cursor(self)  # Without a tool's row_factory.
        return int(cursor.execute("PRAGMA data_version").fetchall()[0][0])
