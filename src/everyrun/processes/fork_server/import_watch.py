"""Watches an application's import, to tell whether a fork of it is as good as a new import.

It is if the import left nothing that forks would share or lose, and depended on nothing but its
files and the variables that it read.
"""

import functools
import gc
import io
import os
import pkgutil
import random
import re
import signal
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import datetime
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from everyrun.processes.fork_server.imports import open_files, reporting_variables
from everyrun.processes.user_code.activity import is_users_file

_OURS = str(Path(__file__).parents[2])
_WATCHERS = str(Path(__file__).parent)
_IN_MEMORY = re.compile(r"^$|^(file:)?:memory:|[?&]mode=memory")
_STARTS_A_PROCESS = {"subprocess.Popen", "os.system", "os.fork", "os.posix_spawn", "os.forkpty"}
_CHANGES_A_FILE = {"os.remove", "os.rename", "os.truncate", "os.rmdir", "shutil.rmtree"}
_ASK_THE_SYSTEM = {"platform", "ctypes.util", "uuid"}
"""Modules that run a program only to learn about the machine."""
_SCAN_THE_ENVIRONMENT = {"urllib.request", "subprocess"}
"""Modules that read every variable, and keep only proxies or nothing."""
_POSTGRES_CONNECTS = (
    ("psycopg:Connection", "__init__"),
    ("psycopg:AsyncConnection", "__init__"),
    ("psycopg2", "_connect"),
)
"""Every connection of these drivers calls one, by whichever name the driver was imported."""
_UNWATCHED_DRIVERS = (
    *("apsw", "duckdb", "libsql", "adbc_driver_manager", "connectorx"),
    *("pyodbc", "MySQLdb", "psqlpy"),
)
"""They connect from native code, where no audit event shows it."""
_NUMPY_UNUSED = 623
"""The position of NumPy's global generator before its first draw."""


