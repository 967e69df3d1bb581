"""The tables and columns that are never compared."""

from collections.abc import Iterable
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import lru_cache

from everyrun.records.errors import InputError, did_you_mean
from everyrun.records.rows import SCHEMA, Change, Row, Schema


@lru_cache(maxsize=65_536)
def _matches(name: str, patterns: tuple[str, ...], is_column: bool) -> bool:
    return any(
        fnmatchcase(name.lower(), (pattern if is_column else pattern.removesuffix(".*")).lower())
        for pattern in patterns
        if "." in pattern or not is_column
    )


@dataclass(frozen=True, slots=True)
class Ignored:
    """Globs over `table` and `table.column`. They also cover tables made during a trial.

    No glob covers `SCHEMA`. Creating or altering an ignored table is free, and dropping it is not.
    """

    patterns: tuple[str, ...] = ()

    def table(self, table: str) -> bool:
        return table != SCHEMA and _matches(table, self.patterns, False)

    def column(self, table: str, column: str) -> bool:
        if table == SCHEMA or not self.patterns:
            return False
        return _matches(f"{table}.{column}", self.patterns, True)

    def strip(self, table: str, row: Row) -> Row:
        return {name: cell for name, cell in row.items() if not self.column(table, name)}

    def compared(self, changes: Iterable[Change]) -> list[Change]:
        """The changes that touch anything that is compared."""
        return [change for change in changes if not self._is_free(change)]

    def _is_free(self, change: Change) -> bool:
        if change.table == SCHEMA:
            owners = [row["table"] for row in (change.before, change.after) if row]
            dropped = change.after is None and change.key["kind"] == "table"
            return not dropped and all(owner and self.table(owner) for owner in owners)
        return self.table(change.table) or (
            change.operation == "update"
            and all(self.column(change.table, name) for name in change.changed_columns)
        )

    def verify(self, schema: Schema, where: str | None) -> None:
        """Refuse a misspelt entry, which would otherwise fail every trial."""
        columns = [(table.name, name) for table in schema.values() for name in table.columns]
        for pattern in self.patterns:
            alone = Ignored((pattern,))
            if any(alone.table(table) or alone.column(table, name) for table, name in columns):
                continue
            if any(fnmatchcase(name, pattern) for _, name in columns):
                hint = f' For that column in every table, write "*.{pattern}".'
            elif not set(pattern) & set("*?["):
                hint = did_you_mean(pattern, [*schema, *map(".".join, columns)])
                hint += f' For a table that the agent creates, write a glob: "{pattern}*".'
            else:
                continue
            raise InputError(f'ignore: "{pattern}" is no table or column.{hint}', where)
