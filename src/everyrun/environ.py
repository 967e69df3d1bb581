"""This process's variables as the user gave them, and overrides of them during a run."""

import os
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar

UNUSABLE = "everyrun_needs_isolate"
"""In every address that stands in for the user's own database."""

_lock = threading.RLock()
_layers: dict[object, Mapping[str, str | None]] = {}
_originals: dict[str, str | None] = {}
_restores = True
_given: dict[object, Mapping[str, str]] = {}
_given_to_task: ContextVar[Mapping[str, str]] = ContextVar("given")


def original_environment() -> dict[str, str]:
    """For `${NAME}` and for everyrun's own programs and workers. Never for users' code."""
    with _lock:
        merged = {**os.environ, **_originals, **given_variables()}
    return {
        name: text for name, text in merged.items() if text is not None and UNUSABLE not in text
    }


def snapshot() -> object:
    """A value that differs whenever `original_environment()` may, and is far cheaper to make."""
    with _lock:
        # `os.environ` decodes every name and value that is read, and `_data` has them undecoded.
        return dict(getattr(os.environ, "_data", os.environ)), dict(_originals)


@contextmanager
def overriding(values: Mapping[str, str | None]) -> Iterator[None]:
    """Set these variables, and unset those that are None. Uses may overlap in any order."""
    key = object()
    with _lock:
        _layers[key] = values
        _apply()
    try:
        yield
    finally:
        with _lock:
            del _layers[key]
            if _restores:
                _apply()


@contextmanager
def giving(values: Mapping[str, str]) -> Iterator[None]:
    """Set a run's `--env` in this process, and count it as part of the original environment."""
    key = object()
    _given[key] = values
    try:
        with overriding(values):
            yield
    finally:
        del _given[key]


@contextmanager
def giving_to_task(values: Mapping[str, str]) -> Iterator[None]:
    """For one of a matrix's runs: its `--env` is the original in this asyncio task and its own."""
    token = _given_to_task.set(values)
    try:
        yield
    finally:
        _given_to_task.reset(token)


def given_variables() -> dict[str, str]:
    """The `--env` of the run that is being loaded or played."""
    layers = *_given.values(), _given_to_task.get({})
    return {name: text for layer in layers for name, text in layer.items()}


def keep_overrides() -> None:
    """For a process with no caller, where users' threads and exit hooks outlast the run."""
    global _restores
    _restores = False


def _apply() -> None:
    wanted = {name: text for layer in _layers.values() for name, text in layer.items()}
    for name in wanted:
        _originals.setdefault(name, os.environ.get(name))
    wanted |= {name: _originals.pop(name) for name in _originals.keys() - wanted.keys()}
    for name, text in wanted.items():
        if text is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = text
