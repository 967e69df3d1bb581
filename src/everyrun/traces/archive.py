"""Inspect's .eval files: zip archives with a header and one member for each sample."""

import copy
import io
import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from typing import Any

import zstandard

from everyrun.files import MIB, read_up_to
from everyrun.traces.fields import pick
from everyrun.traces.files import check_expansion, decode, open_zstd
from everyrun.traces.format import Broken, Record, Unreadable
from everyrun.traces.jsontext import parse_at

_ZSTD = 93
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


def is_zip(data: bytes) -> bool:
    return data.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def read_eval(data: bytes, file: str) -> Iterator[Record | Broken]:
    """Each sample, as a log that holds it alone."""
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
    check_expansion(header.file_size + sum(members[name].file_size for name in samples), len(data))
    spec = pick(_load(archive, header), "eval")
    if not samples:
        yield Record({"eval": spec}, file)
    for name in sorted(samples, key=_in_natural_order):
        try:
            sample = _load(archive, members[name])
        except Unreadable as error:
            yield Broken(f"{file}: {name}", str(error))
        else:
            yield Record({"eval": spec, "samples": [sample]}, f"{file}: {name}")


def _in_natural_order(name: str) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(12), name)


def _load(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Any:
    try:
        return parse_at(decode(_unpack(archive, member)).lstrip(), 0)[0]
    except json.JSONDecodeError as error:
        raise Unreadable(f"is not valid JSON: {error}") from None
    except _DAMAGE as error:
        raise Unreadable(f"is damaged: {error}") from None


def _unpack(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Reads no further than the size that the member declares, which has been checked."""
    if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        with archive.open(member) as stream:
            return read_up_to(stream, member.file_size + MIB)
    if member.compress_type != _ZSTD:
        raise Unreadable(
            f"is packed by zip method {member.compress_type}, which Inspect never uses"
        )
    # zipfile knows Zstandard only from Python 3.14, so it is asked for the packed bytes.
    packed = copy.copy(member)
    packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
    del packed.CRC
    with archive.open(packed) as raw, open_zstd(raw) as stream:
        data = read_up_to(stream, member.file_size)
    if zlib.crc32(data) != member.CRC:
        raise Unreadable("is damaged: its checksum is wrong")
    return data
