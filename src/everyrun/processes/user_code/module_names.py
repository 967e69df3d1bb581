"""Gives users' code the modules beside it, where several folders have a module of one name.

`sys.modules` holds one of them at a time. Each import of such a name first puts in those of the
folder that the importing code is in, so an import inside a function is right too.
"""

import builtins
import importlib
import os
import sys
import threading
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

from everyrun.processes.user_code.patches import patch

_folders: dict[str, set[str]] = defaultdict(set)
"""By top-level name, the folders that have it."""
_swapped_out: dict[tuple[str, str], dict[str, ModuleType]] = defaultdict(dict)
_current: dict[str, str] = {}
_lock = threading.RLock()
_bootstrap: Any = importlib._bootstrap  # `import_module` goes through it, however it was imported.


def search_first(folder: Path) -> None:
    """Make the folder's modules importable, ahead of any others."""
    with _lock:
        _put_first(str(folder))
        for name in _module_names(folder):
            _folders[name].add(str(folder))
            if len(_folders[name]) > 1:
                patch(builtins, "__import__", lambda original: partial(_by_statement, original))
                patch(_bootstrap, "_gcd_import", lambda original: partial(_by_name, original))
                _switch(name, str(folder))
        importlib.invalidate_caches()


def _module_names(folder: Path) -> Iterator[str]:
    with suppress(OSError):
        for path in folder.iterdir():
            if path.suffix == ".py" or (path.name.isidentifier() and os.path.isdir(path)):  # noqa: PTH112
                yield path.stem


def _by_statement(
    original: Any,
    name: str,
    globals: Any = None,
    locals: Any = None,
    fromlist: Any = (),
    level: int = 0,
) -> Any:
    package = (globals or {}).get("__package__") if level else name
    with _own_modules(package or "", globals or {}):
        return original(name, globals, locals, fromlist, level)


def _by_name(original: Any, name: str, package: str | None = None, level: int = 0) -> Any:
    with _own_modules((package if level else name) or "", {}):
        return original(name, package, level)


def _own_modules(name: str, importer: dict[str, Any]) -> Any:
    top = name.partition(".")[0]
    if len(_folders.get(top, ())) > 1:
        frame: FrameType | None = sys._getframe()
        while frame:
            if folder := _folder_of(str(importer.get("__file__")), top):
                return _switched(top, folder)
            importer, frame = frame.f_globals, frame.f_back
    return nullcontext()


@contextmanager
def _switched(top: str, folder: str) -> Iterator[None]:
    with _lock:
        _put_first(folder)
        _switch(top, folder)
        if top not in sys.modules:
            _load_namespace_package(top, folder)
        yield


def _load_namespace_package(top: str, folder: str) -> None:
    """Python would prefer another folder's module to this one's package with no `__init__.py`."""
    own, preferred = PathFinder.find_spec(top, [folder]), PathFinder.find_spec(top)
    has_rival = preferred and _folder_of(preferred.origin or "", top, inside=top)
    if own and not own.origin and has_rival and any(Path(folder, top).rglob("*.py")):
        sys.modules[top] = module_from_spec(own)


def _switch(top: str, folder: str) -> None:
    if _current.get(top) == folder:
        return
    _current[top] = folder
    if module := sys.modules.get(top):
        file = vars(module).get("__file__") or ""
        # A namespace package has no file, and its path follows sys.path: go by its modules'.
        members = {n: m for n, m in list(sys.modules.items()) if n.partition(".")[0] == top}
        files = [file or getattr(each, "__file__", None) or "" for each in members.values()]
        owner = next(filter(None, (_folder_of(each, top, inside=top) for each in files)), None)
        if owner == folder or (owner is None and (any(files) or not hasattr(module, "__path__"))):
            return
        for name in members:
            del sys.modules[name]
        if owner:
            _swapped_out[top, owner] = members
    sys.modules.update(_swapped_out.pop((top, folder), {}))


def _folder_of(file: str, top: str, inside: str = "") -> str | None:
    """The innermost of the folders with that module that holds the file."""
    if not inside and "site-packages" in file:
        return None
    folders = [
        folder for folder in tuple(_folders[top]) if file.startswith(folder + os.sep + inside)
    ]
    return max(folders, key=len, default=None)


def _put_first(folder: str) -> None:
    if sys.path[:1] != [folder]:
        sys.path[:] = [folder, *(each for each in sys.path if each != folder)]
