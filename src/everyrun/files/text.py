"""Finds, reads and writes text files, within a limit on their size."""

import errno
import glob
import io
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path
from typing import IO

from everyrun.records import InputError, did_you_mean

MIB = 2**20
MAX_FILE_BYTES = 512 * MIB

_DISK_FULL_ERRNOS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# SQLite reports a quota or a limit on file size only as a write that failed.
_DISK_FULL_SQLITE_CODES = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR_WRITE,
    sqlite3.SQLITE_IOERR_SHMSIZE,
)


def missing_file(path: Path, where: str | None = None) -> InputError:
    """The error for a file that does not exist, which suggests a similar name."""
    siblings = sorted(entry.name for entry in path.parent.glob("*"))
    return InputError(f"there is no file {path}.{did_you_mean(path.name, siblings)}", where)


def find_files(folder: Path, pattern: str, where: str) -> list[Path]:
    """The file of that name, or else those that match it as a glob, in order."""
    if os.path.isfile(folder / pattern):  # noqa: PTH113
        return [folder / pattern]
    if matches := sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        return [folder / match for match in matches]
    raise missing_file(folder / pattern, where)


def read_up_to(stream: IO[bytes], size: int) -> bytes:
    """The stream's bytes, stopping at the first mebibyte that reaches `size`."""
    buffer = io.BytesIO()
    while buffer.tell() < size and (chunk := stream.read(MIB)):
        buffer.write(chunk)
    return buffer.getvalue()


def read_within(path: Path, limit: int) -> bytes | None:
    """The file's bytes, or None if there are more than `limit`. Raises OSError."""
    if path.stat().st_size > limit:
        return None
    with path.open("rb") as file:
        data = read_up_to(file, limit + 1)  # A pipe has no size to check beforehand.
    return data if len(data) <= limit else None


def decode_text(data: bytes, errors: str = "strict") -> str:
    """Text from UTF-8, or from UTF-16 with a byte order mark. Nothing is guessed."""
    return data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig", errors)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text, with \\n line endings. UTF-8, or UTF-16 with a byte order mark."""
    try:
        data = read_within(path, limit)
    except FileNotFoundError:
        raise missing_file(path) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", str(path)) from None
    if data is None:
        raise InputError(f"the file is over the limit of {limit // MIB} MiB. Split it.", str(path))
    if data.startswith(b"PK\x03\x04"):
        raise InputError("this is a workbook or a zip archive. Save it as CSV or text.", str(path))

    try:
        text = decode_text(data)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8. Save the file as UTF-8.", f"{path}:{line}") from None
    if "\0" in text:
        line = text.count("\n", 0, text.index("\0")) + 1
        problem = "this holds a NUL character, as UTF-16 does. Save the file as UTF-8, with none."
        raise InputError(problem, f"{path}:{line}")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def write_file(path: Path, chunks: Iterable[bytes]) -> None:
    """Replace the file whole, or leave it as it was."""
    in_place = path.exists() and not path.is_file()  # Such as /dev/stdout, or a pipe.
    target = path if in_place else path.resolve()
    draft = path if in_place else target.with_name(f".{target.name}.{os.getpid()}.tmp")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.writelines(chunks)
            if not in_place:
                draft.replace(target)
        finally:
            if not in_place:
                draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot be written: {error.strerror}.", str(path)) from None


def is_disk_full(error: BaseException) -> bool:
    """Whether a write failed for lack of space, or at a quota."""
    if isinstance(error, OSError):
        return error.errno in _DISK_FULL_ERRNOS
    return getattr(error, "sqlite_errorcode", None) in _DISK_FULL_SQLITE_CODES
