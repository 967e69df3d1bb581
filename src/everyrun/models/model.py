"""One model with its settings: steps in, the next step out."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from everyrun.models.budget import Budget
from everyrun.models.caller import Caller, Exchange
from everyrun.models.failures import Failure, intended_tool
from everyrun.models.prices import Price
from everyrun.models.shapes import field
from everyrun.models.usage import priced_usage
from everyrun.models.wire import Finish, Reply
from everyrun.records import Step, ToolCall, ToolSpec, Usage, mask_fields

_CONTINUATIONS = 8
_SEEN = {"versions": "model", "system_fingerprints": "system_fingerprint", "hosts": "provider"}


@dataclass(frozen=True, slots=True)
class Completion:
    step: Step
    usage: Usage
    finish: Finish
    seconds: float
    """The attempt that succeeded, without waits or failed attempts."""


class Model:
    def __init__(
        self, caller: Caller, price: Price | None, budget: Budget, warn: Callable[[str], None]
    ) -> None:
        self.name = caller.endpoint.name
        self._caller = caller
        self._price = price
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

    async def complete(self, steps: Sequence[Step], tools: Sequence[ToolSpec] = ()) -> Completion:
        """The next assistant step. Raises InfrastructureError, Refused or StopRun."""
        history, usage, seconds = steps, Usage(), 0.0
        earlier: Reply | None = None
        for _ in range(_CONTINUATIONS):
            result, exchange = await self._caller.call(history, tools)
            if isinstance(result, Failure):
                reply, spent = self._refused(result, exchange, steps)
            else:
                reply, spent = result, self._answered(result, exchange)
            usage, seconds = usage + spent, seconds + exchange.seconds
            earlier = _joined(earlier, reply) if earlier else reply
            if not reply.paused:
                break
            history = [*steps, exchange.wire.adopt(deepcopy(earlier), steps)]
        step = exchange.wire.adopt(earlier or reply, steps)
        if self._may_truncate:
            self._watch_prompt_size(steps, step, usage)
        return Completion(step, usage, reply.finish, seconds)

    def _answered(self, reply: Reply, exchange: Exchange) -> Usage:
        body = exchange.body
        for name, key in _SEEN.items():
            if isinstance(value := body.get(key), str) and value:
                self._seen[name].add(value)
        tier = body.get("service_tier") or field(body, "usage", "service_tier")
        usage = priced_usage(body.get("usage"), self._price, tier)
        self._budget.charge(usage)
        if reply.finish == "length" and not reply.paused:
            if exchange.shrunk_by:
                raise self._caller.too_large(exchange.shrunk_by)
            if not reply.step.body:
                self._say("a reply reached its token limit before any answer. Raise --max-tokens.")
        return usage

    def _refused(
        self, failure: Failure, exchange: Exchange, steps: Sequence[Step]
    ) -> tuple[Reply, Usage]:
        if (written := failure.generation) is not None:
            # Tokens were used and not reported. There cannot have been more of them than bytes.
            most = Usage(1, len(exchange.content), len(written.encode(errors="replace")))
            usage = Usage.unknown(calls=1)
            self._budget.charge(usage, self._price.of(most) if self._price else None)
            call = ToolCall(intended_tool(written), malformed=written)
            return Reply(Step("assistant", tool_calls=[call]), "stop"), usage
        if failure.kind == "context" and not any(step.role == "assistant" for step in steps):
            self._say(
                "a first request did not fit the context window. Check its size and --max-tokens."
            )
        usage = Usage(calls=1, cost=0.0 if self._price else None)
        self._budget.charge(usage)
        return Reply(
            Step("assistant"), "context" if failure.kind == "context" else "blocked"
        ), usage

    def _watch_prompt_size(self, history: Sequence[Step], step: Step, usage: Usage) -> None:
        """Ollama drops old messages silently. The only sign is a prompt that stops growing."""
        if step.raw is None or not usage.input_tokens:
            return
        step.raw["prompt_tokens"] = usage.input_tokens
        sizes = (field(earlier.raw, "prompt_tokens") for earlier in reversed(history))
        if usage.input_tokens <= next(filter(None, sizes), 0):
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
