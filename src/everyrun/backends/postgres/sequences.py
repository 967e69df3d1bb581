"""Remembers how each step moved the sequences, so that a write is taken back with its numbers."""

from collections.abc import Sequence
from contextlib import suppress

from psycopg import errors

from everyrun.backends.postgres.address import Connection
from everyrun.records import Change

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


def stop_caching(template: Connection) -> None:
    """Numbers that a session has put by could not be wound back."""
    for (name,) in template.execute(_CACHING):
        template.execute(f"ALTER SEQUENCE {name} CACHE 1")


class Sequences:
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
