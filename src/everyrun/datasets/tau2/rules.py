"""When a conversation of tau2-bench ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from everyrun.options import Limits
from everyrun.records import Rules, Step

_CALLS_OF_A_STEP = 10


@dataclass(frozen=True, slots=True, kw_only=True)
class StepRules(Rules):
    """Limits on steps and on failed calls, which count both sides'.

    Each message after the greeting is a step, and so are the results of one message's calls.
    """

    max_steps: int
    max_errors: int | None
    user_call_steps: int = 2
    """What a call of the user's counts for. A replay counts none: several may share a message."""

    def limits(self, given: Limits) -> Limits:
        """Our default limits on turns and calls give way to the limit on steps."""
        calls = given.calls or self.max_steps * _CALLS_OF_A_STEP
        return replace(given, turns=given.turns or self.max_steps, calls=calls)

    def is_last(self, message: Step) -> bool:
        is_marked = self.end_marker is not None and self.end_marker in message.text
        return Rules.is_last(self, message) or (is_marked and not message.tool_calls)

    def is_spent(self, steps: Sequence[Step], *, user_is_next: bool = False) -> bool:
        return self.limit_reached(steps) is not None

    def limit_reached(self, steps: Sequence[Step]) -> str | None:
        """The limit that the steps after the request have reached, in words."""
        user_calls = [made for step in steps for made in step.user_calls]
        errors = sum(each.failed for each in steps) + sum(each.failed for each in user_calls)
        if self.max_errors is not None and errors >= self.max_errors:
            return f"{self.max_errors} failed calls"
        messages = [step for step in steps if step.role in ("user", "assistant") and step.body]
        count = sum(2 if step.tool_calls and not self.is_last(step) else 1 for step in messages)
        # With a user, the request was the first step. Alone, the agent's first message is free.
        count += (-1 if self.end_tools else 1) + self.user_call_steps * len(user_calls)
        return f"{self.max_steps} steps" if count >= self.max_steps else None
