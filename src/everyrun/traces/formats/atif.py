"""Harbor's Agent Trajectory Interchange Format (ATIF)."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.content import content_text, says_failed
from everyrun.messages.reader import read_message
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import as_dict, as_list, as_name, non_empty, pick
from everyrun.records import Step, Trial, Usage
from everyrun.traces.fields import first_name, required_list, session_facts, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord


def _matches(value: Any) -> bool:
    return as_name(pick(value, "schema_version")).upper().startswith("ATIF")


def _read(record: TraceRecord) -> ImportedTrial:
    trajectory = record.value
    entries = required_list(trajectory, "steps")
    start = pick(entries[0], "timestamp") if entries else None
    trial = Trial(
        suite="",
        task=as_name(pick(trajectory, "session_id", "trajectory_id")),
        steps=list(_steps(trajectory, "")),
        usage={"agent": _usage(trajectory)},
        started_at=timestamp(start),
        metadata=non_empty(tools=read_tools(pick(trajectory, "agent/tool_definitions")))
        | session_facts(trajectory.get("session_id"), start),
    )
    models = (pick(holder, "model_name") for holder in [trajectory.get("agent"), *entries])
    return ImportedTrial(trial, model=first_name(models))


def _steps(trajectory: Any, pointer: str) -> Iterator[Step]:
    """An embedded subagent's steps come just before the result that refers to them."""
    subagents = {
        as_name(pick(subagent, "trajectory_id")): (subagent, f"{pointer}/subagent_trajectories/{i}")
        for i, subagent in enumerate(as_list(pick(trajectory, "subagent_trajectories")))
    }
    speaker = as_name(pick(trajectory, "agent/name")) if pointer else None
    for index, entry in enumerate(required_list(trajectory, "steps")):
        here, fields = f"{pointer}/steps/{index}", as_dict(entry)
        said = non_empty(role=fields.get("source"), content=fields.get("message"), name=speaker)
        yield from read_message(fields | said, here)
        for place, result in enumerate(as_list(pick(entry, "observation/results"))):
            for reference in as_list(pick(result, "subagent_trajectory_ref")):
                if subagent := subagents.pop(as_name(pick(reference, "trajectory_id")), None):
                    yield from _steps(*subagent)
            yield Step(
                "tool",
                content_text(pick(result, "content")),
                call_id=as_name(pick(result, "source_call_id")) or None,
                failed=says_failed(pick(result, "extra")),
                source=f"{here}/observation/results/{place}",
            )


def _usage(trajectory: Any) -> Usage:
    """A step that is copied context was paid for in the trajectory that it comes from."""
    entries = [entry for entry in as_list(pick(trajectory, "steps")) if pick(entry, "metrics")]
    own = [stated_usage(e["metrics"]) for e in entries if not e.get("is_copied_context")]
    subagents = map(_usage, as_list(pick(trajectory, "subagent_trajectories")))
    summed = total_usage([*own, *(usage for usage in subagents if usage.tokens is not None)])
    final = as_dict(pick(trajectory, "final_metrics"))
    totals = {name.removeprefix("total_"): count for name, count in final.items()}
    stated = stated_usage(totals, calls=summed.calls)
    with_copies = total_usage(stated_usage(entry["metrics"]) for entry in entries)
    if (
        len(own) < len(entries)
        and stated.tokens is not None
        and stated.tokens == with_copies.tokens
    ):
        return summed if own else Usage()
    if stated.tokens is None:
        stated = replace(summed, cost=stated.cost)
    return replace(stated, cost=summed.cost) if stated.cost is None else stated


ATIF = TraceFormat("atif", _matches, _read, priority=60)
