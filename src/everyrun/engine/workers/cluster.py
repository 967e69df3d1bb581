"""Keeps one of our workers running on each of a Dask cluster's, and carries its messages.

They go through two of the scheduler's queues, so only the scheduler has to be within our reach.
"""

import asyncio
import logging
import secrets
from collections import deque
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from distributed import Client, Queue, worker_client

from everyrun.engine.workers.crew import Crew
from everyrun.engine.workers.link import CLEAN_UP_SECONDS, Link, Lost, worker_process
from everyrun.engine.workers.messages import Brief
from everyrun.engine.workers.station import SILENCE_SECONDS
from everyrun.records import Refused, StopRun, describe

_LOOK_SECONDS = 0.5
_KEEP_ALIVE_SECONDS = 10
_CUT_OFF = OSError, RuntimeError, AttributeError
"""What a queue raises on a timeout, and at each stage of its client's losing the scheduler."""


class _QueueLink:
    """An item of a queue is a list of frames, or else text, which says why the line has closed."""

    def __init__(self, inbox: Any, outbox: Any) -> None:
        self._inbox, self._outbox = inbox, outbox
        self._received: deque[bytes] = deque()
        self._unsent: list[bytes] = []
        self._has_unsent = asyncio.Event()
        self._sending = asyncio.create_task(self._keep_sending())

    @classmethod
    async def open(cls, client: Any, inbox: str, outbox: str) -> "_QueueLink":
        return cls(await Queue(inbox, client), await Queue(outbox, client))

    def send(self, frame: bytes) -> None:
        self._unsent.append(frame)
        self._has_unsent.set()

    async def receive(self) -> bytes:
        while not self._received:
            try:
                item = await self._inbox.get(timeout=SILENCE_SECONDS)
            except _CUT_OFF as error:
                raise Lost(f"the line through the scheduler broke: {describe(error)}") from None
            if isinstance(item, str):
                raise Lost(item)
            self._received.extend(map(bytes, item))
        return self._received.popleft()

    async def close(self, cause: str) -> None:
        self._sending.cancel()
        with suppress(*_CUT_OFF):
            async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                await self._outbox.put(self._unsent)
                await self._outbox.put(cause)

    async def interrupt(self, cause: str) -> None:
        """Close the line on behalf of the other end, after all that it has already sent."""
        await self._inbox.put(cause)

    def forget(self) -> None:
        self._inbox.close()
        self._outbox.close()

    async def _keep_sending(self) -> None:
        with suppress(*_CUT_OFF):  # `receive` reports it.
            while True:
                with suppress(TimeoutError):
                    await asyncio.wait_for(self._has_unsent.wait(), _KEEP_ALIVE_SECONDS)
                frames, self._unsent = self._unsent, []
                self._has_unsent.clear()
                await self._outbox.put(frames)


def host_worker(inbox: str, outbox: str) -> None:
    """The Dask task. It lasts as long as the run, and takes up none of the worker's threads."""
    with worker_client() as client:
        client.sync(_host, client, inbox, outbox)


async def _host(client: Any, inbox: str, outbox: str) -> None:
    line, cause = await _QueueLink.open(client, inbox, outbox), "its process ended"
    try:
        async with worker_process() as process:
            both = [
                asyncio.create_task(_carry(*ends)) for ends in [(line, process), (process, line)]
            ]
            try:
                await asyncio.gather(*both)
            finally:
                for task in both:
                    task.cancel()
    except Lost as lost:
        cause = str(lost)
    finally:
        await line.close(cause)
        line.forget()


async def _carry(source: Link, target: Link) -> None:
    while True:
        target.send(await source.receive())


class _Cluster:
    def __init__(self, client: Any, crew: Crew, brief: Brief) -> None:
        self._client, self._crew, self._brief = client, crew, brief
        self._members: set[str] = set()
        self._enlisted: dict[str, asyncio.Task[bool]] = {}

    async def look(self) -> None:
        """Start on Dask workers that are new, and again where only our own process has died."""
        self._members = set(await self._client.nthreads())
        for address in sorted(self._members):
            earlier = self._enlisted.get(address)
            if earlier is None or (earlier.done() and earlier.result()):
                self._enlisted[address] = self._crew.enlist(
                    f"The worker at {address}", self._link(address), self._brief
                )

    async def keep_looking(self) -> None:
        try:
            while True:
                await asyncio.sleep(_LOOK_SECONDS)
                await self.look()
        except Exception as error:
            self._crew.stop(StopRun(f"The cluster's scheduler was lost: {describe(error)}"))

    @asynccontextmanager
    async def _link(self, address: str) -> AsyncIterator[Link]:
        name = f"everyrun-{secrets.token_hex(16)}"
        up, down = f"{name}-up", f"{name}-down"
        line = await _QueueLink.open(self._client, up, down)
        task = self._client.submit(host_worker, down, up, key=name, workers=[address])
        watching = asyncio.create_task(self._watch(address, task, line))
        try:
            yield line
        finally:
            await line.close("the run has ended")
            await asyncio.wait([watching], timeout=CLEAN_UP_SECONDS)
            watching.cancel()
            task.release()
            line.forget()

    async def _watch(self, address: str, task: Any, line: _QueueLink) -> None:
        while address in self._members and not task.done():
            await asyncio.sleep(0.05)
        with suppress(*_CUT_OFF):
            cause = "it left the cluster"
            if task.status == "error":
                cause = describe(await task.exception()).partition("\n")[0].rstrip(".")
                cause += ". The scheduler and the workers all need everyrun installed"
            await line.interrupt(cause)


@asynccontextmanager
async def cluster_workers(address: str, crew: Crew, brief: Brief) -> AsyncIterator[None]:
    async with _connected(address) as client:
        cluster = _Cluster(client, crew, brief)
        await cluster.look()
        looking = asyncio.create_task(cluster.keep_looking())
        try:
            await crew.muster()
            yield
        finally:
            looking.cancel()
            await crew.dismiss()


@asynccontextmanager
async def _connected(address: str) -> AsyncIterator[Any]:
    def never(_: logging.LogRecord) -> bool:
        return False

    async with AsyncExitStack() as stack:
        # What goes wrong is reported once, in our words, and not as Dask's tracebacks.
        for handler in logging.getLogger("distributed").handlers:
            handler.addFilter(never)
            stack.callback(handler.removeFilter, never)
        try:
            client = Client(address, asynchronous=True, set_as_default=False, name="everyrun")
            stack.push_async_callback(client.close)
            await client
        except Exception as error:
            cause = describe(error.__cause__ or error).rstrip(".")
            raise Refused(f"--cluster: no Dask scheduler answers at {address}: {cause}.") from None
        yield client
