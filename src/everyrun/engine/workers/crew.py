"""Gives each trial to the least busy worker, and to another if that one is lost."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager

from everyrun.engine.play import mark_errored
from everyrun.engine.workers.link import Link, Lost
from everyrun.engine.workers.messages import Brief, Notes
from everyrun.engine.workers.station import Station
from everyrun.models import Models
from everyrun.records import InfrastructureError, Refused, StopRun, Trial, describe
from everyrun.sandbox import trials_that_fit

LOSSES = 3
"""A trial that loses so many workers may be what kills them, and is errored."""
WAIT_FOR_WORKERS_SECONDS = 600


class _Here:
    """This process, as a place to play trials."""

    def __init__(self, play: Callable[[Trial], Awaitable[None]]) -> None:
        self.room, self.load = trials_that_fit(), 0
        self._play = play

    async def play(self, trial: Trial) -> bool:
        self.load += 1
        try:
            await self._play(trial)
        finally:
            self.load -= 1
        return True


class Crew:
    def __init__(
        self,
        models: Models,
        play_here: Callable[[Trial], Awaitable[None]] | None,
        discard: Callable[[Trial], None],
        stop: Callable[[StopRun], None],
    ) -> None:
        """`play_here` is None if this process is to play no trial. `discard` gets lost attempts."""
        self._warnings: list[str] = []
        self.stop = stop
        self._models, self._discard = models, discard
        self._places: list[Station | _Here] = [_Here(play_here)] if play_here else []
        self._tasks: set[asyncio.Task[bool]] = set()
        self._starting = 0
        self._ever_ready = False
        self._unfit: str | None = None
        self._changed = asyncio.Event()

    @property
    def notes(self) -> list[Notes]:
        """What each worker has learnt, and what became of those that were lost."""
        own = Notes(self._warnings, {})
        return [*(place.notes for place in self._places if isinstance(place, Station)), own]

    def enlist(
        self, name: str, connecting: AbstractAsyncContextManager[Link], brief: Brief
    ) -> "asyncio.Task[bool]":
        """Start a worker. The task ends when it is lost, with whether it had ever been ready."""
        self._starting += 1
        task = asyncio.create_task(self._keep(name, connecting, brief))
        self._tasks.add(task)
        return task

    async def muster(self) -> str | None:
        """Wait for the workers that are starting. If one of them cannot, this returns why."""
        while self._starting:
            await self._change()
        return self._unfit

    async def play(self, trial: Trial) -> None:
        for _ in range(LOSSES):
            if await self._attempt(trial):
                return
            self._discard(trial)
            trial.usage = {}
        mark_errored(trial, InfrastructureError(f"{LOSSES} workers were lost while playing it."))

    async def dismiss(self) -> None:
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _attempt(self, trial: Trial) -> bool:
        while not (free := [place for place in self._places if place.load < place.room]):
            await self._wait_for_room()
        try:
            return await min(free, key=lambda place: place.load).play(trial)
        finally:
            self._changed.set()

    async def _wait_for_room(self) -> None:
        if self._starting or any(place.room for place in self._places):
            await self._change()
        elif self._unfit and not self._ever_ready:
            raise Refused(self._unfit)
        else:
            try:
                await asyncio.wait_for(self._change(), WAIT_FOR_WORKERS_SECONDS)
            except TimeoutError:
                waited = f"{WAIT_FOR_WORKERS_SECONDS} s"
                raise StopRun(f"The cluster has had no worker for {waited}.") from None

    async def _change(self) -> None:
        self._changed.clear()
        await self._changed.wait()

    async def _keep(
        self, name: str, connecting: AbstractAsyncContextManager[Link], brief: Brief
    ) -> bool:
        ready = False

        def on_ready() -> None:
            nonlocal ready
            ready = self._ever_ready = True
            self._starting -= 1
            self._changed.set()

        try:
            async with connecting as link:
                station = Station(link, self._models, self.stop)
                self._places.insert(0, station)  # Of two that are as busy, the first is chosen.
                await station.serve(brief, on_ready)
        except Exception as error:
            cause = str(error) if isinstance(error, Lost) else describe(error)
            if ready:
                self._warnings.append(f"{name} was lost, with its trials in flight: {cause}.")
            else:
                self._unfit = f"{name} cannot start: {cause}."
                self._warnings.append(self._unfit)
        finally:
            self._starting -= not ready
            self._changed.set()
        return ready
