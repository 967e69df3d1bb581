"""The settings that a new session starts with, which neither a copy nor a dump keeps."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Self

from psycopg import errors

from everyrun.backends.postgres.address import (
    Address,
    Connection,
    explain,
    identifier,
    literal,
)
from everyrun.records import InputError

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
class Settings:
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
