"""Logs of agent teams, with a speaker where a role would be: Magentic-One and Who&When."""

import re
from collections.abc import Iterator
from typing import Any

from everyrun.messages.content import content_text
from everyrun.messages.values import Unreadable, as_name, describe_value, has, non_empty, pick
from everyrun.records import Step, Trial
from everyrun.traces.fields import as_count, outcome_of, required_list
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, group_records

_PEOPLE = {"human", "user", "userproxy"}
_TERMINALS = {"computerterminal", "computer_terminal", "executor"}
_FAILED = re.compile(r"exitcode: (?!0\b)|The script ran, then exited with .{0,30}code: (?!0\b)")


def _team_step(message: Any, pointer: str) -> Step:
    """Every agent is an assistant, by name. The one that runs code is a tool."""
    speaker = as_name(pick(message, "name", "role", "source"))
    if not speaker:
        raise Unreadable(
            f"{pointer} should be a message with a speaker, but is {describe_value(message)}"
        )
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


def _is_magentic(value: Any) -> bool:
    if not isinstance(value, list):
        return _is_event(value)
    return any(as_name(pick(message, "role")).startswith("Orchestrator") for message in value)


def _regroup(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    return group_records(records, lambda value: None if isinstance(value, list) else "")


def _read_magentic(record: TraceRecord) -> ImportedTrial:
    steps = [_team_step(message, f"/{index}") for index, message in enumerate(record.value)]
    return ImportedTrial(Trial(suite="magentic-one", task="", steps=steps))


MAGENTIC = TraceFormat("magentic-one", _is_magentic, _read_magentic, _regroup, priority=110)


def _is_who_and_when(value: Any) -> bool:
    return has(value, "history") and ("mistake_step" in value or "question_ID" in value)


def _read_who_and_when(record: TraceRecord) -> ImportedTrial:
    """A failed run, with the step that its annotators blame as a label."""
    run = record.value
    history = required_list(run, "history")
    steps = [_team_step(message, f"/history/{index}") for index, message in enumerate(history)]
    if steps and steps[0].text.startswith("You are given:"):
        steps[0].role = "user"  # The manager's brief, logged under the name of the first expert.
    blamed = as_count(run.get("mistake_step"))
    blame = {"agent": run.get("mistake_agent"), "reason": run.get("mistake_reason")}
    label = None if blamed is None else {"step": blamed + 1} | blame
    trial = Trial(
        suite="who-and-when",
        task=as_name(run.get("question_ID")),
        steps=steps,
        outcome="failed" if label else outcome_of(pick(run, "is_correct", "is_corrected")),
        metadata=non_empty(
            label=label, question=run.get("question"), ground_truth=run.get("ground_truth")
        ),
    )
    return ImportedTrial(trial)


WHO_AND_WHEN = TraceFormat("who-and-when", _is_who_and_when, _read_who_and_when, priority=70)
