"""Writes a site into a folder that may hold an earlier one, and other people's files."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from everyrun.engine import Result
from everyrun.records import InputError
from everyrun.report.site import addresses
from everyrun.report.site.pages import STATIC, Site
from everyrun.report.site.privacy import local_folders
from everyrun.report.site.runs import CSV_HEADER, RunData
from everyrun.stats import HistoryEntry

# Each file says that it is ours, so a site that was copied or half written can still be cleaned.
_SIGNATURES = (b"<!doctype html><!-- everyrun site -->", b"/* everyrun site", CSV_HEADER.encode())


def write_site(
    folder: str | os.PathLike[str],
    *,
    results: Sequence[Result] = (),
    history: Sequence[HistoryEntry] | None = None,
    transcripts: bool = True,
) -> Path:
    """Write the pages of these runs, earliest first, and of this history. Returns the first page.

    Pages of an earlier site in the folder are replaced or removed, and no other file is touched.
    Without `transcripts`, nothing that was said and no row's content is written.
    """
    root = Path(folder)
    runs = [RunData(result) for result in results]
    site = Site(runs, history or (), folders=local_folders(results), transcripts=transcripts)
    try:
        for address in (addresses.HOME, addresses.RUNS, *STATIC):
            _refuse_foreign(root / address)
        stale = set(_earlier_pages(root))
        for address, render in site.pages():
            path = root / address
            if path not in stale:
                _refuse_foreign(path)
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(render())
            stale.discard(path)
        _remove(stale, root)
    except OSError as error:
        problem = f"the site cannot be written: {error.strerror}. Choose another folder."
        raise InputError(problem, str(error.filename or root)) from None
    return root / addresses.HOME


def _is_ours(path: Path) -> bool:
    if path.is_symlink() or not path.is_file():
        return False
    with path.open("rb") as file:
        start = file.read(100)
    return not start or start.startswith(_SIGNATURES)  # A full disk leaves an empty page.


def _refuse_foreign(path: Path) -> None:
    if os.path.lexists(path) and not _is_ours(path):
        problem = "everyrun did not write this, and will not replace it."
        raise InputError(f"{problem} Move it away, or choose another folder.", str(path))


def _earlier_pages(root: Path) -> Iterator[Path]:
    for name in addresses.FOLDERS:
        for parent, _, files in os.walk(root / name):
            for path in (Path(parent, file) for file in files):
                address = path.relative_to(root).as_posix()
                if addresses.PATTERN.fullmatch(address) and _is_ours(path):
                    yield path


def _remove(paths: set[Path], root: Path) -> None:
    for path in paths:
        path.unlink(missing_ok=True)
    parents = {root / parent for path in paths for parent in path.relative_to(root).parents[:-1]}
    for parent in sorted(parents, reverse=True):
        with suppress(OSError):  # It still holds something.
            parent.rmdir()
