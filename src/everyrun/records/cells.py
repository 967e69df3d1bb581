"""A cell is one value of a row, as JSON. A mapping with one of these keys tags what JSON lacks:

- `{"$blob": hex}` is bytes.
- `{"$number": digits}` is an exact number that a float would not hold, or NaN or an infinity.
- `{"$json": value}` is that JSON value and nothing else: null and not SQL's NULL, or a mapping that
  only looks like a tag.
"""

import json
import math
import re
from collections.abc import Hashable
from contextlib import suppress
from datetime import UTC, datetime
from decimal import Decimal
from typing import Any, Literal

JSON_NULL = {"$json": None}
"""The cell of a JSON column that holds `null`. None is SQL's NULL."""

ColumnKind = Literal["number", "decimal", "text", "json", "json_text", "any"]
"""A "decimal" is a number with no rounding error. "json" is decoded, and "json_text" is not."""

_MOST_NOISE = 5e-10
_TAGS = ("$blob", "$number", "$json")
_NUMBER = re.compile(r"[-+]?(\d{1,400}(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)


class Instant(str):
    """A query's result that is a moment, and not text that looks like one. It is spelt in UTC."""

    @classmethod
    def read(cls, cell: Any) -> Any:
        """With no offset it is UTC. What is not a time in ISO 8601 is returned as it is."""
        try:
            moment = datetime.fromisoformat(cell)
            moment = moment.replace(tzinfo=moment.tzinfo or UTC).astimezone(UTC)
        except (TypeError, ValueError, OverflowError):
            return cell
        return cls(re.sub(r"(\.\d*?[1-9])0+\b", r"\1", moment.isoformat()))


def to_cell(value: Any) -> Any:
    """A driver's value as a cell, without loss. Of a mapping, only the top level is dealt with."""
    if isinstance(value, bytes | bytearray | memoryview):
        return {"$blob": value.hex()}
    if isinstance(value, float) and not math.isfinite(value):
        return _tagged(Decimal(value))
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return _tagged(Decimal(value))
    if isinstance(value, Decimal):
        cell = _number(value)
        blurred = isinstance(cell, float) and float(f"{without_noise(cell):.14g}") != cell
        return _tagged(value) if blurred else cell
    if isinstance(value, dict) and len(value) == 1 and next(iter(value)) in _TAGS:
        return {"$json": value}
    return value


def from_cell(cell: Any) -> Any:
    """The inverse of `to_cell`."""
    if isinstance(cell, dict) and len(cell) == 1:
        with suppress(TypeError, ValueError, ArithmeticError):
            if "$json" in cell:
                return cell["$json"]
            if "$blob" in cell:
                return bytes.fromhex(cell["$blob"])
            if isinstance(cell.get("$number"), str):
                return Decimal(cell["$number"])
    return cell


def _number(value: Decimal) -> Any:
    """An int or a float, if one has just these digits."""
    if value.is_finite() and value == value.to_integral_value():
        return int(value) if -(2**63) <= value < 2**63 else _tagged(value)
    fits = value.is_finite() and Decimal(repr(float(value))) == value
    return float(value) if fits else _tagged(value)


def _tagged(value: Decimal) -> dict[str, str]:
    """Without the zeros at its end, so that 1.10 and 1.1 are one cell at any length."""
    if abs(value.adjusted()) > 1000:
        return {"$number": str(value)}
    digits = f"{value:f}"
    return {"$number": digits.rstrip("0").rstrip(".") if "." in digits else digits}


def without_noise(number: float) -> float:
    """The much shorter number that a float misses only by rounding error, or else the float itself.

    So 0.1 + 0.2 is 0.3. A subtraction leaves no finer bits than its operands had, which tells their
    error: 100.1 - 100 is 0.1. Only a float of over 15 digits can hold the error of a long sum.
    """
    if not (noise := last_bits(number)):
        return number
    finest_bit = 1 / number.as_integer_ratio()[1]
    if float(f"{number:.15g}") == number:
        noise = max(noise, min(2 * finest_bit, _MOST_NOISE))
    else:
        noise = max(noise, min(max(8 * finest_bit, abs(number) * 1e-13), _MOST_NOISE))
    short = round(number, max(4, -math.ceil(math.log10(noise) + 1.5)))
    return short if abs(short - number) <= noise else number


def last_bits(number: float) -> float:
    """How far another computation of a float can be from it. Two of 15 digits are always further.

    It is 0 for an amount of up to four places, however large.
    """
    if round(number, 4) == number:
        return 0.0
    finest_bit, unit = 1 / number.as_integer_ratio()[1], math.ulp(number)
    subtracted = finest_bit >= 256 * unit and float(f"{number:.15g}") != number
    return max(3 * unit, min(2 * finest_bit, _MOST_NOISE) if subtracted else 0)


def read_json(text: str | bytes) -> Any:
    """JSON as a cell in which each number keeps its digits. Raises ValueError if it is not JSON."""

    def number(digits: str) -> Any:
        return _number(Decimal(digits))

    try:
        cell = json.loads(
            text, parse_float=number, parse_int=number, parse_constant=number, object_hook=to_cell
        )
    except ArithmeticError:
        raise ValueError("a number is out of range") from None
    return JSON_NULL if cell is None else cell


def write_json(cell: Any) -> str:
    """The inverse of `read_json`."""
    value = from_cell(cell)
    if isinstance(value, dict):
        pairs = (f"{write_json(str(name))}: {write_json(item)}" for name, item in value.items())
        return f"{{{', '.join(pairs)}}}"
    if isinstance(value, list):
        return f"[{', '.join(map(write_json, value))}]"
    if isinstance(value, bytes):
        return f"x'{value.hex()}'"
    if isinstance(value, Decimal):
        return _tagged(value)["$number"]
    return json.dumps(value, ensure_ascii=False)


def show_cell(cell: Any) -> str:
    """A value as it appears in a diff."""
    return "JSON null" if cell == JSON_NULL else write_json(cell)


def freeze(cell: Any) -> Hashable:
    """A form that can be hashed, and is equal only for equal cells. Python's own True == 1."""
    if isinstance(cell, dict):
        return frozenset((name, freeze(item)) for name, item in cell.items())
    if isinstance(cell, list):
        return tuple(map(freeze, cell))
    return (bool, cell) if isinstance(cell, bool) else cell


def fit_cell(value: Any, kind: ColumnKind) -> Any:
    """A value from a suite's file, as a column of that kind would hold it."""
    if kind == "text" and isinstance(value, int | float):
        return str(value).lower()
    if kind == "json_text" and value is not None:
        if isinstance(value, str):
            with suppress(ValueError):
                read_json(value)
                return value
        cell = fit_cell(value, "json")
        return cell if isinstance(from_cell(cell), bytes) else write_json(cell)
    if kind in ("number", "decimal") and isinstance(value, str) and _NUMBER.fullmatch(value):
        return _number(Decimal(value))
    if isinstance(value, bool):
        return value if kind == "json" else int(value)
    if isinstance(value, float):
        written = Decimal(str(value))  # From YAML, it prints with all its digits.
        fits = kind == "number" or written == Decimal(repr(float(value)))
        return float(value) if fits else _number(written)
    if isinstance(value, list):
        return [fit_cell(item, "json") for item in value]
    if isinstance(value, dict):
        return {name: fit_cell(item, "json") for name, item in value.items()}
    return to_cell(value)


MAX_DEPTH = 100
"""How deep a value may be, so that the code which walks it can recurse."""
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep, which is the limit"


def is_too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        if not level:
            break
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) is dict or type(child) is list
        ]
    return bool(level)
