"""Writes YAML that the suite reader reads back as it was meant, and edits a user's file in place.

PyYAML says where each node starts and ends, and only those characters are replaced. Loading and
dumping the whole file, even with a round-trip library, would change its spacing and its quotes.
"""

import json
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from everyrun.files import YAML_LOADER, plain_value, write_file
from everyrun.records import InputError

_PLAIN = re.compile(r"[A-Za-z_$][\w.$-]*( [\w.-]+)*", re.ASCII)
_BOM = "\ufeff"
_UTF_16 = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def text(self, text: str) -> yaml.Node:
        is_plain = _PLAIN.fullmatch(text) and plain_value(text) == text
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')

    def number(self, number: float) -> yaml.Node:
        """With no exponent, which the reader would take for text."""
        digits = f"{Decimal(str(number)):f}"
        return self.represent_scalar("tag:yaml.org,2002:float", digits + ".0" * ("." not in digits))


_Dumper.add_representer(str, _Dumper.text)
_Dumper.add_representer(float, _Dumper.number)
_Dumper.add_multi_representer(float, _Dumper.number)


def inline(value: Any) -> str:
    """JSON as one line of YAML."""
    options: Any = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True}
    return str(yaml.dump([value], Dumper=_Dumper, width=sys.maxsize, **options)).strip()[1:-1]


def block(mapping: Mapping[str, Any]) -> Iterator[str]:
    """The mapping as lines. A list under it has a line for each item."""
    for key, value in mapping.items():
        if value and isinstance(value, dict | list):
            yield f"{inline(key)}:"
            inner = block(value) if isinstance(value, dict) else (f"- {inline(v)}" for v in value)
            yield from (f"  {line}" for line in inner)
        else:
            yield f"{inline(key)}: {inline(value)}"