class ImportWatch:
    """What the imports inside `watching` did, and what each fork of them must do."""

    def __init__(self, database: str | None, is_postgres: bool) -> None:
        """`database` is the path of the trial's copy, if it is a file or a folder."""
        self.problem: str | None = None
        """Why forking is unsafe, as words that follow "it"."""
        self.has_finalizers = False
        """Whether the user's classes have `__del__`, which only a full exit runs."""
        self._database, self._is_postgres = database, is_postgres
        self._active = False
        self._read: set[str] = set()
        self._scanned: set[str] = set()
        """Variables that a library read along with all the others."""
        self._unread: set[str] = set()
        """Those that a library has listed, and has not read since."""
        self._written: set[str] = set()
        self._unseeded: dict[random.Random, tuple[Any, bool]] = {}
        """Generators that seeded themselves: their first state, and whether the user made them."""
        self._seeded_state: Any = None
        self._files: list[io.IOBase] = []
        self._unseeded[_global_generator()] = random.getstate(), True
        sys.addaudithook(self._audit)

    @contextmanager
    def watching(self) -> Iterator[None]:
        """Around imports. It may be used again, for more of them."""
        tempfile.gettempdir()  # It writes a file to try the folder.
        files, modules = open_files(), set(sys.modules)
        with ExitStack() as stack:
            self._watch_calls(stack)
            stack.enter_context(reporting_variables(self._on_variable))
            self._active = True
            try:
                yield
            finally:
                self._active = False
        own = [m for n, m in list(sys.modules.items()) if n not in modules and _is_users_module(m)]
        self._inspect_sources(own)
        self.problem = self.problem or next(self._leftovers(own, open_files() - files), None)
        self._seeded_state = random.getstate()
        self._files += _buffered_files()

    @property
    def variables(self) -> list[str]:
        """The variables whose values the imports may have kept, or have changed."""
        return sorted(self._read)

    def reseed(self) -> None:
        """In a fork, leave each random generator as a new import would have."""
        random.setstate(self._seeded_state)  # Forking has reseeded it, even after `seed(1)`.
        for generator in self._unseeded:
            generator.seed()
        if _numpy_position() is not None:
            sys.modules["numpy.random"].seed()

    def flush_files(self) -> None:
        """In a fork that exits without tearing down its modules, which would close them."""
        for file in (*self._files, *_buffered_files()):
            with suppress(Exception):
                file.flush()

    def _refuse(self, problem: str) -> None:
        if self._active and not self.problem:
            frame = next((f for f in _stack() if _is_users(f.f_code.co_filename)), None)
            where = f" ({Path(frame.f_code.co_filename).name}:{frame.f_lineno})" if frame else ""
            self.problem = problem + where

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if not self._active:
            return
        if event == "open" and not isinstance(arguments[0], int):
            self._on_open(os.fsdecode(arguments[0]), arguments[2])
        elif event == "sqlite3.connect" and not _IN_MEMORY.search(os.fsdecode(arguments[0])):
            self._refuse("connects to a database")
        elif event in ("socket.connect", "socket.sendto"):
            self._refuse("opens a connection")
        elif event in _STARTS_A_PROCESS and not _ASK_THE_SYSTEM & set(_modules_calling()):
            self._refuse("starts a process")
        elif event == "tempfile.mkdtemp":
            self._written.add(os.fsdecode(arguments[0]))
        elif event in _CHANGES_A_FILE and _called_by_user():
            self._refuse("changes a file")
        elif event in ("os.putenv", "os.unsetenv"):
            self._read.add(os.fsdecode(arguments[0]))

    def _on_open(self, path: str, flags: int) -> None:
        if self._database and path.startswith(self._database):
            self._refuse("opens the database")
        is_written = flags & (os.O_WRONLY | os.O_RDWR) and not flags & os.O_APPEND
        if is_written and "__pycache__" not in path and not path.startswith("/dev/"):
            self._written.add(path)

    def _watch_calls(self, stack: ExitStack) -> None:
        """Watch the functions that raise no audit event."""

        def watch(holder: Any, name: str, problem: str, anyone: bool = False) -> None:
            def notice() -> None:
                if self._active and (anyone or _called_by_user()):
                    is_for_a_name = "tempfile" in _modules_calling()
                    self._refuse("makes a temporary file" if is_for_a_name else problem)

            noticed: Any = _Noticed(getattr(holder, name), notice)
            if isinstance(holder, type):
                noticed = functools.partialmethod(noticed)
            stack.enter_context(_replaced(holder, name, noticed))

        for name in ("time", "time_ns", "monotonic", "monotonic_ns", "perf_counter"):
            watch(time, name, "reads the clock")
        watch(os, "getpid", "reads its process id")
        watch(os, "urandom", "draws a random value")
        watch(random, "_urandom", "draws a random value")
        for holder, name in _POSTGRES_CONNECTS if self._is_postgres else ():
            with suppress(ImportError):
                watch(pkgutil.resolve_name(holder), name, "connects to a database", anyone=True)

        seed = random.Random.seed

        def noting_seed(generator: random.Random, a: Any = None, version: int = 2) -> None:
            seed(generator, a, version)
            if self._active and a is None:
                self._unseeded[generator] = generator.getstate(), _called_by_user()
            elif self._active:
                self._unseeded.pop(generator, None)

        stack.enter_context(_replaced(random.Random, "seed", noting_seed))
        stack.enter_context(_replaced(random, "seed", _global_generator().seed))

    def _on_variable(self, name: str | None) -> None:
        if name is None:
            if _is_library_reading():
                self._unread = set(map(os.fsdecode, vars(os.environ)["_data"]))
            return
        in_bulk = name in self._unread and _is_library_reading()
        self._unread.discard(name)
        if not (in_bulk and _reader_of_variables() in _SCAN_THE_ENVIRONMENT):
            (self._scanned if in_bulk else self._read).add(name)

    def _inspect_sources(self, own: list[ModuleType]) -> None:
        """A library knows none of everyrun's variables, unless the user's code names them."""
        text = ""
        for module in own:
            with suppress(OSError):
                text += Path(module.__file__ or "").read_text(errors="replace").upper()
        self.has_finalizers |= "DEF __DEL__" in text
        has_prefix = re.search(r"[\"']EVERYRUN_?[\"']", text)
        self._read |= {
            name
            for name in self._scanned
            if has_prefix or name in text or not name.startswith("EVERYRUN_")
        }

    def _leftovers(self, own: list[ModuleType], opened: set[str]) -> Iterator[str]:
        """What is wrong with the process now that the imports have ended."""
        if threading.active_count() > 1 or _has_native_threads():
            yield "starts a thread"
        if any(map(_is_shared_by_forks, opened)):
            yield "keeps a file, a connection or an event loop open"
        if " rw-s " in Path("/proc/self/maps").read_text(errors="replace"):
            yield "makes shared memory"
        if signal.getitimer(signal.ITIMER_REAL)[0]:
            yield "sets an alarm"
        yield from (f"writes {path}" for path in sorted(self._written) if os.path.lexists(path))
        yield from (f"loads {name}" for name in _UNWATCHED_DRIVERS if name in sys.modules)
        drew = (mine and each.getstate() != was for each, (was, mine) in self._unseeded.items())
        if any(drew) or _numpy_position() not in (None, _NUMPY_UNUSED):
            yield "draws a random value"
        for module in own:  # `datetime.now` cannot be watched, but its microseconds give it away.
            for name, value in vars(module).items():
                if type(value) is datetime and value.microsecond % 999_999:
                    yield f"reads the clock ({name} in {Path(module.__file__ or '').name})"


