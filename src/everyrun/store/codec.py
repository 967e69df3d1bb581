"""Records to JSON and back."""

import json
import re
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

import orjson
from pydantic import TypeAdapter

T = TypeVar("T")

_SURROGATE = re.compile("[\ud800-\udfff]")


def encode(record: Any) -> str:
    try:
        return orjson.dumps(record, default=_plain).decode()
    except orjson.JSONEncodeError:
        # A model can write half an emoji or a 30-digit number, and orjson refuses both.
        text = json.dumps(record, default=_plain, ensure_ascii=False, skipkeys=True)
        return _SURROGATE.sub("\ufffd", text)


def decode(kind: type[T], text: str | bytes) -> T:
    adapter: TypeAdapter[T] = _adapter(kind)  # type: ignore[arg-type]
    return adapter.validate_python(json.loads(text))


@cache
def _adapter(kind: type[Any]) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in fields(value)}
    return float(value) if isinstance(value, float) else str(value)
