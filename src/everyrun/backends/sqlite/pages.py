"""Reads the committed pages of a database from its files, with no connection and no lock.

So nothing that an agent does through SQLite can hide a write from us, and nothing of ours is in
its way. The formats are those of https://www.sqlite.org/fileformat2.html.
"""

import os
import stat
import struct
import threading
import time
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, lru_cache
from pathlib import Path
from sqlite3 import DatabaseError

_MAGIC = b"SQLite format 3\0"
_JOURNAL_MAGIC = bytes.fromhex("d9d505f920a163d7")
_WAL_MAGIC = {bytes.fromhex("377f0682"): "<", bytes.fromhex("377f0683"): ">"}
_PAGE_SIZES = frozenset(2**power for power in range(9, 17))
_CHUNK = 2**18
_WORD = 2**32 - 1
_TRIES = 5
_SLOW_TO_READ = 2**24
_TICK_NS = 2 * 10**7
_READING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0) | getattr(os, "O_BINARY", 0)

FileStamp = tuple[int, ...]


def stamp_of(status: os.stat_result) -> FileStamp:
    """A value that changes when the file is written to or replaced."""
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


class OpenFile:
    """A file that is read by position, from any thread. It is closed with its last reference."""

    def __init__(self, path: Path | str, flags: int = 0) -> None:
        self.descriptor = os.open(path, _READING | flags, 0o644)
        self.close = weakref.finalize(self, os.close, self.descriptor)
        self.inode = os.fstat(self.descriptor).st_ino
        self._seeking = threading.Lock()

    def read(self, offset: int, length: int) -> bytes:
        with self._seeking:
            os.lseek(self.descriptor, offset, os.SEEK_SET)
            data = os.read(self.descriptor, min(length, 2**30))
        if len(data) == 2**30 < length:  # One call reads only so much.
            return data + self.read(offset + len(data), length - len(data))
        return data

    @cached_property
    def cached(self) -> Callable[[int, int], bytes]:
        """`read`, for a file that never changes. A task's trials touch much the same pages."""
        return lru_cache(1024)(self.read)

    def differing(self, other: "OpenFile", size: int, count: int) -> Iterator[tuple[int, bytes]]:
        """Those of its first `count` pages of that size that are not as in the other file."""
        for start in range(0, size * count, _CHUNK):
            length = min(_CHUNK, size * count - start)
            mine, theirs = self.read(start, length), other.read(start, length)
            for at in range(0, len(mine), size) if mine != theirs else ():
                if (page := mine[at : at + size]) != theirs[at : at + size]:
                    yield (start + at) // size + 1, page


@dataclass(frozen=True, eq=False, slots=True)
class PageImage:
    """A whole database at one moment: the template's file, and the pages that differ from it."""

    template: OpenFile
    size: int
    """The bytes in a page."""
    count: int
    """The number of pages."""
    pages: Mapping[int, bytes] = field(default_factory=dict)

    @classmethod
    def of(cls, file: OpenFile, template: OpenFile) -> "PageImage":
        """What a file holds by itself. Raises DatabaseError if it is no database."""
        header = file.read(0, 100)
        size = int.from_bytes(header[16:18]) if header[16:18] != b"\0\1" else 2**16
        if not header.startswith(_MAGIC) or size not in _PAGE_SIZES:
            raise DatabaseError("file is not a database")
        count = os.fstat(file.descriptor).st_size // size
        pages = {} if file is template else dict(file.differing(template, size, count))
        return cls(template, size, count, pages)

    def page(self, number: int) -> bytes:
        return self.pages.get(number) or self.template.cached((number - 1) * self.size, self.size)

    def changed_since(self, old: "PageImage") -> set[int]:
        either = self.pages.keys() | old.pages.keys()
        changed = {number for number in either if self.pages.get(number) != old.pages.get(number)}
        return changed.union(range(min(self.count, old.count) + 1, max(self.count, old.count) + 1))

    def with_pages(self, pages: Mapping[int, bytes], count: int) -> "PageImage":
        return replace(self, count=count, pages={**self.pages, **pages})


