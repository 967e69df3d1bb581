"""A private copy of the backend for each trial, the tools that act on it, and what they changed.

`mcp_servers`, `postgres` and `sqlite` are subpackages with exports of their own.
"""

from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.commands import Command, as_headers, exported, placeholders
from everyrun.sandbox.environment import Environment
from everyrun.sandbox.mcp_endpoint import require_mcp, serving_mcp
from everyrun.sandbox.no_backend import NoBackend, NoDatabase
from everyrun.sandbox.open_files import trials_that_fit
from everyrun.sandbox.python_backend import Hook, PythonBackend, System
from everyrun.sandbox.python_tools import PythonTool, load_tools
from everyrun.sandbox.results import ToolResult, Twist
from everyrun.sandbox.room import stopping_when_full
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.scratch import scratch_folder
from everyrun.sandbox.services import Service
from everyrun.sandbox.setup import Copy, CsvFile, SetupStep, SqlFile
from everyrun.sandbox.sqlite import SqliteBackend
from everyrun.sandbox.tool_server import ToolServer
from everyrun.sandbox.twists import FAULTS, Fault, Plant, WriteCounter
from everyrun.sandbox.urls import is_http, is_listening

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
    "NoBackend",
    "NoDatabase",
    "Plant",
    "PythonBackend",
    "PythonTool",
    "Sandbox",
    "Service",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "System",
    "ToolResult",
    "ToolServer",
    "Twist",
    "WriteCounter",
    "as_headers",
    "exported",
    "is_http",
    "is_listening",
    "load_tools",
    "placeholders",
    "require_mcp",
    "scratch_folder",
    "serving_mcp",
    "stopping_when_full",
    "trials_that_fit",
]
