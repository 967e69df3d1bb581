"""Tracks the tasks, threads and processes that users' code starts, for a trial to wait for.

Python has no hook for these, so the standard library's ways of starting them are wrapped while
users' code may run. Outside `Background.tracking` the wrappers change nothing.
"""

import ast
import asyncio
import linecache
import multiprocessing.process
import os
import re
import secrets
import signal
import subprocess
import sys
import sysconfig
import threading
import time
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache, partial, wraps
from pathlib import Path
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal, TypeVar

from everyrun.processes.user_code.module_state import reachable
from everyrun.processes.user_code.patches import patch, patched
from everyrun.processes.user_code.pauses import running_time

T = TypeVar("T")

GRACE_SECONDS = 10.0
"""How long work is waited for."""

_MARKER = "EVERYRUN_BACKGROUND"
_POLL_SECONDS = 0.01
_LOOP_SECONDS = 2.0
_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), "<frozen"
_BLOCKING_CALLS = {("threading.py", "wait"), ("selectors.py", "select")}
_AWAITING_REQUEST = re.compile("_accept$|wait_for_more_packets|pipe_read|wait_for_partner")
"""Where Linux holds a thread in `accept`, or one that reads a pipe or opens a named one."""
_QUEUE_GETS = {("queue.py", "get"), ("queues.py", "get")}
_JOBS_OF_POOLS = {
    "multiprocessing.pool": "_cache",
    "concurrent.futures.process": "_pending_work_items",
}
_WRITERS = {
    *("sqlite3", "_sqlite3", "aiosqlite", "psycopg", "psycopg2", "psycopg_pool", "asyncpg"),
    *("pg8000", "sqlalchemy", "sqlmodel", "django", "peewee", "everyrun"),
    *("subprocess", "system", "popen"),
}
"""Packages and functions through which code can write to a trial's database."""

_State = Literal["busy", "looping", "idle", "ended"]
"""An idle thread or task is the user's, and waits on a queue that any trial can give work to.

One that is looping will not end, and can write.
"""
_ACTIVE = ("busy", "looping")
_Work = Callable[[], _State]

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

    @contextmanager
    def tracking(self) -> Iterator[None]:
        """Whatever is started inside belongs to this."""
        with _owned_by(self):
            yield

    def add(self, work: _Work) -> None:
        self._work.append(work)

    def add_while(self, is_running: Callable[[], object]) -> None:
        self.add(lambda: "busy" if is_running() else "ended")

    def environment(self) -> dict[str, str]:
        """Variables for a child process. With /proc, all that inherit them are tracked."""
        if self._marker is None:
            self._marker = secrets.token_hex(8)
            self.add_while(partial(_any_is_busy, f"{_MARKER}={self._marker}", self._sessions))
        return {_MARKER: self._marker}

    def add_group(self, leader: int) -> None:
        """Also track the session that a child leads, whose processes may drop the variables."""
        self._sessions.add(leader)
        if not Path("/proc/self/environ").exists():
            self.add_while(partial(_group_exists, leader))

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
    owner.add(partial(_task_state, task))
    return task


def _call_later(owner: Background, call_later: Any, /, loop: Any, *args: Any, **kwargs: Any) -> Any:
    timer = call_later(loop, *args, **kwargs)
    if _is_users(_caller()):  # Libraries' timers are timeouts and keep-alives.
        owner.add_while(
            lambda: not timer.cancelled() and loop.time() < timer.when() + _POLL_SECONDS
        )
    return timer


def _start_thread(owner: Background, start: Any, /, thread: Any) -> None:
    ours = thread.name.startswith("everyrun-")
    thread.everyrun_background = None if ours else owner
    start(thread)
    if not ours and not _track_pool(owner):
        owner.add(partial(_thread_state, thread))


def _submit(
    owner: Background, submit: Any, pool: Any, job: Any, /, *args: Any, **kwargs: Any
) -> Any:
    """The job is tracked, and not the pool's threads, which outlive it."""
    with untracked():
        future: Future[Any] = submit(pool, owner.tracking()(partial(job, *args, **kwargs)))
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


def _task_state(task: "asyncio.Task[Any]") -> _State:
    if task.done() or task.get_loop().is_closed():
        return "ended"
    frames = []
    awaited: Any = task.get_coro()
    while frame := getattr(awaited, "cr_frame", None):
        frames.append(frame)
        awaited = getattr(awaited, "cr_await", None)
    if _functions_in(stack := [frame.f_code for frame in frames]) & _QUEUE_GETS:
        return _state_at_queue(stack)
    return _state_of_running(frames)


