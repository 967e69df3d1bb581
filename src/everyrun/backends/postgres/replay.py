"""Writes exactly a list of changes, as a table's owner can and without being a superuser.

Only a superuser can turn foreign keys off. But they act at the end of a statement, so all the
changes go into one: by then every row that a cascade would reach has already been changed.
"""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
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

Positions = dict[int, tuple[int, bool]]
"""By a sequence's id, its last value and whether that has been given out."""

_POSITIONS = """
    SELECT string_agg(format(
        'SELECT tableoid, last_value, is_called FROM %s', oid::regclass), ' UNION ALL ')
    FROM pg_sequence JOIN pg_class ON oid = seqrelid WHERE relpersistence <> 't'
    AND has_table_privilege(oid, 'SELECT') AND has_schema_privilege(relnamespace, 'USAGE')
"""
_CACHING = """
    SELECT oid::regclass::text FROM pg_sequence JOIN pg_class ON oid = seqrelid
    WHERE seqcache > 1 AND pg_has_role(relowner, 'USAGE')
"""


def replay(
    db: Connection, layouts: Mapping[str, PostgresLayout], changes: Sequence[Change]
) -> None:
    """Write exactly these changes to rows, with no trigger or cascade, in one transaction."""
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
    """Turn things off for a block. The query gives pairs of statements: off, and on again."""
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
    duplicates: Counter[Hashable] = Counter()
    for change in changes:
        place = None if change.before is None else _place(db, layout, change.before, duplicates)
        if place and change.after is not None and in_place:
            columns = tuple(n for n in change.changed_columns if n not in layout.table.generated)
            updates[columns].append({"place": place, "row": layout.to_record(change.after)})
            continue
        deletes += [{"place": place}] if place else []
        inserts += [] if change.after is None else [layout.to_record(change.after)]

    each = "json_array_elements($rows) AS e"
    if deletes:
        yield f"DELETE FROM {layout.only} AS t USING {each} WHERE {_AT_PLACE}", deletes
    for columns, rows in updates.items():
        assignments = layout.assignments(columns)
        values = f"json_to_record(e->'row') AS w ({layout.record(columns)})"
        yield (
            f"UPDATE {layout.only} AS t SET {assignments} FROM {each}, {values} WHERE {_AT_PLACE}",
            rows,
        )
    if inserts:
        stored = [name for name in layout.declared if name not in layout.table.generated]
        yield layout.insertion(stored, "$rows"), inserts


def _place(
    db: Connection, layout: PostgresLayout, row: Row, duplicates: Counter[Hashable]
) -> list[Any]:
    where = layout.table.key_of(row) or row
    duplicates[freeze(where)] += 1
    found = layout.find(db, where, wanted := duplicates[freeze(where)])
    if len(found) < wanted:
        raise InfrastructureError(f"{layout.table.name} has no row with {show_row(where)}.")
    return list(found[-1][0])


def stop_caching(template: Connection) -> None:
    """Turn off the caches of sequences, since numbers that a session holds cannot be wound back."""
    for (name,) in template.execute(_CACHING):
        template.execute(f"ALTER SEQUENCE {name} CACHE 1")


class SequenceHistory:
    """How each step moved the sequences, so that an undone write gives its numbers back."""

    def __init__(self, db: Connection) -> None:
        self._positions: Positions = {}
        self._steps: list[tuple[Sequence[Change], Positions]] = []
        self.note(db, [])

    def note(self, db: Connection, changes: Sequence[Change]) -> None:
        """Call after each poll, with its changes."""
        moved = self._read_moves(db)
        if changes:
            self._steps.append((tuple(changes), moved))

    def wind_back(self, db: Connection, applied: Sequence[Change]) -> None:
        """If those changes took a step back, put the sequences that it moved where they were."""
        undone = applied[0].reversed() if applied else None
        moved = next((moved for step, moved in reversed(self._steps) if undone in step), {})
        self._set(db, moved)

    def wind_back_to_last_poll(self, db: Connection) -> None:
        self._set(db, self._read_moves(db))

    def _set(self, db: Connection, positions: Positions) -> None:
        for id_, position in positions.items():
            db.execute("SELECT setval($1::oid, $2, $3)", (id_, *position))
        self._positions |= positions

    def _read_moves(self, db: Connection) -> Positions:
        """Reads the positions. Returns the earlier ones of the sequences that have moved."""
        before = self._positions
        with suppress(errors.LockNotAvailable, errors.UndefinedTable):
            ((query,),) = db.execute(_POSITIONS)
            found = db.execute(query) if query else ()
            self._positions = {id_: (value, called) for id_, value, called in found}
        return {id_: was for id_, was in before.items() if self._positions.get(id_, was) != was}
