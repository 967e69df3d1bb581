"""Loads and runs users' Python: on a thread, on an event loop, or in a process of its own.

The standard library only, since this package also runs inside users' own interpreters. The one
exception is Pydantic, for `python_tools`, which is therefore not exported here.
"""

from everyrun.processes.background import GRACE_SECONDS, Background, untracked
from everyrun.processes.channel import Channel, PickleChannel
from everyrun.processes.children import (
    Child,
    child_process,
    connected_child,
    guard_group,
    kill_group,
    run_child,
    tail,
)
from everyrun.processes.commands import Command
from everyrun.processes.driver import drive, verify_agent
from everyrun.processes.env_files import find_env_files, masking_env_files, read_env_file
from everyrun.processes.module_state import StateWatch, reachable
from everyrun.processes.outages import read_seconds
from everyrun.processes.patches import patched
from everyrun.processes.placeholders import as_headers, expand, exported, header_text, placeholders
from everyrun.processes.protocol import ChannelClosed, RpcError, parent_socket
from everyrun.processes.relay import RelayedConversation
from everyrun.processes.run_sync import run_sync
from everyrun.processes.threads import Worker
from everyrun.processes.trial_main import LEFT_RUNNING, child_command
from everyrun.processes.unusable import FIX, PROBLEM, NeedsIsolation
from everyrun.processes.user_code import load_module, load_object, refuse_while_loading
from everyrun.processes.variables import Variables, postgres_parts, sqlite_file

__all__ = [
    "FIX",
    "GRACE_SECONDS",
    "LEFT_RUNNING",
    "PROBLEM",
    "Background",
    "Channel",
    "ChannelClosed",
    "Child",
    "Command",
    "NeedsIsolation",
    "PickleChannel",
    "RelayedConversation",
    "RpcError",
    "StateWatch",
    "Variables",
    "Worker",
    "as_headers",
    "child_command",
    "child_process",
    "connected_child",
    "drive",
    "expand",
    "exported",
    "find_env_files",
    "guard_group",
    "header_text",
    "kill_group",
    "load_module",
    "load_object",
    "masking_env_files",
    "parent_socket",
    "patched",
    "placeholders",
    "postgres_parts",
    "reachable",
    "read_env_file",
    "read_seconds",
    "refuse_while_loading",
    "run_child",
    "run_sync",
    "sqlite_file",
    "tail",
    "untracked",
    "verify_agent",
]
