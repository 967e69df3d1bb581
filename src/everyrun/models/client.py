"""The model client: `Models` holds what a run's models share, and a `Model` completes steps."""

from collections.abc import Sequence
from copy import copy, deepcopy
from dataclasses import dataclass
from typing import Any, Self

from everyrun.credentials import mask_fields
from everyrun.messages.protocol import Finish, ModelReply, incoming_step
from everyrun.messages.tool_schemas import OfferedTools
from everyrun.messages.values import pick
from everyrun.models.cost import Budget, Charges, Spend
from everyrun.models.endpoint import Endpoint, check_settings, ignores_temperature, resolve
from everyrun.models.failures import ProviderFailure, rejected_call
from everyrun.models.limiter import Limiter
from everyrun.models.relay import Relay
from everyrun.models.sender import ModelRequest, RequestSender
from everyrun.models.transport import HttpClient
from everyrun.records import ModelSettings, Step, ToolSpec, Usage

_CONTINUATIONS = 8
_REPORTED_FIELDS = {
    "versions": "model",
    "system_fingerprints": "system_fingerprint",
    "hosts": "provider",
}

_DEFAULTS = ModelSettings()


@dataclass(frozen=True, slots=True)
class Completion:
    """A model's next step, why it ended, and what it took."""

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
    """One model with its settings."""

    def __init__(self, sender: RequestSender) -> None:
        endpoint = sender.endpoint
        self.name = endpoint.name
        self._sender = sender
        self._tools = OfferedTools(())
        self._seen: dict[str, set[str]] = {name: set() for name in _REPORTED_FIELDS}
        self._may_truncate = endpoint.provider == "ollama" or ":11434/" in endpoint.base_url

    def describe(self) -> dict[str, Any]:
        """The parameters as they are sent, and what the provider has said about who answered."""
        protocol = self._sender.protocol
        return {
            "model": self.name,
            "protocol": protocol.name,
            "base_url": protocol.endpoint.base_url or None,
            "parameters": mask_fields(protocol.parameters),
            **{name: sorted(values) for name, values in self._seen.items()},
        }

    async def verify(self) -> None:
        """Raise Refused or InputError if a check that costs nothing shows that calls would fail."""
        await self._sender.verify()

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
        charges = Charges(self._sender.endpoint, self._sender.budget, spend)
        history, seconds, refusal = steps, 0.0, None
        earlier: ModelReply | None = None
        for _ in range(_CONTINUATIONS):
            result, pending = await self._sender.call(history, offered, charges, accepted_before)
            if isinstance(result, ProviderFailure):
                reply = self._refused(result, steps)
                refusal = self._sender.endpoint.printable(result.message)
            else:
                reply = self._answered(result, pending)
            reply.step = offered.incoming(reply.step)
            seconds += pending.seconds
            earlier = _joined(earlier, reply) if earlier else reply
            if not reply.paused:
                break
            history = [*steps, incoming_step(deepcopy(earlier), steps, pending.protocol.author)]
        step = incoming_step(earlier or reply, steps, pending.protocol.author)
        if step.raw and pending.shrunk_by:
            limit = pending.protocol.token_limit
            step.raw["parameters"] = {limit: pending.request[limit]}
        if self._may_truncate:
            self._watch_prompt_size(steps, step, pick(pending.body, "usage/prompt_tokens"))
        return Completion(
            step, charges.total, reply.finish, seconds, refusal, pending.longest_failure
        )

    def _answered(self, reply: ModelReply, pending: ModelRequest) -> ModelReply:
        for name, key in _REPORTED_FIELDS.items():
            if isinstance(value := pending.body.get(key), str) and value:
                self._seen[name].add(value)
        if reply.finish == "length" and not reply.paused:
            if pending.shrunk_by:
                raise self._sender.too_large(pending.shrunk_by)
            if reply.step.tool_calls or not reply.step.text:
                self._sender.warn(
                    "a reply reached its token limit before any answer. Raise --max-tokens."
                )
        return reply

    def _refused(self, failure: ProviderFailure, steps: Sequence[Step]) -> ModelReply:
        if failure.generation is not None:
            return ModelReply(
                Step("assistant", tool_calls=[rejected_call(failure.generation)]), "stop"
            )
        if failure.kind == "context" and not any(step.role == "assistant" for step in steps):
            self._sender.warn(
                "a first request did not fit the context window. Check its size and --max-tokens."
            )
        return ModelReply(Step("assistant"), "context" if failure.kind == "context" else "blocked")

    def _watch_prompt_size(self, history: Sequence[Step], step: Step, tokens: Any) -> None:
        """Ollama drops old messages silently. The only sign is a prompt that stops growing."""
        if step.raw is None or not (isinstance(tokens, int) and tokens):
            return
        step.raw["prompt_tokens"] = tokens
        sizes = (pick(earlier.raw, "prompt_tokens") for earlier in reversed(history))
        if tokens <= next(filter(None, sizes), 0):
            self._sender.warn(
                "the prompt stopped growing, so Ollama is probably dropping messages that do not "
                "fit its context. Restart it with a larger OLLAMA_CONTEXT_LENGTH."
            )


