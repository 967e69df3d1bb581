"""Tracks the tasks, threads and processes that users' code starts, for a trial to wait for.

Python has no hook for these, so the standard library's ways of starting them are wrapped while
users' code may run. Outside `Background.tracking` the wrappers change nothing.
"""

import asyncio
import multiprocessing.process
import os
import secrets
import subprocess
import sys
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import partial, wraps
from pathlib import Path
from types import CodeType
from typing import Any, Literal, TypeVar

from everyrun.processes.user_code.activity import (
    WorkState,
    any_is_busy,
    group_exists,
    is_users,
    task_state,
    thread_state,
)
from everyrun.processes.user_code.patches import patch, patched
from everyrun.processes.user_code.pauses import running_time

T = TypeVar("T")

GRACE_SECONDS = 10.0
"""How long work is waited for."""

_MARKER = "EVERYRUN_BACKGROUND"
_POLL_SECONDS = 0.01
_LOOP_SECONDS = 2.0
_JOBS_OF_POOLS = {
    "multiprocessing.pool": "_cache",
    "concurrent.futures.process": "_pending_work_items",
}

_ACTIVE = ("busy", "looping")
_Work = Callable[[], WorkState]

_current: "ContextVar[Background | Literal[False] | None]" = ContextVar("background", default=None)
_consumers: deque[_Work] = deque(maxlen=100)
"""Work that was found idle, which every later trial waits for whenever it is busy."""
_loops: deque[_Work] = deque(maxlen=100)
"""Loops that were started on import, as to flush a buffer. Every trial gives them time to."""


class Background:
    """What one piece of users' code has started, and what that has started in turn."""

    def __init__(self) -> None:
        self.context = copy_context()
        """That of the trial, which a thread that is started for it does not inherit."""
        self._work: list[_Work] = []
        self._marker: str | None = None
        self._sessions: set[int] = set()

    def tracking(self) -> AbstractContextManager[None]:
        """Whatever is started inside belongs to this."""
        return _owned_by(self)

    def add(self, work: _Work) -> None:
        self._work.append(work)

    def add_while(self, is_running: Callable[[], object]) -> None:
        self.add(lambda: "busy" if is_running() else "ended")

    def environment(self) -> dict[str, str]:
        """Variables for a child process. With /proc, all that inherit them are tracked."""
        if self._marker is None:
            self._marker = secrets.token_hex(8)
            self.add_while(partial(any_is_busy, f"{_MARKER}={self._marker}", self._sessions))
        return {_MARKER: self._marker}

    def add_group(self, leader: int) -> None:
        """Also track the session that a child leads, whose processes may drop the variables."""
        self._sessions.add(leader)
        if not Path("/proc/self/environ").exists():
            self.add_while(partial(group_exists, leader))

    def is_busy(self) -> bool:
        return any(work() in _ACTIVE for work in self._work)

    def is_quiet(self) -> bool:
        """Whether there is certainly nothing to wait for."""
        ended = all(work() == "ended" for work in (*self._work, *_loops))
        return ended and not (_consumers or self._marker)

    async def wait(self) -> bool:
        """Wait until nothing is busy. False if something still was after `GRACE_SECONDS`."""
        if self.is_quiet():
            return True
        if any(work() != "ended" for work in tuple(_loops)):
            await asyncio.sleep(_LOOP_SECONDS)
        started, quiet = running_time(), False
        while (waited := running_time() - started) < GRACE_SECONDS:
            # Twice in a row, since work that is being handed on can be missed by one poll.
            was_quiet, quiet = quiet, all(w() not in _ACTIVE for w in (*self._work, *_consumers))
            if was_quiet and quiet:
                break
            await asyncio.sleep(max(_POLL_SECONDS, waited / 10))
        self.share_consumers()
        return quiet

    def share_consumers(self) -> None:
        """Have later trials wait for those of its threads and tasks that serve a queue."""
        for work in tuple(_consumers):
            if work() == "ended":
                with suppress(ValueError):
                    _consumers.remove(work)
        _consumers.extend(work for work in self._work if work() == "idle")


@contextmanager
def importing() -> Iterator[None]:
    """Around the import of users' code, to find the threads that it starts to serve a queue."""
    background = Background()
    with patched(), background.tracking():
        yield
    if not background.is_quiet():
        time.sleep(_POLL_SECONDS)  # For a new thread to reach its queue.
        background.share_consumers()
        _loops.extend(work for work in background._work if work() == "looping")


