"""Builds one conversation from model calls that each repeat it, and from the tools that ran."""

import json
import re
from collections import Counter, defaultdict, deque
from collections.abc import Hashable
from dataclasses import dataclass, replace
from itertools import islice

from everyrun.records import Step, ToolCall, calls_in

_MAX_PARALLEL = 64
"""How many calls or replies a message is compared with, which keeps the time linear."""


@dataclass(slots=True, eq=False)
class CallState:
    """A tool call in the conversation, and what has been seen of it."""

    call: ToolCall
    result: Step | None = None
    is_reply: bool = False
    """It was seen in a model's output, and so is not from an earlier turn."""
    ran: bool = False
    """A tool span has been matched to it."""
    shown: bool = False
    """Its result was seen in a model's input."""


class HistoryMerger:
    """Builds `steps` from the inputs and outputs of model calls and from tool spans.

    History is matched text by text and call by call, because a framework may split, join or trim
    messages before it sends them again.
    """

    def __init__(self) -> None:
        self.steps: list[Step] = []
        self._said: Counter[Hashable] = Counter()
        self._replies: set[Hashable] = set()
        self._last_request: Hashable = None
        self._not_repeated: deque[Step] = deque(maxlen=_MAX_PARALLEL)
        """The latest replies that no model's input has held yet."""
        self._expected: deque[Step] = deque()
        self._expected_calls: Counter[Hashable] = Counter()
        self._made: defaultdict[Hashable, list[CallState]] = defaultdict(list)
        self._not_run: defaultdict[Hashable, deque[CallState]] = defaultdict(deque)

    def add_history(self, history: list[Step]) -> None:
        """Add what is new in a model's input."""
        seen: Counter[Hashable] = Counter()
        open_calls: deque[CallState] = deque()
        before: Hashable = None
        reply: Step | None = None
        held = set(map(_words, history))
        replies = [each for each in self._not_repeated if _words(each) not in held]
        latest = self._not_repeated[-1] if self._not_repeated else None
        for step in (each for given in history for each in self._with_named_result(given)):
            words = _words(step)
            if step.role == "tool":
                self._show_result(step, open_calls, seen)
                reply = None
                continue
            seen[words] += 1
            is_new = seen[words] > self._said[words]
            if is_new and (edited := _edited_reply(step, replies)):
                replies.remove(edited)
                self._said[words] += 1
                is_new, reply = False, edited
            elif step.text:
                reply = latest if latest and _words(latest) == words else None
            if step.role == "user":
                is_new |= step is history[-1] and self._is_said_again(words, before)
                self._replies.add((before, words))
            before = words if step.role == "assistant" else before
            earlier = [self._find(call, seen) for call in step.tool_calls]
            calls = [call for call, made in zip(step.tool_calls, earlier, strict=True) if not made]
            text = step.text if is_new else ""
            if calls and not text and reply and not reply.tool_calls:
                reply.tool_calls = calls  # The framework found them in the reply's text.
                added = iter(self._register(calls))
            else:
                added = iter(self.add(replace(step, text=text, tool_calls=calls)))
            open_calls += [made or next(added) for made in earlier]
        if history:
            self._not_repeated = deque(replies, _MAX_PARALLEL)

    def _with_named_result(self, step: Step) -> list[Step]:
        """New words whose speaker is a tool that was called are its result, logged in that way."""
        is_new = step.role == "assistant" and step.text and not self._said[_words(step)]
        if not (is_new and step.name and self._made.get(("name", step.name))):
            return [step]
        calling = [replace(step, text="", name=None)] if step.tool_calls else []
        return [replace(step, role="tool", tool_calls=[]), *calling]

    def _is_said_again(self, words: Hashable, before: Hashable) -> bool:
        """A second "yes", in an input that no longer holds the first."""
        if before is None:
            return words != self._last_request
        return (before, words) not in self._replies

    def add(self, step: Step, *, always: bool = False) -> list[CallState]:
        """Add a step that is known to be new, unless it is empty."""
        if not (always or step.text or step.tool_calls):
            return []
        self.steps.append(step)
        self._said[_words(step)] += 1
        if step.role == "user":
            self._last_request = _words(step)
        return self._register(step.tool_calls)

    def _register(self, calls: list[ToolCall]) -> list[CallState]:
        made = [CallState(call) for call in calls]
        for entry in made:
            for key in [*call_keys(entry.call), _by_arguments(entry.call)]:
                self._made[key].append(entry)
                self._not_run[key].append(entry)
        return made

    def add_reply(self, reply: list[Step]) -> None:
        """Add a model's output, which holds results too when the provider ran the tool."""
        open_calls: deque[CallState] = deque()
        for step in reply:
            if step.role == "tool":
                self._show_result(step, open_calls, Counter())
            else:
                for made in self.add(step, always=True):
                    made.is_reply = True
                    open_calls.append(made)
                self._not_repeated.append(step)

    def expect(self, steps: list[Step]) -> None:
        """Keep an agent's account of its whole turn, to add as its tool spans start."""
        self._expected += steps
        self._expected_calls.update(_keys_in(steps))

    def add_expected(self, until: Hashable = None) -> None:
        """Add the steps that are expected, all or up to the first with a call that has this key."""
        while self._expected:
            self.add_reply([step := self._expected.popleft()])
            self._expected_calls.subtract(keys := _keys_in([step]))
            if until in keys:
                return

    def start_tool(self, asking: Step, *, is_nested: bool) -> CallState:
        """The call that a tool span ran. If no model is seen to make it, it is added.

        A span's name may only mention its tool, or not even that, so the arguments also identify
        the call, unless another tool started this one.
        """
        call = asking.tool_calls[0]
        *exact, by_name = call_keys(call)
        mentioned = [replace(call, name=word) for word in words_in(call.name)]
        keys = [*exact, *(call_keys(each)[-2] for each in mentioned), by_name]
        keys += [("name", each.name) for each in mentioned]
        keys += [_by_arguments(call)] if call.arguments and not is_nested else []
        made = next(filter(None, map(self._next_to_run, keys)), None)
        if made is None:  # It is traced twice, or its span is timed after its result was used.
            late = (each for key in keys for each in self._made[key][-_MAX_PARALLEL:])
            made = next((each for each in late if each.is_reply and not each.ran), None)
        if made is None:
            same = self._made[exact[0]] if call.id else []
            made = same[-1] if same else self.add(asking)[0]
        made.ran = True
        return made

    def _next_to_run(self, key: Hashable) -> CallState | None:
        waiting = self._not_run[key]
        while waiting and (waiting[0].ran or waiting[0].shown):
            waiting.popleft()
        if not waiting and self._expected_calls[key]:
            self.add_expected(until=key)
        return waiting.popleft() if waiting else None

    def answer(self, made: CallState, result: Step) -> None:
        if made.result is None:
            made.result = replace(result, call_id=made.call.id or None, name=made.call.name or None)
            self.steps.append(made.result)
        made.result.failed |= result.failed

    def _find(self, call: ToolCall, seen: Counter[Hashable]) -> CallState | None:
        keys = call_keys(call)[:-1]
        for key in keys:
            seen[key] += 1
        for key in keys:
            if seen[key] <= len(self._made[key]):
                return self._made[key][seen[key] - 1]
        return None

    def _show_result(
        self, result: Step, open_calls: deque[CallState], seen: Counter[Hashable]
    ) -> None:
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

    def _call_for(self, result: Step, open_calls: deque[CallState]) -> CallState | None:
        for index, made in enumerate(islice(open_calls, _MAX_PARALLEL)):
            if result.call_id and made.call.id:
                fits = made.call.id == result.call_id
            else:
                fits = result.name in (None, made.call.name)
            if fits:
                del open_calls[index]
                return made
        key = ("id", result.call_id) if result.call_id else ("name", result.name)
        earlier = self._made.get(key, [])[-1 if result.call_id else -_MAX_PARALLEL :]
        same = [each for each in earlier if each.result and each.result.text == result.text]
        return next(
            iter(same or [each for each in earlier if not each.shown] or earlier[-1:]), None
        )


