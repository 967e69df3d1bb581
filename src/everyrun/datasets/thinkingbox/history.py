"""The messages that a test puts before its query: `history: "key:start:end"`."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from everyrun.datasets.thinkingbox.forms import load_yaml
from everyrun.records import InputError, Step, ToolCall, did_you_mean


def history_file(test_file: Path) -> Path:
    return test_file.with_suffix(".meta.yaml")


def read_history(reference: str, test_file: Path, where: str) -> tuple[Step, ...]:
    if reference.count(":") != 2:
        raise InputError(f'history: write "key:start:end", not "{reference}".', where)
    key, start, end = reference.split(":")
    path = history_file(test_file)
    try:
        histories = load_yaml(path)["$history"]
        if key not in histories:
            raise InputError(f'{path.name} has no "{key}".{did_you_mean(key, histories)}', where)
        messages = histories[key]
        first = int(start or 0) if start.isdecimal() or not start else _find(start, messages, where)
        return _steps(messages[first : _find(end, messages, where) if end else None])
    except (KeyError, TypeError, AttributeError) as error:
        raise InputError(
            f"`$history.{key}` must be a list of messages, each with `T` and its fields: {error!r}",
            str(path),
        ) from None


def _find(message_id: str, messages: Sequence[dict[str, Any]], where: str) -> int:
    ids = [str(message.get("message_id", "")) for message in messages]
    if message_id not in ids:
        hint = did_you_mean(message_id, filter(None, ids))
        raise InputError(f'history: no message has the id "{message_id}".{hint}', where)
    return ids.index(message_id)


def _steps(messages: Sequence[dict[str, Any]]) -> tuple[Step, ...]:
    steps = []
    errored: set[str] = set()
    for message in messages:
        metadata = message.get("metadata") or {}
        if message["T"] == "ToolResponse":
            failed = message["id"] in errored
            step = Step("tool", message["content"], [], message["name"], message["id"], failed)
        elif message["T"] != "Text":
            calls = message.get("tool_calls", [message])
            errored = {call["id"] for call in calls if (call.get("metadata") or {}).get("error")}
            step = Step(
                "assistant", "", [ToolCall(c["name"], c["arguments"], c["id"]) for c in calls]
            )
        elif metadata.get("tag") == "think":
            continue
        else:
            step = Step(message["role"], message["content"])
        steps.append(step)
    return tuple(steps)
