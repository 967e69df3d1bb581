"""Turns whatever a user's snapshot function returns into rows of cells."""

from collections.abc import Iterable, Mapping
from datetime import date, time
from decimal import Decimal
from typing import Any

from pydantic_core import to_jsonable_python

from everyrun.records import Row, to_cell

Snapshot = dict[str, list[Row]]

_SHAPE = 'must return a list of records for each table, as in {"orders": [{"id": 1}]}'


def read_snapshot(returned: Any) -> Snapshot:
    """A deep copy, so that later writes cannot alter it. An error's text follows a subject."""
    if not isinstance(returned, Mapping):
        raise TypeError(f"{_SHAPE}, and returned a {type(returned).__name__}.")
    snapshot = {}
    for name, records in returned.items():
        listed = isinstance(records, Iterable) and not isinstance(records, Mapping | str)
        rows: list[Any] = list(map(_cell, records)) if listed else [None]
        if not all(isinstance(row, dict) for row in rows):
            raise TypeError(f'{_SHAPE}, and "{name}" is no such list.')
        snapshot[str(name)] = rows
    return snapshot


def _cell(value: Any) -> Any:
    if value is None or type(value) in (str, bool):
        return value
    if type(value) in (int, float, Decimal, bytes):
        return to_cell(value)
    if isinstance(value, Mapping):
        return to_cell({str(name): _cell(item) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return list(map(_cell, value))
    if isinstance(value, set | frozenset):
        return sorted(map(_cell, value), key=repr)
    if isinstance(value, date | time):
        return value.isoformat()
    try:
        return _cell(to_jsonable_python(value))  # Dataclasses, pydantic models, enums and UUIDs.
    except ValueError:
        raise TypeError(f"returned a {type(value).__name__}, which has no form in JSON.") from None
