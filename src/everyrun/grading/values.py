"""When two values are the same."""

from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from everyrun.records import JSON_NULL, ColumnKind, freeze, from_cell, read_json, without_noise


def canonical(cell: Any, kind: ColumnKind = "any") -> Hashable:
    """A form in which equal values are equal and hash alike: 33 and 33.0, or 0.1 + 0.2 and 0.3.

    Values of different types are never equal: not true and 1, "1" and 1, or JSON's null and NULL.
    """
    if type(cell) is int or (type(cell) is str and kind != "json_text"):
        return cell
    if kind == "json_text" and isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            return canonical(read_json(cell))
        return str, cell
    if cell == JSON_NULL:
        return freeze(cell)
    value = from_cell(cell)
    if isinstance(value, dict):
        return frozenset((name, canonical(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(canonical(item, kind if kind == "decimal" else "any") for item in value)
    if isinstance(value, float | Decimal) and Decimal(value).is_nan():
        return float, "NaN"
    if isinstance(value, float):
        is_exact = kind == "decimal" or value.is_integer() or Decimal(value).is_infinite()
        return Decimal(repr(value if is_exact else without_noise(value)))
    return freeze(value)


def is_decimal(cell: Any) -> bool:
    """Whether it is, or lists, a number that is known to be exact."""
    if isinstance(cell, list):
        return any(map(is_decimal, cell))
    return isinstance(value := from_cell(cell), Decimal) and value.is_finite()
