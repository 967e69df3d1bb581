"""Reads fields of JSON that nobody has validated. A value of the wrong type counts as absent."""

import json
import math
from datetime import UTC, datetime
from typing import Any

from everyrun.records import Outcome
from everyrun.traces.format import Unreadable


def as_dict(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def as_name(value: Any) -> str:
    """An id or a name, which sources write as text or as a whole number."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))  # A data frame turns 7 into 7.0.
    return str(value) if type(value) in (str, int) else ""


def as_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, ensure_ascii=False)


def as_number(value: Any) -> float | None:
    if type(value) not in (int, float, str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) else None


def as_count(value: Any) -> int | None:
    number = as_number(value)
    return (
        int(number) if number is not None and number.is_integer() and 0 <= number < 1e12 else None
    )


def as_time(value: Any) -> float | None:
    """Seconds since 1970, from ISO 8601, a [seconds, nanoseconds] pair or a number in any unit."""
    if isinstance(value, list) and len(value) == 2:
        return (as_count(value[0]) or 0) + (as_count(value[1]) or 0) / 1e9
    if (number := as_number(value)) is not None:
        scale = next((scale for scale in (1, 1e3, 1e6, 1e9) if 0 <= number / scale < 1e11), None)
        return number / scale if scale else None
    try:
        moment = datetime.fromisoformat(as_name(value))
    except ValueError:
        return None
    seconds = moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    return seconds if 0 <= seconds < 1e11 else None


def timestamp(value: Any) -> str | None:
    seconds = as_time(value)
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds") if seconds else None


def pick(value: Any, *paths: str) -> Any:
    """The first of these that is not null. A path steps into objects with "/"."""
    if not isinstance(value, dict):
        return None
    for path in paths:
        found = value.get(path)
        if "/" in path:
            first, _, rest = path.partition("/")
            found = pick(value.get(first), rest)
        if found is not None:
            return found
    return None


def has(value: Any, *keys: str) -> bool:
    return isinstance(value, dict) and all(key in value for key in keys)


def known(**facts: Any) -> dict[str, Any]:
    return {name: fact for name, fact in facts.items() if fact not in (None, "", [], {})}


def required_list(record: Any, key: str) -> list[Any]:
    found = pick(record, key)
    if not isinstance(found, list):
        raise Unreadable(f'"{key}" should be a list, but is {kind_of(found)}')
    return found


def required_name(record: Any, key: str) -> str:
    if not (name := as_name(pick(record, key))):
        raise Unreadable(f'"{key}" should be an id, but is {kind_of(pick(record, key))}')
    return name


def kind_of(value: Any) -> str:
    """A value in a few words, for a message. It shows keys but never content."""
    if isinstance(value, dict) and value:
        keys = ", ".join(json.dumps(key[:40]) for key in list(value)[:8])
        return f"an object with the keys {keys}{', ...' if len(value) > 8 else ''}"
    if isinstance(value, list) and value:
        return "a list"
    kinds = {dict: "an empty object", list: "an empty list", str: "text", bool: "true or false"}
    return "missing or null" if value is None else kinds.get(type(value), "a number")


def outcome_of(reward: Any) -> Outcome:
    """Only full marks pass, within tau-bench's tolerance of one in a million."""
    if isinstance(reward, bool):
        return "passed" if reward else "failed"
    if reward is None:
        return "unscored"
    if (number := as_number(reward)) is None:
        raise Unreadable(f"the verdict should be a number, true or false, but is {kind_of(reward)}")
    if number > 1 + 1e-6:
        return "unscored"  # On some other scale, whose full marks are not known.
    return "passed" if number >= 1 - 1e-6 else "failed"
