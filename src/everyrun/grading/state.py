"""Expectations about the database: `changes`, `no_changes_before_turn` and `sql`."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from everyrun.grading.state_diff import compare_changes
from everyrun.grading.values import canonical
from everyrun.records import (
    Change,
    Check,
    Evidence,
    Grader,
    Ignored,
    InputError,
    Row,
    State,
    Table,
    describe,
    diff_rows,
    find_table,
    freeze,
    show_cell,
    show_row,
)


@dataclass(frozen=True, slots=True)
class ExactChanges(Grader):
    """These changes, and no others."""

    name = "changes"
    expected: Sequence[Change]

    async def grade(self, evidence: Evidence) -> Check:
        diffs, kind = compare_changes(
            self.expected, evidence.trial.changes, evidence.state.schema, evidence.ignored
        )
        return Check(self.name, not diffs, str(diffs[0]) if diffs else "", diffs, kind)


@dataclass(frozen=True, slots=True)
class Edit:
    """One entry of `expect.changes`."""

    operation: Literal["insert", "update", "delete"]
    table: str
    where: Row
    values: Row


@dataclass(frozen=True, slots=True)
class ListedChanges(Grader):
    """`expect.changes` as written. Preparing it finds the rows that each entry means."""

    name = "changes"
    edits: Sequence[Edit]

    async def prepare(self, start: State, ignored: Ignored) -> ExactChanges:
        changes = []
        for name in dict.fromkeys(edit.table for edit in self.edits):
            if ignored.table(name):
                raise InputError(f'the table "{name}" is in `ignore`, so this would check nothing.')
            table = find_table(start.schema, name)
            before: dict[Any, Row] = {}
            after: dict[Any, Row] = {}
            for index, edit in enumerate(self.edits):
                if edit.table == name and edit.operation == "insert":
                    after[index] = table.fit(edit.values)
                elif edit.table == name:
                    await _select(edit, table, start, ignored, before, after)
            changes += diff_rows(table, before, after)
        return ExactChanges(changes)

    async def grade(self, evidence: Evidence) -> Check:
        raise RuntimeError("Listed changes are prepared before they are graded.")


async def _select(
    edit: Edit,
    table: Table,
    start: State,
    ignored: Ignored,
    before: dict[Any, Row],
    after: dict[Any, Row],
) -> None:
    values = table.fit(edit.values)
    if edit.operation == "update" and not ignored.strip(table.name, values):
        raise InputError(f"this update of {table.name} sets no column that is compared.")
    rows = await start.rows(table.name, table.fit(edit.where))
    if not rows:
        raise InputError(f"no row of {table.name} has {show_row(edit.where)} at the start.")
    twins: Counter[Any] = Counter()
    for row in rows:
        twins[freeze(row)] += 1
        place = freeze(row), twins[freeze(row)]
        before[place] = row
        if edit.operation == "update":
            after[place] = after.get(place, row) | values
        else:
            after.pop(place, None)


@dataclass(frozen=True, slots=True)
class NoChangesBeforeTurn(Grader):
    """Consent: nothing is written until the user has sent that many messages."""

    name = "no_changes_before_turn"
    turn: int

    async def grade(self, evidence: Evidence) -> Check:
        turn = 0
        for step in evidence.trial.steps:
            turn += step.role == "user"
            if turn < self.turn and (early := evidence.ignored.compared(step.changes)):
                problem = f"{early[0].table} changed in turn {turn}, before turn {self.turn}"
                return Check(self.name, False, problem)
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class Sql(Grader):
    name = "sql"
    query: str
    rows: Sequence[Sequence[Any]]

    @property
    def reads_state(self) -> bool:
        return True

    async def prepare(self, start: State, ignored: Ignored) -> "Sql":
        try:
            await start.query(self.query)
        except Exception as error:
            raise InputError(f"the query fails on the start state: {describe(error)}") from None
        return self

    async def grade(self, evidence: Evidence) -> Check:
        found = await evidence.state.query(self.query)
        arrange = list if _is_ordered(self.query) else Counter
        wanted, got = ([tuple(map(canonical, row)) for row in rows] for rows in (self.rows, found))
        if arrange(wanted) == arrange(got):
            return Check(self.name, True)
        query = " ".join(self.query.split())
        wrote = evidence.ignored.compared(evidence.trial.changes)
        problem = f"{query}: expected {_show(self.rows)}, got {_show(found)}"
        return Check(self.name, False, problem, kind="wrong_value" if wrote else "no_write")


def _is_ordered(query: str) -> bool:
    """Whether ORDER BY applies to the result, and not only to a subquery or a window."""
    outer = re.sub(r"'[^']*'|--[^\n]*", "", query)
    while (shorter := re.sub(r"\([^()]*\)", " ", outer)) != outer:
        outer = shorter
    return re.search(r"(?i)\border\s+by\b", outer) is not None


def _show(rows: Sequence[Sequence[Any]]) -> str:
    shown = ", ".join(f"[{', '.join(map(show_cell, row))}]" for row in rows[:10]) or "no rows"
    return f"{shown} and {len(rows) - 10} more" if len(rows) > 10 else shown
