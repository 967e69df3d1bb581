"""A private copy of the backend for each trial, the tools that act on it, and what they changed."""

from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.commands import Command, exported
from everyrun.sandbox.environment import Environment
from everyrun.sandbox.mcp_endpoint import require_mcp, serving_mcp
from everyrun.sandbox.no_backend import NoBackend
from everyrun.sandbox.open_files import trials_that_fit
from everyrun.sandbox.python_tools import PythonTool, load_tools
from everyrun.sandbox.results import ToolResult, Twist
from everyrun.sandbox.sandbox import Sandbox
from everyrun.sandbox.services import Service
from everyrun.sandbox.setup import CsvFile, SetupStep, SqlFile
from everyrun.sandbox.sqlite import SqliteBackend
from everyrun.sandbox.tool_server import ToolConnection, ToolServer
from everyrun.sandbox.twists import FAULTS, Fault, Plant, WriteCounter

__all__ = [
    "FAULTS",
    "Backend",
    "Command",
    "CsvFile",
    "Database",
    "Environment",
    "Fault",
    "NoBackend",
    "Plant",
    "PythonTool",
    "Sandbox",
    "Service",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "ToolConnection",
    "ToolResult",
    "ToolServer",
    "Twist",
    "WriteCounter",
    "exported",
    "load_tools",
    "require_mcp",
    "serving_mcp",
    "trials_that_fit",
]
