"""Suggests what a suite should ignore: the tables and columns that differ between right answers.

An ignored column can hold anything, so a wrong suggestion would let a wrong agent pass. Where the
evidence leaves doubt, the suggestion is marked as uncertain, and the suite does not apply it.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from glob import escape

from everyrun.authoring.database import DatabaseInfo
from everyrun.authoring.project import ColumnSource, Project
from everyrun.records import Table

_BOOKKEEPING = re.compile(
    r"alembic_version|((django|schema|data|knex|_prisma|_sqlx|__drizzle|checkpoint)_)?migrations"
    r"|flyway_schema_history|ar_internal_metadata|checkpoint_(blobs|writes)"
    r"|(\w+_)?audit_?(logs?|trail|events?)",
    re.IGNORECASE,
)
_MAYBE_BOOKKEEPING = re.compile(r"\w+_migrations|checkpoints?|(\w+_)?audits?", re.IGNORECASE)
_SESSION_COLUMN = re.compile(r"session_?(data|token)|sess", re.IGNORECASE)

_CLOCK = re.compile(r"\bnow\b|current_(time|date)|localtime|_timestamp\(|unixepoch", re.IGNORECASE)
_OFFSET = re.compile(r"interval|[+-] ?[\d']|start of", re.IGNORECASE)
_RANDOM = re.compile(r"random|uuid\w*\(", re.IGNORECASE)
_ID = re.compile(r"(\w+_)?(?i:id)|\w+I[dD]")
_STAMP = re.compile(r"(created|updated|modified|inserted)_?(at|on)|last_?modified", re.IGNORECASE)
_WHEN_WRITTEN = re.compile(
    r"((date|time|last)_?)?"
    r"(creat(ed?|ion)|updated?|modified|inserted|changed|edited|added|joined|placed|logged)"
    r"(_?(at|on|date|time))?|timestamp",
    re.IGNORECASE,
)
"""A name that says when the row was written, as opposed to a date that someone chose."""


@dataclass(frozen=True, slots=True)
class IgnoreSuggestion:
    """An entry for `backend.ignore`, and why it is suggested."""

    pattern: str
    reason: str
    certain: bool = True


def suggest_ignored(found: DatabaseInfo, project: Project | None) -> Iterator[IgnoreSuggestion]:
    """The suggestions, from the database's own defaults and from the project's models."""
    for name, table in found.schema.items():
        if is_bookkeeping(table):
            yield IgnoreSuggestion(escape(name), "bookkeeping")
            continue
        if _MAYBE_BOOKKEEPING.fullmatch(name.rpartition(".")[2]):
            yield IgnoreSuggestion(escape(name), "if it is only bookkeeping", certain=False)
        sources = project.tables.get(name, {}) if project else {}
        for column, default in found.defaults[name].items():
            if why := _why_it_varies(table, column, default, sources.get(column)):
                yield IgnoreSuggestion(escape(f"{name}.{column}"), *why)


def is_bookkeeping(table: Table) -> bool:
    """Whether it is a table of migrations, an audit log, login sessions or LangGraph's state."""
    name = table.name.rpartition(".")[2].lower()
    if re.fullmatch(r"(\w+_)?sessions?", name):
        return any(map(_SESSION_COLUMN.fullmatch, table.columns))
    if name == "checkpoints":
        return "checkpoint_id" in table.columns and "thread_id" in table.columns
    return _BOOKKEEPING.fullmatch(name) is not None


def _why_it_varies(
    table: Table, column: str, default: str, source: ColumnSource | None
) -> tuple[str, bool] | None:
    """The reason, and whether it is certain."""
    if column in table.references:
        return None
    expression = "" if default.startswith("'") else default
    if "nextval" in expression or (expression == "rowid" and _ID.fullmatch(column)):
        return "a counter", True
    if expression == "rowid":
        return "if it is a counter, and not a number that is chosen", False
    if source == "random" or _RANDOM.search(expression):
        return "random", True
    if source == "clock" or _STAMP.fullmatch(column):
        return "set by the clock", True
    if source == "clock_default" or _CLOCK.search(expression):
        if _WHEN_WRITTEN.fullmatch(column) and not _OFFSET.search(expression):
            return "set by the clock", True
        return "its default is from the clock, but a task may need to check it", False
    is_uuid = getattr(table, "types", {}).get(column) == "uuid"
    return ("a new UUID", True) if is_uuid and table.key == (column,) else None
