"""When two values are the same."""

import json
from collections.abc import Hashable
from contextlib import suppress
from decimal import Decimal
from typing import Any

from everyrun.records import ColumnKind, from_cell


def canonical(cell: Any, kind: ColumnKind = "any") -> Hashable:
    """A form in which equal values are equal and hash alike: 33 and 33.0, or 0.1 + 0.2 and 0.3."""
    if type(cell) is int or (type(cell) is str and kind != "json"):
        return cell
    if kind == "json" and isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            cell = json.loads(cell)
    value = from_cell(cell)
    if isinstance(value, dict):
        return frozenset((name, canonical(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(canonical, value))
    if isinstance(value, float | Decimal) and Decimal(value).is_nan():
        return ("NaN",)
    if isinstance(value, float) and not value.is_integer():
        # Fifteen digits are all that a float holds; nine places absorb the error of a subtraction.
        return round(float(f"{value:.15g}"), 9)
    return value  # type: ignore[no-any-return]
