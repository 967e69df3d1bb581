"""tau-bench results, which AgentRx's retail runs also are."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.records import Ending, Trial
from everyrun.traces.fields import (
    as_count,
    as_dict,
    as_list,
    as_name,
    as_text,
    has,
    known,
    outcome_of,
    pick,
    required_list,
    required_name,
)
from everyrun.traces.format import Format, Found, Record
from everyrun.traces.messages import read_messages

_DOMAIN = re.compile(r"# (\w{1,40}) agent policy", re.IGNORECASE)


def _with_suite(records: list[Record]) -> Iterator[Record]:
    """Task ids start at 0 in every domain, and only the policy's title tells domains apart."""
    suites = [_suite(record.value) for record in records]
    usual = next(filter(None, suites), "tau-bench")  # A run that crashed has no messages.
    for record, suite in zip(records, suites, strict=True):
        yield replace(record, header={"suite": suite or usual})


def _suite(result: Any) -> str | None:
    policy = pick(next(iter(as_list(result["traj"])), None), "content")
    match = _DOMAIN.match(as_name(policy).lstrip())
    return f"tau-bench-{match[1].lower()}" if match else None


def _read(record: Record) -> Found:
    result, info = record.value, as_dict(record.value.get("info"))
    steps = read_messages(required_list(result, "traj"), "/traj")
    for step in steps:
        step.failed |= step.role == "tool" and step.text.startswith(("Error:", "Unknown action"))
    trial = Trial(
        suite=record.header["suite"],
        task=required_name(result, "task_id"),
        steps=steps,
        # "user_cost" stays in "info": it is not the whole conversation's, nor always in dollars.
        metadata=known(reward=result.get("reward"), info=info),
    )
    if info.get("error") is not None:
        trial.outcome, trial.error = "errored", as_text(info.get("traceback") or info["error"])
    else:
        trial.outcome, trial.ended = outcome_of(result.get("reward")), _ending(info)
    return Found(trial, as_count(result.get("trial")))


def _ending(info: dict[str, Any]) -> Ending | None:
    """A run that used up its steps has a null "reward_info". tau-bench counts it as failed."""
    if "reward_info" not in info:
        return None
    return "turn_limit" if info["reward_info"] is None else "done"


TAU_BENCH = Format("tau-bench", lambda value: has(value, "task_id", "traj"), _read, _with_suite)
