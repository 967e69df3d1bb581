"""A span's attributes by dotted name, however its exporter wrote them."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from everyrun.traces.fields import as_dict, as_list, as_name, pick


@dataclass(frozen=True, slots=True)
class Attributes:
    values: dict[str, Any]
    pointer: str
    """Of the span or the event that has them."""

    @classmethod
    def of(cls, owner: Any, pointer: str) -> "Attributes":
        given = pick(owner, "attributes", "tags")
        if isinstance(given, list):
            return cls(_pairs(given), pointer)
        # Phoenix's data frames have a column for each attribute.
        columns = {k: v for k, v in as_dict(owner).items() if k.startswith("attributes.")}
        flat = {key.removeprefix("attributes."): value for key, value in columns.items()}
        return cls(dict(_flattened(flat | as_dict(given), "")), pointer)

    def get(self, *names: str) -> Any:
        """The first of these that is set."""
        return next((v for name in names if (v := self.values.get(name)) not in (None, "")), None)

    def indexed(self, name: str) -> list["Attributes"]:
        """The items of a list, whether it is kept whole or flattened to NAME.0.KEY."""
        if whole := as_list(self.values.get(name)):
            return [Attributes(dict(_flattened(as_dict(item), "")), self.pointer) for item in whole]
        items: defaultdict[str, dict[str, Any]] = defaultdict(dict)
        for key, value in self.values.items():
            if key.startswith(f"{name}."):
                index, _, rest = key[len(name) + 1 :].partition(".")
                if index.isdecimal():
                    items[index][rest] = value
        in_order = sorted(items, key=lambda index: (len(index), index))
        return [Attributes(items[index], self.pointer) for index in in_order]


def _flattened(values: dict[str, Any], prefix: str) -> Iterator[tuple[str, Any]]:
    """An object is kept whole too, since it may be a value, such as a tool's arguments."""
    for key, value in values.items():
        yield prefix + key, value
        if isinstance(value, dict) and len(prefix + key) < 100:
            yield from _flattened(value, f"{prefix}{key}.")


def _pairs(pairs: Any) -> dict[str, Any]:
    return {as_name(pick(pair, "key")): _any_value(pick(pair, "value")) for pair in as_list(pairs)}


def _any_value(value: Any) -> Any:
    """OTLP wraps each value in an object that names its type."""
    if not isinstance(value, dict):
        return value
    kind, inner = next(iter(value.items()), ("", None))
    if kind in ("arrayValue", "array_value"):
        return [_any_value(item) for item in as_list(pick(inner, "values"))]
    return _pairs(pick(inner, "values")) if kind in ("kvlistValue", "kvlist_value") else inner
