"""Finds trace files, unpacks them within limits, and cuts them into records.

A record is a line of JSON Lines, an item of an array, a whole document, or a sample of an Inspect
.eval archive. A file may be packed with gzip or Zstandard.
"""

import codecs
import copy
import gzip
import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, Any, NamedTuple, cast

import zstandard

from everyrun.files.text import MIB, decode_text, read_up_to, read_within
from everyrun.messages.json_text import parse_at
from everyrun.messages.reader import is_message
from everyrun.messages.values import Unreadable, pick
from everyrun.records import InputError
from everyrun.traces.format import BadRecord, TraceRecord

MAX_BYTES = 1024 * MIB
MAX_EXPANSION = 250
ALWAYS_UNPACKED = 64 * MIB
"""Up to here any expansion is allowed: small files of repeated trials pack very well."""

_UNDECODABLE = "\0"
"""Stands for bytes that are not text. No JSON holds it, so only their record is lost."""

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".eval"}
_PACKED = {".gz", ".zst"}
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"

_ZIP_ZSTD = 93
# A log that is still running has only the second.
_HEADERS = ("header.json", "_journal/start.json")
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    zstandard.ZstdError,
    EOFError,
    OverflowError,
    RuntimeError,
    ValueError,
)

_SPACE = re.compile(r"[\s\ufeff]*")
_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n|$)")
_WHOLE_LINE = re.compile(r'^\ufeff?\[?\{\s*".*\}\]?\s*?$', re.MULTILINE)


class TraceFile(NamedTuple):
    path: Path
    named: bool
    """Given by name, rather than found in a folder."""


def find_files(paths: Sequence[Path]) -> list[TraceFile]:
    """Each file once, a folder's in order of name, without hidden ones."""
    found: dict[Path, TraceFile] = {}
    for path in paths:
        try:
            path.stat()
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", None) or "not a path"
            raise InputError(f"{path}: {reason.lower()}. Give a trace file or a folder.") from None
        if path.is_dir():
            for file in sorted(path.rglob("*")):
                if file.is_file() and not any(p[0] == "." for p in file.relative_to(path).parts):
                    found.setdefault(file.resolve(), TraceFile(file, named=False))
        else:
            found[path.resolve()] = TraceFile(path, named=True)
    return list(found.values())


def has_trace_suffix(path: Path) -> bool:
    return _unpacked_name(path).suffix.lower() in _SUFFIXES


def may_be_trace(path: Path) -> bool:
    """Whether a file's name or its first bytes suggest a trace."""
    if has_trace_suffix(path):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError:
        return False
    is_packed = head.startswith((_GZIP, _ZSTD, b"PK"))
    return is_packed or _decode_trace(head).lstrip().startswith(("{", "["))


def stem_of(path: Path) -> str:
    return _unpacked_name(path).stem


def _unpacked_name(path: Path) -> Path:
    return Path(path.stem) if path.suffix.lower() in _PACKED else path


def read_records(path: Path) -> Iterator[TraceRecord | BadRecord]:
    """The records of a file. Raises Unreadable if the file as a whole cannot be read."""
    data = _read_unpacked(path)
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        return _read_eval(data, str(path))
    return _records(_decode_trace(data), str(path))


def _read_unpacked(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip or Zstandard."""
    try:
        data = read_within(path, MAX_BYTES)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    if data is None:
        raise _too_large()
    if not data.startswith((_GZIP, _ZSTD)):
        return data
    open_packed: Callable[[IO[bytes]], Any] = gzip.open if data.startswith(_GZIP) else _open_zstd
    try:
        size = 0
        with open_packed(io.BytesIO(data)) as stream:  # Measured first, so a refusal is cheap.
            while chunk := stream.read(MIB):
                size += len(chunk)
                _check_expansion(size, len(data))
        with open_packed(io.BytesIO(data)) as stream:
            return read_up_to(stream, size)
    except (OSError, *_DAMAGE) as error:
        raise Unreadable(f"is a damaged archive: {error}") from None


def _decode_trace(data: bytes) -> str:
    """The text, with _UNDECODABLE in place of any bytes that are not text."""
    return decode_text(data, errors=__name__)


codecs.register_error(__name__, lambda error: (_UNDECODABLE, cast(UnicodeDecodeError, error).end))


def _open_zstd(packed: IO[bytes]) -> IO[bytes]:
    return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)


def _too_large() -> Unreadable:
    return Unreadable(f"is over the limit of {MAX_BYTES // MIB} MiB. Split it into smaller files")


def _check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise _too_large()
    if unpacked > max(ALWAYS_UNPACKED, packed * MAX_EXPANSION):
        raise Unreadable(
            f"unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first"
        )


def _read_eval(data: bytes, file: str) -> Iterator[TraceRecord | BadRecord]:
    """The samples of an Inspect .eval archive, each as a log that holds it alone."""
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE as error:
        raise Unreadable(f"is a damaged archive: {error}") from None
    # A sample that was logged again is in the archive twice, and the last one counts.
    members = {member.filename: member for member in archive.infolist()}
    header = next((members[name] for name in _HEADERS if name in members), None)
    if header is None:
        names = ", ".join(json.dumps(name) for name in list(members)[:3]) or "nothing"
        raise Unreadable(f"is a zip archive of {names}, not an Inspect log. Unpack it first")
    samples = [name for name in members if re.fullmatch(r"samples/.*\.json", name)]
    _check_expansion(header.file_size + sum(members[name].file_size for name in samples), len(data))
    given = _load_member(archive, header)
    log = {"eval": pick(given, "eval"), "status": pick(given, "status") or "started"}
    if not samples:
        yield TraceRecord(log, file)
    for name in sorted(samples, key=_in_natural_order):
        try:
            sample = _load_member(archive, members[name])
        except Unreadable as error:
            yield BadRecord(f"{file}: {name}", str(error))
        else:
            yield TraceRecord(log | {"samples": [sample]}, f"{file}: {name}")


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _load_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    try:
        return parse_at(_decode_trace(_read_member(archive, member)).lstrip(), 0)[0]
    except json.JSONDecodeError as error:
        raise Unreadable(f"is not valid JSON: {error}") from None
    except _DAMAGE as error:
        raise Unreadable(f"is damaged: {error}") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """The member's bytes, up to the size that it declares, which has been checked."""
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as stream:
            return read_up_to(stream, member.file_size + MIB)
    if member.compress_type != _ZIP_ZSTD:
        raise Unreadable(f"uses zip method {member.compress_type}, which Inspect never does")
    # zipfile knows Zstandard only from Python 3.14, so it is asked for the packed bytes.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    with archive.open(packed) as raw, _open_zstd(raw) as stream:
        data = read_up_to(stream, member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise Unreadable("is damaged: its checksum is wrong")
    return data


def _records(text: str, file: str) -> Iterator[TraceRecord | BadRecord]:
    start = _skip_space(text, 0)
    if start == len(text):
        raise Unreadable("is empty")
    if _UNDECODABLE in text[start : start + 2]:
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
    if error.doc.startswith(_UNDECODABLE, error.pos):
        return f"not UTF-8 text at column {error.colno}. Save the file as UTF-8"
    return f"not valid JSON at column {error.colno}: {error.msg.removesuffix(' at').lower()}"