def untracked() -> AbstractContextManager[None]:
    """For our own work on behalf of users' code, which would otherwise inherit its tracking."""
    return _owned_by(False)


@contextmanager
def _owned_by(owner: Background | Literal[False]) -> Iterator[None]:
    token = _current.set(owner)
    try:
        yield
    finally:
        with suppress(ValueError):  # An abandoned coroutine is closed in another context.
            _current.reset(token)


def _owner() -> Background | None:
    """A new thread has no context, so it carries its owner itself."""
    owner = _current.get()
    if owner is None:
        return getattr(threading.current_thread(), "everyrun_background", None)
    return owner or None


def inherited(variable: "ContextVar[T | None]") -> T | None:
    """In users' code, on any thread, the variable's value for its trial. Elsewhere None."""
    return owner.context.get(variable) if (owner := _owner()) else None


def _wrap(tracked: Callable[..., Any], original: Any) -> Any:
    """`original`, which goes through `tracked` when it is called on behalf of a `Background`."""

    @wraps(original)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        if (owner := _owner()) is None:
            return original(*args, **kwargs)
        return tracked(owner, original, *args, **kwargs)

    return wrapper


def _caller() -> CodeType:
    """The code that called a wrapped function."""
    return sys._getframe(3).f_code


def _create_task(owner: Background, create: Any, /, *args: Any, **kwargs: Any) -> Any:
    task = create(*args, **kwargs)
    owner.add(partial(task_state, task))
    return task


def _call_later(owner: Background, call_later: Any, /, loop: Any, *args: Any, **kwargs: Any) -> Any:
    timer = call_later(loop, *args, **kwargs)
    if is_users(_caller()):  # Libraries' timers are timeouts and keep-alives.
        owner.add_while(
            lambda: not timer.cancelled() and loop.time() < timer.when() + _POLL_SECONDS
        )
    return timer


def _start_thread(owner: Background, start: Any, /, thread: Any) -> None:
    ours = thread.name.startswith("everyrun-")
    thread.everyrun_background = None if ours else owner
    start(thread)
    if not ours and not _track_pool(owner):
        owner.add(partial(thread_state, thread))


def _submit(
    owner: Background, submit: Any, pool: Any, job: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The job is tracked, and not the pool's threads, which outlive it."""
    with untracked():
        future: Future[Any] = submit(pool, _owned_by(owner)(partial(job, *args, **kwargs)))
    owner.add_while(lambda: not future.done())
    return future


def _start_process(owner: Background, start: Any, /, process: Any) -> None:
    start(process)
    if not _track_pool(owner):
        owner.add_while(lambda: process in multiprocessing.active_children())


def _track_pool(owner: Background) -> bool:
    """If a pool of processes is starting its workers, track its jobs, which those outlive."""
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if jobs := _JOBS_OF_POOLS.get(frame.f_globals.get("__name__", "")):
            pending = getattr(frame.f_locals.get("self"), jobs, None)
            if pending is not None:
                owner.add_while(pending.__len__)
                return True
    return False


def _popen(owner: Background, start: Any, child: Any, /, *args: Any, **kwargs: Any) -> None:
    started = Background()
    if len(args) < 11:  # Or `env` is among them.
        env = kwargs.get("env")
        kwargs["env"] = {**(os.environ if env is None else env), **started.environment()}
    start(child, *args, **kwargs)
    if "asyncio" in Path(_caller().co_filename).parts:  # It collects the exit status itself.
        started.add_while(lambda: child.returncode is None)
    else:
        started.add_while(lambda: child.poll() is None)
    # One whose input is held open, such as an MCP server, is waiting for requests.
    owner.add_while(lambda: (not child.stdin or child.stdin.closed) and started.is_busy())


def _system(owner: Background, system: Any, /, command: Any) -> Any:
    export = f"export {_MARKER}={owner.environment()[_MARKER]}; " if os.name == "posix" else ""
    return system(export + os.fsdecode(command))


patch(asyncio.BaseEventLoop, "create_task", partial(_wrap, _create_task))
patch(asyncio.BaseEventLoop, "call_later", partial(_wrap, _call_later))
patch(threading.Thread, "start", partial(_wrap, _start_thread))
patch(ThreadPoolExecutor, "submit", partial(_wrap, _submit))
patch(multiprocessing.process.BaseProcess, "start", partial(_wrap, _start_process))
patch(subprocess.Popen, "__init__", partial(_wrap, _popen))
patch(os, "system", partial(_wrap, _system))