class TrialFile:
    """A trial's database file, with its write-ahead log or its rollback journal.

    While writes stay in the log, reading costs what they do. Once the file itself has been written
    to, it is compared with the template.
    """

    def __init__(self, path: Path, template: PageImage) -> None:
        """The file must equal the template, and be dated so that any write changes its time."""
        self._path = str(path)
        self._template = self._main = self._image = template
        # Closing a file drops every lock that this process has on it, so none is closed early.
        self._files = [OpenFile(path)]
        # Held open, so that a log that filled the disk still takes its space when that is measured.
        self._first_log = OpenFile(f"{path}-wal", os.O_CREAT)
        self._stamp: FileStamp | None = stamp_of(path.stat())
        self._source: tuple[PageImage, bytes, bytes] = template, b"", b""
        self._log = _WriteAheadLog()

    def read(self) -> PageImage:
        """The same object for as long as nothing is written. Raises DatabaseError if damaged."""
        for _ in range(_TRIES):  # A writer may be at work. Then the next read mends this one.
            logs = self._read_logs()
            stamp = self._read_main()
            if (self._main, *logs) == self._source:
                return self._image
            if self._main is self._template:  # A log alone is whole, thanks to its checksums.
                break
            if self._read_logs() == logs and stamp_of(self._status()) == stamp:
                break
        image = self._log.applied_to(_rolled_back(self._main, logs[0]), logs[1])
        first = image.page(1)
        if first[24:28] == first[92:96] and int.from_bytes(first[28:32]) > image.count:
            raise DatabaseError("its file was cut short")
        self._image, self._source = image, (self._main, *logs)
        return image

    def written_pages(self, stamp: FileStamp) -> set[int] | None:
        """Where the file itself differs from the template, if it was last read with that stamp."""
        known = stamp == self._stamp and self._main.size == self._template.size
        return self._main.changed_since(self._template) if known else None

    def largest(self) -> int:
        """The size of the largest file that is known."""
        return max(os.fstat(file.descriptor).st_size for file in (*self._files, self._first_log))

    def close(self) -> None:
        for file in (*self._files, self._first_log):
            file.close()

    def _status(self) -> os.stat_result:
        if (status := _plain_file(self._path)) is None:
            raise DatabaseError("its file was deleted")
        return status

    def _read_logs(self) -> tuple[bytes, bytes]:
        """The journal, which only a file that was written to can have, and the log."""
        touched = self._main is not self._template
        return self._read_whole("-journal") if touched else b"", self._read_whole("-wal")

    def _read_whole(self, suffix: str) -> bytes:
        if (status := _plain_file(self._path + suffix)) and status.st_size:
            with suppress(FileNotFoundError):
                known = status.st_ino == self._first_log.inode
                file = self._first_log if known else OpenFile(self._path + suffix)
                return file.read(0, status.st_size)
        return b""

    def _read_main(self) -> FileStamp:
        status = self._status()
        if (stamp := stamp_of(status)) != self._stamp:
            # A write within the same tick of the file system's clock would leave the same stamp.
            tick = _TICK_NS if status.st_ctime_ns % 10**9 else 2 * 10**9
            if status.st_size > _SLOW_TO_READ and time.time_ns() - status.st_ctime_ns <= _TICK_NS:
                time.sleep(_TICK_NS / 10**9)  # Cheaper than reading it all once more.
            settled = time.time_ns() - status.st_ctime_ns > tick
            if status.st_ino != self._files[-1].inode:
                self._files.append(OpenFile(self._path))
            main = PageImage.of(self._files[-1], self._template.template)
            if (main.count, main.pages) != (self._main.count, self._main.pages):
                self._main = main
            self._stamp = stamp if settled else None
        return stamp


