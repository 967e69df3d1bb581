"""Finds the suite that a path or a name stands for, and loads it in whichever format it is."""

import os
import sys
from pathlib import Path

from everyrun.files.entry_points import PluginError
from everyrun.records import InputError, did_you_mean
from everyrun.suites.reader import LIBRARY, read_suite
from everyrun.suites.secrets import remember_data
from everyrun.suites.suite import SUITE_FORMATS, Suite
from everyrun.suites.tasks import verify_unique_ids

# `os.path` is used where a name that is too long must not raise.
# ruff: noqa: PTH110, PTH112, PTH113

_NAMES = ("suite.yaml", "suite.yml")


def load_suite(
    source: str | os.PathLike[str],
    *,
    python: str | None = None,
    isolate: bool = False,
    replay: str | None = None,
) -> Suite:
    """Read a folder, its suite.yaml, or a bundled suite by name. This runs its Python files.

    A file or folder that an installed suite format recognises is a suite too.
    `python` is the interpreter for the suite's own commands and servers, and for what is isolated.
    With `isolate`, as with that key in the suite, tools and solutions are left for each trial's own
    process to import. `replay` is what a replay plays again, which a format may take its tasks
    from. Raises InputError, with the file and line, for anything wrong.
    """
    path = Path(source).expanduser()
    ours = path.name in _NAMES or any(os.path.isfile(path / name) for name in _NAMES)
    broken: list[PluginError] = []
    if os.path.exists(path) and not ours and (name := _format_of(path.resolve(), broken)):
        return _load_as(name, path.resolve(), python or sys.executable, replay)
    try:
        return read_suite(_suite_file(source), python, isolate)
    except InputError as error:
        if broken:
            raise InputError("\n".join(map(str, [error, *broken]))) from broken[0]
        raise


def bundled_suites() -> list[str]:
    """The names of the suites that come with everyrun."""
    return sorted(path.parent.name for path in LIBRARY.glob("*/suite.yaml"))


def _format_of(path: Path, broken: list[PluginError]) -> str | None:
    """The one format that recognises the path. Those that cannot be asked are added to `broken`."""
    matching = []
    for name in SUITE_FORMATS.names():
        try:
            with SUITE_FORMATS.calling(name):
                if SUITE_FORMATS.load(name).matches(path):
                    matching.append(name)
        except PluginError as error:
            broken.append(error)
    if len(matching) > 1:
        problem = f"the suite formats {' and '.join(matching)} each take this for theirs"
        raise InputError(f"{problem}. Move it, or uninstall one.", str(path))
    return matching[0] if matching else None


def _load_as(name: str, path: Path, python: str, replay: str | None) -> Suite:
    with SUITE_FORMATS.calling(name):
        format = SUITE_FORMATS.load(name)
        if format.load_for_replay and replay and os.path.exists(replay):
            suite = format.load_for_replay(path, python, Path(replay))
        else:
            suite = format.load(path, python)
        if not suite.tasks:
            raise InputError("there is no task here.", str(path))
        verify_unique_ids(suite.tasks)
        for task in suite.tasks:
            if not task.graders and not (task.expects_solution and task.solution is not None):
                problem = f'the suite format "{name}" gave task "{task.id}" nothing to check'
                raise InputError(f"{problem}, so every trial would pass.", task.where or str(path))
    remember_data(suite)
    return suite


def _suite_file(source: str | os.PathLike[str]) -> Path:
    """The suite.yaml that a folder, a file or a bundled name stands for. The user's own win."""
    path = Path(source).expanduser()
    for candidate in (path, *(path / name for name in _NAMES)):
        if os.path.isfile(candidate):
            return candidate
    if str(source) in bundled_suites():
        return LIBRARY / source / "suite.yaml"
    if os.path.isdir(path):
        formats = ", ".join(SUITE_FORMATS.names())
        problem = f"this folder has no suite.yaml, and is in no other installed format ({formats})."
        raise InputError(problem, str(source))
    nearby = [str(found.parent) for found in path.parent.glob("*/suite.yaml")]
    hint = did_you_mean(str(source), [*nearby, *bundled_suites()])
    raise InputError(f'"{source}" is not a folder, a suite.yaml or a bundled suite.{hint}')
