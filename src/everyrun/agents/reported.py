"""Adds what a user's own agent reports about itself to the trial."""

import re
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import NamedTuple

from everyrun.agents.episode import Episode
from everyrun.grading import Calls, NeverCalls, each_grader
from everyrun.messages import strip_reasoning
from everyrun.records import REPORTED_ID, Step, ToolCall, Usage, calls_in, freeze

_Results = dict[str | None, str]


class MatchedCall(NamedTuple):
    """A call among an episode's steps."""

    step: Step
    call: ToolCall


class CallMatcher:
    """Tells which calls, as a model made them, are among an episode's steps already."""

    def __init__(self, episode: Episode) -> None:
        self.matched: set[str] = set()
        """The ids of the episode's calls that can be matched no more."""
        checks = [g for g in each_grader(episode.task.graders) if isinstance(g, Calls | NeverCalls)]
        self.prohibitions = [check for check in checks if isinstance(check, NeverCalls)]
        self._names = {call.name for check in checks for call in check.calls}
        self._names |= {tool.name for tool in episode.sandbox.tools}
        """Names that are known to be whole, with no server's name in front."""

    def match(self, theirs: Sequence[Step], steps: Sequence[Step]) -> dict[str, MatchedCall]:
        """By the id of each of their calls, the one among `steps` that is most like it."""
        waiting = [(step, ours) for step in steps for ours in step.tool_calls if not step.service]
        if not (waiting := [each for each in waiting if each[1].id not in self.matched]):
            return {}
        results = _results(theirs), _results(steps)
        pairs = [
            (distance, call, MatchedCall(step, ours))
            for step, ours in waiting
            for call in calls_in(theirs)
            if (distance := self._distance(call, ours, *results)) is not None
        ]
        found: dict[str, MatchedCall] = {}
        for _, call, ours in sorted(pairs, key=lambda pair: pair[0]):
            if call.id not in found and ours.call.id not in self.matched:
                self.matched.add(ours.call.id)
                found[call.id] = ours
        return found

    def _distance(
        self, call: ToolCall, served: ToolCall, reported: _Results, actual: _Results
    ) -> tuple[bool, bool, bool] | None:
        """How unlike a served call a reported one is; None if it cannot be the same call.

        Between the model and the server, frameworks put the server's name in front of a tool's,
        fill in defaults and coerce types. A call that a check would count is never taken for one
        that it would not.
        """
        if not call.name.endswith(served.name) or call.malformed != served.malformed:
            return None
        prefix = call.name.removesuffix(served.name)
        other_arguments = freeze(call.arguments) != freeze(served.arguments)
        other_result = (
            call.id in reported and actual.get(served.id, "")[:100] not in reported[call.id]
        )
        # `shop_refund` may as well be a tool of the agent's own, and only its result can tell.
        is_plain = not prefix.endswith(("__", ".", "/", ":"))
        if prefix and is_plain and other_result:
            return None
        if prefix and (call.name in self._names or prefix[-1].isalnum()):
            return None
        if any(check.forbids(call) and not check.forbids(served) for check in self.prohibitions):
            return None
        return other_arguments, bool(prefix), other_result


