"""What a run's workers share, kept on Dask's scheduler so that it outlives any of them."""

import asyncio
import pickle
import time
from collections import Counter
from typing import Any

from distributed import SchedulerPlugin

from everyrun.models import Budget, CapReached, Models, Ticket
from everyrun.records import InfrastructureError, Refused, StopRun, Usage

LOSSES = 3
"""A trial that loses so many workers may be what kills them, and is errored."""
_NO_WORKER_SECONDS = 600

Attempts = list[dict[str, Usage]]
"""What each attempt at one trial has spent, by role."""


async def call_limits(caller: Any, run: str, method: str, *arguments: Any) -> Any:
    """Call a method of the run's `SharedLimits` from a Dask client or worker."""
    handler = getattr(caller.scheduler, run)
    return pickle.loads(await handler(call=pickle.dumps((method, arguments))))


class SharedLimits(SchedulerPlugin):
    """One run's rate limits and budget, the workers that are ready, and the attempts made.

    Dask runs a task again without a word when its worker dies. Each attempt therefore begins with
    `begin`, which tells it of those before it, and its result takes that news to the run.
    """

    def __init__(self, name: str, client: str, budget: Budget) -> None:
        self.name, self._client, self._budget = name, client, budget

    async def start(self, scheduler: Any) -> None:
        self._scheduler, self._models, self._stopped = scheduler, Models(), asyncio.Event()
        for other in scheduler.plugins.values():  # The runs of a matrix have one client.
            if isinstance(other, SharedLimits) and other._client == self._client:
                self._models, self._budget = other._models, other._budget
        self._attempts: dict[str, Attempts] = {}
        self._played_on: dict[str, str] = {}
        self._places: dict[str, Counter[str]] = {}
        """For each worker that is ready, its calls in flight by provider."""
        self._left_out: dict[str, str] = {}
        self._warnings: list[str] = []
        scheduler.handlers[self.name] = self._answer

    def transition(self, key: Any, start: str, finish: str, *_: Any, **__: Any) -> None:
        if finish == "forgotten":
            self._attempts.pop(key, None)
            self._played_on.pop(key, None)

    async def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        await self.lost(worker, "it left the cluster")

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Take the run off the cluster, however it ended."""
        if client == self._client:
            self._stopped.set()
            del scheduler.handlers[self.name]
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)

    async def _answer(self, call: bytes) -> bytes:
        method, arguments = pickle.loads(call)
        return pickle.dumps(await getattr(self, method)(*arguments))

    # Called by workers.

    async def ready(self, worker: str) -> None:
        self._places[worker] = Counter()
        self._left_out.pop(worker, None)
        # Dask looks at waiting tasks when a worker joins, but not when one gains a resource.
        scheduler = self._scheduler
        waiting = scheduler.bulk_schedule_unrunnable_after_adding_worker(scheduler.workers[worker])
        scheduler.transitions(waiting, self.name)

    async def lost(self, worker: str, cause: str) -> None:
        for provider in self._places.pop(worker, Counter()).elements():
            self._models.limiter(provider).release()
        if worker in self._played_on.values():
            self._warnings.append(f"{_named(worker)} was lost, with its trials in flight: {cause}.")

    async def leave_out(self, worker: str, cause: str) -> str:
        if worker in self._scheduler.workers:
            self._scheduler.add_resources(worker, {self.name: 0})
        self._left_out[worker] = f"{_named(worker)} cannot start: {cause.rstrip('.')}."
        return self._left_out[worker]

    async def begin(self, worker: str, key: str) -> tuple[Attempts, Exception | None]:
        """The task's earlier attempts, which were all lost, and why it may not have another."""
        lost = self._attempts.get(key, [])
        if len(lost) == LOSSES:
            return lost, InfrastructureError(f"{LOSSES} workers were lost while playing it.")
        if not (refusal := self._refusal()):
            self._attempts[key], self._played_on[key] = [*lost, {}], worker
        return lost, refusal

    async def acquire(
        self, worker: str, provider: str, tokens: float
    ) -> tuple[Ticket, int] | StopRun:
        """A ticket for one call to a model and the limiter's fruitless rounds, or why not."""
        places, limiter = self._places.get(worker), self._models.limiter(provider)
        ticket, refusal = await limiter.acquire(tokens), self._refusal()
        if refusal or places is None or places is not self._places.get(worker):
            limiter.release()
            return refusal or StopRun("A worker that was taken for lost went on playing.")
        places[provider] += 1
        return ticket, limiter.fruitless_rounds

    async def report(self, worker: str, reports: list[tuple[Any, ...]]) -> None:
        for report in reports:
            match report:
                case "release", provider if self._places.get(worker, {}).get(provider):
                    self._places[worker][provider] -= 1
                    self._models.limiter(provider).release()
                case "limiter", provider, method, *arguments:
                    getattr(self._models.limiter(provider), method)(*arguments)
                case "budget", method, *arguments:
                    getattr(self._budget, method)(*arguments)
                case "spent", (key, attempt), usage if key in self._attempts:
                    self._attempts[key][attempt] = usage

    async def until_stopped(self, worker: str) -> None:
        await self._stopped.wait()

    # Called by the run.

    async def until_no_worker(self) -> StopRun:
        """Returns when the run cannot go on, with the reason."""
        last_had_one = time.monotonic()
        while not self._stopped.is_set() and time.monotonic() < last_had_one + _NO_WORKER_SECONDS:
            workers = self._scheduler.workers.keys()
            if self._places:
                last_had_one = time.monotonic()
            elif workers and workers <= self._left_out.keys():
                return Refused(self._left_out[min(workers)])
            await asyncio.sleep(1)
        return StopRun(f"The cluster has had no worker for {_NO_WORKER_SECONDS} s.")

    async def attempts(self, key: str) -> Attempts:
        return self._attempts.get(key, [])

    async def stop(self, key: str) -> Attempts:
        """Cancel the run's trials and begin no more. Returns this task's attempts."""
        self._stopped.set()
        return await self.attempts(key)

    async def idle(self) -> None:
        await self._models.idle()

    async def warnings(self) -> list[str]:
        return [*self._left_out.values(), *self._warnings]

    def _refusal(self) -> StopRun | None:
        try:
            self._budget.check()
        except CapReached as refusal:
            return refusal
        return StopRun("The run was stopped.") if self._stopped.is_set() else None


def _named(worker: str) -> str:
    return "A worker process" if worker.startswith("inproc") else f"The worker at {worker}"
