"""A task: what the agent is asked, and what must hold afterwards."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

from everyrun.options import Limits
from everyrun.records.evidence import Grader
from everyrun.records.rows import Change, Row
from everyrun.records.steps import Step, ToolCall
from everyrun.records.user_api import AgentFunction


@dataclass(frozen=True, slots=True, kw_only=True)
class Rules:
    """How a conversation opens and ends, for a benchmark that has rules of its own."""

    history: tuple[Step, ...] = ()
    """Messages that come before the request."""
    end_marker: str | None = None
    """A reply that ends with this ends the conversation."""
    end_tools: frozenset[str] = frozenset()
    """A message that calls one of these ends the conversation, and none of its calls is run."""
    user_replies: int | None = None
    """The most that the user sends after the request."""
    agent_messages: int | None = None
    relays: Mapping[str, str] = field(default_factory=dict)
    """By tool, a message for the user, as a format string over the keys of the tool's result."""
    graded_at_limits: bool = False
    """A trial that a limit or a filter ends is graded as it stands, and does not fail for that."""

    def limits(self, given: Limits) -> Limits:
        """The limits of a trial, given the run's."""
        return given

    def is_last(self, message: Step) -> bool:
        """Whether the agent ends the conversation with this message."""
        if message.tool_calls:
            return any(call.name in self.end_tools for call in message.tool_calls)
        return self.end_marker is not None and message.text.rstrip().endswith(self.end_marker)

    def is_spent(self, steps: Sequence[Step], *, user_is_next: bool = False) -> bool:
        """Whether the steps after the request have reached a limit."""
        no_more_replies = user_is_next and _reached(self.user_replies, "user", steps)
        return no_more_replies or _reached(self.agent_messages, "assistant", steps)

    def relay(self, tool: str, result: str) -> str | None:
        """None if the tool has no message, or its result does not fill it in."""
        try:
            return self.relays[tool].format(**json.loads(result))
        except (LookupError, TypeError, ValueError, AttributeError):
            return None


def _reached(limit: int | None, role: str, steps: Sequence[Step]) -> bool:
    return limit is not None and sum(step.role == role for step in steps) >= limit


Script = tuple[ToolCall | str, ...]
"""Tool calls, and replies that each end the agent's turn."""


@dataclass(frozen=True, slots=True)
class Solution:
    """A solution that is a Python function, and is played as an agent is."""

    reference: str
    folder: Path
    function: AgentFunction | None = None
    """None if only a trial's own process imports it."""


SCRIPT_GAP = "script_gap"
"""The kind of mark on a question that a scripted user had no answer to."""

CONFIRMATION = "$confirm"
"""In a reply's `when`: the agent asks for a yes, in whatever words, and however often."""
OTHER_QUESTION = "$other"
"""In a reply's `when`: the agent asks something that no rule has an answer left for."""


@dataclass(frozen=True, slots=True)
class Reply:
    """One answer of a scripted user."""

    say: str
    when: tuple[str, ...] = ()
    """It answers a reply that holds any of these phrases. With none, it is sent in its turn."""
    consents: bool = False
    calls: tuple[ToolCall, ...] = ()
    """To the user's own tools, made before it speaks."""


@dataclass(frozen=True, slots=True)
class UserBrief:
    """All that the simulated user knows."""

    goal: str = ""
    knows: tuple[str, ...] = ()
    replies: tuple[str | Reply, ...] = ()
    """Its script, for when no model plays the user."""
    prompt: str | None = None
    """In place of our own system message, with `$goal`. Such a user leaves only by `stop`."""
    stop: tuple[str, ...] = ()
    """A model's message that holds one of these ends the conversation, unheard by the agent."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """What the agent is asked, the state that it starts in, and what must hold afterwards."""

    id: str
    request: str
    """The user's first message. If it is empty, the user opens, after the `rules`' history."""
    family: str | None = None
    """The id of the task whose `for_each` made this one."""
    wordings: Mapping[str, str] = field(default_factory=dict)
    """If it has several requests: each as it is written, and with its templates filled in."""
    personas: tuple[str, ...] = ()
    """The manners that a model may play its user in: bundled names, or text."""
    policy: str = ""
    user: UserBrief | None = None
    user_tools: tuple[str, ...] = ()
    """The names of the tools that the user has, and the agent does not."""
    user_solution: tuple[tuple[ToolCall, ...], ...] = ()
    """The user's part of the solution: its calls before each message that it is asked for."""
    now: datetime | None = None
    context: Mapping[str, Any] = field(default_factory=dict)
    given: Mapping[str, list[Row]] = field(default_factory=dict)
    solution: Script | Solution | None = None
    graders: tuple[Grader, ...] = ()
    invariants: Mapping[str, str] = field(default_factory=dict)
    """Queries by name, which are run after each write. A grader reports what they found."""
    expects_solution: bool = False
    """The solution's changes are expected, as well as all that the graders ask."""
    schema_changes: tuple[Change, ...] | None = ()
    """The changes to the schema that are expected. None allows any."""
    rules: Rules = field(default_factory=Rules)
    default_judge: bool = False
    """It needs no --judge-model: the user's model judges, and nobody judges a script."""
    tags: tuple[str, ...] = ()
    draft: bool = False
    """It has no expectation to trust yet, so its trials are played and left unscored."""
    where: str | None = None
    """File and line, for error messages."""

    @property
    def script(self) -> Script:
        """The solution's lines. Empty if there is none, or it is a function."""
        return self.solution if isinstance(self.solution, tuple) else ()