class ReportedSteps:
    """Merges the steps and usage that an agent reports into its episode.

    Agents tend to report their whole history, so these are left out: what they have reported
    before, what they said in earlier turns, and calls that came to our tools and so are steps
    already.
    """

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._has_usage = self._is_over = False
        self._turn: list[Step] = []
        """What has been reported in this turn, as it was reported."""
        self._reported_calls: Counter[Hashable] = Counter()
        self._our_ids: dict[str | None, str | None] = {}
        """By the agent's id. None for a call that is already a step."""
        self._matcher = CallMatcher(episode)
        episode.trial.usage["agent"] = Usage.unknown()
        episode.trial.calls_observed = episode.trial.own_calls_observed = False

    def uses_our_tools(self) -> None:
        """Note that the agent's calls to the suite's tools can be observed."""
        self._episode.trial.calls_observed = True

    def add_usage(self, usage: Usage) -> None:
        if not self._has_usage:
            del self._episode.trial.usage["agent"]
        self._has_usage = True
        self._episode.spend(usage)

    async def add_steps(self, reported: Sequence[Step]) -> None:
        """Rows committed since the last step go to the last tool result among these."""
        episode = self._episode
        episode.trial.calls_observed = episode.trial.own_calls_observed = True

        async def add() -> None:
            new = [*self._new_in_earlier_turns(reported), *self._new_in_this_turn(reported)]
            self._reported_calls.update(map(signature, calls_in(new)))
            steps = self._without_served(new)
            if results := [step for step in steps if step.role == "tool"]:
                results[-1].changes = await episode.sandbox.poll()
                names = list(dict.fromkeys(call.name for call in calls_in(steps)))
                if results[-1].changes and len(names) > 1:
                    results[-1].possible_writers = names
            episode.steps += steps

        await episode.exclusively(add)

    async def end_turn(self, reply: str) -> bool:
        steps = self._episode.steps
        already_reported = steps[-1].role == "assistant" and words(steps[-1].body) == words(reply)
        continues = await self._episode.end_turn(
            steps.pop() if already_reported else Step("assistant", reply)
        )
        self._turn, self._is_over = [] if continues else self._turn, not continues
        return continues

    def _new_in_earlier_turns(self, reported: Sequence[Step]) -> list[Step]:
        """Calls from before the last user message that we do not have yet, and their results.

        A history may be reported only at the end, and frameworks add user messages of their own.
        What comes before the task's request, such as examples, did not happen in this trial. If
        the request is not among the messages, only forbidden calls are taken to have happened.
        """
        users = [index for index, step in enumerate(reported) if step.role == "user"]
        request = self._episode.task.request.strip()
        start = next((index for index in users if request in reported[index].text), None)
        earlier = reported[start : users[-1]] if users else []
        known = self._reported_calls | Counter(map(signature, calls_in(self._episode.steps)))
        new_ids = set()
        for call in calls_in(earlier):
            known[signature(call)] -= 1
            is_forbidden = any(check.forbids(call) for check in self._matcher.prohibitions)
            if known[signature(call)] < 0 and (start is not None or is_forbidden):
                new_ids.add(call.id)
        return [
            replace(step, text=step.text if step.role == "tool" else "", tool_calls=calls)
            for step in earlier
            if (calls := [c for c in step.tool_calls if c.id in new_ids]) or step.call_id in new_ids
        ]

    def _new_in_this_turn(self, reported: Sequence[Step]) -> list[Step]:
        """This turn's steps, less those that an earlier report of this turn had."""
        steps = _this_turn(reported)
        whole_history = len(steps) < len(reported) or len(steps) > len(self._turn)
        if whole_history and steps[: len(self._turn)] == self._turn:
            steps = steps[len(self._turn) :]
        self._turn += steps
        return steps

    def _without_served(self, reported: Sequence[Step]) -> list[Step]:
        """The steps less the calls that came to our tools, and the results of those."""
        served = self._find_served(reported)
        steps = []
        for step in _join_calls(reported):
            if step.role == "assistant":
                self._our_ids |= {call.id: None for call in step.tool_calls}
                calls = [
                    self._with_our_id(call) for call in step.tool_calls if call.id not in served
                ]
                ours = next((served[c.id] for c in step.tool_calls if c.id in served), None)
                text = "" if self._is_over else step.text
                if ours and text and not ours.text:  # It was said before the call, not after.
                    ours.text, text = text, ""
                steps += [replace(step, text=text, tool_calls=calls)] if calls or text else []
            elif step.role == "tool" and self._our_ids.get(step.call_id, "") is not None:
                steps.append(replace(step, call_id=self._our_ids.get(step.call_id)))
        return steps

    def _find_served(self, reported: Sequence[Step]) -> dict[str, Step]:
        """By the agent's id, the steps that stand for those of the calls that came to our tools."""
        this_turn = _this_turn(self._episode.steps)
        steps = [*this_turn, *self._episode.steps[: -len(this_turn) or None]]
        return {id: match.step for id, match in self._matcher.match(reported, steps).items()}

    def _with_our_id(self, call: ToolCall) -> ToolCall:
        """The call under an id of ours."""
        self._our_ids[call.id] = our_id = f"{REPORTED_ID}{len(self._matcher.matched):06d}"
        self._matcher.matched.add(our_id)
        return replace(call, id=our_id)


def _results(steps: Sequence[Step]) -> _Results:
    """Only the start of each, and its letters and digits: frameworks wrap, escape and cut them."""
    return {
        step.call_id: re.sub(r"\\+(?:u\w{4}|[nrt])|[^A-Za-z0-9]", "", step.text[:2000])
        for step in steps
        if step.role == "tool"
    }


def _join_calls(steps: Sequence[Step]) -> list[Step]:
    """The Responses API gives a message's text and each of its calls as an item of its own."""
    joined: list[Step] = []
    for step in steps:
        if joined and joined[-1].role == "assistant" and step.tool_calls and not step.text:
            joined[-1] = replace(joined[-1], tool_calls=joined[-1].tool_calls + step.tool_calls)
        else:
            joined.append(step)
    return joined


def words(text: str) -> str:
    """The same for texts that differ only in their spaces and <think> sections."""
    return "".join(strip_reasoning(text).split())


def signature(call: ToolCall) -> Hashable:
    """The same for calls of one tool with the same arguments."""
    return call.name, freeze(call.arguments)


def _this_turn(steps: Sequence[Step]) -> list[Step]:
    last = max((index for index, step in enumerate(steps) if step.role == "user"), default=-1)
    return list(steps[last + 1 :])
