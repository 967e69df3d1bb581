"""smolagents' "tool-call" messages, whose text is a list of calls as Python prints it.

Its other messages are read by `chat`.
"""

import ast
import json
import warnings
from typing import Any

from everyrun.messages.content import content_text, tool_call
from everyrun.messages.values import as_list, has, pick
from everyrun.records import Step

_MAX_LENGTH = 1_000_000


def matches(value: Any) -> bool:
    return pick(value, "role") == "tool-call" and has(value, "content")


def read(message: Any, logged: bool) -> list[Step]:
    content = pick(message, "content")
    text = content_text(as_list(content)[0] if len(as_list(content)) == 1 else content)
    calls = []
    for call in _literal(text.removeprefix("Calling tools:").strip()):
        given = pick(call, "function/arguments")
        arguments = given if isinstance(given, dict) else {"input": given}  # A code agent's code.
        if has(call, "function"):
            calls.append(tool_call(pick(call, "function/name"), arguments, pick(call, "id")))
    return [Step("assistant", "" if calls else text, calls)]


def _literal(text: str) -> list[Any]:
    """The list that the text spells, if it holds only what JSON can. Nothing is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            value = ast.literal_eval(text[:_MAX_LENGTH])
        return as_list(json.loads(json.dumps(value, allow_nan=False)))
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        return []
