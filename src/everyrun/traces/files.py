"""Finds trace files and unpacks them (gzip, Zstandard and Inspect's .eval), within limits."""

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
from everyrun.messages.values import Unreadable, pick
from everyrun.records import InputError
from everyrun.traces.format import BadRecord, TraceRecord

MAX_BYTES = 1024 * MIB
MAX_EXPANSION = 250
ALWAYS_UNPACKED = 64 * MIB
"""Up to here any expansion is allowed: small files of repeated trials pack very well."""

UNDECODABLE = "\0"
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
    return is_packed or decode_trace(head).lstrip().startswith(("{", "["))


def stem_of(path: Path) -> str:
    return _unpacked_name(path).stem


def _unpacked_name(path: Path) -> Path:
    return Path(path.stem) if path.suffix.lower() in _PACKED else path


def read_unpacked(path: Path) -> bytes:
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


def decode_trace(data: bytes) -> str:
    """The text, with UNDECODABLE in place of any bytes that are not text."""
    return decode_text(data, errors=__name__)


codecs.register_error(__name__, lambda error: (UNDECODABLE, cast(UnicodeDecodeError, error).end))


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


def read_eval(data: bytes, file: str) -> Iterator[TraceRecord | BadRecord]:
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
        return parse_at(decode_trace(_read_member(archive, member)).lstrip(), 0)[0]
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
