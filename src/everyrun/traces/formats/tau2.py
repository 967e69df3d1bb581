"""tau2-bench results, or single simulations from them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.records import Ending, Step, Trial, Usage
from everyrun.traces.calls import read_tools
from everyrun.traces.fields import (
    as_count,
    as_dict,
    as_list,
    as_name,
    as_number,
    as_text,
    has,
    known,
    outcome_of,
    pick,
    required_list,
    required_name,
    timestamp,
)
from everyrun.traces.format import Format, Found, Record, unpack
from everyrun.traces.messages import read_message, read_messages
from everyrun.traces.usage import stated_usage, total

_ENDINGS: dict[str, Ending] = {
    "user_stop": "done",
    "agent_stop": "done",
    "max_steps": "turn_limit",
    "too_many_errors": "call_limit",
    "timeout": "time_limit",
    "context_window_exceeded": "context_limit",
    "agent_error": "crashed",
}


def _matches(value: Any) -> bool:
    return has(value, "simulations", "info") or has(value, "task_id", "termination_reason")


def _simulations(records: list[Record]) -> Iterator[Record]:
    return unpack(records, "simulations", header="info")


def _read(record: Record) -> Found:
    run, info = record.value, record.header
    reason = as_name(pick(run, "termination_reason"))
    broke = reason == "infrastructure_error"
    messages = as_list(pick(run, "messages")) if broke else required_list(run, "messages")
    domain = as_name(pick(info, "environment_info/domain_name"))
    reward = pick(run, "reward_info/reward")
    trial = Trial(
        suite=f"tau2-{domain}" if domain else "tau2",
        task=required_name(run, "task_id"),
        steps=[step for index, message in enumerate(messages) for step in _steps(message, index)],
        outcome="errored" if broke else outcome_of(reward),
        error=as_text(pick(run, "info/error") or reason) if broke else None,
        ended=_ENDINGS.get(reason),
        usage={
            "agent": _usage(messages, "assistant", run.get("agent_cost")),
            "user": _usage(messages, "user", run.get("user_cost")),
        },
        seconds=as_number(run.get("duration")),
        started_at=timestamp(run.get("start_time")),
        metadata=known(
            reward_info=run.get("reward_info"),
            termination_reason=reason,
            policy=run.get("policy") or pick(info, "environment_info/policy"),
            tools=read_tools(list(as_dict(pick(info, "environment_info/tool_defs")).values())),
        ),
    )
    return Found(trial, as_count(run.get("trial")), as_name(pick(info, "agent_info/llm")) or None)


def _steps(message: Any, index: int) -> list[Step]:
    if several := as_list(pick(message, "tool_messages")):
        return read_messages(several, f"/messages/{index}/tool_messages")
    return read_message(message, f"/messages/{index}")


def _usage(messages: list[Any], role: str, cost: Any) -> Usage:
    spoken = [message for message in messages if pick(message, "role") == role]
    tokens = total(stated_usage(m["usage"]) for m in spoken if m.get("usage"))
    return replace(tokens, cost=stated_usage(None, cost).cost)


TAU2 = Format("tau2-bench", _matches, _read, _simulations)
