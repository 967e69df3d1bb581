"""The process's limit on open files, which is usually 1,024 until it is raised, or 256 on macOS."""

import sys
from contextlib import suppress

_PER_TRIAL = 12
"""Five for a SQLite copy, and the rest for sockets and the pipes of an agent or a tool server."""
_SHARED = 128
_WORTH_TRYING = (65_536, 24_576, 10_240)
"""macOS calls its hard limit infinite, and then refuses what is over a limit of the kernel's."""


def trials_that_fit() -> int:
    """How many trials can be in flight at once, with the limit raised as far as is allowed."""
    limit = allow_more_open_files()
    return sys.maxsize if limit is None else max(1, (limit - _SHARED) // _PER_TRIAL)


def allow_more_open_files() -> int | None:
    """Raise the soft limit towards the hard one, and return it. None if there is no limit."""
    try:
        import resource
    except ImportError:
        return None
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft == resource.RLIM_INFINITY:
        return None
    for most in _WORTH_TRYING:
        wanted = most if hard == resource.RLIM_INFINITY else min(hard, most)
        if wanted > soft:
            with suppress(OSError, ValueError):
                resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
                return wanted
    return soft
