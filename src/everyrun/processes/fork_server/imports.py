"""Decides what the fork server imports, so that nothing of one trial can reach another.

Each trial notes in a shared journal the libraries that it had to import, and the fork server
imports them before its next fork. The program's own code is not among them. A library that, as it
is imported, looks for a trial's variables or arguments, starts a thread or keeps a file open is
excluded, and the fork server starts again without it. The journal has a JSON list a line:

    ["import", module]   ["set", variable]   ["tls", arguments]   ["avoid", package]
"""

from __future__ import annotations

import importlib
import json
import os
import site
import sys
import sysconfig
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.machinery import PathFinder
from pathlib import Path
from types import FrameType
from typing import Any, NoReturn

_LIBRARIES = tuple(
    os.path.join(folder, "")  # noqa: PTH118
    for folder in (
        sysconfig.get_path("stdlib"),
        *site.getsitepackages(),
        site.getusersitepackages(),
    )
)
_TLS_VARIABLES = {"SSL_CERT_FILE", "SSL_CERT_DIR", "SSLKEYLOGFILE"}


class _Arguments(list[str]):
    """Unlike a plain list, it can have its class swapped for one that reports reads."""


class SharedImports:
    """The imports that the fork server does once for every trial."""

    def __init__(self, settings: dict[str, Any], restart: Callable[[str], NoReturn]) -> None:
        self._restart = restart
        self._own: list[str] | None = settings["own_packages"]
        """None stands for every package that is not an installed library."""
        self._variables = set(settings["trial_variables"])
        self._args_vary: bool = settings["args_vary"]
        self._journal = os.open(settings["journal"], os.O_RDWR | os.O_APPEND | os.O_CREAT)
        self._read_to = 0
        self._seen: set[str] = set()
        entries = map(json.loads, self._unread())
        self._avoided = {name for kind, name in entries if kind == "avoid"}
        self._preload = settings["preload"] and "__main__" not in self._avoided
        self._importing: str | None = None
        self._recording = False
        self._contexts: dict[str, Any] = {}
        self._wrap_tls()
        sys.argv = _Arguments(sys.argv)
        sys.meta_path.insert(0, self)

    def preload(self, run_first_half: Callable[[], None]) -> None:
        """Share the program's own imports too, if its settings ask for that and it is safe."""
        if self._preload:
            with self._watching("__main__"):
                run_first_half()

    def is_behind(self) -> bool:
        return os.fstat(self._journal).st_size > self._read_to

    def avoid(self, modules: Iterable[str]) -> None:
        """Have the next fork server leave these modules' packages to the trials."""
        for module in modules:
            self._note("avoid", _package(module))

    def catch_up(self) -> None:
        """Do here, once, what trials have noted that they each had to do."""
        for line in self._unread():
            self._read_to += len(line) + 1
            if line in self._seen:
                continue
            self._seen.add(line)
            kind, subject = json.loads(line)
            if kind == "set":
                self._variables.add(subject)
            elif kind == "tls":
                with suppress(Exception):
                    self._contexts[json.dumps(subject)] = self._new_context(**subject)
            elif kind == "import" and subject not in sys.modules and self._allows(subject):
                # An import that fails here fails in each trial too, where the program sees it.
                with self._watching(subject), suppress(Exception, SystemExit):
                    importlib.import_module(subject)

    def start_recording(self) -> None:
        """In a trial. A variable that it sets, maybe from its arguments, is the trial's too."""
        self._recording = True
        putenv = os.putenv

        def noting(name: Any, value: Any) -> None:
            self._note("set", os.fsdecode(name))
            putenv(name, value)

        os.putenv = noting

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> None:
        """First on `sys.meta_path`, where it sees every import and finds nothing."""
        if sys._getframe(2).f_code.co_name != "_find_and_load_unlocked":
            return  # Only asked whether it is installed.
        if self._recording and (self._preload or _is_library(_package(name))):
            self._note("import", name)
        elif self._importing and not self._allows(name):
            self._exclude(f"imports {_package(name)}")

    def _allows(self, module: str) -> bool:
        package = _package(module)
        if self._own is None:
            is_own = not _is_library(package) and PathFinder.find_spec(package) is not None
        else:
            is_own = package in self._own
        return package not in self._avoided and (self._preload or not is_own)

    @contextmanager
    def _watching(self, module: str) -> Iterator[None]:
        files = open_files()
        self._importing = module
        if self._preload:
            yield
        else:
            with reporting_variables(self._on_variable), _reporting_arguments(self._on_argument):
                yield
        if threading.active_count() > 1:
            self._exclude("starts a thread")
        if open_files() - files:
            self._exclude("keeps a file or a connection open")
        self._importing = None

    def _on_variable(self, name: str | None) -> None:
        """`name` is None when the whole environment is read."""
        if name is not None and name not in self._variables and not name.startswith("EVERYRUN_"):
            return
        # FastMCP reads it all, and keeps only the variables that bear its own name.
        if next(_packages_importing(), None) != "fastmcp":
            self._exclude(f"reads {name or 'the whole environment'}")
        if any(each.upper().startswith("FASTMCP_") for each in self._variables):
            self._exclude("reads its settings")

    def _on_argument(self) -> None:
        if self._args_vary:
            self._exclude("reads the command's arguments")

    def _exclude(self, reason: str) -> NoReturn:
        packages = [*_packages_importing(), _package(self._importing or "")]
        self.avoid(packages)
        name = "the server" if packages[0] == "__main__" else packages[0]
        self._restart(f"{name} {reason} as it is imported")

    def _wrap_tls(self) -> None:
        """Each new HTTP client reads the system's certificates, which costs more than a fork."""
        try:
            import ssl
        except ImportError:
            return
        self._new_context = ssl.create_default_context

        def create_default_context(*args: Any, **options: Any) -> Any:
            plain = all(type(value) is str or value is None for value in options.values())
            if args or not plain or not self._recording or _TLS_VARIABLES & self._variables:
                return self._new_context(*args, **options)
            self._note("tls", options)
            # Its user may alter it, so only a program with `preload` gets the same one twice.
            take = self._contexts.get if self._preload else self._contexts.pop
            return take(json.dumps(options), None) or self._new_context(**options)

        ssl.create_default_context = create_default_context

    def _note(self, kind: str, subject: Any) -> None:
        if (line := json.dumps([kind, subject])) not in self._seen:
            self._seen.add(line)
            with suppress(OSError):
                os.write(self._journal, f"{line}\n".encode())

    def _unread(self) -> list[str]:
        size = os.fstat(self._journal).st_size - self._read_to
        return os.pread(self._journal, size, self._read_to).decode().split("\n")[:-1]


