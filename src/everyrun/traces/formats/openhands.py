"""OpenHands: the actions and observations of a trajectory, or the events of its agent SDK.

They come as a list, a file each, or the "history" of a line in an evaluation's output.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from everyrun.messages.content import content_text, join_lines, read_call, tool_call, tool_result
from everyrun.messages.reader import read_message
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, non_empty, pick
from everyrun.records import Step, ToolCall, Trial, Usage
from everyrun.traces.fields import (
    as_count,
    as_time,
    first_name,
    outcome_of,
    session_facts,
    timestamp,
)
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_LISTS = ("history", "trajectory", "events", "items")
_NOT_STEPS = ("null", "recall", "change_agent_state", "agent_state_changed", "condensation")
_EVENT_FILE = re.compile(r"(.*)[/\\]event(?:s|_cache)[/\\](?:event-)?\d+[\w-]*\.json(?:\[\d+\])?")
_STATE_UPDATE = "ConversationStateUpdateEvent"
_PLACE = re.compile(r"(\[\d+\]|:\d+)$")


def _is_event(value: Any) -> bool:
    if pick(value, "source") not in ("user", "agent", "environment", "hook"):
        return False
    is_sdk = has(value, "id", "timestamp") and bool(as_name(pick(value, "kind")))
    return is_sdk or has(value, "action", "args") or has(value, "observation", "content")


def _events(value: Any) -> list[tuple[str, dict[str, Any]]]:
    """Each event with its pointer. An older history has pairs of an action and its observation."""
    key = next((key for key in _LISTS if as_list(pick(value, key))), None)
    prefix, listed = (f"/{key}", value[key]) if key else ("", as_list(value))
    found = []
    for index, item in enumerate(listed):
        pair = [(f"{prefix}/{index}/{place}", each) for place, each in enumerate(as_list(item))]
        found += [each for each in pair or [(f"{prefix}/{index}", item)] if _is_kept(each[1])]
    return found if any(_is_event(event) for _, event in found) else []


def _is_kept(item: Any) -> bool:
    """Among events, also one that lacks a field."""
    return _is_event(item) or any(key in as_dict(item) for key in ("action", "observation"))


def _matches(value: Any) -> bool:
    return _is_event(value) or (isinstance(value, dict) and bool(_events(value)))


def _trajectories(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """The events of one array, one file or one conversation's folder."""
    gathered: dict[str, TraceRecord] = {}
    for record in records:
        if not _is_event(record.value):
            yield record
            continue
        stored = _EVENT_FILE.fullmatch(str(Path(record.where).absolute()))
        header = {"trace_id": f"{stored[1]}/events"} if stored else {}
        group = replace(record, value=[], header=header)
        key = stored[1] if stored else _PLACE.sub("", record.where)
        gathered.setdefault(key, group).value.append(record.value)
    for group in gathered.values():
        if group.header:  # Its cache holds the same events again.
            group.value[:] = {as_name(e.get("id")) or id(e): e for e in group.value}.values()
        if all(type(event.get("id")) is int for event in group.value):
            group.value.sort(key=lambda event: event["id"])  # 10.json is listed before 2.json.
        yield group


def _read(record: TraceRecord) -> ImportedTrial | None:
    run, places = as_dict(record.value), _events(record.value)
    steps = [
        replace(step, source=pointer)
        for pointer, event in places
        for step in (_sdk_steps if has(event, "kind") else _steps)(event)
    ]
    if not steps:
        return None
    events = [event for _, event in places]
    folder = Path(record.header.get("trace_id", "")).parent.name
    start = as_time(events[0].get("timestamp"))
    last = next((e for e in reversed(events) if e.get("kind") != _STATE_UPDATE), None)
    crashed = pick(last, "extras/agent_state") == "error" or has(last, "code", "detail")
    error = run.get("error") or (crashed and (pick(last, "extras/reason", "detail") or "error"))
    tools = next(filter(None, (read_tools(pick(e, "args/tools", "tools")) for e in events)), None)
    trial = Trial(
        suite="",
        task=as_name(run.get("instance_id")) or folder,
        steps=steps,
        outcome=outcome_of(pick(run, "report/resolved", "test_result/report/resolved", "resolved")),
        error=as_text(error or None) or None,
        usage={"agent": _usage(run, events)},
        started_at=timestamp(start),
        metadata=non_empty(tools=tools) | session_facts(folder, start),
    )
    if trial.error:
        trial.ended = "turn_limit" if "maximum iteration" in trial.error else "crashed"
    models = [pick(run, "metadata/llm_config/model", "metadata/llm/model")]
    models += [pick(event, "tool_call_metadata/model_response/model") for event in events]
    return ImportedTrial(trial, model=first_name(models))


