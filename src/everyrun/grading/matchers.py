"""Matchers: expected values that stand for more than one value, such as `{$between: [1, 5]}`."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from decimal import Decimal
from difflib import get_close_matches
from typing import Any

from everyrun.grading.matching import assign, canonical
from everyrun.records import (
    JSON_NULL,
    ColumnKind,
    InputError,
    Instant,
    fit_cell,
    from_cell,
    read_json,
    show_cell,
    to_cell,
    without_noise,
)
from everyrun.records.json_paths import decoded

_USAGE = {
    "$any": "true, not-null, or a list of the values that are allowed",
    "$add": "a number",
    "$between": "two numbers or two dates, the lower first. Either can be null",
    "$contains": "some text, an item, or a list of items",
    "$matches": "a regular expression",
    "$unordered": "a list",
}
_NOT_NULL = "not-null"

Same = Callable[[Any, Any], bool]


class Data(dict[str, Any]):
    """A mapping that a template gave, and that is therefore no matcher, whatever its keys."""


@dataclass(frozen=True, slots=True)
class Matcher:
    """A mapping with one of the matchers' names as its only key. The operand can hold others."""

    name: str
    operand: Any
    must_change: bool = False
    """It is all that an update asks for, so the row must not stay as it was."""

    def __hash__(self) -> int:
        return hash(self.name)

    def converted(self, convert: Callable[[Any], Any]) -> "Matcher":
        """With `convert` applied to the operand, where that is a value to compare with."""
        if self.name == "$any" and isinstance(self.operand, list):
            return replace(self, operand=list(map(convert, self.operand)))
        if self.name not in ("$contains", "$unordered") or isinstance(self.operand, dict):
            return self
        is_list = isinstance(self.operand, list)
        return replace(
            self, operand=convert(self.operand) if is_list else convert([self.operand])[0]
        )


def read_matchers(value: Any) -> Any:
    """A value from a task, with a `Matcher` for each mapping that is one. Raises InputError."""
    if isinstance(value, list):
        return list(map(read_matchers, value))
    if not isinstance(value, dict):
        return value
    if isinstance(value, Data):
        return dict(value)
    if len(value) > 1 and value.keys() <= _USAGE.keys():
        raise InputError(f"a matcher has one key, and this has {' and '.join(value)}. Keep one.")
    name, operand = next(iter(value.items())) if len(value) == 1 else ("", None)
    if name == "$json":
        is_escape = isinstance(operand, dict) and len(operand) == 1 and _meant(*operand)
        return operand if is_escape else value
    if name in _USAGE:
        return _matcher(name, read_matchers(operand))
    if meant := _meant(name):
        raise InputError(
            f'there is no matcher "{name}". Did you mean "{meant}"? If it is data, write '
            f"{{$json: {{{name}: ...}}}}."
        )
    return {name: read_matchers(item) for name, item in value.items()}


def _meant(key: str) -> str | None:
    """The matcher that a key is, or nearly is."""
    if not key.startswith("$"):
        return None
    swapped = [name for name in _USAGE if sorted(name) == sorted(key.lower())]
    return next(iter(swapped or get_close_matches(key.lower(), _USAGE, 1, 0.8)), None)


def _matcher(name: str, operand: Any) -> Matcher:
    if has_matcher(operand, "$add"):
        raise InputError(f"$add cannot stand inside {name}, where it has no one earlier value.")
    if name == "$any":
        operand = True if operand in (None, {}) else operand
        valid = operand is True or operand == _NOT_NULL or (isinstance(operand, list) and operand)
    elif name == "$add":
        valid = _number(operand) is not None
    elif name == "$between":
        valid = isinstance(operand, list) and len(operand) == 2 and _is_range(*operand)
    elif name == "$contains":
        valid = operand not in (None, "", [], {})
    elif name == "$matches":
        valid = isinstance(operand, str) and operand
        try:
            re.compile(operand if valid else "")
        except re.error as error:
            raise InputError(f"$matches: the regular expression is not valid: {error}.") from None
    else:
        valid = isinstance(operand, list)
    if not valid:
        raise InputError(f"{name} takes {_USAGE[name]}, and has {show_cell(as_written(operand))}.")
    return Matcher(name, operand)


def _is_range(low: Any, high: Any) -> bool:
    ends = [end for end in (low, high) if end is not None]
    for read in (_number, _moment):
        if ends and all(read(end) is not None for end in ends):
            return _is_between(ends[0], low, high, in_json=False)
    return False


def has_matcher(value: Any, name: str | None = None) -> bool:
    """Whether there is one anywhere in the value; with `name`, one of that name."""
    if isinstance(value, Matcher):
        return name in (None, value.name) or has_matcher(value.operand, name)
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return any(has_matcher(item, name) for item in items)


