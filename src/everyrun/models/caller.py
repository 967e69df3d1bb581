"""Gets one answer out of a provider, through rate limits and passing faults."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from time import monotonic
from typing import Any, NoReturn, TypeVar

from everyrun.models.budget import Bill, Budget
from everyrun.models.endpoint import Endpoint
from everyrun.models.failures import (
    Failure,
    RequestTooLarge,
    classify,
    error_in,
    in_a_conversation,
    token_limit_that_fits,
)
from everyrun.models.limiter import Limiter, Ticket
from everyrun.models.patience import ATTEMPTS, ATTEMPTS_IN_AN_OUTAGE, LONGEST_WAIT, Patience
from everyrun.models.shapes import decode, encode, field
from everyrun.models.through_litellm import LiteLLM
from everyrun.models.tools import OfferedTools
from everyrun.models.transport import Answer, Http, NoAnswer, Unreachable
from everyrun.models.verify import find_refusal
from everyrun.models.wire import WIRES, Reply, Wire
from everyrun.records import InfrastructureError, ModelSettings, Refused, Step, StopRun

T = TypeVar("T")

_THE_AGENTS_DOING = ("context", "blocked", "bad_tool_call")
_BYTES_PER_TOKEN = 4


@dataclass(slots=True)
class Exchange:
    """One request, and its attempts so far."""

    wire: Wire
    request: dict[str, Any]
    content: bytes
    bill: Bill
    accepted_before: bool
    failures: int = 0
    shrunk_by: Failure | None = None
    body: Any = None
    seconds: float = 0.0
    """Of the latest attempt."""
    longest_failure: float = 0.0
    """The seconds of the longest attempt that was made again."""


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
        self._outage = False
        self._halt: StopRun | None = None
        self._waiting: set[asyncio.Timeout] = set()

    async def verify(self) -> None:
        if refusal := await find_refusal(self._http, self.endpoint):
            self._stop(refusal)

    async def call(
        self, steps: Sequence[Step], tools: OfferedTools, bill: Bill, accepted_before: bool
    ) -> tuple[Reply | Failure, Exchange]:
        """A reply, or a refusal that is the conversation's own doing. Anything else is raised."""

        def prepare() -> Exchange:
            request = self.wire.request(steps, tools)
            return Exchange(self.wire, request, encode(request), bill, accepted_before)

        exchange, replies_before = prepare(), self._replies
        while True:
            result = await self._attempt(exchange)
            if isinstance(result, Reply) or result.kind in _THE_AGENTS_DOING:
                break
            if result.kind == "needs_responses" and self._switch_to_responses(exchange.wire):
                exchange = prepare()
            elif result.kind in ("too_large", "over_the_minute"):
                self._shrink(exchange, result)
            elif result.kind == "transient":
                await self._back_off(exchange, result, replies_before)
            elif result.kind != "throttled" or self._limiter.hopeless:
                self._give_up(result)
        return result, exchange

    async def _attempt(self, exchange: Exchange) -> Reply | Failure:
        self._check()
        tokens = len(exchange.content) / _BYTES_PER_TOKEN
        ticket = await self._unless_halted(self._limiter.acquire(tokens))
        started = monotonic()
        try:
            self._check()
            answer = await self._send(exchange)
        except Unreachable as error:
            return Failure("transient", str(error))
        except (NoAnswer, asyncio.CancelledError) as error:
            exchange.bill.add(None, len(exchange.content), 0, calls=0)
            if isinstance(error, NoAnswer):
                return Failure("transient", str(error))
            raise
        finally:
            self._limiter.release()
            exchange.seconds = monotonic() - started
        self._limiter.observe(ticket, answer.headers)
        result = _read(exchange, answer)
        _bill(exchange, answer, result)
        return self._note(result, ticket)

    async def _send(self, exchange: Exchange) -> Answer:
        seconds = self._patience.request
        if self._litellm:
            # A copy, because LiteLLM edits the messages that it is given.
            return await self._litellm.request(decode(exchange.content), seconds)
        headers = self.endpoint.headers
        return await self._http.request(exchange.wire.url, headers, exchange.content, seconds)

    def _note(self, result: Reply | Failure, ticket: Ticket) -> Reply | Failure:
        if isinstance(result, Reply) or result.kind in _THE_AGENTS_DOING:
            self._limiter.succeeded()
            self._replies += 1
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
        exchange.longest_failure = max(exchange.longest_failure, exchange.seconds)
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
        odd = failure.kind in ("rejected", "redirected")
        if failure.kind in ("throttled", "final") or (odd and self._replies):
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
    body = exchange.body = decode(answer.content)
    if answer.status >= 300 or error_in(body):
        failure = classify(answer)
        # With no tools on offer, as for a simulated user or a judge, there is no agent to blame.
        if failure.kind == "bad_tool_call" and "tools" not in exchange.request:
            return Failure("transient", failure.message)
        return in_a_conversation(failure) if exchange.accepted_before else failure
    try:
        return exchange.wire.read(body)
    except (LookupError, TypeError, AttributeError, ValueError):
        text = answer.content.decode(errors="replace") or "empty"
        return Failure("transient", f"not a whole {exchange.wire.protocol} reply: {text}")


def _bill(exchange: Exchange, answer: Answer, result: Reply | Failure) -> None:
    """An error is free, unless it states a usage or the model had written something."""
    body, sizes = exchange.body, (len(exchange.content), len(answer.content))
    if isinstance(result, Reply) or result.generation is not None or field(body, "usage"):
        exchange.bill.add(body, *sizes)
    elif result.kind in _THE_AGENTS_DOING:
        exchange.bill.add_refusal()
    elif answer.status < 300 and not error_in(body):
        exchange.bill.add(None, *sizes, calls=0)


def _cause(endpoint: Endpoint, failure: Failure) -> StopRun:
    if failure.kind == "quota":
        return StopRun(endpoint.say(f"the quota or credit is spent. {failure.message}"))
    access = f"access was refused; check {endpoint.key_variable or 'the key'}."
    request = "the request was refused; check the model's name, base URL and options."
    problems = {
        "key": access,
        "forbidden": access,
        "model": "the model is unknown or retired.",
        "rejected": request,
        "redirected": request,
    }
    problem = problems.get(failure.kind, "a parameter was refused.")
    return Refused(endpoint.say(f"{problem} {failure.message}"))
