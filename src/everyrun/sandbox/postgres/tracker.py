"""Finds the rows that changed in one trial's database, without writing to it or waiting for it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from psycopg import errors

from everyrun.records import Change, Ignored, Row, Table, diff_rows, freeze
from everyrun.sandbox.postgres.address import Connection
from everyrun.sandbox.postgres.layout import Layout, read_layouts
from everyrun.sandbox.postgres.log import Reading, read_log

_GONE = (errors.UndefinedTable, errors.InvalidSchemaName)


class Tally:
    """How many times each row has come, less the times that it has gone.

    A sum has no order, so it does not matter how transactions and nested triggers interleaved.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._counts: Counter[Hashable] = Counter()
        self._rows: dict[Hashable, Row] = {}
        self._origins: dict[Hashable, Hashable] = {}
        for row in rows:
            self._count(row, 1)

    def note(self, old: Row | None, new: Row | None) -> None:
        before = None if old is None else self._count(old, -1)
        after = None if new is None else self._count(new, 1)
        if before and after:
            self._origins[after] = self._origins.get(before, before)

    def add(self, other: "Tally", sign: int = 1) -> "Tally":
        for mark, count in other._counts.items():
            if count:
                self._counts[mark] += sign * count
                self._rows.setdefault(mark, other._rows[mark])
        for mark, origin in other._origins.items():
            self._origins[mark] = self._origins.get(origin, origin)
        return self

    def changes(self, table: Table) -> list[Change]:
        before, after = {}, {}
        places: Counter[Hashable] = Counter()
        for mark, count in self._counts.items():
            for twin in range(-count):
                before[mark, twin] = self._rows[mark]
            # Where a row came from only serves to show an update in a table with no key.
            origin = self._origins.get(mark, mark)
            for _ in range(count):
                after[origin, places[origin]] = self._rows[mark]
                places[origin] += 1
        return diff_rows(table, before, after)

    def _count(self, row: Row, count: int) -> Hashable:
        mark = freeze(row)
        self._counts[mark] += count
        self._rows.setdefault(mark, row)
        return mark


@dataclass(frozen=True, slots=True)
class Template:
    layouts: Mapping[str, Layout]
    reading: Reading
    ignored: Ignored
    rows: Callable[[str], list[Row]]
    """Reads a table as every copy first had it."""


class Tracker:
    """Follows the log, at a cost in proportion to the rows written.

    A table that is new, or whose shape or triggers have changed, is compared whole from then on.
    """

    def __init__(self, db: Connection, template: Template) -> None:
        self._db = db
        self._template = template
        self._reading = template.reading
        self._logged = dict(template.layouts)
        self._tables: dict[str, Table] = {n: each.table for n, each in template.layouts.items()}
        self._scans: dict[str, Tally] = {}
        self._scanning = False
        self._given: dict[str, Tally] = {}
        self._net: dict[str, Tally] = defaultdict(Tally)
        self.behind = False
        """Whether a lock kept the last poll from a table. A later poll catches up."""

    def begin(self) -> None:
        """Make the present state the start state."""
        self.poll()
        self._given, self._net = self._net, defaultdict(Tally)

    def poll(self) -> list[Change]:
        self.behind = False
        step = self._follow_log() if self._logged else {}
        if self._scanning:
            step |= self._rescan()
        for name, tally in step.items():
            self._net[name].add(tally)
        return self._changes(step)

    def net_changes(self) -> list[Change]:
        return self._changes(dict(sorted(self._net.items())))

    def _changes(self, tallies: Mapping[str, Tally]) -> list[Change]:
        return [each for name in tallies for each in tallies[name].changes(self._tables[name])]

    def _follow_log(self) -> dict[str, Tally]:
        try:
            reading = read_log(self._db, self._reading.snapshot)
        except errors.LockNotAvailable:
            self.behind = True
            return {}
        except _GONE:
            reading = Reading("", {}, [])
        gaps = {name for name, old, new in reading.entries if old is None and new is None}
        if gaps or reading.shapes != self._reading.shapes:
            first = self._template.reading.shapes
            for name, layout in list(self._logged.items()):
                ids = map(str, layout.family)
                if name in gaps or any(reading.shapes.get(id_) != first[id_] for id_ in ids):
                    self._stop_following(name)
            self._scanning = bool(self._scans or not self._logged or self._unlogged())
        self._reading = reading

        step: dict[str, Tally] = defaultdict(Tally)
        for name, *versions in reading.entries:
            if name in self._logged:
                step[name].note(*(self._logged[name].row(v) if v else None for v in versions))
        return step

    def _stop_following(self, name: str) -> None:
        del self._logged[name]
        if not self._template.ignored.table(name):
            self._scans[name] = rows = Tally(self._template.rows(name))
            rows.add(self._given.get(name, Tally())).add(self._net[name])

    def _rescan(self) -> dict[str, Tally]:
        db, step = self._db, {}
        candidates = self._unlogged()
        with db.transaction():
            db.execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ, READ ONLY")
            # Locks come before the snapshot: a table rewritten after it would look empty.
            held = {layout.family for layout in candidates.values() if self._lock(layout)}
            layouts = self._unlogged()
            for name in sorted({*layouts, *self._scans}):
                if name in layouts and layouts[name].family not in held:
                    self.behind = True
                    continue
                rows = Tally(layouts[name].scan(db) if name in layouts else ())
                step[name] = Tally().add(self._scans.get(name, Tally()), -1).add(rows)
                self._scans[name] = rows
        self._tables |= {name: layout.table for name, layout in layouts.items()}
        return step

    def _unlogged(self) -> dict[str, Layout]:
        return {
            name: layout
            for name, layout in read_layouts(self._db).items()
            if name not in self._logged and not self._template.ignored.table(name)
        }

    def _lock(self, layout: Layout) -> bool:
        with suppress(errors.LockNotAvailable, *_GONE), self._db.transaction():
            self._db.execute(f"LOCK {layout.only} IN ACCESS SHARE MODE NOWAIT")
            return True
        return False
