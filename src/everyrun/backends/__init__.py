"""Systems of record: a template, a private copy for each trial, and what changed in it."""

from everyrun.backends.base import Backend, Database
from everyrun.backends.disk_space import DiskSpace, stopping_when_full
from everyrun.backends.none import NoBackend, NoDatabase
from everyrun.backends.python import Hook, PythonBackend, System
from everyrun.backends.setup import Copy, CsvFile, SetupStep, SqlFile
from everyrun.backends.sqlite import SqliteBackend

__all__ = [
    "Backend",
    "Copy",
    "CsvFile",
    "Database",
    "DiskSpace",
    "Hook",
    "NoBackend",
    "NoDatabase",
    "PythonBackend",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "System",
    "stopping_when_full",
]
