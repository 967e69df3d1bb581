"""The entries of `backend.setup`: SQL files, CSV files, commands and copies."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from everyrun.files import fold_name, read_csv
from everyrun.processes import Command, run_child
from everyrun.records import InputError, Row, Schema, Table, did_you_mean

_LOCALISED_NUMBER = re.compile(r"[-+(]?[$€£]? ?\d[\d.,' \u00a0\u202f]* ?[$€£%)]?")
_PLAIN_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")


@dataclass(frozen=True, slots=True)
class SqlFile:
    """A script to run in the template database."""

    path: Path


@dataclass(frozen=True, slots=True)
class CsvFile:
    """Rows for the table that the file is named after."""

    path: Path

    def table(self, schema: Schema) -> Table:
        """The table to load. Raises InputError if the schema has none of that name."""
        name = self.path.stem
        if name in schema:
            return schema[name]
        for table in schema.values():
            if fold_name(table.name) == fold_name(name):
                return table
        raise InputError(
            f'a CSV file is named after its table, and the setup before it made no table "{name}".'
            f"{did_you_mean(name, schema)}",
            str(self.path),
        )

    def rows(self, table: Table) -> Iterator[tuple[str, Row]]:
        """Each row with its file and line. Empty cells are left out, to take their defaults."""
        for row in read_csv(self.path, table.columns):
            values = {n: _value(cell, n, table, row.where) for n, cell in row.cells.items()}
            try:
                fitted = table.fit({name: value for name, value in values.items() if value})
            except InputError as error:
                raise InputError(str(error), row.where) from None
            yield row.where, fitted


@dataclass(frozen=True, slots=True)
class CopiedDatabase:
    """The schema and rows of an existing PostgreSQL database."""

    url: str = field(repr=False)
    where: str | None = None


SetupStep = SqlFile | CsvFile | Command


def _value(cell: str, column: str, table: Table, where: str) -> str:
    if cell in ("NULL", r"\N"):
        raise InputError(
            f'"{cell}" in the column "{column}" could be text or no value. Leave the cell empty '
            "for no value, or insert the text from a SQL file.",
            where,
        )
    if table.columns[column] != "number":
        return cell
    cell = cell.strip()  # SQLite would silently store "1,5" or "TRUE" as text.
    if _LOCALISED_NUMBER.fullmatch(cell) and not _PLAIN_NUMBER.fullmatch(cell):
        raise InputError(
            f'"{cell}" in the numeric column "{column}" is ambiguous. Write it as 1234.5.', where
        )
    return {"true": "1", "false": "0"}.get(cell.lower(), cell)


def run_setup_command(command: Command, values: Mapping[str, str]) -> None:
    """Run a migration tool against the template. `values` has its `db_url` and `db_path`."""
    try:
        status, output = run_child(
            command.arguments(values), command.environment(values), command.folder
        )
    except OSError as error:
        raise InputError(f"cannot start `{command}`: {error.strerror}.", command.where) from None
    if status:
        output = "\n".join(output.splitlines()[-12:])
        raise InputError(
            f"the setup command `{command}` exited with status {status}:\n{output}", command.where
        )
