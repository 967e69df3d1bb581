"""Finds the files that a suite names."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from everyrun.files.text import missing_file


def find_files(folder: Path, pattern: str, where: str) -> list[Path]:
    """The file of that name, or else those that match it as a glob, in order."""
    if os.path.isfile(folder / pattern):  # noqa: PTH113
        return [folder / pattern]
    if matches := sorted(glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        return [folder / match for match in matches]
    raise missing_file(folder / pattern, where)


def files_named_by(argv: Iterable[str], folder: Path) -> list[Path]:
    """The arguments of a command that are files beside the suite, such as its script."""
    relative = (part for part in argv if not Path(part).is_absolute())
    return [folder / part for part in relative if os.path.isfile(folder / part)]  # noqa: PTH113
