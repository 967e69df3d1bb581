"""Child processes that never outlive ours, even after `kill -9`.

A small reaper holds the list of children and their process groups, and kills them all when its
standard input closes, which the kernel does however we die. Where there is /proc, it also kills
whatever bears our mark in its environment: a child that it had yet to hear of, or a daemon.
"""

import asyncio
import atexit
import os
import secrets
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
import glob, os, signal, sys
targets = set()  # As kill(2) takes them: a group is its leader's id, negated.
for line in sys.stdin:
    (targets.add if line[0] == "+" else targets.discard)(int(line[1:]))
for target in targets:
    try:
        os.kill(target, signal.SIGKILL)
    except OSError:
        pass
mark, killed, before = sys.argv[1].encode(), set(), None
while len(killed) != before:
    before = len(killed)
    for path in glob.glob("/proc/[0-9]*/environ"):
        try:
            with open(path, "rb") as file:
                if mark in file.read().split(bytes(1)):
                    os.kill(int(path.split("/")[2]), signal.SIGKILL)
                    killed.add(path)
        except OSError:
            pass
"""
_MARK = "EVERYRUN_PARENT"
_TAIL_BYTES = 4000
_LONGEST_LINE = 64 * 2**20

_reaper: subprocess.Popen[bytes] | None = None
_reaper_lock = threading.Lock()
_token = secrets.token_hex(16)


def _forget_reaper() -> None:
    """In a fork of this process, which must not keep the reaper waiting after we have died."""
    global _reaper, _reaper_lock, _token
    if _reaper and _reaper.stdin:
        _reaper.stdin.close()
        _reaper.returncode = 0
    _reaper, _reaper_lock, _token = None, threading.Lock(), secrets.token_hex(16)


def _dismiss_reaper() -> None:
    if _reaper and _reaper.stdin:
        _reaper.stdin.close()
        _reaper.wait()


atexit.register(_dismiss_reaper)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_reaper)


def _tell_reaper(line: str) -> None:
    global _reaper
    with _reaper_lock:
        if _reaper is None or _reaper.poll() is not None:
            _dismiss_reaper()
            _reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", "-c", _REAPER, f"{_MARK}={_token}"],
                # Unmarked, so that it can finish its work if another everyrun started us.
                env={name: value for name, value in os.environ.items() if name != _MARK},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        if _reaper.stdin and not _reaper.stdin.closed:
            with suppress(BrokenPipeError):
                _reaper.stdin.write(line.encode())


def guard_group(leader: int) -> None:
    """See to it that this process group dies with us."""
    _tell_reaper(f"+{-leader}\n")


def kill_group(leader: int) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    _tell_reaper(f"-{-leader}\n")


def run_child(
    argv: Sequence[str], env: Mapping[str, str], folder: Path | None = None
) -> tuple[int, str]:
    """Run a program to its end, for its status and output. Raises OSError if it cannot start.

    It stays in our process group, where Ctrl-C reaches it: the thread that waits cannot be stopped.
    """
    _tell_reaper("")
    with tempfile.TemporaryFile() as output:  # A pipe would be held open by any daemon it starts.
        process = subprocess.Popen(
            argv,
            env={**env, _MARK: _token},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _tell_reaper(f"+{process.pid}\n")
        status = process.wait()
        _tell_reaper(f"-{process.pid}\n")
        output.seek(0)
        return status, output.read().decode(errors="replace").strip()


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
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.subprocess_exec(
            lambda: asyncio.subprocess.SubprocessStreamProtocol(_LONGEST_LINE, loop),
            *argv,
            env={**env, _MARK: _token},
            cwd=folder,
            stderr=errors,
            start_new_session=True,
            **options,
        )
        process = asyncio.subprocess.Process(transport, protocol, loop)
        guard_group(process.pid)
        try:
            yield Child(process, errors)
        finally:
            kill_group(process.pid)
            # Waiting lasts until the pipes close, and something outside the group may hold them.
            for number in (0, 1):
                if pipe := transport.get_pipe_transport(number):
                    pipe.close()
            try:
                with suppress(TimeoutError):
                    async with asyncio.timeout(5):
                        await process.wait()
            finally:
                transport.close()
