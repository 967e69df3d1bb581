"""Finds suites, and the files that they name."""

import glob
import os
from collections.abc import Iterable
from pathlib import Path

from everyrun.files import missing_file
from everyrun.records import InputError, did_you_mean

LIBRARY = Path(__file__).parent.parent / "library"
_NAMES = ("suite.yaml", "suite.yml")


def bundled_suites() -> list[str]:
    return sorted(path.parent.name for path in LIBRARY.glob("*/suite.yaml"))


def is_own_format(path: Path) -> bool:
    return path.name in _NAMES or any(os.path.isfile(path / name) for name in _NAMES)  # noqa: PTH113


def find_suite(source: str | os.PathLike[str]) -> Path:
    """The suite.yaml that a folder, a file or a bundled name stands for. The user's own win."""
    path = Path(source).expanduser()
    for candidate in (path, *(path / name for name in _NAMES)):
        if os.path.isfile(candidate):  # noqa: PTH113 (a name that is too long must not raise)
            return candidate
    if str(source) in bundled_suites():
        return LIBRARY / source / "suite.yaml"
    if os.path.isdir(path):  # noqa: PTH112
        raise InputError(
            "this folder has no suite.yaml, and is no ThinkingBox checkout.", str(source)
        )
    nearby = [str(found.parent) for found in path.parent.glob("*/suite.yaml")]
    hint = did_you_mean(str(source), [*nearby, *bundled_suites()])
    raise InputError(f'"{source}" is not a folder, a suite.yaml or a bundled suite.{hint}')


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
