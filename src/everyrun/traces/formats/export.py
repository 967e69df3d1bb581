"""everyrun's own JSON Lines, in both directions: one trial a line."""

from collections.abc import Iterable, Iterator
from dataclasses import fields, is_dataclass
from functools import cache
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from everyrun.messages.json_text import json_line
from everyrun.messages.values import Unreadable, as_dict, as_name, has
from everyrun.records import Run, Step, Trial, Usage
from everyrun.traces.fields import required_list
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

T = TypeVar("T")
_adapter = cache(TypeAdapter)

MAX_PLANNED = 10_000_000


def export_lines(run: Run, trials: Iterable[Trial]) -> Iterator[bytes]:
    """One line for each trial, newline included. The first also describes the run."""
    first = {"run_info": _fields(run, "directory")}
    for trial in trials:
        head = {"run": run.id, "label": run.label, "scripted": run.scripted}
        yield json_line(head | trial_json(trial) | first) + b"\n"
        first = {}


def trial_json(trial: Trial) -> dict[str, Any]:
    """Every field of a trial as JSON values. Its number is "trial", and steps count from 1."""
    plain = _fields(trial, "steps", "tools")
    steps = [_step_json(number, step) for number, step in enumerate(trial.steps, start=1)]
    plain |= {"attempts": list(map(trial_json, trial.attempts)), "steps": steps}
    return {"trial" if key == "number" else key: plain[key] for key in plain}


def _step_json(number: int, step: Step) -> dict[str, Any]:
    head = {"step": number, "role": step.role, "text": step.text, "body": step.body}
    return head | _fields(step, "raw")


def _fields(record: Any, *without: str) -> dict[str, Any]:
    names = (f.name for f in fields(record) if f.name not in (*without, "masks", "inputs"))
    return {name: _plain(getattr(record, name)) for name in names}


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _fields(value) if is_dataclass(value) else str(value)


def _matches(value: Any) -> bool:
    return has(value, "task", "outcome") and ("steps" in value or has(value, "suite", "trial"))


def _read(record: TraceRecord) -> ImportedTrial:
    line = record.value
    trial = _validate(Trial, _trial_fields(line))
    if "usage" not in line:
        trial.usage["agent"] = Usage.unknown()
    if trial.number < 0:
        raise Unreadable('"trial" should be 0 or more')
    run = _validate(Run, line["run_info"]) if line.get("run_info") else None
    counts = [planned.trials for planned in run.plan] if run else []
    if min(counts, default=0) < 0 or sum(counts) > MAX_PLANNED:
        raise Unreadable(f'"run_info" should plan between 1 and {MAX_PLANNED:,} trials')
    return ImportedTrial(
        trial,
        number=trial.number if "trial" in line else None,
        model=run.options.model if run else None,
        run_id=as_name(line["run"]) if "run" in line else None,
        run=run,
        scripted=line.get("scripted") is True,
    )


def _trial_fields(line: dict[str, Any]) -> dict[str, Any]:
    line = {"suite": "", "steps": [], "attempts": []} | line
    return line | {
        "task": as_name(line.get("task")) or None,
        "number": line.get("trial", 0),
        "tools": {},
        "steps": [_step_fields(step) for step in required_list(line, "steps")],
        "attempts": [_trial_fields(as_dict(each)) for each in required_list(line, "attempts")],
    }


def _step_fields(step: Any) -> Any:
    given = as_dict(step)
    if "text" not in given and not given.get("tool_calls"):
        given = given | {"text": given.get("body", "")}
    return {key: value for key, value in given.items() if key != "raw" and value is not None}


def _validate(kind: type[T], value: Any) -> T:
    try:
        record: T = _adapter(kind).validate_python(value)  # type: ignore[arg-type]
    except ValidationError as invalid:
        error = invalid.errors(include_input=False, include_url=False)[0]
        place = ".".join("trial" if key == "number" else str(key) for key in error["loc"])
        raise Unreadable(f'"{place or "run_info"}": {error["msg"]}') from None
    return record


EXPORT = TraceFormat("everyrun", _matches, _read, priority=0)
