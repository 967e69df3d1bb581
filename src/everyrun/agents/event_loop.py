"""The event loop that users' agents run on, apart from the one that runs the trials.

They share one, for the life of the process, because they share clients that are tied to a loop. It
is not ours, so that an agent that blocks cannot stop the tools that it is waiting for.
"""

import asyncio
import threading
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, ClassVar

from everyrun.agents.episode import Episode
from everyrun.records import AgentCrashed, InfrastructureError

_HEARTBEAT_SECONDS = 0.1
_CLEANUP_SECONDS = 3
_SAMPLES = 100


class AgentLoop:
    """An event loop on its own thread, which measures how long agents have blocked it."""

    _shared: ClassVar["AgentLoop | None"] = None

    def __init__(self) -> None:
        self._loop = asyncio.new_event_loop()
        self._running = self._started = 0
        self._has_heartbeat = False
        self._last_heartbeat = time.monotonic()
        self._blocked_so_far = 0.0
        """Seconds for which the loop was blocked, up to the last heartbeat."""
        threading.Thread(target=self._run_forever, name="everyrun-agents", daemon=True).start()

    @classmethod
    def shared(cls) -> "AgentLoop":
        cls._shared = cls._shared or cls()
        return cls._shared

    async def run(self, agent: Coroutine[Any, Any, None], episode: Episode) -> None:
        """Await the agent. If this is cancelled, so is the agent, which gets time to clean up.

        Raises InfrastructureError if it ran out of time while other agents blocked the loop.
        """
        if not self._running:
            self._last_heartbeat = time.monotonic()
        others, number, blocked = self._running, self._started + 1, self._blocked_seconds()
        self._running, self._started = others + 1, number
        tasks: list[asyncio.Task[Any] | None] = []
        done = asyncio.wrap_future(
            asyncio.run_coroutine_threadsafe(self._run_on_loop(agent, tasks), self._loop)
        )
        limit, by_itself = episode.limits.seconds, 0.0
        try:
            while not done.done():
                # Sampled, so that an agent that hangs the loop itself is not excused by that.
                since = time.monotonic()
                await asyncio.wait([done], timeout=max(limit / _SAMPLES, _HEARTBEAT_SECONDS))
                if asyncio.current_task(self._loop) in tasks:
                    by_itself += time.monotonic() - since
            done.result()
        except asyncio.CancelledError:
            if done.cancelled():
                raise AgentCrashed("CancelledError") from None
            self._loop.call_soon_threadsafe(lambda: [task.cancel() for task in tasks if task])
            by_others = self._blocked_seconds() - blocked - by_itself
            timed_out = episode.clock.left <= 0 and by_itself < limit * 0.9
            starved = timed_out and by_others > max(limit / 4, 5 * _HEARTBEAT_SECONDS)
            await self._wait_for_cleanup(done)
            if starved and (others or self._started > number):
                episode.trial.uncertain = True  # It may have run out of time by itself.
                raise InfrastructureError(
                    "An async agent blocked the event loop that all its trials share, so this one "
                    "could not be timed. Make it a plain `def`, or use --isolate."
                ) from None
            raise
        finally:
            self._running -= 1

    def _run_forever(self) -> None:
        while True:
            # From any task, these two also stop the loop, and with it every other trial's agent.
            with suppress(SystemExit, KeyboardInterrupt):
                self._loop.run_forever()

    async def _wait_for_cleanup(self, done: "asyncio.Future[None]") -> None:
        done.add_done_callback(lambda _: done.cancelled() or done.exception())
        with suppress(asyncio.CancelledError):
            await asyncio.wait([done], timeout=_CLEANUP_SECONDS)
        stuck = not done.done() and time.monotonic() - self._last_heartbeat > _CLEANUP_SECONDS
        if stuck and AgentLoop._shared is self:
            AgentLoop._shared = None  # It may never run again, so later trials get a new one.

    async def _run_on_loop(
        self, agent: Coroutine[Any, Any, None], tasks: "list[asyncio.Task[Any] | None]"
    ) -> None:
        tasks.append(asyncio.current_task())
        if not self._has_heartbeat:
            self._heartbeat()
        await agent

    def _heartbeat(self) -> None:
        self._blocked_so_far, self._last_heartbeat = self._blocked_seconds(), time.monotonic()
        self._has_heartbeat = self._running > 0
        if self._has_heartbeat:
            self._loop.call_later(_HEARTBEAT_SECONDS, self._heartbeat)

    def _blocked_seconds(self) -> float:
        return self._blocked_so_far + max(
            time.monotonic() - self._last_heartbeat - 2 * _HEARTBEAT_SECONDS, 0
        )
