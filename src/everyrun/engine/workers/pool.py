"""The run's side: submits each trial to Dask, and answers the workers that play them."""

import asyncio
import json
import pickle
import secrets
import time
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import dataclass, field, fields, replace
from functools import partial
from pathlib import Path
from typing import Any

from everyrun.engine.participants import Participants
from everyrun.engine.play import Case, mark_errored
from everyrun.engine.workers.channel import Message, RunSetup
from everyrun.engine.workers.cluster import dask_client
from everyrun.engine.workers.file_bundle import left_behind, pack_files
from everyrun.engine.workers.limits import SharedLimits
from everyrun.engine.workers.plugin import (
    CLEAN_UP_SECONDS,
    CleanUpPlugin,
    RunPlugin,
    play_trials,
)
from everyrun.engine.workers.remote_worker import RemoteWorker
from everyrun.models import Models
from everyrun.records import (
    VERSION,
    InfrastructureError,
    Refused,
    RunOptions,
    StopRun,
    Trial,
    Usage,
    describe,
)
from everyrun.store import decode, encode, encode_redacted

LOSSES = 3
"""A trial that loses so many workers may be what kills them, and is errored."""
_NO_WORKER_SECONDS = 600
_CANCEL_SECONDS = 10
_POLL_SECONDS = 0.5
_GATHER_SECONDS = 0.02
_SHORT_SECONDS, _BATCH = 0.5, 8
"""While trials take less than this, up to so many share a Dask task."""


@dataclass(slots=True)
class _Attempt:
    trial: Trial
    worker: RemoteWorker | None = None
    """The one that claimed it."""
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    played: bool = False
    raised: Exception | None = None

    @property
    def is_unclaimed(self) -> bool:
        return self.worker is None and not self.ended.is_set()


