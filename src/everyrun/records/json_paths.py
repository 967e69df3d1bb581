"""Walks JSON values: their leaves, and the paths at which two cells that hold JSON differ."""

import re
from collections.abc import Callable, Hashable, Iterator
from contextlib import suppress
from typing import Any, NamedTuple

from everyrun.records.cells import (
    from_cell,
    is_too_deep,
    read_json,
    show_cell,
    without_noise,
    write_json,
)

_ABSENT = "nothing"


class Difference(NamedTuple):
    """One place where two values differ, with each side as text to show."""

    path: str
    """The column, and the way to the place inside it: `reservation.flights[1].date`."""
    one: str
    other: str


def differences(column: str, one: Any, other: Any) -> list[Difference]:
    """Each place inside two JSON documents, which may be stored as text. Else the whole cells."""
    left, right = decoded(one), decoded(other)
    if _is_same_kind(left, right) and (found := list(_walk(column, left, right))):
        return found
    shown = show_cell(left), show_cell(right)
    if shown[0] == shown[1] or _key(left) == _key(right):  # Only the text differs, as in spacing.
        shown = show_cell(one), show_cell(other)
    return [Difference(column, *shown)]


def decoded(cell: Any) -> Any:
    """Text that is a JSON mapping or list, as that. Any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return cell if is_too_deep(document := read_json(cell)) else document
    return cell


def leaves(value: Any, name: str = "") -> Iterator[tuple[str, Any]]:
    """Each plain value inside some JSON, with the key that it is under."""
    if isinstance(value, dict):
        for key, item in value.items():
            yield from leaves(item, str(key))
    elif isinstance(value, list):
        for item in value:
            yield from leaves(item, name)
    else:
        yield name, value


def map_leaves(value: Any, convert: Callable[[Any], Any], *, keys: bool = False) -> Any:
    """A copy of some JSON with each plain value converted, and with `keys`, each key too."""
    if isinstance(value, dict):
        return {
            convert(key) if keys else key: map_leaves(item, convert, keys=keys)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [map_leaves(item, convert, keys=keys) for item in value]
    return convert(value)


def _is_same_kind(one: Any, other: Any) -> bool:
    """Two lists or two mappings. A matcher, such as `{"$any": true}`, is shown whole."""
    one, other = from_cell(one), from_cell(other)
    if isinstance(one, dict) and isinstance(other, dict):
        is_matcher = len(one) == 1 and str(*one).startswith("$") and one.keys() != other.keys()
        return not is_matcher
    return isinstance(one, list) and isinstance(other, list)


def _walk(path: str, one: Any, other: Any) -> Iterator[Difference]:
    if not _is_same_kind(one, other):
        if _key(one) != _key(other):
            yield Difference(path, *(_ABSENT if v is ... else write_json(v) for v in (one, other)))
        return
    one, other = from_cell(one), from_cell(other)
    if isinstance(one, dict):
        for name in one | other:
            is_word = re.fullmatch(r"[\w$-]+", name)
            step = f".{name}" if is_word else f"[{write_json(name)}]"
            yield from _walk(path + step, one.get(name, ...), other.get(name, ...))
        return
    one, other = list(one), list(other)
    # So that an item which was added or removed does not make all those after it differ.
    while one and other and len(one) != len(other) and _key(one[-1]) == _key(other[-1]):
        del one[-1], other[-1]
    for index in range(max(len(one), len(other))):
        left, right = (items[index] if index < len(items) else ... for items in (one, other))
        yield from _walk(f"{path}[{index}]", left, right)


def _key(value: Any) -> Hashable:
    if isinstance(value, dict):
        return frozenset((name, _key(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(map(_key, value))
    if isinstance(value, float) and value - value == 0:
        return without_noise(value)
    return (bool, value) if isinstance(value, bool) else value
