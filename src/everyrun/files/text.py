"""Text files, in whatever encoding and line ending they were saved."""

import codecs
import os
from collections.abc import Iterable
from pathlib import Path

from everyrun.records import InputError, did_you_mean

MAX_FILE_BYTES = 512 * 2**20


def missing_file(path: Path, where: str | None = None) -> InputError:
    siblings = sorted(entry.name for entry in path.parent.glob("*"))
    return InputError(f"there is no file {path}.{did_you_mean(path.name, siblings)}", where)


def read_text(path: Path, limit: int = MAX_FILE_BYTES) -> str:
    """The file's text, with \\n line endings. UTF-8, or UTF-16 with a byte order mark."""
    try:
        if path.stat().st_size > limit:
            raise InputError(f"the file is over the limit of {limit // 2**20} MiB.", str(path))
        data = path.read_bytes()
    except FileNotFoundError:
        raise missing_file(path) from None
    except OSError as error:
        raise InputError(f"cannot be read: {error.strerror}.", str(path)) from None

    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        text = data.decode("utf-16" if utf16 else "utf-8-sig")
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise InputError("this is not UTF-8. Save the file as UTF-8.", f"{path}:{line}") from None
    if "\0" in text:
        raise InputError("this is not UTF-8 text. Save the file as UTF-8.", str(path))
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