class _Noticed:
    """A function that reports its calls. Like a built-in one, it does not bind as a method."""

    def __init__(self, function: Callable[..., Any], notice: Callable[[], None]) -> None:
        functools.update_wrapper(self, function)
        self._function, self._notice = function, notice

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        self._notice()
        return self._function(*args, **kwargs)

    def __reduce__(self) -> Any:
        return functools.partial, (self._function,)


@contextmanager
def _replaced(holder: Any, name: str, replacement: Any) -> Iterator[None]:
    """What the application puts there in the meantime stays."""
    original = getattr(holder, name)
    setattr(holder, name, replacement)
    try:
        yield
    finally:
        if getattr(holder, name) is replacement:
            setattr(holder, name, original)


def _stack() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _modules_calling() -> Iterator[str]:
    """Innermost first, as far as the module that is being imported."""
    for frame in _stack():
        yield frame.f_globals.get("__name__", "")
        if frame.f_code.co_name == "<module>":
            return


def _reader_of_variables() -> str:
    """The module that is using `os.environ`."""
    mapping = {"os", "collections.abc", __name__, open_files.__module__}
    return next((each for each in _modules_calling() if each not in mapping), "")


def _is_library_reading() -> bool:
    return _reader_of_variables() in _SCAN_THE_ENVIRONMENT or not _called_by_user()


def _called_by_user() -> bool:
    """Whether the user's own code made this call, directly or through the standard library."""
    for frame in _stack():
        file = frame.f_code.co_filename
        if _is_users(file):
            return True
        is_importing = frame.f_code.co_name == "<module>" or "importlib._bootstrap" in file
        is_library = not file.startswith(_WATCHERS) and (
            "-packages" in file or file.startswith(_OURS)
        )
        if is_importing or is_library:
            break
        if frame.f_globals.get("__name__") == "logging":  # It stamps each record.
            break
    return False


def _is_users(file: str) -> bool:
    return is_users_file(file) and not file.startswith("<")


def _is_users_module(module: Any) -> bool:
    file = vars(module).get("__file__") if type(module) is ModuleType else None
    return isinstance(file, str) and _is_users(file)


def _global_generator() -> random.Random:
    generator: random.Random = vars(random)["_inst"]
    return generator


def _numpy_position() -> int | None:
    """Of NumPy's global generator, unless it was given a seed or is not imported."""
    numpy_random = sys.modules.get("numpy.random")
    if numpy_random is None or numpy_random.mtrand._rand._bit_generator._seed_seq is None:
        return None
    return int(numpy_random.get_state(legacy=False)["state"].get("pos", 0))


def _has_native_threads() -> bool:
    """Libraries that are safe to fork, such as OpenBLAS, end their threads at the first fork."""

    def count() -> int:
        return len(list(Path("/proc/self/task").iterdir()))

    if count() > 1:
        if (pid := os.fork()) == 0:
            os._exit(0)
        os.waitpid(pid, 0)
    return count() > 1


def _is_shared_by_forks(number: str) -> bool:
    """Forks share a descriptor's position. That does no harm in a log or a device."""
    import fcntl

    target = Path("/proc/self/fd", number).readlink()
    is_harmless = (
        target.parent == Path("/dev") or fcntl.fcntl(int(number), fcntl.F_GETFL) & os.O_APPEND
    )
    return not is_harmless


def _buffered_files() -> list[io.IOBase]:
    """Those made since the last `gc.freeze`."""
    return [
        each for each in gc.get_objects() if type(each) in (io.TextIOWrapper, io.BufferedWriter)
    ]
