"""Systems of record: a template, a private copy for each trial, and what changed in it."""

from everyrun.backends.base import Backend, Database, NoBackend, NoDatabase
from everyrun.backends.disk_space import DiskSpace, stopping_when_full
from everyrun.backends.python import BackendFunctions, PythonBackend, UserFunction
from everyrun.backends.setup import CopiedDatabase, CsvFile, SetupStep, SqlFile
from everyrun.backends.sqlite import SqliteBackend

__all__ = [
    "Backend",
    "BackendFunctions",
    "CopiedDatabase",
    "CsvFile",
    "Database",
    "DiskSpace",
    "NoBackend",
    "NoDatabase",
    "PythonBackend",
    "SetupStep",
    "SqlFile",
    "SqliteBackend",
    "UserFunction",
    "stopping_when_full",
]
