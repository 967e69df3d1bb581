"""What a grader is, and what it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Protocol, TypeVar

from everyrun.records.rows import Change, Row, Schema
from everyrun.records.trial import Check, Trial

T = TypeVar("T")


class State(Protocol):
    """The committed content of one sandbox, read apart from the agent's connection."""

    @property
    def schema(self) -> Schema: ...

    async def rows(self, table: str, where: Row) -> list[Row]:
        """The rows whose columns have those values."""

    async def query(self, sql: str) -> list[list[Any]]: ...

    async def read(self, function: Callable[[Any], T | Awaitable[T]]) -> T:
        """Call the user's function with a read-only connection."""


@dataclass(frozen=True, slots=True)
class Ignored:
    """The tables and columns that are never compared."""

    tables: frozenset[str] = frozenset()
    columns: frozenset[tuple[str, str]] = frozenset()

    def strip(self, table: str, row: Row) -> Row:
        return {name: cell for name, cell in row.items() if (table, name) not in self.columns}

    def compared(self, changes: Sequence[Change]) -> list[Change]:
        """The changes that touch anything that is compared."""
        return [
            change
            for change in changes
            if change.table not in self.tables
            and (
                change.operation != "update"
                or any((change.table, name) not in self.columns for name in change.changed_columns)
            )
        ]


@dataclass(frozen=True, slots=True)
class Evidence:
    trial: Trial
    state: State
    ignored: Ignored = field(default_factory=Ignored)
    now: datetime | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    ask_judge: Callable[[str], Awaitable[str]] | None = None
    """Sends a prompt to the judge model and returns its reply."""

    @property
    def said(self) -> list[str]:
        """The agent's messages."""
        return [step.text for step in self.trial.steps if step.role == "assistant" and step.text]


class Grader(ABC):
    """One expectation. Subclasses are small frozen dataclasses."""

    name: ClassVar[str]
    """Its key under `expect`."""

    @property
    def needs_judge(self) -> bool:
        return False

    async def prepare(self, start: State, ignored: Ignored) -> "Grader":
        """Called once with the task's start state. Raises InputError if it cannot work."""
        return self

    @abstractmethod
    async def grade(self, evidence: Evidence) -> Check: ...
