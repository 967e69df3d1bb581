"""Turns whatever a user's snapshot function returns into rows of cells."""

from collections.abc import Iterable, Mapping
from dataclasses import fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from typing import Any

from pydantic import BaseModel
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


def _cell(value: Any, in_model: bool = False) -> Any:
    """`in_model` is within a dataclass or a pydantic model, whose times pydantic spells."""
    if value is None or type(value) in (str, bool):
        return value
    if type(value) in (int, float, Decimal, bytes):
        return to_cell(value)
    if isinstance(value, Mapping):
        return to_cell({str(name): _cell(item, in_model) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return [_cell(item, in_model) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_cell(item, in_model) for item in value), key=repr)
    if isinstance(value, date | time) and not in_model:
        return value.isoformat()
    # Field by field, since as JSON a Decimal would be text, and 1.10 would differ from 1.1.
    if is_dataclass(value) and not isinstance(value, type):
        return _cell({each.name: getattr(value, each.name) for each in fields(value)}, True)
    if isinstance(value, BaseModel):
        return _cell(value.model_dump(by_alias=True), True)
    try:
        return _cell(to_jsonable_python(value))  # Enums, UUIDs and the like.
    except ValueError:
        raise TypeError(f"returned a {type(value).__name__}, which has no form in JSON.") from None
