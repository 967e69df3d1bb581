"""When two values are equal, and which expected change matches which actual one.

Changes match in any order, and up to a renaming of ignored keys.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, TypeVar

from everyrun.records import (
    JSON_NULL,
    Change,
    ColumnKind,
    InfrastructureError,
    freeze,
    from_cell,
    last_bits,
    read_json,
    without_noise,
)

T = TypeVar("T")

MAX_SEARCH_STEPS = 2_000_000


@dataclass(frozen=True, slots=True, eq=False)
class _Fraction:
    """A number that is not whole. Two floats that differ only in their last bits are equal."""

    value: Decimal
    computed: float | None = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _Fraction):
            return False
        if self.value == other.value or self.computed is None or other.computed is None:
            return self.value == other.value
        noise = max(last_bits(self.computed), last_bits(other.computed))
        return abs(self.computed - other.computed) <= noise

    def __hash__(self) -> int:
        return hash(f"{float(f'{float(self.value):.11g}'):.6g}")


def canonical(cell: Any, kind: ColumnKind = "any") -> Hashable:
    """A form in which equal values are equal and hash alike: 33 and 33.0, or 0.1 + 0.2 and 0.3.

    Values of different types are never equal: not true and 1, "1" and 1, or JSON's null and NULL.
    """
    if type(cell) is int or (type(cell) is str and kind != "json_text"):
        return cell
    if kind == "json_text" and isinstance(cell, str):
        with suppress(ValueError, RecursionError):
            return canonical(read_json(cell))
        return str, cell
    if cell == JSON_NULL:
        return freeze(cell)
    value = from_cell(cell)
    if isinstance(value, dict):
        return frozenset((name, canonical(item)) for name, item in value.items())
    if isinstance(value, list):
        return tuple(canonical(item, kind if kind == "decimal" else "any") for item in value)
    if not isinstance(value, float | Decimal):
        return freeze(value)
    number = Decimal(repr(float(value))) if isinstance(value, float) else value
    if not number.is_finite():
        return float, "NaN" if number.is_nan() else str(number)
    computed = value if isinstance(value, float) and kind != "decimal" else None
    if computed is not None:
        number = Decimal(repr(without_noise(computed)))
    return number if number == number.to_integral_value() else _Fraction(number, computed)


def is_decimal(cell: Any) -> bool:
    """Whether it is, or lists, a number that is known to be exact."""
    if isinstance(cell, list):
        return any(map(is_decimal, cell))
    return isinstance(value := from_cell(cell), Decimal) and value.is_finite()


@dataclass(eq=False, slots=True)
class Write:
    """A change, reduced to what is compared."""

    change: Change
    row: Hashable
    """Which existing row it updates or deletes; None for a new row."""
    values: dict[str, Hashable]
    """A new row's columns, or those that an update changed."""
    new_keys: dict[str, Hashable] = field(default_factory=dict)
    """Columns that hold the ignored key of a new row: its own, or one that it points to.

    For an expected write the value is a name for that key; for an actual one it is the key.
    """
    tests: dict[str, Callable[[Any], bool]] = field(default_factory=dict)
    """Of an expected new row: the columns that have matchers, and so no one value to compare."""

    def accepts(self, made: "Write", column: str) -> bool:
        return self.tests[column]((made.change.after or {}).get(column))


Pairs = dict[Write, Write]
"""Expected to actual."""
Candidates = dict[Write, list[Write]]


def pair_up(expected: Sequence[Write], actual: Sequence[Write]) -> Pairs:
    """As many exact matches as possible. Where the new keys can be made to agree too, they do."""
    candidates = _candidates(expected, actual)
    pairs = assign(candidates)
    if not any(write.new_keys for write in pairs):
        return pairs
    try:
        return _Search({write: candidates[write] for write in pairs}).run() or pairs
    except InfrastructureError:
        if len(pairs) == len(expected) == len(actual):
            raise
        return pairs  # The verdict is settled, and only the wording of the diff could suffer.


def _candidates(expected: Sequence[Write], actual: Sequence[Write]) -> Candidates:
    """For each expected write, the actual ones that equal it apart from new keys."""

    def target(write: Write) -> Hashable:
        changed = None if write.row is None else frozenset(write.values)
        return write.change.table, write.change.operation, write.row, changed

    by_target: dict[Hashable, list[Write]] = defaultdict(list)
    for write in actual:
        by_target[target(write)].append(write)

    indexes: dict[Hashable, dict[Hashable, list[Write]]] = {}
    candidates = {}
    for write in expected:
        columns = tuple(sorted(write.values.keys() - write.new_keys.keys() - write.tests.keys()))
        if (index := indexes.get((target(write), columns))) is None:
            index = indexes[target(write), columns] = defaultdict(list)
            for other in by_target[target(write)]:
                index[tuple(map(other.values.get, columns))].append(other)
        equal = index[tuple(map(write.values.get, columns))]
        if write.tests:
            equal = [o for o in equal if all(write.accepts(o, column) for column in write.tests)]
        candidates[write] = equal
    return candidates


