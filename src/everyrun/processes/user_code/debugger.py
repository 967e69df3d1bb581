"""`breakpoint()` in a trial: pdb on everyrun's own terminal, while every time limit stands still.

The debugger runs where the user's code does, and talks to the trial's `Terminal`, which is always
in everyrun's process. An isolated trial reaches it over its channel, and so needs no terminal.
"""

import io
import os
import pdb
import select
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import partial
from typing import Any

from everyrun.credentials import redact
from everyrun.processes.user_code.background import inherited
from everyrun.processes.user_code.patches import patch
from everyrun.processes.user_code.pauses import pause

_SKIPPED_MODULES = ["everyrun.*", "asyncio.*", "concurrent.*", "contextlib", "threading", "queue"]
_POLL_SECONDS = 0.1

Request = Callable[[str, str], Any]
"""Makes a `Terminal.request`, in this process or from a trial's own."""

_request: ContextVar[Request | None] = ContextVar("terminal", default=None)
_at_prompt = threading.Lock()

displays: list[Callable[[], AbstractContextManager[object]]] = []
"""For each live display on the terminal, what hides it while there is a prompt."""


@dataclass
class Breakpoints:
    """Whether a suite's trials stop at a breakpoint, and where to report that one was skipped."""

    warnings: list[str]
    skipped_because: str | None = "To stop there, use `everyrun run -j 1`, with no workers."
    """None to stop. Empty if the user has asked not to stop again."""


class Terminal:
    """One trial's use of this process's standard input and error, for its debugger."""

    def __init__(self, breakpoints: Breakpoints) -> None:
        self._breakpoints = breakpoints
        self._held = ExitStack()
        self._lock = threading.Lock()
        self._closed = False

    def request(self, action: str, text: str) -> Any:
        """Do one of three things. It blocks while the user types.

        - "take", with the breakpoint's place: returns whether the trial may stop there.
        - "ask", with the debugger's output: returns the user's next command.
        - "release", with its last output.
        """
        if action == "take":
            return self._take(text)
        os.write(2, redact(text).encode(errors="backslashreplace"))
        return self._read_command() if action == "ask" else self._release()

    def close(self) -> None:
        """At the end of the trial, which may come at the prompt, as with Ctrl-C."""
        self._closed = True
        self._release()

    def _take(self, place: str) -> bool:
        reason, warnings = self._breakpoints.skipped_because, self._breakpoints.warnings
        with self._lock:
            if reason is None and not self._closed:
                if _at_prompt.acquire(blocking=False):
                    self._held.callback(_at_prompt.release)
                    for standing_still in (pause, *displays):
                        self._held.enter_context(standing_still())
                    return True
                reason = "Other code was stopped at the prompt."
        warning = f"The breakpoint at {place} was skipped. {reason}"
        if reason and warning not in warnings:
            warnings.append(warning)
        return False

    def _release(self) -> None:
        with self._lock:
            self._held.close()

    def _read_command(self) -> str:
        """`quit` continues and stops no more, since pdb's own would fail the trial."""
        line = b""
        while not line.endswith(b"\n"):
            if self._closed:
                return "continue"
            if select.select([0], [], [], _POLL_SECONDS)[0]:
                if not (typed := os.read(0, 1)):  # By bytes, to leave the rest for the next prompt.
                    break
                line += typed
        if not line:
            os.write(2, b"\n")
            self._breakpoints.warnings.append(
                "The debugger's input ended, so the run went on past its breakpoints. To stop at "
                "them, run it in a terminal (with -s, under pytest)."
            )
        if not line or line.strip() in (b"q", b"quit", b"exit"):
            self._breakpoints.skipped_because = ""
            return "continue"
        return line.decode(errors="replace")


@contextmanager
def debugging(request: Request) -> Iterator[None]:
    """Send the breakpoints of the users' code that is started inside to this terminal."""
    token = _request.set(request)
    try:
        yield
    finally:
        _request.reset(token)


class _Console(io.StringIO):
    """The debugger's input and output. What it writes is shown when it next reads."""

    def __init__(self, request: Request) -> None:
        super().__init__()
        self._request = request

    def send(self, action: str) -> Any:
        text = self.getvalue()
        self.seek(0)
        self.truncate()
        return self._request(action, text)

    def readline(self, size: int | None = -1) -> str:  # type: ignore[override]
        return str(self.send("ask"))


class _Debugger(pdb.Pdb):
    """pdb, which holds the terminal for as long as it is at a prompt."""

    def __init__(self, request: Request, place: str) -> None:
        self._console, self._take = _Console(request), partial(request, "take", place)
        super().__init__(
            stdin=self._console, stdout=self._console, skip=_SKIPPED_MODULES, nosigint=True
        )

    def interaction(self, *arguments: Any) -> None:
        if not self._take():
            return self.set_continue()
        try:
            return super().interaction(*arguments)
        finally:
            self._console.send("release")


def _in_trials(original: Callable[..., Any]) -> Callable[..., Any]:
    def set_trace(*args: Any, **kwargs: Any) -> Any:
        frame, request = sys._getframe(1), inherited(_request)
        chosen = os.environ.get("PYTHONBREAKPOINT")
        if request is None:  # Through this wrapper, the original would stop here and not there.
            return original(*args, **kwargs) if chosen else pdb.Pdb().set_trace(frame)
        if chosen != "0":
            place = f"{os.path.basename(frame.f_code.co_filename)}:{frame.f_lineno}"  # noqa: PTH119
            _Debugger(request, place).set_trace(frame)
        return None

    return set_trace


patch(sys, "breakpointhook", _in_trials)
patch(pdb, "set_trace", _in_trials)
