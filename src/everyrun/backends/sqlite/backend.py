"""Builds the SQLite template, and gives each trial a copy."""

import re
import secrets
import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from everyrun.backends.base import Backend, Database
from everyrun.backends.setup import CsvFile, SetupStep, SqlFile, run_setup_command
from everyrun.backends.sqlite.copies import CopyPool
from everyrun.backends.sqlite.database import SqliteDatabase
from everyrun.backends.sqlite.layout import read_layouts
from everyrun.backends.sqlite.tracker import SqliteTemplate
from everyrun.files import read_text
from everyrun.processes import Command
from everyrun.records import Ignored, InputError, Row

_BLANK = re.compile(r"(?:\s+|--[^\n]*|/\*.*?(?:\*/|\Z))*", re.DOTALL)
_QUOTED_OR_END = re.compile(
    r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^\]]*\]?|--[^\n]*|/\*.*?(?:\*/|\Z)|;""", re.DOTALL
)


class SqliteBackend(Backend):
    """Runs the setup into a read-only template file, and gives each trial a copy of that file."""

    def __init__(self, setup: Sequence[SetupStep], where: str | None = None) -> None:
        self._setup = setup
        self._where = where
        self._template: SqliteTemplate | None = None

    def start(self, scratch: Path, ignored: Ignored) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise InputError(
                f"SQLite 3.37 is needed, and this Python has {sqlite3.sqlite_version}."
            )
        self._path = scratch / "template" / "template.db"
        self._path.parent.mkdir()
        for step in self._setup:
            self._run(step)
        try:
            with closing(_connect(self._path)) as db:
                self._verify_references(db)
                # In WAL mode a trial's writes stay in a log, apart from all that it did not touch.
                db.execute("PRAGMA journal_mode = WAL")
            self._template = SqliteTemplate(self._path, ignored)
        except sqlite3.Error as error:
            raise InputError(f"the database cannot be read: {error}.", self._where) from None
        self._path.chmod(0o400)
        layouts = self._template.snapshot.catalog.layouts
        if not layouts:
            raise InputError("the setup made no table in the template database.", self._where)
        self.schema = {name: layout.table for name, layout in layouts.items()}
        self.copy_bytes = self._path.stat().st_size
        self._copies = CopyPool(self._path, self._template.image, scratch)

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        return self._open(self._copies.take(), given)

    def reopen(self, released: Database, given: Mapping[str, list[Row]]) -> Database:
        return self._open(self._copies.take(released.path), given)

    def _open(self, path: Path, given: Mapping[str, list[Row]]) -> Database:
        assert self._template is not None
        database = SqliteDatabase(path, self._template)
        try:
            if given:
                database.add_given_rows(given)
        except BaseException:
            database.close()
            self.release(database)
            raise
        return database

    def keep(self, database: Database, folder: Path) -> str:
        folder.mkdir(parents=True, exist_ok=True)
        path = folder / f"{secrets.token_hex(4)}.db"
        with database.reader() as source, closing(sqlite3.connect(path)) as copy:
            source.backup(copy)
        return f"sqlite:///{path}"

    def release(self, database: Database) -> None:
        assert isinstance(database, SqliteDatabase)
        self._copies.give_back(database.path, database.file)

    def stop(self) -> None:
        if self._template is not None:
            self._template.close()

    def _run(self, step: SetupStep) -> None:
        if isinstance(step, Command):
            values = {"db_url": f"sqlite:///{self._path}", "db_path": str(self._path)}
            run_setup_command(step, values)
            return
        with closing(_connect(self._path)) as db:
            if isinstance(step, SqlFile):
                _run_sql(db, step.path)
            else:
                _load_csv(db, step)
            db.commit()

    def _verify_references(self, db: sqlite3.Connection) -> None:
        """Setup runs without foreign keys, so that its order is free. They must hold at its end."""
        for table, rowid, parent, _ in db.execute("PRAGMA foreign_key_check").fetchmany(1):
            row = "a row" if rowid is None else f"row {rowid}"
            raise InputError(
                f'after the setup, {row} of "{table}" refers to a row that "{parent}" does not '
                "have. Add that row, or correct the reference.",
                self._where,
            )


def _connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, isolation_level=None)
    db.execute("PRAGMA synchronous = OFF")
    db.execute("PRAGMA journal_mode = MEMORY")
    return db


def _run_sql(db: sqlite3.Connection, path: Path) -> None:
    script = read_text(path)
    for start, end in _statements(script):
        try:
            db.execute(script[start:end]).fetchall()
        except sqlite3.Error as error:
            line = script.count("\n", 0, start) + 1
            raise InputError(f"SQLite refused this statement: {error}.", f"{path}:{line}") from None


def _statements(script: str) -> Iterator[tuple[int, int]]:
    """Where each statement starts and ends, so that an error can name its line."""

    def skip_blank(position: int) -> int:
        blank = _BLANK.match(script, position)
        return blank.end() if blank else position

    start = skip_blank(0)
    for token in _QUOTED_OR_END.finditer(script):
        if token[0] == ";" and sqlite3.complete_statement(script[start : token.end()]):
            yield start, token.end()
            start = skip_blank(token.end())
    if start < len(script):
        yield start, len(script)


def _load_csv(db: sqlite3.Connection, file: CsvFile) -> None:
    layouts = read_layouts(db)
    table = file.table({name: layout.table for name, layout in layouts.items()})
    db.execute("BEGIN")
    for where, row in file.rows(table):
        try:
            layouts[table.name].verify(row)
            layouts[table.name].insert(db, row)
        except sqlite3.Error as error:
            raise InputError(f"this row does not fit {table.name}: {error}.", where) from None
