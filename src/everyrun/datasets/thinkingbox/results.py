"""The trace format of ThinkingBox's own results files, which hold one trial a line."""

from typing import Any

from everyrun.messages.reader import read_message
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
from everyrun.records import Ending, Outcome, Step, Trial
from everyrun.traces.fields import as_count, outcome_of, required_list, required_name
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_ROLES = {"ParallelToolCall": "assistant", "ToolResponse": "tool"}
_ENDINGS: dict[str, Ending] = {
    "done": "done",
    "user_done": "done",
    "end_turn_tool": "done",
    "no_user_llm": "done",
    "user_limit": "turn_limit",
    "agent_limit": "turn_limit",
    "agent_error": "crashed",
}


def _matches(value: Any) -> bool:
    return has(value, "uid") and ("test_result" in value or "is_system_error" in value)


def _read(record: TraceRecord) -> ImportedTrial:
    result = record.value
    # "finish_reason" stays "done" after a system error, so the flags come first.
    broke = bool(result.get("is_system_error") or pick(result, "test_result/is_system_error"))
    messages = as_list(result.get("messages")) if broke else required_list(result, "messages")
    outcome: Outcome = "errored" if broke else outcome_of(pick(result, "test_result/result"))
    error = pick(result, "metadata/error/tb", "metadata/error/message", "test_result/tb")
    trial = Trial(
        suite="thinkingbox",
        task=required_name(result, "uid"),
        steps=[step for index, message in enumerate(messages) for step in _steps(message, index)],
        outcome=outcome,
        ended=None if broke else _ENDINGS.get(as_name(result.get("finish_reason"))),
        error=as_text(error) or ("a system error" if broke else None),
        usage={"agent": total_usage(map(stated_usage, as_list(result.get("usage"))))},
        seconds=as_number(pick(result, "metadata/execution_time")),
        metadata=non_empty(
            test_result=result.get("test_result"), tools=read_tools(result.get("tools"))
        ),
    )
    return ImportedTrial(trial, as_count(pick(result, "metadata/repetition")))


def _steps(message: Any, index: int) -> list[Step]:
    kind = as_name(pick(message, "T"))
    plain = non_empty(role=_ROLES.get(kind)) | as_dict(message)
    if kind == "ToolCall":
        plain = {"role": "assistant", "tool_calls": [message]}
    steps = read_message(plain, f"/messages/{index}")
    for step in steps:
        step.failed |= step.role == "tool" and bool(pick(message, "metadata/error"))
        if pick(message, "metadata/tag") == "think":
            step.text, step.reasoning = "", step.text
    return steps


TRACE_FORMAT = TraceFormat("thinkingbox", _matches, _read, priority=40)
