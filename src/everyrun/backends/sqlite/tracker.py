"""Finds what changed in one trial's database: pages first, then the rows and objects in them."""

import re
import struct
from collections.abc import Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from sqlite3 import SQLITE_FULL, SQLITE_IOERR, SQLITE_NOMEM, Connection, DatabaseError
from typing import NamedTuple

from everyrun.backends.sqlite.btree import SCHEMA_ROOT, PageParents, StoredRow, TreeDiff, parents_in
from everyrun.backends.sqlite.copies import ImageReader
from everyrun.backends.sqlite.layout import SqliteLayout, Values, read_layouts
from everyrun.backends.sqlite.pages import OpenFile, PageImage, TrialFile
from everyrun.records import SCHEMA_TABLE, Change, DatabaseDamaged, Ignored, Row, diff_rows

INDEXED = "(indexed)"
"""The column under which a change to what a full-text index holds for a row is reported."""

_OWN_TABLES = re.compile(r"sqlite_(sequence|stat\d)")

Rows = Mapping[Values, Values]
"""By place."""


@dataclass(frozen=True, eq=False, slots=True)
class Catalog:
    """A database's tables and other schema objects."""

    layouts: Mapping[str, SqliteLayout]
    roots: Mapping[str, int]
    """The first page of each table that has pages, the private ones of virtual tables included."""
    objects: Mapping[int, Row]

    @classmethod
    def read(cls, db: Connection, ignored: Ignored) -> "Catalog":
        layouts = read_layouts(db)
        private = {name for layout in layouts.values() for name in layout.private}
        compared = {name.lower() for name in layouts if not ignored.table(name)}
        roots, objects = {}, []
        for kind, name, table, root, sql in db.execute(
            "SELECT lower(type), name, tbl_name, rootpage, sql FROM sqlite_master WHERE sql NOTNULL"
        ).fetchall():
            if kind == "table" and root:
                roots[name] = root
            if kind == "table" and (name in private or _OWN_TABLES.fullmatch(name)):
                continue
            # A trigger that reaches into compared tables is no mere part of an ignored one.
            reaches = kind == "trigger" and compared & set(re.findall(r"\w+", sql.lower()))
            owner = None if kind == "view" or (reaches and ignored.table(table)) else table
            objects.append({"kind": kind, "name": name, "table": owner, "definition": sql})
        for name in private - roots.keys():
            raise DatabaseError(f"no such table: {name}")
        return cls(layouts, roots, dict(enumerate(objects)))


@dataclass(frozen=True, eq=False, slots=True)
class Snapshot:
    """A database at one moment, with its schema."""

    image: PageImage
    catalog: Catalog
    terms: dict[str, dict[int | None, str]] = field(default_factory=dict)
    """What each full-text index holds, once it has been read."""


class _PolledChanges(NamedTuple):
    """A poll that found changes."""

    before: Snapshot
    after: Snapshot
    changes: list[Change]


class SqliteTemplate:
    """The database that every copy starts from, and all that their trackers share."""

    def __init__(self, path: Path, ignored: Ignored) -> None:
        self.ignored = ignored
        file = OpenFile(path)
        self.image = PageImage.of(file, file)
        self.reader = ImageReader(path, self.image)
        with self.reader.shared(self.image, None) as db:
            catalog = Catalog.read(db, ignored)
            self.parents = parents_in(self.image, [SCHEMA_ROOT, *catalog.roots.values()])
        self.snapshot = Snapshot(self.image, catalog)

    def close(self) -> None:
        self.reader.close()
        self.image.template.close()


