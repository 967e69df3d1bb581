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
_Versions = tuple[Values | None, Values | None]
"""A row at the start, and at the last poll."""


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
        self._touched: dict[str, dict[Values, _Versions]] | None = {}
        """Each row that a poll has compared. None if that does not tell all that has changed."""
        self._damage: str | None = None

    def begin(self) -> None:
        """Make the present state the start state."""
        self.poll()
        self._start, self._last_write, self._touched = self.latest, None, {}

    def poll(self) -> list[Change]:
        """The changes since the last poll, or [] if unreadable: a writer may be halfway through."""
        try:
            old, may_be_half_written = self.latest, self.file.was_written
            image = self.file.read()
            self._damage = None
            if image is old.image:
                return []
            if may_be_half_written and old is not self._start:
                self._touched = None  # A broken tree hides rows, so steps need not add up.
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
        """The changes since the start. Raises DatabaseDamaged if the last poll could not read."""
        old, new = self._start, self.latest
        try:
            if self._damage is not None:
                raise DatabaseError(self._damage)
            if old is new:
                return []
            if self._touched is not None:
                return _diff_touched(new.catalog, self._touched)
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
            layouts = was.layouts.get(name), now.layouts.get(name)
            changes += _diff_table(*layouts, before.get(name, {}), after.get(name, {}))
        indexes = [each for name in places if (each := now.layouts.get(name)) and each.terms]
        for layout in indexes if thorough or not changes else ():
            if layout.table.name in was.layouts:
                changes += self._diff_index(layout, old, new)
        if was is not now or indexes or None in places.values():
            self._touched = None
        elif self._touched is not None:
            for name in places:
                _add_versions(self._touched.setdefault(name, {}), before[name], after[name])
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
            return sorted(found, key=_order)
    return None


def _order(place: Values) -> list[tuple[str, object]]:
    return [(type(part).__name__, part) for part in place]


def _add_versions(rows: dict[Values, _Versions], before: Rows, after: Rows) -> None:
    for place in {*before, *after}:
        rows[place] = rows[place][0] if place in rows else before.get(place), after.get(place)


def _diff_touched(catalog: Catalog, touched: Mapping[str, dict[Values, _Versions]]) -> list[Change]:
    changes = []
    for name, rows in sorted(touched.items()):
        places, layout = sorted(rows, key=_order), catalog.layouts[name]
        was, now = ({at: row for at in places if (row := rows[at][n])} for n in (0, 1))
        changes += _diff_table(layout, layout, was, now)
    return changes


def _diff_table(
    old: SqliteLayout | None, new: SqliteLayout | None, was: Rows, now: Rows
) -> list[Change]:
    table = next(layout.table for layout in (new, old) if layout)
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
