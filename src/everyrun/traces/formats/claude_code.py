"""Claude Code: a session's transcript, and what `--output-format stream-json` or `json` prints."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.content import content_text, join_lines
from everyrun.messages.reader import read_message
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import as_dict, as_name, as_text, has, pick
from everyrun.records import Ending, Step, Trial, Usage
from everyrun.traces.fields import as_time, first_name, session_facts, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord
from everyrun.traces.source_check import holds_output

_STREAMED = ("system", "result", "stream_event", "rate_limit_event", "tool_progress")
_ENDINGS: dict[str, Ending] = {
    "success": "done",
    "error_max_turns": "turn_limit",
    "error_max_budget_usd": "token_limit",
}
_NO_MODEL = "<synthetic>"
_NOTICES = ("<local-command-", "<bash-std", "<task-notification>", "[Request interrupted by user")


def _session(line: Any) -> str:
    return as_name(pick(line, "sessionId", "session_id"))


def _is_said(line: Any) -> bool:
    return pick(line, "type") in ("user", "assistant") and has(pick(line, "message"), "content")


def _matches(line: Any) -> bool:
    """Most kinds of line are the program's own notes, and new kinds keep coming."""
    kind = as_name(pick(line, "type"))
    speaks = has(line, "role") or has(pick(line, "message"), "role", "content")
    if not kind or speaks or kind in ("user", "assistant", "human", "ai", "tool"):
        return _is_said(line)
    if kind == "system" and not has(line, "subtype") and not has(line, "uuid"):
        return False
    is_note = has(line, "sessionId") or has(line, "leafUuid") or kind.startswith("file-history")
    return is_note or (has(line, "session_id") and (kind in _STREAMED or has(line, "uuid")))


def _sessions(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """A session's lines, each once. Its subagents have files of their own."""
    sessions: dict[str, TraceRecord] = {}
    taken: set[tuple[str, str]] = set()
    session = next(filter(None, (_session(record.value) for record in records)), "")
    for record in records:
        session, own = _session(record.value) or session, as_name(record.value.get("uuid"))
        gathered = replace(record, value=[], header={"trace_id": session})
        if not own or (session, own) not in taken:
            sessions.setdefault(session, gathered).value.append(record.value)
            taken.add((session, own))
    return iter(sessions.values())


def _read(record: TraceRecord) -> ImportedTrial | None:
    lines = record.value
    said = list(_said(lines))
    if any(line.get("isSidechain") for _, line in said):
        said.sort(key=lambda each: as_time(each[1].get("timestamp")) or 0)
    steps = _steps(said)
    results = [(index, line) for index, line in enumerate(lines) if line["type"] == "result"]
    place, result = results[-1] if results else (0, {})
    answer, kind = as_text(result.get("result")), as_name(result.get("subtype"))
    if not result.get("is_error") and not holds_output(steps, answer):
        steps.append(Step("assistant", answer, source=f"/{place}/result"))
    if not steps:
        return None
    start = min(filter(None, (as_time(line.get("timestamp")) for line in lines)), default=None)
    replies = [line["message"] for _, line in said if line["type"] == "assistant"]
    replies = [reply for reply in replies if reply.get("model") != _NO_MODEL]
    session = record.header["trace_id"]
    trial = Trial(
        suite="",
        task=session,
        steps=steps,
        ended=_ENDINGS.get(kind),
        usage={"agent": _usage(replies, [line for _, line in results])},
        started_at=timestamp(start),
        metadata=session_facts(session, start),
    )
    main = [line for _, line in said if not _subagent(line)]
    outage = content_text(main[-1]["message"]["content"]) if main and _is_outage(main[-1]) else ""
    if error := (answer if result.get("is_error") else "") or outage:
        trial.outcome, trial.ended, trial.error = "errored", None, error
    elif kind.startswith("error") and not trial.ended:
        trial.ended, trial.error = "crashed", as_text(result.get("errors") or kind)
    models = (line["message"].get("model") for line in main)
    return ImportedTrial(trial, model=first_name(each for each in models if each != _NO_MODEL))


def _said(lines: list[dict[str, Any]]) -> Iterator[tuple[str, dict[str, Any]]]:
    """What the user types while the agent is at work is kept only as an attachment."""
    for index, line in enumerate(lines):
        if _is_said(line):
            yield f"/{index}/message", line
        elif pick(line, "attachment/type") == "queued_command":
            queued = line["attachment"]
            as_line = {"type": "user", "message": {"content": queued.get("prompt")}}
            yield f"/{index}/attachment", queued | line | as_line


def _is_outage(line: dict[str, Any]) -> bool:
    return line["type"] == "assistant" and bool(line.get("isApiErrorMessage") or line.get("error"))


def _is_note(line: dict[str, Any], step: Step) -> bool:
    """Whether the program wrote it in the name of the user or the model."""
    is_marked = any(
        map(line.get, ("isMeta", "isSynthetic", "isCompactSummary", "isApiErrorMessage"))
    )
    is_notice = step.role == "user" and step.text.lstrip().startswith(_NOTICES)
    return is_marked or is_notice or line["message"].get("model") == _NO_MODEL


def _subagent(line: dict[str, Any]) -> str | None:
    if line.get("isSidechain") or line.get("parent_tool_use_id"):
        return as_name(pick(line, "agentId", "parent_tool_use_id")) or "subagent"
    return None


def _steps(said: list[tuple[str, dict[str, Any]]]) -> list[Step]:
    """Each block of a reply has a line of its own, with the reply's id."""
    steps: list[Step] = []
    replies: dict[str, Step] = {}
    for pointer, line in said:
        message = {"role": line["type"]} | line["message"]
        for step in read_message(message, pointer):
            if step.role != "tool":
                step.name = _subagent(line)
                step.role = "system" if _is_note(line, step) else step.role
            reply_id = as_name(message.get("id")) if step.role == "assistant" else ""
            if (reply := replies.get(reply_id)) and (reply is steps[-1] or not step.text):
                reply.text = join_lines(reply.text, step.text if step.text != reply.text else "")
                reply.reasoning = join_lines(reply.reasoning, step.reasoning) or None
                reply.tool_calls += [c for c in step.tool_calls if c not in reply.tool_calls]
                continue
            steps.append(step)
            if reply_id:
                replies[reply_id] = step
    return steps


def _usage(replies: list[dict[str, Any]], results: list[dict[str, Any]]) -> Usage:
    """Each of a reply's lines repeats its usage. A result has the totals, where there is one."""
    latest = {as_name(reply.get("id")) or id(reply): reply.get("usage") for reply in replies}
    summed = total_usage(map(stated_usage, latest.values()))
    if not results:
        return summed
    totals = [*as_dict(results[-1].get("modelUsage")).values()] or [r.get("usage") for r in results]
    stated = total_usage(map(stated_usage, totals))
    cost = stated_usage(None, pick(results[-1], "total_cost_usd", "cost_usd")).cost
    if not stated.tokens and summed.tokens:  # After a crash, the result's figures may all be 0.
        stated, cost = summed, cost or None
    return replace(stated, calls=summed.calls, cost=cost)


CLAUDE_CODE = TraceFormat("claude-code", _matches, _read, _sessions, priority=102)
