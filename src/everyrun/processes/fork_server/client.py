"""everyrun's end of a fork server (`server.py`)."""

import asyncio
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any

from everyrun.processes.channel import Channel
from everyrun.processes.children import guard_group, kill_group

_SECONDS_TO_FORK = 300.0
"""A server may have imports to do first."""


@dataclass(frozen=True, slots=True)
class ForkedProcess:
    """A fork server's child, which can be waited for like a subprocess."""

    pid: int
    status: asyncio.Future[int]

    @property
    def returncode(self) -> int | None:
        return self.status.result() if self.status.done() else None

    async def wait(self) -> int:
        return await asyncio.shield(self.status)


class ForkClient:
    """Asks the fork server at the other end of a channel for processes."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        channel.methods = {**channel.methods, "exited": self._exited, "idle": self._became_idle}
        self._asking = asyncio.Lock()
        self._statuses: dict[int, asyncio.Future[int]] = {}
        self._idle = asyncio.Event()
        self._idle.set()

    @asynccontextmanager
    async def fork(self, *params: Any, files: Sequence[int]) -> AsyncIterator[ForkedProcess]:
        """A child, whose group is killed on leaving. Raises OSError if the server has failed."""
        async with self._asking:
            self._idle.clear()
            forking = asyncio.create_task(self._fork(params, files))
            try:
                process = await asyncio.shield(forking)
            except asyncio.CancelledError:
                forking.add_done_callback(_kill_unwanted)
                raise
        try:
            yield process
        finally:
            kill_group(process.pid)

    async def wait_idle(self, seconds: float) -> bool:
        """Whether the server has no child left, or has none within this time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._idle.wait()
        return self._idle.is_set()

    async def _fork(self, params: Sequence[Any], files: Sequence[int]) -> ForkedProcess:
        async with asyncio.timeout(_SECONDS_TO_FORK):
            pid = await self._channel.call("fork", *params, files=files)
        guard_group(pid)
        self._statuses[pid] = asyncio.get_running_loop().create_future()
        return ForkedProcess(pid, self._statuses[pid])

    async def _exited(self, pid: int, status: int) -> None:
        if pid in self._statuses:
            self._statuses.pop(pid).set_result(status)

    async def _became_idle(self) -> None:
        self._idle.set()


def _kill_unwanted(forking: asyncio.Task[ForkedProcess]) -> None:
    if not forking.cancelled() and not forking.exception():
        kill_group(forking.result().pid)
