"""Adds what a user's own agent reports about itself to the trial."""

from collections.abc import Sequence
from dataclasses import replace

from everyrun.agents.episode import Episode
from everyrun.records import Step, ToolCall, Usage


class Reports:
    """One trial's reports.

    Agents tend to report their whole history, so these are left out: all up to the last user
    message, and calls that came to our own tools and so are steps already.
    """

    def __init__(self, episode: Episode) -> None:
        self._episode = episode
        self._has_usage = False
        self._turn: list[Step] = []
        """What has been reported in this turn, as it was reported."""
        self._accounted_for: set[str] = set()
        self._our_ids: dict[str | None, str | None] = {}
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
            steps = self._unknown(self._unreported(reported))
            if results := [step for step in steps if step.role == "tool"]:
                results[-1].changes = await episode.sandbox.poll()
            episode.steps += steps

        await episode.exclusively(add)

    async def end_turn(self, reply: str) -> bool:
        steps, self._turn = self._episode.steps, []
        already_reported = steps[-1].role == "assistant" and steps[-1].body == reply.strip()
        return await self._episode.end_turn(
            steps.pop() if already_reported else Step("assistant", reply)
        )

    def _unreported(self, reported: Sequence[Step]) -> list[Step]:
        steps = _this_turn(reported)
        whole_history = len(steps) < len(reported) or len(steps) > len(self._turn)
        if whole_history and steps[: len(self._turn)] == self._turn:
            steps = steps[len(self._turn) :]
        self._turn += steps
        return steps

    def _unknown(self, reported: Sequence[Step]) -> list[Step]:
        steps = []
        for step in reported:
            if step.role == "assistant":
                calls = [ours for call in step.tool_calls if (ours := self._adopt(call))]
                steps += [replace(step, tool_calls=calls)] if calls or step.text else []
            elif step.role == "tool" and self._our_ids.get(step.call_id, "") is not None:
                steps.append(replace(step, call_id=self._our_ids.get(step.call_id)))
        return steps

    def _adopt(self, call: ToolCall) -> ToolCall | None:
        """The call under an id of ours, or None if we served it."""
        for step in _this_turn(self._episode.steps):
            for served in step.tool_calls:
                # Frameworks put the server's name in front of a tool's.
                same = call.name.endswith(served.name) and call.arguments == served.arguments
                if same and served.id not in self._accounted_for:
                    self._accounted_for.add(served.id)
                    self._our_ids[call.id] = None
                    return None
        self._our_ids[call.id] = our_id = f"own{len(self._accounted_for):06d}"
        self._accounted_for.add(our_id)
        return replace(call, id=our_id)


def _this_turn(steps: Sequence[Step]) -> list[Step]:
    last = max((index for index, step in enumerate(steps) if step.role == "user"), default=-1)
    return list(steps[last + 1 :])
