"""The two classes that a backend implements. Only their abstract methods are required."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

from everyrun.records import Change, Ignored, InputError, Row, Schema


class Database(ABC):
    """One trial's private copy of the data.

    It reports committed state only, whoever wrote it. A change that it leaves out is not graded.
    Every method but `interrupt` is called from the trial's own threads, never the event loop's.
    """

    url: str | None = None
    """The address that agents, servers and services are given as `db_url`."""
    path: Path | None = None
    """The file or folder that they are given as `db_path`."""
    uncertain: bool = False
    """Set it on seeing a change that this trial may or may not have made."""

    @abstractmethod
    def transaction(self) -> AbstractContextManager[Any]:
        """A Python tool's `db`: committed on leaving, and rolled back on an exception."""

    @abstractmethod
    def poll(self) -> list[Change]:
        """What has been committed since the last poll. It must never wait for a writer.

        A change to the schema is a change to a row of the table `SCHEMA`, here and in
        `net_changes`. A table that is dropped or created also loses or gains its rows.
        """

    @abstractmethod
    def net_changes(self) -> list[Change]:
        """What differs between the start state and the last poll."""

    @abstractmethod
    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        """The rows whose columns have those values, where None matches NULL."""

    def apply(self, changes: Sequence[Change]) -> None:
        """Write exactly these changes, with no trigger or cascade, and leave none for `poll`.

        `regrade` uses it to rebuild a stored trial's end state, and a fault to undo a write, whose
        ids must then be given out again. Raises InfrastructureError for a change to `SCHEMA` that
        it cannot make.
        """
        if changes:
            raise InputError("this backend cannot write changes, which faults and `regrade` need.")

    def query(self, sql: str) -> list[list[Any]]:
        """The rows that a task's SQL query returns. The query must not be able to write."""
        raise InputError("this backend has no SQL. Use `check` instead.")

    def peek(self, sql: str) -> list[list[Any]]:
        """As `query`, for an invariant while the agent is at work. It must disturb no writer."""
        return self.query(sql)

    def reader(self) -> AbstractContextManager[Any]:
        """A check's `db`, read-only if the backend can make it so. By default, a tool's."""
        return self.transaction()

    def roll_back_if(self, unwanted: Callable[[list[Change]], object]) -> bool:
        """Roll back the open `transaction` if its changes are `unwanted`, and say whether it did.

        A fault tries this before `apply`. It is worth having if `apply` can reorder rows.
        """
        return False

    def is_broken_by(self, error: BaseException) -> bool:
        """Whether a tool's exception means that the database failed, which errors the trial."""
        return False

    def verify_health(self, crash: str | None) -> None:  # noqa: B027
        """At a trial's end, raise if the database was at fault: StopRun if its disk was full.

        `crash` is the error that the agent ended with, if any.
        """

    def interrupt(self) -> None:  # noqa: B027
        """From another thread, cancel the statement that a hung tool is running, if any."""

    def close(self) -> None:  # noqa: B027
        """Close its connections. If a tool has hung, only `Backend.release` is called."""


class Backend(ABC):
    """Builds a suite's start state once, and gives each trial a private copy of it.

    The calls are `start`, then `open` and `release` for each trial, and last `stop`. The
    attributes are read after `start`.
    """

    schema: Schema
    """The tables, by name. `start` must set it."""
    capacity: int | None = None
    """The most copies that can be open at once, if there is a limit."""
    copy_bytes: int | None = None
    """The disk space that one copy takes, if known."""
    copied: str | None = None
    """A hash of any live data that `start` copied, so that `resume` notices if it has changed."""
    connections: int = 0
    """The connections to a database server that one trial may hold."""

    @abstractmethod
    def start(self, scratch: Path, ignored: Ignored) -> None:
        """Build the start state. Raises InputError if the suite's setup fails.

        `scratch` is a folder that is deleted after the run. `ignored` is what is never graded.
        """

    @abstractmethod
    def open(self, given: Mapping[str, list[Row]]) -> Database:
        """A fresh copy, whose start state has the task's `given` rows inserted or updated.

        Raises InputError if they do not fit. Several threads call it at once.
        """

    def reopen(self, released: Database, given: Mapping[str, list[Row]]) -> Database:
        """As `open`, but at the `url` and `path` of a released copy that nobody will use again.

        With it, an isolated application that reads its address on import is imported only once.
        By default the copy has a new address.
        """
        return self.open(given)

    def keep(self, database: Database, folder: Path) -> str | None:
        """Copy a trial's database to where it outlasts the run, and return the copy's address.

        The trial is over. A file goes in `folder`. None if the backend cannot do this.
        """
        return None

    def release(self, database: Database) -> None:  # noqa: B027
        """Destroy a copy, even one that a hung tool or the agent is still connected to."""

    def stop(self) -> None:  # noqa: B027
        """Destroy what was made outside `scratch`. Also called after a `start` that failed."""


class NoDatabase(Database):
    """The database of a suite with no backend: it has no rows, and never changes."""

    def transaction(self) -> AbstractContextManager[None]:
        return nullcontext()

    def poll(self) -> list[Change]:
        return []

    def net_changes(self) -> list[Change]:
        return []

    def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        return []

    def query(self, sql: str) -> list[list[Any]]:
        raise InputError("this suite has no backend to query.")


class NoBackend(Backend):
    """The backend of a suite that names none."""

    def start(self, scratch: Path, ignored: Ignored) -> None:
        self.schema = {}

    def open(self, given: Mapping[str, list[Row]]) -> Database:
        return NoDatabase()
