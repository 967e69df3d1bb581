"""The results of tau-bench, which AgentRx's retail runs also are, and of tau2-bench."""

import re
from collections.abc import Iterator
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
from everyrun.records import Ending, Mark, Step, Trial, Usage
from everyrun.traces.fields import as_count, outcome_of, required_list, required_name, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, split_records

_DOMAIN = re.compile(r"# (\w{1,40}) agent policy", re.IGNORECASE)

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


def _with_suite(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """Task ids start at 0 in every domain, and only the policy's title tells domains apart."""
    suites = [_suite(record.value) for record in records]
    usual = next(filter(None, suites), "tau-bench")  # A run that crashed has no messages.
    for record, suite in zip(records, suites, strict=True):
        yield replace(record, header={"suite": suite or usual})


def _suite(result: Any) -> str | None:
    policy = pick(next(iter(as_list(result["traj"])), None), "content")
    match = _DOMAIN.match(as_name(policy).lstrip())
    return f"tau-bench-{match[1].lower()}" if match else None


def _read_result(record: TraceRecord) -> ImportedTrial:
    result, info = record.value, as_dict(record.value.get("info"))
    steps = read_messages(required_list(result, "traj"), "/traj")
    for step in steps:
        step.failed |= step.role == "tool" and step.text.startswith(("Error:", "Unknown action"))
    trial = Trial(
        suite=record.header["suite"],
        task=required_name(result, "task_id"),
        steps=steps,
        # "user_cost" stays in "info": it is not the whole conversation's, nor always in dollars.
        metadata=non_empty(reward=result.get("reward"), info=info),
    )
    said = as_dict(pick(info, "reward_info/info/outputs"))
    unsaid = [words for words, found in said.items() if found is False]
    trial.metadata |= _answers(pick(info, "task/actions"), unsaid)
    if info.get("error") is not None:
        trial.outcome, trial.error = "errored", as_text(info.get("traceback") or info["error"])
    else:
        trial.outcome, trial.ended = outcome_of(result.get("reward")), _ending(info)
    return ImportedTrial(trial, as_count(result.get("trial")))


def _answers(actions: Any, unsaid: list[str]) -> dict[str, Any]:
    """The metadata that `diagnose` compares a trial with. No actions at all is an answer too."""
    if not isinstance(actions, list):
        return non_empty(unsaid=unsaid)
    calls = []
    for action in map(as_dict, actions):
        arguments = as_dict(action.get("kwargs") or action.get("arguments"))
        if isinstance(compared := action.get("compare_args"), list):
            arguments = {name: value for name, value in arguments.items() if name in compared}
        calls.append({"name": as_name(action.get("name")), "arguments": arguments})
    return {"expected_calls": calls} | non_empty(unsaid=unsaid)


def _ending(info: dict[str, Any]) -> Ending | None:
    """A run that used up its steps has a null "reward_info". tau-bench counts it as failed."""
    if "reward_info" not in info:
        return None
    return "turn_limit" if info["reward_info"] is None else "done"


TAU_BENCH = TraceFormat(
    "tau-bench", lambda value: has(value, "task_id", "traj"), _read_result, _with_suite, priority=20
)


def _is_tau2(value: Any) -> bool:
    return has(value, "simulations", "info") or has(value, "task_id", "termination_reason")


def _read_simulation(record: TraceRecord) -> ImportedTrial:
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
        ended=_TAU2_ENDINGS.get(reason),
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
    answers = _answers(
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
