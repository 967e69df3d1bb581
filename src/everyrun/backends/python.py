"""The Python backend: any system of record, through the user's functions to reset it and read it.

Each trial calls `reset`. Each poll calls `snapshot` and compares its rows with the last ones, so
it costs as much as reading everything. A snapshot is a deep copy that later writes cannot alter.
"""

import copy
import itertools
import shutil
import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date, time
from decimal import Decimal
from pathlib import Path
from typing import Any

from pydantic import BaseModel
from pydantic_core import to_jsonable_python

from everyrun.backends.base import Backend, Database
from everyrun.records import (
    SCHEMA,
    SCHEMA_TABLE,
    Change,
    Ignored,
    InfrastructureError,
    InputError,
    Row,
    Schema,
    Table,
    describe,
    did_you_mean,
    diff_rows,
    fit_cell,
    freeze,
    from_cell,
    show_row,
    to_cell,
)

Tables = dict[str, list[Row]]
"""A snapshot: each table's rows."""

_SHAPE = 'must return a list of records for each table, as in {"orders": [{"id": 1}]}'


@dataclass(frozen=True, slots=True)
class UserFunction:
    """One of the user's functions. What it raises becomes an InfrastructureError."""

    name: str
    function: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        try:
            return self.function(*arguments)
        except (Exception, SystemExit) as error:
            raise InfrastructureError(f"{self.name} raised {describe(error)}") from error


@dataclass(frozen=True, slots=True)
class BackendFunctions:
    """The functions and tables that a suite names under `backend`."""

    reset: UserFunction
    """Given an empty folder, puts a system in its start state and returns its handle, `db`."""
    snapshot: UserFunction
    """Given `db`, returns each table's records."""
    write: UserFunction | None = None
    """Given `db` and a `Change`, makes that change and no other."""
    close: UserFunction | None = None
    tables: Schema = field(default_factory=dict)
    """What a snapshot cannot show: keys, references, and the columns of an empty table."""

    def table(self, name: str) -> Table:
        return self.tables.get(name) or Table(name, {}, ("id",))

    def read(self, db: Any) -> Tables:
        """A snapshot. Raises InfrastructureError if it is malformed or repeats a key."""
        try:
            snapshot = read_snapshot(self.snapshot(db))
        except (TypeError, ValueError) as error:
            raise InfrastructureError(f"{self.snapshot.name} {error}") from error
        for name, rows in snapshot.items():
            seen = set()
            for key in filter(None, map(self.table(name).key_of, rows)):
                if freeze(key) in seen:
                    raise InfrastructureError(
                        f'{self.snapshot.name} returned two records of "{name}" with '
                        f"{show_row(key)}. Name what identifies one in `backend.tables.{name}.key`."
                    ) from KeyError(key)
                seen.add(freeze(key))
        return snapshot

    def diff(self, before: Tables, after: Tables) -> list[Change]:
        changes = []
        for name in sorted({*before, *after}):
            old, new = before.get(name, []), after.get(name, [])
            if freeze(old) != freeze(new):
                changes += diff_rows(self.table(name), dict(enumerate(old)), dict(enumerate(new)))
        return changes


class PythonDatabase(Database):
    """The system that one call of `reset` returned, and its first and latest snapshots."""

    def __init__(self, functions: BackendFunctions, folder: Path) -> None:
        self._folder = folder
        self._functions = functions
        self.handle = functions.reset(folder)
        url = self.handle if isinstance(self.handle, str) else getattr(self.handle, "url", None)
        self.url = url if isinstance(url, str) else None
        self.path = self.handle if isinstance(self.handle, Path) else folder
        try:
            self.start = self._last = functions.read(self.handle)
        except BaseException:
            self.destroy()
            raise

    def destroy(self) -> None:
        try:
            if self._functions.close:
                self._functions.close(self.handle)
        finally:
            shutil.rmtree(self._folder, ignore_errors=True)

    def add_given_rows(self, given: Mapping[str, list[Row]]) -> None:
        for name, rows in given.items():
            for row in rows:
                key = self._functions.table(name).key_of(row)
                before = next(iter(self.rows(name, key)), None) if key else None
                try:
                    self.apply([Change(name, before, (before or {}) | row, key)])
                except InfrastructureError as error:
                    raise InputError(str(error)) from None
        self.start = self._last

    def transaction(self) -> nullcontext[Any]:
        return nullcontext(self.handle)

    def poll(self) -> list[Change]:
        before, self._last = self._last, self._functions.read(self.handle)
        return self._functions.diff(before, self._last)

    def net_changes(self) -> list[Change]:
        """Tables that came or went show only here, so a fault can strike a table's first write."""
        was, now = (
            {n: {"kind": "table", "name": n, "table": n, "definition": n} for n in snapshot}
            for snapshot in (self.start, self._last)
        )
        return diff_rows(SCHEMA_TABLE, was, now) + self._functions.diff(self.start, self._last)

    def apply(self, changes: Sequence[Change]) -> None:
        if self._functions.write is None:
            raise InputError(
                "everyrun has to write records here, and the backend has no function for that. "
                "Add `write: file.py:function` under `backend`."
            )
        for change in changes:
            if change.table != SCHEMA:
                self._functions.write(self.handle, copy.deepcopy(change))
        self.poll()

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        rows = self._last.get(table, [])
        wanted = freeze(where)
        return [row for row in rows if freeze({n: row.get(n) for n in where}) == wanted][:limit]


