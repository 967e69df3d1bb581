"""Sends a request to a model, with rate limiting and retries."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, NoReturn, TypeVar

from everyrun.messages.json_text import decode_json, encode_json
from everyrun.messages.protocol import ModelReply
from everyrun.messages.tool_schemas import OfferedTools
from everyrun.messages.values import pick
from everyrun.models.cost import Budget, Charges
from everyrun.models.endpoint import Endpoint
from everyrun.models.failures import (
    FailureKind,
    ProviderFailure,
    RequestTooLarge,
    after_accepted_request,
    classify,
    error_in,
    token_limit_that_fits,
)
from everyrun.models.limiter import Limiter, Ticket
from everyrun.models.protocols import ApiProtocol
from everyrun.models.retry_policy import ATTEMPTS, ATTEMPTS_IN_AN_OUTAGE, LONGEST_WAIT, RetryPolicy
from everyrun.models.transport import (
    HttpClient,
    LiteLLMClient,
    NoResponse,
    ProviderResponse,
    Unreachable,
)
from everyrun.models.verify import find_refusal
from everyrun.records import InfrastructureError, ModelSettings, Refused, Step, StopRun

T = TypeVar("T")

CAUSED_BY_AGENT = ("context", "blocked", "bad_tool_call")
_BYTES_PER_TOKEN = 4


@dataclass(slots=True, kw_only=True)
class ProviderRequest(ABC):
    """One request to a provider, and its attempts so far."""

    method: str = "POST"
    url: str
    headers: Mapping[str, str]
    content: bytes
    charges: Charges
    failures: int = 0
    body: Any = None
    """Of the latest response."""
    sent_at: float | None = None
    """When the latest attempt began. None while the request waits for its next one."""
    seconds: float = 0.0
    """Of the latest attempt."""
    longest_failure: float = 0.0
    """The seconds of the longest attempt that was made again."""

    @abstractmethod
    def read(self, response: ProviderResponse) -> ModelReply | ProviderFailure:
        """What an attempt's response means. It sets `body`, and charges the attempt."""

    def read_reply(
        self, protocol: ApiProtocol, response: ProviderResponse
    ) -> ModelReply | ProviderFailure:
        """The model's reply in `body`. One that is not whole is a transient failure."""
        if response.status >= 300 or error_in(self.body):
            return classify(response)
        try:
            return protocol.read_response(self.body)
        except (LookupError, TypeError, AttributeError, ValueError):
            text = response.content.decode(errors="replace") or "empty"
            return ProviderFailure("transient", f"not a whole {protocol.name} reply: {text}")

    def charge(self, response: ProviderResponse, result: ModelReply | ProviderFailure) -> None:
        """Charge an attempt. An error is free, unless it states a usage or the model wrote text."""
        body, sizes = self.body, (len(self.content), len(response.content))
        if isinstance(result, ModelReply) or result.generation is not None or pick(body, "usage"):
            self.charges.add(body, *sizes)
        elif result.kind in CAUSED_BY_AGENT:
            self.charges.add_refusal()
        elif response.status < 300 and not error_in(body):
            self.charges.add(None, *sizes, calls=0)


@dataclass(slots=True, kw_only=True)
class ModelRequest(ProviderRequest):
    """A request that everyrun wrote, for the next step of a conversation."""

    protocol: ApiProtocol
    request: dict[str, Any]
    accepted_before: bool
    shrunk_by: ProviderFailure | None = None

    def read(self, response: ProviderResponse) -> ModelReply | ProviderFailure:
        self.body = decode_json(response.content)
        result = self.read_reply(self.protocol, response)
        if isinstance(result, ProviderFailure):
            # With no tools on offer, as for a simulated user or a judge, no agent is to blame.
            if result.kind == "bad_tool_call" and "tools" not in self.request:
                result = ProviderFailure("transient", result.message)
            elif self.accepted_before:
                result = after_accepted_request(result)
        self.charge(response, result)
        return result