@contextmanager
def reporting_variables(on_variable: Callable[[str | None], None]) -> Iterator[None]:
    """Report each variable that is read, or None when they are listed.

    The callback runs before the read, so a module never acts on a value that is missing.
    """
    environ: Any = type(os.environ)

    class Environ(environ):  # type: ignore[misc]
        def __getitem__(self, name: str) -> Any:
            on_variable(os.fsdecode(name))
            return super().__getitem__(name)

        def __iter__(self) -> Any:
            on_variable(None)
            return super().__iter__()

    os.environ.__class__ = os.environb.__class__ = Environ
    try:
        yield
    finally:
        os.environ.__class__ = os.environb.__class__ = environ


@contextmanager
def _reporting_arguments(on_argument: Callable[[], None]) -> Iterator[None]:
    arguments = sys.argv
    argv = type(arguments)

    class Argv(argv):  # type: ignore[misc, valid-type]
        def __getitem__(self, index: Any) -> Any:
            if index != 0:
                on_argument()
            return super().__getitem__(index)

    def reporting(method: str) -> Callable[..., Any]:
        def read(self: Any, *args: Any) -> Any:
            on_argument()
            return getattr(list, method)(self, *args)

        return read

    for method in ("__iter__", "__len__", "__contains__", "copy", "index", "pop"):
        setattr(Argv, method, reporting(method))
    arguments.__class__ = Argv
    try:
        yield
    finally:
        arguments.__class__ = argv


def _package(module: str) -> str:
    return module.partition(".")[0]


def _packages_importing() -> Iterator[str]:
    """Those whose import is under way, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_back:  # The outermost frame is the fork server's own.
        if frame.f_code.co_name == "<module>":
            yield _package(frame.f_globals.get("__name__", ""))
        frame = frame.f_back


@cache
def _is_library(package: str) -> bool:
    spec = PathFinder.find_spec(package)
    places = spec and (spec.submodule_search_locations or [spec.origin or ""])
    return bool(places) and all(place.startswith(_LIBRARIES) for place in places or ())


def open_files() -> set[str]:
    """The numbers of this process's file descriptors."""
    return {link.name for link in list(Path("/proc/self/fd").iterdir()) if link.is_symlink()}
