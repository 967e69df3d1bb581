"""Codex: a session's rollout file, and what `codex exec --json` prints."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.content import content_text, join_lines, says_failed, tool_call, tool_result
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import is_message, read_messages
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import as_dict, as_name, as_text, has, non_empty, pick
from everyrun.records import Step, Trial, Usage
from everyrun.traces.fields import as_time, first_name, session_facts, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_ROLLOUT = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_ENVELOPE = {"timestamp", "type", "payload"}
_EXEC = re.compile(r"(thread|turn|item)\.[a-z.]+|session\.created")
_CONTEXT = re.compile(
    r"\s*(?:# AGENTS\.md instr|<(?:environment_context|user_instructions|user_shell_command|skill"
    r"|turn_aborted|subagent_notification)>)"
)
_FORKED = "A forked Codex session repeats its parent's token counts, so its own are unknown."
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
_RESULT_FIELDS = ("aggregated_output", "exit_code", "result", "error", "status")


def _matches(line: Any) -> bool:
    kind = as_name(pick(line, "type"))
    if has(line, "payload"):
        is_note = (
            bool(kind)
            and set(as_dict(line)) - {"ordinal"} == _ENVELOPE
            and not is_message(line["payload"])
        )
        return kind in _ROLLOUT or is_note
    is_error = kind == "error" and set(as_dict(line)) == {"type", "message"}
    return is_error or _EXEC.fullmatch(kind) is not None


def _sessions(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """A file is one session, unless the output of several runs was appended to it."""
    sessions: dict[str, TraceRecord] = {}
    thread = ""
    for record in records:
        if record.value["type"] == "thread.started":
            thread = as_name(record.value.get("thread_id"))
        sessions.setdefault(thread, replace(record, value=[])).value.append(record.value)
    return iter(sessions.values())


def _read(record: TraceRecord) -> ImportedTrial | None:
    lines = record.value
    if not (steps := _rollout_steps(lines) or _exec_steps(lines)):
        return None
    opening = lines[0].get("payload") if lines[0]["type"] == "session_meta" else lines[0]
    session = as_name(pick(opening, "thread_id", "id", "session_id"))
    start = as_time(lines[0].get("timestamp"))
    trial = Trial(
        suite="",
        task=session,
        steps=steps,
        usage={"agent": _usage(lines)},
        started_at=timestamp(start),
        metadata=session_facts(session, start),
    )
    if error := _last_error(lines):
        trial.outcome, trial.error = "errored", error
    metas = {as_name(pick(each, "payload/id")) for each in lines if each["type"] == "session_meta"}
    if is_fork := len(metas) > 1 or bool(pick(opening, "forked_from_id")):
        trial.usage["agent"] = Usage.unknown()
    model = first_name(pick(line, "payload/model") for line in lines)
    return ImportedTrial(trial, model=model, caveat=_FORKED if is_fork else None)


def _last_error(lines: list[dict[str, Any]]) -> str | None:
    """An error that nothing was said or done after."""
    for line in reversed(lines):
        event = line.get("payload") if line["type"] == "event_msg" else line
        kind = as_name(pick(event, "type"))
        if kind in ("turn.failed", "error") or (kind == "task_complete" and pick(event, "error")):
            return as_text(pick(event, "error/message", "message")) or "the turn failed"
        if kind in ("response_item", "turn.completed") or kind.startswith("item."):
            break
    return None


def _rollout_steps(lines: list[dict[str, Any]]) -> list[Step]:
    """Its response items are the Responses API's. Its events repeat them for the screen."""
    items = [
        _item(line.get("payload")) if line["type"] == "response_item" else None for line in lines
    ]
    steps = read_messages(items, "", keep=is_message)
    for step in steps:
        step.source = f"{step.source}/payload"
        if step.role == "user" and _CONTEXT.match(step.text):
            step.role = "system"
        elif step.role == "tool":
            stated = _EXIT_CODE.search(step.text.partition("Output:")[0][:300])
            code = stated[1] if stated else pick(decode_embedded(step.text), "metadata/exit_code")
            step.failed |= code not in (None, 0, "0")
    instructions = pick(lines[0], "payload/base_instructions/text")
    system = [Step("system", as_text(instructions), source="/0/payload")] if instructions else []
    return steps and system + steps


def _item(item: Any) -> Any:
    """The item, in the API's own form if Codex has added its kind."""
    if pick(item, "type") == "tool_search_output":
        return item | {"type": "function_call_output", "output": item.get("tools")}
    if pick(item, "type") == "agent_message":  # From another agent of the team.
        return {"role": "user", "name": item.get("author"), "content": item.get("content")}
    return item


def _exec_steps(lines: list[dict[str, Any]]) -> list[Step]:
    """Each item as its last event has it. The prompt is not printed."""
    items: dict[tuple[int, str | int], tuple[int, dict[str, Any]]] = {}
    turn = 0
    for index, line in enumerate(lines):
        turn += line["type"] == "turn.started"
        if item := as_dict(line.get("item")):
            items[turn, as_name(item.get("id")) or index] = index, item
    steps: list[Step] = []
    for index, item in items.values():
        for step in _item_steps(item, has_ended=lines[index]["type"] == "item.completed"):
            if steps and step.role == "assistant" and steps[-1].reasoning and not steps[-1].body:
                step.reasoning = join_lines(steps.pop().reasoning, step.reasoning)
            steps.append(replace(step, source=f"/{index}/item"))
    return steps


def _item_steps(item: dict[str, Any], *, has_ended: bool) -> list[Step]:
    kind, text = as_name(pick(item, "type", "item_type")), as_text(item.get("text"))
    if kind == "reasoning":
        return [Step("assistant", reasoning=text)]
    if kind == "error":
        return [Step("system", as_text(item.get("message")))]
    if has(item, "text"):
        return [Step("assistant", text)]
    given = {k: v for k, v in item.items() if k not in ("id", "type", "item_type", *_RESULT_FIELDS)}
    call = tool_call(item.get("tool") or kind, item.get("arguments", given), item.get("id"))
    output = content_text(pick(item, "aggregated_output", "result/content"))
    result = tool_result(non_empty(id=item.get("id"), error=item.get("error")), output)
    result.failed = says_failed(item) or item.get("status") == "declined"
    result.failed |= item.get("exit_code") not in (None, 0)
    return [Step("assistant", tool_calls=[call]), *([result] if has_ended else [])]


def _usage(lines: list[dict[str, Any]]) -> Usage:
    """Totals are running ones. A rollout's may be written twice, and restart when it is resumed."""
    calls: dict[str, Any] = {}
    for info in (pick(line, "payload/info") for line in lines):
        if pick(info, "total_token_usage/input_tokens"):
            calls.setdefault(repr(info["total_token_usage"]), info)
    if calls and all(info.get("last_token_usage") for info in calls.values()):
        return total_usage(stated_usage(info["last_token_usage"]) for info in calls.values())
    totals = [info["total_token_usage"] for info in calls.values()]
    totals += [line.get("usage") for line in lines if line["type"] == "turn.completed"]
    return stated_usage(totals[-1], calls=len(totals)) if totals else Usage.unknown()


CODEX = TraceFormat("codex", _matches, _read, _sessions, priority=104)
