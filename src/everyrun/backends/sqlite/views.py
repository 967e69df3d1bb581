"""Lets SQLite read an image, from a private file that no trial knows of.

The file is a copy of the template, which goes from one image to the next by the pages that differ.
"""

import errno
import itertools
import os
import shutil
import struct
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from sqlite3 import Connection

from everyrun.backends.sqlite.layout import open_reader
from everyrun.backends.sqlite.pages import Image

_AT_ONCE = 2


class _View:
    def __init__(self, path: Path, image: Image) -> None:
        self.path = path
        self._image = image
        self._file = path.open("r+b", buffering=0)
        self._version = 0
        self._connection: Connection | None = None
        self._schema: object = None

    def show(self, image: Image) -> None:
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
        """A connection is kept while `schema` is the same object: the file's word is not taken."""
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


class Views:
    """Several trials' threads use this at once. A file is made when all that exist are in use."""

    def __init__(self, template: Path, image: Image) -> None:
        self._template, self._image = template, image
        self._numbers = itertools.count()
        self._spare: list[_View] = []
        self._closed = False
        self._slots = threading.Semaphore(_AT_ONCE)

    @contextmanager
    def of(self, image: Image, schema: object) -> Iterator[Connection]:
        """For our own brief reads, which wait their turn."""
        with self._slots, self._showing(image) as view:
            yield view.connect(schema)

    @contextmanager
    def for_user(self, image: Image) -> Iterator[Connection]:
        """A new connection, for code that may alter it or never return."""
        with self._showing(image) as view, closing(open_reader(view.path, locking=False)) as db:
            yield db

    def close(self) -> None:
        """One that an abandoned thread is still using is closed when it is given back."""
        self._closed = True
        with suppress(IndexError):
            while True:
                self._spare.pop().close()

    @contextmanager
    def _showing(self, image: Image) -> Iterator[_View]:
        try:
            view = self._spare.pop()
        except IndexError:
            path = self._template.with_name(f"view-{next(self._numbers)}.db")
            view = _View(shutil.copyfile(self._template, path), self._image)
        try:
            view.show(image)
            yield view
        except BaseException:
            view.close()
            raise
        self._spare.append(view)
        if self._closed:
            self.close()
