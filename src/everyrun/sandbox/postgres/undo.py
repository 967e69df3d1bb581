"""Turns a used copy back into the template, as the tables' owner can.

Small tables are emptied and reloaded, which puts each row back in its very place. In the others,
the rows that the log names are put back. Values travel as the text of whole rows, which every type
reads back exactly, and not as the JSON that is graded. The result is checked before it counts.
"""

from collections.abc import Collection, Iterable, Sequence

from everyrun.sandbox.postgres.address import Connection, identifier
from everyrun.sandbox.postgres.heaps import Heap, read_heaps
from everyrun.sandbox.postgres.layout import Layout
from everyrun.sandbox.postgres.log import LOG, predates
from everyrun.sandbox.postgres.replay import USER_TRIGGERS, without

SMALL_TEMPLATE_BYTES = 32 * 2**20
"""Copying is so cheap up to here that it is better than any undo that moves a row."""
_MOST_GROWTH = 1.1

_ALL_TRIGGERS = """
    SELECT format('ALTER TABLE ONLY %s %s', tgrelid::regclass,
                  string_agg(format('DISABLE TRIGGER %I', tgname), ', ')),
           format('ALTER TABLE ONLY %s %s', tgrelid::regclass, string_agg(format(
                  'ENABLE %s TRIGGER %I', CASE tgenabled WHEN 'A' THEN 'ALWAYS' END, tgname), ', '))
    FROM pg_trigger WHERE tgenabled IN ('O', 'A') AND NOT tgisinternal
    AND tgrelid = ANY ($1::oid[]) GROUP BY tgrelid
"""
_SIZES = "SELECT id, pg_relation_size(id) FROM unnest($1::oid[]) AS id"
_MATERIALIZED = "SELECT oid::regclass::text FROM pg_class WHERE relkind = 'm'"
_SEQUENCES = "SELECT seqrelid, seqrelid::regclass::text FROM pg_sequence"
_SET_SEQUENCES = """
    SELECT count(setval(id, value, called))
    FROM unnest($1::oid[], $2::int8[], $3::bool[]) AS start (id, value, called)
"""
_UNBALANCED = f"""
    SELECT FROM {LOG}, LATERAL (VALUES (old_text, -1), (new_text, 1)) AS moved (text, sign)
    WHERE text IS NOT NULL AND heap <> ALL ($1::oid[])
    GROUP BY heap, text HAVING sum(sign) <> 0 LIMIT 1
"""


class Inexact(Exception):
    """The copy cannot be made equal to the template."""