def assign(candidates: Mapping[T, list[T]], taken: Collection[T] = ()) -> dict[T, T]:
    """A maximum bipartite matching, by augmenting paths."""
    pairs: dict[T, T] = {}
    holder: dict[T, T] = {}
    untried: dict[int, Iterator[T]] = {}  # Identical rows share one list, and so one pass.
    for write, options in candidates.items():
        rest = untried.setdefault(id(options), iter(options))
        free = next((o for o in rest if o not in holder and o not in taken), None)
        if free is not None:
            pairs[write], holder[free] = free, write
        elif options:
            _augment(write, candidates, pairs, holder, taken)
    return pairs


def _augment(
    start: T,
    candidates: Mapping[T, list[T]],
    pairs: dict[T, T],
    holder: dict[T, T],
    taken: Collection[T],
) -> None:
    reached_from: dict[T, T] = {}
    queue, seen = deque([start]), set()
    while queue:
        write = queue.popleft()
        if id(candidates[write]) in seen:
            continue
        seen.add(id(candidates[write]))
        for option in candidates[write]:
            if option in reached_from or option in taken:
                continue
            reached_from[option] = write
            if option in holder:
                queue.append(holder[option])
                continue
            freed: T | None = option
            while freed is not None:
                write = holder[freed] = reached_from[freed]
                given_up = pairs.get(write)
                pairs[write], freed = freed, given_up
            return


class _Search:
    """Backtracks for a matching in which each name stands for one key."""

    def __init__(self, candidates: Candidates) -> None:
        self._candidates = candidates
        self._plain = {
            write: options for write, options in candidates.items() if not write.new_keys
        }
        self._order, self._group_starts = _linked_order(candidates)
        self._pairs: Pairs = {}
        self._taken: set[Write] = set()
        self._keys: dict[Hashable, Hashable] = {}
        self._dead_ends: set[frozenset[Write]] = set()
        self._steps = 0

    def run(self) -> Pairs | None:
        stack = [self._choices(0)]
        while stack:
            if not next(stack[-1], False):
                stack.pop()
            elif len(stack) < len(self._order):
                stack.append(self._choices(len(stack)))
            elif len(rest := assign(self._plain, self._taken)) == len(self._plain):
                return self._pairs | rest
        return None

    def _choices(self, position: int) -> Iterator[bool]:
        """Binds the write at this position to each candidate that fits, one per iteration."""
        # Between groups no name carries over, so the rows taken are all that decides what is left.
        state = (
            frozenset(self._taken) if self._dead_ends and position in self._group_starts else None
        )
        if state in self._dead_ends:
            return
        write = self._order[position]
        fresh = set(write.new_keys.values()) - self._keys.keys()
        tried: set[Hashable] = set()  # Where one row led nowhere, so would its identical twin.
        for option in self._candidates[write]:
            if option in self._taken or (content := _content(option)) in tried:
                continue
            tried.add(content)
            self._count_step()
            if all(
                (key := option.new_keys.get(column)) and self._keys.setdefault(name, key) == key
                for column, name in write.new_keys.items()
            ):
                self._pairs[write] = option
                self._taken.add(option)
                yield True
                self._taken.remove(option)
            for name in fresh:
                self._keys.pop(name, None)
        if position in self._group_starts:
            self._dead_ends.add(frozenset(self._taken))

    def _count_step(self) -> None:
        self._steps += 1
        if self._steps > MAX_SEARCH_STEPS:
            raise InfrastructureError(
                "Too many look-alike new rows point at each other to match them. Use `sql` instead."
            )


def _content(write: Write) -> Hashable:
    return frozenset(write.values.items()), frozenset(write.new_keys.items())


def _linked_order(candidates: Candidates) -> tuple[list[Write], set[int]]:
    """The writes with new keys, grouped by the names that they share; and where groups start."""
    users: dict[Hashable, list[Write]] = defaultdict(list)
    for write in candidates:
        for name in write.new_keys.values():
            users[name].append(write)

    order: dict[Write, None] = {}
    starts = set()
    for first in sorted(candidates, key=lambda write: len(candidates[write])):
        if first.new_keys and first not in order:
            starts.add(len(order))
            queue = deque([first])
            while queue:
                write = queue.popleft()
                order[write] = None
                for name in write.new_keys.values():
                    queue.extend(users.pop(name, ()))
    return list(order), starts
