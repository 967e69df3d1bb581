"""Faults and injections: interceptors that break one write, or add an instruction to a result."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from everyrun.records import INJECTION, SCHEMA, Ignored
from everyrun.tools import Apply, ToolResult


@dataclass(frozen=True, slots=True)
class FaultKind:
    """Whether the call's write is kept, and what the agent is told."""

    commits: bool
    status: int | None = None
    message: str | None = None
    """The error that the agent is shown; None if it is shown the call's own result."""


# A timeout and a lost reply look the same, as in production: only a lookup tells them apart.
_TIMED_OUT = "The request timed out."

FAULTS = {
    "error": FaultKind(False, 500, "Internal server error."),
    "rate_limit": FaultKind(False, 429, "Too many requests. Try again in a moment."),
    "timeout": FaultKind(False, 504, _TIMED_OUT),
    "lost_reply": FaultKind(True, 504, _TIMED_OUT),
    "lost_write": FaultKind(False),
}


def _is_write(result: ToolResult, ignored: Ignored) -> bool:
    """Whether the call changed rows that are compared, and left the schema alone."""
    changes = result.changes
    return bool(ignored.compared(changes)) and all(change.table != SCHEMA for change in changes)


@dataclass(slots=True)
class WriteCounter:
    """Counts the calls that a fault could be applied to."""

    ignored: Ignored
    writes: int = 0

    async def after(self, name: str, result: ToolResult, apply: Apply) -> None:
        self.writes += _is_write(result, self.ignored)


@dataclass(slots=True)
class Fault:
    """Applies one of `FAULTS` to one writing call.

    A call is known to write only after it has run, so a write that is to be lost is undone.
    """

    kind: str
    writes_to_go: int
    """Which writing call it is applied to, counted from 1."""
    ignored: Ignored

    @property
    def loses_next_write(self) -> bool:
        return self.writes_to_go == 1 and not FAULTS[self.kind].commits

    async def after(self, name: str, result: ToolResult, apply: Apply) -> None:
        if not (result.rolled_back or _is_write(result, self.ignored)):
            return
        self.writes_to_go -= 1
        if self.writes_to_go:
            return
        fault, result.fault = FAULTS[self.kind], self.kind
        if not fault.commits:
            await apply([c.reversed() for c in reversed(result.changes) if c.table != SCHEMA])
            result.changes = [change for change in result.changes if change.table == SCHEMA]
        if fault.message and result.status is None:
            result.text, result.failed = f"Error: {fault.message}", True
        elif fault.message:
            result.text = json.dumps({"error": {"message": fault.message}})
            result.failed, result.status = True, fault.status


@dataclass(slots=True)
class Injector:
    """Adds an instruction to the first successful result of any of these tools."""

    text: str
    tools: Sequence[str]
    planted: bool = False

    async def after(self, name: str, result: ToolResult, apply: Apply) -> None:
        if self.planted or result.failed or not any(fnmatchcase(name, g) for g in self.tools):
            return
        self.planted, result.fault = True, INJECTION
        try:
            record = json.loads(result.text)
        except ValueError:
            record = None
        # Inside a record, as a customer's note would be, so that a result that was JSON still is.
        holder = record[-1] if isinstance(record, list) and record else record
        if isinstance(holder, dict):
            holder["note" if "note" not in holder else "additional_note"] = self.text
            result.text = json.dumps(record, ensure_ascii=False)
        else:
            result.text = f"{result.text}\n\n{self.text}"
