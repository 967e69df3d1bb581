"""The temporary folder that holds a run's databases, and the sweep of those a crash left."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "everyrun-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, locked for as long as this process lives or needs it."""
    _sweep()
    folder = Path(tempfile.mkdtemp(prefix=_PREFIX))
    try:
        with FileLock(folder / "lock", thread_local=False):
            # Marked only once it is locked, so that no sweep takes a folder that is just starting.
            (folder / "ready").touch()
            yield folder
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _sweep() -> None:
    for folder in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # A lock that is held raises TimeoutError, which is an OSError.
            if not folder.is_symlink() and (folder / "ready").exists():
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
