"""Imports tau2-bench's results: runs of messages, and full-duplex runs of a clock's ticks."""

from dataclasses import replace
from functools import partial
from typing import Any

from everyrun.messages.reader import read_message, read_messages
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import (
    as_dict,
    as_list,
    as_name,
    as_number,
    as_text,
    has,
    non_empty,
    pick,
)
from everyrun.records import Ending, Mark, Role, Step, Trial, Usage
from everyrun.traces.fields import as_count, outcome_of, required_list, required_name, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, split_records
from everyrun.traces.formats.tau_bench import answer_metadata

_SIDES: dict[str, Role] = {"user": "user", "agent": "assistant"}
_TAU2_ENDINGS: dict[str, Ending] = {
    "user_stop": "done",
    "agent_stop": "done",
    "max_steps": "turn_limit",
    "too_many_errors": "call_limit",
    "timeout": "time_limit",
    "context_window_exceeded": "context_limit",
    "agent_error": "crashed",
    "unexpected_error": "crashed",
}


def _is_tau2(value: Any) -> bool:
    return has(value, "simulations", "info") or has(value, "task_id", "termination_reason")


def _read_simulation(record: TraceRecord) -> ImportedTrial:
    run, info = record.value, record.header
    reason = as_name(pick(run, "termination_reason"))
    broke = reason == "infrastructure_error"
    is_unknown = reason not in ("", "infrastructure_error", "user_error")  # It scores those 0.
    messages = as_list(pick(run, "messages")) if broke else required_list(run, "messages")
    domain = as_name(pick(info, "environment_info/domain_name"))
    reward = pick(run, "reward_info/reward")
    trial = Trial(
        suite=f"tau2-{domain}" if domain else "tau2",
        task=required_name(run, "task_id"),
        steps=[step for index, message in enumerate(messages) for step in _steps(message, index)],
        outcome="errored" if broke else outcome_of(reward),
        error=as_text(pick(run, "info/error") or reason) if broke else None,
        ended=_TAU2_ENDINGS.get(reason, "crashed" if is_unknown else None),
        usage={
            "agent": _usage(messages, "assistant", run.get("agent_cost")),
            "user": _usage(messages, "user", run.get("user_cost")),
        },
        seconds=as_number(run.get("duration")),
        started_at=timestamp(run.get("start_time")),
        metadata=non_empty(
            reward_info=run.get("reward_info"),
            termination_reason=reason,
            policy=run.get("policy") or pick(info, "environment_info/policy"),
            tools=read_tools(list(as_dict(pick(info, "environment_info/tool_defs")).values())),
        ),
    )
    if reason == "user_error":
        trial.marks.append(Mark(reason, "the simulated user broke the rules of the conversation"))
    trial.metadata |= _tau2_answers(as_dict(run.get("reward_info")))
    return ImportedTrial(
        trial, as_count(run.get("trial")), as_name(pick(info, "agent_info/llm")) or None
    )


def _tau2_answers(reward: dict[str, Any]) -> dict[str, Any]:
    """Its actions are one way to pass. Other writes fail a run only through the database check."""
    checks = reward.get("action_checks")
    by_database = "DB" in as_list(reward.get("reward_basis")) and (
        pick(reward, "db_check/db_match") is False
    )
    listed = isinstance(checks, list) and (checks or by_database)
    told = map(as_dict, as_list(reward.get("communicate_checks")))
    answers = answer_metadata(
        [pick(each, "action") for each in as_list(checks)] if listed else None,
        [as_text(each.get("info")) for each in told if each.get("met") is False],
    )
    return answers | ({"other_writes_allowed": True} if listed and not by_database else {})


def _steps(message: Any, index: int) -> list[Step]:
    if several := as_list(pick(message, "tool_messages")):
        return read_messages(several, f"/messages/{index}/tool_messages")
    return read_message(message, f"/messages/{index}")


def _usage(messages: list[Any], role: str, cost: Any) -> Usage:
    spoken = [message for message in messages if pick(message, "role") == role]
    tokens = total_usage(stated_usage(m["usage"]) for m in spoken if m.get("usage"))
    return replace(tokens, cost=stated_usage(None, cost).cost)


_split = partial(split_records, key="simulations", header="info")
TAU2 = TraceFormat("tau2-bench", _is_tau2, _read_simulation, _split, priority=30)


def _has_only_ticks(run: Any) -> bool:
    return bool(as_list(pick(run, "ticks"))) and not pick(run, "messages")


def _is_voice(value: Any) -> bool:
    runs = as_list(pick(value, "simulations")) or [value]
    return TAU2.matches(value) and any(map(_has_only_ticks, runs))


def _read_voice(record: TraceRecord) -> ImportedTrial | None:
    if not _has_only_ticks(run := record.value):
        return TAU2.read(record)
    chunks = [pick(tick, f"{side}_chunk") for tick in run["ticks"] for side in _SIDES]
    paid = [chunk for chunk in chunks if pick(chunk, "usage")]
    if found := TAU2.read(replace(record, value=run | {"messages": paid})):
        found.trial.steps = _tick_steps(run["ticks"])
    return found


def _tick_steps(ticks: list[Any]) -> list[Step]:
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


TAU2_VOICE = TraceFormat("tau2-bench", _is_voice, _read_voice, TAU2.regroup, priority=29)
