"""The PostgreSQL backend: a template database, a copy for each trial, and a log of rows written.

Importing this package needs psycopg, which is the `postgres` extra.
"""

from everyrun.backends.postgres.address import Address
from everyrun.backends.postgres.backend import PostgresBackend
from everyrun.backends.postgres.dumps import dump
from everyrun.backends.postgres.layout import read_layouts

__all__ = ["Address", "PostgresBackend", "dump", "read_layouts"]