def merged(data: Any, patch: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON merge patch: mappings merge, None removes a key, and any other value replaces."""
    result = dict(data) if isinstance(data, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = merged(result.get(key), value) if isinstance(value, dict) else value
    return result


class Patch(NamedTuple):
    """A change to one mapping of a file."""

    at: Sequence[str | int]
    data: dict[str, Any]
    """The mapping as it reads now, with what its aliases stand for."""
    changes: Mapping[str, Any]
    """As `merged` takes them."""


class _Splice(NamedTuple):
    start: int
    end: int
    text: str


def patched(text: str, patches: Sequence[Patch]) -> str:
    """The YAML with these changes, and every other character as it was."""
    if text.startswith(_BOM):  # The loader's marks do not count it.
        return _BOM + patched(text[1:], patches)
    documents = yaml.compose_all(text, YAML_LOADER)
    root = next(each for each in documents if isinstance(each, yaml.CollectionNode))
    editor, splices = _Editor(text), list[_Splice]()
    for at, data, changes in patches:
        node: Any = root
        for part in at:
            by_key = isinstance(part, str) and {key.value: value for key, value in node.value}
            node = (by_key or node.value)[part]
        splices += editor.edit(node, data, changes)
    parts, done = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        parts += [text[done:start], new]
        done = max(done, end)
    return "".join([*parts, text[done:]])


class _Editor:
    def __init__(self, text: str) -> None:
        self._text, self._newline = text, newline_of(text)
        self._is_json = _is_json(text)

    def edit(self, node: Any, data: Any, changes: Mapping[str, Any]) -> Iterator[_Splice]:
        entries = {key.value: (key, value) for key, value in node.value}
        absent = {name: change for name, change in changes.items() if name not in entries}
        added = merged({name: data.get(name) for name in absent}, absent)
        for name, (key, value) in entries.items():
            if name not in changes:
                continue
            change = changes[name]
            if change is None and added and node.flow_style and key is node.value[-1][0]:
                # They take its place, as a comma that is before a comment must stay.
                yield self._replacement(node, key, value, added)
                added = {}
            elif change is None:
                yield self._removal(node, key, value)
            elif isinstance(change, dict) and _is_own_mapping(key, value):
                yield from self.edit(value, data[name], change)
            else:
                new = merged({name: data.get(name)}, {name: change})
                yield self._replacement(node, key, value, new)
        if added:
            yield self._addition(node, self._entries(node, added))

    def _replacement(self, node: Any, key: Any, value: Any, new: dict[str, Any]) -> _Splice:
        start, end = key.start_mark.index, self._end(key, value)
        indent = self._newline + " " * key.start_mark.column
        comments = "".join(each + indent for each in self._comments(value, start, end))
        return _Splice(start, end, comments + self._entries(node, new))

    def _addition(self, node: Any, entries: str) -> _Splice:
        """After the last entry, unless a line break there would become part of its text."""
        key, value = node.value[-1]
        end = self._end(key, value)
        end = end if node.flow_style else self._line_end(end)
        *_, last = value, *_scalars(value)
        if end == len(self._text) and getattr(last, "style", None) in ("|", ">"):
            start = key.start_mark.index
            return _Splice(start, start, entries + self._separator(node))
        return _Splice(end, end, self._separator(node) + entries)

    def _comments(self, value: Any, start: int, end: int) -> Iterator[str]:
        """Those inside an entry, which go above the one that replaces it."""
        spans = sorted((each.start_mark.index, each.end_mark.index) for each in _scalars(value))
        for first, last in [*spans, (end, end)]:
            yield from re.findall(r"#[^\r\n]*", self._text[start:first])
            start = max(start, last)

    def _separator(self, node: Any) -> str:
        return ", " if node.flow_style else self._newline + " " * node.value[0][0].start_mark.column

    def _entries(self, node: Any, entries: dict[str, Any]) -> str:
        if self._is_json:
            return json.dumps(entries, ensure_ascii=False)[1:-1]
        return self._separator(node).join(
            [inline(entries)[1:-1]] if node.flow_style else block(entries)
        )

    def _removal(self, node: Any, key: Any, value: Any) -> _Splice:
        """The entry and its separator. A comment beside it stays."""
        start, end = key.start_mark.index, self._end(key, value)
        before = self._text[:start].rstrip(" ")
        if node.flow_style and key is not node.value[0][0]:
            previous = node.value[node.value.index((key, value)) - 1]
            if self._text[(comma := self._end(*previous)) : start].strip() == ",":
                return _Splice(comma, end, "")
        elif before.endswith("\n") and not self._text[end : self._line_end(end)].strip():
            return _Splice(
                len(before.removesuffix("\n").removesuffix("\r")), self._line_end(end), ""
            )
        following = re.compile(r" *(?=#)|\s*,?\s*").match(self._text, end)
        return _Splice(start, following.end() if following else end, "")

    def _end(self, key: Any, value: Any) -> int:
        """Where an entry's text ends. A block's own mark is after the comments that follow it."""
        after: int = key.end_mark.index
        if value.start_mark.index < after:  # An alias, whose node is where its anchor is.
            return self._alias_end(after)
        if isinstance(value, yaml.ScalarNode) or value.flow_style:
            return len(self._text[after : value.end_mark.index].rstrip()) + after
        if isinstance(value, yaml.MappingNode):
            return self._end(*value.value[-1])
        end = int(value.start_mark.index)
        for item in value.value:
            end = self._alias_end(end) if item.start_mark.index < end else self._end(key, item)
        return end

    def _alias_end(self, after: int) -> int:
        alias = re.compile(r"(?:#[^\n]*\n|[^#*])*\*[\w-]+").match(self._text, after)
        return alias.end() if alias else after

    def _line_end(self, index: int) -> int:
        found = re.compile(r"[\r\n]|\Z").search(self._text, index)
        return found.start() if found else index


def _scalars(node: Any) -> Iterator[Any]:
    if isinstance(node, yaml.ScalarNode):
        yield node
        return
    for item in node.value:
        for part in item if isinstance(item, tuple) else [item]:
            yield from _scalars(part)


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _is_own_mapping(key: Any, value: Any) -> bool:
    is_alias = value.start_mark.index < key.end_mark.index
    return isinstance(value, yaml.MappingNode) and bool(value.value) and not is_alias


def newline_of(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"


@dataclass(frozen=True, slots=True)
class UserFile:
    """A file as it was read, byte for byte. Its text keeps any byte order mark and its newlines."""

    path: Path
    content: bytes | None
    """None if it does not exist."""

    @classmethod
    def read(cls, path: Path) -> "UserFile":
        return cls(path, path.read_bytes() if path.is_file() else None)

    @property
    def _encoding(self) -> str:
        return _UTF_16.get((self.content or b"")[:2], "utf-8")

    @property
    def text(self) -> str:
        return (self.content or b"").decode(self._encoding)

    @contextmanager
    def replaced(self, text: str) -> Iterator[None]:
        """Write the text atomically, and put the file back if the body raises."""
        if UserFile.read(self.path) != self:
            raise InputError("it was edited in the meantime. Try again.", str(self.path))
        self._write(text.encode(self._encoding))
        try:
            yield
        except BaseException:
            self.path.unlink() if self.content is None else self._write(self.content)
            raise

    def _write(self, content: bytes) -> None:
        mode = self.path.stat().st_mode if self.path.exists() else None
        write_file(self.path, [content])
        if mode is not None:
            self.path.chmod(mode)
