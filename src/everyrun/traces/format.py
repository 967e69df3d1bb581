"""What a trace format is, and helpers for writing one.

A format is a `TraceFormat`, registered in the entry point group `everyrun.traces`.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any, NoReturn

from everyrun.files.entry_points import PluginError, PluginGroup
from everyrun.records import Planned, Run, Trial


@dataclass(frozen=True, slots=True)
class TraceRecord:
    """A JSON value from a file, and its place there."""

    value: Any
    where: str
    header: dict[str, Any] = field(default_factory=dict)
    """What the file says about all of its records. A "trace_id" joins records across files."""


@dataclass(frozen=True, slots=True)
class BadRecord:
    """A part of a file that is not JSON."""

    where: str
    reason: str


@dataclass(slots=True)
class ImportedTrial:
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
class Reconciled:
    """What a format makes of all its files together."""

    trials: list[ImportedTrial]
    """Those that count: a trial that several files hold is there once."""
    plan: list[Planned]
    """What the source set out to play. A trial that it lacks is missing."""
    warnings: list[str]


@dataclass(frozen=True, slots=True)
class TraceFormat:
    """How to recognise and read one tool's logs. `read` raises Unreadable for a bad record."""

    name: str
    matches: Callable[[Any], bool]
    """Whether a line, an array's item or a whole document is in this format."""
    read: Callable[[TraceRecord], ImportedTrial | None]
    """One trial's record as a trial; None if it is sound but holds no conversation."""
    regroup: Callable[[list[TraceRecord]], Iterable[TraceRecord]] = iter
    """Splits or gathers a file's matching records into one for each trial."""
    trace_id: Callable[[Any], Any] | None = None
    """Of one item in a gathered record, if a trace's items may be spread over several files."""
    priority: int = 10
    """The lowest is tried first. By default, only everyrun's own export comes earlier."""
    reconcile: Callable[[list[ImportedTrial], list[dict[str, Any]]], Reconciled] | None = None
    """Takes all files' trials and each distinct header, if files may overlap or be cut off."""


TRACE_FORMATS = PluginGroup("everyrun.traces", "trace format", TraceFormat)


def installed_formats() -> list[TraceFormat]:
    """Every registered format, in order of priority and then of entry point name."""
    return sorted(map(_load, TRACE_FORMATS.names()), key=lambda format: format.priority)


def _load(name: str) -> TraceFormat:
    """A broken format raises its error only when it is tried, so that exports are still read."""
    try:
        return TRACE_FORMATS.load(name)
    except PluginError as error:
        broken = error

    def fail(_: Any) -> NoReturn:
        raise broken

    return TraceFormat(name, fail, fail)


def split_records(
    records: Iterable[TraceRecord], key: str, header: str = ""
) -> Iterator[TraceRecord]:
    """Each item of a record's list `key`, with the object `header` beside it; else the record."""
    for record in records:
        items = record.value.get(key) if isinstance(record.value, dict) else None
        if not isinstance(items, list):
            yield record
            continue
        shared = record.value.get(header)
        for index, item in enumerate(items):
            where = f"{record.where}: {key}[{index}]" if len(items) > 1 else record.where
            yield TraceRecord(item, where, shared if isinstance(shared, dict) else {})


def group_records(
    records: Iterable[TraceRecord], key: Callable[[Any], str | None]
) -> Iterator[TraceRecord]:
    """Records with the same key as one, whose value lists theirs. With no key, as they are."""
    groups: dict[str, TraceRecord] = {}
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
