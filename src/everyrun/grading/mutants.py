"""Wrong versions of a solution: a write dropped, repeated, misdirected or given a wrong value."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import date, timedelta
from itertools import dropwhile
from typing import Any, Literal

from everyrun.records import Change, Script, State, Step, ToolCall, show_cell

MutantKind = Literal["dropped", "repeated", "wrong_record", "wrong_value"]
Place = tuple[str | int, ...]
"""Where a value is, inside a call's arguments."""


@dataclass(frozen=True, slots=True)
class Mutant:
    kind: MutantKind
    script: Script
    index: int
    """The place in `script` of the call that is wrong, or where the dropped one stood."""
    description: str


def as_script(steps: Sequence[Step]) -> Script:
    """A conversation's tool calls and replies, to be played again. A greeting is neither."""
    script: list[ToolCall | str] = []
    for step in dropwhile(lambda step: step.role != "user" and not step.tool_calls, steps):
        if step.role == "assistant" and not step.service:
            script.extend(step.tool_calls or (step.text,))
    return tuple(script)


async def find_mutants(
    rehearsal: Sequence[Step], start: State, net: Sequence[Change] = ()
) -> list[Mutant]:
    """Every mutant of a solution, from the steps that it took and the start state.

    Each call's mutants stand together, the dropped one first. If no step has changes, any call may
    have made the trial's `net` changes.
    """
    script = as_script(rehearsal)
    unplaced = () if any(step.changes for step in rehearsal) else net
    written = {step.call_id: step.changes or unplaced for step in rehearsal if step.role == "tool"}
    mutants = []
    for index, call in enumerate(script):
        if isinstance(call, str) or not written.get(call.id):
            continue
        before, after = script[:index], script[index + 1 :]
        mutants += [
            Mutant("dropped", (*before, *after), index, f"{call.name} is left out"),
            Mutant(
                "repeated", (*before, call, call, *after), index + 1, f"{call.name} is repeated"
            ),
        ]
        schema = next((tool.parameters for tool in start.tools if tool.name == call.name), {})
        for place, value in _leaves(call.arguments):
            other = await _other_record(place, value, written[call.id], start)
            kind: MutantKind = "wrong_value" if other is None else "wrong_record"
            wrong = other_value(value, schema) if other is None else other
            changed = replace(call, arguments=_with(call.arguments, place, wrong))
            name = ".".join(map(str, place))
            words = f"{call.name} has {name}={show_cell(wrong)} for {show_cell(value)}"
            mutants.append(Mutant(kind, (*before, changed, *after), index, words))
    return mutants


def _leaves(value: Any, place: Place = ()) -> Iterator[tuple[Place, Any]]:
    if isinstance(value, dict | list):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(item, (*place, key))
    elif value is not None:
        yield place, value


def _with(value: Any, place: Place, leaf: Any) -> Any:
    if not place:
        return leaf
    copy = value.copy()
    copy[place[0]] = _with(value[place[0]], place[1:], leaf)
    return copy


async def _other_record(place: Place, value: Any, changes: Sequence[Change], start: State) -> Any:
    """If the value is the key of a row that the call wrote or pointed to, a neighbour's key."""
    argument = next(part for part in reversed(place) if isinstance(part, str))
    holders = [
        (change, column)
        for change in changes
        for column, cell in (change.after or change.before or {}).items()
        if cell == value and not isinstance(value, bool) and change.table in start.schema
    ]
    # `quantity: 1` is not an id just because some id is 1: a column of the same name wins.
    for change, column in [held for held in holders if held[1] == argument] or holders:
        target = start.schema[change.table].references.get(column)
        if column in change.key and change.before is not None:
            target = target or (change.table, column)
        if target:
            return await other_key(*target, value, start)
    return None


async def other_key(table: str, column: str, value: Any, state: State) -> Any:
    """The key of the next row, or None if the table has no other."""
    keys = [row[column] for row in await state.rows(table, {}, limit=200)]
    after = keys.index(value) + 1 if value in keys else 0
    return next((key for key in keys[after:] + keys[:after] if key != value), None)


def other_value(value: Any, schema: Any = None) -> Any:
    """A near miss: the next of the JSON Schema's choices, or the next number or day."""
    for choices in _enums(schema):
        if value in choices and len(choices) > 1:
            return choices[(choices.index(value) + 1) % len(choices)]
    if isinstance(value, bool):
        return not value
    if isinstance(value, int | float):
        return value + (100 if value >= 1000 else 1)
    if re.match(r"[1-9]\d{3}-(0[1-9]|1[0-2])-(0[1-9]|1\d|2[0-8])", value):
        return f"{date.fromisoformat(value[:10]) + timedelta(days=1)}{value[10:]}"
    if re.match(r"\d{4}-\d\d-(29|3[01])", value):
        return f"{value[:8]}28{value[10:]}"
    if digit := re.search(r"\d(?=\D*$)", value):
        return f"{value[: digit.start()]}{(int(digit[0]) + 1) % 10}{value[digit.end() :]}"
    return f"{value}x"


def _enums(schema: Any) -> Iterator[list[Any]]:
    if isinstance(schema, dict) and isinstance(schema.get("enum"), list):
        yield schema["enum"]
    elif isinstance(schema, dict | list):
        for part in schema.values() if isinstance(schema, dict) else schema:
            yield from _enums(part)
