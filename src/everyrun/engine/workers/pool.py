"""The run's side: submits each trial to Dask as a task, whose result is the played trial."""

import asyncio
import json
import pickle
import re
import secrets
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from everyrun.engine.participants import Participants
from everyrun.engine.play import mark_errored
from everyrun.engine.prepare import TaskFixture, suites_of
from everyrun.engine.workers.file_bundle import RunSetup, pack_files
from everyrun.engine.workers.limits import SharedLimits, call_limits
from everyrun.engine.workers.plugin import (
    CLEAN_UP_SECONDS,
    RunPlugin,
    TaskResult,
    play_trial,
    until_started,
)
from everyrun.models import CapReached, Models
from everyrun.records import (
    VERSION,
    InfrastructureError,
    Refused,
    RunOptions,
    StopRun,
    Trial,
    TrialSpec,
    Usage,
    describe,
)
from everyrun.store import decode, encode, encode_redacted

_CANCEL_SECONDS = 10
_NO_SCHEDULER = "The cluster's scheduler was lost."
_SOMETHING_MISSING = re.compile("no module named|no such file|not found|cannot find", re.IGNORECASE)
"""In a crash on a cluster, which may be the worker's fault. The trial fails but decides no gate."""


class WorkerPool:
    """Plays trials as `engine.play` does, on the workers that `options` ask for."""

    def __init__(
        self,
        client: Any,
        options: RunOptions,
        models: Models,
        set_aside: Callable[[Trial], None],
        stop: Callable[[StopRun], None],
    ) -> None:
        """`set_aside` stores an attempt that was lost with its worker. `stop` ends the run."""
        self.warnings: list[str] = []
        self.models_seen: list[dict[str, dict[str, Any]]] = []
        """As `Participants.describe` gave them on the workers."""
        self._client, self._options, self._models = client, options, models
        self._set_aside, self._stop = set_aside, stop
        self._name = f"everyrun-{secrets.token_hex(16)}"
        self._notes: set[str] = set()

    @asynccontextmanager
    async def started(
        self, directory: Path, fixtures: Sequence[TaskFixture], participants: Participants
    ) -> AsyncIterator[None]:
        """Entered once each worker that is there now is ready or left out. Raises Refused.

        The budget moves to the scheduler as it stands, so the run must call no model after this.
        """
        setup = _run_setup(self._options, directory, fixtures, participants)
        self._refuse_to_expose_keys(setup.options)
        try:
            limits = SharedLimits(self._name, self._client.id, self._models.budget)
            await self._client.register_plugin(limits)
        except Exception as error:
            needs = f"the scheduler needs everyrun {VERSION} installed"
            raise Refused(f"--cluster: {needs}: {describe(error)}") from None
        watching = asyncio.create_task(self._watch())
        try:
            await self._start_workers(setup)
            yield
        finally:
            watching.cancel()
            with suppress(Exception):  # SharedLimits cleans up too, but nobody waits for that.
                async with asyncio.timeout(CLEAN_UP_SECONDS + _CANCEL_SECONDS):
                    self.warnings += await self._limits("warnings")
                    await self._client.unregister_worker_plugin(self._name)

    async def play(self, spec: TrialSpec, trial: Trial) -> None:
        """Fill in the trial, and raise what it raised. Cancelling one cancels all of the run's."""
        if self._client.status != "running":
            raise StopRun(_NO_SCHEDULER)
        key = f"trial-{secrets.token_hex(16)}"
        future = self._client.submit(
            play_trial, self._name, key, pickle.dumps(spec), key=key, resources={self._name: 1}
        )
        result = TaskResult(lost=[{}])  # Unless we hear more, it began and nothing is known of it.
        try:
            try:
                result = await future
            except Exception as error:  # As when Dask itself gives the task up.
                failure = InfrastructureError(f"Dask could not play it: {describe(error)}")
                result = TaskResult(await self._limits("attempts", key), failure)
        except asyncio.CancelledError:
            # Dask cannot interrupt a task, and the trial may have a verdict or a cost by now.
            with suppress(Exception):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    result = TaskResult(await self._limits("stop", key))
                    result = await future if result.lost else result
            raise
        finally:
            future.release()  # Or Dask would play it again if its worker died now.
            self._fill_in(trial, result)
        if isinstance(result.raised, CapReached):
            await self._limits("idle")  # A call that is cancelled is paid for all the same.
        if result.raised and (result.trial or isinstance(result.raised, StopRun)):
            raise result.raised

    def _fill_in(self, trial: Trial, result: TaskResult) -> None:
        """Nobody can tell what a lost attempt had done, or whether it killed the worker. So it is
        stored as errored and uncertain, and no gate rests on the attempt that takes its place.
        """
        given_up = not result.trial and isinstance(result.raised, InfrastructureError)
        for number, usage in enumerate(result.lost, 1):
            lost = trial if given_up and number == len(result.lost) else replace(trial)
            mark_errored(lost, InfrastructureError("Its worker was lost while playing it."))
            lost.usage, lost.uncertain = usage, True
            lost.spend("agent", Usage.unknown())
            if lost is not trial:
                self._set_aside(lost)
        if given_up and result.raised:
            mark_errored(trial, result.raised)
        if result.trial:
            played = decode(Trial, result.trial)
            for each in fields(Trial):
                setattr(trial, each.name, getattr(played, each.name))
            if trial.ended == "crashed" and self._options.cluster:
                trial.uncertain |= bool(_SOMETHING_MISSING.search(trial.error or ""))
        if result.notes and result.notes not in self._notes:
            self._notes.add(result.notes)
            warnings, models = json.loads(result.notes)
            self.warnings += warnings
            self.models_seen.append(models)

    async def _limits(self, method: str, *arguments: Any) -> Any:
        if self._client.status == "running":
            with suppress(OSError):
                return await call_limits(self._client, self._name, method, *arguments)
        raise StopRun(_NO_SCHEDULER)

    async def _start_workers(self, setup: RunSetup) -> None:
        try:
            await self._client.register_plugin(RunPlugin(self._name, pickle.dumps(setup)))
        except Exception:  # A worker that cannot take it is named below, once the others have it.
            await asyncio.sleep(1)
        try:
            answers = await self._client.run(until_started, self._name, on_error="return")
        except OSError:
            raise StopRun(_NO_SCHEDULER) from None
        for worker, answer in answers.items():
            if isinstance(answer, Exception):
                cause = f"it needs everyrun {VERSION} installed"
                cause = "it left the cluster" if isinstance(answer, OSError) else cause
                answers[worker] = await self._limits("leave_out", worker, cause)
        left_out = [answer for answer in answers.values() if answer]
        if left_out and (len(left_out) == len(answers) or not self._options.cluster):
            raise Refused(left_out[0])

    async def _watch(self) -> None:
        try:
            self._stop(await self._limits("until_no_worker"))
        except StopRun as stop:
            self._stop(stop)

    def _refuse_to_expose_keys(self, options: RunOptions) -> None:
        # The scheduler's own idea of its address, since ours may be the near end of a tunnel.
        address = self._client.scheduler_info()["address"]
        private = address.startswith(("tls://", "inproc://", "tcp://127.0.0.1:"))
        if not private and encode_redacted(options) != encode(options):
            raise Refused(
                "--cluster: a flag holds a key or a password, which would cross the network in the "
                "clear. Set it in the workers' environment, or use a tls:// address."
            )


def _run_setup(
    options: RunOptions,
    directory: Path,
    fixtures: Sequence[TaskFixture],
    participants: Participants,
) -> RunSetup:
    suites = suites_of(fixtures)
    for suite in suites:
        if suite.environment.backend.capacity == 1:
            raise Refused(f"{suite.name} takes one trial at a time, so it cannot use workers.")
    code = participants.agent_code
    return RunSetup(
        replace(options, suites=tuple(suite.source for suite in suites)),
        str(directory),
        [*(suite.fingerprint for suite in suites), *([code] if code else [])],
        {role: model["base_url"] for role, model in participants.describe().items()},
        {fixture.name: fixture.solution_writes for fixture in fixtures},
        pack_files(suites, code, directory) if options.cluster else None,
        {suite.name: suite.environment.backend.copied for suite in suites},
        {each.key: each.suite.digest(each.task) for each in fixtures if each.task.family},
    )
