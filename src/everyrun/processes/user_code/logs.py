"""Keeps what users' code prints, logs and warns of in the `Log` of the trial that it runs for.

All trials share this process's streams, so a write is told apart by the `Background` that owns the
code which makes it. Any other write goes to the stream that it was meant for.
"""

import logging
import os
import subprocess
import sys
import tempfile
import threading
import traceback
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import IO, Any

from everyrun.processes.user_code.activity import is_users_file
from everyrun.processes.user_code.background import inherited
from everyrun.processes.user_code.patches import patch
from everyrun.processes.user_code.threads import JobThread
from everyrun.records import ToolError

MAX_LOG_BYTES = 64_000
"""Of more output than this, a trial keeps the start and the end."""

_HALF = MAX_LOG_BYTES // 2
_LONGEST_WORD = 1000
_FORMAT = logging.Formatter(logging.BASIC_FORMAT)
_OURS = str(Path(__file__).parents[2]) + os.sep

_current: "ContextVar[Log | None]" = ContextVar("log", default=None)
_routing_lock = threading.Lock()
_routing_uses = 0
_before_routing: tuple[Any, Any] = None, None


class _Output:
    """The start and the end of what one process wrote, and its whole size."""

    def __init__(self, title: str = "") -> None:
        self.title, self.size = title, 0
        self._head, self._tail = bytearray(), bytearray()

    def add(self, data: bytes) -> None:
        self.size += len(data)
        self._head += data[: _HALF - len(self._head)]
        self._tail += data[-_HALF:]
        del self._tail[:-_HALF]

    def read(self, file: IO[bytes]) -> None:
        self.size = os.fstat(file.fileno()).st_size
        self._head += os.pread(file.fileno(), min(self.size, _HALF), 0)
        self._tail += os.pread(file.fileno(), min(self.size, _HALF), max(self.size - _HALF, 0))

    def text(self, limit: int) -> str:
        """At most `limit` bytes of it, under its title."""
        if self.size <= limit:
            kept = self._head + self._tail[len(self._head) + len(self._tail) - self.size :]
        else:
            # Cut between words, since part of a key would not be recognised and masked.
            head = _whole_words(self._head[: limit // 2])
            tail = _whole_words(self._tail[::-1][: limit // 2])[::-1]
            note = f"…\n[{self.size - len(head) - len(tail):,} bytes left out]\n…"
            kept = head + note.encode() + tail
        text = kept.decode(errors="replace").rstrip("\n") + "\n"
        return f"--- {self.title} ---\n{text}" if self.title else text


def _whole_words(data: bytearray) -> bytearray:
    """Without the last word, or as much of it as could be a key."""
    return data[: max(data.rfind(b" ") + 1, data.rfind(b"\n") + 1, len(data) - _LONGEST_WORD)]


class Log:
    """One trial's output: that of its code in this process, then that of each child process."""

    def __init__(self) -> None:
        self._own = _Output()
        self._outputs = [self._own]
        self._lock = threading.RLock()
        self._files = ExitStack()
        self._file_for_programs: IO[bytes] | None = None
        self._warned_of: set[tuple[str, str, int]] = set()
        self._process: int | None = os.getpid()

    @property
    def is_open(self) -> bool:
        """False after the trial, and in a fork, whose copy of the log nobody would read."""
        return self._process == os.getpid()

    @property
    def size(self) -> int:
        """The bytes written to it in this process."""
        return self._own.size

    @contextmanager
    def capturing(self) -> Iterator[None]:
        """Keep the output of the users' code and the processes that are started inside."""
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)
            with self._lock:
                self._process = None
                self._files.close()

    def write(self, data: str | bytes) -> None:
        with self._lock:
            self._own.add(_as_bytes(data))

    @contextmanager
    def following(self, file: IO[bytes], title: str) -> Iterator[None]:
        """On leaving, keep what a child process has written to the file."""
        self._outputs.append(output := _Output(title))
        try:
            yield
        finally:
            output.read(file)

    def file_for_programs(self) -> IO[bytes] | None:
        """Where the programs that users' code starts are to write. None after the trial."""
        with self._lock:
            if self.is_open and not self._file_for_programs:
                file = self._files.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
                self._files.enter_context(self.following(file, "subprocesses"))
                self._file_for_programs = file
            return self._file_for_programs if self.is_open else None

    def warn(self, warning: warnings.WarningMessage) -> None:
        """Keep a warning, once for each place."""
        text, file, line = key = str(warning.message), warning.filename, warning.lineno
        if key not in self._warned_of:
            self._warned_of.add(key)
            self.write(warnings.formatwarning(text, warning.category, file, line))

    def text(self) -> str:
        """All of it, within `MAX_LOG_BYTES`. A process that floods it leaves others their share."""
        outputs = [each for each in self._outputs if each.size]
        left, texts = MAX_LOG_BYTES, {}
        for done, output in enumerate(sorted(outputs, key=lambda each: each.size)):
            share = min(output.size, left // (len(outputs) - done))
            texts[output], left = output.text(share), left - share
        return "".join(texts[each] for each in outputs)


class ChildLog(Log):
    """The log in a trial's own process. It writes through to the file that everyrun is keeping."""

    is_open = True

    def write(self, data: str | bytes) -> None:
        self._own.size += os.write(2, _as_bytes(data))

    def file_for_programs(self) -> None:
        """They inherit that file."""


def _as_bytes(data: str | bytes) -> bytes:
    return data.encode(errors="backslashreplace") if isinstance(data, str) else bytes(data)


def keeping_output(file: IO[bytes], title: str) -> AbstractContextManager[None]:
    """Have the current trial, if any, keep what one of its own processes writes to the file."""
    return log.following(file, title) if (log := _current.get()) else nullcontext()


def log_exception(subject: str, error: BaseException, thread: JobThread) -> None:
    """Keep the traceback of a tool or service that ran on the thread. A ToolError is no fault."""
    if (log := thread.background.context.get(_current)) and not isinstance(error, ToolError):
        log.write(f"{subject} raised:\n{users_traceback(error)}")


def users_traceback(error: BaseException) -> str:
    """The traceback from the user's first frame on, without everyrun's. Its causes come after."""
    summary: traceback.TracebackException | None = traceback.TracebackException.from_exception(
        error
    )
    parts = []
    while summary:
        frames = [each for each in summary.stack if not _is_ours(each.filename)]
        first = next((i for i, each in enumerate(frames) if is_users_file(each.filename)), 0)
        summary.stack[:] = frames[first:]
        parts.append("".join(summary.format(chain=False)))
        summary = summary.__cause__ or (
            None if summary.__suppress_context__ else summary.__context__
        )
    return "\nIt followed this exception:\n\n".join(parts)


def _is_ours(file: str) -> bool:
    return file.startswith(_OURS) and not file.startswith(f"{_OURS}library")


def _callers_log() -> Log | None:
    """That of the trial whose code is running on this thread."""
    log = inherited(_current)
    return log if log and log.is_open else None


class _RoutedStream:
    """Stands in for a standard stream, or for its `buffer`."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def write(self, data: Any) -> Any:
        if (log := _callers_log()) is None:
            return self._stream.write(data)
        log.write(data)
        return len(data)

    def writelines(self, lines: Any) -> None:
        for line in lines:
            self.write(line)

    def flush(self) -> None:
        with suppress(ValueError):  # A logging handler may hold this after the stream has closed.
            self._stream.flush()

    def isatty(self) -> bool:
        return False  # Or libraries would fill the log with colours and progress bars.

    def close(self) -> None:
        """The stream is the caller's."""

    @property
    def buffer(self) -> "_RoutedStream":
        return _RoutedStream(self._stream.buffer)

    @property
    def rich_proxied_file(self) -> "_RoutedStream":
        """Or Rich would write past this, to the stream under the progress display."""
        return self

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


@contextmanager
def routing_output() -> Iterator[None]:
    """Replace `sys.stdout` and `sys.stderr`, and put them back after the last overlapping use.

    Use it around imports too, since a logging handler holds on to the stream that it finds then.
    """
    global _routing_uses, _before_routing
    with _routing_lock:
        if not _routing_uses:
            _before_routing = sys.stdout, sys.stderr
            sys.stdout, sys.stderr = (each and _RoutedStream(each) for each in _before_routing)
        _routing_uses += 1
    try:
        yield
    finally:
        with _routing_lock:
            _routing_uses -= 1
            if not _routing_uses:
                # `logging.warning` adds a handler if there is none, which disables `basicConfig`.
                for handler in logging.root.handlers[:]:
                    if vars(handler).get("stream") is sys.stderr and _is_implicit(handler):
                        logging.root.removeHandler(handler)
                sys.stdout, sys.stderr = _before_routing


def _is_implicit(handler: logging.Handler) -> bool:
    """Whether it is what `logging.warning` and its like set up, and not the user's own choice."""
    is_basic = getattr(handler.formatter, "_fmt", None) == logging.BASIC_FORMAT
    return is_basic and logging.root.level == logging.WARNING


def _keeping_records(call_handlers: Callable[..., None]) -> Callable[..., None]:
    """A record is kept as its handlers print it. If none does, it is kept in the basic format."""

    def wrapper(logger: logging.Logger, record: logging.LogRecord) -> None:
        size = log.size if (log := _callers_log()) else 0
        call_handlers(logger, record)
        if log and log.size == size:
            with suppress(Exception):  # As with any handler, a bad format is not raised.
                log.write(f"{_FORMAT.format(record)}\n")

    return wrapper


def _keeping_warnings(show: Callable[..., None]) -> Callable[..., None]:
    def wrapper(warning: warnings.WarningMessage) -> None:
        if (log := _callers_log()) is None:
            return show(warning)
        # Python shows a warning once a process. This has it forget that, for the other trials.
        warnings._filters_mutated()  # type: ignore[attr-defined]
        return log.warn(warning)

    return wrapper


def _keeping_programs_output(get_handles: Callable[..., Any]) -> Callable[..., Any]:
    """What a program would write to our standard streams goes to the log."""

    def wrapper(process: Any, stdin: Any, *outputs: Any) -> Any:
        ours = [each is None or isinstance(each, _RoutedStream) for each in outputs]
        if any(ours) and (log := _callers_log()):
            file = log.file_for_programs()
            outputs = tuple(file if own else each for own, each in zip(ours, outputs, strict=True))
        return get_handles(process, stdin, *outputs)

    return wrapper


patch(logging.Logger, "callHandlers", _keeping_records)
patch(warnings, "_showwarnmsg", _keeping_warnings)
patch(subprocess.Popen, "_get_handles", _keeping_programs_output)
