"""Writes exactly a list of changes, as a table's owner can and without being a superuser.

Only a superuser can turn foreign keys off. But they act at the end of a statement, so all the
changes go into one: by then every row that a cascade would reach has already been changed.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from psycopg import errors

from everyrun.backends.postgres.address import Connection
from everyrun.backends.postgres.cells import encode
from everyrun.backends.postgres.layout import OUR_SCHEMA, PostgresLayout
from everyrun.records import SCHEMA, Change, InfrastructureError, Row, freeze, show_row

# A cascade sets off the statement triggers of a table that refers to these, even with no row.
_USER_TRIGGERS = f"""
    SELECT format('ALTER TABLE ONLY %s DISABLE TRIGGER %I', tgrelid::regclass, tgname),
           format('ALTER TABLE ONLY %s ENABLE %s TRIGGER %I', tgrelid::regclass,
                  CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname)
    FROM pg_trigger WHERE tgenabled IN ('O', 'A')
    AND NOT tgisinternal AND NOT starts_with(tgname, '{OUR_SCHEMA}')
    AND (tgrelid = ANY ($1::oid[]) OR tgtype & 1 = 0 AND tgrelid IN (
        SELECT conrelid FROM pg_constraint WHERE confrelid = ANY ($1::oid[])))
"""
_FOREIGN_KEYS = """
    SELECT format('ALTER TABLE %s DROP CONSTRAINT %I', conrelid::regclass, conname),
           format('ALTER TABLE %s ADD CONSTRAINT %I %s', conrelid::regclass, conname,
                  pg_get_constraintdef(oid))
    FROM pg_constraint WHERE confrelid = ANY ($1::oid[]) AND contype = 'f' AND conparentid = 0
"""
_AT_PLACE = "t.tableoid = (e->'place'->>0)::oid AND t.ctid = (e->'place'->>1)::tid"


def replay(
    db: Connection, layouts: Mapping[str, PostgresLayout], changes: Sequence[Change]
) -> None:
    by_table = defaultdict(list)
    for change in changes:
        columns = {*(change.before or ()), *(change.after or ())}
        if change.table == SCHEMA:
            raise InfrastructureError(f"A change to the schema cannot be made again: {change}")
        if change.table not in layouts or columns - layouts[change.table].declared.keys():
            raise InfrastructureError(
                f"The suite's setup does not make the table {change.table} as the trial had it."
            )
        by_table[change.table].append(change)
    work = [(layouts[name], listed) for name, listed in by_table.items()]
    ids = [id_ for layout, _ in work for id_ in layout.family]

    with db.transaction():
        db.execute("SET LOCAL lock_timeout = '5s'")
        with _without(db, _USER_TRIGGERS, ids):
            try:
                with db.transaction():
                    _write(db, work, in_place=True)
            except (errors.UniqueViolation, errors.ExclusionViolation, errors.GeneratedAlways):
                # Rows that swap a unique value must all go before any comes back. This way locks
                # whole tables, so it is not the first choice.
                with _without(db, _FOREIGN_KEYS, ids):
                    _write(db, work, in_place=False)
        for layout, _ in work:
            layout.advance_sequences(db)


@contextmanager
def _without(db: Connection, query: str, tables: list[int]) -> Iterator[None]:
    """The query gives pairs of statements, which turn something off and on again."""
    switches = db.execute(query, (tables,)).fetchall()
    for off, _ in switches:
        db.execute(off)
    yield
    db.execute("SET CONSTRAINTS ALL IMMEDIATE")  # A table with checks pending cannot be altered.
    for _, on in switches:
        db.execute(on)


def _write(
    db: Connection, work: Sequence[tuple[PostgresLayout, list[Change]]], *, in_place: bool
) -> None:
    steps = [step for layout, changes in work for step in _steps(db, layout, changes, in_place)]
    if not steps:
        return
    parts = [
        f"s{number} AS ({sql.replace('$rows', f'${number}')} RETURNING 1)"
        for number, (sql, _) in enumerate(steps, 1)
    ]
    # The parts run in the order in which their results are asked for.
    counts = (f"(SELECT count(*) FROM s{number})" for number in range(1, len(steps) + 1))
    db.execute(
        f"WITH {', '.join(parts)} SELECT {', '.join(counts)}", [encode(rows) for _, rows in steps]
    )


def _steps(
    db: Connection, layout: PostgresLayout, changes: list[Change], in_place: bool
) -> Iterator[tuple[str, list[Any]]]:
    """Statements with their rows: one table's deletes, then its updates, then its inserts."""
    deletes, inserts = [], []
    updates = defaultdict(list)
    twins: Counter[Hashable] = Counter()
    for change in changes:
        place = None if change.before is None else _place(db, layout, change.before, twins)
        if place and change.after is not None and in_place:
            columns = tuple(n for n in change.changed_columns if n not in layout.table.generated)
            updates[columns].append({"place": place, "row": layout.sendable(change.after)})
            continue
        deletes += [{"place": place}] if place else []
        inserts += [] if change.after is None else [layout.sendable(change.after)]

    each = "json_array_elements($rows) AS e"
    if deletes:
        yield f"DELETE FROM {layout.only} AS t USING {each} WHERE {_AT_PLACE}", deletes
    for columns, rows in updates.items():
        moves = layout.moves(columns)
        values = f"json_to_record(e->'row') AS w ({layout.record(columns)})"
        yield f"UPDATE {layout.only} AS t SET {moves} FROM {each}, {values} WHERE {_AT_PLACE}", rows
    if inserts:
        stored = [name for name in layout.declared if name not in layout.table.generated]
        yield layout.insertion(stored, "$rows"), inserts


def _place(db: Connection, layout: PostgresLayout, row: Row, twins: Counter[Hashable]) -> list[Any]:
    where = layout.table.key_of(row) or row
    twins[freeze(where)] += 1
    found = layout.find(db, where, wanted := twins[freeze(where)])
    if len(found) < wanted:
        raise InfrastructureError(f"{layout.table.name} has no row with {show_row(where)}.")
    return list(found[-1][0])