def as_written(value: Any) -> Any:
    """Plain JSON again, to store and to show."""
    if isinstance(value, Matcher):
        return {value.name: as_written(value.operand)}
    if isinstance(value, dict):
        return {name: as_written(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(as_written, value))
    return fit_cell(value, "json") if isinstance(value, float) else value


def with_sums(wanted: Any, before: Any) -> Any:
    """The expected value with each `$add` worked out from what was in its place."""
    if isinstance(wanted, Matcher) and wanted.name == "$add":
        start, amount = _number(before), _number(wanted.operand)
        if start is None or amount is None:
            raise InputError(f"$add needs a number to add to, and finds {show_cell(before)}.")
        return to_cell(start + amount)
    if not isinstance(wanted, dict | list) or not has_matcher(wanted, "$add"):
        return wanted
    before = decoded(before)
    if isinstance(wanted, dict):
        old = before if isinstance(before, dict) else {}
        return {name: with_sums(item, old.get(name)) for name, item in wanted.items()}
    items = dict(enumerate(before)) if isinstance(before, list) else {}
    return [with_sums(item, items.get(index)) for index, item in enumerate(wanted)]


def cell_matches(wanted: Any, cell: Any, kind: ColumnKind) -> bool:
    """Whether a cell of that kind of column is what a value that holds matchers asks for."""
    if isinstance(wanted, Matcher) and wanted.name == "$any" and isinstance(wanted.operand, list):
        return any(cell_matches(each, cell, kind) for each in wanted.operand)
    is_document = isinstance(from_cell(wanted), dict | list)
    if not is_document and not isinstance(wanted, Matcher):
        return canonical(fit_cell(wanted, kind), kind) == canonical(cell, kind)
    if kind == "json_text" and isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            cell = read_json(cell)
    elif kind != "json" and (is_document or wanted.name in ("$contains", "$unordered")):
        cell = decoded(cell)
    return matches(wanted, cell, _same_json, in_json=kind in ("json", "json_text"))


def matches(wanted: Any, value: Any, same: Same, *, in_json: bool = True) -> bool:
    """Whether the value is what is asked for. `same` compares the parts that hold no matcher.

    Unless it is `in_json`, where types are strict, a number may be given as text and the reverse.
    """
    if value is ...:
        return False
    if not has_matcher(wanted):
        return same(wanted, value)

    def fits(part: Any, item: Any) -> bool:
        return matches(part, item, same)

    value = from_cell(value)
    if isinstance(wanted, dict):
        is_alike = isinstance(value, dict) and wanted.keys() == value.keys()
        return is_alike and all(fits(part, value[name]) for name, part in wanted.items())
    if isinstance(wanted, list):
        is_alike = isinstance(value, list) and len(wanted) == len(value)
        return is_alike and all(map(fits, wanted, value))
    name, operand = wanted.name, wanted.operand
    if name == "$any":
        if isinstance(operand, list):
            return any(matches(each, value, same, in_json=in_json) for each in operand)
        return operand is True or value is not None
    if name == "$between":
        return _is_between(value, *operand, in_json=in_json)
    if name == "$matches":
        text = show_cell(value) if not in_json and _number(value) is not None else None
        text = value if isinstance(value, str) else text
        is_anchored = operand.startswith("^") or re.search(r"(?<!\\)\$$", operand)
        find = re.search if is_anchored else re.fullmatch
        return text is not None and find(operand, text, re.DOTALL) is not None
    return _has_parts(name, operand, value, fits)


def _has_parts(name: str, operand: Any, value: Any, fits: Same) -> bool:
    """Whether `$contains` or `$unordered` holds. In a list, each part needs an item of its own."""
    parts = operand if isinstance(operand, list) else [operand]
    if name == "$contains" and isinstance(value, str):
        words = [part for part in parts if isinstance(part, str | int | float)]
        return words == parts and all(_holds(value, word) for word in words)
    if name == "$contains" and isinstance(value, dict) and isinstance(operand, dict):
        return all(fits(part, value.get(key, ...)) for key, part in operand.items())
    if not isinstance(value, list) or (name == "$unordered" and len(parts) != len(value)):
        return False
    fitting = {
        index: [number for number, item in enumerate(value) if fits(part, item)]
        for index, part in enumerate(parts)
    }
    return len(assign(fitting)) == len(parts)


def _holds(text: str, part: str | float) -> bool:
    """Text may be anywhere, and in any case. A number must not be a piece of another number."""
    if isinstance(part, str | bool):
        return str(part).casefold() in text.casefold()
    zeros = "0*" if "." in str(part) else ""
    pattern = rf"(?<!\d)(?<!\d\.){re.escape(str(part))}{zeros}(?!\d|\.0*[1-9])"
    return re.search(pattern, text) is not None


def unmet(wanted: Any, cell: Any) -> Any:
    """The expected value for a diff, in which a matcher that holds gives way to what it matched."""
    if not isinstance(wanted, dict | list) or not has_matcher(wanted):
        return as_written(wanted)

    def part(expected: Any, item: Any) -> Any:
        return item if matches(expected, item, _same_json) else unmet(expected, item)

    value = decoded(cell)
    if isinstance(wanted, dict):
        found = value if isinstance(value, dict) else {}
        return {name: part(each, found.get(name, ...)) for name, each in wanted.items()}
    items = dict(enumerate(value)) if isinstance(value, list) else {}
    return [part(each, items.get(index, ...)) for index, each in enumerate(wanted)]


def _same_json(wanted: Any, value: Any) -> bool:
    one, other = (None if each == JSON_NULL else each for each in (wanted, value))
    return canonical(fit_cell(one, "json")) == canonical(other)


def _is_between(value: Any, low: Any, high: Any, *, in_json: bool) -> bool:
    read: Callable[[Any], Any] = _moment
    if _number(high if low is None else low) is not None:
        read = _number
        if in_json and isinstance(value, str):
            return False
    elif high is not None:
        with suppress(ValueError):  # A day lasts until its end.
            high = f"{date.fromisoformat(high)}T23:59:59.999999"
    found = read(value)
    if found is None:
        return False
    return (low is None or read(low) <= found) and (high is None or found <= read(high))


def _number(cell: Any) -> Decimal | None:
    value = from_cell(fit_cell(cell, "decimal") if isinstance(cell, str) else cell)
    if isinstance(value, bool) or not isinstance(value, int | float | Decimal):
        return None
    if type(value) is float and Decimal(value).is_finite():
        value = without_noise(value)
    return number if (number := Decimal(str(value))).is_finite() else None


def _moment(cell: Any) -> str | None:
    """In UTC, where the order of the texts is that of the times."""
    moment = Instant.read(cell) if isinstance(cell, str) else None
    return moment if isinstance(moment, Instant) else None
