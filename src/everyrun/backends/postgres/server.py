"""Creates and drops one run's databases, and sweeps those that a crashed run left.

A database is provably ours if our role owns it and its name ends its random token with the token's
own checksum. A comment would not do: a crash could come between the database and its comment.
A run is alive for as long as it holds an advisory lock on its token.
"""

import hashlib
import itertools
import json
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, field
from typing import Self

import psycopg
from psycopg import errors

from everyrun.backends.postgres.address import Address, Connection, explain, identifier, literal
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

# All that the role may set, but those that belong to one transaction or to the client.
_PINNED = """
    SELECT name, reset_val FROM pg_settings
    WHERE (context = 'user' OR context = 'superuser' AND current_setting('is_superuser')::bool)
    AND name !~ '^(transaction_(isolation|read_only|deferrable)|application_name|client_encoding)$'
    AND reset_val IS NOT NULL AND (name !~ '[.]' OR source <> 'default')
    UNION ALL SELECT 'role', 'none' WHERE current_setting('role') = 'none'
"""
# FROM CURRENT stores a value as it is, where SET could not spell an empty list.
_PIN = """
    DO $$ DECLARE name text; value text; was text; BEGIN
        FOR name, value IN SELECT * FROM json_each_text(current_setting('everyrun.pins')::json) LOOP
            was := current_setting(name);
            PERFORM set_config(name, value, true);
            EXECUTE format('ALTER ROLE SESSION_USER IN DATABASE {} SET %I FROM CURRENT', name);
            PERFORM set_config(name, was, true);
        END LOOP;
    END $$
"""
_LISTS = re.compile(r"search_path|temp_tablespaces|unix_socket_directories|\w+_libraries")
_ITEM = re.compile(r'"((?:[^"]|"")*)"|([^,\s]+)')


@dataclass(frozen=True, slots=True)
class SessionSettings:
    """The settings that a new session starts with, which neither a copy nor a dump keeps."""

    of_database: Mapping[str, str]
    of_role: Mapping[str, str] = field(default_factory=dict)
    """Set for the role in this one database, so that another trial's ALTER ROLE does not count."""

    @classmethod
    def read(cls, template: Address) -> Self:
        with template.connect() as db:
            return cls(database_settings(db), dict(db.execute(_PINNED).fetchall()))

    def write(self, db: Connection, database: str) -> None:
        statements = [
            f"ALTER DATABASE {database} {assignment(*s)}" for s in self.of_database.items()
        ]
        if self.of_role:
            pins = f"SET LOCAL everyrun.pins = {literal(json.dumps(dict(self.of_role)))}"
            statements += ["SET LOCAL ROLE NONE", pins, _PIN.format(database)]
        try:
            db.execute(";".join(statements))
        except errors.InsufficientPrivilege as error:
            raise InputError(
                f"a setting of the database cannot be copied: {explain(error)}. Have an "
                f"administrator run: GRANT SET ON PARAMETER ... TO {identifier(db.info.user)}"
            ) from None


def database_settings(db: Connection) -> dict[str, str]:
    """What ALTER DATABASE has set, such as a search path."""
    found = db.execute(
        "SELECT unnest(setconfig) FROM pg_db_role_setting JOIN pg_database AS d "
        "ON d.oid = setdatabase WHERE datname = current_database() AND setrole = 0"
    )
    return dict(setting.split("=", 1) for (setting,) in found)


def assignment(name: str, value: str) -> str:
    """The SET clause that stores this value. In one literal, a list would be a single item."""
    items = _ITEM.findall(value) if _LISTS.fullmatch(name) else []
    values = [quoted.replace('""', '"') or plain for quoted, plain in items] or [value]
    return f"SET {identifier(name)} = {', '.join(map(literal, values))}"


def database_name(token: str, number: int) -> str:
    checksum = hashlib.sha256(f"everyrun {token}".encode()).hexdigest()[:8]
    return f"everyrun_{token}_{checksum}_{number}"


def _token_of(name: str) -> str | None:
    match = _NAME.fullmatch(name)
    return match[1] if match and name == database_name(match[1], int(match[2])) else None


