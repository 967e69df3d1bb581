"""tau2-bench's full-duplex runs, which are recorded as ticks of a clock instead of messages."""

from dataclasses import replace
from typing import Any

from everyrun.messages.reader import read_message
from everyrun.messages.values import as_list, as_text, pick
from everyrun.records import Role, Step
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord
from everyrun.traces.formats.tau_bench import TAU2

_SIDES: dict[str, Role] = {"user": "user", "agent": "assistant"}


def _has_only_ticks(run: Any) -> bool:
    return bool(as_list(pick(run, "ticks"))) and not pick(run, "messages")


def _matches(value: Any) -> bool:
    runs = as_list(pick(value, "simulations")) or [value]
    return TAU2.matches(value) and any(map(_has_only_ticks, runs))


def _read(record: TraceRecord) -> ImportedTrial | None:
    if not _has_only_ticks(run := record.value):
        return TAU2.read(record)
    chunks = [pick(tick, f"{side}_chunk") for tick in run["ticks"] for side in _SIDES]
    paid = [chunk for chunk in chunks if pick(chunk, "usage")]
    if found := TAU2.read(replace(record, value=run | {"messages": paid})):
        found.trial.steps = _steps(run["ticks"])
    return found


def _steps(ticks: list[Any]) -> list[Step]:
    """What a side says is one step, even as the other talks, until it pauses and is answered."""
    steps: list[Step] = []
    speaking: dict[str, Step] = {}
    for index, tick in enumerate(ticks):
        for side, role in _SIDES.items():
            here = f"/ticks/{index}"
            if text := as_text(pick(tick, f"{side}_chunk/content")):
                if side not in speaking:
                    steps.append(Step(role, source=f"{here}/{side}_chunk"))
                speaking.setdefault(side, steps[-1]).text += text
            elif side in speaking and speaking[side] is not steps[-1]:
                del speaking[side]
            if calls := pick(tick, f"{side}_tool_calls") or pick(tick, f"{side}_chunk/tool_calls"):
                steps += read_message({"role": role, "tool_calls": calls}, here)
                speaking.pop(side, None)
            for place, result in enumerate(as_list(pick(tick, f"{side}_tool_results"))):
                steps += read_message(result, f"{here}/{side}_tool_results/{place}")
    return steps


TAU2_VOICE = TraceFormat("tau2-bench", _matches, _read, TAU2.regroup, priority=29)
