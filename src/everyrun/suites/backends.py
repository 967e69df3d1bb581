"""Turns a suite's `backend` into a `Backend`."""

import inspect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from everyrun.backends import (
    Backend,
    BackendFunctions,
    CopiedDatabase,
    CsvFile,
    PythonBackend,
    SetupStep,
    SqlFile,
    SqliteBackend,
    UserFunction,
)
from everyrun.files import Document, source_files
from everyrun.processes import Command, Variables, load_object
from everyrun.records import InputError, Table
from everyrun.suites.backend_forms import BackendForm, CopyForm, TableForm
from everyrun.suites.forms import CommandForm
from everyrun.suites.paths import files_named_by, find_files


@dataclass(frozen=True, slots=True)
class BackendReader:
    form: BackendForm
    document: Document
    variables: Variables
    files: list[Path]
    """Collects the files that the start state is built from."""

    def read(self) -> Backend:
        return _BACKENDS[self.form.type](self)

    def where(self, *keys: str | int) -> str:
        return self.document.where("backend", *keys)

    def setup(self) -> Iterator[SetupStep | CopiedDatabase]:
        folder = self.document.path.parent
        for index, entry in enumerate(self.form.setup):
            where = self.where("setup", index)
            if isinstance(entry, CopyForm):
                yield CopiedDatabase(entry.copy_of, where)
            elif isinstance(entry, CommandForm):
                self.files.extend([*files_named_by(entry.command, folder), *_migrations(folder)])
                argv, python = tuple(entry.command), self.variables.python
                yield Command(argv, folder, entry.env, python, where, self.variables)
            else:
                for path in find_files(folder, entry, where):
                    self.files.append(path)
                    yield _setup_file(path, where)

    def hook(self, key: str, *parameters: str) -> UserFunction:
        reference = getattr(self.form, key)
        folder, where = self.document.path.parent, self.where(key)
        function = load_object(reference, folder, where)
        try:
            inspect.signature(function).bind(*parameters)
            fits = not inspect.iscoroutinefunction(function)
        except (TypeError, ValueError):  # The second is for a built-in, which has no signature.
            fits = False
        if not fits:
            signature = f"def {reference.rpartition(':')[2]}({', '.join(parameters)})"
            raise InputError(f"{reference} must be a plain function: {signature}.", where)
        self.files.extend(source_files(reference, folder))
        return UserFunction(reference, function)


def _migrations(folder: Path) -> list[Path]:
    """A migration tool names none of the files that it reads, and they decide the start state."""
    found = (path for name in ("migrations", "alembic") for path in folder.glob(f"{name}/**/*"))
    return sorted(path for path in found if path.suffix in (".py", ".sql"))


def _setup_file(path: Path, where: str) -> SetupStep:
    if path.suffix.lower() == ".sql":
        return SqlFile(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return CsvFile(path)
    raise InputError(
        f"{path.name} is neither .sql nor .csv. To run a program, write {{command: [...]}}.", where
    )


def _sqlite(reader: BackendReader) -> Backend:
    steps = []
    for step in reader.setup():
        if isinstance(step, CopiedDatabase):
            raise InputError(
                "`copy_of` is for `type: postgres`. To start from a SQLite file, run "
                "`everyrun init DIR --from-db FILE --rows`.",
                step.where,
            )
        steps.append(step)
    return SqliteBackend(steps, reader.where("setup"))


def _postgres(reader: BackendReader) -> Backend:
    require_psycopg(reader.where("type"))
    from everyrun.backends.postgres import PostgresBackend

    form = reader.form
    assert form.url is not None
    setup, where = list(reader.setup()), reader.where("url")
    return PostgresBackend(form.url, setup, form.connections, where)


def require_psycopg(where: str) -> None:
    try:
        import psycopg  # noqa: F401
    except ImportError:
        raise InputError(
            "PostgreSQL needs an extra: run pip install '.[postgres]' in everyrun's folder.", where
        ) from None


def _python(reader: BackendReader) -> Backend:
    form = reader.form
    system = BackendFunctions(
        reader.hook("reset", "folder"),
        reader.hook("snapshot", "db"),
        reader.hook("write", "db", "change") if form.write else None,
        reader.hook("close", "db") if form.close else None,
        {name: _table(name, table) for name, table in form.tables.items()},
    )
    return PythonBackend(system, form.copies, reader.where())


def _table(name: str, form: TableForm) -> Table:
    references = {column: target.rpartition(".")[::2] for column, target in form.references.items()}
    return Table(name, dict.fromkeys(form.columns, "any"), tuple(form.key), references)


_BACKENDS: dict[str, Callable[[BackendReader], Backend]] = {
    "sqlite": _sqlite,
    "postgres": _postgres,
    "python": _python,
}
