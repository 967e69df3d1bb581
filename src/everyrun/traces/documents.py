"""Cuts a file into records: the lines of JSON Lines, the items of an array, or one document."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from everyrun.messages.json_text import parse_at
from everyrun.messages.reader import is_message
from everyrun.messages.values import Unreadable
from everyrun.traces.files import UNDECODABLE, decode_trace, read_eval, read_unpacked
from everyrun.traces.format import BadRecord, TraceRecord

_SPACE = re.compile(r"[\s\ufeff]*")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_WHOLE_LINE = re.compile(r'^\ufeff?\[?\{\s*".*\}\]?\s*?$', re.MULTILINE)


def read_records(path: Path) -> Iterator[TraceRecord | BadRecord]:
    """The records of a file. Raises Unreadable if the file as a whole cannot be read."""
    data = read_unpacked(path)
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return read_eval(data, str(path))
    return _records(decode_trace(data), str(path))


def _records(text: str, file: str) -> Iterator[TraceRecord | BadRecord]:
    start = _skip_space(text, 0)
    if start == len(text):
        raise Unreadable("is empty")
    if UNDECODABLE in text[start : start + 2]:
        raise Unreadable("is not UTF-8 text. Save the file as UTF-8")
    try:
        value, end = parse_at(text, start)
    except (json.JSONDecodeError, Unreadable) as error:
        if _goes_on_in_lines(text, start):
            yield from _lines(text, file)
        else:
            yield from _items_before_damage(text, start, file, error)
        return
    if _skip_space(text, end) == len(text):
        yield from _split_array(value, file)
    elif "\n" in text[start:end]:
        yield from _concatenated(text, start, file)
    else:
        yield from _lines(text, file)


def _skip_space(text: str, start: int) -> int:
    return match.end() if (match := _SPACE.match(text, start)) else start


def _goes_on_in_lines(text: str, start: int) -> bool:
    """Whether this is JSON Lines with a bad first line, rather than one damaged document."""
    if text.startswith(("[\n", "[\r"), start):
        return False
    end_of_line = text.find("\n", start)
    return end_of_line >= 0 and _WHOLE_LINE.search(text, end_of_line + 1) is not None


def _split_array(value: Any, where: str) -> Iterator[TraceRecord]:
    """An array's items, unless the array is itself one conversation."""
    if isinstance(value, list) and value and sum(map(is_message, value)) * 2 < len(value):
        for index, item in enumerate(value):
            yield TraceRecord(item, f"{where}[{index}]")
    else:
        yield TraceRecord(value, where)


def _lines(text: str, file: str) -> Iterator[TraceRecord | BadRecord]:
    for number, match in enumerate(_LINE.finditer(text), start=1):
        line, where = match.group().rstrip(), f"{file}:{number}"
        position = _skip_space(line, 0)
        try:
            while position < len(line):
                value, position = parse_at(line, position)
                position = _skip_space(line, position + line.startswith(",", position))
                yield from _split_array(value, where)
        except (json.JSONDecodeError, Unreadable) as error:
            yield BadRecord(where, _reason(error))


def _concatenated(text: str, position: int, file: str) -> Iterator[TraceRecord | BadRecord]:
    """Indented documents one after another, as jq and console exporters write them."""
    line = 1 + text.count("\n", 0, position)
    while position < len(text):
        try:
            value, end = parse_at(text, position)
        except (json.JSONDecodeError, Unreadable) as error:
            yield BadRecord(f"{file}:{line}", f"{_reason(error)}; the rest was not read")
            return
        yield from _split_array(value, f"{file}:{line}")
        end = _skip_space(text, end)
        line, position = line + text.count("\n", position, end), end


def _items_before_damage(
    text: str, start: int, file: str, error: Exception
) -> Iterator[TraceRecord | BadRecord]:
    """The items before the damage in an array, which is what a killed writer leaves."""
    if not text.startswith(("{", "["), start):
        raise Unreadable("is not JSON, JSON Lines or an Inspect log")
    position, index = start, 0
    while text.startswith("," if index else "[", position):
        try:
            item, end = parse_at(text, _skip_space(text, position + 1))
        except (json.JSONDecodeError, Unreadable):
            break
        yield TraceRecord(item, f"{file}[{index}]")
        position, index = _skip_space(text, end), index + 1
    where = f"{file}:{error.lineno}" if isinstance(error, json.JSONDecodeError) else file
    yield BadRecord(where, _reason(error) + ("; the rest was not read" if index else ""))


def _reason(error: Exception) -> str:
    if not isinstance(error, json.JSONDecodeError):
        return str(error)
    if error.doc.startswith(UNDECODABLE, error.pos):
        return f"not UTF-8 text at column {error.colno}. Save the file as UTF-8"
    return f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at').lower()}"
