"""One conversation from model calls that each repeat the history so far."""

import json
from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import islice

from everyrun.records import Step, ToolCall

_MOST_PARALLEL = 64
"""How many unanswered calls a result is compared with, which keeps the time linear."""


@dataclass(slots=True, eq=False)
class Made:
    """A call in the transcript."""

    call: ToolCall
    result: Step | None = None
    ran: bool = False
    """A tool span has been matched to it."""
    shown: bool = False
    """Its result was seen in a model's input."""


class Transcript:
    """History is matched text by text and call by call, not message by message, because a
    framework may split, join or trim messages before it sends them again."""

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._said: Counter[Hashable] = Counter()
        self._replies: set[Hashable] = set()
        self._last_request: Hashable = None
        self._made: defaultdict[Hashable, list[Made]] = defaultdict(list)
        self._not_run: defaultdict[Hashable, deque[Made]] = defaultdict(deque)

    def add_history(self, history: list[Step]) -> None:
        """Add what is new in a model's input."""
        seen: Counter[Hashable] = Counter()
        open_calls: deque[Made] = deque()
        before: Hashable = None
        for step in history:
            if step.role == "tool":
                self._show_result(step, open_calls, seen)
                continue
            words = _words(step)
            seen[words] += 1
            is_new = seen[words] > self._said[words]
            if step.role == "user":
                is_new |= step is history[-1] and self._is_said_again(words, before)
                self._replies.add((before, words))
            before = words if step.role == "assistant" else before
            known = [self._find(call, seen) for call in step.tool_calls]
            calls = [call for call, made in zip(step.tool_calls, known, strict=True) if not made]
            text = step.text if is_new else ""
            added = iter(self.add(replace(step, text=text, tool_calls=calls)))
            open_calls += [made or next(added) for made in known]

    def _is_said_again(self, words: Hashable, before: Hashable) -> bool:
        """A second "yes", in an input that no longer holds the first."""
        if before is None:
            return words != self._last_request
        return (before, words) not in self._replies

    def add(self, step: Step, *, always: bool = False) -> list[Made]:
        """Add a step that is known to be new, unless it is empty."""
        if not (always or step.text or step.tool_calls):
            return []
        self.steps.append(step)
        self._said[_words(step)] += 1
        if step.role == "user":
            self._last_request = _words(step)
        made = [Made(call) for call in step.tool_calls]
        for entry in made:
            for key in _keys(entry.call):
                self._made[key].append(entry)
                self._not_run[key].append(entry)
        return made

    def add_reply(self, reply: list[Step]) -> None:
        """Add a model's output, which holds results too when the provider ran the tool."""
        open_calls: deque[Made] = deque()
        for step in reply:
            if step.role == "tool":
                self._show_result(step, open_calls, Counter())
            else:
                open_calls += self.add(step, always=True)

    def start_tool(self, asking: Step) -> Made:
        """The call that a tool span ran. If no model is seen to make it, it is added."""
        for key in _keys(asking.tool_calls[0]):
            waiting = self._not_run[key]
            while waiting and waiting[0].ran:
                waiting.popleft()
            if waiting:
                made = waiting.popleft()
                break
        else:
            made = self.add(asking)[0]
        made.ran = True
        return made

    def answer(self, made: Made, result: Step) -> None:
        if made.result is None:
            made.result = replace(result, call_id=made.call.id or None, name=made.call.name or None)
            self.steps.append(made.result)
        made.result.failed |= result.failed

    def _find(self, call: ToolCall, seen: Counter[Hashable]) -> Made | None:
        keys = _keys(call)[:-1]
        for key in keys:
            seen[key] += 1
        for key in keys:
            if seen[key] <= len(self._made[key]):
                return self._made[key][seen[key] - 1]
        return None

    def _show_result(self, result: Step, open_calls: deque[Made], seen: Counter[Hashable]) -> None:
        made = self._call_for(result, open_calls)
        if made is None:
            words = _words(result)
            seen[words] += 1
            if seen[words] > self._said[words]:
                self.add(result, always=True)
            return
        self.answer(made, result)
        if made.result is not None and not made.shown:
            # What the model was shown counts, rather than the tool span's wrapping of it.
            made.result.text, made.result.source, made.shown = result.text, result.source, True

    def _call_for(self, result: Step, open_calls: deque[Made]) -> Made | None:
        for index, made in enumerate(islice(open_calls, _MOST_PARALLEL)):
            if result.call_id and made.call.id:
                fits = made.call.id == result.call_id
            else:
                fits = result.name in (None, made.call.name)
            if fits:
                del open_calls[index]
                return made
        earlier = self._made.get(
            ("id", result.call_id) if result.call_id else ("name", result.name)
        )
        return earlier[-1] if earlier else None


def _words(step: Step) -> Hashable:
    return step.role, step.call_id, step.text.strip()


def _keys(call: ToolCall) -> list[Hashable]:
    """Ways to recognise a call, the surest first."""
    arguments = call.malformed or json.dumps(call.arguments, sort_keys=True)
    by_id: list[Hashable] = [("all", call.id, call.name, arguments), ("id", call.id)]
    return [*(by_id if call.id else []), ("call", call.name, arguments), ("name", call.name)]
