"""When two values are the same."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

from everyrun.records import (
    JSON_NULL,
    ColumnKind,
    freeze,
    from_cell,
    last_bits,
    read_json,
    without_noise,
)


@dataclass(frozen=True, slots=True, eq=False)
class _Fraction:
    """A number that is not whole. Two floats that differ only in their last bits are equal."""

    value: Decimal
    computed: float | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Fraction):
            return False
        if self.value == other.value or self.computed is None or other.computed is None:
            return self.value == other.value
        noise = max(last_bits(self.computed), last_bits(other.computed))
        return abs(self.computed - other.computed) <= noise

    def __hash__(self) -> int:
        return hash(f"{float(f'{float(self.value):.11g}'):.6g}")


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
    if not isinstance(value, float | Decimal):
        return freeze(value)
    number = Decimal(repr(float(value))) if isinstance(value, float) else value
    if not number.is_finite():
        return float, "NaN" if number.is_nan() else str(number)
    computed = value if isinstance(value, float) and kind != "decimal" else None
    if computed is not None:
        number = Decimal(repr(without_noise(computed)))
    return number if number == number.to_integral_value() else _Fraction(number, computed)


def is_decimal(cell: Any) -> bool:
    """Whether it is, or lists, a number that is known to be exact."""
    if isinstance(cell, list):
        return any(map(is_decimal, cell))
    return isinstance(value := from_cell(cell), Decimal) and value.is_finite()
