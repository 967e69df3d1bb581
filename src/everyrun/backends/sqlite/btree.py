"""Finds the rows that may differ between two images, at a cost in proportion to the pages that do.

A table is a B-tree of pages, and a row is a cell in one of them, with a chain of further pages if
it is long. Both versions of a tree are walked from the root, along the paths to changed pages only.
"""

import struct
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import pairwise
from sqlite3 import DatabaseError
from typing import Any, NamedTuple

from everyrun.backends.sqlite.pages import PageImage

SCHEMA_ROOT = 1
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_ENCODINGS = {2: "utf-16-le", 3: "utf-16-be"}
_INTEGER_BYTES = (0, 1, 2, 3, 4, 6, 8)


class TreePage(NamedTuple):
    """One parsed page of a B-tree."""

    children: tuple[int, ...]
    cells: frozenset[bytes]
    """Each with any free space that follows it, so one that is unchanged can still differ."""
    chains: dict[bytes, int]
    """The first further page of each long cell."""
    has_rowids: bool


@dataclass(frozen=True, slots=True)
class StoredRow:
    """One cell of a B-tree page: a row in the form that the file holds it."""

    image: PageImage
    data: bytes
    has_rowid: bool

    def place(self, width: int) -> tuple[Any, ...]:
        """Its rowid, or the first `width` values of a WITHOUT ROWID table's row: the key."""
        if self.has_rowid:
            rowid, _ = _varint(self.data, _varint(self.data, 0)[1])
            return (rowid - 2**64 if rowid >= 2**63 else rowid,)
        _, start, end = _extent(self.data, False, _usable(self.image))
        rest = (self.image.page(number)[4 : _usable(self.image)] for number in self.chain())
        record = b"".join([self.data[start:end], *rest])
        encoding = _ENCODINGS.get(self.image.page(1)[59], "utf-8")
        (offset, at), values = _varint(record, 0), []
        for _ in range(width):
            kind, at = _varint(record, at)
            length = (
                _INTEGER_BYTES[kind] if kind < 7 else 8 if kind == 7 else max(kind - 12, 0) // 2
            )
            values.append(_value(kind, record[offset : offset + length], encoding))
            offset += length
        return tuple(values)

    def chain(self) -> Iterator[int]:
        usable = _usable(self.image)
        length, start, end = _extent(self.data, self.has_rowid, usable)
        number = int.from_bytes(self.data[end : end + 4])
        for _ in range(end - start, min(length, self.image.count * usable), usable - 4):
            yield _existing(number, self.image)
            number = int.from_bytes(self.image.page(number)[:4])


def parents_in(image: PageImage, roots: Iterable[int]) -> list[int]:
    """By page, the page that points to it, or 0. This reads every table."""
    parents = [0] * (image.count + 1)
    for number, node in _walk(image, roots, lambda _: True):
        for child, parent in _links(image, number, node, node.chains):
            parents[child] = parent
    return parents


class PageParents:
    """The pages that have pointed to each page during a trial. A stale entry only costs time."""

    def __init__(self, in_template: list[int]) -> None:
        self._first = in_template
        self._later: defaultdict[int, set[int]] = defaultdict(set)

    def leading_to(self, pages: Iterable[int]) -> set[int]:
        """The pages, and all above them."""
        found, pending = {0}, list(pages)
        while pending:
            if (page := pending.pop()) not in found:
                found.add(page)
                pending += (*self._later.get(page, ()), *self._first[page : page + 1])
        return found

    def add(self, links: Iterable[tuple[int, int]]) -> None:
        for child, parent in links:
            if self._first[child : child + 1] != [parent]:
                self._later[child].add(parent)


