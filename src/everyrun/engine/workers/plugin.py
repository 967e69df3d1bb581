"""On each Dask worker: the task that plays a trial, and the plug-in that stages a run."""

import asyncio
import sys
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import Any, NamedTuple

from distributed import Reschedule, WorkerPlugin, get_worker

from everyrun.credentials import redact
from everyrun.engine.workers.limits import LOSSES, Attempts, call_limits
from everyrun.environ import original_environment
from everyrun.processes import Channel, PickleChannel, connected_child
from everyrun.records import VERSION, describe

CLEAN_UP_SECONDS = 30
SILENCE_SECONDS = 120
_START_SECONDS = 600


class TaskResult(NamedTuple):
    """What the Dask task of one trial returns."""

    lost: Attempts
    """The earlier attempts, which were lost with their workers."""
    raised: Exception | None = None
    trial: str | None = None
    """As JSON, if it was played."""
    notes: str | None = None
    """As JSON, the worker's warnings and the models that it has seen."""


async def play_trial(run: str, task: str, spec: bytes) -> TaskResult:
    """The Dask task. It asks for the resource `run`, which a worker has once it is ready."""
    plugin = get_worker().plugins[run]
    assert isinstance(plugin, RunPlugin)
    return await plugin.play(task, spec)


async def until_started(run: str, dask_worker: Any) -> str | None:
    """For `Client.run`. Returns when the worker is ready, or else with why it is left out."""
    plugin: RunPlugin = dask_worker.plugins[run]
    await plugin.settled.wait()
    return plugin.left_out


class RunPlugin(WorkerPlugin):
    """Keeps a child process with the run's suites loaded, also on a worker that joins later."""

    def __init__(self, name: str, run_setup: bytes) -> None:
        """`run_setup` stays pickled until the versions are known to be the same."""
        self.name, self._version, self._run_setup = name, VERSION, run_setup

    def setup(self, worker: Any) -> None:
        self.settled = asyncio.Event()
        """Clear while a process is starting."""
        self.left_out: str | None = None
        self._worker, self._slots, self._last_try = worker, 0, asyncio.Lock()
        self._beginning = asyncio.Semaphore(16)  # Each takes a connection to the scheduler.
        self._channel: Channel | None = None
        self._task = asyncio.create_task(self._keep_a_process())

    async def teardown(self, worker: Any) -> None:
        self._task.cancel()
        await asyncio.wait([self._task])
        worker.state.nthreads -= self._slots

    async def play(self, key: str, spec: bytes) -> TaskResult:
        await self._ready_channel()
        async with self._beginning:
            lost, refusal = await self._limits("begin", key)
        if refusal:
            return TaskResult(lost, refusal)
        # Last tries take turns, so that a trial is not errored for what another one does.
        async with self._last_try if len(lost) == LOSSES - 1 else nullcontext():
            channel = await self._ready_channel()
            try:
                return TaskResult(lost, *await channel.call("play", (key, len(lost)), spec))
            except ConnectionError:
                if self._channel is channel:
                    self.settled.clear()
                await self.settled.wait()  # By then the scheduler has heard of the loss.
                raise Reschedule from None

    async def _ready_channel(self) -> Channel:
        await self.settled.wait()
        if not self._channel:
            raise Reschedule
        return self._channel

    async def _limits(self, method: str, *arguments: Any) -> Any:
        return await call_limits(self._worker, self.name, method, self._worker.address, *arguments)

    async def _keep_a_process(self) -> None:
        """Replace a process that is lost. One that cannot start leaves this worker out."""
        cause = f"it has everyrun {VERSION}, and the run has {self._version}"
        try:
            while self._version == VERSION:
                try:
                    was_ready, cause = await self._run_process()
                except OSError as error:
                    was_ready, cause = False, describe(error)
                if not was_ready:
                    break
                await self._limits("lost", redact(cause))
            self.left_out = await self._limits("leave_out", redact(cause))
        except Exception:
            return  # The scheduler is gone, or the run is.
        finally:
            self.settled.set()

    async def _run_process(self) -> tuple[bool, str]:
        """Whether it got ready, and why it ended. Closing the channel tells it to clean up."""
        argv = [sys.executable, "-P", "-m", f"{__package__}.process"]
        env = original_environment()  # The child hides the user's database for itself.
        channel = PickleChannel({"limits": self._limits})
        async with connected_child(argv, env, Path.cwd(), channel) as child:
            watching = asyncio.create_task(self._load_and_watch(channel))
            watching.add_done_callback(lambda _: channel.close())
            try:
                await channel.wait_closed()
            finally:
                was_ready, self._channel = self._channel is channel, None
                self.settled.clear()
                watching.cancel()
                channel.close()
                with suppress(TimeoutError):
                    await asyncio.wait_for(child.process.wait(), CLEAN_UP_SECONDS)
            last_line = child.stderr and f" ({redact(child.stderr).splitlines()[-1][:300]})"
        cause = watching.done() and not watching.cancelled() and watching.result()
        ended = f"its process ended with status {child.process.returncode}{last_line}"
        return was_ready, cause or ended

    async def _load_and_watch(self, channel: Channel) -> str | None:
        """Returns if the process cannot load the run, or freezes, which Dask cannot see."""
        try:
            slots = await asyncio.wait_for(channel.call("load", self._run_setup), _START_SECONDS)
            if isinstance(slots, str):
                return slots
            # An async task uses no thread, but Dask counts it against them. The usual way round
            # that, seceding, would hide the trials from placement and from an adaptive cluster.
            self._worker.state.nthreads += slots - self._slots
            self._slots = slots
            await self._worker.set_resources(**{self.name: slots})
            await self._limits("ready")
            self._channel = channel
            self.settled.set()
            while True:
                await asyncio.sleep(1)
                async with asyncio.timeout(SILENCE_SECONDS):
                    await channel.call("ping")
        except TimeoutError:
            return "it stopped answering"
        except Exception as error:
            return None if isinstance(error, ConnectionError) else describe(error)
