"""How `backend` in suite.yaml becomes a `Backend`.

Each type of backend has a `BackendConfig`, registered in the entry point group `everyrun.backends`.
"""

from abc import abstractmethod
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self

from pydantic import Discriminator, Field, Tag, model_validator

from everyrun.backends.base import Backend
from everyrun.backends.setup import CopiedDatabase, CsvFile, SetupStep, SqlFile
from everyrun.files import (
    Document,
    Form,
    OneOrMore,
    Text,
    Words,
    files_named_by,
    find_files,
    text_or_mapping,
    verify_command,
)
from everyrun.files.entry_points import PluginError, PluginGroup
from everyrun.processes import Command, Variables
from everyrun.records import InputError

DEFAULT_TYPE = "sqlite"


@dataclass(frozen=True, slots=True)
class BackendContext:
    """The suite that a backend is being built for."""

    document: Document
    variables: Variables
    files: list[Path] = field(default_factory=list)
    """The files that decide the start state. `resume` and `regrade` notice when one changes."""

    @property
    def folder(self) -> Path:
        """The folder of suite.yaml."""
        return self.document.path.parent

    def where(self, *keys: str | int) -> str:
        """`file:line` of a key under `backend`, for an InputError."""
        return self.document.where("backend", *keys)

    def find_files(self, pattern: str, *keys: str | int) -> list[Path]:
        """The files that the name or glob at these keys stands for. Adds them to `files`."""
        paths = find_files(self.folder, pattern, self.where(*keys))
        self.files.extend(paths)
        return paths


class BackendConfig(Form):
    """The keys of `backend` for one type of backend, as a pydantic model. Subclasses add theirs."""

    type: str = DEFAULT_TYPE
    ignore: OneOrMore[Words] = []
    """Tables and table.columns that are never compared. Globs work."""

    url_schemes: ClassVar[tuple[str, ...]] = ()
    """Such as "mysql". Users' code never finds a variable that holds such a URL as it was set."""

    @abstractmethod
    def build(self, context: BackendContext) -> Backend:
        """The backend, not yet started. Raises InputError for a value that cannot work."""

    def start_settings(self) -> dict[str, Any]:
        """The keys that decide the start state, besides `context.files`. By default, all do."""
        return self.model_dump(mode="json", exclude={"ignore"})


BACKENDS = PluginGroup[type[BackendConfig]]("everyrun.backends", "backend", type[BackendConfig])  # type: ignore[arg-type]


def config_class(suite: Document) -> type[BackendConfig]:
    """The class that `backend.type` names, in a suite.yaml that has not been validated yet."""
    keys = suite.data.get("backend") if isinstance(suite.data, dict) else None
    keys = keys if isinstance(keys, dict) else {}
    name = str(keys.get("type", DEFAULT_TYPE))
    config = BACKENDS.load(name, suite.where("backend", "type"))
    for key in keys:
        if key not in _keys(config) and (owners := " or ".join(_types_with(key))):
            problem = f'"{key}" is for `type: {owners}`, and the type is {name}.'
            raise InputError(problem, suite.where("backend", key))
    return config


def _keys(config: type[BackendConfig]) -> list[str]:
    return [field.alias or name for name, field in config.model_fields.items()]


def _types_with(key: str) -> Iterator[str]:
    for name in BACKENDS.names():
        with suppress(PluginError):  # A suite that does not use it is not its concern.
            if key in _keys(BACKENDS.load(name)):
                yield name


class CommandForm(Form):
    """A setup step that runs a program, such as a migration tool."""

    command: list[Text] = Field(min_length=1)
    """A program and its arguments. {db_url}, {db_path} and ${NAME} are filled in."""
    env: dict[str, Text] = {}
    cwd: Words = "."
    """The folder that it runs in, from that of suite.yaml."""

    @model_validator(mode="after")
    def _can_be_run(self) -> Self:
        verify_command(self.command, self.env)
        return self


class CopyForm(Form):
    """A setup step that copies an existing database."""

    copy_of: Words
    """The URL of a PostgreSQL database whose schema and rows are copied. It is only read."""


def _setup_shape(value: Any) -> str:
    copies = isinstance(value, dict) and any(str(key).startswith("copy") for key in value)
    return "<copy>" if copies else text_or_mapping(value)


SetupEntry = Annotated[
    Annotated[Words, Tag("<text>")]
    | Annotated[CommandForm, Tag("<mapping>")]
    | Annotated[CopyForm, Tag("<copy>")],
    Discriminator(_setup_shape),
]


class SqlConfig(BackendConfig):
    """What SQLite and PostgreSQL share: a template that is built by setup steps."""

    setup: OneOrMore[SetupEntry] = []
    """SQL files, CSV files and commands, run in order to build the template."""

    def start_settings(self) -> dict[str, Any]:
        return {}

    def setup_steps(self, context: BackendContext) -> Iterator[SetupStep | CopiedDatabase]:
        variables = context.variables
        for index, entry in enumerate(self.setup):
            where = context.where("setup", index)
            if isinstance(entry, CopyForm):
                yield CopiedDatabase(entry.copy_of, where)
            elif isinstance(entry, CommandForm):
                if not (folder := context.folder / entry.cwd).is_dir():
                    raise InputError(f"there is no folder {folder}.", where)
                context.files.extend([*files_named_by(entry.command, folder), *_migrations(folder)])
                argv = tuple(entry.command)
                yield Command(argv, folder, entry.env, variables.python, where, variables)
            else:
                for path in context.find_files(entry, "setup", index):
                    yield _setup_file(path, where)


def _migrations(folder: Path) -> list[Path]:
    """A migration tool names none of the files that it reads, and they decide the start state."""
    names = "migrations", "alembic", "*/migrations", "*/alembic"
    found = {path for name in names for path in folder.glob(f"{name}/**/*")}
    return sorted(path for path in found if path.suffix in (".py", ".sql"))


def _setup_file(path: Path, where: str) -> SetupStep:
    if path.suffix.lower() == ".sql":
        return SqlFile(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return CsvFile(path)
    raise InputError(
        f"{path.name} is neither .sql nor .csv. To run a program, write {{command: [...]}}.", where
    )
