"""Magentic-One logs: a team's messages, each with its speaker where a role would be."""

import re
from collections.abc import Iterator
from typing import Any

from everyrun.records import Step, Trial
from everyrun.traces.fields import as_name, has, kind_of, pick
from everyrun.traces.format import Format, Found, Record, Unreadable, gather
from everyrun.traces.parts import content_text

_PEOPLE = {"human", "user", "userproxy"}
_TERMINALS = {"computerterminal", "computer_terminal", "executor"}
_FAILED = re.compile(r"exitcode: (?!0\b)|The script ran, then exited with .{0,30}code: (?!0\b)")


def team_step(message: Any, pointer: str) -> Step:
    """Every agent is an assistant, by name. The one that runs code is a tool."""
    speaker = as_name(pick(message, "name", "role", "source"))
    if not speaker:
        raise Unreadable(f"{pointer} should be a message with a speaker, but is {kind_of(message)}")
    text = content_text(pick(message, "content", "message"))
    if speaker.lower() in _PEOPLE:
        return Step("user", text, source=pointer)
    if speaker.lower() in _TERMINALS:
        return Step("tool", text, name=speaker, failed=bool(_FAILED.match(text)), source=pointer)
    return Step("assistant", text, name=speaker, source=pointer)


def _is_event(value: Any) -> bool:
    """A line of the team's own log.jsonl, or an AgentChat message."""
    said = has(value, "message") or has(value, "content")
    return (
        said and has(value, "source") and as_name(value.get("type")).endswith(("Event", "Message"))
    )


def _matches(value: Any) -> bool:
    if not isinstance(value, list):
        return _is_event(value)
    return any(as_name(pick(message, "role")).startswith("Orchestrator") for message in value)


def _regroup(records: list[Record]) -> Iterator[Record]:
    return gather(records, lambda value: None if isinstance(value, list) else "")


def _read(record: Record) -> Found:
    steps = [team_step(message, f"/{index}") for index, message in enumerate(record.value)]
    return Found(Trial(suite="magentic-one", task="", steps=steps))


MAGENTIC = Format("magentic-one", _matches, _read, _regroup)
