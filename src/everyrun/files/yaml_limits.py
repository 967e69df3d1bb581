"""Bounds on a YAML document, counted with its aliases expanded, and without expanding them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from everyrun.files.nesting import MAX_DEPTH, TOO_DEEP
from everyrun.records import InputError

MAX_YAML_BYTES = 64 * 2**20
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 100_000_000

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


@dataclass(slots=True)
class _Size:
    values: int = 0
    characters: int = 0
    depth: int = 0

    def add(self, values: int, characters: int, depth: int) -> None:
        self.values += values
        self.characters += characters
        self.depth = max(self.depth, depth)


def bounded_events(text: str, path: Path, first_line: int = 1) -> Iterator[Any]:
    """The parser's events. Raises InputError at the one that passes a limit."""
    anchors: dict[str | None, _Size] = {}
    opened: list[tuple[str | None, _Size]] = [(None, _Size())]
    aliased = _Size()
    events: Iterator[Any] = yaml.parse(text, YAML_LOADER)
    for event in events:
        problem = None
        if isinstance(event, yaml.ScalarEvent):
            opened[-1][1].add(1, len(event.value), 0)
            if event.anchor:
                anchors[event.anchor] = _Size(1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            opened.append((event.anchor, _Size(values=1)))
            problem = _excess(len(opened) - 1, aliased)
        elif isinstance(event, yaml.CollectionEndEvent):
            anchor, size = opened.pop()
            size.depth += 1
            anchors[anchor] = size
            opened[-1][1].add(size.values, size.characters, size.depth)
        elif isinstance(event, yaml.AliasEvent):
            size = anchors.get(event.anchor, _Size())
            for total in (opened[-1][1], aliased):
                total.add(size.values, size.characters, size.depth)
            problem = _excess(len(opened) - 1 + size.depth, aliased)
        if problem:
            raise InputError(problem, f"{path}:{first_line + event.start_mark.line}")
        yield event


def _excess(depth: int, aliased: _Size) -> str | None:
    if depth > MAX_DEPTH:
        return f"this is {TOO_DEEP}."
    if aliased.values > MAX_ALIASED_VALUES:
        return f"aliases expand to over {MAX_ALIASED_VALUES:,} values. Split the file."
    if aliased.characters > MAX_ALIASED_CHARACTERS:
        return f"aliases expand to over {MAX_ALIASED_CHARACTERS:,} characters. Split the file."
    return None
