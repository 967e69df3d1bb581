"""Adds what a user's own agent reports about itself to the trial."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import replace

from everyrun.agents.episode import Episode
from everyrun.models import strip_reasoning
from everyrun.records import Step, ToolCall, Usage, freeze


class Reports:
    """One trial's reports.

    Agents tend to report their whole history, so these are left out: what they have reported
    before, what they said in earlier turns, and calls that came to our tools and so are steps
    already.
    """

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._has_usage = self._user_has_gone = False
        self._turn: list[Step] = []
        """What has been reported in this turn, as it was reported."""
        self._reported_calls: Counter[Hashable] = Counter()
        self._accounted_for: set[str] = set()
        self._our_ids: dict[str | None, str | None] = {}
        """By the agent's id. None for a call that is already a step."""
        episode.trial.usage["agent"] = Usage.unknown()
        episode.trial.calls_observed = False

    def uses_our_tools(self) -> None:
        self._episode.trial.calls_observed = True

    def add_usage(self, usage: Usage) -> None:
        if not self._has_usage:
            del self._episode.trial.usage["agent"]
        self._has_usage = True
        self._episode.spend(usage)

    async def add_steps(self, reported: Sequence[Step]) -> None:
        """Rows committed since the last step go to the last tool result among these."""
        episode = self._episode
        episode.trial.calls_observed = True

        async def add() -> None:
            new = [*self._overdue(reported), *self._unreported(reported)]
            self._reported_calls.update(map(_key, _calls(new)))
            steps = self._unknown(new)
            if results := [step for step in steps if step.role == "tool"]:
                results[-1].changes = await episode.sandbox.poll()
            episode.steps += steps

        await episode.exclusively(add)

    async def end_turn(self, reply: str) -> bool:
        steps = self._episode.steps
        already_reported = steps[-1].role == "assistant" and _same_words(steps[-1].body, reply)
        goes_on = await self._episode.end_turn(
            steps.pop() if already_reported else Step("assistant", reply)
        )
        self._turn, self._user_has_gone = [] if goes_on else self._turn, not goes_on
        return goes_on

    def _overdue(self, reported: Sequence[Step]) -> list[Step]:
        """Calls from before the last user message that are news to us, and their results.

        A history may be reported only at the end, and frameworks add user messages of their own.
        What comes before the task's request, such as examples, did not happen in this trial.
        """
        users = [index for index, step in enumerate(reported) if step.role == "user"]
        request = self._episode.task.request.strip()
        start = next((index for index in users if request in reported[index].text), None)
        earlier = [] if start is None else reported[start : users[-1]]
        known = self._reported_calls | Counter(map(_key, _calls(self._episode.steps)))
        news = set()
        for call in _calls(earlier):
            known[_key(call)] -= 1
            if known[_key(call)] < 0:
                news.add(call.id)
        return [
            replace(step, text=step.text if step.role == "tool" else "", tool_calls=calls)
            for step in earlier
            if (calls := [c for c in step.tool_calls if c.id in news]) or step.call_id in news
        ]

    def _unreported(self, reported: Sequence[Step]) -> list[Step]:
        steps = _this_turn(reported)
        whole_history = len(steps) < len(reported) or len(steps) > len(self._turn)
        if whole_history and steps[: len(self._turn)] == self._turn:
            steps = steps[len(self._turn) :]
        self._turn += steps
        return steps

    def _unknown(self, reported: Sequence[Step]) -> list[Step]:
        served = self._find_served(_calls(reported))
        steps = []
        for step in _joined(reported):
            if step.role == "assistant":
                self._our_ids |= {call.id: None for call in step.tool_calls}
                calls = [self._adopt(call) for call in step.tool_calls if call.id not in served]
                ours = next((served[c.id] for c in step.tool_calls if c.id in served), None)
                text = "" if self._user_has_gone else step.text
                if ours and text and not ours.text:  # It was said before the call, not after.
                    ours.text, text = text, ""
                steps += [replace(step, text=text, tool_calls=calls)] if calls or text else []
            elif step.role == "tool" and self._our_ids.get(step.call_id, "") is not None:
                steps.append(replace(step, call_id=self._our_ids.get(step.call_id)))
        return steps

    def _find_served(self, calls: Sequence[ToolCall]) -> dict[str, Step]:
        """By the agent's id, the steps that stand for those of the calls that came to our tools."""
        this_turn = _this_turn(self._episode.steps)
        steps = [*this_turn, *self._episode.steps[: -len(this_turn) or None]]
        waiting = [(step, ours) for step in steps for ours in step.tool_calls if not step.service]
        found: dict[str, Step] = {}
        for matches in (_is_same_call, _is_same_tool):
            for call in calls:
                for step, ours in waiting:
                    free = call.id not in found and ours.id not in self._accounted_for
                    if free and matches(call, ours):
                        self._accounted_for.add(ours.id)
                        found[call.id] = step
        return found

    def _adopt(self, call: ToolCall) -> ToolCall:
        """The call under an id of ours."""
        self._our_ids[call.id] = our_id = f"own{len(self._accounted_for):06d}"
        self._accounted_for.add(our_id)
        return replace(call, id=our_id)


def _is_same_call(reported: ToolCall, served: ToolCall) -> bool:
    """Frameworks put the server's name in front of a tool's."""
    return reported.name.endswith(served.name) and reported.arguments == served.arguments


def _is_same_tool(reported: ToolCall, served: ToolCall) -> bool:
    """They also fill in defaults and coerce types between the model and the server."""
    return reported.name == served.name and reported.malformed is None


def _joined(steps: Sequence[Step]) -> list[Step]:
    """The Responses API gives a message's text and each of its calls as an item of its own."""
    joined: list[Step] = []
    for step in steps:
        if joined and joined[-1].role == "assistant" and step.tool_calls and not step.text:
            joined[-1] = replace(joined[-1], tool_calls=joined[-1].tool_calls + step.tool_calls)
        else:
            joined.append(step)
    return joined


def _same_words(recorded: str, reply: str) -> bool:
    return "".join(recorded.split()) == "".join(strip_reasoning(reply).split())


def _key(call: ToolCall) -> Hashable:
    return call.name, freeze(call.arguments)


def _calls(steps: Iterable[Step]) -> list[ToolCall]:
    return [call for step in steps for call in step.tool_calls]


def _this_turn(steps: Sequence[Step]) -> list[Step]:
    last = max((index for index, step in enumerate(steps) if step.role == "user"), default=-1)
    return list(steps[last + 1 :])
