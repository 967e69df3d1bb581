"""Builds the PostgreSQL template, and gives each trial a copy of it."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from pathlib import Path

import psycopg

from everyrun.records import Ignored, InfrastructureError, InputError, Row
from everyrun.sandbox.backend import Backend, Database
from everyrun.sandbox.commands import Command, expand
from everyrun.sandbox.postgres.address import Address, Connection, explain
from everyrun.sandbox.postgres.cells import Caster
from everyrun.sandbox.postgres.database import PostgresDatabase
from everyrun.sandbox.postgres.doubts import beyond_undo
from everyrun.sandbox.postgres.dumps import dump, restore
from everyrun.sandbox.postgres.layout import Layout, read_layouts
from everyrun.sandbox.postgres.log import install_log, read_log
from everyrun.sandbox.postgres.pool import Pool
from everyrun.sandbox.postgres.script import run_script
from everyrun.sandbox.postgres.server import Server, read_settings, write_settings
from everyrun.sandbox.postgres.tracker import Template
from everyrun.sandbox.postgres.undo import Inexact, Undo
from everyrun.sandbox.setup import Copy, CsvFile, SetupStep, SqlFile, run_setup_command

_OUR_CONNECTIONS = 3
"""For each trial: one that watches, one for tools, and one now and then to copy, check or undo."""


class PostgresBackend(Backend):
    def __init__(
        self,
        url: str,
        setup: Sequence[SetupStep | Copy],
        connections: int = 5,
        where: str | None = None,
        reuse: bool = True,
    ) -> None:
        """`connections` is how many the agent and the services may hold in one trial."""
        self._url = url
        self._setup = setup
        self._connections = connections
        self.connections = _OUR_CONNECTIONS + connections
        self._reuse = reuse
        self._where = where
        self._started = False

    def start(self, scratch: Path, ignored: Ignored) -> None:
        self._server = Server(Address.parse(expand(self._url, {}, self._where), self._where))
        self._started = True
        self._cast = Caster(lambda: self._server.keeper)
        try:
            self.capacity = self._measure_capacity()
            self._slots = threading.Semaphore(self.capacity)
            self._source = self._server.create()
            for step in self._setup:
                self._run(step, scratch)
            with self._source.open() as db:
                layouts = self._finish(db, ignored)
                ((self.copy_bytes,),) = db.execute("SELECT pg_database_size(current_database())")
                undo = _plan_undo(db, layouts, self.copy_bytes) if self._reuse else None
                self._template = Template(layouts, read_log(db), ignored, self._original_rows)
                settings = read_settings(db)
            self._server.seal(self._source)
            self._pool = Pool(self._server, self._source, settings, self._template, undo)
        except psycopg.Error as error:
            raise InputError(
                f"the template cannot be built: {explain(error)}.", self._where
            ) from None
        self.schema = {name: layout.table for name, layout in self._template.layouts.items()}

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        self._slots.acquire()
        try:
            database = PostgresDatabase(self._pool.take())
        except psycopg.Error as error:
            self._slots.release()
            raise InfrastructureError(f"The template cannot be copied: {explain(error)}") from None
        try:
            if given:
                database.give(given)
        except BaseException:
            database.close()
            self.release(database)
            raise
        return database

    def release(self, database: Database) -> None:
        assert isinstance(database, PostgresDatabase)
        try:
            if database.at_rest:
                self._pool.give_back(database.clean)
            else:
                self._server.drop(database.address)
        finally:
            self._slots.release()

    def stop(self) -> None:
        if self._started:
            self._started = False
            self._server.close()

    def _measure_capacity(self) -> int:
        free, each = self._server.free_connections(), self.connections
        if free < each:
            raise InputError(
                f"the server has {max(free, 0)} connections free for this role, and a trial needs "
                f"{each}: {_OUR_CONNECTIONS} for everyrun and {self._connections} for the agent. "
                "Raise the server's limit, or lower `backend.connections`.",
                self._where,
            )
        return free // each

    def _run(self, step: SetupStep | Copy, scratch: Path) -> None:
        if isinstance(step, Command):
            try:
                run_setup_command(step, {"db_url": self._source.url})
            except InputError as error:
                raise InputError(self._source.scrub(str(error))) from None
        elif isinstance(step, SqlFile):
            with self._source.connect(autocommit=True) as db:
                run_script(db, step.path)
        elif isinstance(step, CsvFile):
            self._load_csv(step)
        else:
            self._copy(step, scratch / "copy.dump")

    def _copy(self, step: Copy, file: Path) -> None:
        source = Address.parse(expand(step.url, {}, step.where), step.where)
        with closing(source.reach()) as db:
            settings = read_settings(db)
        dump(source, file, "--format=custom", "--compress=0")
        restore(replace(self._source, where=step.where), file)
        file.unlink()
        # The rest is about how that database is run, such as its being read-only.
        kept = {n: v for n, v in settings.items() if n.lower() in ("search_path", "timezone")}
        with self._source.open() as db:
            write_settings(db, self._source.parts["dbname"], kept)

    def _load_csv(self, file: CsvFile) -> None:
        with self._source.open() as db:
            layouts = read_layouts(db, self._cast)
            layout = layouts[file.table({n: each.table for n, each in layouts.items()}).name]
            layout.advance_sequences(db)
            db.execute("BEGIN; SET CONSTRAINTS ALL DEFERRED")
            for where, row in file.rows(layout.table):
                try:
                    layout.insert(db, row)
                except psycopg.Error as error:
                    raise InputError(
                        f"this row does not fit {layout.table.name}: {explain(error)}.", where
                    ) from None
            layout.advance_sequences(db)

    def _finish(self, db: Connection, ignored: Ignored) -> dict[str, Layout]:
        layouts = read_layouts(db, self._cast)
        if not layouts:
            raise InputError(
                "the setup made no table in the template database. A command must connect to "
                "{db_url}, which is also in its DATABASE_URL.",
                self._where,
            )
        for (name,) in db.execute("SELECT ftrelid::regclass::text FROM pg_foreign_table"):
            if not ignored.table(name):
                raise InputError(
                    f'"{name}" is a foreign table, which no copy keeps private. Drop it in the '
                    f'setup, or if the agent only reads it, add "{name}*" to `ignore`.',
                    self._where,
                )
        for layout in layouts.values():
            layout.advance_sequences(db)
        install_log(db, layouts.values())
        return layouts

    def _original_rows(self, table: str) -> list[Row]:
        with self._pool.original.open() as db:
            return self._template.layouts[table].scan(db)


def _plan_undo(db: Connection, layouts: Mapping[str, Layout], size: int) -> Undo | None:
    """None if every trial needs a fresh copy. The template is then as the setup left it."""
    with suppress(psycopg.Error, Inexact), db.transaction():
        return None if beyond_undo(db) else Undo(db, layouts.values(), size)
    return None
