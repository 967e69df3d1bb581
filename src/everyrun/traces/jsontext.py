"""JSON in and out. The standard library, because orjson rounds 128-bit trace ids to floats and
refuses the lone surrogates that cut-off model output contains."""

import json
from typing import Any

from everyrun.files import TOO_DEEP, is_too_deep
from everyrun.traces.format import Unreadable

# NaN and Infinity are not JSON, but Python writes them. They are read as unknown.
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


def embedded(value: Any) -> Any:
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


def to_bytes(value: Any) -> bytes:
    """Strict JSON on one line, in UTF-8."""
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except ValueError:
        return to_bytes(DECODER.decode(json.dumps(value)))
    # A lone surrogate becomes \udXXX, which is also its JSON escape.
    return text.encode(errors="backslashreplace")