def _keys_in(steps: list[Step]) -> list[Hashable]:
    return [key for call in calls_in(steps) for key in call_keys(call)]


def _edited_reply(step: Step, replies: list[Step]) -> Step | None:
    """The reply that a framework sent back cut, or with more, such as a stop sequence."""
    if step.role != "assistant" or not (text := step.text.strip()):
        return None
    said = [reply for reply in reversed(replies) if reply.text.strip()]
    return next((each for each in said if each.text.strip() in text or text in each.text), None)


def words_in(name: str) -> list[str]:
    """The words of a span's name, any of which may be a tool's name. The last comes first."""
    return [*name.split()[-1:], *re.findall(r"[\w-]+", name[-200:])[::-1]]


def _by_arguments(call: ToolCall) -> Hashable:
    return "arguments", call.malformed or json.dumps(call.arguments, sort_keys=True)


def _words(step: Step) -> Hashable:
    return step.role, step.call_id, step.text.strip()


def call_keys(call: ToolCall) -> list[Hashable]:
    """Ways to recognise a call, the surest first."""
    arguments = _by_arguments(call)
    by_id: list[Hashable] = [("all", call.id, call.name, arguments), ("id", call.id)]
    return [*(by_id if call.id else []), ("call", call.name, arguments), ("name", call.name)]
