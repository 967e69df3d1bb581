"""A private copy of the backend for each trial, the tools that act on it, and what they changed.

`mcp_servers`, `postgres` and `sqlite` are subpackages with exports of their own.
"""

from everyrun.sandbox.already_connected import refuse_if_connected
from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.commands import Command
from everyrun.sandbox.environment import Environment
from everyrun.sandbox.mcp_endpoint import require_mcp, serving_mcp
from everyrun.sandbox.no_backend import NoBackend, NoDatabase
from everyrun.sandbox.open_files import trials_that_fit
from everyrun.sandbox.placeholders import as_headers, expand, placeholders
from everyrun.sandbox.python_backend import Hook, PythonBackend, System
from everyrun.sandbox.results import ToolResult, Twist
from everyrun.sandbox.room import stopping_when_full
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.scratch import scratch_folder
from everyrun.sandbox.services import Service
from everyrun.sandbox.setup import Copy, CsvFile, SetupStep, SqlFile
from everyrun.sandbox.sqlite import SqliteBackend
from everyrun.sandbox.tool_server import ToolServer
from everyrun.sandbox.trial_process import Isolation, Request, TrialProcess
from everyrun.sandbox.twists import FAULTS, Fault, Plant, WriteCounter
from everyrun.sandbox.unusable import NeedsIsolation
from everyrun.sandbox.urls import is_http, is_listening
from everyrun.sandbox.variables import Variables

__all__ = [
    "FAULTS",
    "Backend",
    "Command",
    "Copy",
    "CsvFile",
    "Database",
    "Environment",
    "Fault",
    "Hook",
    "Isolation",
    "NeedsIsolation",
    "NoBackend",
    "NoDatabase",
    "Plant",
    "PythonBackend",
    "Request",
    "Sandbox",
    "Service",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "System",
    "ToolResult",
    "ToolServer",
    "TrialProcess",
    "Twist",
    "Variables",
    "WriteCounter",
    "as_headers",
    "expand",
    "is_http",
    "is_listening",
    "placeholders",
    "refuse_if_connected",
    "require_mcp",
    "scratch_folder",
    "serving_mcp",
    "stopping_when_full",
    "trials_that_fit",
]
