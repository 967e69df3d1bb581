"""One set of rate limits and one budget for all workers: a worker's side, and the run's."""

import asyncio
import itertools
from collections.abc import Callable, Mapping

from everyrun.engine.workers.messages import (
    Admit,
    Ask,
    Charged,
    Message,
    Metering,
    Observed,
    Release,
    Succeeded,
    Throttled,
)
from everyrun.models import Budget, Limiter, Models, Ticket
from everyrun.records import StopRun, Usage

Send = Callable[[Message], None]


class MeteredModels(Models):
    """A worker's models, which leave it to the run to admit each call and to count its cost."""

    def __init__(self, send: Send) -> None:
        super().__init__()
        self.budget = _ReportedBudget(send)
        self.send = send
        self._calls = itertools.count()
        self._asked: dict[int, asyncio.Future[Admit]] = {}

    def limiter(self, provider: str) -> Limiter:
        return _AskingLimiter(provider, self)

    async def ask(self, provider: str, tokens: float) -> Admit:
        call = next(self._calls)
        self._asked[call] = asyncio.get_running_loop().create_future()
        self.send(Ask(call, provider, tokens))
        try:
            return await self._asked[call]
        except asyncio.CancelledError:
            self.send(Release(call))
            raise
        finally:
            del self._asked[call]

    def admit(self, admit: Admit) -> None:
        if (answer := self._asked.get(admit.call)) and not answer.done():
            answer.set_result(admit)


class _ReportedBudget(Budget):
    def __init__(self, send: Send) -> None:
        super().__init__(None)
        self._send = send

    def charge(self, usage: Usage, at_most: float | None = None) -> None:
        self._send(Charged(usage, at_most))


class _AskingLimiter(Limiter):
    def __init__(self, provider: str, models: MeteredModels) -> None:
        super().__init__()
        self._provider, self._models, self._send = provider, models, models.send
        self._held: list[int] = []

    async def acquire(self, tokens: float) -> Ticket:
        admit = await self._models.ask(self._provider, tokens)
        self._held.append(admit.call)
        self.fruitless_rounds = admit.fruitless_rounds
        return Ticket(admit.round, admit.admitted)

    def release(self) -> None:
        self._send(Release(self._held.pop()))

    def succeeded(self) -> None:
        self._send(Succeeded(self._provider))

    def throttled(self, ticket: Ticket, wait: float, named: bool = True) -> None:
        self._send(Throttled(self._provider, ticket.round, wait, named))

    def observe(self, ticket: Ticket, headers: Mapping[str, str]) -> None:
        lowered = {name.lower(): value for name, value in headers.items()}
        if limits := {name: value for name, value in lowered.items() if "ratelimit" in name}:
            self._send(Observed(self._provider, *ticket, limits))


class Meter:
    """Puts one worker's calls through the run's own limiters and budget."""

    def __init__(self, models: Models, send: Send, stop: Callable[[StopRun], None]) -> None:
        self._models, self._send, self._stop = models, send, stop
        self._asking: dict[int, asyncio.Task[None]] = {}
        self._admitted: dict[int, Limiter] = {}

    def note(self, message: Metering) -> None:
        limiter = self._models.limiter
        match message:
            case Ask():
                self._asking[message.call] = asyncio.create_task(self._admit(message))
            case Release(call):
                self._release(call)
            case Observed(provider, round, admitted, headers):
                limiter(provider).observe(Ticket(round, admitted), headers)
            case Succeeded(provider):
                limiter(provider).succeeded()
            case Throttled(provider, round, wait, named):
                limiter(provider).throttled(Ticket(round, {}), wait, named)
            case Charged(usage, at_most):
                self._models.budget.charge(usage, at_most)

    def close(self) -> None:
        """A worker that is lost must not keep its places from the others."""
        for call in list(self._asking):
            self._release(call)

    async def _admit(self, ask: Ask) -> None:
        limiter = self._models.limiter(ask.provider)
        ticket = await limiter.acquire(ask.tokens)
        self._admitted[ask.call] = limiter
        try:
            self._models.budget.check()
        except StopRun as stop:
            self._admitted.pop(ask.call).release()
            await self._models.idle()
            self._stop(stop)
        else:
            self._send(Admit(ask.call, *ticket, limiter.fruitless_rounds))

    def _release(self, call: int) -> None:
        self._asking.pop(call).cancel()
        if limiter := self._admitted.pop(call, None):
            limiter.release()
