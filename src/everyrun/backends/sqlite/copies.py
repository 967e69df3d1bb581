"""Copies of the template file: one for each trial, and private ones from which images are read.

Both kinds are used again, since copying costs as much as the database is large. In WAL mode writes
go to a log beside the file until a checkpoint, which we never ask for. So deleting the log usually
undoes a whole trial. If the file itself was written to, its changed pages are put back.
"""

import errno
import itertools
import os
import shutil
import signal
import struct
import sys
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from everyrun.backends.sqlite.layout import open_reader
from everyrun.backends.sqlite.pages import FileStamp, OpenFile, PageImage, TrialFile, stamp_of

_NAME = "trial.db"
_BACKDATED_NS = 60 * 10**9

_READERS_AT_ONCE = 2


class CopyPool:
    """The trials' files, each in a folder of its own. Thread-safe."""

    def __init__(self, template: Path, image: PageImage, scratch: Path) -> None:
        self._template, self._image, self._scratch = template, image, scratch
        self._numbers = itertools.count()
        self._spare: list[tuple[Path, FileStamp]] = []
        self._lent: dict[Path, tuple[FileStamp, FileStamp]] = {}

    def take(self, path: Path | None = None) -> Path:
        """A file that equals the template, and whose time any write will change.

        Its path is new, unless `path` is one that was given back and has left nothing behind.
        """
        if path is None or any(map(os.path.lexists, (path.parent, _ended_folder(path)))):
            path = self._scratch / f"trial-{next(self._numbers)}" / _NAME
        try:
            folder, stamp = self._spare.pop()
            folder.rename(path.parent)
        except IndexError:
            stamp = self._copy(path)
        self._lent[path] = stamp, _identity(path)
        return path

    def give_back(self, path: Path, file: TrialFile) -> None:
        """Keep the file if nobody can still reach it, and delete all else in its folder."""
        lent, ended = self._lent.pop(path, None), withdraw(path)
        with suppress(OSError, ImportError):
            if lent and _identity(ended) == lent[1] and _is_unused(ended):
                _delete_all_beside(ended)
                if (stamp := stamp_of(ended.stat())) != lent[0]:
                    stamp = self._restore(ended, file.written_pages(stamp))
                spare = ended.parent.rename(self._scratch / f"spare-{next(self._numbers)}")
                self._spare.append((spare, stamp))
                return
        shutil.rmtree(ended.parent, ignore_errors=True)

    def _copy(self, path: Path) -> FileStamp:
        path.parent.mkdir()
        try:
            shutil.copyfile(self._template, path)
            return _backdate(path)
        except BaseException:
            shutil.rmtree(path.parent, ignore_errors=True)
            raise

    def _restore(self, path: Path, written: set[int] | None) -> FileStamp:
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
    ended = _ended_folder(path)
    with suppress(OSError):  # It was moved before, or the agent deleted it.
        path.parent.rename(ended)
    return ended / path.name


def _ended_folder(path: Path) -> Path:
    return Path(f"{path.parent}-ended")


def _backdate(path: Path) -> FileStamp:
    """Date the file earlier, so that any write changes its time, however coarse the clock is."""
    earlier = path.stat().st_mtime_ns - _BACKDATED_NS
    os.utime(path, ns=(earlier, earlier))
    return stamp_of(path.stat())


def _identity(path: Path) -> FileStamp:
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
        fcntl.fcntl(file.descriptor, fcntl.F_SETSIG, signal.SIGURG)
        fcntl.fcntl(file.descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        fcntl.fcntl(file.descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return True


class _ImageFile:
    """A private file that goes from one image to the next by writing the pages that differ."""

    def __init__(self, path: Path, image: PageImage) -> None:
        self.path = path
        self._image = image
        self._file = path.open("r+b", buffering=0)
        self._version = 0
        self._connection: Connection | None = None
        self._schema: object = None

    def show(self, image: PageImage) -> None:
        old, size = self._image, image.size
        if image is old and self._version:
            return
        stale = image.changed_since(old) if old.size == size else set(range(1, image.count + 1))
        # A new version makes a connection drop its cache. With no log, this file is all there is.
        self._version += 1
        first = bytearray(image.page(1))
        first[18:20] = b"\1\1"
        first[24:32] = struct.pack(">2I", self._version, image.count)
        first[92:96] = first[24:28]
        if (old.size, old.count) != (size, image.count):
            self._file.truncate(size * image.count)
        for number in stale | {1}:
            if number <= image.count:
                page = first if number == 1 else image.page(number)
                self._file.seek((number - 1) * size)
                if self._file.write(page) < len(page):
                    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        self._image = image

    def connect(self, schema: object) -> Connection:
        """A read-only connection, which is kept for as long as `schema` is the same object."""
        if self._connection is None or schema is not self._schema:
            self._disconnect()
            self._connection, self._schema = open_reader(self.path, locking=False), schema
        return self._connection

    def close(self) -> None:
        self._disconnect()
        self._file.close()
        self.path.unlink(missing_ok=True)

    def _disconnect(self) -> None:
        if self._connection is not None:
            self._connection.close()


class ImageReader:
    """Lets SQLite query any image, through files that no trial knows of. Thread-safe."""

    def __init__(self, template: Path, image: PageImage) -> None:
        self._template, self._image = template, image
        self._numbers = itertools.count()
        self._spare: list[_ImageFile] = []
        self._closed = False
        self._slots = threading.Semaphore(_READERS_AT_ONCE)

    @contextmanager
    def shared(self, image: PageImage, schema: object) -> Iterator[Connection]:
        """A shared connection for our own brief reads. It may wait for its turn."""
        with self._slots, self._showing(image) as view:
            yield view.connect(schema)

    @contextmanager
    def private(self, image: PageImage) -> Iterator[Connection]:
        """A new connection, for code that may alter it or never return."""
        with self._showing(image) as view, closing(open_reader(view.path, locking=False)) as db:
            yield db

    def close(self) -> None:
        """Delete the files. One that a hung thread still uses is deleted when it is returned."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._spare.pop().close()

    @contextmanager
    def _showing(self, image: PageImage) -> Iterator[_ImageFile]:
        try:
            view = self._spare.pop()
        except IndexError:
            path = self._template.with_name(f"view-{next(self._numbers)}.db")
            view = _ImageFile(shutil.copyfile(self._template, path), self._image)
        try:
            view.show(image)
            yield view
        except BaseException:
            view.close()
            raise
        self._spare.append(view)
        if self._closed:
            self.close()
