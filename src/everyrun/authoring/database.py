"""Reads a user's own database, without writing to it."""

import re
import sqlite3
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from everyrun.backends.postgres.config import require_psycopg
from everyrun.backends.sqlite.layout import SqliteLayout, quote, read_layouts
from everyrun.files import missing_file
from everyrun.records import InputError, Schema

_FLAG = "--from-db"

# pg_dump writes these out with the passwords of foreign servers.
_USER_MAPPING = re.compile(rb"""(?<=\n--\n\n)CREATE USER MAPPING (?:'[^']*'|"[^"]*"|[^;'"])*+;\n""")

_POSTGRES_DEFAULTS = """
    SELECT attname, concat_ws(' ', pg_get_expr(adbin, adrelid),
        CASE WHEN attidentity <> '' THEN 'nextval' END)
    FROM pg_attribute LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
    WHERE attrelid = $1::regclass AND attnum > 0 AND NOT attisdropped
"""


@dataclass(frozen=True, slots=True)
class DatabaseInfo:
    """What a starter suite needs to know about a database."""

    type: Literal["sqlite", "postgres"]
    script: bytes
    """SQL that builds the database again."""
    schema: Schema
    sql_names: Mapping[str, str]
    defaults: Mapping[str, Mapping[str, str]]
    """By table and column, the SQL of the default. A counter is `nextval`, or SQLite's `rowid`."""


def inspect_database(url: str, rows: bool) -> DatabaseInfo:
    """Read a SQLite file or a PostgreSQL URL: its schema and, with `rows`, its rows too."""
    if re.match(r"postgres(ql)?(\+\w+)?://", url):
        found = _inspect_postgres(url, rows)
    elif "://" in (path := re.sub(r"^sqlite(\+\w+)?:///", "", url)) or "password=" in path:
        raise InputError("give a SQLite file, or a URL that starts with postgresql://.", _FLAG)
    else:
        found = _inspect_sqlite(Path(path).expanduser(), rows)
    if not found.schema:
        raise InputError("this database has no tables.", _FLAG)
    return found


def _inspect_postgres(url: str, rows: bool) -> DatabaseInfo:
    require_psycopg(_FLAG)
    import psycopg

    from everyrun.backends.postgres import layout as postgres
    from everyrun.backends.postgres.address import Address, explain
    from everyrun.backends.postgres.setup import dump

    address = Address.parse(url, _FLAG)
    try:
        with closing(address.reach()) as db, tempfile.TemporaryDirectory() as folder:
            db.execute("BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            ((snapshot,),) = db.execute("SELECT pg_export_snapshot()")
            file = Path(folder) / "dump.sql"
            scope = f"--snapshot={snapshot}" if rows else "--schema-only"
            dump(address, file, "--no-comments", scope)
            layouts = postgres.read_layouts(db)
            defaults: dict[str, dict[str, str]] = {}
            for name, layout in layouts.items():
                defaults[name] = dict(db.execute(_POSTGRES_DEFAULTS, (layout.name,)).fetchall())
            script = _USER_MAPPING.sub(b"", file.read_bytes())
    except psycopg.Error as error:
        raise InputError(f"the database cannot be read: {explain(error)}.", _FLAG) from None
    schema = {name: layout.table for name, layout in layouts.items()}
    names = {name: layout.name for name, layout in layouts.items()}
    return DatabaseInfo("postgres", script, schema, names, defaults)


def _inspect_sqlite(path: Path, rows: bool) -> DatabaseInfo:
    if not path.is_file():
        raise missing_file(path, _FLAG)
    try:
        with closing(sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)) as db:
            db.execute("BEGIN")
            layouts = read_layouts(db)
            inserts = {n: list(_inserts(db, each)) if rows else [] for n, each in layouts.items()}
            made = db.execute(
                "SELECT type, name, sql FROM sqlite_master WHERE sql IS NOT NULL ORDER BY rowid"
            ).fetchall()
            defaults = {name: _sqlite_defaults(db, layout) for name, layout in layouts.items()}
    except sqlite3.Error as error:
        raise InputError(f"this SQLite database cannot be read: {error}.", str(path)) from None
    statements = [
        *(sql for kind, name, sql in made if kind == "table" and name in layouts),
        *(insert for name in layouts for insert in inserts[name]),
        # Triggers come last, or the rows above would set them off a second time.
        *(sql for kind, _, sql in made if kind != "table"),
    ]
    return DatabaseInfo(
        "sqlite",
        "".join(f"{sql}{_ending(sql)}\n" for sql in statements).encode(),
        {name: layout.table for name, layout in layouts.items()},
        {name: layout.name for name, layout in layouts.items()},
        defaults,
    )


def _ending(sql: str) -> str:
    """SQLite keeps a comment at the end of a view, which would swallow the semicolon."""
    return ";" if sqlite3.complete_statement(f"{sql};") else "\n;"


def _inserts(db: sqlite3.Connection, layout: SqliteLayout) -> Iterator[str]:
    columns = [quote(name) for name in layout.table.columns if name not in layout.table.generated]
    columns += layout.place if layout.module else ()
    quoted = ", ".join(f"quote({name})" for name in columns)
    for values in db.execute(f"SELECT {quoted} FROM {layout.name}"):
        # Reading the script back would turn a carriage return into a line feed.
        cells = ", ".join(value.replace("\r", "' || char(13) || '") for value in values)
        yield f"INSERT INTO {layout.name} ({', '.join(columns)}) VALUES ({cells})"


def _sqlite_defaults(db: sqlite3.Connection, layout: SqliteLayout) -> dict[str, str]:
    columns = db.execute(
        "SELECT name, type, dflt_value FROM pragma_table_info(?)", (layout.table.name,)
    )
    return {
        name: "rowid" if layout.table.key == (name,) and kind.upper() == "INTEGER" else sql or ""
        for name, kind, sql in columns
    }
