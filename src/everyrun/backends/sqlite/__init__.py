"""The SQLite backend: a template file, a copy for each trial, and a diff of their pages."""

from everyrun.backends.sqlite.backend import SqliteBackend
from everyrun.backends.sqlite.layout import read_layouts

__all__ = ["SqliteBackend", "read_layouts"]
