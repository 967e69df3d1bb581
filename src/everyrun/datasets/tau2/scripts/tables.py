"""Reads an environment's nested models as tables, and finds the rows that have changed."""

from collections.abc import Iterator
from typing import Any

Row = dict[str, Any]
Tables = dict[str, dict[Any, Row]]
"""By table, each row by its key."""

_NO_KEY = "row"


def read_tables(environment: Any) -> Tables:
    """A table for each field of the databases. Those of the user's own start with `user_`."""
    agents, users = (getattr(s, "db", None) for s in (environment.tools, environment.user_tools))
    return {
        prefix + name: _rows(getattr(db, name), content)
        for prefix, db in (("", agents), ("user_", None if users is agents else users))
        if db is not None
        for name, content in db.model_dump().items()
    }


def _rows(held: Any, dumped: Any) -> dict[Any, Row]:
    """A mapping or a list has a row for each item, as has a model's `data`. All else is one row."""
    if isinstance(getattr(held, "data", None), dict):
        held, dumped = held.data, dumped["data"]
    if isinstance(held, dict):
        return {key: _row(item) for key, item in dumped.items()}
    rows = list(map(_row, dumped if isinstance(held, list) else [dumped]))
    ids = [str(cell) for row in rows for name, cell in list(row.items())[:1] if name.endswith("id")]
    has_ids = isinstance(held, list) and len(set(ids)) == len(rows)
    return dict(zip(ids, rows, strict=True)) if has_ids else dict(enumerate(rows, 1))


def _row(item: Any) -> Row:
    return item if isinstance(item, dict) else {"value": item}


def key_columns(tables: Tables) -> dict[str, str]:
    """For each table, the column that repeats its rows' keys, or else a name for them."""

    def column_of(rows: dict[Any, Row]) -> str:
        key, first = next(iter(rows.items()), ("", {}))
        if not isinstance(key, str):
            return _NO_KEY
        return next(
            (name for name in first if all(r.get(name) == k for k, r in rows.items())), "id"
        )

    return {name: column_of(rows) for name, rows in tables.items()}


def changes_between(before: Tables, after: Tables, keys: dict[str, str]) -> Iterator[list[Any]]:
    """Each as the fields of a `Change`."""
    for table in before | after:
        old, new = before.get(table, {}), after.get(table, {})
        for key in old | new if old != new else ():
            if old.get(key) != new.get(key):
                named = {keys.get(table, "id"): key}
                yield [
                    table,
                    *(named | rows[key] if key in rows else None for rows in (old, new)),
                    named,
                ]
