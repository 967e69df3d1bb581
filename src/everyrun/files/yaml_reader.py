"""Reads YAML with its line numbers and within limits, and never retypes what was meant as text."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from everyrun.files.text import read_text
from everyrun.records import MAX_DEPTH, TOO_DEEP, InputError

_WORDS = {"": None, "~": None, "null": None, "true": True, "false": False}
_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,99})(\.[0-9]+)?")
_LINE_BREAK = re.compile("[\n\x85\u2028\u2029]")
_HASH_AND_ID = re.compile(r" (#[A-Za-z-]*\d\w*)")
# Text copied from a web page has these for spaces, and YAML takes them for letters.
_FALSE_SPACE = re.compile(r"(?:[ -]*|[ -]*[\w-]+:)\xa0")
_USE_SPACES = "this line has a no-break space (U+00A0) where YAML needs a plain one. Retype it."
# The rest of 1,250.00, 1,000 or $1,250. A bare [1,250] is more likely two numbers.
_SPLIT_AMOUNT = re.compile(
    r"(?<=\d),(\d{3}\.\d+|0\d\d\b)|((?<=[$€£]\d)|(?<=[$€£]\d\d)|(?<=[$€£]\d{3})),\d{3}\b"
)

MAX_YAML_BYTES = 64 * 2**20
MAX_ALIASED_VALUES = 1_000_000
MAX_ALIASED_CHARACTERS = 100_000_000

YAML_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class WrittenFloat(float):
    """A float that prints as it was written, so that 1.10 is still "1.10" where text is wanted."""

    text: str

    @classmethod
    def of(cls, text: str) -> "WrittenFloat":
        value = cls(text)
        value.text = text
        return value

    def __str__(self) -> str:
        return self.text


@dataclass(frozen=True, slots=True)
class Document:
    """A YAML file's data, and the line of each value."""

    path: Path
    data: Any
    lines: dict[int, dict[Any, int]] = field(default_factory=dict)
    """For each list and mapping in `data`, by its id, the line of each entry."""

    def at(self, *location: Any) -> Any:
        node = self.data
        for part in location:
            node = node[part]
        return node

    def where(self, *location: Any) -> str:
        """`file:line` of the value at that path, or of the nearest one above it."""
        node, line = self.data, 1
        for part in location:
            if part in self.lines.get(id(node), {}):
                node, line = node[part], self.lines[id(node)][part]
        return f"{self.path}:{line}"


def read_yaml(path: Path) -> Document:
    """Read a YAML file. Raises InputError, which names the line.

    Only true, false, null and plain decimals are typed: `no`, `01234` and `12:30` are text.
    """
    text = read_text(path, MAX_YAML_BYTES)
    try:
        return _Builder(path, text, bounded_events(text, path)).document()
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        for mark in filter(None, (error.problem_mark, error.context_mark)):
            if any(map(_FALSE_SPACE.match, _LINE_BREAK.split(text)[mark.line : mark.line + 1])):
                raise InputError(_USE_SPACES, f"{path}:{mark.line + 1}") from None
        start = error.context_mark
        opened = f" {error.context} from line {start.line + 1}" if start else ""
        raise InputError(
            f"this is not valid YAML: {error.problem}{opened}. Indent with spaces, and put quotes "
            'around text that holds ": " or starts with a symbol.',
            f"{path}:{line}",
        ) from None
    except yaml.reader.ReaderError as error:
        code = error.character  # The only error that comes with no line.
        line = text.count("\n", 0, text.find(chr(code))) + 1
        raise InputError(
            f"this is not valid YAML: remove the control character U+{code:04X}.", f"{path}:{line}"
        ) from None


