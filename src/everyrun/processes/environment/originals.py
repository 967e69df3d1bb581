"""Refuses the SQLite file that a suite copies, when users' code opens it by an address of its own.

An address in code or in a configuration file cannot be replaced as a variable can. Code that used
it would write to the user's database, and its trial would look as if it had written nothing.
"""

import ctypes
import functools
import os
import re
import sqlite3
import struct
import sys
import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from everyrun.processes.environment.unusable import file_named, refusals

SCRATCH_PREFIX = "everyrun-scratch-"
"""Starts the name of each folder that holds a template and its copies."""

_STATX_BTIME, _STATX_BYTES = 0x800, 256
_MASK_AND_BTIME = struct.Struct("=I76xqI")
_NO_WRITES = re.compile(r"^file:.*[?&](mode=(ro|memory)|immutable=1)\b")
_COLUMNS = """
    SELECT t.name, c.name FROM sqlite_master AS t, pragma_table_info(t.name) AS c
    WHERE t.type = 'table' AND t.rootpage > 0
"""

_guards: list["OriginalGuard"] = []


class OriginalGuard:
    """Knows the original as a file that was there before, and has most of the suite's tables.

    `tables` gives each table's columns. `allowed` are the paths that are passed on purpose.
    """

    def __init__(self, tables: Mapping[str, Collection[str]], allowed: Collection[str]) -> None:
        self._tables = tables
        self._allowed = set(map(os.path.realpath, allowed))
        self._since = time.time()

    @contextmanager
    def guarding(self) -> Iterator[None]:
        """Meanwhile `sqlite3.connect` raises for the original, unless it is opened read-only."""
        _watch_sqlite()
        _guards.append(self)
        try:
            yield
        finally:
            _guards.remove(self)

    def is_original(self, path: Path) -> bool:
        if str(path) in self._allowed or SCRATCH_PREFIX in str(path):
            return False
        if not path.is_file() or _made_at(path) >= self._since:
            return False
        found = _read_columns(path)
        # The original may be a migration ahead or behind, so neither need match in full.
        alike = [
            name
            for name, columns in self._tables.items()
            if 2 * len(found.get(name, set()).intersection(columns)) > len(columns)
        ]
        return 2 * len(alike) > len(self._tables)


def _made_at(path: Path) -> float:
    """When the file at this absolute path was made, or last changed if the system does not say.

    The original may change during a run, as its application may be running too.
    """
    if sys.platform == "linux" and hasattr(libc := ctypes.CDLL(None), "statx"):
        found = ctypes.create_string_buffer(_STATX_BYTES)
        libc.statx(0, os.fsencode(path), 0, _STATX_BTIME, found)
        given, seconds, nanoseconds = _MASK_AND_BTIME.unpack_from(found)
        if given & _STATX_BTIME:
            return float(seconds + nanoseconds / 10**9)
    status = path.stat()
    return getattr(status, "st_birthtime", status.st_ctime)


def _read_columns(path: Path) -> dict[str, set[str]]:
    """By table. `immutable` takes no lock and makes no file, but would not see into a log."""
    mode = "mode=ro" if Path(f"{path}-wal").exists() else "immutable=1"
    found: dict[str, set[str]] = {}
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?{mode}", uri=True)) as db:
            for table, column in db.execute(_COLUMNS):
                found.setdefault(table, set()).add(column)
    except sqlite3.Error:
        return {}
    return found


@functools.cache
def _watch_sqlite() -> None:
    def hook(event: str, arguments: tuple[Any, ...]) -> None:
        if event != "sqlite3.connect" or not _guards:
            return
        if _NO_WRITES.search(name := os.fsdecode(arguments[0])):
            return
        path = Path(os.path.realpath(file_named(name)))
        if any(guard.is_original(path) for guard in tuple(_guards)):
            refusals.append(
                f"Your code opened {path}, which has the suite's tables and is not the trial's "
                "copy, so everyrun stopped it. Make it take the address from DATABASE_URL, with "
                "`isolate: true` in suite.yaml. If it is meant to use that file, open it with "
                "`mode=ro`, or name it under the suite's `env`."
            )
            raise sqlite3.OperationalError(refusals[-1])

    sys.addaudithook(hook)
