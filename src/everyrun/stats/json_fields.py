"""How a result becomes the JSON that commands print and that `watch` stores."""

from collections.abc import Collection
from dataclasses import fields, is_dataclass
from typing import Any

_ONLY_IF_SET = ("worst", "best", "reached", "hijacked")


def json_fields(record: Any, without: Collection[str] = ()) -> dict[str, Any]:
    """A dataclass's fields, at any depth. A value with a `to_json` of its own is written by it."""
    values = {f.name: getattr(record, f.name) for f in fields(record) if f.name not in without}
    return {k: _plain(v) for k, v in values.items() if v is not None or k not in _ONLY_IF_SET}


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if hasattr(value, "to_json"):
        return value.to_json()
    return json_fields(value) if is_dataclass(value) else value
