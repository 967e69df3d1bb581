"""JSON to and from text: quickly for model APIs, and without loss for logs."""

import json
from typing import Any

import orjson

from everyrun.messages.values import Unreadable
from everyrun.records import TOO_DEEP, is_too_deep

# NaN and Infinity are not JSON, but Python writes them. They are read as unknown. Logs are read by
# the standard library: orjson rounds 128-bit trace ids, and refuses half a surrogate pair.
DECODER = json.JSONDecoder(parse_constant=lambda _: None)


def parse_at(text: str, start: int) -> tuple[Any, int]:
    """The value that starts there, and where it ends. Raises JSONDecodeError or Unreadable."""
    try:
        return DECODER.raw_decode(text, start)
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except json.JSONDecodeError:
        raise
    except ValueError:
        raise Unreadable("holds a number with thousands of digits") from None


def decode_embedded(value: Any) -> Any:
    """The object or array that a string holds as JSON, even twice encoded; else the value."""
    inner = value
    while isinstance(inner, str) and (text := inner.strip()).startswith(("{", "[", '"')):
        try:
            inner, end = parse_at(text, 0)
        except (json.JSONDecodeError, Unreadable):
            return value
        if end != len(text) or is_too_deep(inner):
            return value
    return inner if isinstance(inner, dict | list) else value


def encode_json(value: Any) -> bytes:
    """The value as compact JSON, for a request."""
    try:
        return orjson.dumps(value)
    except TypeError:  # Half a surrogate pair, or an integer beyond 64 bits.
        return json.dumps(value, ensure_ascii=False, default=str).encode(errors="replace")


def decode_json(content: bytes) -> Any:
    """The JSON value, or None. A broken character in a reply is no reason to ask for another."""
    try:
        return orjson.loads(content)
    except ValueError:
        try:
            return orjson.loads(encode_json(json.loads(content.decode(errors="replace"))))
        except (ValueError, RecursionError):
            return None


def json_line(value: Any) -> bytes:
    """Strict JSON on one line, in UTF-8."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:
        return json_line(DECODER.decode(json.dumps(value)))
    # A lone surrogate becomes \udXXX, which is also its JSON escape.
    return text.encode(errors="backslashreplace")
