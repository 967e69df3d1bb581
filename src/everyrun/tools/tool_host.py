"""Runs a suite's Python tools inside a trial's own process, for `processes/trial_main.py`."""

import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Any

from everyrun.processes import JobThread, log_exception, unusable
from everyrun.records import InfrastructureError, describe
from everyrun.tools.python_tools import load_tools

_SHUT_DOWN = "57P01"
"""PostgreSQL's SQLSTATE for a connection that the server ended."""


class ToolHost:
    """A trial's tools and their connection to its database."""

    def __init__(self, files: list[tuple[str, str]], thread: JobThread) -> None:
        self._tools = {t.info.spec.name: t for t in load_tools((Path(f), w) for f, w in files)}
        self._thread = thread
        self.trial: Mapping[str, Any] = {}
        """Set before the first call: `db_url`, `db_path`, `now`, `context` and `services`."""
        self._db: Any = None

    def descriptions(self) -> list[dict[str, Any]]:
        return [asdict(tool.info) for tool in self._tools.values()]

    async def call(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """The `text` of its result, or an `error` with the database's `code`, or why it `broke`."""
        return await self._thread.run(self._call, name, arguments)

    def _call(self, name: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        tool, trial = self._tools[name], self.trial
        offered = {**trial, "now": trial["now"] and datetime.fromisoformat(trial["now"])}
        try:
            bound = tool.bind(arguments)
            with self._transaction("db" in tool.info.wants) as db:
                return {"text": tool.run(bound, offered | {"db": db}, self._thread)}
        except InfrastructureError as error:
            return {"broke": describe(error)}
        except (Exception, SystemExit) as error:
            log_exception(f'The tool "{name}"', error, self._thread)
            code = getattr(error, "sqlite_errorcode", None) or getattr(error, "sqlstate", None)
            is_disconnected = getattr(self._db, "broken", False)
            return {"error": describe(error), "code": _SHUT_DOWN if is_disconnected else code}

    @contextmanager
    def _transaction(self, wanted: bool) -> Iterator[Any]:
        """As the backend's own: committed on leaving, and rolled back on an exception."""
        if not wanted or self.trial["db_url"] is None:
            yield None
            return
        if not _is_open(self._db):
            self._db = self._connect()
        db, self._db.row_factory = self._db, self._row_factory
        # With PostgreSQL any statement begins one, which makes a tool's own a savepoint.
        db.execute("BEGIN" if self.trial["db_path"] else "SHOW transaction_read_only")
        try:
            yield db
            if _is_open(db):
                db.commit()
        except BaseException as error:
            unusable.explain_refusal(error)
            with suppress(Exception):
                db.rollback()
            raise

    def _connect(self) -> Any:
        db: Any
        try:
            if path := self.trial["db_path"]:
                db = sqlite3.connect(path, check_same_thread=False)
                db.executescript("PRAGMA synchronous = OFF; PRAGMA foreign_keys = ON")
                unusable.refuse_relative_writes(db)
            else:
                import psycopg

                db = psycopg.connect(self.trial["db_url"], client_encoding="utf8")
        except Exception as error:
            raise InfrastructureError(f"The database broke: {describe(error)}") from None
        self._row_factory = db.row_factory
        return db


def _is_open(db: Any) -> bool:
    """A tool can close its connection."""
    try:
        return db.total_changes >= 0 if isinstance(db, sqlite3.Connection) else not db.closed
    except (sqlite3.ProgrammingError, AttributeError):
        return False
