"""Converts between PostgreSQL's values and cells. Rows are read as the server's own JSON."""

import json
import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import psycopg

from everyrun.backends.postgres.address import Connection, explain
from everyrun.records import (
    InputError,
    Instant,
    Row,
    Table,
    from_cell,
    read_json,
    show_cell,
    to_cell,
)

_DAY_OR_MONTH_FIRST = re.compile(r"\s*\d{1,2}[/.-]\d{1,2}[/.-]\d{2,4}\b")


def encode(cell: Any) -> str:
    """JSON in which a number keeps all its digits."""
    value = from_cell(cell)
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(str(k))}:{encode(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    if isinstance(value, bytes):
        return json.dumps(f"\\x{value.hex()}")
    if isinstance(value, float | Decimal):
        number = Decimal(str(value))
        whole = number.is_finite() and number == number.to_integral_value()
        return str(int(number)) if whole else str(number) if number.is_finite() else f'"{number}"'
    return json.dumps(value, ensure_ascii=False)


def result_cell(value: Any) -> Any:
    """A value of a query's result, spelt as it is in a row."""
    if isinstance(value, list | tuple):
        return list(map(result_cell, value))
    if isinstance(value, datetime) and value.tzinfo:
        return Instant.read(value.isoformat())
    if isinstance(value, date | time):
        return re.sub(r"(\.\d*?[1-9])0+\b", r"\1", value.isoformat())
    if isinstance(value, bytes):
        return f"\\x{value.hex()}"
    if isinstance(value, Decimal):
        return {"$number": f"{value:f}"}
    if isinstance(value, int | float):
        return to_cell(value)
    return value if isinstance(value, dict | str | None) else str(value)


def json_result(text: str | bytes) -> Any:
    """A query's JSON result, tagged where it could be taken for SQL's text, number or boolean."""
    cell = read_json(text)
    return cell if isinstance(cell, dict) else {"$json": cell}


def _exact(cell: Any) -> Any:
    if isinstance(cell, list):
        return list(map(_exact, cell))
    return to_cell(Decimal(repr(cell))) if isinstance(cell, float) else cell


class ValueCaster:
    """Asks the server how it would store a value, so that no parser here can disagree with it."""

    def __init__(self, connection: Callable[[], Connection]) -> None:
        self._connection = connection
        self._known: dict[tuple[str, str], str] = {}

    def __call__(self, value: Any, type_name: str) -> Any:
        question = encode({"v": value}), type_name
        if question not in self._known:
            sql = f"SELECT to_json(v)::text FROM json_to_record($1) AS given (v {type_name})"
            self._known[question] = self._connection().execute(sql, question[:1]).fetchall()[0][0]
        return None if (text := self._known[question]) in (None, "null") else read_json(text)


@dataclass(frozen=True, slots=True)
class TypedTable(Table):
    """A table in which "12:00+02" is "10:00Z", 1 is true, and a UUID has no case."""

    types: Mapping[str, str] = field(default_factory=dict)
    """The built-in type of each column that has several spellings for one value."""
    cast: ValueCaster | None = field(default=None, compare=False)

    def fit(self, row: Mapping[str, Any]) -> Row:
        fitted = Table.fit(self, row)
        for name, value in row.items():
            if self.columns[name] == "json" and isinstance(value, str):
                with suppress(ValueError):
                    fitted[name] = read_json(value)
            elif name in self.types and value is not None:
                # A float from YAML still has the digits that it was written with.
                fitted[name] = self._cast(name, value if isinstance(value, float) else fitted[name])
        return self.exact(fitted)

    def exact(self, row: Row) -> Row:
        """The row, with no `numeric` left as a float that would be rounded when it is compared."""
        for name, cell in row.items():
            if self.types.get(name, "").startswith("numeric"):
                row[name] = _exact(cell)
        return row

    def _cast(self, column: str, value: Any) -> Any:
        assert self.cast is not None
        kind, place = self.types[column], f"{self.name}.{column}"
        if kind.startswith(("date", "timestamp")) and _DAY_OR_MONTH_FIRST.match(str(value)):
            raise InputError(f'"{value}" in {place} is ambiguous. Write it as 2026-03-16.')
        try:
            return self.cast(value, kind)
        except (psycopg.DataError, psycopg.ProgrammingError) as error:
            if isinstance(value, str | int) and (column in self.key or column in self.references):
                return value  # It may be a name for a new row's key, as in `id: A`.
            raise InputError(
                f"{show_cell(value)} does not fit {place}: {explain(error)}."
            ) from None
