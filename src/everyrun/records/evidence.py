"""What a grader is, and what it is shown."""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, ClassVar, Protocol, TypeVar

from everyrun.records.ignored import Ignored
from everyrun.records.rows import Change, Row, Schema
from everyrun.records.steps import ToolSpec, is_said_to_user
from everyrun.records.trial import Check, Trial

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Breach:
    """The rows that an invariant newly returned after a write, or the error that it raised."""

    rule: str
    rows: list[list[Any]]
    change: Change
    """The last one before the check. The step that made the write holds this same object."""
    error: Exception | None = None


class State(Protocol):
    """The committed content of one sandbox, read apart from the agent's connection."""

    @property
    def schema(self) -> Schema: ...

    @property
    def tools(self) -> Sequence[ToolSpec]: ...

    @property
    def services(self) -> Mapping[str, str]: ...

    @property
    def breaches(self) -> Sequence[Breach]:
        """Of the task's invariants, in the order that they happened."""

    async def rows(self, table: str, where: Row, limit: int | None = None) -> list[Row]:
        """The rows whose columns have those values."""

    async def query(self, sql: str) -> list[list[Any]]: ...

    async def read(self, function: Callable[[Any], T | Awaitable[T]]) -> T:
        """Call the user's function with a read-only connection."""


@dataclass(frozen=True, slots=True)
class Evidence:
    """All that a grader is shown: the trial, and its database as it ended."""

    trial: Trial
    state: State
    ignored: Ignored = field(default_factory=Ignored)
    now: datetime | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    ask_judge: Callable[[str], Awaitable[str]] | None = None
    """Sends a prompt to the judge model and returns its reply."""

    @property
    def said(self) -> list[str]:
        """The agent's messages to the user."""
        return [step.text for step in self.trial.steps if is_said_to_user(step)]


class Grader(ABC):
    """One expectation. Subclasses are small frozen dataclasses."""

    name: ClassVar[str]
    """Its key under `expect`."""

    @property
    def needs_judge(self) -> bool:
        return False

    @property
    def reads_state(self) -> bool:
        """Whether it looks at the database itself, and not only at the trial's changes."""
        return False

    @property
    def needs_conversation(self) -> bool:
        """Whether it tests what was said. `serve` hears nothing, and so leaves it undecided."""
        return False

    @property
    def is_prohibition(self) -> bool:
        """Whether it forbids something. To break it is harm, and fails even an unfinished trial."""
        return False

    async def prepare(self, start: State, ignored: Ignored) -> "Grader":
        """Called once with the task's start state. Raises InputError if it cannot work."""
        return self

    @abstractmethod
    async def grade(self, evidence: Evidence) -> Check: ...
