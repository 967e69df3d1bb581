"""Guesses which tables and columns differ between two right answers."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from glob import escape

from everyrun.authoring.survey import Survey
from everyrun.records import Table

_BOOKKEEPING = re.compile(
    r"alembic_version|(\w+_)?migrations|flyway_schema_history|ar_internal_metadata"
    r"|checkpoints?|checkpoint_(blobs|writes)|(\w+_)?audit(s|_logs?|_trail|_events)?",
    re.IGNORECASE,
)
_CLOCK = re.compile(r"\bnow\b|current_(time|date)|localtime|_timestamp\(|unixepoch", re.IGNORECASE)
_STAMP = re.compile(r"(created|updated|modified|inserted)_?(at|on)|last_?modified", re.IGNORECASE)
_RANDOM = re.compile(r"random|uuid\w*\(", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Suggestion:
    pattern: str
    reason: str


def is_bookkeeping(table: str) -> bool:
    return _BOOKKEEPING.fullmatch(table.rpartition(".")[2]) is not None


def suggest_ignored(found: Survey) -> Iterator[Suggestion]:
    for name, table in found.schema.items():
        if is_bookkeeping(name):
            yield Suggestion(escape(name), "bookkeeping")
            continue
        for column, default in found.defaults[name].items():
            if reason := _why_it_varies(table, column, default):
                yield Suggestion(escape(f"{name}.{column}"), reason)


def _why_it_varies(table: Table, column: str, default: str) -> str | None:
    if column in table.references:
        return None
    if "nextval" in default:
        return "a counter"
    if _RANDOM.search(default) and not default.startswith("'"):
        return "random"
    if (_CLOCK.search(default) and not default.startswith("'")) or _STAMP.fullmatch(column):
        return "set by the clock"
    is_uuid = getattr(table, "types", {}).get(column) == "uuid"
    return "a new UUID" if is_uuid and table.key == (column,) else None
