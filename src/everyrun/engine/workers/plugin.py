"""What runs inside Dask: the task that plays trials, and the plug-ins that stage and end a run."""

import asyncio
import pickle
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from distributed import SchedulerPlugin, WorkerPlugin, get_worker

from everyrun.engine.workers.channel import Channel, Message
from everyrun.processes import child_process
from everyrun.records import VERSION, describe, original_environment, redact

CLEAN_UP_SECONDS = 30


async def play_trials(run: str, *attempts: str) -> None:
    """The Dask task. It claims the attempts from the run, and lasts as long as they are played.

    Dask starts a task again, without a word, when its worker dies. The run grants each attempt
    once, so no trial gets a second try that the run has not counted.
    """
    if isinstance(plugin := get_worker().plugins.get(run), RunPlugin):
        await plugin.process.play(attempts)


class RunPlugin(WorkerPlugin):
    """Stages one run on a worker, including one that joins later, and passes on its messages."""

    def __init__(self, name: str, run_setup: bytes) -> None:
        """`run_setup` stays pickled until the versions are known to be the same."""
        self.name, self._version, self._run_setup = name, VERSION, run_setup

    def setup(self, worker: Any) -> None:
        worker.handlers[self.name] = self._answer
        self.process = _Process(worker, self._version, self._run_setup)

    async def teardown(self, worker: Any) -> None:
        del worker.handlers[self.name]
        await self.process.stop()

    async def _answer(self, action: str, data: bytes) -> bytes:
        if action == "receive":
            return pickle.dumps(await self.process.receive())
        if action == "send":
            self.process.send(pickle.loads(data))
        elif action == "restart":
            await self.process.stop()
            if self.name in self.process.worker.plugins:
                self.process = _Process(self.process.worker, self._version, self._run_setup)
        return b""


class CleanUpPlugin(SchedulerPlugin):
    """Takes a run off every worker if its client disconnects first, as after `kill -9`."""

    def __init__(self, name: str, client: str) -> None:
        self.name, self._client = name, client

    def remove_client(self, scheduler: Any, client: str) -> None:
        if client == self._client:
            scheduler.remove_plugin(self.name)
            if self.name in scheduler.worker_plugins:
                scheduler.loop.add_callback(scheduler.unregister_worker_plugin, None, self.name)


class _Process:
    """The child process that plays one run's trials on one worker. Its last message is "ended"."""

    def __init__(self, worker: Any, version: str, run_setup: bytes) -> None:
        self.worker = worker
        self._channel: Channel | None = None
        self._slots = 0
        self._playing: dict[str, asyncio.Event] = {}
        self._for_the_run: asyncio.Queue[Message] = asyncio.Queue()
        self._task = asyncio.create_task(self._run(version, run_setup))

    async def play(self, attempts: Sequence[str]) -> None:
        if self._slots:
            ends = [self._playing.setdefault(attempt, asyncio.Event()) for attempt in attempts]
            for attempt in attempts:
                self._for_the_run.put_nowait(("claim", attempt))
            for ended in ends:
                await ended.wait()

    def send(self, messages: list[Message]) -> None:
        for message in messages:
            if message[0] == "refuse":
                self._end_attempt(message[1])
            elif self._channel:
                self._channel.send(*message)

    async def receive(self) -> list[Message]:
        return await drain(self._for_the_run)

    async def stop(self) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self, version: str, run_setup: bytes) -> None:
        cause = "the run was taken off it"
        try:
            if version == VERSION:
                cause = await self._run_child(run_setup)
            else:
                cause = f"it has everyrun {VERSION}, and the run has {version}"
        except Exception as error:
            cause = describe(error)
        finally:
            self._set_slots(0)
            self._for_the_run.put_nowait(("ended", redact(cause)))
            for attempt in list(self._playing):
                self._end_attempt(attempt)

    async def _run_child(self, run_setup: bytes) -> str:
        """Returns why the child ended. Closing the channel is what tells it to clean up."""
        ours, theirs = socket.socketpair()
        argv = [sys.executable, "-P", "-m", f"{__package__}.process", str(theirs.fileno())]
        env = original_environment()  # The child hides the user's database for itself.
        with ours, theirs:
            async with child_process(argv, env, Path.cwd(), pass_fds=[theirs.fileno()]) as child:
                theirs.close()
                channel = self._channel = await Channel.open(ours)
                try:
                    channel.send("setup", run_setup)
                    while messages := await channel.receive():
                        for message in messages:
                            self._pass_on(message)
                finally:
                    with suppress(TimeoutError):
                        async with asyncio.timeout(CLEAN_UP_SECONDS):
                            await channel.close()
                            await child.process.wait()
                last_line = redact(child.stderr).rpartition("\n")[2][:300]
        ended = f"its process ended with status {child.process.returncode}"
        return f"{ended} ({last_line})" if last_line else ended

    def _pass_on(self, message: Message) -> None:
        self._for_the_run.put_nowait(message)
        match message:
            case "ready", slots:
                self._set_slots(slots)
            case "played", attempt, *_:
                self._end_attempt(attempt)

    def _set_slots(self, slots: int) -> None:
        """Let the worker start this many more tasks at once.

        It counts an async task against its threads, though that uses none. The other way round
        this, seceding, would hide the trials from placement and from an adaptive cluster.
        """
        self.worker.state.nthreads += slots - self._slots
        self._slots = slots

    def _end_attempt(self, attempt: str) -> None:
        if ended := self._playing.pop(attempt, None):
            ended.set()


async def drain(queue: asyncio.Queue[Message]) -> list[Message]:
    """Wait for a message, and return it with all those behind it."""
    return [await queue.get(), *(queue.get_nowait() for _ in range(queue.qsize()))]