class TreeDiff:
    """Compares the tables of two images.

    Each table of `old` must be in the template, or have been in the `new` of an earlier comparison.
    """

    def __init__(self, old: PageImage, new: PageImage, parents: PageParents) -> None:
        self._old, self._new, self._parents = old, new, parents
        self._changed = new.changed_since(old)
        self._maybe_changed = parents.leading_to(self._changed)
        self._same_format = 1 not in self._changed or _format(old) == _format(new)

    def cells(self, old_root: int | None, new_root: int | None) -> list[StoredRow]:
        """Both versions of each row of a table that differs, and perhaps of a few more rows."""
        if self._same_format and old_root == new_root and old_root not in self._maybe_changed:
            return []
        old, new, maybe_changed = self._old, self._new, self._maybe_changed
        roots = [old_root] if old_root else []
        before = dict(
            _walk(old, roots, maybe_changed.__contains__ if self._same_format else lambda _: True)
        )
        # Below each of these nothing has changed. It is either still in the tree, or gone whole.
        intact = {*roots, *(child for node in before.values() for child in node.children)}
        intact -= before.keys()
        roots = [new_root] if new_root else []
        after = dict(_walk(new, roots, lambda number: number not in intact))
        gone = intact.difference(roots, *(node.children for node in after.values()))
        before.update(_walk(old, gone, lambda _: True))

        same = set[bytes]().union(*(node.cells for node in before.values() if self._same_format))
        same &= set[bytes]().union(*(node.cells for node in after.values()))
        same -= {
            c for n in before.values() for c, first in n.chains.items() if first in maybe_changed
        }
        for number, node in after.items():
            if number in self._changed or before.get(number) is not node or node.chains:
                self._parents.add(_links(new, number, node, node.chains.keys() - same))
        return [
            StoredRow(image, data, node.has_rowids)
            for image, nodes in ((old, before), (new, after))
            for node in nodes.values()
            for data in node.cells - same
        ]


def _walk(
    image: PageImage, roots: Iterable[int], wanted: Callable[[int], bool]
) -> Iterator[tuple[int, TreePage]]:
    seen, pending, usable = set(), list(filter(wanted, roots)), _usable(image)
    while pending:
        if (number := pending.pop()) in seen:
            raise DatabaseError("database disk image is malformed")
        seen.add(number)
        page = image.page(_existing(number, image))
        node = _node(page, 100 if number == 1 else 0, usable)
        yield number, node
        pending += filter(wanted, node.children)


def _links(
    image: PageImage, number: int, node: TreePage, followed: Iterable[bytes]
) -> Iterator[tuple[int, int]]:
    """Pages and their parents: those that the node points to, and the chains of these cells."""
    for child in (*node.children, *node.chains.values()):
        yield _existing(child, image), number
    for data in followed:
        for parent, child in pairwise(StoredRow(image, data, node.has_rowids).chain()):
            yield child, parent


@lru_cache(512)
def _node(page: bytes, start: int, usable: int) -> TreePage:
    kind, count, last = struct.unpack_from(">BxxHxxxI", page, start)
    if kind not in (_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF):
        raise DatabaseError("database disk image is malformed")
    skip = 4 if kind in (_INDEX_INTERIOR, _TABLE_INTERIOR) else 0
    offsets = sorted(struct.unpack_from(f">{count}H", page, start + 8 + skip))
    children = (*(int.from_bytes(page[at : at + 4]) for at in offsets), last) if skip else ()
    spans = () if kind == _TABLE_INTERIOR else pairwise([*offsets, usable])
    cells = frozenset([page[at + skip : end] for at, end in spans])
    chains, least = {}, _least_kept(usable)
    for cell in [cell for cell in cells if len(cell) > least]:
        length, begin, end = _extent(cell, kind == _TABLE_LEAF, usable)
        if end - begin < length:
            chains[cell] = int.from_bytes(cell[end : end + 4])
    return TreePage(children, cells, chains, kind == _TABLE_LEAF)


def _extent(cell: bytes, has_rowid: bool, usable: int) -> tuple[int, int, int]:
    """The length of a cell's record, and where the part that it holds itself starts and ends."""
    length, start = _varint(cell, 0)
    if has_rowid:
        _, start = _varint(cell, start)
    most, least = usable - 35 if has_rowid else (usable - 12) * 64 // 255 - 23, _least_kept(usable)
    kept = length if length <= most else least + (length - least) % (usable - 4)
    return length, start, start + (kept if kept <= most else least)


def _least_kept(usable: int) -> int:
    return (usable - 12) * 32 // 255 - 23


def _varint(data: bytes, at: int) -> tuple[int, int]:
    value = 0
    for position in range(at, at + 8):
        value = value << 7 | data[position] & 127
        if data[position] < 128:
            return value, position + 1
    return value << 8 | data[at + 8], at + 9


def _value(kind: int, data: bytes, encoding: str) -> Any:
    if kind >= 12:
        return data.decode(encoding) if kind % 2 else data
    if kind == 7:
        return struct.unpack(">d", data)[0]
    return {0: None, 8: 0, 9: 1}.get(kind, int.from_bytes(data, signed=True))


def _existing(number: int, image: PageImage) -> int:
    if not 0 < number <= image.count:
        raise DatabaseError("database disk image is malformed")
    return number


def _usable(image: PageImage) -> int:
    return image.size - image.page(1)[20]


def _format(image: PageImage) -> tuple[int, int, int]:
    """What must agree for equal cells to mean equal rows."""
    return image.size, _usable(image), image.page(1)[59]
