"""Creates and drops one run's databases, and sweeps those that a crashed run left.

A database is provably ours if our role owns it and its name ends its random token with the token's
own checksum. A comment would not do: a crash could come between the database and its comment.
A run is alive for as long as it holds an advisory lock on its token.
"""

import hashlib
import itertools
import re
import secrets
import time
from contextlib import AbstractContextManager, nullcontext, suppress

import psycopg

from everyrun.backends.postgres.address import Address, Connection, identifier, literal
from everyrun.backends.postgres.settings import Settings
from everyrun.records import InputError

_NAME = re.compile(r"everyrun_([0-9a-f]{15})_[0-9a-f]{8}_(\d+)")
_DROP_ATTEMPTS = 3

# Autovacuum has no user, and gives way by itself.
_END_SESSIONS = """
    SELECT CASE WHEN usename = session_user THEN pg_terminate_backend(pid) END
    FROM pg_stat_activity WHERE datname = $1 AND usesysid IS NOT NULL
"""

_FREE_CONNECTIONS = """
    SELECT least(
        current_setting('max_connections')::int
            - current_setting('superuser_reserved_connections')::int
            - coalesce(current_setting('reserved_connections', true)::int, 0)
            - (SELECT count(*) FROM pg_stat_activity WHERE datid IS NOT NULL),
        (SELECT rolconnlimit - (SELECT count(*) FROM pg_stat_activity WHERE usesysid = me.oid)
         FROM pg_roles AS me WHERE rolname = session_user AND rolconnlimit >= 0 AND NOT rolsuper))
"""


def database_name(token: str, number: int) -> str:
    checksum = hashlib.sha256(f"everyrun {token}".encode()).hexdigest()[:8]
    return f"everyrun_{token}_{checksum}_{number}"


def _token_of(name: str) -> str | None:
    match = _NAME.fullmatch(name)
    return match[1] if match and name == database_name(match[1], int(match[2])) else None


class Server:
    def __init__(self, address: Address) -> None:
        self._token = secrets.token_hex(8)[:15]
        self.prefix = database_name(self._token, 0).removesuffix("0")
        """How the names of this run's databases begin."""
        self._numbers = itertools.count()
        self._keeper = address.reach()
        self.address = address.as_reached_by(self._keeper)
        self.workplace: Address | None = None
        """One of our own databases, from which others are made and dropped once there is one."""
        try:
            self._verify()
            self._lock()
            self._sweep()
        except BaseException:
            self._keeper.close()
            raise

    @property
    def keeper(self) -> Connection:
        """The connection that holds the lock. It is free for short queries."""
        if self._keeper.closed:
            self._keeper = self.address.open()
            self._lock()
        return self._keeper

    def free_connections(self) -> int:
        return int(self.keeper.execute(_FREE_CONNECTIONS).fetchall()[0][0])

    def create(self, template: Address | None = None, settings: Settings | None = None) -> Address:
        name = database_name(self._token, next(self._numbers))
        source = f" TEMPLATE {template.parts['dbname']}" if template else ""
        with self._connection() as db:
            db.execute(f"CREATE DATABASE {name}{source}")
            if settings:
                settings.write(db, name)
        return (self.workplace or self.address).at(name)

    def seal(self, template: Address) -> None:
        """A database cannot be copied while anything is connected to it."""
        name = template.parts["dbname"]
        self.keeper.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        self.keeper.execute(_END_SESSIONS, (name,))

    def drop(self, database: Address) -> None:
        with self._connection() as db:
            self._drop(db, database.parts["dbname"])

    def close(self) -> None:
        """Drop all that this run made. Whatever cannot go now goes with the next run's sweep."""
        with suppress(psycopg.Error):
            self._keeper.execute("")  # Finds out whether it has been cut off.
        with suppress(psycopg.Error):
            for name in _owned(self.keeper):
                if _token_of(name) == self._token:
                    with suppress(psycopg.Error):
                        self._drop(self._keeper, name)
        self._keeper.close()

    def _connection(self) -> AbstractContextManager[Connection]:
        return self.workplace.open() if self.workplace else nullcontext(self.keeper)

    def _drop(self, db: Connection, name: str) -> None:
        if _token_of(name) != self._token:
            raise ValueError(f"This run did not create the database {name}.")
        for attempt in range(1, _DROP_ATTEMPTS + 1):
            try:
                self.roll_back_prepared(db, name)
                db.execute(f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")
                return
            except psycopg.errors.WrongObjectType:
                db.execute(f"ALTER DATABASE {name} IS_TEMPLATE false")
            except (psycopg.errors.ObjectInUse, psycopg.errors.InsufficientPrivilege):
                # A pool has just reconnected, or autovacuum is there, which we may not end.
                if attempt == _DROP_ATTEMPTS:
                    raise
                time.sleep(0.2)

    def roll_back_prepared(self, db: Connection, name: str) -> None:
        """They outlive their sessions, and a database that holds one cannot be dropped."""
        if prepared := _prepared(db, name):
            db.execute(f"ALTER DATABASE {identifier(name)} ALLOW_CONNECTIONS true")
            with self.address.at(name).open() as inside:
                for id_ in prepared:
                    inside.execute(f"ROLLBACK PREPARED {literal(id_)}")

    def _lock(self) -> None:
        self._keeper.execute("SET synchronous_commit = off")
        self._keeper.execute("SELECT pg_advisory_lock($1)", (int(self._token, 16),))

    def _verify(self) -> None:
        ((role, may_create, standby),) = self._keeper.execute(
            "SELECT rolname, rolcreatedb OR rolsuper, pg_is_in_recovery() FROM pg_roles "
            "WHERE rolname = current_user"
        )
        if self._keeper.info.server_version < 130000:
            raise InputError("PostgreSQL 13 or later is needed.", self.address.where)
        if standby:
            raise InputError(
                "this server is a read-only standby. Name another.", self.address.where
            )
        if not may_create:
            raise InputError(
                f'the role "{role}" may not create databases, and each trial needs one. Have an '
                f"administrator run: ALTER ROLE {identifier(role)} CREATEDB",
                self.address.where,
            )

    def _sweep(self) -> None:
        # Listed first: a run locks before it creates, so a live one's lock is then sure to show.
        ours = {name: token for name in _owned(self._keeper) if (token := _token_of(name))}
        locks = self._keeper.execute(
            "SELECT classid::int8, objid::int8 FROM pg_locks WHERE locktype = 'advisory'"
        )
        alive = {f"{high << 32 | low:015x}" for high, low in locks}
        in_use = self._keeper.execute(
            "SELECT datname FROM pg_stat_activity WHERE usesysid IS NOT NULL"
        )
        alive |= {ours[name] for (name,) in in_use if name in ours}
        for name, token in ours.items():
            if token not in alive:
                with suppress(psycopg.Error):
                    self.roll_back_prepared(self._keeper, name)
                    self._keeper.execute(f"DROP DATABASE IF EXISTS {name}")


def _prepared(db: Connection, database: str) -> list[str]:
    found = db.execute("SELECT gid FROM pg_prepared_xacts WHERE database = $1", (database,))
    return [id_ for (id_,) in found]


def _owned(db: Connection) -> list[str]:
    """The newest first: on a full disk, pages that a copy has yet to write block any other drop."""
    found = db.execute(
        "SELECT datname FROM pg_database WHERE pg_get_userbyid(datdba) = current_user "
        "ORDER BY oid DESC"
    )
    return [name for (name,) in found]
