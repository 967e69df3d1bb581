"""Hashes of what each task asks, expects and starts from, by which `compare` knows an edit.

Rows are hashed column by column, so that a migration which adds a table or a column changes none
of the hashes that an earlier run has.
"""

import asyncio
import inspect
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import MISSING, Field, fields, is_dataclass, replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

from everyrun.backends import Database
from everyrun.engine.prepare import TaskFixture, in_parallel, suites_of
from everyrun.engine.variants import injections_for
from everyrun.files import stable_hash
from everyrun.grading import ExactChanges, ListedChanges, each_grader
from everyrun.records import IGNORED, INJECTION, Change, Grader, Ignored, Planned, Row, Run, Schema
from everyrun.records.run import SOLVED
from everyrun.suites import Suite

ROWS_OF_A_TABLE = 1000
"""How many are hashed for the tasks that write nothing, and so may depend on any."""
_ADDRESS = re.compile(r" at 0x\w+>")
_RANDOM = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?4[0-9a-f-]{19,21}$|pbkdf2_|\$?argon2|\$2[aby]\$")
"""A random UUID, or a salted password."""
_NOT_THE_TASK = {
    "id",
    "family",
    "policy",
    "solution",
    "user_solution",
    "tags",
    "tools",
    "services",
    "runner",
}
"""Fields that name a task, run its checks, or belong to the agent under test."""


async def add_task_digests(run: Run, fixtures: Sequence[TaskFixture]) -> None:
    """Fill in the plan's `definition` and `start_rows`, and the run's `start_data`."""
    rows: dict[tuple[str, str], tuple[str, ...]] = {}
    definitions: dict[tuple[str, str], tuple[str, ...]] = {}
    run.start_data = {}
    run.setup_is_files = [suite.name for suite in suites_of(fixtures) if suite.setup_is_files]
    for suite in suites_of(fixtures):
        own = [fixture for fixture in fixtures if fixture.suite.name == suite.name]
        definitions |= _definitions(suite, own)
        with suppress(Exception):  # Then they are unknown, and any change to the setup is an edit.
            found, run.start_data[suite.name] = await asyncio.to_thread(_read_start, suite, own)
            rows |= found
    by_key = {fixture.key: fixture for fixture in fixtures}

    def with_digests(planned: Planned) -> Planned:
        key = planned.suite, planned.task
        definition = definitions[key]
        if planned.variant == INJECTION:
            planted = injections_for(by_key[key].suite, by_key[key].task, None)
            definition += tuple(_hash(_plain(replace(each, tasks=()))) for each in planted)
        return replace(planned, definition=definition, start_rows=rows.get(key))

    run.plan = list(map(with_digests, run.plan))


async def add_solution_digests(run: Run, fixtures: Sequence[TaskFixture]) -> bool:
    """Add what each member's solution writes, where that was put off. True if there was any.

    A solution calls the suite's tools, so a change to those can change what the member expects.
    """
    known = {(p.suite, p.task) for p in run.plan if not p.definition or p.solved}
    late = [f for f in fixtures if f.deferred and f.task.expects_solution and f.key not in known]

    async def digests(fixture: TaskFixture) -> tuple[str, ...]:
        with suppress(Exception):  # Its trials have errored of the same.
            return _of_member(await fixture.ready())
        return ()

    found = dict(zip((each.key for each in late), await in_parallel(digests, late), strict=True))
    run.plan = [
        replace(p, definition=p.definition and p.definition + found.get((p.suite, p.task), ()))
        for p in run.plan
    ]
    return bool(late)


def _definitions(
    suite: Suite, fixtures: Sequence[TaskFixture]
) -> dict[tuple[str, str], tuple[str, ...]]:
    """For each task, a hash of it as it is written, and of each column that its solution sets.

    A family's members may not have been prepared, so their solutions also count as written.
    """
    written, no_start = {task.id: task for task in suite.tasks}, replace(suite, start_state="")
    definitions = {}
    for fixture in fixtures:
        task = written[fixture.task.id]
        if task.family:
            shape = _plain(task.solution) if task.expects_solution else []
            values = _of_member(fixture)
        else:
            shape, values = _written_by_solution(fixture)
        definitions[fixture.key] = _hash([no_start.digest(task), _plain(task), shape]), *values
    return definitions


def _of_member(fixture: TaskFixture) -> tuple[str, ...]:
    if not fixture.solution:
        return ()
    shape, values = _written_by_solution(fixture)
    return tuple(SOLVED + each for each in (_hash(shape), *values))


def _written_by_solution(fixture: TaskFixture) -> tuple[Any, tuple[str, ...]]:
    """Its changes' tables and operations, and a hash of each column that they set."""
    schema, ignored = fixture.suite.environment.backend.schema, fixture.suite.environment.ignored
    changes = ignored.compared(fixture.solution.changes) if fixture.solution else []
    values = _by_column(_values_set(changes, schema), ignored)
    shape = sorted((change.table, change.operation) for change in changes)
    return shape, tuple(map(_hash, sorted(values.items())))


