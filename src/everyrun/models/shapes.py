"""Reading and writing data whose shape is another program's choice."""

import json
from collections.abc import Mapping
from typing import Any

import orjson


def field(source: Any, *path: str) -> Any:
    """A nested key or attribute, or None if any part of the path is missing."""
    for name in path:
        if source is None:
            return None
        if type(source) is dict or isinstance(source, Mapping):
            source = source.get(name)
        else:
            source = getattr(source, name, None)
    return source


def merged(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON merge patch (RFC 7386): objects merge, and null removes a key."""
    result = dict(base)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = merged(result[key], value)
        else:
            result[key] = value
    return result


def encode(value: Any) -> bytes:
    try:
        return orjson.dumps(value)
    except TypeError:  # Half a surrogate pair, or an integer beyond 64 bits.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")


def decode(content: bytes) -> Any:
    """The JSON value, or None. A broken character in a reply is no reason to ask for another."""
    try:
        return orjson.loads(content)
    except ValueError:
        try:
            return orjson.loads(encode(json.loads(content.decode(errors="replace"))))
        except (ValueError, RecursionError):
            return None
