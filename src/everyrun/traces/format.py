"""What a trace format is, what it is given and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from everyrun.records import Run, Trial


class Unreadable(Exception):
    """A file or a record cannot be read. The message says why; the caller adds where."""


@dataclass(frozen=True, slots=True)
class Record:
    """A JSON value from a file."""

    value: Any
    where: str
    header: dict[str, Any] = field(default_factory=dict)
    """What the file says about all of its records."""


@dataclass(frozen=True, slots=True)
class Broken:
    """A part of a file that is not JSON."""

    where: str
    reason: str


@dataclass(slots=True)
class Found:
    """A trial as its source has it. An empty `suite` or `task` is named later."""

    trial: Trial
    number: int | None = None
    """The source's own number for the trial, from 0."""
    model: str | None = None
    caveat: str | None = None
    """A warning for the run, shown once however many trials have it."""
    run_id: str | None = None
    """Set, like `run` and `scripted`, by everyrun's own export alone."""
    run: Run | None = None
    scripted: bool = False


@dataclass(frozen=True, slots=True)
class Format:
    name: str
    matches: Callable[[Any], bool]
    """Whether a line, an array's item or a whole document is in this format."""
    read: Callable[[Record], Found | None]
    """One trial's record as a trial; None if it is sound but holds no conversation."""
    regroup: Callable[[list[Record]], Iterable[Record]] = iter
    """Splits or gathers a file's matching records into one for each trial."""
    trace_id: Callable[[Any], Any] | None = None
    """Of one item in a gathered record, if a trace's items may be spread over several files."""


def unpack(records: Iterable[Record], key: str, header: str = "") -> Iterator[Record]:
    """Each item of a record's list `key`, with the object `header` beside it; else the record."""
    for record in records:
        items = record.value.get(key) if isinstance(record.value, dict) else None
        if not isinstance(items, list):
            yield record
            continue
        shared = record.value.get(header)
        for index, item in enumerate(items):
            where = f"{record.where}: {key}[{index}]" if len(items) > 1 else record.where
            yield Record(item, where, shared if isinstance(shared, dict) else {})


def gather(records: Iterable[Record], key: Callable[[Any], str | None]) -> Iterator[Record]:
    """Records with the same key as one, whose value lists theirs. With no key, as they are."""
    groups: dict[str, Record] = {}
    gathered = []
    for record in records:
        if (name := key(record.value)) is None:
            gathered.append(record)
            continue
        if name not in groups:
            groups[name] = replace(record, value=[])
            gathered.append(groups[name])
        groups[name].value.append(record.value)
    return iter(gathered)
