"""What servers report as their effects, read as tables and changes to rows."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from glob import escape
from typing import Any

from everyrun.datasets.thinkingbox.forms import Json
from everyrun.grading import compare_changes
from everyrun.records import Change, Diff, FailureKind, Ignored, Row, Schema, Table, diff_rows

Tables = dict[str, list[Row]]

_START, _END, _GOLDEN = "initial_db_state", "result_db_state", "golden_db_state"
_CELL = re.compile(r"([^.\[]+)\[(\d+)\]\.([^.\[]+)")


def has_start_state(effects: Json) -> bool:
    """Whether it holds the start and the end of a database, as the benchmark's servers report."""
    return all(isinstance(effects.get(key), dict) for key in (_START, _END))


@dataclass(frozen=True)
class Effects:
    """What a trial's servers report at one moment. Each mapping is by server."""

    texts: Mapping[str, str]
    """The JSON as it was sent, for the test."""
    reported: Mapping[str, Json]
    at_start: Mapping[str, Json]
    """What servers that do not report their start state reported before the agent began."""

    @cached_property
    def start(self) -> Tables:
        reported = {s: e[_START] for s, e in self.reported.items() if has_start_state(e)}
        return self._tables({s: reported.get(s, self.at_start.get(s, {})) for s in self.reported})

    @cached_property
    def end(self) -> Tables:
        states = {s: e[_END] if has_start_state(e) else e for s, e in self.reported.items()}
        return self._tables(states)

    @cached_property
    def schema(self) -> Schema:
        versions = self.start, self.end, self._golden
        names = dict.fromkeys(name for tables in versions for name in tables)
        return {name: _table(name, [tables.get(name, []) for tables in versions]) for name in names}

    @cached_property
    def changes(self) -> list[Change]:
        return self._between(self.start, self.end)

    def changes_since(self, earlier: "Effects") -> list[Change]:
        return self._between(earlier.end, self.end)

    def differences(self) -> tuple[list[Diff], FailureKind | None]:
        """How the end state differs from the golden one, where a server has found that it does."""
        if all(e.get("result_db_hash") == e.get("golden_db_hash") for e in self.reported.values()):
            return [], None
        expected = self._between(self.start, self.end | self._golden)
        ignored = Ignored(tuple(dict.fromkeys(self.uncompared())))
        diffs, kind = compare_changes(expected, self.changes, self.schema, ignored)
        return diffs, kind or "wrong_value"

    def uncompared(self) -> Iterator[str]:
        """Columns that a server leaves out of its hash, such as a ticket's wording.

        It does not name them. But its `diff` sets rows side by side in the order of their ids, so a
        column that differs there and is never in the `diff` is one that it does not compare.
        """
        for server, effects in self.reported.items():
            if not has_start_state(effects) or not isinstance(effects.get("diff"), list):
                continue
            cells = (_CELL.match(str(item.get("path"))) for item in effects["diff"])
            compared = {(cell[1], cell[3]) for cell in cells if cell}
            for table, golden in (effects.get(_GOLDEN) or {}).items():
                if golden == effects[_END].get(table):
                    continue
                sides = (_by_id(_rows(rows)) for rows in (golden, effects[_END].get(table, [])))
                for wanted, got in zip(*sides, strict=False):
                    for column in Change(table, wanted, got).changed_columns:
                        if (table, column) not in compared:
                            yield escape(f"{self._name(server, table)}.{column}")

    @cached_property
    def _golden(self) -> Tables:
        return self._tables({s: e.get(_GOLDEN) or {} for s, e in self.reported.items()})

    def _name(self, server: str, table: str) -> str:
        return f"{server}/{table}" if len(self.reported) > 1 else table

    def _tables(self, states: Mapping[str, Json]) -> Tables:
        return {
            self._name(server, table): _rows(content)
            for server, state in states.items()
            for table, content in state.items()
        }

    def _between(self, before: Tables, after: Tables) -> list[Change]:
        changes = []
        for name, table in self.schema.items():
            old, new = before.get(name, []), after.get(name, [])
            if old != new:
                changes += diff_rows(table, dict(enumerate(old)), dict(enumerate(new)))
        return changes


def _by_id(rows: list[Row]) -> list[Row]:
    return sorted(rows, key=lambda row: str(row.get("id", "")))


def _rows(content: Any) -> list[Row]:
    """A list has a row for each item, a mapping for each key, and anything else is one row."""
    if isinstance(content, dict):
        return [{"key": key} | _row(item) for key, item in content.items()]
    return [_row(item) for item in (content if isinstance(content, list) else [content])]


def _row(item: Any) -> Row:
    return item if isinstance(item, dict) else {"value": item}


def _table(name: str, versions: Sequence[list[Row]]) -> Table:
    """Its key is `id`, or else its first column, if that tells the rows of each version apart."""
    columns: dict[str, Any] = {column: "any" for rows in versions for row in rows for column in row}
    several = any(len(rows) > 1 for rows in versions)
    for column in ("id", *list(columns)[:1]):
        likely = column.endswith(("id", "key")) or (several and column != "value")
        if likely and column in columns and all(_is_key(column, rows) for rows in versions):
            return Table(name, columns, (column,))
    return Table(name, columns)


def _is_key(column: str, rows: list[Row]) -> bool:
    cells = (row.get(column) for row in rows)
    return len({cell for cell in cells if isinstance(cell, str | int)}) == len(rows)
