"""Cuts a file into records: the lines of JSON Lines, the items of an array, or one document."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from everyrun.traces.archive import is_zip, read_eval
from everyrun.traces.files import UNDECODABLE, decode, read_bytes
from everyrun.traces.format import Broken, Record, Unreadable
from everyrun.traces.jsontext import parse_at
from everyrun.traces.messages import is_message

_SPACE = re.compile(r"[\s\ufeff]*")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_WHOLE_LINE = re.compile(r'^\ufeff?\[?\{\s*".*\}\]?\s*?$', re.MULTILINE)


def read_records(path: Path) -> Iterator[Record | Broken]:
    data = read_bytes(path)
    return read_eval(data, str(path)) if is_zip(data) else _records(decode(data), str(path))


def _records(text: str, file: str) -> Iterator[Record | Broken]:
    start = _skip_space(text, 0)
    if start == len(text):
        raise Unreadable("is empty")
    try:
        value, end = parse_at(text, start)
    except (json.JSONDecodeError, Unreadable) as error:
        if _goes_on_in_lines(text, start):
            yield from _lines(text, file)
        else:
            yield from _salvage(text, start, file, error)
        return
    if _skip_space(text, end) == len(text):
        yield from _spread(value, file)
    elif "\n" in text[start:end]:
        yield from _concatenated(text, start, file)
    else:
        yield from _lines(text, file)


def _skip_space(text: str, start: int) -> int:
    match = _SPACE.match(text, start)
    return match.end() if match else start


def _goes_on_in_lines(text: str, start: int) -> bool:
    """Whether this is JSON Lines with a bad first line, rather than one damaged document."""
    if text.startswith(("[\n", "[\r"), start):
        return False
    end_of_line = text.find("\n", start)
    return end_of_line >= 0 and _WHOLE_LINE.search(text, end_of_line + 1) is not None


def _spread(value: Any, where: str) -> Iterator[Record]:
    """An array's items, unless the array is itself one conversation."""
    if isinstance(value, list) and value and sum(map(is_message, value)) * 2 < len(value):
        for index, item in enumerate(value):
            yield Record(item, f"{where}[{index}]")
    else:
        yield Record(value, where)


def _lines(text: str, file: str) -> Iterator[Record | Broken]:
    for number, match in enumerate(_LINE.finditer(text), start=1):
        line, where = match.group().rstrip(), f"{file}:{number}"
        position = _skip_space(line, 0)
        try:
            while position < len(line):
                value, position = parse_at(line, position)
                position = _skip_space(line, position + line.startswith(",", position))
                yield from _spread(value, where)
        except (json.JSONDecodeError, Unreadable) as error:
            yield Broken(where, _reason(error))


def _concatenated(text: str, position: int, file: str) -> Iterator[Record | Broken]:
    """Indented documents one after another, as jq and console exporters write them."""
    line = 1 + text.count("\n", 0, position)
    while position < len(text):
        try:
            value, end = parse_at(text, position)
        except (json.JSONDecodeError, Unreadable) as error:
            yield Broken(f"{file}:{line}", f"{_reason(error)}; the rest was not read")
            return
        yield from _spread(value, f"{file}:{line}")
        end = _skip_space(text, end)
        line, position = line + text.count("\n", position, end), end


def _salvage(text: str, start: int, file: str, error: Exception) -> Iterator[Record | Broken]:
    """The items before the damage in an array, which is what a killed writer leaves."""
    if not text.startswith(("{", "["), start):
        raise Unreadable("is not JSON, JSON Lines or an Inspect log")
    position, index = start, 0
    while text.startswith("," if index else "[", position):
        try:
            item, end = parse_at(text, _skip_space(text, position + 1))
        except (json.JSONDecodeError, Unreadable):
            break
        yield Record(item, f"{file}[{index}]")
        position, index = _skip_space(text, end), index + 1
    where = f"{file}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else file
    yield Broken(where, _reason(error) + ("; the rest was not read" if index else ""))


def _reason(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if error.doc.startswith(UNDECODABLE, error.pos):
        return f"not UTF-8 text at column {error.colno}. Save the file as UTF-8"
    return f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at').lower()}"
