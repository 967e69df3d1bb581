"""What a reply's headers say about waiting, and about the allowance that is left."""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

_NUMBER = r"\d+(?:\.\d+)?"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "": 1}
_PART = re.compile(rf"({_NUMBER})(ms|s|m|h|)")
_DURATION = re.compile(rf"{_NUMBER}|(?:{_NUMBER}(?:ms|s|m|h))+")
_ALLOWANCES = [
    (unit, [pattern.format(part) for part in ("limit", "remaining", "reset")])
    for unit, pattern in [
        ("requests", "x-ratelimit-{}-requests"),
        ("tokens", "x-ratelimit-{}-tokens"),
        ("requests", "anthropic-ratelimit-requests-{}"),
        ("tokens", "anthropic-ratelimit-input-tokens-{}"),
    ]
]


class Allowance(NamedTuple):
    unit: str
    limit: int
    remaining: int
    full_in: float


def seconds_until(text: str) -> float | None:
    """From "7", "2m59.56s", an HTTP date or an RFC 3339 time."""
    from email.utils import parsedate_to_datetime

    if _DURATION.fullmatch(text := text.strip()):
        return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    for parse in (datetime.fromisoformat, parsedate_to_datetime):
        try:
            moment = parse(text)
        except ValueError:
            continue
        moment = moment if moment.tzinfo else moment.replace(tzinfo=UTC)
        return max((moment - datetime.now(UTC)).total_seconds(), 0.0)
    return None


def retry_after(headers: Mapping[str, str]) -> float | None:
    if re.fullmatch(_NUMBER, milliseconds := headers.get("retry-after-ms", "")):
        return float(milliseconds) / 1000
    return seconds_until(headers.get("retry-after", ""))


def allowances(headers: Mapping[str, str]) -> Iterator[Allowance]:
    for unit, names in _ALLOWANCES:
        if names[0] in headers:
            limit, remaining, reset = (headers.get(name, "") for name in names)
            if limit.isdecimal() and remaining.isdecimal() and (full_in := seconds_until(reset)):
                yield Allowance(unit, int(limit), int(remaining), full_in)
