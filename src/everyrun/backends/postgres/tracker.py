"""Finds what changed in one trial's database, without writing to it or waiting for it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress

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
from everyrun.backends.postgres.log import (
    LogBatch,
    Objects,
    SchemaReader,
    read_log,
    read_own_entries,
)
from everyrun.records import SCHEMA_TABLE, Change, Ignored, Row, Table, diff_rows, freeze


class RowCounts:
    """For each distinct row, the times that it was added less the times that it was removed.

    A sum has no order, so it does not matter how transactions and nested triggers interleaved.
    """

    def __init__(self, rows: Iterable[Row] = ()) -> None:
        self._counts: Counter[Hashable] = Counter()
        self._rows: dict[Hashable, Row] = {}
        self._origins: dict[Hashable, Hashable] = {}
        for row in rows:
            self._count(row, 1)

    def add_change(self, old: Row | None, new: Row | None) -> None:
        before = None if old is None else self._count(old, -1)
        after = None if new is None else self._count(new, 1)
        if before is not None and after is not None:
            self._origins[after] = self._origins.get(before, before)

    def add(self, other: "RowCounts", sign: int = 1) -> "RowCounts":
        for key, count in other._counts.items():
            if count:
                self._counts[key] += sign * count
                self._rows.setdefault(key, other._rows[key])
        for key, origin in other._origins.items():
            self._origins[key] = self._origins.get(origin, origin)
        return self

    def changes(self, table: Table) -> list[Change]:
        before, after = {}, {}
        places: Counter[Hashable] = Counter()
        for key, count in self._counts.items():
            for duplicate in range(-count):
                before[key, duplicate] = self._rows[key]
            # Where a row came from only serves to show an update in a table with no key.
            origin = self._origins.get(key, key)
            for _ in range(count):
                after[origin, places[origin]] = self._rows[key]
                places[origin] += 1
        return diff_rows(table, before, after)

    def _count(self, row: Row, count: int) -> Hashable:
        # Without NULLs, so that adding or dropping a column that holds no value changes no row.
        key = freeze({name: cell for name, cell in row.items() if cell is not None})
        self._counts[key] += count
        self._rows.setdefault(key, row)
        return key


class PostgresTemplate:
    """What every copy holds at first. `connect` reaches a copy that no trial uses."""

    def __init__(
        self,
        connect: Callable[[], Connection],
        layouts: Mapping[str, PostgresLayout],
        ignored: Ignored,
    ) -> None:
        self.connect, self.layouts, self.ignored = connect, layouts, ignored
        compared = [layout for name, layout in layouts.items() if not ignored.table(name)]
        with connect() as db:
            with unrestricted(db, compared):
                self.checksums = read_checksums(db, compared)
                self.versions = read_versions(db, compared)
            with unrestricted(db, ()):
                self.schema = SchemaReader(db)
                self.version, self.objects = self.schema.version(db), self.schema.read(db)
                self.batch = read_log(db)

    def rows(self, table: str) -> list[Row]:
        with self.connect() as db, unrestricted(db, [self.layouts[table]]):
            return self.layouts[table].scan(db)


class LogTracker:
    """Finds one trial's changes from the log, at a cost in proportion to the rows written.

    The agent's role owns the log, so it is not trusted alone. A table is compared whole from the
    moment that it is new, its columns, triggers or the log are altered, or it fails `audit`.
    """

    def __init__(self, template: PostgresTemplate) -> None:
        self._template = template
        self._batch = template.batch
        self._checksums = template.checksums.copy()
        self._version = template.version
        self._objects = self._first_objects = template.objects
        self._logged = dict(template.layouts)
        self._tables: dict[str, Table] = {n: each.table for n, each in template.layouts.items()}
        self._scans: dict[str, RowCounts] = {}
        self._scanning = False
        self._given: dict[str, RowCounts] = {}
        self._net: dict[str, RowCounts] = defaultdict(RowCounts)
        self.behind = False
        """Whether a lock kept the last poll from something. A later poll catches up."""

    def begin(self, db: Connection) -> None:
        """Make the present state the start state."""
        self.poll(db)
        self._given, self._net = self._net, defaultdict(RowCounts)
        self._first_objects = self._objects

    def poll(self, db: Connection) -> list[Change]:
        self.behind = False
        step = self._follow_log(db) if self._logged else {}
        for name, counts in step.items():
            self._net[name].add(counts)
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
        with self._if_readable(db), unrestricted(db, followed.values()):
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
        step: dict[str, RowCounts] = defaultdict(RowCounts)
        with suppress(psycopg.ProgrammingError), writer.transaction(force_rollback=True):
            writer.execute(f"SET LOCAL ROLE NONE; {BUILT_INS_ONLY}")
            if self._template.schema.version(writer) == self._version:
                for name, old, new in read_own_entries(writer):
                    self._note(step, name, old, new)
        return self._changes(self._objects, step)

    def net_changes(self) -> list[Change]:
        return self._changes(self._first_objects, dict(sorted(self._net.items())))

    def _changes(self, objects: Objects, by_table: Mapping[str, RowCounts]) -> list[Change]:
        same = objects is self._objects
        changes = [] if same else diff_rows(SCHEMA_TABLE, objects, self._objects)
        return changes + [
            c for name in by_table for c in by_table[name].changes(self._tables[name])
        ]

    @contextmanager
    def _if_readable(self, db: Connection) -> Iterator[None]:
        """Gives up on what the agent has locked, dropped or made unreadable."""
        try:
            yield
        except (errors.LockNotAvailable, errors.DeadlockDetected, errors.QueryCanceled):
            self.behind = True
        except psycopg.Error as error:
            if db.closed or isinstance(error, psycopg.OperationalError):
                raise

    def _read_schema(self, db: Connection) -> None:
        with self._if_readable(db), db.transaction():
            db.execute(BUILT_INS_ONLY)
            if (version := self._template.schema.version(db)) != self._version:
                self._objects, self._version = self._template.schema.read(db), version
            return
        self.behind = True

    def _follow_log(self, db: Connection) -> dict[str, RowCounts]:
        batch = LogBatch("", {}, [])
        with self._if_readable(db), db.transaction():
            # After one large transaction, the planner would read the whole log at every poll.
            db.execute(f"{BUILT_INS_ONLY}; SET LOCAL enable_seqscan = off")
            batch = read_log(db, self._batch.snapshot)
        if self.behind:
            return {}
        gaps = {name for name, old, new, _ in batch.entries if old is None and new is None}
        if gaps or batch.shapes != self._batch.shapes:
            first = self._template.batch.shapes
            self._stop_following(
                name
                for name, layout in self._logged.items()
                if name in gaps
                or any(batch.shapes.get(id_) != first[id_] for id_ in map(str, layout.family))
            )
        self._batch = batch

        step: dict[str, RowCounts] = defaultdict(RowCounts)
        for name, old, new, difference in batch.entries:
            self._note(step, name, old, new)
            self._checksums[name] += difference
        return step

    def _note(
        self, step: dict[str, RowCounts], name: str, old: str | None, new: str | None
    ) -> None:
        if layout := self._logged.get(name):
            step[name].add_change(*(layout.row(text) if text else None for text in (old, new)))

    def _stop_following(self, names: Iterable[str]) -> None:
        """From now on, compare these tables whole, starting from the rows that the log implies."""
        self._scanning = True
        for name in list(names):
            if not self._template.ignored.table(name):
                self._scans[name] = rows = RowCounts(self._template.rows(name))
                rows.add(self._given.get(name, RowCounts())).add(self._net[name])
            del self._logged[name]

    def _rescan(self, db: Connection) -> dict[str, RowCounts]:
        """Compare the unlogged tables whole. An unreadable one counts as emptied, and so fails."""
        step, candidates = {}, self._unlogged(db).values()
        with self._if_readable(db), unrestricted(db, candidates):
            # Locks come before the snapshot: a table rewritten after it would look empty.
            held = {layout.family for layout in candidates if self._lock(db, layout)}
            layouts = self._unlogged(db)
            for name in sorted({*layouts, *self._scans}):
                if name in layouts and layouts[name].family not in held:
                    self.behind = True
                    continue
                rows = RowCounts()
                if name in layouts:
                    self._tables[name] = layouts[name].table
                    with self._if_readable(db), db.transaction():
                        rows = RowCounts(layouts[name].scan(db))
                step[name] = RowCounts().add(self._scans.get(name, RowCounts()), -1).add(rows)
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
