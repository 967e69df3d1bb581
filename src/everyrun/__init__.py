"""Run an AI agent many times on a real database, grade the rows, and report pass^k.

The names in `__all__`, here and in `everyrun.plugins`, are the public API. All else is internal.

PYTEST_DONT_REWRITE: pytest would otherwise warn when this is imported before its plugin.
"""

from importlib import import_module

TYPE_CHECKING = False
if TYPE_CHECKING:
    from everyrun.diagnosis import diagnose
    from everyrun.engine import Result, fork, load_run, replay, run
    from everyrun.records import (
        Conversation,
        EveryrunError,
        InfrastructureError,
        InputError,
        ToolError,
        Trial,
        tool,
    )
    from everyrun.suites import Suite, load_suite

__all__ = [
    "Conversation",
    "EveryrunError",
    "InfrastructureError",
    "InputError",
    "Result",
    "Suite",
    "ToolError",
    "Trial",
    "diagnose",
    "fork",
    "load_run",
    "load_suite",
    "replay",
    "run",
    "tool",
]

# Imported on first use: a tool file, an agent's own interpreter and `--help` need no engine.
_HOMES = {
    "Result": "engine",
    "Suite": "suites",
    "diagnose": "diagnosis",
    "fork": "engine",
    "load_run": "engine",
    "load_suite": "suites",
    "replay": "engine",
    "run": "engine",
}


def __getattr__(name: str) -> object:
    if name == "__version__":
        return import_module("everyrun.records").VERSION
    if name not in __all__:
        raise AttributeError(f"module 'everyrun' has no attribute '{name}'")
    return getattr(import_module(f"everyrun.{_HOMES.get(name, 'records')}"), name)


def __dir__() -> list[str]:
    return __all__