@dataclass(frozen=True, slots=True)
class _SampledTable(Table):
    """A table whose columns are inferred from its rows in the start state."""

    numbers: frozenset[str] = frozenset()
    """The columns that hold only numbers at the start. A task may write theirs as text."""

    def fit(self, row: Mapping[str, Any]) -> Row:
        for name in row.keys() - self.columns.keys():
            raise InputError(
                f'no record of "{self.name}" has "{name}" at the start.'
                f"{did_you_mean(name, self.columns, only_near=True)} If new ones do, list it in "
                f"`backend.tables.{self.name}.columns`."
            )
        quoted = (name for name in self.numbers if isinstance(row.get(name), str))
        return Table.fit(self, row) | {name: fit_cell(row[name], "number") for name in quoted}


class PythonBackend(Backend):
    """Resets the user's system for each trial, with at most `copies` in use at once."""

    def __init__(
        self, functions: BackendFunctions, copies: int = 1, where: str | None = None
    ) -> None:
        self.capacity = copies
        self._functions = functions
        self._where = where
        self._slots = threading.Semaphore(copies)
        self._numbers = itertools.count()

    def start(self, scratch: Path, ignored: Ignored) -> None:
        self._scratch, self._ignored = scratch, ignored
        try:
            database = self._reset()
            self.release(database)
        except InfrastructureError as error:
            raise InputError(str(error), self._where) from None
        self._first = database.start
        for name in self._functions.tables.keys() - self._first.keys():
            hint = did_you_mean(name, self._first)
            raise InputError(f'the snapshot has no table "{name}".{hint}', self._where)
        self.schema = {name: self._describe(name, rows) for name, rows in self._first.items()}

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        database = self._reset()
        try:
            if left := self._ignored.compared(self._functions.diff(self._first, database.start)):
                raise InfrastructureError(
                    f"{self._functions.reset.name} did not give the same start state twice: "
                    f"{left[0]}. It must undo all that a trial did; `ignore` what has to vary."
                )
            database.add_given_rows(given)
        except BaseException:
            self.release(database)
            raise
        return database

    def release(self, database: Database) -> None:
        assert isinstance(database, PythonDatabase)
        try:
            database.destroy()
        finally:
            self._slots.release()

    def _reset(self) -> PythonDatabase:
        folder = self._scratch / f"trial-{next(self._numbers)}"
        folder.mkdir()
        self._slots.acquire()
        try:
            return PythonDatabase(self._functions, folder)
        except BaseException:
            self._slots.release()
            raise

    def _describe(self, name: str, rows: list[Row]) -> Table:
        declared = self._functions.table(name)
        seen = dict.fromkeys(column for row in rows for column in row)
        if name in self._functions.tables and rows and declared.key != ("id",):
            for column in set(declared.key) - seen.keys():
                hint = did_you_mean(column, seen)
                raise InputError(
                    f'no record of "{name}" has the key "{column}".{hint}', self._where
                )
        columns = [*declared.key, *seen, *declared.columns, *declared.references]
        kinds: dict[str, Any] = {c: _kind([row.get(c) for row in rows]) for c in columns}
        held = {c: {type(from_cell(row.get(c))) for row in rows} - {type(None)} for c in seen}
        numbers = frozenset(c for c in seen if held[c] and held[c] <= {int, float, Decimal})
        return _SampledTable(name, kinds, declared.key, declared.references, numbers=numbers)


def _kind(cells: list[Any]) -> str:
    """Where every value is text, `zip: 12345` in a task means the text "12345"."""
    return "text" if {type(cell) for cell in cells} - {type(None)} == {str} else "json"


def read_snapshot(returned: Any) -> Tables:
    """A deep copy, as rows of cells. A TypeError's text continues the function's name."""
    if not isinstance(returned, Mapping):
        raise TypeError(f"{_SHAPE}, and returned a {type(returned).__name__}.")
    snapshot = {}
    for name, records in returned.items():
        listed = isinstance(records, Iterable) and not isinstance(records, Mapping | str)
        rows: list[Any] = list(map(_cell, records)) if listed else [None]
        if not all(isinstance(row, dict) for row in rows):
            raise TypeError(f'{_SHAPE}, and "{name}" is no such list.')
        snapshot[str(name)] = rows
    return snapshot


def _cell(value: Any, in_model: bool = False) -> Any:
    """`in_model` is within a dataclass or a pydantic model, whose times pydantic spells."""
    if value is None or type(value) in (str, bool):
        return value
    if type(value) in (int, float, Decimal, bytes):
        return to_cell(value)
    if isinstance(value, Mapping):
        return to_cell({str(name): _cell(item, in_model) for name, item in value.items()})
    if isinstance(value, list | tuple):
        return [_cell(item, in_model) for item in value]
    if isinstance(value, set | frozenset):
        return sorted((_cell(item, in_model) for item in value), key=repr)
    if isinstance(value, date | time) and not in_model:
        return value.isoformat()
    # Field by field, since as JSON a Decimal would be text, and 1.10 would differ from 1.1.
    if is_dataclass(value) and not isinstance(value, type):
        return _cell({each.name: getattr(value, each.name) for each in fields(value)}, True)
    if isinstance(value, BaseModel):
        return _cell(value.model_dump(by_alias=True), True)
    try:
        return _cell(to_jsonable_python(value))  # Enums, UUIDs and the like.
    except ValueError:
        raise TypeError(f"returned a {type(value).__name__}, which has no form in JSON.") from None
