"""Builds the PostgreSQL template, and gives each trial a copy of it."""

import threading
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path

import psycopg

from everyrun.backends.base import Backend, Database
from everyrun.backends.postgres.address import Address, Connection, as_infrastructure_error, explain
from everyrun.backends.postgres.cells import ValueCaster
from everyrun.backends.postgres.database import PostgresDatabase, ServerDisk
from everyrun.backends.postgres.layout import PostgresLayout, read_layouts
from everyrun.backends.postgres.log import install_log
from everyrun.backends.postgres.replay import stop_caching
from everyrun.backends.postgres.server import PostgresServer, SessionSettings, database_settings
from everyrun.backends.postgres.server_state import ServerState
from everyrun.backends.postgres.setup import dump, hash_dump, restore, run_script
from everyrun.backends.postgres.tracker import PostgresTemplate
from everyrun.backends.setup import CopiedDatabase, CsvFile, SetupStep, SqlFile, run_setup_command
from everyrun.processes import Command, expand
from everyrun.records import Ignored, InputError, Row

_OUR_CONNECTIONS = 3
"""For each trial: one that watches, one for tools, and one now and then to copy, check or drop."""


class PostgresBackend(Backend):
    """Runs the setup into a template database, and gives each trial a copy on the same server."""

    def __init__(
        self,
        url: str,
        setup: Sequence[SetupStep | CopiedDatabase],
        connections: int = 5,
        where: str | None = None,
    ) -> None:
        """`connections` is how many the agent and the services may hold in one trial."""
        self._url = url
        self._setup = setup
        self._connections = connections
        self.connections = _OUR_CONNECTIONS + connections
        self._where = where
        self._cleanup = ExitStack()

    def start(self, scratch: Path, ignored: Ignored) -> None:
        address = Address.parse(expand(self._url, {}, self._where), self._where)
        self._server = PostgresServer(address)
        self._cleanup.callback(self._server.close)
        self._cast = ValueCaster(lambda: self._server.control)
        try:
            self.capacity = self._measure_capacity()
            self._slots = threading.Semaphore(self.capacity)
            self._source, self.copied = self._server.create(), None
            for step in self._setup:
                self._run(step, scratch)
            with self._source.open() as db:
                layouts = self._finish(db, ignored)
                ((self.copy_bytes,),) = db.execute("SELECT pg_database_size(current_database())")
                self._disk = ServerDisk(db, self.copy_bytes)
            self._settings = SessionSettings.read(self._source)
            self._server.seal(self._source)
            # A copy that no trial uses, since a connection to the template would block copying.
            self._server.idle_copy = self._new_copy()
            self._server_state = self._cleanup.enter_context(closing(ServerState(self._server)))
            self._template = PostgresTemplate(self._server.idle_copy.open, layouts, ignored)
        except psycopg.Error as error:
            raise InputError(
                f"the template cannot be built: {explain(error)}.", self._where
            ) from None
        self.schema = {name: layout.table for name, layout in layouts.items()}

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        return self._open(given)

    def reopen(self, released: Database, given: Mapping[str, list[Row]]) -> Database:
        assert isinstance(released, PostgresDatabase)
        return self._open(given, released.address.parts["dbname"])

    def _open(self, given: Mapping[str, list[Row]], name: str | None = None) -> Database:
        with ExitStack() as unless_opened:
            self._slots.acquire()
            unless_opened.callback(self._slots.release)
            with as_infrastructure_error("The template cannot be copied"):
                address = self._new_copy(name)
                database = PostgresDatabase(address, self._template, self._server_state, self._disk)
            unless_opened.callback(self._destroy, database)
            unless_opened.callback(database.close)
            if given:
                database.add_given_rows(given)
            unless_opened.pop_all()
        return database

    def keep(self, database: Database, folder: Path) -> str:
        assert isinstance(database, PostgresDatabase)
        with as_infrastructure_error("The database cannot be kept"):
            return self._server.keep(database.address).without_password().url

    def release(self, database: Database) -> None:
        assert isinstance(database, PostgresDatabase)
        try:
            self._destroy(database)
        finally:
            self._slots.release()

    def stop(self) -> None:
        self._cleanup.close()

    def _new_copy(self, name: str | None = None) -> Address:
        return self._server.create(self._source, self._settings, name)

    def _destroy(self, database: PostgresDatabase) -> None:
        try:
            self._server.drop(database.address)
        finally:
            self._server_state.leave(database)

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

    def _run(self, step: SetupStep | CopiedDatabase, scratch: Path) -> None:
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
            self._copy(step, scratch / "copy.sql")

    def _copy(self, step: CopiedDatabase, file: Path) -> None:
        source = Address.parse(expand(step.url, {}, step.where), step.where)
        with closing(source.reach()) as db:
            settings = database_settings(db)
        dump(source, file, "--no-comments")
        restore(replace(self._source, where=step.where), file)
        self.copied = hash_dump(file, self.copied)
        file.unlink()
        # The rest is about how that database is run, such as its being read-only.
        kept = {n: v for n, v in settings.items() if n.lower() in ("search_path", "timezone")}
        SessionSettings(kept).write(self._server.control, self._source.parts["dbname"])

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

    def _finish(self, db: Connection, ignored: Ignored) -> dict[str, PostgresLayout]:
        """Check the template, and install the log in it. Returns its tables."""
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
        stop_caching(db)
        install_log(db, layouts.values())
        return layouts
