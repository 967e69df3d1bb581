"""Tells a full disk on the server from an agent that only says so, or that filled it."""

import re
from dataclasses import dataclass
from typing import Self

from psycopg import errors

from everyrun.backends.postgres.address import Connection

_LEAST_GROWTH_TO_BLAME = 64 * 2**20

# As psycopg, asyncpg, SQLAlchemy, node-postgres and pgx name it.
_DISK_FULL = re.compile(r"\bDiskFull(Error)?[:)']|code: '53100'|\(SQLSTATE 53100\)")
_ANOTHER_ERROR = re.compile(
    r"(psycopg2?\.errors|asyncpg\.exceptions)\.(?!DiskFull|InFailed)|(code: '|SQLSTATE )(?!53100)\d"
)
_RAISED_IN = re.compile(r"PL/pgSQL function ([^\s(]+).* at RAISE")
_RAISERS = """
    SELECT oid::regproc::text FROM pg_proc WHERE oid >= 16384 AND prosrc ~* '53100|disk_full'
"""
# A temporary table is written to disk at once, and this one takes a few hundred kilobytes.
_PROBE = """
    CREATE TEMP TABLE _everyrun_probe AS SELECT repeat('x', 1900) FROM generate_series(1, 130)
"""


@dataclass(frozen=True, slots=True)
class Disk:
    template_bytes: int
    raisers: frozenset[str]
    """The suite's own functions that report a full disk. Any other RAISE is the agent's."""

    @classmethod
    def read(cls, template: Connection, size: int) -> Self:
        return cls(size, frozenset(name for (name,) in template.execute(_RAISERS)))

    def is_full(self, db: Connection, crash: str | None) -> bool:
        """At a trial's end. An agent need not say why its write failed, so the server is tried."""
        if crash and _DISK_FULL.search(crash) and not _ANOTHER_ERROR.search(crash):
            return self.explains(db, crash)
        try:
            with db.transaction(force_rollback=True):
                db.execute(_PROBE)
        except errors.DiskFull:
            return self.explains(db, "")
        return False

    def explains(self, db: Connection, error: str) -> bool:
        """Whether an error that names a full disk is real, and none of this trial's making."""
        if not self.raisers.issuperset(_RAISED_IN.findall(error)):
            return False
        if "pgsql_tmp" in error:  # Its own query took the room, unless there is still none.
            return self.is_full(db, None)
        ((size,),) = db.execute("SELECT pg_database_size(current_database())")
        return bool(size - self.template_bytes < max(self.template_bytes, _LEAST_GROWTH_TO_BLAME))
