"""Makes real rows of `expect.changes`, so that a task with no solution has a right end state."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any
from uuid import UUID

from everyrun.grading import Matcher, has_matcher
from everyrun.grading.matchers import cell_matches
from everyrun.grading.mutants import other_value
from everyrun.records import Change, Ignored, InputError, Row, Table, describe, fit_cell
from everyrun.sandbox import Sandbox

_FIRST_NEW_KEY = 900_000
_ROWS_SEEN = 50
_TIME_WORDS = ("date", "time", "created", "updated", "modified", "_at", "_on")


@dataclass(slots=True)
class StandInRows:
    """Writes the expected changes to a sandbox, with a value for each cell that they leave open."""

    sandbox: Sandbox
    ignored: Ignored
    changes: list[Change] = field(default_factory=list)
    """As they were written."""
    guessed: bool = False
    """A compared cell was left open, so a rule that these rows break may be sound."""
    unmet: set[tuple[str, str]] = field(default_factory=set)
    """The tables and columns for whose matcher no value was found."""
    _new_keys: dict[tuple[str, str, Any], Any] = field(default_factory=dict)

    async def write(self, expected: Sequence[Change]) -> None:
        """Raises InputError if the backend takes a row with none of the values that are tried."""
        for number, change in enumerate(expected):
            if change.before is None:
                self._choose_key(change, number)
        for number, change in enumerate(expected):
            table = self.sandbox.schema[change.table]
            seen = await self.sandbox.rows(table.name, {}, _ROWS_SEEN)
            listed = {
                name: await self._value(table, name, wanted, change.before or {}, seen)
                for name, wanted in (change.after or {}).items()
            }
            if change.before is None:
                listed |= {
                    name: self._new_keys[table.name, name, number]
                    for name in table.key
                    if name not in listed and name not in table.references
                }
                rows: Sequence[Row | None] = await self._completions(table, listed, seen)
                # A value that was copied from an old row is refused by a unique column.
                made_up = {
                    name: await self._guess(table, name)
                    for name, wanted in (change.after or {}).items()
                    if wanted in (_ANY, _NOT_NULL)
                }
                rows = [*rows, *(row | made_up for row in rows if row and made_up)]
            else:
                rows = [listed if change.after is not None else None]
            await self._write_one_of(rows, change, table)

    def _choose_key(self, change: Change, number: int) -> None:
        """A key that is ignored is only a name, and one that is left out has the row's number."""
        table, row = self.sandbox.schema[change.table], change.after or {}
        for column in (column for column in table.key if column not in table.references):
            is_name = column in row and not self.ignored.strip(table.name, {column: None})
            if column not in row or (is_name and not has_matcher(row[column])):
                key = _FIRST_NEW_KEY + number
                fresh = key if table.columns[column] == "number" else str(UUID(int=key))
                name = repr(row[column]) if is_name else number
                self._new_keys[table.name, column, name] = fresh

    async def _value(
        self, table: Table, name: str, wanted: Any, before: Row, seen: Sequence[Row]
    ) -> Any:
        if not has_matcher(wanted):
            target = table.references.get(name, (table.name, name))
            is_kept = name in before and before[name] == wanted
            return wanted if is_kept else self._new_keys.get((*target, repr(wanted)), wanted)
        self.guessed = True
        kind, guess = table.columns[name], await self._guess(table, name)
        known = [row[name] for row in seen if row.get(name) is not None]
        known = [other_value(guess), guess] if name in table.key else [*known, guess]
        known += [other_value(cell) for cell in known if isinstance(cell, str | int | float)]
        for value in [*(fit_cell(each, kind) for each in _examples(wanted)), *known]:
            if value != before.get(name) and cell_matches(wanted, value, kind):
                return value
        self.unmet.add((table.name, name))
        return next(value for value in known if value != before.get(name))

    async def _completions(self, table: Table, listed: Row, seen: Sequence[Row]) -> list[Row]:
        """The new row with its other columns copied from old rows, made up, or left to default."""
        left = [name for name in table.columns if name not in {*listed, *table.generated}]
        compared = self.ignored.strip(table.name, dict.fromkeys(left))
        self.guessed |= bool(compared)
        made_up = {name: await self._guess(table, name) for name in left}
        copied = {n: row[n] for row in seen for n in left if row.get(n) is not None}
        last = {name: seen[-1].get(name) for name in left if seen}
        uncompared = {name: made_up[name] for name in left if name not in compared}
        return [rest | listed for rest in (made_up | copied, made_up, last, uncompared, {})]

    async def _guess(self, table: Table, name: str) -> Any:
        if name in table.references:
            other, column = table.references[name]
            return next((row[column] for row in await self.sandbox.rows(other, {}, 1)), None)
        kind = table.columns[name]
        if kind in ("number", "decimal"):
            return _FIRST_NEW_KEY - 2 if name in table.key else 1
        if kind in ("json", "json_text"):
            return fit_cell({}, kind)
        if any(word in name.lower() for word in _TIME_WORDS):
            return "2001-02-03"
        return str(UUID(int=1)) if "uuid" in name.lower() else "1"

    async def _write_one_of(self, rows: Sequence[Row | None], change: Change, table: Table) -> None:
        for tried, row in enumerate(rows, 1):
            made = replace(change, after=row, key=table.key_of(row or change.before or {}))
            try:
                await self.sandbox.apply([made])
            except Exception as error:
                if tried == len(rows):
                    what = f"the {change.operation} of {table.name}"
                    raise InputError(f"{what} is refused: {describe(error)}") from None
            else:
                self.changes.append(made)
                return


def _examples(wanted: Any) -> Iterator[Any]:
    """The value that a matcher's own operands suggest, if they suggest one."""
    with suppress(LookupError):
        yield (example := _example(wanted))
        if isinstance(wanted, Matcher) and wanted.name == "$contains":
            yield " ".join(map(str, example)) if isinstance(example, list) else [example]
        if isinstance(wanted, Matcher) and wanted.name in ("$between", "$any"):
            operands = wanted.operand if isinstance(wanted.operand, list) else ()
            yield from (_example(each) for each in operands if each is not None)


def _example(wanted: Any) -> Any:
    if isinstance(wanted, dict):
        return {name: _example(part) if part != _ANY else 1 for name, part in wanted.items()}
    if isinstance(wanted, list):
        return [_example(part) if part != _ANY else 1 for part in wanted]
    if not isinstance(wanted, Matcher):
        return wanted
    if wanted.name in ("$contains", "$unordered"):
        return _example(wanted.operand)
    if not isinstance(wanted.operand, list):
        raise LookupError(wanted.name)
    return _example([each for each in wanted.operand if each is not None][0])  # noqa: RUF015


_ANY = Matcher("$any", True)
_NOT_NULL = Matcher("$any", "not-null")
