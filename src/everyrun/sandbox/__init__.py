"""A private copy of the backend for each trial, the tools that act on it, and what they changed."""

from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.commands import Command
from everyrun.sandbox.environment import Environment
from everyrun.sandbox.no_backend import NoBackend
from everyrun.sandbox.python_tools import PythonTool, load_tools
from everyrun.sandbox.sandbox import Sandbox, ToolResult
from everyrun.sandbox.setup import CsvFile, SetupStep, SqlFile
from everyrun.sandbox.sqlite import SqliteBackend

__all__ = [
    "Backend",
    "Command",
    "CsvFile",
    "Database",
    "Environment",
    "NoBackend",
    "PythonTool",
    "Sandbox",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "ToolResult",
    "load_tools",
]
