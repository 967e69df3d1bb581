"""Wrappers around the standard library, which are in place only while users' code may run."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.RLock()
_wanted: dict[tuple[Any, str], Callable[[Any], Any]] = {}
_in_place: dict[tuple[Any, str], tuple[Any, Any]] = {}
_uses = 0


def patch(holder: Any, name: str, wrap: Callable[[Any], Any]) -> None:
    """Inside `patched`, the attribute is `wrap` of what it was."""
    with _lock:
        _wanted[holder, name] = wrap
        if _uses and (holder, name) not in _in_place:
            original = getattr(holder, name)
            setattr(holder, name, wrapper := wrap(original))
            _in_place[holder, name] = original, wrapper


@contextmanager
def patched() -> Iterator[None]:
    """Uses may overlap. A wrapper that other code has wrapped in turn stays, for that to work."""
    global _uses
    with _lock:
        _uses += 1
        for (holder, name), wrap in _wanted.items():
            patch(holder, name, wrap)
    try:
        yield
    finally:
        with _lock:
            _uses -= 1
            for (holder, name), (original, wrapper) in list(_in_place.items()):
                if not _uses and getattr(holder, name) is wrapper:
                    setattr(holder, name, original)
                    del _in_place[holder, name]