class _Builder:
    def __init__(self, path: Path, text: str, events: Iterator[Any]) -> None:
        self._path = path
        self._source = _LINE_BREAK.split(text)
        self._events = events
        self._lines: dict[int, dict[Any, int]] = {}
        self._kept: list[Any] = []  # Keeps every container alive, so that no id is used twice.
        self._anchors: dict[str, Any] = {}

    def document(self) -> Document:
        data = None
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value = self._value(next(self._events))
                if data is not None and value is not None:
                    raise self._error(event, 'a second document starts here. Remove the "---".')
                data = data if value is None else value
        return Document(self._path, data, self._lines)

    def _error(self, event: Any, message: str) -> InputError:
        return InputError(message, f"{self._path}:{_line(event)}")

    def _value(self, event: Any) -> Any:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        if event.tag not in (None, "!", "tag:yaml.org,2002:str"):
            raise self._error(event, f'the tag "{event.tag}" is not supported. Quote the value.')
        value: Any
        if isinstance(event, yaml.ScalarEvent):
            value = event.value if event.style or event.tag else self._unquoted(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence()
        else:
            value = self._mapping(in_braces=bool(event.flow_style))
        if event.anchor:
            self._anchors[event.anchor] = value
        return value

    def _verify_spaces(self, event: Any) -> None:
        if "\xa0" in event.value and not event.style:
            start = event.start_mark
            space = _FALSE_SPACE.match(self._source[start.line])
            if space and start.column < space.end():
                raise self._error(event, _USE_SPACES)

    def _unquoted(self, event: Any) -> Any:
        self._verify_spaces(event)
        end = event.end_mark
        line = self._source[end.line] if end.line < len(self._source) else ""
        if lost := _HASH_AND_ID.match(line, end.column):
            raise self._error(
                event,
                f'YAML would drop "{lost[1]}" and the rest of the line as a comment. Put quotes '
                'around the text, or a space after "#".',
            )
        if split := _SPLIT_AMOUNT.match(line, end.column):
            raise self._error(
                event,
                f'YAML would split "{event.value}{split[0]}" at the comma. Put quotes around it, '
                "or a space after the comma.",
            )
        return plain_value(event.value)

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise self._error(event, f'"*{event.anchor}" names no anchor. If it is text, quote it.')
        return self._anchors[event.anchor]

    def _sequence(self) -> list[Any]:
        items: list[Any] = []
        lines = self._track(items)
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            lines[len(items)] = _line(event)
            items.append(self._value(event))
        return items

    def _mapping(self, *, in_braces: bool) -> dict[str, Any]:
        items: dict[str, Any] = {}
        lines = self._track(items)
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            if not isinstance(event, yaml.ScalarEvent):
                raise self._error(event, "a key must be text. Put quotes around text with braces.")
            self._verify_spaces(event)
            key, value = event.value, self._value(following := next(self._events))
            if in_braces and value is None and getattr(following, "value", None) == "":
                raise self._error(
                    event,
                    f'"{key}" has no value. Inside braces, put a space after each colon, and '
                    'quotes around text that holds a comma, or a placeholder such as "{db_url}".',
                )
            if key in lines:
                raise self._error(event, f'"{key}" is already set on line {lines[key]}.')
            if key == "<<" and not event.style:
                self._merge(items, value if isinstance(value, list) else [value], event)
            else:
                items[key], lines[key] = value, _line(event)
        return items

    def _merge(self, items: dict[str, Any], sources: Sequence[Any], event: Any) -> None:
        for source in sources:
            if not isinstance(source, dict):
                raise self._error(event, '"<<" needs a mapping to merge.')
            items.update({key: value for key, value in source.items() if key not in items})

    def _track(self, container: Any) -> dict[Any, int]:
        self._kept.append(container)
        return self._lines.setdefault(id(container), {})


def _line(event: Any) -> int:
    return int(event.start_mark.line) + 1


def plain_value(text: str) -> Any:
    """Unquoted text as a value: true, false, null, a plain decimal, or else that text."""
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text == "-0" or not (number := _NUMBER.fullmatch(text)):
        return text
    return int(text) if number[1] is None else WrittenFloat.of(text)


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
    """The parser's events. Raises InputError at the one that passes a limit.

    Aliases count as what they stand for, without being expanded.
    """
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
