"""Finds what changed in one trial's database, without writing to it or waiting for it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass

import psycopg
from psycopg import errors

from everyrun.backends.postgres.address import Connection
from everyrun.backends.postgres.layout import (
    BUILT_INS_ONLY,
    PostgresLayout,
    read_checksums,
    read_layouts,
    read_versions,
    unrestricted,
)
from everyrun.backends.postgres.log import Reading, read_log, read_own_entries
from everyrun.backends.postgres.schema import Objects, SchemaReader
from everyrun.records import SCHEMA_TABLE, Change, Ignored, Row, Table, diff_rows, freeze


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
        if before is not None and after is not None:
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
        # Without NULLs, so that adding or dropping a column that holds no value changes no row.
        mark = freeze({name: cell for name, cell in row.items() if cell is not None})
        self._counts[mark] += count
        self._rows.setdefault(mark, row)
        return mark


@dataclass(frozen=True, slots=True)
class Template:
    """What every copy holds at first."""

    layouts: Mapping[str, PostgresLayout]
    ignored: Ignored
    reading: Reading
    checksums: Counter[str]
    versions: Counter[str]
    schema: SchemaReader
    version: str
    objects: Objects
    connect: Callable[[], Connection]
    """To a copy that no trial uses."""

    @classmethod
    def read(
        cls,
        connect: Callable[[], Connection],
        layouts: Mapping[str, PostgresLayout],
        ignored: Ignored,
    ) -> "Template":
        compared = [layout for name, layout in layouts.items() if not ignored.table(name)]
        with connect() as db:
            with unrestricted(db, compared):
                checksums, versions = read_checksums(db, compared), read_versions(db, compared)
            with unrestricted(db, ()):
                schema = SchemaReader(db)
                version, objects, reading = schema.version(db), schema.read(db), read_log(db)
        return cls(
            layouts, ignored, reading, checksums, versions, schema, version, objects, connect
        )

    def rows(self, table: str) -> list[Row]:
        with self.connect() as db, unrestricted(db, [self.layouts[table]]):
            return self.layouts[table].scan(db)


class Tracker:
    """Follows the log, at a cost in proportion to the rows written.

    The agent's role owns the log, so nothing rests on it alone. A table is compared whole once it
    is new, its shape or triggers or the log itself have changed, or it fails the `audit`.
    """

    def __init__(self, template: Template) -> None:
        self._template = template
        self._reading = template.reading
        self._checksums = template.checksums.copy()
        self._version = template.version
        self._objects = self._first_objects = template.objects
        self._logged = dict(template.layouts)
        self._tables: dict[str, Table] = {n: each.table for n, each in template.layouts.items()}
        self._scans: dict[str, Tally] = {}
        self._scanning = False
        self._given: dict[str, Tally] = {}
        self._net: dict[str, Tally] = defaultdict(Tally)
        self.behind = False
        """Whether a lock kept the last poll from something. A later poll catches up."""

    def begin(self, db: Connection) -> None:
        """Make the present state the start state."""
        self.poll(db)
        self._given, self._net = self._net, defaultdict(Tally)
        self._first_objects = self._objects

    def poll(self, db: Connection) -> list[Change]:
        self.behind = False
        step = self._follow_log(db) if self._logged else {}
        for name, tally in step.items():
            self._net[name].add(tally)
        if self._scanning:
            step |= self._rescan(db)
        objects = self._objects
        self._read_schema(db)
        return self._changes(objects, step)

    def audit(self, db: Connection) -> None:
        """A poll that also checks each table and large object for what the log does not show."""
        if any(row["kind"] == "large object" for row in self._objects.values()):
            self._version = ""
        self.poll(db)
        followed = {n: e for n, e in self._logged.items() if not self._template.ignored.table(n)}
        found: Counter[str] | None = None
        with self._attempt(db), unrestricted(db, followed.values()):
            first = self._template
            quiet = [e for n, e in followed.items() if self._checksums[n] == first.checksums[n]]
            versions = read_versions(db, quiet)
            unwritten = {name for name in versions if versions[name] == first.versions[name]}
            followed = {name: each for name, each in followed.items() if name not in unwritten}
            found = read_checksums(db, followed.values())
        if self.behind:
            return
        if wrong := [n for n in followed if found is None or found[n] != self._checksums[n]]:
            self._stop_following(wrong)
            self._rescan(db)

    def uncommitted(self, writer: Connection) -> list[Change]:
        """What the log holds of that open transaction. Nothing, if it has changed the schema."""
        step: dict[str, Tally] = defaultdict(Tally)
        with suppress(psycopg.ProgrammingError), writer.transaction(force_rollback=True):
            writer.execute(f"SET LOCAL ROLE NONE; {BUILT_INS_ONLY}")
            if self._template.schema.version(writer) == self._version:
                for name, old, new in read_own_entries(writer):
                    self._note(step, name, old, new)
        return self._changes(self._objects, step)

    def net_changes(self) -> list[Change]:
        return self._changes(self._first_objects, dict(sorted(self._net.items())))

    def _changes(self, objects: Objects, tallies: Mapping[str, Tally]) -> list[Change]:
        same = objects is self._objects
        changes = [] if same else diff_rows(SCHEMA_TABLE, objects, self._objects)
        return changes + [c for name in tallies for c in tallies[name].changes(self._tables[name])]

    @contextmanager
    def _attempt(self, db: Connection) -> Iterator[None]:
        """Gives up on what the agent has locked, dropped or made unreadable."""
        try:
            yield
        except (errors.LockNotAvailable, errors.DeadlockDetected, errors.QueryCanceled):
            self.behind = True
        except psycopg.Error as error:
            if db.closed or isinstance(error, psycopg.OperationalError):
                raise

    def _read_schema(self, db: Connection) -> None:
        with self._attempt(db), db.transaction():
            db.execute(BUILT_INS_ONLY)
            if (version := self._template.schema.version(db)) != self._version:
                self._objects, self._version = self._template.schema.read(db), version
            return
        self.behind = True

    def _follow_log(self, db: Connection) -> dict[str, Tally]:
        reading = Reading("", {}, [])
        with self._attempt(db), db.transaction():
            # After one large transaction, the planner would read the whole log at every poll.
            db.execute(f"{BUILT_INS_ONLY}; SET LOCAL enable_seqscan = off")
            reading = read_log(db, self._reading.snapshot)
        if self.behind:
            return {}
        gaps = {name for name, old, new, _ in reading.entries if old is None and new is None}
        if gaps or reading.shapes != self._reading.shapes:
            first = self._template.reading.shapes
            self._stop_following(
                name
                for name, layout in self._logged.items()
                if name in gaps
                or any(reading.shapes.get(id_) != first[id_] for id_ in map(str, layout.family))
            )
        self._reading = reading

        step: dict[str, Tally] = defaultdict(Tally)
        for name, old, new, difference in reading.entries:
            self._note(step, name, old, new)
            self._checksums[name] += difference
        return step

    def _note(self, step: dict[str, Tally], name: str, old: str | None, new: str | None) -> None:
        if layout := self._logged.get(name):
            step[name].note(*(layout.row(text) if text else None for text in (old, new)))

    def _stop_following(self, names: Iterable[str]) -> None:
        self._scanning = True
        for name in list(names):
            if not self._template.ignored.table(name):
                self._scans[name] = rows = Tally(self._template.rows(name))
                rows.add(self._given.get(name, Tally())).add(self._net[name])
            del self._logged[name]

    def _rescan(self, db: Connection) -> dict[str, Tally]:
        """A table that cannot be read counts as having lost its rows, so that it cannot pass."""
        step, candidates = {}, self._unlogged(db).values()
        with self._attempt(db), unrestricted(db, candidates):
            # Locks come before the snapshot: a table rewritten after it would look empty.
            held = {layout.family for layout in candidates if self._lock(db, layout)}
            layouts = self._unlogged(db)
            for name in sorted({*layouts, *self._scans}):
                if name in layouts and layouts[name].family not in held:
                    self.behind = True
                    continue
                rows = Tally()
                if name in layouts:
                    self._tables[name] = layouts[name].table
                    with self._attempt(db), db.transaction():
                        rows = Tally(layouts[name].scan(db))
                step[name] = Tally().add(self._scans.get(name, Tally()), -1).add(rows)
                self._scans[name] = rows
                self._net[name].add(step[name])
            return step
        self.behind = True
        return step

    def _unlogged(self, db: Connection) -> dict[str, PostgresLayout]:
        return {
            name: layout
            for name, layout in read_layouts(db).items()
            if name not in self._logged and not self._template.ignored.table(name)
        }

    def _lock(self, db: Connection, layout: PostgresLayout) -> bool:
        try:
            with db.transaction():
                db.execute(f"LOCK {layout.only} IN ACCESS SHARE MODE NOWAIT")
        except errors.InsufficientPrivilege:
            return True
        except (errors.LockNotAvailable, errors.UndefinedTable, errors.InvalidSchemaName):
            return False
        return True
