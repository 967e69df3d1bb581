"""Turns a suite's `backend` into a `Backend`."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from everyrun.files import Document
from everyrun.records import InputError
from everyrun.sandbox import Backend, Command, CsvFile, SetupStep, SqlFile, SqliteBackend
from everyrun.suites.backend_forms import BackendForm
from everyrun.suites.forms import CommandForm
from everyrun.suites.paths import files_named_by, find_files


@dataclass(frozen=True, slots=True)
class BackendReader:
    form: BackendForm
    document: Document
    python: str
    files: list[Path]
    """Collects the files that the start state is built from."""

    def read(self) -> Backend:
        return _BACKENDS[self.form.type](self)

    def where(self, *keys: str | int) -> str:
        return self.document.where("backend", *keys)

    def setup(self) -> list[SetupStep]:
        folder = self.document.path.parent
        steps: list[SetupStep] = []
        for index, entry in enumerate(self.form.setup):
            where = self.where("setup", index)
            if isinstance(entry, CommandForm):
                steps.append(Command(tuple(entry.command), folder, entry.env, self.python, where))
                self.files.extend(files_named_by(entry.command, folder))
                continue
            for path in find_files(folder, entry, where):
                self.files.append(path)
                steps.append(_setup_file(path, where))
        return steps


def _setup_file(path: Path, where: str) -> SetupStep:
    if path.suffix.lower() == ".sql":
        return SqlFile(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        return CsvFile(path)
    raise InputError(
        f"{path.name} is neither .sql nor .csv. To run a program, write {{command: [...]}}.", where
    )


def _sqlite(reader: BackendReader) -> Backend:
    return SqliteBackend(reader.setup(), reader.where("setup"))


_BACKENDS: dict[str, Callable[[BackendReader], Backend]] = {"sqlite": _sqlite}
