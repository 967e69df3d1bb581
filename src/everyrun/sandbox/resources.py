"""What a run needs of the machine: a folder for its databases, and enough open files."""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from everyrun.backends import stopping_when_full
from everyrun.processes import originals

_FILES_PER_TRIAL = 12
"""Five for a SQLite copy, and the rest for sockets and the pipes of an agent or a tool server."""
_SHARED_FILES = 128
_LIMITS_TO_TRY = (65_536, 24_576, 10_240)
"""macOS calls its hard limit infinite, and then refuses what is over a limit of the kernel's."""


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """A private temporary folder. Those that killed runs left behind are removed first.

    A folder is in use while its lock is held. A kill can come at any point of making or removing
    one, so every unlocked folder is removed, and a run whose new folder that hits makes another.
    """
    with ExitStack() as stack, stopping_when_full():
        _remove_abandoned()
        while True:
            folder = Path(tempfile.mkdtemp(prefix=originals.SCRATCH_PREFIX, dir=_parent_folder()))
            stack.callback(shutil.rmtree, folder, ignore_errors=True)
            with suppress(Timeout, FileNotFoundError):
                # Locking makes a folder that was swept again, and no longer private. This tells.
                (folder / "new").touch()
                stack.enter_context(FileLock(folder / "lock", timeout=0, thread_local=False))
                (folder / "new").unlink()
                break
        yield folder


def _parent_folder() -> str:
    """The temporary folder, unless its path has characters that would break a `db_url`."""
    usual = tempfile.gettempdir()
    return "/tmp" if set(usual) & set("?#%") else usual


def _remove_abandoned() -> None:
    for folder in Path(_parent_folder()).glob(f"{originals.SCRATCH_PREFIX}*"):
        with suppress(OSError):  # A lock that is held raises Timeout, which is an OSError.
            if not folder.is_symlink():
                with FileLock(folder / "lock", timeout=0):
                    shutil.rmtree(folder, ignore_errors=True)


def trials_that_fit() -> int:
    """How many trials can be in flight at once, with the limit raised as far as is allowed."""
    limit = allow_more_open_files()
    return sys.maxsize if limit is None else max(1, (limit - _SHARED_FILES) // _FILES_PER_TRIAL)


def allow_more_open_files() -> int | None:
    """Raise the soft limit, often 1,024, towards the hard one. Returns it; None if unlimited."""
    try:
        import resource
    except ImportError:
        return None
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return None
    for most in _LIMITS_TO_TRY:
        wanted = most if hard == resource.RLIM_INFINITY else min(hard, most)
        if wanted > soft:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return soft
