"""Writes a new suite's files, and never over one that exists."""

import json
import os
import re
from dataclasses import dataclass
from pathlib import Path
from string import Template

from everyrun.authoring.database import (
    DatabaseInfo,
    inspect_database,
    is_bookkeeping,
    suggest_ignored,
)
from everyrun.files import write_file
from everyrun.records import InputError
from everyrun.suites.schemas import shipped_schemas

_HERE = Path(__file__).parent
_SERVERS = {
    "sqlite": "  type: sqlite",
    "postgres": (
        "  type: postgres\n"
        "  # A server for tests, and a role with CREATEDB. Each trial gets a new database there.\n"
        "  url: ${POSTGRES_URL}"
    ),
}


@dataclass(frozen=True, slots=True)
class StarterSuite:
    """What `write_starter` wrote."""

    files: list[str]
    backend: str
    suggested: list[str]
    """The entries of `ignore` that were guessed from the user's schema."""


def write_starter(folder: Path, from_db: str | None = None, *, rows: bool = False) -> StarterSuite:
    """Write a suite that passes `check`. Raises InputError, and writes nothing, if one is there."""
    if rows and from_db is None:
        raise InputError("there is no database to copy rows from. Add --from-db.", "--rows")
    found = None if from_db is None else inspect_database(from_db, rows)
    files = _from_database(found, rows) if found else _blank()
    if taken := [name for name in (*files, "suite.yml") if os.path.lexists(folder / name)]:
        raise InputError(
            f"it already has {', '.join(taken)}. Nothing was written: name a new folder.",
            str(folder),
        )
    schemas = {f".schemas/{path.name}": path.read_bytes() for path in shipped_schemas()}
    for name, content in (schemas | files).items():
        write_file(folder / name, [content])
    if found is None:
        return StarterSuite(list(files), "sqlite", [])
    return StarterSuite(list(files), found.type, [each.pattern for each in suggest_ignored(found)])


def _blank() -> dict[str, bytes]:
    paths = sorted((_HERE / "blank").glob("*.*"))
    return {path.name: path.read_bytes() for path in paths}


def _from_database(found: DatabaseInfo, rows: bool) -> dict[str, bytes]:
    script = "dump.sql" if rows else "schema.sql"
    table = min(found.schema, key=is_bookkeeping)
    ignore = (f"\n    - {_yaml(s.pattern)}  # {s.reason}" for s in suggest_ignored(found))
    values = {
        "server": _SERVERS[found.type],
        "script": script,
        "ignore": "".join(ignore) or " []",
        "driver": "sqlite3" if found.type == "sqlite" else "psycopg",
        "tables": "\n".join(f"    {name!r}: {sql!r}," for name, sql in found.sql_names.items()),
        "request": json.dumps(f"How many rows does the table {table} have?", ensure_ascii=False),
        "table": _yaml(table),
        "count": found.counts[table],
        "columns": ", ".join(f"{_yaml(name)}: ..." for name in found.schema[table].columns),
    }
    return {script: found.script} | {
        path.stem: Template(path.read_text(encoding="utf-8")).substitute(values).encode()
        for path in sorted((_HERE / "from_db").glob("*.txt"))
    }


def _yaml(name: str) -> str:
    plain = re.fullmatch(r"(?!(true|false|null)$)[a-z_][\w.]*", name, re.IGNORECASE)
    return name if plain else json.dumps(name, ensure_ascii=False)
