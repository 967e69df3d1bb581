"""Finds trace files and unpacks them to text, within limits."""

import codecs
import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import IO, NamedTuple, cast

import zstandard

from everyrun.files import MIB, read_up_to, read_within
from everyrun.records import InputError
from everyrun.traces.format import Unreadable

MAX_BYTES = 1024 * MIB
MAX_EXPANSION = 250
ALWAYS_UNPACKED = 64 * MIB
"""Up to here any expansion is allowed: small files of repeated trials pack very well."""

UNDECODABLE = "\0"
"""Stands for bytes that are not text. No JSON holds it, so only their record is lost."""

_SUFFIXES = {".json", ".jsonl", ".ndjson", ".eval"}
_PACKED = {".gz", ".zst"}
_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"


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
            raise InputError(
                f"{reason.lower()}. Give a trace file or a folder.", str(path)
            ) from None
        if path.is_dir():
            for file in _visible_files(path):
                found.setdefault(file.resolve(), TraceFile(file, named=False))
        else:
            found[path.resolve()] = TraceFile(path, named=True)
    return list(found.values())


def _visible_files(folder: Path) -> Iterator[Path]:
    for path in sorted(folder.rglob("*")):
        if path.is_file() and not any(p.startswith(".") for p in path.relative_to(folder).parts):
            yield path


def has_trace_suffix(path: Path) -> bool:
    return _unpacked_name(path).suffix.lower() in _SUFFIXES


def may_be_trace(path: Path) -> bool:
    """Judged by its name or its start, so that a folder's other files are not read whole."""
    if has_trace_suffix(path):
        return True
    try:
        with path.open("rb") as file:
            head = file.read(4096)
    except OSError:
        return False
    return head.startswith((_GZIP, _ZSTD, b"PK")) or decode(head).lstrip().startswith(("{", "["))


def stem_of(path: Path) -> str:
    return _unpacked_name(path).stem


def _unpacked_name(path: Path) -> Path:
    return Path(path.stem) if path.suffix.lower() in _PACKED else path


def read_bytes(path: Path) -> bytes:
    """A file's content, unpacked if it is gzip or Zstandard."""
    try:
        data = read_within(path, MAX_BYTES)
    except OSError as error:
        raise Unreadable(f"cannot be read: {error.strerror}") from None
    if data is None:
        raise _too_large()
    if data.startswith(_GZIP):
        return _unpack(lambda: cast(IO[bytes], gzip.open(io.BytesIO(data))), len(data))
    if data.startswith(_ZSTD):
        return _unpack(lambda: open_zstd(io.BytesIO(data)), len(data))
    return data


def open_zstd(packed: IO[bytes]) -> IO[bytes]:
    return zstandard.ZstdDecompressor().stream_reader(packed, read_across_frames=True)


def _too_large() -> Unreadable:
    return Unreadable(f"is over the limit of {MAX_BYTES // MIB} MiB. Split it into smaller files")


def check_expansion(unpacked: int, packed: int) -> None:
    if unpacked > MAX_BYTES:
        raise _too_large()
    if unpacked > max(ALWAYS_UNPACKED, packed * MAX_EXPANSION):
        raise Unreadable(
            f"unpacks to over {MAX_EXPANSION} times its size, which is the limit. "
            "If you trust it, unpack it first"
        )


def _unpack(open_stream: Callable[[], IO[bytes]], packed: int) -> bytes:
    """Measures first and keeps nothing, so that refusing a file takes no memory."""
    try:
        size = 0
        with open_stream() as stream:
            while chunk := stream.read(MIB):
                size += len(chunk)
                check_expansion(size, packed)
        with open_stream() as stream:
            return read_up_to(stream, size)
    except (OSError, EOFError, zlib.error, zstandard.ZstdError) as error:
        raise Unreadable(f"is a damaged archive: {error}") from None


def decode(data: bytes) -> str:
    """Text from UTF-8, UTF-16 or UTF-32, with or without a byte order mark."""
    encoding = json.detect_encoding(data)
    try:
        # Not final: a file that was cut off inside a character loses only its last record.
        return codecs.getincrementaldecoder(encoding)("surrogatepass").decode(data)
    except UnicodeDecodeError:
        return data.decode("utf-8-sig", "replace").replace("\ufffd", UNDECODABLE)
