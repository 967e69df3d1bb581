"""One set of rate limits and one budget for all workers: a worker's side, and the run's."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from typing import Any

from everyrun.engine.workers.channel import Message
from everyrun.models import Budget, CapReached, Limiter, Models, Ticket

Send = Callable[..., None]
Answer = tuple[Ticket, int] | CapReached
"""To a request to call a model: a ticket and the limiter's fruitless rounds, or why not."""


class WorkerModels(Models):
    """A worker's models, which leave it to the run to admit each call and to count its cost."""

    def __init__(self, send: Send) -> None:
        super().__init__()
        self.budget = _WorkerBudget(send)
        self._send = send
        self._waiting: dict[str, asyncio.Future[Answer]] = {}

    def limiter(self, provider: str) -> Limiter:
        return _WorkerLimiter(provider, self._send, self._waiting)

    def answer(self, call: str, answer: Answer) -> None:
        if (waiting := self._waiting.get(call)) and not waiting.done():
            waiting.set_result(answer)


class _WorkerBudget(Budget):
    def __init__(self, send: Send) -> None:
        super().__init__(None)
        self._send = send

    def charge(self, *arguments: Any) -> None:
        self._send("charge", *arguments)


class _WorkerLimiter(Limiter):
    def __init__(
        self, provider: str, send: Send, waiting: dict[str, asyncio.Future[Answer]]
    ) -> None:
        super().__init__()
        self._provider, self._send, self._waiting = provider, send, waiting
        self._held: list[str] = []

    async def acquire(self, tokens: float) -> Ticket:
        call = secrets.token_hex(8)
        self._waiting[call] = asyncio.get_running_loop().create_future()
        self._send("acquire", call, self._provider, tokens)
        try:
            if isinstance(answer := await self._waiting[call], CapReached):
                raise answer
        except BaseException:
            self._send("release", call)
            raise
        finally:
            del self._waiting[call]
        self._held.append(call)
        ticket, self.fruitless_rounds = answer
        return ticket

    def release(self) -> None:
        self._send("release", self._held.pop())

    def succeeded(self) -> None:
        self._send("limiter", self._provider, "succeeded")

    def throttled(self, ticket: Ticket, wait: float, named: bool = True) -> None:
        self._send("limiter", self._provider, "throttled", ticket, wait, named)

    def observe(self, ticket: Ticket, headers: Mapping[str, str]) -> None:
        lowered = {name.lower(): value for name, value in headers.items()}
        if limits := {name: value for name, value in lowered.items() if "ratelimit" in name}:
            self._send("limiter", self._provider, "observe", ticket, limits)


class SharedLimits:
    """Puts one worker's calls through the run's own limiters and budget."""

    def __init__(self, models: Models, send: Send) -> None:
        self._models, self._send = models, send
        self._calls: dict[str, asyncio.Task[None]] = {}
        self._admitted: dict[str, Limiter] = {}

    def handle(self, message: Message) -> None:
        match message:
            case "acquire", call, provider, tokens:
                self._calls[call] = asyncio.create_task(self._admit(call, provider, tokens))
            case "release", call:
                self._release(call)
            case "limiter", provider, method, *arguments:
                getattr(self._models.limiter(provider), method)(*arguments)
            case "charge", *arguments:
                self._models.budget.charge(*arguments)

    def release_all(self) -> None:
        """A worker that is lost must not keep its places from the others."""
        for call in list(self._calls):
            self._release(call)

    async def _admit(self, call: str, provider: str, tokens: float) -> None:
        limiter = self._models.limiter(provider)
        ticket = await limiter.acquire(tokens)
        self._admitted[call] = limiter
        try:
            self._models.budget.check()
        except CapReached as refusal:
            self._send("answer", call, refusal)
        else:
            self._send("answer", call, (ticket, limiter.fruitless_rounds))

    def _release(self, call: str) -> None:
        self._calls.pop(call).cancel()
        if limiter := self._admitted.pop(call, None):
            limiter.release()
