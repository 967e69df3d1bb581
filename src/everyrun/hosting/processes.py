"""Child processes that never outlive ours, even after `kill -9`.

Each leads a process group. A small reaper holds the list of groups, and kills them all when its
standard input closes, which the kernel does however we die.
"""

import asyncio
import atexit
import os
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

_REAPER = """
import os, signal, sys
groups = set()
for line in sys.stdin:
    (groups.add if line[0] == "+" else groups.discard)(int(line[1:]))
for group in groups:
    try:
        os.killpg(group, signal.SIGKILL)
    except OSError:
        pass
"""
_TAIL_BYTES = 4000
_LONGEST_LINE = 64 * 2**20

_reaper: subprocess.Popen[bytes] | None = None
_reaper_lock = threading.Lock()


def _tell_reaper(line: str) -> None:
    global _reaper
    with _reaper_lock:
        if _reaper is None or _reaper.poll() is not None:
            _reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _REAPER],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
            atexit.register(_reaper.communicate)
        if _reaper.stdin and not _reaper.stdin.closed:
            _reaper.stdin.write(line.encode())


def guard_group(leader: int) -> None:
    """See to it that this process group dies with us."""
    _tell_reaper(f"+{leader}\n")


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    _tell_reaper(f"-{leader}\n")


def tail(file: IO[bytes]) -> str:
    """The last few lines written to a file that a child is still writing to."""
    start = max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0)
    return os.pread(file.fileno(), _TAIL_BYTES, start).decode(errors="replace").strip()


@dataclass(frozen=True, slots=True)
class Child:
    process: asyncio.subprocess.Process
    errors: IO[bytes]

    @property
    def stderr(self) -> str:
        return tail(self.errors)


@asynccontextmanager
async def child_process(
    argv: Sequence[str], env: Mapping[str, str], folder: Path, **streams: Any
) -> AsyncIterator[Child]:
    """On leaving, the child is killed with all that it started. Raises OSError if it cannot start.

    `streams` are `stdin`, `stdout` and `pass_fds`. By default its output joins its errors.
    """
    _tell_reaper("")
    with tempfile.TemporaryFile() as errors:
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": errors, **streams}
        process = await asyncio.create_subprocess_exec(
            *argv,
            env=env,
            cwd=folder,
            stderr=errors,
            start_new_session=True,
            limit=_LONGEST_LINE,
            **options,
        )
        guard_group(process.pid)
        try:
            yield Child(process, errors)
        finally:
            kill_group(process.pid)
            if process.stdin:
                process.stdin.close()
            with suppress(TimeoutError):
                async with asyncio.timeout(5):
                    await process.wait()
