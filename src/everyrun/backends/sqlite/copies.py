"""The trials' files, each in a folder of its own. One that nobody else can reach is used again.

In WAL mode every write goes to a log beside the file, and only a checkpoint moves it into the file.
We never ask for one. So deleting that log usually undoes all that a trial did, at a cost that owes
nothing to the size of the database. If the file was written to, its changed pages are put back.
"""

import itertools
import os
import shutil
import signal
import sys
from contextlib import closing, suppress
from pathlib import Path

from everyrun.backends.sqlite.pages import Image, LiveFile, Mark, OpenFile, mark_of

_NAME = "trial.db"
_BACKDATED_NS = 60 * 10**9


class Copies:
    """Several trials' threads use this at once. No path is given out twice."""

    def __init__(self, template: Path, image: Image, scratch: Path) -> None:
        self._template, self._image, self._scratch = template, image, scratch
        self._numbers = itertools.count()
        self._spare: list[tuple[Path, Mark]] = []
        self._lent: dict[Path, tuple[Mark, Mark]] = {}

    def take(self) -> Path:
        """A file that equals the template, and whose time any write will change."""
        path = self._scratch / f"trial-{next(self._numbers)}" / _NAME
        try:
            folder, mark = self._spare.pop()
            folder.rename(path.parent)
        except IndexError:
            mark = self._copy(path)
        self._lent[path] = mark, _access(path)
        return path

    def give_back(self, path: Path, file: LiveFile) -> None:
        """Keep the file if nobody can still reach it, and delete all else in its folder."""
        lent, ended = self._lent.pop(path, None), withdraw(path)
        with suppress(OSError, ImportError):
            if lent and _access(ended) == lent[1] and _is_unused(ended):
                _delete_all_beside(ended)
                if (mark := mark_of(ended.stat())) != lent[0]:
                    mark = self._restore(ended, file.written_pages(mark))
                self._spare.append((ended.parent, mark))
                return
        shutil.rmtree(ended.parent, ignore_errors=True)

    def _copy(self, path: Path) -> Mark:
        path.parent.mkdir()
        try:
            shutil.copyfile(self._template, path)
            return _backdate(path)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise

    def _restore(self, path: Path, written: set[int] | None) -> Mark:
        image = self._image
        with closing(OpenFile(path)) as copy, path.open("r+b") as file:
            if written is None:
                written = {n for n, _ in image.template.differing(copy, image.size, image.count)}
            for number in sorted(written):
                if number <= image.count:
                    file.seek((number - 1) * image.size)
                    file.write(image.page(number))
            file.truncate(image.size * image.count)
        return _backdate(path)


def withdraw(path: Path) -> Path:
    """Move a trial's folder, so that its path leads nowhere. Returns the file's new path."""
    ended = f"{path.parent}-ended"
    with suppress(OSError):  # It was moved before, or the agent deleted it.
        path.parent.rename(ended)
    return Path(ended, path.name)


def _backdate(path: Path) -> Mark:
    """Any write then changes the time, however coarse the file system's clock is."""
    earlier = path.stat().st_mtime_ns - _BACKDATED_NS
    os.utime(path, ns=(earlier, earlier))
    return mark_of(path.stat())


def _access(path: Path) -> Mark:
    """What differs once a file is replaced or linked to, or it or its folder is made read-only."""
    file, folder = path.lstat(), path.parent.lstat()
    return file.st_ino, file.st_nlink, file.st_mode, folder.st_ino, folder.st_mode


def _delete_all_beside(path: Path) -> None:
    with os.scandir(path.parent) as entries:
        for entry in entries:
            if entry.name != path.name:
                delete = shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink
                delete(entry.path)


def _is_unused(path: Path) -> bool:
    """False, or an error, unless it is certain that no process has the file open, ours included.

    SQLite's own locks cannot show that: a connection takes none until its first statement. Linux
    grants a write lease only to a file's sole user, and other systems have nothing like it.
    """
    if sys.platform != "linux":
        return False
    import fcntl

    with closing(OpenFile(path, os.O_NOFOLLOW)) as file:
        # A backup program that opens the file just now signals us, and the default signal kills.
        fcntl.fcntl(file.number, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file.number, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(file.number, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True
