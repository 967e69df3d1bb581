"""Registers a suite's credentials, so that they are masked, and its data, so that it is not."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from pathlib import Path
from typing import Any

from everyrun.credentials import remember_secrets
from everyrun.credentials.masking import remember_suite
from everyrun.environ import original_environment
from everyrun.processes import find_env_files, read_env_file
from everyrun.records.json_paths import map_leaves
from everyrun.suites.suite import Suite

_PROSE = ("name", "description", "injections", "tasks")
_DATA_FILES = (".csv", ".json", ".md", ".sql", ".txt")


def remember_settings(suite: Any, folder: Path) -> None:
    """Mask the credentials in suite.yaml, and in the `.env` files that its code could load."""
    remember_suite("", tuple)
    remember_env_files(folder, Path.cwd())
    if isinstance(suite, dict):
        settings = {key: suite[key] for key in suite if key not in _PROSE}
        remember_secrets(map_leaves(settings, _expanded))


def remember_env_files(*folders: Path) -> None:
    """Mask the credentials in the `.env` files that code in these folders could load."""
    for path in find_env_files(folders):
        remember_secrets([{name: value} for name, value, _ in read_env_file(path)])


def remember_data(suite: Suite, files: Iterable[Path] = ()) -> None:
    """Leave the words of the suite's tasks and rows unmasked, even one that is also a password."""
    paths = [path.absolute() for path in files if path.suffix in _DATA_FILES]
    remember_suite(suite.source, lambda: _texts(suite, paths))


def _texts(suite: Suite, paths: list[Path]) -> Iterator[str]:
    yield re.sub(r"[\W_]", "", suite.name)  # A folder's name counts only as a whole.
    yield from _values([tool.info.spec for tool in suite.environment.tools])
    for task in suite.tasks:
        expected = [grader for grader in task.graders if not grader.name.startswith("never")]
        requests = task.request, task.wordings, task.personas
        given = task.id, requests, task.user, task.context, task.given, task.solution
        yield from _values((given, expected))
    yield from {task.policy for task in suite.tasks}
    for path in paths:
        with suppress(OSError):
            yield path.read_text(encoding="utf-8", errors="replace")


def _values(value: Any) -> Iterator[str]:
    """The texts and numbers in a record, without the places in files that it names."""
    if is_dataclass(value):
        own = {field.name: getattr(value, field.name) for field in fields(value)}
        value = [item for name, item in own.items() if name != "where" or not isinstance(item, str)]
    if isinstance(value, str | int | float):
        yield str(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.items() if isinstance(value, Mapping) else value:
            yield from _values(item)


def _expanded(value: Any) -> Any:
    """With `${NAME}` filled in: what is passed on as a password is one, whatever its name."""
    if not isinstance(value, str):
        return value
    return re.sub(r"\$\{(\w+)\}", lambda name: original_environment().get(name[1], name[0]), value)
