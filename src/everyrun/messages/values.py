"""Reads data that nobody has validated: JSON, or a framework's objects.

A value of the wrong type counts as absent.
"""

import json
import math
from collections.abc import Iterator, Mapping
from typing import Any

JsonObject = dict[str, Any]

_WITHOUT_FIELDS = (type(None), str, bytes, int, float, list)


class Unreadable(Exception):
    """A message, record or file cannot be read. The text says why, and the caller adds where."""


def is_object(value: Any) -> bool:
    """Whether the value has fields: it is a mapping, or an object with attributes."""
    return not isinstance(value, _WITHOUT_FIELDS)


def pick(value: Any, *paths: str) -> Any:
    """The first of these keys or attributes that is not None. "a/b" is the field b of a."""
    is_mapping = type(value) is dict or isinstance(value, Mapping)
    if is_mapping or is_object(value):
        for path in paths:
            name, _, rest = path.partition("/")
            found = value.get(name) if is_mapping else getattr(value, name, None)
            if found is not None and (not rest or (found := pick(found, rest)) is not None):
                return found
    return None


def has(value: Any, *keys: str) -> bool:
    """Whether a dict has all these keys, or an object has all these attributes set."""
    if isinstance(value, dict):
        return all(key in value for key in keys)
    return all(pick(value, key) is not None for key in keys)


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    if isinstance(value, list):
        return value
    return list(value) if isinstance(value, tuple | Iterator) else []


def as_name(value: Any) -> str:
    """An id or a name, which sources write as text or as a whole number."""
    if isinstance(value, str):
        return str.__str__(value)  # The value of an enum, and not its name.
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # A data frame turns 7 into 7.0.
    return str(value) if type(value) is int else ""


def as_text(value: Any) -> str:
    """Text as it is, nothing for None, and any other value as JSON."""
    if value is None or isinstance(value, str):
        return value or ""
    try:
        return json.dumps(value, ensure_ascii=False)
    except TypeError:
        from pydantic_core import to_jsonable_python

        plain = to_jsonable_python(value, fallback=str, bytes_mode="hex")
        return json.dumps(plain, ensure_ascii=False)


def as_number(value: Any) -> float | None:
    if type(value) not in (int, float, str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def non_empty(**facts: Any) -> dict[str, Any]:
    """The keyword arguments that are not None or empty."""
    return {name: fact for name, fact in facts.items() if fact not in (None, "", [], {})}


def describe_value(value: Any) -> str:
    """A value in a few words, for a message. It shows keys but never content."""
    if isinstance(value, dict) and value:
        keys = ", ".join(json.dumps(key[:40]) for key in list(value)[:8])
        return f"an object with the keys {keys}{', ...' if len(value) > 8 else ''}"
    if isinstance(value, list) and value:
        return "a list"
    kinds = {dict: "an empty object", list: "an empty list", str: "text", bool: "true or false"}
    return "missing or null" if value is None else kinds.get(type(value), "a number")
