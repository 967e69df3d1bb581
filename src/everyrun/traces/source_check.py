"""Checks a trial against the record that it was read from, so that no loss is silent.

It looks for tool calls anywhere in the record, whatever its format, and for its final output.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from everyrun.messages.content import is_call, read_parts
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import read_reply
from everyrun.messages.values import Unreadable, as_dict, as_name, has
from everyrun.records import Mark, Step, ToolCall, Trial, calls_in, first_few

NOT_IMPORTED = "not_imported"
"""The kind of mark on a trial whose record holds something that its steps do not."""

_OUTPUTS = ("output", "final_output", "final_answer", "final_response")
_ENDINGS = ("submit", "done")
"""Calls that a harness, such as Inspect, turns into the agent's last message."""
_MAY_HOLD_CALL = re.compile(r"call|tool_?use|function", re.IGNORECASE)
_FLAT_CALL = re.compile(r"tool_calls\.\d+\.(?:tool_call\.)?(?:function\.)?name$")
_NOT_WORDS = re.compile(r"\\[nrt]|[\W_]")
_PRINTED = re.compile(r"[\w.]+\(\w+=|<[\w. <>]{1,200} at 0x|\[?\{'|\[[\w.]+\(")
_PRINTED_ROLE = re.compile(r"\brole=<\w+\.\w+: \\?'")
_SHOWN = 3
_ENOUGH = 40
"""How many letters show that two texts are one, of which either may be cut or have a preamble."""


def check_record(trial: Trial, record: Any) -> None:
    """Mark the trial if a call or the final output in its record is in no step."""
    calls = calls_in(trial.steps)
    ids, names = {call.id for call in calls}, {call.name for call in calls}
    made = set(map(_signature, calls))
    has_last_word = any(step.role == "assistant" and step.text for step in trial.steps[-1:])
    lost: dict[str, None] = {}
    for call in _calls_in(record):
        is_made = call.id in ids if call.id else call.name in names
        is_made |= call.name in _ENDINGS and has_last_word
        if not (
            is_made or call.name in lost or _signature(call) in made or _is_quoted(call, trial)
        ):
            lost[call.name] = None
    if lost:
        listed = first_few([name[:60] for name in lost], _SHOWN)
        message = f"the record has a call of {listed} that is in no step"
        trial.marks.append(Mark(NOT_IMPORTED, message))
    if any(step.role != "tool" and _PRINTED_ROLE.search(step.text) for step in trial.steps):
        trial.marks.append(Mark(NOT_IMPORTED, "some messages are Python reprs that cannot be read"))
    # A trace of spans has been checked by its own reader.
    for key in () if has(record, "observations") else _OUTPUTS:
        try:
            said = read_reply(as_dict(record).get(key), f"/{key}")
        except Unreadable:
            continue
        if said and said[-1].role == "assistant" and not is_data(said[-1].text):
            check_output(trial, said[-1])


def check_output(trial: Trial, output: Step) -> None:
    """Mark the trial if this final output is in no step."""
    if not holds_output(trial.steps, output.text):
        message = f"the record's final output, at {output.source or '/'}, is in no step"
        trial.marks.append(Mark(NOT_IMPORTED, message))


def holds_output(steps: Sequence[Step], output: str) -> bool:
    """Whether the output is part of a step, or wraps the last one, by its letters and digits."""
    wanted = letters_of(output)
    said = [step for step in steps if step.role in ("assistant", "tool") and step.body]
    if not wanted or any(wanted in letters_of(step.body) for step in reversed(said)):
        return True
    may_wrap = bool(said) and (said[-1].role == "assistant" or is_data(output))
    last = letters_of(said[-1].text) if may_wrap else ""
    return bool(last) and (last[:_ENOUGH] in wanted or last[-_ENOUGH:] in wanted)


def warning_for(trials: Sequence[Trial]) -> list[str]:
    """One warning for all the marked trials, or none."""
    marked = [(t, mark) for t in trials for mark in t.marks if mark.kind == NOT_IMPORTED]
    if not marked:
        return []
    (trial, mark), count = marked[0], len({trial.key for trial, _ in marked})
    return [
        f"The steps of {count} of {len(trials)} trials are incomplete. "
        f"In {trial.task}, trial {trial.number}, {mark.message}."
    ]


def is_data(text: str) -> bool:
    """Whether the text is JSON, or an object as Python prints it, rather than words."""
    return decode_embedded(text) is not text or _PRINTED.match(text) is not None


def letters_of(text: str) -> str:
    """The text's letters and digits alone, to compare it across ways of quoting and wrapping."""
    return _NOT_WORDS.sub("", str(decode_embedded(text)))


def _signature(call: ToolCall) -> tuple[str, str]:
    return call.name, repr(sorted(call.arguments.items()))


def _is_quoted(call: ToolCall, trial: Trial) -> bool:
    """Whether the agent was only shown it, as in a log that a tool returned or in an example."""
    shown = (step.text for step in trial.steps if step.role != "assistant")
    return any(call.name in text and call.id in text and _has_marks(text) for text in shown)


def _has_marks(text: str) -> bool:
    return "{" in text and _MAY_HOLD_CALL.search(text) is not None


def _calls_in(record: Any) -> Iterator[ToolCall]:
    """Whatever is shaped like a call, also in JSON that is held as text."""
    stack, decoded = [record], set()
    while stack:
        value = stack.pop()
        if isinstance(value, str):
            if value.startswith(("{", "[", '"')) and value not in decoded and _has_marks(value):
                decoded.add(value)
                stack += [inner] if (inner := decode_embedded(value)) is not value else []
        elif isinstance(value, list):
            stack += value
        elif isinstance(value, dict):
            if is_call(value) and _has_arguments(value):
                yield from (p for p in read_parts([value], logged=True) if isinstance(p, ToolCall))
                continue
            stack += value.values()
            # Attributes, as a mapping or as one of OTLP's pairs.
            pairs = [(as_name(value["key"]), value["value"])] if has(value, "key", "value") else []
            for key, name in pairs or value.items():
                is_name = key.endswith(".name") and _FLAT_CALL.search(key)
                if is_name and (name := as_name(as_dict(name).get("stringValue", name))):
                    yield ToolCall(name)


def _has_arguments(call: dict[str, Any]) -> bool:
    """A tool's definition and a choice of tool are marked like calls, and have none."""
    holders = [call, *(inner for inner in call.values() if isinstance(inner, dict))]
    return any(key in holder for holder in holders for key in ("arguments", "args", "input"))
