"""Codex: a session's rollout file, and what `codex exec --json` prints."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.content import content_text, says_failed, tool_call, tool_result
from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import is_message, read_messages
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import as_dict, as_name, as_text, has, non_empty, pick
from everyrun.records import Step, Trial, Usage
from everyrun.traces.fields import as_time, session_facts, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_ROLLOUT = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
_ENVELOPE = {"timestamp", "type", "payload"}
_EXEC = re.compile(r"(thread|turn|item)\.[a-z.]+|session\.created")
_CONTEXT = ("<environment_context>", "<user_instructions>", "# AGENTS.md instr", "<turn_aborted>")
_EXIT_CODE = re.compile(r"^(?:Exit code:|Process exited with code) (-?\d+)$", re.MULTILINE)
_RESULT_FIELDS = ("aggregated_output", "exit_code", "result", "error", "status")


def _matches(line: Any) -> bool:
    kind = as_name(pick(line, "type"))
    if has(line, "payload"):
        is_note = bool(kind) and set(as_dict(line)) == _ENVELOPE and not is_message(line["payload"])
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
    if lines[-1]["type"] in ("turn.failed", "error"):
        trial.outcome = "errored"
        trial.error = as_text(pick(lines[-1], "error/message", "message")) or "the turn failed"
    models = (as_name(pick(line, "payload/model")) for line in lines)
    return ImportedTrial(trial, model=next(filter(None, models), None))


def _rollout_steps(lines: list[dict[str, Any]]) -> list[Step]:
    """Its response items are the Responses API's. Its events repeat them for the screen."""
    items = [line.get("payload") if line["type"] == "response_item" else None for line in lines]
    steps = read_messages(items, "", keep=is_message)
    for step in steps:
        step.source = f"{step.source}/payload"
        if step.role == "user" and step.text.lstrip().startswith(_CONTEXT):
            step.role = "system"
        elif step.role == "tool":
            stated = _EXIT_CODE.search(step.text.partition("Output:")[0][:300])
            code = stated[1] if stated else pick(decode_embedded(step.text), "metadata/exit_code")
            step.failed |= code not in (None, 0, "0")
    instructions = pick(lines[0], "payload/base_instructions/text")
    system = [Step("system", as_text(instructions), source="/0/payload")] if instructions else []
    return steps and system + steps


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
                step.reasoning = "\n".join(filter(None, [steps.pop().reasoning, step.reasoning]))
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
    """A rollout's counts are running totals, and one may be written twice."""
    counted = (pick(line, "payload/info/total_token_usage") for line in lines)
    if totals := list({repr(each): each for each in counted if each}.values()):
        return stated_usage(totals[-1], calls=len(totals))
    turns = [line for line in lines if line["type"] == "turn.completed"]
    return total_usage(stated_usage(turn.get("usage")) for turn in turns)


CODEX = TraceFormat("codex", _matches, _read, _sessions, priority=104)