def _values_set(changes: Sequence[Change], schema: Schema) -> Iterator[tuple[str, Row]]:
    """What the changes write, less the keys of new rows, which depend on the rows before them."""
    grown = {change.table for change in changes if change.operation == "insert"}
    for change in changes:
        if table := schema.get(change.table):
            new_keys = {name for name, (to, _) in table.references.items() if to in grown}
            names = set(change.changed_columns) - new_keys - set(table.key)
            yield table.name, {name: (change.after or {}).get(name) for name in names}
            yield table.name, change.key if change.before else {}


def _read_start(
    suite: Suite, fixtures: Sequence[TaskFixture]
) -> tuple[dict[tuple[str, str], tuple[str, ...]], dict[str, str]]:
    """Each task's `start_rows`, and the suite's `start_data`."""
    backend, ignored = suite.environment.backend, suite.environment.ignored
    schema, database = backend.schema, backend.open({})
    try:
        touched = {each.key: list(_rows_touched(each, schema, database)) for each in fixtures}
        worked_on = {table for rows in touched.values() for table, _ in rows}
        data = {}
        for name, table in schema.items():
            rows = [] if ignored.table(name) else database.rows(name, {}, ROWS_OF_A_TABLE)
            hashes = _by_column(((name, row) for row in rows), ignored)
            size = "" if name in worked_on else f"{len(rows)}:"
            for column in table.columns:
                free, key = ignored.table(name) or ignored.column(name, column), f"{name}.{column}"
                data[key] = IGNORED if free else size + hashes.get(key, "")
    finally:
        try:
            database.close()
        finally:
            backend.release(database)
    by_task = {
        key: tuple(map(_hash, sorted(_by_column(own, ignored).items())))
        for key, own in touched.items()
    }
    return by_task, data


def _rows_touched(
    fixture: TaskFixture, schema: Schema, start: Database
) -> Iterator[tuple[str, Row]]:
    """The start of each row that the task is to change, and the rows that those refer to."""
    changes = fixture.suite.environment.ignored.compared(_expected(fixture, schema, start))
    grown = {change.table for change in changes if change.operation == "insert"}
    for change in (change for change in changes if change.table in schema):
        yield change.table, change.before or {}
        row = change.after or change.before or {}
        for column, (table, key) in schema[change.table].references.items():
            if table in schema.keys() - grown and isinstance(row.get(column), int | str):
                yield from ((table, found) for found in start.rows(table, {key: row[column]}, 1))


def _expected(fixture: TaskFixture, schema: Schema, start: Database) -> Iterator[Change]:
    """The task's changes. Of a family's member, only the rows that its listed changes name."""
    task = fixture.task
    for grader in each_grader((fixture.written or task.graders) if task.family else task.graders):
        if isinstance(grader, ExactChanges) and not task.family:
            yield from grader.expected
        for edit in grader.edits if isinstance(grader, ListedChanges) else ():
            if edit.operation == "insert":
                yield Change(edit.table, None, edit.values)
            elif all(isinstance(value, int | str) for value in edit.where.values()):
                where = schema[edit.table].fit(edit.where)
                rows = start.rows(edit.table, where, ROWS_OF_A_TABLE)
                yield from (Change(edit.table, row, None) for row in rows)


def _by_column(rows: Iterable[tuple[str, Row]], ignored: Ignored) -> dict[str, str]:
    """By `table.column`, a hash of the values that it has in these rows.

    Values that a setup makes anew each time all hash alike: times near now, and random ones.
    """
    today = tuple(f"{datetime.now(UTC) + timedelta(days):%Y-%m-%d}" for days in (-1, 0, 1))
    values = defaultdict(list)
    for table, row in rows:
        if not ignored.table(table):
            for column, cell in ignored.strip(table, row).items():
                text = cell if isinstance(cell, str) and cell[10:] else ""
                is_fresh = text.startswith(today) or _RANDOM.match(text)
                values[f"{table}.{column}"].append("fresh" if is_fresh else cell)
    return {name: _hash(_plain(cells)) for name, cells in values.items()}


def _plain(value: Any) -> Any:
    """A form that is the same on any machine, and after a release adds a field with a default."""
    if value is None or type(value) in (str, int, float, bool):
        return _ADDRESS.sub(">", ascii(value))
    if is_dataclass(value):
        own = ((each, getattr(value, each.name)) for each in fields(value))
        parts = {each.name: _plain(its) for each, its in own if _defines(each, its)}
        return value.name if isinstance(value, Grader) else "", sorted(parts.items())
    if isinstance(value, Mapping):
        return sorted(ascii((key, _plain(each))) for key, each in value.items())
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, set | frozenset):
        return sorted(ascii(_plain(each)) for each in value)
    if callable(value) and inspect.isroutine(value):
        return _source(value)
    if isinstance(value, Path):
        return value.name
    return _ADDRESS.sub(">", ascii(value))


def _defines(field: Field[Any], value: Any) -> bool:
    default = field.default if field.default_factory is MISSING else field.default_factory()
    is_place = field.name == "where" and isinstance(value, str)
    return not (is_place or field.name in _NOT_THE_TASK or value == default)


def _source(function: Any) -> str:
    try:
        return inspect.getsource(function)
    except (OSError, TypeError):
        return str(function.__name__)


def _hash(value: Any) -> str:
    return stable_hash(value, 12)
