"""Pydantic AI's requests and responses, as its objects or as their JSON."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from everyrun.messages.content import join_lines, read_parts, text_of, tool_call, tool_result
from everyrun.messages.values import as_list, as_name, as_text, has, pick
from everyrun.records import Step


def matches(value: Any) -> bool:
    return pick(value, "kind") in ("request", "response") and has(value, "parts")


def read(message: Any, logged: bool) -> list[Step]:
    """Only a log gives the system prompt, the thinking and a request to try again."""
    parts = as_list(pick(message, "parts"))
    if not logged:
        return _steps(parts, logged)
    # What follows the result of a tool that the provider ran is a step of its own.
    runs = groupby(parts, lambda part: as_name(pick(part, "part_kind")).endswith("tool-return"))
    return [step for _, run in runs for step in _steps(list(run), logged)]


def _steps(parts: list[Any], logged: bool) -> list[Step]:
    texts, thoughts, calls, others = [], [], [], []
    for part in parts:
        kind, content = as_name(pick(part, "part_kind")), pick(part, "content")
        name, call_id = pick(part, "tool_name"), pick(part, "tool_call_id")
        if kind == "user-prompt":
            blocks = [_as_block(each) for each in as_list(content)] if logged else None
            others.append(Step("user", text_of(read_parts(blocks or content, logged=logged))))
        elif kind == "text":
            texts.append(as_text(content))
        elif kind.endswith("tool-call"):
            calls.append(tool_call(name, pick(part, "args"), call_id, logged=logged))
        elif kind.endswith("tool-return") or (kind == "retry-prompt" and name):
            failed = kind == "retry-prompt" or pick(part, "outcome") not in (None, "success")
            others.append(replace(tool_result(part, content), failed=failed))
        elif logged and kind == "thinking":
            thoughts.append(as_text(content))
        elif logged and kind in ("system-prompt", "retry-prompt"):
            others.append(Step("system", as_text(content)))
    if not (texts or calls or thoughts):
        return others
    said = Step("assistant", join_lines(*texts), calls, reasoning=join_lines(*thoughts) or None)
    return [said, *others]


def _as_block(content: Any) -> Any:
    """Media as a word in brackets, as in other dialects."""
    kind = as_name(pick(content, "kind"))
    if kind == "binary":
        return "[image]" if as_name(pick(content, "media_type")).startswith("image") else "[file]"
    return f"[{kind.removesuffix('-url')}]" if kind.endswith("-url") else content
