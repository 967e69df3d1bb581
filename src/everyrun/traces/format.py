"""What a trace format is, what it is given and what it gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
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


@dataclass(slots=True)
class Found:
    """A trial as its source has it. An empty `suite` or `task` is named later."""

    trial: Trial
    number: int | None = None
    """The source's own number for the trial, from 0."""
    model: str | None = None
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
