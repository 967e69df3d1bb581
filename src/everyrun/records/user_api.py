"""What users' own code is written against: an agent's `Conversation`, and `@tool`."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from typing import Any, TypeVar, overload


class Conversation(ABC):
    """One trial, as the agent under test sees it."""

    trial_id: str
    """Unique to this attempt at this trial, so it can name a thread or a session."""
    policy: str
    """The suite's policy, as written."""
    instructions: str
    """The system message: the policy, then `now` and `context` if the task has them."""
    now: datetime | None
    """The date and time that the policy should assume."""
    context: Mapping[str, Any]
    """What the application would know, such as the signed-in customer."""

    @property
    @abstractmethod
    def messages(self) -> list[dict[str, Any]]:
        """The conversation so far as Chat Completions messages, without the system message."""

    @property
    @abstractmethod
    def tools(self) -> list[dict[str, Any]]:
        """The suite's tools, in the form of the Chat Completions `tools` parameter."""

    @property
    @abstractmethod
    def mcp_url(self) -> str:
        """The same tools as an MCP server (streamable HTTP), for this trial alone."""

    @property
    @abstractmethod
    def db_url(self) -> str:
        """This trial's database, for an agent that brings its own tools."""

    @property
    @abstractmethod
    def model_url(self) -> str:
        """With the gateway, the base URL for this trial's OpenAI or Anthropic client."""

    @property
    @abstractmethod
    def services(self) -> Mapping[str, str]:
        """The base URL of each of the suite's stand-in services, by name."""

    @abstractmethod
    async def call(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """Call a tool, with arguments as a mapping or as JSON text, and return what it says.

        A refused or malformed call returns its error as text, as a model would be shown it.
        """

    @abstractmethod
    def call_sync(self, name: str, arguments: Mapping[str, Any] | str | None = None) -> str:
        """`call`, for an agent that is a plain `def`."""

    @abstractmethod
    def record(
        self, messages: Iterable[Any] | None = None, usage: Any = None, *, model: str | None = None
    ) -> None:
        """Report the agent's own tool calls, and the tokens that it used.

        `messages` are those of Chat Completions, Responses, Anthropic, LangChain or Pydantic AI.
        `usage` has input and output token counts under any of their usual names, and may have
        `cost`; otherwise `model` is used to price it.
        """


AgentFunction = Callable[[Conversation], Any]
"""Returns a turn's reply, or a context manager that yields such a function. Sync or async."""


F = TypeVar("F", bound=Callable[..., Any])

TOOL_NAME = "__everyrun_tool__"


@overload
def tool(function: F, /) -> F: ...
@overload
def tool(*, name: str | None = None) -> Callable[[F], F]: ...
def tool(function: F | None = None, /, *, name: str | None = None) -> F | Callable[[F], F]:
    """Offer a function to the agent. It is returned unchanged, so your own code can still call it.

    The docstring is the description, and the type hints give the schema. Parameters named `db`,
    `now`, `context` and `services` are filled in by everyrun.
    """

    def mark(marked: F) -> F:
        setattr(marked, TOOL_NAME, name or marked.__name__)
        return marked

    return mark if function is None else mark(function)