def _thread_state(thread: threading.Thread) -> _State:
    if not thread.is_alive() or not (top := sys._current_frames().get(thread.ident or 0)):
        return "ended"
    frames = [frame for frame, _ in traceback.walk_stack(top)]
    stack = [frame.f_code for frame in frames]
    if _functions_in(stack[:2]) & _QUEUE_GETS:
        return _state_at_queue(stack)
    if isinstance(thread, threading.Timer):
        return "busy"
    # A library's own thread, such as an exporter of traces, that has nothing to do.
    asleep = (
        _functions_in(stack[:1]) & _BLOCKING_CALLS or getattr(thread, "_target", None) is time.sleep
    )
    return "ended" if asleep and not any(map(_is_users, stack)) else _state_of_running(frames)


def _state_of_running(frames: list[FrameType]) -> _State:
    """An endless loop or wait is as good as ended if nothing that it names leads to a database."""
    blocked = _functions_in([frame.f_code for frame in frames[:1]]) & _BLOCKING_CALLS
    waits = blocked and frames[0].f_locals.get("timeout") in (None, -1)
    if not waits and not any(f.f_lineno in _endless_lines(f.f_code.co_filename) for f in frames):
        return "busy"
    roots: list[Any] = []
    for frame in (each for each in frames if _is_users(each.f_code)):
        cells = tuple(CellType() for _ in frame.f_code.co_freevars)
        roots += [FunctionType(frame.f_code, frame.f_globals, closure=cells)]
        roots += frame.f_locals.values()
    writes = any(_can_write(value) for _, value in reachable(roots, foreign=True))
    return "looping" if writes else "ended"


def _can_write(value: Any) -> bool:
    """Whether a value belongs to, or names, something that can reach a database."""
    if type(value) is FunctionType:
        used = [value.__globals__.get(name, name) for name in value.__code__.co_names]
        names = [each.__name__ if type(each) is ModuleType else each for each in used]
        if any(type(name) is str and name.partition(".")[0] in _WRITERS for name in names):
            return True
    if type(value) is str:  # An address, for a connection that is still to be made.
        return "everyrun" in value and "/" in value
    modules = [each.__module__ for each in (*type(value).__mro__, type(type(value)))]
    modules += [value.__module__] if type(value) in (type, FunctionType, type(len)) else []
    return any(str(module).partition(".")[0] in _WRITERS for module in modules)


@cache
def _endless_lines(file: str) -> set[int]:
    """Those of loops like `while True` and `while not stop.wait(1)`, with no way out inside."""
    try:
        tree = ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return set()
    return {
        line
        for loop in ast.walk(tree)
        if isinstance(loop, ast.While)
        and isinstance(loop.test, ast.Constant | ast.UnaryOp | ast.Attribute)
        and not any(isinstance(node, ast.Break | ast.Return) for node in ast.walk(loop))
        for line in range(loop.lineno, (loop.end_lineno or 0) + 1)
    }


def _state_at_queue(stack: list[CodeType]) -> _State:
    return "idle" if any(map(_is_users, stack)) else "ended"


def _functions_in(stack: list[CodeType]) -> set[tuple[str, str]]:
    return {(Path(code.co_filename).name, code.co_name) for code in stack}


def _is_users(code: CodeType) -> bool:
    return is_users_file(code.co_filename)


def is_users_file(file: str) -> bool:
    """Whether it is neither Python's, nor a library's, nor ours."""
    return not file.startswith(_LIBRARY_FOLDERS) and "-packages" not in file


def _any_is_busy(variable: str, sessions: set[int]) -> bool:
    """Whether a process that has the variable, or is in one of the sessions, could act unasked.

    A `sleep` cannot, since whatever is to follow it is in another process. Nor can a process that
    only waits for a request, unless it is that `sleep` that it waits for.
    """
    kinds = set()
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            name, _, fields = (process / "stat").read_text(errors="replace").rpartition(")")
            state, _, _, session, *_ = fields.split()
            if state != "Z" and (
                int(session) in sessions or variable.encode() in (process / "environ").read_bytes()
            ):
                kinds.add("sleep" if name.endswith("(sleep") else _activity(process))
    return "busy" in kinds or len(kinds) > 1


def _activity(process: Path) -> Literal["busy", "idle"]:
    """Idle if every thread waits for a request. Any other wait may be on a timer or for a reply."""
    with suppress(OSError):
        caught = (process / "status").read_text(errors="replace").partition("SigCgt:")[2].split()[0]
        has_alarm = int(caught, 16) >> (signal.SIGALRM - 1) & 1
        waits = [(thread / "wchan").read_text() for thread in (process / "task").iterdir()]
        if not has_alarm and all(map(_AWAITING_REQUEST.search, waits)):
            return "idle"
    return "busy"


def _group_exists(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True
