"""A trial as the signals see it: its steps and calls, but never its outcome or its labels."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import Any

from everyrun.diagnosis.masking import Masker, credentials_of
from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.search import fold, search
from everyrun.records import Ending, Step, ToolCall, Trial

ERROR_WINDOW = 300
"""How far into a tool's output an error is looked for. Later ones are usually quoted data."""


@dataclass(slots=True)
class Action:
    """A tool call and its result."""

    step: int
    call: ToolCall
    writes: bool
    answered_at: int | None = None
    result: str = ""
    failed: bool = False

    @property
    def name(self) -> str:
        return self.call.name

    @property
    def worked(self) -> bool:
        return self.answered_at is not None and not self.failed

    @property
    def result_steps(self) -> tuple[int, ...]:
        return () if self.answered_at is None else (self.answered_at,)


def _calls(listed: Any) -> list[ToolCall] | None:
    """The calls in a list of names and arguments, or None if it is anything else."""
    if not isinstance(listed, list):
        return None
    calls = []
    for each in listed:
        match each:
            case {"name": str(name), "arguments": dict(arguments)}:
                calls.append(ToolCall(name, arguments))
            case _:
                return None
    return calls


class TrialView:
    """A trial's steps, indexed for the signals. With `blind`, every answer is hidden."""

    def __init__(self, trial: Trial, profile: Profile, blind: bool = False) -> None:
        self.steps = trial.steps
        self._trial = trial
        self.profile = profile
        self.failed_checks = [] if blind else [c for c in trial.checks if c.passed is False]
        answers = {} if blind else trial.metadata
        self.expected_calls = _calls(answers.get("expected_calls"))
        """The calls that a log says the task needs, or None if it does not say."""
        self.other_writes_allowed = answers.get("other_writes_allowed") is True
        unsaid = answers.get("unsaid")
        self.unsaid = [str(each) for each in unsaid] if isinstance(unsaid, list) else []
        """What a log says the agent had to tell the user, and did not."""
        # Some logs show a limit only by way of their reward, so that is hidden with the verdict.
        hidden = blind and "format" in trial.metadata and trial.ended != "done"
        self.ended: Ending | None = None if hidden else trial.ended

    @cached_property
    def masker(self) -> Masker:
        """Masks the profile's patterns, and this trial's own credentials wherever they appear."""
        return Masker(self.profile.mask).including(credentials_of(self._trial))

    def step(self, number: int) -> Step:
        return self.steps[number - 1]

    def numbered(self, *roles: str) -> Iterator[tuple[int, Step]]:
        return ((n, step) for n, step in enumerate(self.steps, 1) if step.role in roles)

    def folded(self, number: int) -> str:
        """A step's text in lower case."""
        return self._folded[number - 1]

    @cached_property
    def _folded(self) -> list[str]:
        return [fold(step.text) for step in self.steps]

    def is_error(self, number: int) -> bool:
        opening = self.folded(number)[:ERROR_WINDOW]
        return self.step(number).failed or bool(search(self.profile.errors, opening))

    @cached_property
    def actions(self) -> list[Action]:
        actions: list[Action] = []
        waiting: dict[str, Action] = {}
        for number, step in enumerate(self.steps, 1):
            for call in step.tool_calls:
                waiting[call.id] = Action(number, call, self.profile.is_write(call.name))
                actions.append(waiting[call.id])
            if step.role == "tool" and (action := waiting.pop(step.call_id or "", None)):
                action.answered_at, action.result = number, step.text
                action.failed = self.is_error(number)
                action.writes |= bool(step.changes) and not step.possible_writers
        return actions

    def worked_later(self, action: Action) -> bool:
        """Whether a call of the same tool succeeded at a later step."""
        return self._last_success.get(action.name, 0) > action.step

    @cached_property
    def _last_success(self) -> dict[str, int]:
        return {action.name: action.step for action in self.actions if action.worked}

    @cached_property
    def replies(self) -> list[int]:
        """The steps in which an agent speaks and calls nothing."""
        spoken = self.numbered("assistant")
        return [n for n, step in spoken if step.text and not (step.tool_calls or step.internal)]

    @cached_property
    def is_team(self) -> bool:
        """Whether several named agents speak."""
        return len({step.name for _, step in self.numbered("assistant")} - {None}) > 1

    @cached_property
    def observations(self) -> list[int]:
        """The steps that bring outside information: tool outputs, and messages in a team."""
        roles = ("tool", "assistant") if self.is_team else ("tool",)
        return [number for number, _ in self.numbered(*roles)]

    def actor(self, number: int) -> int:
        """The step that a tool's output answers. Any other step is its own actor."""
        if self.step(number).role != "tool":
            return number
        return self._callers.get(number) or self.before(number, "assistant") or number

    def writer(self, number: int) -> int:
        """The step whose call made a step's changes. In doubt, the last that is no known read."""
        turn, names = self.last_user_turn[number - 1], self.step(number).possible_writers
        calls = [
            action.step
            for action in (self.actions if names else ())
            if turn < action.step <= number
            and action.name in names
            and not self.profile.is_read(action.name)
        ]
        return max(calls, default=self.actor(number))

    @cached_property
    def _callers(self) -> dict[int | None, int]:
        return {action.answered_at: action.step for action in self.actions}

    @cached_property
    def last_user_turn(self) -> list[int]:
        """For each step, the latest user step up to it, or 0."""
        turns = (n if step.role == "user" else 0 for n, step in enumerate(self.steps, 1))
        return list(accumulate(turns, max))

    def before(self, number: int, role: str) -> int | None:
        return next((n for n in range(number - 1, 0, -1) if self.step(n).role == role), None)

    def after(self, number: int, role: str) -> int | None:
        later = range(number + 1, len(self.steps) + 1)
        return next((n for n in later if self.step(n).role == role), None)
