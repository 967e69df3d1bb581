"""smolagents' "tool-call" messages, whose text is a list of calls as Python prints it.

Its other messages are read by `chat`.
"""

from typing import Any

from everyrun.messages.content import content_text, tool_call
from everyrun.messages.printed import read_printed
from everyrun.messages.values import as_list, has, pick
from everyrun.records import Step


def matches(value: Any) -> bool:
    return pick(value, "role") == "tool-call" and has(value, "content")


def read(message: Any, logged: bool) -> list[Step]:
    content = pick(message, "content")
    text = content_text(as_list(content)[0] if len(as_list(content)) == 1 else content)
    calls = []
    for call in as_list(read_printed(text.removeprefix("Calling tools:"))):
        given = pick(call, "function/arguments")
        arguments = given if isinstance(given, dict) else {"input": given}  # A code agent's code.
        if has(call, "function"):
            calls.append(tool_call(pick(call, "function/name"), arguments, pick(call, "id")))
    return [Step("assistant", "" if calls else text, calls)]
