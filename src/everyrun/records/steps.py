"""A conversation: one `Step` per message."""

import json
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal

from everyrun.records.rows import Change

Role = Literal["system", "user", "assistant", "tool"]

REPORTED_ID = "own"
"""How the id starts of a call that an agent reported, and that came to no tool of ours."""


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as a model sees it. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: dict[str, Any]


@dataclass(frozen=True, slots=True)
class ToolCall:
    """One call of a tool, as the agent made it."""

    name: str
    arguments: dict[str, Any] = field(default_factory=dict)
    id: str = ""
    """Unique within a trial. A tool step's `call_id` points back to it."""
    malformed: str | None = None
    """The arguments as written, if they were not a JSON object or the provider rejected them."""

    def __str__(self) -> str:
        """The fixed rendering in a step's body. Stored offsets depend on it: never change it."""
        if self.malformed is not None:
            return f"{self.name}({self.malformed})"
        return f"{self.name}({json.dumps(self.arguments, ensure_ascii=False)})"


@dataclass(frozen=True, slots=True)
class UserCall:
    """A call that the simulated user made to a tool of its own. The agent sees nothing of it."""

    call: ToolCall
    result: str = ""
    failed: bool = False
    changes: list[Change] = field(default_factory=list)


@dataclass(slots=True)
class Step:
    """One message. Steps count from 1 by their place in the trial, the system message included."""

    role: Role
    text: str = ""
    tool_calls: list[ToolCall] = field(default_factory=list)
    name: str | None = None
    """The tool that answered, or the speaker in a trace of several agents."""
    call_id: str | None = None
    failed: bool = False
    """A tool step that reports an error."""
    changes: list[Change] = field(default_factory=list)
    """Rows committed since the step before, other than by `user_calls`."""
    reasoning: str | None = None
    fault: str | None = None
    """The kind of fault or injection that struck at this step."""
    service: str | None = None
    """Set on a request to a stand-in service and on its response, which no model is shown."""
    source: str | None = None
    """For an imported step, where it is in the original: a JSON Pointer into its record."""
    raw: dict[str, Any] | None = field(default=None, compare=False)
    """The provider's own form of an assistant message, to send back unchanged. Never exported."""
    internal: bool = False
    """Seen only through the gateway: a prompt, or a model's message that the user was not given.

    Its calls count, and its text is nothing that the agent said. A sub-agent's has a `name`.
    A user's step is internal if it is the last, and the agent was not given it.
    """
    possible_writers: list[str] = field(default_factory=list)
    """The tools of which any may have made its changes, if it is not simply this step's own."""
    consents: bool | None = field(default=None, repr=False)
    """Whether a user's message agrees to what the agent proposed. None if that is not known."""
    user_calls: list[UserCall] = field(default_factory=list, repr=False)
    """What the user did before it sent this message."""
    is_last: bool | None = field(default=None, repr=False)
    """Whether a model that played the user left with this message. None if that is not known."""

    @property
    def all_changes(self) -> list[Change]:
        """The rows that the user wrote at this step, and then the others."""
        return [*(change for made in self.user_calls for change in made.changes), *self.changes]

    @property
    def reaches_agent(self) -> bool:
        """False for the traffic of services, and for a user's leaving."""
        return not (self.service or (self.role == "user" and self.internal))

    @property
    def body(self) -> str:
        """The text, then each tool call on a line of its own."""
        return "\n".join(filter(None, [self.text, *map(str, self.tool_calls)]))


def calls_in(steps: Iterable[Step]) -> list[ToolCall]:
    """All the tool calls of these steps, in order."""
    return [call for step in steps for call in step.tool_calls]


def is_said_to_user(step: Step) -> bool:
    """Whether the step has words of the agent's that the user was given."""
    return step.role == "assistant" and bool(step.text) and not step.internal