def _plain_file(path: str) -> os.stat_result | None:
    """The status of a regular file, or None. A link is None, as its log would be elsewhere."""
    try:
        status = os.lstat(path)
    except (FileNotFoundError, NotADirectoryError, PermissionError):
        return None
    return status if stat.S_ISREG(status.st_mode) else None


def _rolled_back(main: PageImage, journal: bytes) -> PageImage:
    """The image without any unfinished transaction that the rollback journal records."""
    if len(journal) < 512 or not journal.startswith(_JOURNAL_MAGIC):
        return main
    count, sector, size = struct.unpack_from(">3I", journal, 16)
    if size != main.size or sector < 32:
        raise DatabaseError("its journal does not fit it")
    return main.with_pages(dict(_journal_pages(journal, sector, size)), count)


def _journal_pages(journal: bytes, sector: int, size: int) -> Iterator[tuple[int, bytes]]:
    at = 0
    while journal.startswith(_JOURNAL_MAGIC, at) and at + sector <= len(journal):
        records, nonce = struct.unpack_from(">2I", journal, at + 8)
        at += sector
        for _ in range(min(records, (len(journal) - at) // (size + 8))):
            number, page, checksum = struct.unpack_from(f">I{size}sI", journal, at)
            if not number or checksum != (nonce + sum(page[size - 200 : 0 : -200])) & _WORD:
                return
            yield number, page
            at += size + 8
        at += -at % sector


@dataclass(slots=True)
class _WriteAheadLog:
    """The committed part of a write-ahead log. What was read before is not verified again."""

    read: bytes = b""
    sums: tuple[int, int] = (0, 0)
    pages: dict[int, bytes] = field(default_factory=dict)
    count: int = 0

    def applied_to(self, main: PageImage, log: bytes) -> PageImage:
        order = _WAL_MAGIC.get(log[:4])
        if order is None or len(log) < 32 or int.from_bytes(log[8:12]) != main.size:
            return main
        if not (self.read and log.startswith(self.read)):
            self.read, self.sums, self.pages = log[:32], _checksum(log[:24], order, 0, 0), {}
        if self.sums == struct.unpack_from(">2I", log, 24) or len(self.read) > 32:
            self._read_new_frames(log, order, main.size)
        return main.with_pages(self.pages, self.count) if self.pages else main

    def _read_new_frames(self, log: bytes, order: str, size: int) -> None:
        sums, pending, end = self.sums, {}, len(self.read)
        for at in range(end, len(log) - size - 23, size + 24):
            number, count, salt, *stored = struct.unpack_from(">2I8s2I", log, at)
            if not number or salt != log[16:24]:
                break
            pending[number] = page = log[at + 24 : at + 24 + size]
            sums = _page_checksum(page, order, *_checksum(log[at : at + 8], order, *sums))
            if list(sums) != stored:
                break
            if count:  # A commit.
                self.pages |= pending
                self.sums, self.count, pending, end = sums, count, {}, at + 24 + size
        self.read = log[:end]


def _checksum(data: bytes, order: str, first: int, second: int) -> tuple[int, int]:
    for one, other in struct.iter_unpack(f"{order}2I", data):
        first = (first + one + second) & _WORD
        second = (second + other + first) & _WORD
    return first, second


_cached_checksum = lru_cache(1024)(_checksum)


@cache
def _carried_sums(size: int) -> tuple[tuple[int, int], tuple[int, int]]:
    """What a 1 in each of the two starting sums adds to the checksum of that many bytes."""
    return _checksum(bytes(size), "<", 1, 0), _checksum(bytes(size), "<", 0, 1)


def _page_checksum(page: bytes, order: str, first: int, second: int) -> tuple[int, int]:
    """`_checksum` of a page. It is linear, so the page's share is cached for other trials."""
    own, (a, b) = _cached_checksum(page, order, 0, 0), _carried_sums(len(page))
    return (
        (own[0] + first * a[0] + second * b[0]) & _WORD,
        (own[1] + first * a[1] + second * b[1]) & _WORD,
    )