def _joined(first: ModelReply, rest: ModelReply) -> ModelReply:
    step = Step(
        "assistant",
        first.step.text + rest.step.text,
        first.step.tool_calls + rest.step.tool_calls,
        reasoning="\n".join(filter(None, [first.step.reasoning, rest.step.reasoning])) or None,
    )
    return ModelReply(step, rest.finish, first.items + rest.items, rest.paused)


class Models:
    """One HTTP session, one limiter for each provider, and one running total of cost."""

    def __init__(self, *, max_cost: float | None = None) -> None:
        self.warnings: list[str] = []
        self.budget = Budget(max_cost)
        self._http = HttpClient()
        self._limiters: dict[str, Limiter] = {}
        self._models: dict[tuple[str, str], Model] = {}
        self._relays: dict[tuple[str, ...], Relay] = {}

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self._http.close()

    def for_one_run(self) -> Self:
        """With the same session, limiters and budget, and models and warnings of its own."""
        own = copy(self)
        own.warnings, own._models, own._relays = [], {}, {}
        return own

    async def idle(self) -> None:
        """Wait for the calls in flight. One that is cancelled is paid for, and reports no usage."""
        for limiter in list(self._limiters.values()):
            await limiter.idle()

    def limiter(self, provider: str) -> Limiter:
        if provider not in self._limiters:
            self._limiters[provider] = Limiter()
        return self._limiters[provider]

    def get(self, spec: str, settings: ModelSettings = _DEFAULTS) -> Model:
        """The model that PROVIDER/NAME[@BASE_URL] names. Nothing is sent."""
        if (key := (spec, repr(settings))) in self._models:
            return self._models[key]
        endpoint = resolve(spec)
        check_settings(endpoint.provider, endpoint.model, settings)
        sender = self._sender(endpoint, settings)
        self.budget.verify_price(endpoint)
        if ignores_temperature(endpoint.provider, settings):
            self._warn(endpoint.message("DeepSeek ignores the temperature while thinking is on."))
        return self._models.setdefault(key, Model(sender))

    def relay(self, endpoint: Endpoint) -> Relay:
        """What passes a user's agent's own requests on to this endpoint, under the run's limits."""
        key = (endpoint.name, endpoint.base_url, *endpoint.headers.values())
        if key not in self._relays:
            self._relays[key] = Relay(self._sender(endpoint, _DEFAULTS))
        return self._relays[key]

    def _sender(self, endpoint: Endpoint, settings: ModelSettings) -> RequestSender:
        limiter = self.limiter(f"{endpoint.provider}@{endpoint.base_url}")
        return RequestSender(endpoint, settings, self._http, limiter, self.budget, self._warn)

    def _warn(self, message: str) -> None:
        if message not in self.warnings:
            self.warnings.append(message)