class WorkerPool:
    """Plays trials as `engine.play` does, on the workers that `options` ask for."""

    def __init__(
        self,
        options: RunOptions,
        models: Models,
        set_aside: Callable[[Trial], None],
        stop: Callable[[StopRun], None],
    ) -> None:
        """`set_aside` stores an attempt that was lost with its worker. `stop` ends the run."""
        self.warnings: list[str] = []
        self.models_seen: list[dict[str, dict[str, Any]]] = []
        """As `Participants.describe` gave them on the workers."""
        self._options, self._models = options, models
        self._set_aside, self._stop = set_aside, stop
        self._name = f"everyrun-{secrets.token_hex(16)}"
        self._attempts: dict[str, _Attempt] = {}
        self._tasks: dict[str | None, asyncio.Task[None]] = {}
        """One that serves each worker, by its address, and under None one that watches them."""
        self._unsubmitted: list[str] = []
        self._futures: dict[str, Any] = {}
        """By attempt. Dask drops a task when the last reference to its future goes."""
        self._batch_size = 1
        self._ready: set[str] = set()
        self._ever_ready = False
        self._cannot_start: str | None = None
        self._last_try = asyncio.Lock()

    @asynccontextmanager
    async def started(
        self, directory: Path, cases: Sequence[Case], cast: Participants
    ) -> AsyncIterator[None]:
        """Entered once each worker that is there now is ready or left out. Raises Refused."""
        options = self._options
        self._setup = _run_setup(options, directory, cases, cast)
        async with dask_client(options.cluster, options.processes or 1) as self._client:
            try:
                self._refuse_to_expose_keys()
                await self._register_plugins()
                await self._find_workers()
                first = dict(self._tasks)
                self._tasks[None] = asyncio.create_task(self._watch())
                while any(key not in self._ready and not first[key].done() for key in first):
                    await asyncio.sleep(0.01)
                if self._cannot_start and not (options.cluster and self._ready):
                    raise Refused(self._cannot_start)
                yield
            finally:
                for task in self._tasks.values():
                    task.cancel()
                await asyncio.gather(*self._tasks.values(), return_exceptions=True)
                with suppress(Exception):  # CleanUpPlugin does it too, but nobody waits for that.
                    async with asyncio.timeout(CLEAN_UP_SECONDS + _CANCEL_SECONDS):
                        if self._client.status == "running":
                            await self._client.unregister_worker_plugin(self._name)

    async def play(self, trial: Trial) -> None:
        """Fill in the trial, and raise what it raised. One whose worker is lost starts again.

        Nobody can tell what a lost attempt had done, or whether it killed the worker. So it is
        stored as errored and uncertain, and no gate rests on the attempt that takes its place.
        """
        losses = 0
        while True:
            # Last tries take turns, so that a trial is not errored for what another one does.
            async with self._last_try if losses == LOSSES - 1 else nullcontext():
                attempt = await self._attempt(trial)
            if attempt.raised:
                raise attempt.raised
            if attempt.played:
                self._error_if_the_worker_lacked_something(trial)
                return
            if attempt.worker:
                losses += 1
                lost = trial if losses == LOSSES else replace(trial)
                how = f"{LOSSES} workers were" if lost is trial else "Its worker was"
                mark_errored(lost, InfrastructureError(f"{how} lost while playing it."))
                lost.uncertain = True
                lost.spend("agent", Usage.unknown())
                if lost is trial:
                    return
                self._set_aside(lost)
                trial.usage = {}

    async def _attempt(self, trial: Trial) -> _Attempt:
        """One try, which ends played, lost with its worker, or unclaimed."""
        key, loop = secrets.token_hex(16), asyncio.get_running_loop()
        attempt = self._attempts[key] = _Attempt(trial)
        if not self._unsubmitted:
            loop.call_later(_GATHER_SECONDS, self._submit)
        self._unsubmitted.append(key)
        try:
            await attempt.ended.wait()
        except asyncio.CancelledError:
            if attempt.worker:
                attempt.worker.send("cancel", key)
                with suppress(TimeoutError):  # It may have a verdict by now, and it has a cost.
                    await asyncio.wait_for(attempt.ended.wait(), _CANCEL_SECONDS)
            raise
        finally:
            del self._attempts[key]
            # Dask learns how long trials take only from tasks that end before they are released.
            loop.call_later(_POLL_SECONDS, self._futures.pop, key, None)
        return attempt

    def _submit(self) -> None:
        """Make Dask tasks of the new attempts. Short trials share one, as each costs some CPU."""
        keys, self._unsubmitted = [key for key in self._unsubmitted if key in self._attempts], []
        if self._client.status != "running":
            return  # The run is about to be stopped.
        # A task that asks for a resource which nobody has waits where an adaptive cluster sees it.
        where = {"workers": list(self._ready)} if self._ready else {"resources": {self._name: 1}}
        for start in range(0, len(keys), self._batch_size):
            batch = keys[start : start + self._batch_size]
            key = f"trials-{batch[0]}"
            future = self._client.submit(play_trials, self._name, *batch, key=key, **where)
            self._futures |= dict.fromkeys(batch, future)

    def _error_if_the_worker_lacked_something(self, trial: Trial) -> None:
        if trial.ended == "crashed" and (name := left_behind(trial.error or "", self._setup)):
            problem = f"The agent needs {name}, which your machine has and a worker does not."
            mark_errored(trial, InfrastructureError(f"{problem}\n{trial.error}"))
            trial.uncertain |= bool(trial.changes)

    def _refuse_to_expose_keys(self) -> None:
        # The scheduler's own idea of its address, since ours may be the near end of a tunnel.
        address, options = self._client.scheduler_info()["address"], self._setup.options
        private = address.startswith(("tls://", "inproc://", "tcp://127.0.0.1:"))
        if not private and encode_redacted(options) != encode(options):
            raise Refused(
                "--cluster: a flag holds a key or a password, which would cross the network in the "
                "clear. Set it in the workers' environment, or use a tls:// address."
            )

    async def _register_plugins(self) -> None:
        try:
            await self._client.register_plugin(CleanUpPlugin(self._name, self._client.id))
        except Exception as error:
            needs = f"the scheduler needs everyrun {VERSION} installed"
            raise Refused(f"--cluster: {needs}: {describe(error)}") from None
        with suppress(Exception):  # A worker that cannot take it is named when it is served.
            await self._client.register_plugin(RunPlugin(self._name, pickle.dumps(self._setup)))

    async def _find_workers(self) -> None:
        members = await self._client.nthreads()
        for address in members.keys() - self._tasks.keys():
            self._tasks[address] = asyncio.create_task(self._serve(address))
        for address in self._tasks.keys() - members.keys() - {None}:
            self._tasks.pop(address).cancel()

    async def _watch(self) -> None:
        """Follow workers as they join and leave, and stop the run when it cannot go on."""
        last_had_one = time.monotonic()
        try:
            while time.monotonic() < last_had_one + _NO_WORKER_SECONDS:
                await asyncio.sleep(_POLL_SECONDS)
                if self._client.status != "running":
                    raise ConnectionError
                await self._find_workers()
                if self._ready:
                    last_had_one = time.monotonic()
                starting = any(key and not task.done() for key, task in self._tasks.items())
                may_recover = self._ever_ready and self._options.cluster
                if self._cannot_start and not (starting or may_recover):
                    raise Refused(self._cannot_start)
            raise StopRun(f"The cluster has had no worker for {_NO_WORKER_SECONDS} s.")
        except StopRun as stop:
            self._stop(stop)
        except Exception:
            self._stop(StopRun("The cluster's scheduler was lost."))

    async def _serve(self, address: str) -> None:
        """Answer this Dask worker's process, and have it replaced whenever it is lost."""
        name = f"The worker at {address}" if self._options.cluster else "A worker process"
        restart = False
        while True:
            worker, cause = RemoteWorker(self._client, self._name, address), "it left the cluster"
            limits = SharedLimits(self._models, worker.send)
            try:
                cause = await worker.listen(partial(self._handle, worker, limits), restart)
            finally:
                limits.release_all()
                self._ready.discard(address)
                if self._end_attempts(worker):
                    self.warnings.append(f"{name} was lost, with its trials in flight: {cause}.")
            if self._options.cluster:  # If it has left the cluster, we are cancelled here.
                await asyncio.sleep(2 * _POLL_SECONDS)
            if not worker.was_ready:
                self._cannot_start = f"{name} cannot start: {cause}."
                self.warnings.append(self._cannot_start)
                return
            restart = True

    def _handle(self, worker: RemoteWorker, limits: SharedLimits, message: Message) -> None:
        match message:
            case "ready", _:
                self._ever_ready = True
                self._ready.add(worker.address)
                self._end_attempts(worker)
            case "claim", key if (attempt := self._attempts.get(key)) and attempt.is_unclaimed:
                attempt.worker = worker
                worker.send("play", key, attempt.trial)
            case "claim", key:
                worker.send("refuse", key)
            case "usage", by_attempt:
                for key in by_attempt.keys() & self._attempts.keys():
                    self._attempts[key].trial.usage = by_attempt[key]
            case "notes", text:
                warnings, models = json.loads(text)
                self.warnings += warnings
                self.models_seen.append(models)
            case "played", key, text, raised if attempt := self._attempts.get(key):
                played = decode(Trial, text)
                for each in fields(Trial):
                    setattr(attempt.trial, each.name, getattr(played, each.name))
                self._batch_size = _BATCH if (played.seconds or 0) < _SHORT_SECONDS else 1
                attempt.played, attempt.raised = True, raised
                attempt.ended.set()
            case _:
                limits.handle(message)

    def _end_attempts(self, worker: RemoteWorker) -> bool:
        """End a worker's attempts, and say if it had any.

        Unclaimed ones end too, so that they are submitted again for the workers that are ready now.
        """
        open_ones = [each for each in self._attempts.values() if not each.ended.is_set()]
        for attempt in open_ones:
            if attempt.worker in (worker, None):
                attempt.ended.set()
        return any(attempt.worker is worker for attempt in open_ones)


def _run_setup(
    options: RunOptions, directory: Path, cases: Sequence[Case], cast: Participants
) -> RunSetup:
    suites = list({case.suite.name: case.suite for case in cases}.values())
    for suite in suites:
        if suite.environment.backend.capacity == 1:
            raise Refused(f"{suite.name} takes one trial at a time, so it cannot use workers.")
    code = cast.agent.code
    return RunSetup(
        replace(options, suites=tuple(suite.source for suite in suites)),
        str(directory),
        [*(suite.fingerprint for suite in suites), *([code] if code else [])],
        {role: model["base_url"] for role, model in cast.describe().items()},
        {case.name: case.solution_writes for case in cases},
        pack_files(suites, code, directory) if options.cluster else None,
        {suite.name: suite.environment.backend.copied for suite in suites},
    )
