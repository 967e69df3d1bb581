"""Loads and runs users' Python: on a thread, on an event loop, or in a process of its own.

The standard library only, since this package also runs inside users' own interpreters.
"""

from everyrun.hosting.child import child_command
from everyrun.hosting.code import load_module, load_object, refuse_while_loading
from everyrun.hosting.door import run_sync
from everyrun.hosting.driver import drive, verify_agent
from everyrun.hosting.outages import read_seconds
from everyrun.hosting.processes import (
    Child,
    child_process,
    guard_group,
    kill_group,
    run_child,
    tail,
)
from everyrun.hosting.relay import RelayedConversation
from everyrun.hosting.worker import Worker

__all__ = [
    "Child",
    "RelayedConversation",
    "Worker",
    "child_command",
    "child_process",
    "drive",
    "guard_group",
    "kill_group",
    "load_module",
    "load_object",
    "read_seconds",
    "refuse_while_loading",
    "run_child",
    "run_sync",
    "tail",
    "verify_agent",
]
