"""Notices state that users' functions keep between calls, which trials would share.

It walks the values that they can reach: globals, closures, and what those hold.
"""

import dis
import functools
import itertools
import logging
import operator
import os
import sys
import sysconfig
from collections import deque
from collections.abc import Callable, Iterable, Iterator, MutableMapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, GeneratorType, MethodType, ModuleType, SimpleNamespace
from typing import Any
from weakref import WeakKeyDictionary

_INSTALLED = (str(Path(__file__).parents[2]), sysconfig.get_path("stdlib"))
_PLAIN = (str, bytes, int, float, type(None))
_MUTABLE = (dict, list, set, deque, bytearray)
_ITERATORS: tuple[type, ...] = (
    itertools.count,
    GeneratorType,
    type(iter(range(0))),
    type(iter([])),
)
_CACHE = type(functools.cache(int))
_MAX_ITEMS = 200
_MAX_VALUES = 20_000
_MAX_LIBRARY_DEPTH = 6

_stateful: WeakKeyDictionary[Callable[..., Any], str] = WeakKeyDictionary()
"""Tools that were seen to keep state. In a later run, a cache that is full would not change."""


class StateWatch:
    """Notices when the functions change anything that outlasts a call."""

    def __init__(self, functions: Iterable[Callable[..., Any]]) -> None:
        self._functions = list(functions)
        found = dict(reachable(self._functions))
        self.is_needed = any(map(_can_change, found.values()))
        self._start = {name: (value, _snapshot(value)) for name, value in found.items()}

    def changed(self) -> str | None:
        """The name of something that is no longer as it was."""
        if not self.is_needed:
            return None
        for function in self._functions:
            with suppress(KeyError, TypeError):
                return _stateful[function]
        for name, value in reachable(self._functions):
            if name in self._start and self._start[name][1] != _snapshot(value):
                with suppress(TypeError):
                    _stateful[self._functions[0]] = name
                return name
        return None


def reachable(roots: Iterable[Any], *, foreign: bool = False) -> Iterator[tuple[str, Any]]:
    """Each value with a name for it. With `foreign`, also inside the objects of libraries.

    No property or `repr` is run, since either could query a database.
    """
    pending = deque((getattr(root, "__name__", "it"), root, 0) for root in roots)
    seen: dict[int, Any] = {}
    while pending and len(seen) < _MAX_VALUES:
        name, value, steps = pending.popleft()
        yield name, value
        if id(value) in seen or issubclass(type(value), _PLAIN):
            continue
        seen[id(value)] = value
        is_user_data = _holds_user_data(type(value))
        parts = list(_parts(name, value))
        if is_user_data or (foreign and steps < _MAX_LIBRARY_DEPTH and _is_instance(value)):
            parts += [(f"{name}.{key}", part) for key, part in _attributes(value).items()]
            steps = 0 if is_user_data else steps + 1
        pending += [(key, part, 0 if _is_users(part) else steps) for key, part in parts]


