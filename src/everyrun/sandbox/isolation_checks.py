"""Checks that users' code which runs in this process stays within its trial's sandbox."""

import os
import sqlite3
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import Any

from everyrun.processes import (
    NeedsIsolation,
    StateWatch,
    Variables,
    postgres_parts,
    reachable,
    sqlite_file,
    unusable,
)
from everyrun.records import InputError
from everyrun.sandbox.trial_process import Isolation


def isolation_check(
    tool_state: StateWatch, isolation: Isolation, can_isolate_tools: bool
) -> Callable[[], None]:
    """A function that raises NeedsIsolation if code has reached beyond its trial since this call.

    That is, if it tried the user's own database, or the tools changed state that trials share.
    """
    earlier = len(unusable.refusals)

    def verify() -> None:
        if len(unusable.refusals) > earlier:
            raise NeedsIsolation(unusable.refusals[-1])
        if not isolation.tools and (name := tool_state.changed()):
            fix = "Add `isolate: true` to suite.yaml, or pass --isolate."
            raise NeedsIsolation(
                f"The tools keep state in {name}, which every trial in this process would "
                f"share. {fix if can_isolate_tools else 'Keep it in `db` instead.'}"
            )

    return verify


def refuse_if_connected(functions: Sequence[Any], variables: Variables) -> None:
    """Raise InputError if the functions hold the user's own database's address or a connection.

    Under pytest and `everyrun.run`, an application is imported before its variables can be hidden.
    This looks in the usual places, and cannot look in all.
    """
    own = variables.own() if functions else {}
    if not own:
        return
    names = {_database_of(text): variable for variable, text in own.items()}
    urls = {_target(text): variable for variable, text in own.items() if "/" in text or "=" in text}
    for place, value in [*_django_databases(), *reachable(functions, foreign=True)]:
        found = urls.get(_target(value)) if type(value) is str else None
        for name in _databases_in(value):
            found = found or names.get(name) or names.get(os.path.realpath(name))
        if found:
            raise InputError(
                f"{place} holds the database that {found} names, and trials would write there. "
                f"everyrun cannot redirect what was imported before it. {unusable.FIX}"
            )


def _target(text: str) -> str:
    """A URL without its driver and its options, which applications often change."""
    return text.split("://", 1)[-1].partition("?")[0] or text


def _database_of(text: str) -> str:
    """A SQLite file's real path, or a PostgreSQL database's name."""
    if path := sqlite_file(text):
        return os.path.realpath(path)
    with suppress(ValueError):
        return postgres_parts(text).get("dbname", text)
    return text


def _databases_in(value: Any) -> Iterator[str]:
    """For a connection, SQLAlchemy's URL, or a mapping of connection settings."""
    kind = type(value)
    package = kind.__module__.partition(".")[0]
    with suppress(Exception):
        if issubclass(kind, sqlite3.Connection):
            yield from filter(None, (row[2] for row in value.execute("PRAGMA database_list")))
        elif package in ("psycopg", "psycopg2") and kind.__name__.lower().endswith("connection"):
            yield value.info.dbname
        elif package == "sqlalchemy" and kind.__name__ == "URL":
            yield str(value.database)
        elif kind is dict:
            keys = ["NAME"] if "ENGINE" in value else ["dbname", "database"]
            yield from (os.fspath(value[key]) for key in keys if key in value)


def _django_databases() -> Iterator[tuple[str, Any]]:
    """Models find these by themselves, and not through anything that a function names."""
    settings = getattr(sys.modules.get("django.conf"), "settings", None)
    if settings is not None and settings.configured:
        for alias, database in settings.DATABASES.items():
            yield f"Django's DATABASES[{alias!r}]", database
