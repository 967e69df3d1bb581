"""Tells whether a task, a thread or a process that users' code started could still write."""

import ast
import asyncio
import linecache
import os
import re
import signal
import sys
import sysconfig
import threading
import time
import traceback
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CellType, CodeType, FrameType, FunctionType, ModuleType
from typing import Any, Literal

from everyrun.processes.user_code.module_state import reachable

_LIBRARY_FOLDERS = sysconfig.get_path("stdlib"), str(Path(__file__).parents[2]), "<frozen"
_BLOCKING_CALLS = {("threading.py", "wait"), ("selectors.py", "select")}
_AWAITING_REQUEST = re.compile("_accept$|wait_for_more_packets|pipe_read|wait_for_partner")
"""Where Linux holds a thread in `accept`, or one that reads a pipe or opens a named one."""
_QUEUE_GETS = {("queue.py", "get"), ("queues.py", "get")}
_WRITERS = {
    *("sqlite3", "_sqlite3", "aiosqlite", "psycopg", "psycopg2", "psycopg_pool", "asyncpg"),
    *("pg8000", "sqlalchemy", "sqlmodel", "django", "peewee", "everyrun"),
    *("subprocess", "system", "popen"),
}
"""Packages and functions through which code can write to a trial's database."""

WorkState = Literal["busy", "looping", "idle", "ended"]
"""An idle thread or task is the user's, and waits on a queue that any trial can give work to.

One that is looping will not end, and can write.
"""


def task_state(task: "asyncio.Task[Any]") -> WorkState:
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


def thread_state(thread: threading.Thread) -> WorkState:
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
    return "ended" if asleep and not any(map(is_users, stack)) else _state_of_running(frames)


def _state_of_running(frames: list[FrameType]) -> WorkState:
    """An endless loop or wait is as good as ended if nothing that it names leads to a database."""
    blocked = _functions_in([frame.f_code for frame in frames[:1]]) & _BLOCKING_CALLS
    waits = blocked and frames[0].f_locals.get("timeout") in (None, -1)
    if not waits and not any(f.f_lineno in _endless_lines(f.f_code.co_filename) for f in frames):
        return "busy"
    roots: list[Any] = []
    for frame in (each for each in frames if is_users(each.f_code)):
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


def _state_at_queue(stack: list[CodeType]) -> WorkState:
    return "idle" if any(map(is_users, stack)) else "ended"


def _functions_in(stack: list[CodeType]) -> set[tuple[str, str]]:
    return {(Path(code.co_filename).name, code.co_name) for code in stack}


def is_users(code: CodeType) -> bool:
    return is_users_file(code.co_filename)


def is_users_file(file: str) -> bool:
    """Whether it is neither Python's, nor a library's, nor ours."""
    return not file.startswith(_LIBRARY_FOLDERS) and "-packages" not in file


def any_is_busy(variable: str, sessions: set[int]) -> bool:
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


def group_exists(leader: int) -> bool:
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True
