"""The errors that everyrun and users' code raise, and the phrases that messages share."""

from collections.abc import Callable, Iterable, Sequence
from difflib import get_close_matches
from typing import TypeVar

from everyrun.credentials import redact

T = TypeVar("T")


class EveryrunError(Exception):
    """An error whose message is written for the user, and is shown without a traceback."""


class InputError(EveryrunError):
    """Bad input: a suite, a flag, a file or a name. The message says where, what and the fix."""

    def __init__(self, message: str, where: str | None = None) -> None:
        super().__init__(redact(f"{where}: {message}" if where else message))


class InfrastructureError(EveryrunError):
    """The test broke, not the agent: a provider is down or throttling, or a sandbox died.

    The trial is never scored as a failure. `retry_after` is the seconds to wait, if known.
    """

    def __init__(self, message: str = "", *, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class Outage(InfrastructureError):
    """The provider behind a user's own agent is down or throttling. The trial starts again."""


class AgentCrashed(EveryrunError):
    """A user's own agent raised or died, which fails the trial. The first line sums it up."""


class DatabaseDamaged(EveryrunError):
    """What was done to a trial's own database has made it unreadable, which fails the trial."""


class StopRun(EveryrunError):
    """No further trial can succeed: a spent quota, a cap that was reached, a full disk."""


class Refused(StopRun):
    """The provider refuses the key, the model or a parameter. Before any result, bad input."""


class ToolError(Exception):
    """Raised by a tool to refuse a call. The call is rolled back and the agent reads the text."""


def did_you_mean(word: str, known: Iterable[str], *, only_near: bool = False) -> str:
    """The end of an error message: the nearest known name, or else a short list of them."""
    names = list(known)
    if nearest := get_close_matches(word, names, n=1):
        return f' Did you mean "{nearest[0]}"?'
    if only_near or not names:
        return ""
    return f" Choose from: {', '.join(names[:12])}{', ...' if len(names) > 12 else '.'}"


def first_few(
    items: Sequence[T], most: int, show: Callable[[T], str] = str, separator: str = ", "
) -> str:
    """A list for one line: "a, b and 3 more", or with another separator, "a; b; and 3 more"."""
    shown = separator.join(map(show, items[:most]))
    if len(items) <= most:
        return shown
    return f"{shown}{separator.removeprefix(',')}and {len(items) - most:,} more"


def describe(error: BaseException) -> str:
    """One exception as text: our own by its message, any other with its type in front."""
    while isinstance(error, BaseExceptionGroup) and len(error.exceptions) == 1:
        error = error.exceptions[0]
    text = str(error)
    if text and isinstance(error, EveryrunError | ToolError):
        return text
    return f"{type(error).__name__}: {text}" if text else type(error).__name__
