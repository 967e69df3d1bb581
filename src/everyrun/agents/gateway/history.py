"""Reads the conversation in a request of any of the three protocols, and replaces a result."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any, NamedTuple

from everyrun.agents.reported import signature
from everyrun.messages.json_text import encode_json
from everyrun.messages.reader import read_message, system_steps
from everyrun.messages.values import JsonObject, Unreadable, as_list, as_name, pick
from everyrun.records import Step, calls_in


class _Message(NamedTuple):
    value: Any
    steps: list[Step]
    signatures: dict[str, Hashable]
    """Of its calls, by their ids."""


class SentResult(NamedTuple):
    """A tool's result in a request."""

    step: Step
    signature: Hashable | None
    """Of the call that it answers. None if the request does not hold that call."""
    repeat: int
    """How many results before it are the same, and answer the same call."""
    message: int
    place: int
    """Among its message's results."""

    @property
    def content(self) -> Hashable:
        """What tells it from others where ids do not: some servers repeat theirs, or give none."""
        return self.signature, self.step.text, self.repeat


@dataclass(slots=True)
class History:
    """One request's messages."""

    body: JsonObject
    system: str = ""
    results: list[SentResult] = field(default_factory=list)
    new_prompts: list[str] = field(default_factory=list)
    """Those of its other system and user messages that no earlier request had."""
    last_reply: str = ""
    """The text of the last assistant message."""
    answers_from: int = 0
    """The index of the first message after that one."""

    def replace_result(self, result: SentResult, text: str, failed: bool) -> None:
        messages = self.body[_messages_key(self.body)]
        message = messages[result.message]
        if pick(message, "role") in ("tool", "function"):
            messages[result.message] = message | {"content": text}
        elif pick(message, "role") is None:
            messages[result.message] = message | {"output": text}
        else:
            blocks = list(message["content"])
            places = [n for n, block in enumerate(blocks) if pick(block, "type") == "tool_result"]
            changed = {"content": text, "is_error": True} if failed else {"content": text}
            blocks[places[result.place]] = blocks[places[result.place]] | changed
            messages[result.message] = message | {"content": blocks}


class HistoryReader:
    """Reads one trial's requests. A message that comes again is read, and kept in memory, once."""

    def __init__(self) -> None:
        self._messages: dict[bytes, _Message] = {}
        self._tools: dict[bytes, Any] = {}

    def read(self, body: JsonObject) -> History:
        key = _messages_key(body)
        history, given = History(dict(body)), body.get(key)
        if tools := body.get("tools"):
            history.body["tools"] = self._tools.setdefault(encode_json(tools), tools)
        if isinstance(given, str):
            history.new_prompts.append(given)
        known, read = len(self._messages), list(map(self._read_message, as_list(given)))
        if read:
            history.body[key] = [message.value for message in read]
        opening = takewhile(lambda step: step.role == "system", (s for m in read for s in m.steps))
        system = [step.text for step in (*system_steps(body, ""), *opening)]
        history.system = "\n\n".join(system)
        for message in list(self._messages.values())[known:]:
            prompts = (step.text for step in message.steps if step.role in ("system", "user"))
            history.new_prompts += [text for text in prompts if text not in system]
        _find_results(read, history)
        return history

    def _read_message(self, value: Any) -> _Message:
        if (key := encode_json(value)) not in self._messages:
            try:
                steps = read_message(value, "")
            except Unreadable:  # It is for the provider to refuse.
                steps = []
            signatures = {call.id: signature(call) for call in calls_in(steps)}
            self._messages[key] = _Message(value, steps, signatures)
        return self._messages[key]


def _messages_key(body: JsonObject) -> str:
    return "messages" if "messages" in body else "input"


def _find_results(messages: list[_Message], history: History) -> None:
    signatures: dict[str, Hashable] = {}
    repeats: Counter[Hashable] = Counter()
    for index, message in enumerate(messages):
        signatures |= message.signatures
        place = 0
        for step in message.steps:
            if step.role == "assistant":
                history.last_reply, history.answers_from = step.text, index + 1
            elif step.role == "tool" and index >= history.answers_from:
                called = signatures.get(as_name(step.call_id))
                repeat = repeats[called, step.text]
                history.results.append(SentResult(step, called, repeat, index, place))
                repeats[called, step.text], place = repeat + 1, place + 1
