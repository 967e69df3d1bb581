"""Records to JSON and back."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")
_MAX_DEPTH = 200
_MAX_INTEGER_BITS = 10_000
_adapter = cache(TypeAdapter)


def encode(record: Any) -> str:
    """Strict JSON, whatever the record holds. NaN and the infinities become null."""
    try:
        return orjson.dumps(record, default=_plain).decode()
    except orjson.JSONEncodeError:
        # A model can write half an emoji or a 30-digit number, and orjson refuses both.
        return whole_characters(json.dumps(_portable(record, 0), ensure_ascii=False))


def whole_characters(text: str) -> str:
    """The text without lone surrogates, which UTF-8 cannot hold."""
    return _SURROGATE.sub("\ufffd", text)


def decode(kind: type[T], text: str | bytes) -> T:
    """The record that `encode` wrote. Raises ValueError if the text is no such record."""
    adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
    try:
        return adapter.validate_json(text)
    except ValidationError:
        # Pydantic's parser is twice as fast, and refuses nesting as deep as `encode` can write.
        return adapter.validate_python(json.loads(text))


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        return dict(value)
    if isinstance(value, tuple | set | frozenset):
        return list(value)
    return float(value) if isinstance(value, float) else str(value)


def _portable(value: Any, depth: int) -> Any:
    if depth > _MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {str(name): _portable(item, depth + 1) for name, item in value.items()}
    if isinstance(value, list):
        return [_portable(item, depth + 1) for item in value]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, int) and value.bit_length() > _MAX_INTEGER_BITS:
        return hex(value)  # Python neither writes nor reads that many decimal digits.
    return value if isinstance(value, str | int | None) else _portable(_plain(value), depth)