class RequestSender:
    """Sends one model's requests. A refusal that every call would meet stops them all."""

    def __init__(
        self,
        endpoint: Endpoint,
        settings: ModelSettings,
        http: HttpClient,
        limiter: Limiter,
        budget: Budget,
        warn: Callable[[str], None],
    ) -> None:
        self.endpoint = endpoint
        self.protocol = ApiProtocol(endpoint.protocol, endpoint, settings)
        self._settings = settings
        self._http = http
        self._litellm = LiteLLMClient(endpoint) if endpoint.provider == "litellm" else None
        self._limiter = limiter
        self.budget = budget
        self._warn = warn
        self._retry_policy = RetryPolicy.from_environment()
        self._replies = 0
        self._outage = False
        self._stopped_by: StopRun | None = None
        self._waiting: set[asyncio.Timeout] = set()

    async def verify(self) -> None:
        if refusal := await find_refusal(self._http, self.endpoint):
            self._stop(refusal)

    async def call(
        self, steps: Sequence[Step], tools: OfferedTools, charges: Charges, accepted_before: bool
    ) -> tuple[ModelReply | ProviderFailure, ModelRequest]:
        """The reply, or a failure that the conversation caused. Any other failure is raised."""

        def prepare() -> ModelRequest:
            request = self.protocol.write_request(steps, tools)
            return ModelRequest(
                url=self.protocol.url,
                headers=self.endpoint.headers,
                content=encode_json(request),
                charges=charges,
                protocol=self.protocol,
                request=request,
                accepted_before=accepted_before,
            )

        pending = prepare()
        while True:
            result = await self.send(pending, ("needs_responses", "too_large", "over_the_minute"))
            if isinstance(result, ModelReply) or result.kind in CAUSED_BY_AGENT:
                return result, pending
            if result.kind != "needs_responses":
                self._lower_token_limit(pending, result)
            elif self._switch_to_responses(pending.protocol):
                pending = prepare()
            else:
                self._give_up(result)

    async def send(
        self, pending: ProviderRequest, returned: Collection[FailureKind]
    ) -> ModelReply | ProviderFailure:
        """Send it until there is a reply, a failure that the agent caused, or one of `returned`.

        Raises InfrastructureError if the provider stays down, and StopRun if no call can work.
        """
        replies_before = self._replies
        while True:
            result = await self._attempt(pending)
            if isinstance(result, ModelReply) or result.kind in (*CAUSED_BY_AGENT, *returned):
                return result
            pending.sent_at = None
            if result.kind == "transient":
                await self._back_off(pending, result, replies_before)
            elif result.kind != "throttled" or self._limiter.is_exhausted:
                self._give_up(result)

    async def _attempt(self, pending: ProviderRequest) -> ModelReply | ProviderFailure:
        self._check()
        tokens = len(pending.content) / _BYTES_PER_TOKEN
        ticket = await self._unless_stopped(self._limiter.acquire(tokens))
        pending.sent_at = started = monotonic()
        try:
            self._check()
            response = await self._send(pending)
        except Unreachable as error:
            return ProviderFailure("transient", str(error))
        except (NoResponse, asyncio.CancelledError) as error:
            pending.charges.add(None, len(pending.content), 0, calls=0)
            if isinstance(error, NoResponse):
                return ProviderFailure("transient", str(error))
            raise
        finally:
            self._limiter.release()
            pending.seconds = monotonic() - started
        self._limiter.observe(ticket, response.headers)
        return self._update_limiter(pending.read(response), ticket)

    async def _send(self, pending: ProviderRequest) -> ProviderResponse:
        seconds = self._retry_policy.request
        if self._litellm:
            # A copy, because LiteLLM edits the messages that it is given.
            return await self._litellm.request(decode_json(pending.content), seconds)
        content = pending.content or None
        return await self._http.request(
            pending.method, pending.url, pending.headers, content, seconds
        )

    def _update_limiter(
        self, result: ModelReply | ProviderFailure, ticket: Ticket
    ) -> ModelReply | ProviderFailure:
        if isinstance(result, ModelReply) or result.kind in CAUSED_BY_AGENT:
            self._limiter.succeeded()
            self._replies += 1
            self._outage = False
        elif result.kind in ("throttled", "transient") and (result.wait or 0) > LONGEST_WAIT:
            return ProviderFailure(
                "final", f"asked to wait {result.wait:.0f} s. {result.message}", result.wait
            )
        elif result.kind == "throttled":
            usual = self._retry_policy.after_throttle(self._limiter.fruitless_rounds)
            wait = usual if result.wait is None else result.wait
            self._limiter.throttled(ticket, wait, named=result.wait is not None)
        return result

    async def _back_off(
        self, pending: ProviderRequest, failure: ProviderFailure, replies_before: int
    ) -> None:
        pending.failures += 1
        pending.longest_failure = max(pending.longest_failure, pending.seconds)
        if pending.failures >= (ATTEMPTS_IN_AN_OUTAGE if self._outage else ATTEMPTS):
            self._outage = self._outage or self._replies == replies_before
            message = f"gave up after {pending.failures} attempts. {failure.message}"
            raise InfrastructureError(self.endpoint.message(message), retry_after=failure.wait)
        usual = self._retry_policy.after_failure(pending.failures)
        await self._unless_stopped(asyncio.sleep(usual if failure.wait is None else failure.wait))

    def _switch_to_responses(self, used: ApiProtocol) -> bool:
        if self._litellm or used.name != "chat-completions":
            return False
        if self.protocol is used:
            self.protocol = ApiProtocol("responses", self.endpoint, self._settings)
        return True

    def _lower_token_limit(self, pending: ModelRequest, failure: ProviderFailure) -> None:
        name = pending.protocol.token_limit
        sent = pending.request.get(name)
        fits = token_limit_that_fits(failure.message, sent, len(pending.content))
        pending.failures += 1
        if fits is None or pending.failures >= ATTEMPTS:
            raise self.too_large(failure)
        pending.request[name] = fits
        pending.content, pending.shrunk_by = encode_json(pending.request), failure
        self.warn(f"{name} was lowered to fit the limit on tokens a minute.")

    def warn(self, warning: str) -> None:
        self._warn(self.endpoint.message(warning))

    def too_large(self, failure: ProviderFailure) -> RequestTooLarge:
        problem = "the request is larger than this account or server allows"
        return RequestTooLarge(self.endpoint.message(f"{problem}. {failure.message}"))

    def _give_up(self, failure: ProviderFailure) -> NoReturn:
        # Once the same parameters have been accepted, an odd refusal is about one conversation.
        odd = failure.kind in ("rejected", "redirected")
        if failure.kind in ("throttled", "final") or (odd and self._replies):
            raise InfrastructureError(
                self.endpoint.message(failure.message), retry_after=failure.wait
            )
        self._stop(failure)

    def _stop(self, failure: ProviderFailure) -> NoReturn:
        """Fail this call, those that are waiting, and all later ones."""
        if self._stopped_by is None:
            self._stopped_by = _stop_error(self.endpoint, failure)
            for wait in self._waiting:
                wait.reschedule(0)
        raise type(self._stopped_by)(*self._stopped_by.args)

    def _check(self) -> None:
        if self._stopped_by:
            raise type(self._stopped_by)(*self._stopped_by.args) from None
        self.budget.check()

    async def _unless_stopped(self, waiting: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(0 if self._stopped_by else None) as wait:
                self._waiting.add(wait)
                try:
                    return await waiting
                finally:
                    self._waiting.remove(wait)
        except TimeoutError:
            self._check()
            raise


def _stop_error(endpoint: Endpoint, failure: ProviderFailure) -> StopRun:
    if failure.kind == "quota":
        return StopRun(endpoint.message(f"the quota or credit is spent. {failure.message}"))
    access = f"access was refused; check {endpoint.key_variable or 'the key'}."
    request = "the request was refused; check the model's name, base URL and options."
    problems = {"key": access, "forbidden": access, "rejected": request, "redirected": request}
    problems["model"] = "the model is unknown or retired."
    problem = problems.get(failure.kind, "a parameter was refused.")
    return Refused(endpoint.message(f"{problem} {failure.message}"))