class PageTracker:
    """Finds the changes to one trial's file, without writing, locking or connecting to it."""

    def __init__(self, path: Path, template: SqliteTemplate) -> None:
        self.file = TrialFile(path, template.image)
        self._template = template
        self._parents = PageParents(template.parents)
        self._start = self.latest = template.snapshot
        self._last_write: _PolledChanges | None = None
        self._damage: str | None = None

    def begin(self) -> None:
        """Make the present state the start state."""
        self.poll()
        self._start, self._last_write = self.latest, None

    def poll(self) -> list[Change]:
        """The changes since the last poll, or [] if unreadable: a writer may be halfway through."""
        try:
            image, old = self.file.read(), self.latest
            self._damage = None
            if image is old.image:
                return []
            comparison = TreeDiff(old.image, image, self._parents)
            catalog = old.catalog
            if comparison.cells(SCHEMA_ROOT, SCHEMA_ROOT):
                with self._template.reader.shared(image, object()) as db:
                    catalog = Catalog.read(db, self._template.ignored)
            new = Snapshot(image, catalog)
            changes = self._diff(old, new, comparison, thorough=False)
        except (DatabaseError, struct.error, IndexError, UnicodeError) as error:
            if is_lack_of_resources(error):
                raise
            self._damage = str(error)
            return []
        if changes:
            self._last_write = _PolledChanges(old, new, changes)
        self.latest = new
        return list(changes)

    def net_changes(self) -> list[Change]:
        """The changes since the start. Raises DatabaseDamaged if the last poll could not read.

        They are not added up from the polls, one of which may have read a half-written file.
        """
        old, new = self._start, self.latest
        try:
            if self._damage is not None:
                raise DatabaseError(self._damage)
            if old is new:
                return []
            write, indexed = self._last_write, any(e.terms for e in new.catalog.layouts.values())
            if write and write.before is old and write.after is new and not indexed:
                return list(write.changes)
            comparison = TreeDiff(old.image, new.image, self._parents)
            return self._diff(old, new, comparison, thorough=True)
        except DatabaseError as error:
            if is_lack_of_resources(error):
                raise
            raise DatabaseDamaged(f"the database cannot be read: {error}") from None

    def before(self, changes: list[Change]) -> Snapshot | None:
        """The state that these changes were made to, if they are the last that were committed."""
        write = self._last_write
        if write and write.changes == changes and self.file.read() is self.latest.image:
            return write.before
        return None

    def view(self, snapshot: Snapshot) -> AbstractContextManager[Connection]:
        return self._template.reader.shared(snapshot.image, snapshot.catalog)

    def _diff(
        self, old: Snapshot, new: Snapshot, comparison: TreeDiff, *, thorough: bool
    ) -> list[Change]:
        """The changes between two snapshots.

        Full-text indexes are slow to read, so unless `thorough`, they are only if no row changed.
        """
        was, now = old.catalog, new.catalog
        cells = {
            name: found
            for name in {*was.roots, *now.roots}
            if (found := comparison.cells(was.roots.get(name), now.roots.get(name)))
        }
        places = _places(was, now, cells)
        before, after = self._read(old, places), self._read(new, places)
        changes = [] if was is now else diff_rows(SCHEMA_TABLE, was.objects, now.objects)
        for name in places:
            changes += _diff_table(was.layouts.get(name), before, now.layouts.get(name), after)
        for name in places if thorough or not changes else ():
            if (layout := now.layouts.get(name)) and layout.terms and name in was.layouts:
                changes += self._diff_index(layout, old, new)
        return changes

    def _read(
        self, snapshot: Snapshot, places: Mapping[str, list[Values] | None]
    ) -> dict[str, Rows]:
        layouts = snapshot.catalog.layouts
        if not places:
            return {}
        with self.view(snapshot) as db:
            return {
                name: layouts[name].read(db, places[name]) for name in places if name in layouts
            }

    def _diff_index(self, layout: SqliteLayout, old: Snapshot, new: Snapshot) -> list[Change]:
        """A change for each row that is the same, and that a search now finds by other words."""
        name = layout.table.name
        if self._template.ignored.table(name) or old.catalog.layouts[name].sql != layout.sql:
            return []
        for snapshot in (old, new):
            if name not in snapshot.terms:
                with self.view(snapshot) as db:
                    snapshot.terms[name] = layout.read_terms(db)
        was, now, changes = old.terms[name], new.terms[name], []
        moved = [rowid for rowid in was | now if was.get(rowid) != now.get(rowid)]
        places = None if None in moved else [(rowid,) for rowid in moved]
        wanted = {name: [] if layout.content == "" else places}
        before, after = self._read(old, wanted)[name], self._read(new, wanted)[name]
        for rowid in moved:
            if before == after if rowid is None else before.get((rowid,)) == after.get((rowid,)):
                key = {"rowid": rowid}
                one, other = (key | {INDEXED: terms.get(rowid)} for terms in (was, now))
                changes.append(Change(name, one, other, key))
        return changes


def is_lack_of_resources(error: BaseException) -> bool:
    """Whether SQLite failed for want of disk, memory or files, and not for what it was asked."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (SQLITE_FULL, SQLITE_IOERR, SQLITE_NOMEM)


def _places(
    was: Catalog, now: Catalog, cells: Mapping[str, list[StoredRow]]
) -> dict[str, list[Values] | None]:
    """For each table that may differ, the rows to compare. None stands for all."""
    places: dict[str, list[Values] | None] = {}
    for name in sorted({*was.layouts, *now.layouts}):
        old, new = was.layouts.get(name), now.layouts.get(name)
        layout = new or was.layouts[name]
        if old is None or new is None or old.sql != new.sql:
            places[name] = None if layout.holds_rows else []
        elif name in cells or not cells.keys().isdisjoint(layout.private):
            places[name] = _changed_places(layout, cells) if layout.holds_rows else []
    return places


def _changed_places(
    layout: SqliteLayout, cells: Mapping[str, list[StoredRow]]
) -> list[Values] | None:
    if layout.stored_in and layout.place:
        with suppress(UnicodeError):  # A key that is not valid text cannot be asked for.
            width = len(layout.place)
            found = {cell.place(width) for cell in cells.get(layout.stored_in, ())}
            return sorted(found, key=lambda place: [(type(part).__name__, part) for part in place])
    return None


def _diff_table(
    old: SqliteLayout | None,
    before: Mapping[str, Rows],
    new: SqliteLayout | None,
    after: Mapping[str, Rows],
) -> list[Change]:
    table = next(layout.table for layout in (new, old) if layout)
    was, now = before.get(table.name, {}), after.get(table.name, {})
    if old and new and list(old.table.columns) == list(new.table.columns):
        return diff_rows(
            table,
            {place: old.row(row) for place, row in was.items() if now.get(place) != row},
            {place: new.row(row) for place, row in now.items() if was.get(place) != row},
        )
    # A column that comes or goes changes only the rows that have a value in it.
    odd = old.table.columns.keys() ^ new.table.columns.keys() if old and new else set()

    def rows(layout: SqliteLayout | None, found: Rows) -> dict[Values, Row]:
        return {
            place: {n: c for n, c in layout.row(values).items() if c is not None or n not in odd}
            for place, values in found.items()
            if layout
        }

    return diff_rows(table, rows(old, was), rows(new, now))
