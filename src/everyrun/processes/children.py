"""Starts child processes that never outlive ours, even after `kill -9`.

`reaper.py` is told of each child, and kills them all when its standard input closes, which the
kernel does however we die.
"""

import asyncio
import atexit
import os
import secrets
import signal
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any, Generic, Protocol, TypeVar

from everyrun.processes.channel import Channel
from everyrun.processes.protocol import encode, request

NO_BREAKPOINTS = "a-command-has-no-terminal.use-a-remote-debugger"
"""A child's `PYTHONBREAKPOINT`. Python shows it in a warning, where pdb would read its input."""

_REAPER = str(Path(__file__).with_name("reaper.py"))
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


def _reaper_input() -> IO[bytes]:
    """Starts the reaper if it is not running. Call it before starting a child."""
    global _reaper
    with _reaper_lock:
        if _reaper is None or _reaper.poll() is not None:
            _dismiss_reaper()
            _reaper = subprocess.Popen(
                [sys.executable, "-I", "-S", _REAPER, f"{_MARK}={_token}"],
                # Unmarked, so that it can finish its work if another everyrun started us.
                env={name: value for name, value in os.environ.items() if name != _MARK},
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                bufsize=0,
                start_new_session=True,
            )
        assert _reaper.stdin
        return _reaper.stdin


def _tell_reaper(method: str, target: int) -> None:
    with suppress(BrokenPipeError, ValueError):  # It has been killed, or dismissed.
        _reaper_input().write(encode(request(method, [target])))


def guard_group(leader: int) -> None:
    """Have this process group killed when we die."""
    _tell_reaper("watch", -leader)


def kill_group(leader: int) -> None:
    """Kill this process group now, if it still exists."""
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(leader, signal.SIGKILL)
    _tell_reaper("forget", -leader)


def run_child(
    argv: Sequence[str], env: Mapping[str, str], folder: Path | None = None
) -> tuple[int, str]:
    """Run a program to its end, for its status and output. Raises OSError if it cannot start.

    It stays in our process group, where Ctrl-C reaches it: the thread that waits cannot be stopped.
    """
    _reaper_input()
    with tempfile.TemporaryFile() as output:  # A pipe would be held open by any daemon it starts.
        process = subprocess.Popen(
            argv,
            env={**env, _MARK: _token},
            cwd=folder,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
        )
        _tell_reaper("watch", process.pid)
        status = process.wait()
        _tell_reaper("forget", process.pid)
        output.seek(0)
        return status, output.read().decode(errors="replace").strip()


def tail(file: IO[bytes]) -> str:
    """The last few lines written to a file that a child is still writing to."""
    start = max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0)
    return os.pread(file.fileno(), _TAIL_BYTES, start).decode(errors="replace").strip()


class Process(Protocol):
    """A subprocess, or a fork server's child."""

    @property
    def pid(self) -> int: ...
    @property
    def returncode(self) -> int | None: ...
    async def wait(self) -> int: ...


P = TypeVar("P", bound=Process, covariant=True)


@dataclass(frozen=True, slots=True)
class Child(Generic[P]):
    """A running child process, and the file that its standard error goes to."""

    process: P
    errors: IO[bytes]

    @property
    def stderr(self) -> str:
        return tail(self.errors)


@asynccontextmanager
async def child_process(
    argv: Sequence[str], env: Mapping[str, str], folder: Path, **streams: Any
) -> AsyncIterator[Child[asyncio.subprocess.Process]]:
    """On leaving, the child is killed with all that it started. Raises OSError if it cannot start.

    `streams` are `stdin`, `stdout` and `pass_fds`. By default its output joins its errors.
    """
    _reaper_input()
    with tempfile.TemporaryFile() as errors:
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": errors, **streams}
        loop = asyncio.get_running_loop()
        transport, protocol = await loop.subprocess_exec(
            lambda: asyncio.subprocess.SubprocessStreamProtocol(_LONGEST_LINE, loop),
            *argv,
            env={"PYTHONBREAKPOINT": NO_BREAKPOINTS, **env, _MARK: _token},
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


@asynccontextmanager
async def connected_child(
    argv: Sequence[str], env: Mapping[str, str], folder: Path, channel: Channel, **streams: Any
) -> AsyncIterator[Child[asyncio.subprocess.Process]]:
    """A `child_process` at the other end of the channel, which is closed on leaving.

    The child gets its socket from `protocol.parent_socket`.
    """
    ours, theirs = socket.socketpair()
    with ours, theirs:
        number = theirs.fileno()
        starting = child_process([*argv, str(number)], env, folder, pass_fds=[number], **streams)
        async with starting as child:
            theirs.close()
            await channel.open(ours)
            try:
                yield child
            finally:
                channel.close()
