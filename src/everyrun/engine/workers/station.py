"""One worker, as the run sees it."""

import asyncio
import itertools
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields

from everyrun.engine.workers import messages
from everyrun.engine.workers.link import Link, Lost
from everyrun.engine.workers.messages import Brief, Message, Notes, Played, pack, unpack
from everyrun.engine.workers.metering import Meter
from everyrun.models import Models
from everyrun.records import Outage, Refused, StopRun, Trial

SILENCE_SECONDS = 120
"""A worker sends a pulse every second. One that is not heard from for this long is lost."""
_SILENCE_AT_START_SECONDS = 600
"""No pulse is sent while the suite and the agent are being imported."""
_CANCEL_SECONDS = 10


class Station:
    def __init__(self, link: Link, models: Models, stop: Callable[[StopRun], None]) -> None:
        self.room = 0
        """For trials in flight: 0 until the worker is ready, and once it is lost."""
        self.notes = Notes([], {})
        self._link = link
        self._meter = Meter(models, self._send, stop)
        self._numbers = itertools.count()
        self._jobs: dict[int, tuple[Trial, asyncio.Future[Played | None]]] = {}

    @property
    def load(self) -> int:
        return len(self._jobs)

    async def serve(self, brief: Brief, on_ready: Callable[[], None]) -> None:
        """Until cancelled. Raises Lost, also for a worker that cannot start."""
        self._send(brief)
        patience = _SILENCE_AT_START_SECONDS
        try:
            async with asyncio.timeout(patience) as silence:
                while True:
                    self._hear(message := unpack(await self._link.receive()), on_ready)
                    if isinstance(message, messages.Pulse | messages.Ready):
                        patience = SILENCE_SECONDS if self.room else patience
                        silence.reschedule(asyncio.get_running_loop().time() + patience)
        except TimeoutError:
            raise Lost(f"it was silent for {patience} s") from None
        finally:
            self.room = 0
            self._meter.close()
            for _, answer in self._jobs.values():
                if not answer.done():
                    answer.set_result(None)

    async def play(self, trial: Trial) -> bool:
        """Fill in the trial, and raise, as `engine.play` does. False if the worker was lost."""
        job, answer = next(self._numbers), asyncio.get_running_loop().create_future()
        self._jobs[job] = trial, answer
        self._send(messages.Play(job, trial.key))
        try:
            played = await asyncio.shield(answer)
        except asyncio.CancelledError:
            self._send(messages.Cancel(job))
            with suppress(TimeoutError):  # It may have a verdict by now, and it has a cost.
                await asyncio.wait_for(answer, _CANCEL_SECONDS)
            raise
        finally:
            del self._jobs[job]
        if played and played.raised == "Outage":
            raise Outage(played.cause, retry_after=played.retry_after)
        if played and played.raised:
            raise (Refused if played.raised == "Refused" else StopRun)(played.cause)
        return played is not None

    def _hear(self, message: Message, on_ready: Callable[[], None]) -> None:
        match message:
            case messages.Ready(room):
                self.room = room
                on_ready()
            case messages.Unfit(cause):
                raise Lost(cause.rstrip("."))
            case Notes():
                self.notes = message
            case messages.Pulse(usage):
                for job in usage.keys() & self._jobs.keys():
                    self._jobs[job][0].usage = usage[job]
            case Played(job, played) if job in self._jobs and not self._jobs[job][1].done():
                trial, answer = self._jobs[job]
                for field in fields(Trial):
                    setattr(trial, field.name, getattr(played, field.name))
                answer.set_result(message)
            case _ if isinstance(message, messages.Metering):
                self._meter.note(message)

    def _send(self, message: Message) -> None:
        self._link.send(pack(message))
