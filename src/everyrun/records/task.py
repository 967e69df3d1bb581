"""A task: what the agent is asked, and what must hold afterwards."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from everyrun.records.conversation import AgentFunction
from everyrun.records.evidence import Grader
from everyrun.records.rows import Change, Row
from everyrun.records.rules import Rules
from everyrun.records.steps import ToolCall

Script = tuple[ToolCall | str, ...]
"""Tool calls, and replies that each end the agent's turn."""


@dataclass(frozen=True, slots=True)
class Solution:
    """A solution that is a Python function, and is played as an agent is."""

    reference: str
    folder: Path
    function: AgentFunction | None = None
    """None if only a trial's own process imports it."""


@dataclass(frozen=True, slots=True)
class UserBrief:
    """All that the simulated user knows."""

    goal: str = ""
    knows: tuple[str, ...] = ()
    replies: tuple[str, ...] = ()
    """Sent in order when no model plays the user."""
    prompt: str | None = None
    """In place of our own system message, with `$goal`. Such a user never ends the conversation."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    id: str
    request: str
    policy: str = ""
    user: UserBrief | None = None
    now: datetime | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    given: Mapping[str, list[Row]] = field(default_factory=dict)
    solution: Script | Solution | None = None
    graders: tuple[Grader, ...] = ()
    expects_solution: bool = False
    """The solution's changes are expected, as well as all that the graders ask."""
    schema_changes: tuple[Change, ...] | None = ()
    """The changes to the schema that are expected. None allows any."""
    rules: Rules = field(default_factory=Rules)
    default_judge: bool = False
    """It needs no --judge-model: the user's model judges, and nobody judges a script."""
    tags: tuple[str, ...] = ()
    where: str | None = None
    """File and line, for error messages."""