class PostgresServer:
    """One run's use of a server. It drops only databases whose names prove that it made them."""

    def __init__(self, address: Address) -> None:
        self._token = secrets.token_hex(8)[:15]
        self.prefix = database_name(self._token, 0).removesuffix("0")
        """How the names of this run's databases begin."""
        self._numbers = itertools.count()
        self._control = address.reach()
        self.address = address.as_resolved_by(self._control)
        self.idle_copy: Address | None = None
        """One of our own databases, from which others are made and dropped once there is one."""
        try:
            self._verify()
            self._lock()
            self._sweep()
        except BaseException:
            self._control.close()
            raise

    @property
    def control(self) -> Connection:
        """The connection that holds the lock. It is free for short queries."""
        if self._control.closed:
            self._control = self.address.open()
            self._lock()
        return self._control

    def free_connections(self) -> int:
        return int(self.control.execute(_FREE_CONNECTIONS).fetchall()[0][0])

    def create(
        self,
        template: Address | None = None,
        settings: SessionSettings | None = None,
        name: str | None = None,
    ) -> Address:
        """A new database. `name` is that of one of ours that has been dropped, to use it again."""
        name = name or database_name(self._token, next(self._numbers))
        source = f" TEMPLATE {template.parts['dbname']}" if template else ""
        with self._connection() as db:
            db.execute(f"CREATE DATABASE {name}{source}")
            if settings:
                settings.write(db, name)
        return (self.idle_copy or self.address).at(name)

    def seal(self, template: Address) -> None:
        """End and forbid connections to the template, which would block copying it."""
        name = template.parts["dbname"]
        self.control.execute(f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
        self.control.execute(_END_SESSIONS, (name,))

    def keep(self, database: Address) -> Address:
        """End its sessions, and copy it under a name that no run will drop."""
        settings, name = SessionSettings.read(database), f"everyrun_{self._token}_kept"
        self.seal(database)
        return self.create(database, SessionSettings(settings.of_database), name)

    def drop(self, database: Address) -> None:
        with self._connection() as db:
            self._drop(db, database.parts["dbname"])

    def close(self) -> None:
        """Drop all that this run made. Whatever cannot go now goes with the next run's sweep."""
        with suppress(psycopg.Error):
            self._control.execute("")  # Finds out whether it has been cut off.
        with suppress(psycopg.Error):
            for name in _owned(self.control):
                if _token_of(name) == self._token:
                    with suppress(psycopg.Error):
                        self._drop(self._control, name)
        self._control.close()

    def _connection(self) -> AbstractContextManager[Connection]:
        return self.idle_copy.open() if self.idle_copy else nullcontext(self.control)

    def _drop(self, db: Connection, name: str) -> None:
        if _token_of(name) != self._token:
            raise ValueError(f"This run did not create the database {name}.")
        force = "WITH (FORCE)"
        for attempt in range(1, _DROP_ATTEMPTS + 1):
            try:
                self._roll_back_prepared(db, name)
                db.execute(f"DROP DATABASE IF EXISTS {name} {force}")
                return
            except errors.WrongObjectType:
                db.execute(f"ALTER DATABASE {name} IS_TEMPLATE false")
            except (errors.ObjectInUse, errors.InsufficientPrivilege) as error:
                if attempt == _DROP_ATTEMPTS:
                    raise
                # A pool has just reconnected, or autovacuum is there. We may not end that, but a
                # plain DROP makes it leave.
                force = "WITH (FORCE)" if isinstance(error, errors.ObjectInUse) else ""
                time.sleep(0.2)

    def _roll_back_prepared(self, db: Connection, name: str) -> None:
        """Roll back a database's prepared transactions, which would block dropping it."""
        query = "SELECT gid FROM pg_prepared_xacts WHERE database = $1"
        if prepared := db.execute(query, (name,)).fetchall():
            db.execute(f"ALTER DATABASE {identifier(name)} ALLOW_CONNECTIONS true")
            with self.address.at(name).open() as inside:
                for (id_,) in prepared:
                    inside.execute(f"ROLLBACK PREPARED {literal(id_)}")

    def _lock(self) -> None:
        self._control.execute("SET synchronous_commit = off")
        self._control.execute("SELECT pg_advisory_lock($1)", (int(self._token, 16),))

    def _verify(self) -> None:
        ((role, may_create, standby),) = self._control.execute(
            "SELECT rolname, rolcreatedb OR rolsuper, pg_is_in_recovery() FROM pg_roles "
            "WHERE rolname = current_user"
        )
        if self._control.info.server_version < 130000:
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
        """Drop the databases of runs that are no longer alive."""
        # Listed first: a run locks before it creates, so a live one's lock is then sure to show.
        ours = {name: token for name in _owned(self._control) if (token := _token_of(name))}
        locks = self._control.execute(
            "SELECT classid::int8, objid::int8 FROM pg_locks WHERE locktype = 'advisory'"
        )
        alive = {f"{high << 32 | low:015x}" for high, low in locks}
        in_use = self._control.execute(
            "SELECT datname FROM pg_stat_activity WHERE usesysid IS NOT NULL"
        )
        alive |= {ours[name] for (name,) in in_use if name in ours}
        for name, token in ours.items():
            if token not in alive:
                with suppress(psycopg.Error):
                    self._roll_back_prepared(self._control, name)
                    self._control.execute(f"DROP DATABASE IF EXISTS {name}")


def _owned(db: Connection) -> list[str]:
    """Our role's databases, newest first.

    The order matters: on a full disk, pages that a copy has yet to write block other drops.
    """
    found = db.execute(
        "SELECT datname FROM pg_database WHERE pg_get_userbyid(datdba) = current_user "
        "ORDER BY oid DESC"
    )
    return [name for (name,) in found]
