"""The results of tau-bench, which AgentRx's retail runs also are."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.reader import read_messages
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, non_empty, pick
from everyrun.records import Ending, Trial
from everyrun.traces.fields import as_count, outcome_of, required_list, required_name
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_DOMAIN = re.compile(r"# (\w{1,40}) agent policy", re.IGNORECASE)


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
    trial.metadata |= answer_metadata(pick(info, "task/actions"), unsaid)
    if info.get("error") is not None:
        trial.outcome, trial.error = "errored", as_text(info.get("traceback") or info["error"])
    else:
        trial.outcome, trial.ended = outcome_of(result.get("reward")), _ending(info)
    return ImportedTrial(trial, as_count(result.get("trial")))


def answer_metadata(actions: Any, unsaid: list[str]) -> dict[str, Any]:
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
