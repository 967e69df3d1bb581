"""The trials' files. One that provably still equals the template is used again.

In WAL mode every write goes to a log beside the file, and only a checkpoint moves it into the file.
We never ask for one. So deleting that log undoes all that a trial did, to rows, counters, schema or
header, seen by our triggers or not, at a cost that owes nothing to the size of the database.
"""

import itertools
import os
import shutil
import signal
import sys
from contextlib import suppress
from pathlib import Path

_BACKDATED_NS = 60 * 10**9


class Copies:
    """Several trials' threads use this at once. No name is given out twice."""

    def __init__(self, template: Path) -> None:
        self._template = template
        self._numbers = itertools.count()
        self._spare: list[tuple[Path, tuple[int, ...]]] = []
        self._lent: dict[Path, tuple[int, ...]] = {}

    def take(self) -> Path:
        try:
            path, mark = self._spare.pop()
        except IndexError:
            path, mark = self._copy()
        self._lent[path] = mark
        return path

    def give_back(self, path: Path) -> None:
        """Keep the file if nobody has written to it or can still reach it. Otherwise delete it."""
        mark, moved = self._lent.pop(path, None), self._new_name()
        with suppress(OSError):
            # First, so that whoever kept the old name cannot open the file after it is checked.
            path = _move_without_log(path, moved)
            if _mark_if_unused(moved) == mark:
                self._spare.append((moved, mark))
                return
        path.unlink(missing_ok=True)

    def _copy(self) -> tuple[Path, tuple[int, ...]]:
        path = self._new_name()
        try:
            shutil.copyfile(self._template, path)
            # Any write then changes the time, however coarse the file system's clock is.
            earlier = path.stat().st_mtime_ns - _BACKDATED_NS
            os.utime(path, ns=(earlier, earlier))
            return path, _mark(path.stat())
        except BaseException:
            path.unlink(missing_ok=True)
            raise

    def _new_name(self) -> Path:
        return self._template.with_name(f"trial-{next(self._numbers)}.db")


def _move_without_log(path: Path, to: Path) -> Path:
    for suffix in ("-wal", "-shm"):
        with suppress(FileNotFoundError):
            os.unlink(f"{path}{suffix}")  # noqa: PTH108 (making a Path takes as long as this)
    path.rename(to)
    return to


def _mark(status: os.stat_result) -> tuple[int, ...]:
    """What differs once a file is written to, replaced, linked to or made read-only."""
    return status.st_ino, status.st_mtime_ns, status.st_size, status.st_nlink, status.st_mode


def _mark_if_unused(path: Path) -> tuple[int, ...]:
    """Raises OSError unless it is certain that no process has the file open, ours included.

    SQLite's own locks cannot show that: a connection takes none until its first statement. Linux
    grants a write lease only to a file's sole user, and other systems have nothing like it.
    """
    if sys.platform != "linux":
        raise OSError("There are no leases.")
    import fcntl

    file = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        # A backup program that opens the file just now signals us, and the default signal kills.
        fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
        return _mark(os.fstat(file))
    finally:
        os.close(file)
