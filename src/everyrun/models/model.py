"""One model with its settings: steps in, the next step out."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from everyrun.models.budget import Bill, Budget, Spend
from everyrun.models.caller import Caller, Exchange
from everyrun.models.failures import Failure, rejected_call
from everyrun.models.shapes import field
from everyrun.models.tools import OfferedTools
from everyrun.models.wire import Finish, Reply
from everyrun.records import Step, ToolSpec, Usage, mask_fields

_CONTINUATIONS = 8
_SEEN = {"versions": "model", "system_fingerprints": "system_fingerprint", "hosts": "provider"}


@dataclass(frozen=True, slots=True)
class Completion:
    step: Step
    usage: Usage
    """Of all the attempts."""
    finish: Finish
    seconds: float
    """The attempt that succeeded, without waits or failed attempts."""
    refusal: str | None = None
    """The provider's words, if it refused the request, or the call that is in `step`."""
    longest_failure: float = 0.0
    """The seconds of the longest attempt that failed, and was made again."""


class Model:
    def __init__(self, caller: Caller, budget: Budget, warn: Callable[[str], None]) -> None:
        self.name = caller.endpoint.name
        self._caller = caller
        self._tools = OfferedTools(())
        self._budget = budget
        self._warn = warn
        self._seen: dict[str, set[str]] = {name: set() for name in _SEEN}
        endpoint = caller.endpoint
        self._may_truncate = endpoint.provider == "ollama" or ":11434/" in endpoint.base_url

    def describe(self) -> dict[str, Any]:
        """The parameters as they are sent, and what the provider has said about who answered."""
        wire = self._caller.wire
        return {
            "model": self.name,
            "protocol": wire.protocol,
            "base_url": wire.endpoint.base_url or None,
            "parameters": mask_fields(wire.parameters),
            **{name: sorted(values) for name, values in self._seen.items()},
        }

    async def verify(self) -> None:
        """Raise Refused or InputError if a check that costs nothing shows that calls would fail."""
        await self._caller.verify()

    async def complete(
        self,
        steps: Sequence[Step],
        tools: Sequence[ToolSpec] = (),
        *,
        spend: Spend | None = None,
        accepted_before: bool = False,
    ) -> Completion:
        """The next assistant step. Raises InfrastructureError, Refused or StopRun.

        `spend` gets the usage of each attempt, also if this raises or is cancelled. With
        `accepted_before`, which says that the model has replied in this conversation, a refusal
        for an unknown reason is the finish "blocked", and no error.
        """
        if tools and tools != self._tools.originals:
            self._tools = OfferedTools(tools)
        offered = self._tools if tools else OfferedTools(())
        bill = Bill(self._caller.endpoint, self._budget, spend)
        history, seconds, refusal = steps, 0.0, None
        earlier: Reply | None = None
        for _ in range(_CONTINUATIONS):
            result, exchange = await self._caller.call(history, offered, bill, accepted_before)
            if isinstance(result, Failure):
                reply = self._refused(result, steps)
                refusal = self._caller.endpoint.clean(result.message)
            else:
                reply = self._answered(result, exchange)
            reply.step = offered.incoming(reply.step)
            seconds += exchange.seconds
            earlier = _joined(earlier, reply) if earlier else reply
            if not reply.paused:
                break
            history = [*steps, exchange.wire.adopt(deepcopy(earlier), steps)]
        step = exchange.wire.adopt(earlier or reply, steps)
        if self._may_truncate:
            self._watch_prompt_size(steps, step, field(exchange.body, "usage", "prompt_tokens"))
        return Completion(
            step, bill.total, reply.finish, seconds, refusal, exchange.longest_failure
        )

    def _answered(self, reply: Reply, exchange: Exchange) -> Reply:
        for name, key in _SEEN.items():
            if isinstance(value := exchange.body.get(key), str) and value:
                self._seen[name].add(value)
        if reply.finish == "length" and not reply.paused:
            if exchange.shrunk_by:
                raise self._caller.too_large(exchange.shrunk_by)
            if reply.step.tool_calls or not reply.step.text:
                self._say("a reply reached its token limit before any answer. Raise --max-tokens.")
        return reply

    def _refused(self, failure: Failure, steps: Sequence[Step]) -> Reply:
        if failure.generation is not None:
            return Reply(Step("assistant", tool_calls=[rejected_call(failure.generation)]), "stop")
        if failure.kind == "context" and not any(step.role == "assistant" for step in steps):
            self._say(
                "a first request did not fit the context window. Check its size and --max-tokens."
            )
        return Reply(Step("assistant"), "context" if failure.kind == "context" else "blocked")

    def _watch_prompt_size(self, history: Sequence[Step], step: Step, tokens: Any) -> None:
        """Ollama drops old messages silently. The only sign is a prompt that stops growing."""
        if step.raw is None or not (isinstance(tokens, int) and tokens):
            return
        step.raw["prompt_tokens"] = tokens
        sizes = (field(earlier.raw, "prompt_tokens") for earlier in reversed(history))
        if tokens <= next(filter(None, sizes), 0):
            self._say(
                "the prompt stopped growing, so Ollama is probably dropping messages that do not "
                "fit its context. Restart it with a larger OLLAMA_CONTEXT_LENGTH."
            )

    def _say(self, warning: str) -> None:
        self._warn(self._caller.endpoint.say(warning))


def _joined(first: Reply, rest: Reply) -> Reply:
    step = Step(
        "assistant",
        first.step.text + rest.step.text,
        first.step.tool_calls + rest.step.tool_calls,
        reasoning="\n".join(filter(None, [first.step.reasoning, rest.step.reasoning])) or None,
    )
    return Reply(step, rest.finish, first.items + rest.items, rest.paused)
