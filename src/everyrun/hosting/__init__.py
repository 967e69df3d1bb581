"""Loads and runs users' Python: on a thread, on an event loop, or in a process of its own.

The standard library only, since this package also runs inside users' own interpreters. The one
exception is Pydantic, for `python_tools`, which is therefore not exported here.
"""

from everyrun.hosting.background import GRACE_SECONDS, Background, untracked
from everyrun.hosting.child import LEFT_RUNNING, child_command
from everyrun.hosting.code import load_module, load_object, refuse_while_loading
from everyrun.hosting.door import run_sync
from everyrun.hosting.driver import drive, verify_agent
from everyrun.hosting.env_files import find_env_files, masking_env_files, read_env_file
from everyrun.hosting.module_state import StateWatch, reachable
from everyrun.hosting.outages import read_seconds
from everyrun.hosting.patches import patched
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
    "GRACE_SECONDS",
    "LEFT_RUNNING",
    "Background",
    "Child",
    "RelayedConversation",
    "StateWatch",
    "Worker",
    "child_command",
    "child_process",
    "drive",
    "find_env_files",
    "guard_group",
    "kill_group",
    "load_module",
    "load_object",
    "masking_env_files",
    "patched",
    "reachable",
    "read_env_file",
    "read_seconds",
    "refuse_while_loading",
    "run_child",
    "run_sync",
    "tail",
    "untracked",
    "verify_agent",
]
