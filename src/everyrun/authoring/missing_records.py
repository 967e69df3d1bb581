"""Finds the records that a conversation names, and that a suite's start state does not have."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from everyrun.records import InfrastructureError, InputError, Schema, ToolCall
from everyrun.sandbox import Sandbox

_ID_NAME = re.compile(
    r"(?i)(?:^|_)(?:ids?|numbers?|no|ref|reference|sku|email|code)$|(?-i:[a-z]Ids?$)"
)


def named_values(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each text and number in some JSON, with the key that it is under."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from named_values(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from named_values(item, name)
    elif isinstance(value, str | int | float) and not isinstance(value, bool) and value != "":
        yield name, value


async def missing_records(calls: Iterable[ToolCall], start: Sandbox) -> list[tuple[str, Any]]:
    """The arguments that are named like ids, and that no likely column holds."""
    ids = {
        (name, value): call.name
        for call in calls
        for name, value in named_values(call.arguments)
        if _ID_NAME.search(name) and not isinstance(value, float)
    }
    missing = []
    for (name, value), tool in ids.items():
        for table, column in _likely_columns(start.schema, tool, name, value):
            if await _has(start, table, column, value):
                break
        else:
            missing.append((name, value))
    return missing


def _likely_columns(schema: Schema, tool: str, name: str, value: Any) -> list[tuple[str, str]]:
    """A small number is some row's id in most tables, so only the tables that it names count."""
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name).lower().removesuffix("s")
    *kind, last = name.split("_")
    nouns = [noun.removesuffix("y") for noun in kind[-1:] or tool.lower().split("_")[1:]]
    named = [
        (table.name, column)
        for table in schema.values()
        if any(re.search(rf"{re.escape(noun)}(s|es|y|ies)?$", table.name.lower()) for noun in nouns)
        for column in table.columns
        if column in table.key or column.lower() in (name, last)
    ]
    columns = [
        (t.name, column, kind) for t in schema.values() for column, kind in t.columns.items()
    ]
    same = [(table, column) for table, column, _ in columns if column.lower() == name != "id"]
    if str(value).isdecimal():
        return [*named, *same] or [(t.name, column) for t in schema.values() for column in t.key]
    texts = [(table, column) for table, column, kind in columns if kind in ("text", "any")]
    return list(dict.fromkeys([*named, *same, *texts]))


async def _has(start: Sandbox, table: str, column: str, value: Any) -> bool:
    with suppress(InputError, InfrastructureError):  # The column's type cannot hold it.
        return bool(await start.rows(table, start.schema[table].fit({column: value}), 1))
    return False
