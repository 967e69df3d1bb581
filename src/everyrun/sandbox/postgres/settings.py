"""The settings that a new session starts with, which neither a copy nor a dump keeps."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from psycopg import errors

from everyrun.records import InputError
from everyrun.sandbox.postgres.address import (
    FORMATS,
    Address,
    Connection,
    explain,
    identifier,
    literal,
)

# Those that change what a statement reads, writes or returns, and that any role may set.
_PINNED = (
    *FORMATS,
    "default_transaction_isolation",
    "default_transaction_read_only",
    "idle_in_transaction_session_timeout",
    "lock_timeout",
    "row_security",
    "search_path",
    "standard_conforming_strings",
    "statement_timeout",
)
_LISTS = re.compile(r"search_path|temp_tablespaces|unix_socket_directories|\w+_libraries")
_ITEM = re.compile(r'"((?:[^"]|"")*)"|([^,\s]+)')


@dataclass(frozen=True, slots=True)
class Settings:
    of_database: Mapping[str, str]
    of_role: Mapping[str, str] = field(default_factory=dict)
    """Set for the role in this one database, so that another trial's ALTER ROLE does not count."""

    @classmethod
    def read(cls, template: Address) -> Self:
        with template.connect() as db:
            pinned = db.execute(
                "SELECT name, current_setting(name) FROM unnest(%s::text[]) AS name",
                (list(_PINNED),),
            )
            return cls(database_settings(db), dict(pinned.fetchall()))

    def write(self, db: Connection, database: str) -> None:
        statements = [
            *(f"ALTER DATABASE {database} {assignment(*s)}" for s in self.of_database.items()),
            "SET LOCAL ROLE NONE",
            *(
                f"ALTER ROLE SESSION_USER IN DATABASE {database} {assignment(*setting)}"
                for setting in self.of_role.items()
            ),
        ]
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
