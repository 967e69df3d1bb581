"""What a kind of system of record must provide. A new backend implements these two classes."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

from everyrun.records import Change, Ignored, Row, Schema


class Database(ABC):
    """One trial's private copy. Every method but `interrupt` runs on that trial's own thread.

    What it reports is committed state, read apart from any connection that the agent or a tool has.
    """

    url: str | None = None
    path: Path | None = None

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Any]:
        """A Python tool's `db`: committed on leaving, and rolled back on an exception."""

    @abstractmethod
    def is_broken_by(self, error: BaseException) -> bool:
        """Whether an exception from a tool means that the database itself has failed."""

    def roll_back_if(self, unwanted: Callable[[list[Change]], object]) -> bool:
        """At the end of a `transaction`, roll it back if its changes to rows are `unwanted`.

        Unlike `apply`, that leaves each row in its place. Returns whether it did.
        """
        return False

    def verify_room(self, crash: str | None) -> None:  # noqa: B027
        """At a trial's end, raise StopRun if the database's disk was full.

        `crash` is the error that the agent ended with, if any.
        """

    @abstractmethod
    def poll(self) -> list[Change]:
        """What anyone has committed since the last poll. Must never wait for a writer.

        A change to the schema is a change to a row of `SCHEMA`, here and in `net_changes`. A table
        that is dropped or created also loses or gains its rows.
        """

    @abstractmethod
    def net_changes(self) -> list[Change]:
        """What has changed between the start state and the last poll."""

    @abstractmethod
    def apply(self, changes: Sequence[Change]) -> None:
        """Write exactly these changes, setting off no trigger or cascade, and poll them away.

        This rebuilds a stored trial's end state, and with reversed changes takes back a write; the
        ids of rows that are taken back must be given out again. Only a stored trial's changes can
        be to `SCHEMA`. A backend that cannot make those raises InfrastructureError.
        """

    @abstractmethod
    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        """The rows whose columns have those values, where None matches NULL."""

    @abstractmethod
    def query(self, sql: str) -> list[list[Any]]:
        """Rows of cells. The query cannot write."""

    @abstractmethod
    def reader(self) -> AbstractContextManager[Any]:
        """A read-only `db` for a check."""

    @abstractmethod
    def interrupt(self) -> None:
        """From another thread, stop the statement that a hung tool is running, if any."""

    @abstractmethod
    def close(self) -> None:
        """Close our own connections. The backend's `release` comes next."""


class Backend(ABC):
    """Builds a suite's template once, and hands out private copies of it."""

    schema: Schema
    """Known after `start`."""
    capacity: int | None = None
    """The most copies that can be in use at once, if there is a limit. Known after `start`."""
    copy_bytes: int | None = None
    """The disk that one copy takes, if the backend can tell. Known after `start`."""
    copied: str | None = None
    """A hash of the databases that the setup copied, if any. Known after `start`."""
    connections: int = 0
    """The connections to a database server that one trial may hold."""

    @abstractmethod
    def start(self, scratch: Path, ignored: Ignored) -> None:
        """Build the template, with `scratch` for files. Raises InputError if the setup fails."""

    @abstractmethod
    def open(self, given: Mapping[str, list[Row]]) -> Database:
        """A fresh copy with the rows upserted. Raises InputError if they do not fit.

        Several trials' threads call this at once.
        """

    @abstractmethod
    def release(self, database: Database) -> None:
        """Destroy a copy, even one that a hung tool or the agent is still connected to."""

    def stop(self) -> None:  # noqa: B027
        """Destroy what was made outside `scratch`. Also called after a `start` that failed."""