def _parts(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The values that a function, container or class leads to, each with a name."""
    kind = type(value)
    if kind is FunctionType and _is_users(value):
        yield from _used_by(value)
    if kind in (FunctionType, _CACHE) and "__wrapped__" in vars(value):
        yield f"{name}()", value.__wrapped__
    elif kind in (MethodType, staticmethod, classmethod):
        yield f"{name}()", value.__func__
        yield f"{name}.self", getattr(value, "__self__", None)
    elif kind is property or kind is functools.partial:
        yield f"{name}()", value.fget if kind is property else (value.func, value.args)
    elif issubclass(kind, dict):
        yield from _items(name, dict.values(value))
    elif issubclass(kind, list | tuple | set | deque):
        yield from _items(name, value)
    elif issubclass(kind, type) and _is_users(value):
        private = "__" if kind is type else "_"  # A library's metaclass has caches of its own.
        for key, part in list(vars(value).items()):
            if not key.startswith(private) or type(part) is FunctionType:
                yield f"{value.__name__}.{key}", part
        yield from ((base.__name__, base) for base in value.__bases__)
    if _is_users(kind):
        yield kind.__name__, kind


def _items(name: str, items: Iterable[Any]) -> list[tuple[str, Any]]:
    return [(f"{name}[{n}]", item) for n, item in enumerate(list(items)[:_MAX_ITEMS])]


def _used_by(function: Any) -> Iterator[tuple[str, Any]]:
    """The globals, closure variables, defaults and attributes that a function uses."""
    names, imports, _ = _read_code(function.__code__)
    own, folder = function.__name__, Path(function.__code__.co_filename).parent
    namespaces = [function.__globals__]
    for module in imports:
        top = module.partition(".")[0]
        # Imported now, or what it holds before the first call would never be seen.
        if top in sys.modules or (folder / f"{top}.py").exists() or (folder / top).is_dir():
            with suppress(Exception, SystemExit):
                imported = __import__(module, function.__globals__, fromlist=["__name__"])
                namespaces += [
                    vars(each) for each in (imported, sys.modules[top]) if _is_users(each)
                ]
    for namespace in namespaces:
        file = Path(namespace.get("__file__") or "").name
        for name in filter(namespace.__contains__, names):
            if type(value := namespace[name]) is not ModuleType:
                yield f"{file}:{name}", value
            elif _is_users(value) and not any(vars(value) is each for each in namespaces):
                namespaces.append(vars(value))
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            yield f"{own}.{name}", cell.cell_contents
    defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
    yield from _items(f"the defaults of {own}", defaults)
    yield from ((f"{own}.{key}", part) for key, part in list(vars(function).items()))


@functools.lru_cache(4096)
def _read_code(code: CodeType) -> tuple[list[str], list[str], bool]:
    """The names that it uses, the modules that it imports, and whether it assigns to any."""
    steps, bodies = [], [code]
    for body in bodies:
        steps += list(dis.get_instructions(body))
        bodies += [each for each in body.co_consts if isinstance(each, CodeType)]
    names = sorted({name for body in bodies for name in body.co_names})
    imports = [step.argval for step in steps if step.opname == "IMPORT_NAME" and step.argval]
    assigns = any(step.opname in ("STORE_GLOBAL", "STORE_DEREF", "STORE_ATTR") for step in steps)
    return names, imports, assigns


def _is_users(value: Any) -> bool:
    """Whether a function, class or module is from the user's own files."""
    if type(value) is FunctionType:
        file = value.__code__.co_filename
    else:
        module = sys.modules.get(value.__module__) if issubclass(type(value), type) else value
        if type(module) is not ModuleType:
            return False
        file = vars(module).get("__file__") or next(iter(vars(module).get("__path__", ())), "")
    installed = file.startswith((*_INSTALLED, "<frozen")) or "site-packages" in file
    return bool(file) and not installed


def _holds_user_data(kind: type) -> bool:
    """Whether its objects' attributes are the user's data, as those of a library's cache are."""
    is_cache = issubclass(kind, MutableMapping) and kind not in (dict, type(os.environ))
    return is_cache or kind is SimpleNamespace or _is_users(kind)


def _is_instance(value: Any) -> bool:
    return not issubclass(type(value), ModuleType | type | FunctionType | logging.Logger)


def _attributes(value: Any) -> dict[str, Any]:
    found = {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for name in getattr(type(value), "__slots__", ()):
        with suppress(AttributeError):
            found[name] = object.__getattribute__(value, name)
    return found


def _can_change(value: Any) -> bool:
    if type(value) is FunctionType:
        return _is_users(value) and _read_code(value.__code__)[2]
    return issubclass(type(value), (*_MUTABLE, *_ITERATORS, _CACHE)) or _holds_user_data(
        type(value)
    )


def _snapshot(value: Any) -> Any:
    """Something that compares unequal once the value has changed, without looking inside it."""
    kind = type(value)
    if kind is _CACHE:
        return value.cache_info().currsize
    if kind is GeneratorType and value.gi_frame:
        return value.gi_frame.f_lasti, list(map(id, value.gi_frame.f_locals.values()))
    if kind in _ITERATORS or kind is float:
        return repr(value), operator.length_hint(value)
    if issubclass(kind, _PLAIN):
        return value
    if issubclass(kind, _MUTABLE):
        items = [*dict.keys(value), *dict.values(value)] if issubclass(kind, dict) else list(value)
        return list(map(id, items))
    return id(value), len(_attributes(value)) if _holds_user_data(kind) else 0
