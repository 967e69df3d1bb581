"""The tables that hold the template's rows, and how each can be put back.

A query without ORDER BY returns rows as they lie on disk, and an update moves its row. So putting
the values back is not enough: the next trial would see what the last one had touched.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from everyrun.sandbox.postgres.address import Connection, identifier
from everyrun.sandbox.postgres.layout import Layout

SMALL_TABLE_BYTES = 2**20

_HEAPS = """
    SELECT oid, format('%s.%I', relnamespace::regnamespace, relname), pg_table_size(oid),
        relhasrules, (SELECT quote_ident(i.relname) FROM pg_index JOIN pg_class AS i
            ON i.oid = indexrelid WHERE indrelid = c.oid AND indisprimary
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisclustered))
    FROM pg_class AS c WHERE oid = ANY ($1::oid[]) AND relkind = 'r' ORDER BY oid
"""
_REFERENCES = "SELECT confrelid, conrelid FROM pg_constraint WHERE contype = 'f'"


@dataclass(frozen=True, eq=False)
class Heap:
    """A table or a partition."""

    id: int
    name: str
    layout: Layout
    has_rules: bool
    small: bool
    group: frozenset[int]
    """If it can be reloaded, all that TRUNCATE must empty along with it. Otherwise nothing."""
    sorting_index: str | None
    """For a small one that cannot be reloaded: its key's index, if its rows lie in that order."""

    @property
    def stored(self) -> list[str]:
        return [identifier(n) for n in self.layout.declared if n not in self.layout.generated]

    def insertion(self, source: str) -> str:
        """From a source whose rows are `w`."""
        columns = f"({', '.join(self.stored)})" if self.stored else ""
        values = ", ".join(f"w.{name}" for name in self.stored)
        return (
            f"INSERT INTO {self.name} {columns} OVERRIDING SYSTEM VALUE "
            f"SELECT {values} FROM {source}"
        )

    def read(self, db: Connection) -> tuple[Any, ...]:
        """Its rows in order and their places, each as the text of an array."""
        return db.execute(
            "SELECT array_agg(ROW(t.*) ORDER BY t.ctid)::text, "
            f"array_agg(t.ctid ORDER BY t.ctid)::text FROM ONLY {self.name} AS t"
        ).fetchall()[0]


def read_heaps(db: Connection, layouts: Iterable[Layout]) -> dict[int, Heap]:
    owners = {id_: layout for layout in layouts for id_ in layout.family}
    found = db.execute(_HEAPS, (list(owners),)).fetchall()
    sizes = {id_: size for id_, _, size, *_ in found}
    ruled = {id_ for id_, _, _, has_rules, _ in found if has_rules}
    bound = defaultdict(set, {id_: set(layout.family) for id_, layout in owners.items()})
    for parent, child in db.execute(_REFERENCES):
        bound[parent].add(child)

    heaps = {}
    for id_, name, size, has_rules, index in found:
        layout, group, small = owners[id_], _reach(id_, bound), size <= SMALL_TABLE_BYTES
        weight = sum(sizes.get(member, 0) for member in group)
        if weight > SMALL_TABLE_BYTES or group & ruled or group - owners.keys():
            group = frozenset()
        sortable = index and small and not group and _lies_in_key_order(db, name, layout)
        heaps[id_] = Heap(id_, name, layout, has_rules, small, group, index if sortable else None)
    return heaps


def _reach(start: int, edges: dict[int, set[int]]) -> frozenset[int]:
    reached, new = {start}, {start}
    while new := {there for here in new for there in edges[here]} - reached:
        reached |= new
    return frozenset(reached)


def _lies_in_key_order(db: Connection, name: str, layout: Layout) -> bool:
    key = ", ".join(map(identifier, layout.table.key))
    sql = f"SELECT array_agg(ctid ORDER BY {key}) = array_agg(ctid ORDER BY ctid) FROM ONLY {name}"
    return bool(layout.table.key) and db.execute(sql).fetchall() != [(False,)]