def _steps(event: dict[str, Any]) -> list[Step]:
    kind, args = as_name(pick(event, "action", "observation")), as_dict(event.get("args"))
    if kind in _NOT_STEPS:
        return []
    call_id = as_name(pick(event, "tool_call_metadata/tool_call_id"))
    if not has(event, "action"):
        code = pick(event, "extras/metadata/exit_code", "extras/exit_code")
        failed = kind in ("error", "user_rejected") or bool(as_count(code))  # -1 is still running.
        cause = call_id or as_name(event.get("cause")) or None
        return [Step("tool", as_text(event.get("content")), call_id=cause, failed=failed)]
    text = as_text(pick(args, "content", "final_thought") or args.get("thought") or None)
    if kind == "system":
        return [Step("system", text)]
    if kind in ("message", "finish"):
        text = text or as_text(pick(args, "outputs/content") or event.get("message"))
        calls = [_call(event, call_id)] if call_id else []
    else:
        text, calls = as_text(args.get("thought")), [_call(event, call_id)]
    return [Step("user" if event.get("source") == "user" else "assistant", text, calls)]


def _call(event: dict[str, Any], call_id: str) -> ToolCall:
    """As the model made it if that was kept, and otherwise as OpenHands understood it."""
    for choice in as_list(pick(event, "tool_call_metadata/model_response/choices")):
        for call in as_list(pick(choice, "message/tool_calls")):
            if pick(call, "id") == call_id:
                return read_call(call, logged=True)
    given = as_dict(event.get("args"))
    arguments = {key: value for key, value in given.items() if key != "thought"}
    name = pick(event, "tool_call_metadata/function_name", "action")
    return tool_call(name, non_empty(**arguments), call_id or event.get("id"))


def _sdk_steps(event: dict[str, Any]) -> list[Step]:
    if has(event, "llm_message"):
        return read_message(event["llm_message"], "/llm_message")
    if has(event, "system_prompt"):
        parts = (content_text(event.get(key)) for key in ("system_prompt", "dynamic_context"))
        return [Step("system", join_lines(*parts))]
    if has(event, "tool_call"):
        call = read_call(event["tool_call"], logged=True)
        last_words = call.arguments.get("message") if call.name == "finish" else None
        text = content_text(last_words or event.get("thought") or None)
        thought = as_text(event.get("reasoning_content")) or None
        return [Step("assistant", text, [call], reasoning=thought)]
    if not has(event, "tool_call_id"):
        return []
    if has(event, "title", "raw_input"):  # Another program's agent made the call, and ran it.
        call = tool_call(event["title"], event["raw_input"], event["tool_call_id"], logged=True)
        result = tool_result(event, pick(event, "raw_output", "content"))
        return [Step("assistant", tool_calls=[call]), result]
    refusal = pick(event, "error", "rejection_reason")
    output = refusal or pick(event, "observation/content", "observation/output", "observation")
    failed = refusal or pick(event, "observation/is_error")
    failed = bool(failed or as_count(pick(event, "observation/exit_code")))
    call_id = as_name(event["tool_call_id"])
    return [Step("tool", content_text(output or None), call_id=call_id, failed=failed)]


def _usage(run: dict[str, Any], events: list[dict[str, Any]]) -> Usage:
    """The latest running total, or else the sum of the responses that were kept."""
    responses = [pick(event, "tool_call_metadata/model_response") for event in events]
    counts = {as_name(pick(each, "id")): pick(each, "usage") for each in responses if each}
    summed = total_usage(map(stated_usage, counts.values()))
    totals = [run.get("metrics"), *(event.get("llm_metrics") for event in reversed(events))]
    metrics = next(filter(None, totals), None)
    calls = len(as_list(pick(metrics, "token_usages"))) or summed.calls
    cost = pick(metrics, "accumulated_cost") or None  # 0 is a model with no price.
    stated = stated_usage(pick(metrics, "accumulated_token_usage"), cost, calls)
    return stated if stated.tokens else replace(summed, cost=stated.cost)


OPENHANDS = TraceFormat("openhands", _matches, _read, _trajectories, priority=106)
