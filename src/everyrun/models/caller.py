"""Gets one answer out of a provider, through rate limits and passing faults."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, NoReturn, TypeVar

from everyrun.models.budget import Budget
from everyrun.models.endpoint import Endpoint
from everyrun.models.failures import (
    Failure,
    RequestTooLarge,
    classify,
    error_in,
    token_limit_that_fits,
)
from everyrun.models.limiter import Limiter, Ticket
from everyrun.models.patience import ATTEMPTS, ATTEMPTS_IN_AN_OUTAGE, LONGEST_WAIT, Patience
from everyrun.models.shapes import decode, encode
from everyrun.models.through_litellm import LiteLLM
from everyrun.models.transport import Answer, Http, NoAnswer, Stalled
from everyrun.models.verify import find_refusal
from everyrun.models.wire import WIRES, Reply, Wire
from everyrun.records import InfrastructureError, ModelSettings, Refused, Step, StopRun, ToolSpec

T = TypeVar("T")

_THE_AGENTS_DOING = ("context", "blocked", "bad_tool_call")
_BYTES_PER_TOKEN = 4
_REPLIES_TO_KNOW_THE_PACE = 10


@dataclass(slots=True)
class Exchange:
    """One request, and its attempts so far."""

    wire: Wire
    request: dict[str, Any]
    content: bytes
    failures: int = 0
    stalls: int = 0
    shrunk_by: Failure | None = None
    body: Any = None
    seconds: float = 0.0


class Caller:
    def __init__(
        self,
        endpoint: Endpoint,
        settings: ModelSettings,
        http: Http,
        limiter: Limiter,
        budget: Budget,
        warn: Callable[[str], None],
    ) -> None:
        self.endpoint = endpoint
        self.wire = WIRES[endpoint.wire](endpoint, settings)
        self._settings = settings
        self._http = http
        self._litellm = LiteLLM(endpoint) if endpoint.provider == "litellm" else None
        self._limiter = limiter
        self._budget = budget
        self._warn = warn
        self._patience = Patience.from_environment()
        self._replies = 0
        self._slowest = 0.0
        self._outage = False
        self._halt: StopRun | None = None
        self._waiting: set[asyncio.Timeout] = set()

    async def verify(self) -> None:
        if refusal := await find_refusal(self._http, self.endpoint):
            self._stop(refusal)

    async def call(
        self, steps: Sequence[Step], tools: Sequence[ToolSpec]
    ) -> tuple[Reply | Failure, Exchange]:
        """A reply, or a refusal that is the conversation's own doing. Anything else is raised."""
        exchange, replies_before = self._prepare(steps, tools), self._replies
        while True:
            result = await self._attempt(exchange)
            if isinstance(result, Reply) or result.kind in _THE_AGENTS_DOING:
                break
            if result.kind == "needs_responses" and self._switch_to_responses(exchange.wire):
                exchange = self._prepare(steps, tools)
            elif result.kind == "too_large":
                self._shrink(exchange, result)
            elif result.kind in ("transient", "stalled"):
                await self._back_off(exchange, result, replies_before)
            elif result.kind != "throttled" or self._limiter.hopeless:
                self._give_up(result)
        return result, exchange

    def _prepare(self, steps: Sequence[Step], tools: Sequence[ToolSpec]) -> Exchange:
        request = self.wire.request(steps, tools)
        return Exchange(self.wire, request, encode(request))

    async def _attempt(self, exchange: Exchange) -> Reply | Failure:
        self._check()
        tokens = len(exchange.content) / _BYTES_PER_TOKEN
        ticket = await self._unless_halted(self._limiter.acquire(tokens))
        try:
            self._check()
            started = monotonic()
            answer = await self._send(exchange)
        except Stalled as error:
            return Failure("stalled", str(error))
        except NoAnswer as error:
            return Failure("transient", str(error))
        finally:
            self._limiter.release()
        exchange.seconds = monotonic() - started
        self._limiter.observe(ticket, answer.headers)
        return self._note(_read(exchange, answer), ticket, exchange.seconds)

    async def _send(self, exchange: Exchange) -> Answer:
        slowest = self._slowest if self._replies >= _REPLIES_TO_KNOW_THE_PACE else None
        seconds = self._patience.for_request(slowest, exchange.stalls)
        if self._litellm:
            # A copy, because LiteLLM edits the messages that it is given.
            return await self._litellm.request(decode(exchange.content), seconds)
        headers = self.endpoint.headers
        return await self._http.request(exchange.wire.url, headers, exchange.content, seconds)

    def _note(self, result: Reply | Failure, ticket: Ticket, seconds: float) -> Reply | Failure:
        if isinstance(result, Reply) or result.kind in _THE_AGENTS_DOING:
            self._limiter.succeeded()
            self._replies += 1
            self._slowest = max(self._slowest, seconds)
            self._outage = False
        elif result.kind in ("throttled", "transient") and (result.wait or 0) > LONGEST_WAIT:
            return Failure(
                "final", f"asked to wait {result.wait:.0f} s. {result.message}", result.wait
            )
        elif result.kind == "throttled":
            usual = self._patience.after_throttle(self._limiter.fruitless_rounds)
            wait = usual if result.wait is None else result.wait
            self._limiter.throttled(ticket, wait, named=result.wait is not None)
        return result

    async def _back_off(self, exchange: Exchange, failure: Failure, replies_before: int) -> None:
        exchange.failures += 1
        exchange.stalls += failure.kind == "stalled"
        if exchange.failures >= (ATTEMPTS_IN_AN_OUTAGE if self._outage else ATTEMPTS):
            self._outage = self._outage or self._replies == replies_before
            message = f"gave up after {exchange.failures} attempts. {failure.message}"
            raise InfrastructureError(self.endpoint.say(message), retry_after=failure.wait)
        usual = self._patience.after_failure(exchange.failures)
        await self._unless_halted(asyncio.sleep(usual if failure.wait is None else failure.wait))

    def _switch_to_responses(self, used: Wire) -> bool:
        if self._litellm or not isinstance(used, WIRES["chat"]):
            return False
        if self.wire is used:
            self.wire = WIRES["responses"](self.endpoint, self._settings)
        return True

    def _shrink(self, exchange: Exchange, failure: Failure) -> None:
        name = exchange.wire.token_limit
        sent = exchange.request.get(name)
        fits = token_limit_that_fits(failure.message, sent, len(exchange.content))
        exchange.failures += 1
        if fits is None or exchange.failures >= ATTEMPTS:
            raise self.too_large(failure)
        exchange.request[name] = fits
        exchange.content, exchange.shrunk_by = encode(exchange.request), failure
        self._warn(self.endpoint.say(f"{name} was lowered to fit the limit on tokens a minute."))

    def too_large(self, failure: Failure) -> RequestTooLarge:
        problem = "the request is larger than this account or server allows"
        return RequestTooLarge(self.endpoint.say(f"{problem}. {failure.message}"))

    def _give_up(self, failure: Failure) -> NoReturn:
        # Once the same parameters have been accepted, an odd refusal is about one conversation.
        if failure.kind in ("throttled", "final") or (failure.kind == "rejected" and self._replies):
            raise InfrastructureError(self.endpoint.say(failure.message), retry_after=failure.wait)
        self._stop(failure)

    def _stop(self, failure: Failure) -> NoReturn:
        """Fail this call, those that are waiting, and all later ones."""
        if self._halt is None:
            self._halt = _cause(self.endpoint, failure)
            for wait in self._waiting:
                wait.reschedule(0)
        raise type(self._halt)(*self._halt.args)

    def _check(self) -> None:
        if self._halt:
            raise type(self._halt)(*self._halt.args) from None
        self._budget.check()

    async def _unless_halted(self, waiting: Awaitable[T]) -> T:
        try:
            async with asyncio.timeout(0 if self._halt else None) as wait:
                self._waiting.add(wait)
                try:
                    return await waiting
                finally:
                    self._waiting.remove(wait)
        except TimeoutError:
            self._check()
            raise


def _read(exchange: Exchange, answer: Answer) -> Reply | Failure:
    body = decode(answer.content)
    if answer.status >= 300 or error_in(body):
        failure = classify(answer)
        # With no tools on offer, as for a simulated user or a judge, there is no agent to blame.
        blameless = failure.kind == "bad_tool_call" and "tools" not in exchange.request
        return Failure("transient", failure.message) if blameless else failure
    try:
        reply = exchange.wire.read(body)
    except (LookupError, TypeError, AttributeError, ValueError):
        start = answer.content[:2000].decode(errors="replace")
        return Failure("transient", f"not a {exchange.wire.protocol} reply: {start or 'empty'}")
    exchange.body = body
    return reply


def _cause(endpoint: Endpoint, failure: Failure) -> StopRun:
    if failure.kind == "quota":
        return StopRun(endpoint.say(f"the quota or credit is spent. {failure.message}"))
    problems = {
        "key": f"access was refused; check {endpoint.key_variable or 'the key'}.",
        "model": "the model is unknown or retired.",
        "rejected": "the request was refused; check the model's name, base URL and options.",
    }
    problem = problems.get(failure.kind, "a parameter was refused.")
    return Refused(endpoint.say(f"{problem} {failure.message}"))
