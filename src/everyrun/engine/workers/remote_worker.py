"""One process on one Dask worker, as the run sees it."""

import asyncio
import pickle
from collections.abc import Callable
from typing import Any

from everyrun.engine.workers.channel import Message
from everyrun.engine.workers.plugin import drain
from everyrun.records import VERSION, InfrastructureError, describe

SILENCE_SECONDS = 120
"""The process sends a message every second. One that is silent for this long is lost."""
_START_SECONDS = 600
_JOIN_SECONDS = 30


class RemoteWorker:
    """Talks to the worker's plug-in through the scheduler, which is all that the run must reach."""

    def __init__(self, client: Any, plugin: str, address: str) -> None:
        self.address, self.was_ready = address, False
        self._client, self._plugin = client, plugin
        self._outbox: asyncio.Queue[Message] = asyncio.Queue()

    def send(self, *message: Any) -> None:
        self._outbox.put_nowait(message)

    async def listen(self, handle: Callable[[Message], None], restart: bool) -> str:
        """Hand on its messages until it is lost, and return why. `restart` replaces the last."""
        try:
            async with asyncio.TaskGroup() as group:
                sending = group.create_task(self._keep_sending())
                if restart:
                    await asyncio.wait_for(self._call("restart"), _START_SECONDS)
                while True:
                    async with asyncio.timeout(
                        SILENCE_SECONDS if self.was_ready else _START_SECONDS
                    ):
                        messages = pickle.loads(await self._call("receive"))
                    for message in messages:
                        if message[0] == "ended":
                            sending.cancel()
                            return str(message[1]).rstrip(".")
                        self.was_ready |= message[0] == "ready"
                        handle(message)
        except ExceptionGroup as errors:
            error = errors.exceptions[0]
        return "it stopped answering" if isinstance(error, OSError) else describe(error)

    async def _keep_sending(self) -> None:
        while True:
            await self._call("send", pickle.dumps(await drain(self._outbox)))

    async def _call(self, action: str, data: bytes = b"") -> bytes:
        call = {"op": self._plugin, "action": action, "data": data}
        for _ in range(_JOIN_SECONDS):
            answer = await self._client.scheduler.proxy(msg=call, worker=self.address)
            if answer is not None:
                return bytes(answer)
            await asyncio.sleep(1)  # It has no plug-in, perhaps since it has only just joined.
        raise InfrastructureError(f"it needs everyrun {VERSION} installed")
