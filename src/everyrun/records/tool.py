"""The `@tool` decorator."""

from collections.abc import Callable
from typing import Any, TypeVar, overload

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
