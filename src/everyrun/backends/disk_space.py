"""Stops a run when its disk is full, so that a failed write is not scored against the agent."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager

from everyrun.files import is_disk_full
from everyrun.records import Refused, StopRun

_LEAST_BYTES = 2**20
_AMPLE_BYTES = 2**30
FULL_POSTGRES = "The PostgreSQL server's disk is full. Make room on it, or lower -j."

_shortages: list[str] = []
"""Each time that this process found a disk full."""


class DiskSpace:
    """Watches the temporary folder's free space during one trial.

    A server or an agent with its own connection does not say why its write failed, so the disk is
    measured. A trial frees space as it ends, so a shortage that one finds counts for all in flight.
    """

    def __init__(self) -> None:
        self._seen = len(_shortages)

    def verify(self) -> None:
        """Raise StopRun if the disk is full, or was found full since this object was made."""
        if shortage := _measure():
            _shortages.append(shortage)
        if len(_shortages) > self._seen:
            raise StopRun(_shortages[-1])


def likely_shortage() -> str | None:
    """A message if disk space is short enough to explain a failed write, and otherwise None.

    SQLite frees what a failed write took, so the disk need not be full any more. But an agent can
    cause the same error itself, so it is only believed when space is short.
    """
    if (limit := file_size_limit()) is not None:
        return _explanation(f"no file may have more than {limit:,} bytes")
    if shutil.disk_usage(tempfile.gettempdir()).free < _AMPLE_BYTES:
        return _explanation("a write failed, and less than 1 GB is free")
    return None


def file_size_limit() -> int | None:
    try:
        import resource
    except ImportError:
        return None
    limit, _ = resource.getrlimit(resource.RLIMIT_FSIZE)
    return None if limit == resource.RLIM_INFINITY else limit


@contextmanager
def stopping_when_full() -> Iterator[None]:
    """Turns an error that a full disk explains into StopRun. Leave it before removing any file."""
    try:
        yield
    except Exception as error:
        explained = isinstance(error, StopRun) and not isinstance(error, Refused)
        if explained or not (shortage := _shortage_behind(error) or _measure()):
            raise
        _shortages.append(shortage)
        raise StopRun(shortage) from error


def _measure() -> str | None:
    try:
        disk = shutil.disk_usage(tempfile.gettempdir())
    except OSError as error:
        return _explanation(str(error.strerror)) if tempfile.tempdir is None else None
    # A file system that keeps no count reports a total of 0.
    return (
        _explanation("less than 1 MB is free") if disk.total and disk.free < _LEAST_BYTES else None
    )


def _shortage_behind(error: BaseException | None) -> str | None:
    for _ in range(20):  # A chain of causes can be a loop.
        if error is None:
            break
        if is_disk_full(error):
            return _explanation(str(getattr(error, "strerror", error)))
        if getattr(error, "sqlstate", None) == "53100":
            return FULL_POSTGRES
        error = error.__cause__ or error.__context__
    return None


def _explanation(cause: str) -> str:
    folder = tempfile.tempdir or "the temporary folder"
    return (
        f"There is no room in {folder} for the trials' files ({cause}). Make room on that disk, "
        "lower -j, or set TMPDIR to another folder."
    )