class Undo:
    def __init__(self, template: Connection, layouts: Iterable[Layout], size: int) -> None:
        """Rewrites the template's small tables, so that they lie just as an undo leaves them.

        Call it in a transaction, and roll that back if it raises.
        """
        db = template
        self._heaps = read_heaps(db, layouts)
        self._only_reload = size <= SMALL_TEMPLATE_BYTES
        reloaded = [heap for heap in self._heaps.values() if heap.group]
        sortable = [h for h in self._heaps.values() if h.sorting_index and not self._only_reload]
        views = [name for (name,) in db.execute(_MATERIALIZED)]
        for name in (LOG, *views, *(heap.name for heap in self._heaps.values())):
            # It would come to a copy that has had many trials, and change its plans.
            db.execute(f"ALTER TABLE {name} SET (autovacuum_enabled = false)")
        self._contents = {heap: heap.read(db) for heap in (*reloaded, *sortable)}
        before = [_unordered(db, heap) for heap in reloaded]
        self._reload(db, reloaded)
        self._sort(db, sortable)
        if [_unordered(db, heap) for heap in reloaded] != before:
            raise Inexact
        # The next reload is given the same rows in the same order, and so ends in the same places.
        self._results = {heap: heap.read(db) for heap in reloaded}
        self._sizes = self._read_sizes(db)
        states = [
            db.execute(f"SELECT {id_}, last_value, is_called FROM {name}").fetchall()[0]
            for id_, name in db.execute(_SEQUENCES)
        ]
        self._sequences = [[state[part] for state in states] for part in range(3)]

    def __call__(self, db: Connection, since: str) -> None:
        """`since` is a snapshot from when the copy last equalled the template."""
        reloaded, patched = self._plan(db)
        with db.transaction():
            self._patch(db, patched, since)
            self._reload(db, reloaded)
            self._sort(db, [heap for heap in patched if heap.small])
            # The log saw the patch too, and any cascade. All that it holds must now cancel out.
            if db.execute(_UNBALANCED, ([heap.id for heap in reloaded],)).fetchall():
                raise Inexact
            if any(heap.read(db) != self._results[heap] for heap in reloaded):
                raise Inexact
            if reloaded or patched:
                db.execute(f"TRUNCATE {LOG}")
        db.execute(_SET_SEQUENCES, self._sequences)

    def _plan(self, db: Connection) -> tuple[list[Heap], list[Heap]]:
        written = {id_ for (id_,) in db.execute(f"SELECT DISTINCT heap FROM {LOG}")}
        # Writes that were rolled back are in no log, but the room that they took is.
        for id_, size in self._read_sizes(db).items():
            if self._heaps[id_].small and size != self._sizes[id_]:
                written.add(id_)
            elif size > _MOST_GROWTH * self._sizes[id_]:
                raise Inexact
        if written - self._heaps.keys():
            raise Inexact
        heaps = [self._heaps[id_] for id_ in sorted(written)]
        emptied = {id_ for heap in heaps for id_ in heap.group}
        patched = [heap for heap in heaps if not heap.group]
        for heap in patched:
            if self._only_reload or heap.has_rules or (heap.small and not heap.sorting_index):
                raise Inexact
        return [heap for id_, heap in self._heaps.items() if id_ in emptied], patched

    def _patch(self, db: Connection, heaps: Sequence[Heap], since: str) -> None:
        """In one statement, for the reason that `replay` gives."""
        if not heaps:
            return
        parts = {name: sql for heap in heaps for name, sql in _patch_parts(heap)}
        with without(db, USER_TRIGGERS, [id_ for heap in heaps for id_ in heap.layout.family]):
            db.execute("SET LOCAL enable_seqscan = off")
            _run_as_one(db, parts, [since])
            db.execute("RESET enable_seqscan")

    def _reload(self, db: Connection, heaps: Collection[Heap]) -> None:
        """In one statement, so that tables may refer to each other in any order."""
        if not heaps:
            return
        filled = [heap for heap in heaps if self._contents[heap][0]]
        parts = {
            f"s{n}": heap.insertion(f"unnest(${n}::text::{heap.name}[]) AS w") + " RETURNING 1"
            for n, heap in enumerate(filled, 1)
        }
        with without(db, _ALL_TRIGGERS, [id_ for heap in heaps for id_ in heap.layout.family]):
            db.execute(f"TRUNCATE {', '.join(dict.fromkeys(heap.layout.only for heap in heaps))}")
            if parts:
                _run_as_one(db, parts, [self._contents[heap][0] for heap in filled])

    def _sort(self, db: Connection, heaps: Iterable[Heap]) -> None:
        for heap in heaps:
            db.execute(
                f"CLUSTER {heap.name} USING {heap.sorting_index};"
                f"ALTER TABLE {heap.name} SET WITHOUT CLUSTER"
            )
            if heap.read(db)[0] != self._contents[heap][0]:
                raise Inexact

    def _read_sizes(self, db: Connection) -> dict[int, int]:
        return dict(db.execute(_SIZES, (list(self._heaps),)).fetchall())


def _patch_parts(heap: Heap) -> Iterable[tuple[str, str]]:
    """A row whose key is still there is updated, since deleting it would cascade."""
    layout, table, was = heap.layout, f"ONLY {heap.name} AS t", f"was{heap.id}"
    entries = f"{LOG} WHERE heap = {heap.id}"
    first = f"SELECT old_text::{heap.name} FROM {entries} AND {predates('born', '$1')}"
    written = f"t.ctid = ANY (ARRAY(SELECT place FROM {entries}))"
    keys = [", ".join(f"{side}.{identifier(n)}" for n in layout.table.key) for side in "tw"]
    same = f"ROW({keys[0]})::text = ROW({keys[1]})::text" if layout.table.key else "false"
    fixed = set(map(identifier, (*layout.table.key, *layout.always)))
    moves = ", ".join(f"{name} = w.{name}" for name in heap.stored if name not in fixed)

    yield was, f"SELECT * FROM unnest(ARRAY({first}))"
    unmatched = f"NOT EXISTS (SELECT FROM {was} AS w WHERE {same})"
    yield f"delete{heap.id}", f"DELETE FROM {table} WHERE {written} AND {unmatched} RETURNING 1"
    if moves:
        update = f"UPDATE {table} SET {moves} FROM {was} AS w WHERE {written} AND {same}"
        yield f"update{heap.id}", f"{update} RETURNING 1"
    gone = f"{was} AS w WHERE NOT EXISTS (SELECT FROM {table} WHERE {written} AND {same})"
    yield f"insert{heap.id}", f"{heap.insertion(gone)} RETURNING 1"


def _run_as_one(db: Connection, parts: dict[str, str], parameters: Sequence[str]) -> None:
    """The parts run in the order in which their results are asked for."""
    named = ", ".join(f"{name} AS ({sql})" for name, sql in parts.items())
    counts = " + ".join(f"(SELECT count(*) FROM {name})" for name in parts)
    db.execute(f"WITH {named} SELECT {counts}", parameters)


def _unordered(db: Connection, heap: Heap) -> list[str]:
    return sorted(text for (text,) in db.execute(f"SELECT ROW(t.*)::text FROM ONLY {heap.name} t"))
