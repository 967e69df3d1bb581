"""The temporary folder that holds a run's databases, and the sweep of those a crash left.

A folder is in use while its lock is held. A kill can come at any point of making or removing one,
so the sweep takes every other, and a run whose new folder it took makes another.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from everyrun.backends import stopping_when_full

_PREFIX = "everyrun-scratch-"


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private folder, locked for as long as this process lives or needs it."""
    with ExitStack() as stack, stopping_when_full():
        _sweep()
        while True:
            folder = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_home()))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            with suppress(Timeout, FileNotFoundError):
                # Locking makes a folder that was swept again, and no longer private. This tells.
                (folder / "new").touch()
                stack.enter_context(FileLock(folder / "lock", timeout=0, thread_local=False))
                (folder / "new").unlink()
                break
        yield folder


def _home() -> str:
    """Its path goes into `db_url`, where one library reads these characters as a URL's own."""
    usual = tempfile.gettempdir()
    return "/tmp" if set(usual) & set("?#%") else usual


def _sweep() -> None:
    for folder in Path(_home()).glob(f"{_PREFIX}*"):
        with suppress(OSError):  # A lock that is held raises Timeout, which is an OSError.
            if not folder.is_symlink():
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)
