"""Loads users' Python: `path/to/file.py:name` or `module:name`."""

import hashlib
import importlib
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from types import ModuleType
from typing import Any

from everyrun.processes.user_code.background import importing
from everyrun.processes.user_code.logs import routing_output
from everyrun.processes.user_code.module_names import search_first
from everyrun.records import InputError, describe, did_you_mean

_loaded: dict[Path, tuple[bytes, ModuleType]] = {}
_is_loading = ContextVar("is_loading", default=False)


def load_module(path: Path, where: str | None = None) -> ModuleType:
    """Run a file as a module, once for each version of its content.

    It can import the files beside it, and gets its own, even if another suite has the same names.
    """
    path = path.resolve()
    if not path.is_file():
        siblings = [entry.name for entry in path.parent.glob("*.py")]
        raise InputError(f"there is no file {path}.{did_you_mean(path.name, siblings)}", where)
    source = path.read_bytes()
    if path in _loaded and _loaded[path][0] == source:
        return _loaded[path][1]

    search_first(path.parent)
    name = f"everyrun_user_{path.stem}_{hashlib.sha256(bytes(path)).hexdigest()[:8]}"
    module = sys.modules[name] = ModuleType(name)
    module.__file__ = str(path)
    try:
        # Compiled here because cached bytecode misses an edit made within the same second.
        with _loading():
            exec(compile(source, path, "exec", dont_inherit=True), vars(module))
    except (Exception, SystemExit) as error:
        raise _failed_import(error, path) from None
    _loaded[path] = source, module
    return module


def load_object(reference: str, folder: Path, where: str | None = None) -> Any:
    """What `file.py:name` or `module:name` refers to, from `folder`. Raises InputError."""
    source, _, name = reference.rpartition(":")
    if not source or not name.isidentifier():
        raise InputError(f'"{reference}" must be file.py:name or module:name.', where)
    if source.endswith(".py"):
        module = load_module(folder / source, where)
    else:
        search_first(folder.resolve())
        try:
            with _loading():
                module = importlib.import_module(source)
        except (Exception, SystemExit) as error:
            raise InputError(f'cannot import "{source}": {describe(error)}', where) from None
    if not hasattr(module, name):
        public = [key for key, value in vars(module).items() if callable(value) and key[0] != "_"]
        raise InputError(f'{source} has no "{name}".{did_you_mean(name, public)}', where)
    return getattr(module, name)


def refuse_while_loading() -> None:
    """Raises if users' code is being imported: a script with no main guard would run for ever."""
    if _is_loading.get():
        raise RuntimeError('put everyrun.run under `if __name__ == "__main__":`')


@contextmanager
def _loading() -> Iterator[None]:
    token = _is_loading.set(True)
    try:
        with importing(), routing_output():
            yield
    finally:
        _is_loading.reset(token)


def _failed_import(error: BaseException, path: Path) -> InputError:
    if isinstance(error, SyntaxError):
        return InputError(f"SyntaxError: {error.msg}", f"{error.filename}:{error.lineno}")
    frames = traceback.extract_tb(error.__traceback__)
    line = next((frame.lineno for frame in reversed(frames) if frame.filename == str(path)), 1)
    hint = f" Install it for {sys.executable}." if isinstance(error, ModuleNotFoundError) else ""
    return InputError(f"loading this file raised {describe(error)}.{hint}", f"{path}:{line}")
