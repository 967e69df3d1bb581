"""A worker's child process: loads a run's suites, and plays trials until its channel closes."""

import asyncio
import gc
import os
import pickle
from collections.abc import Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from everyrun.credentials import redact
from everyrun.engine.participants import Participants
from everyrun.engine.play import mark_errored, play
from everyrun.engine.prepare import TaskFixture, prepare_all, select
from everyrun.engine.run_inputs import changed_members
from everyrun.engine.startup import load_suites, started
from everyrun.engine.workers.file_bundle import RunSetup, unpack_files
from everyrun.environ import giving, keep_overrides
from everyrun.models import Budget, CapReached, Limiter, Models, Ticket
from everyrun.processes import Channel, PickleChannel, parent_socket
from everyrun.records import (
    AgentConfig,
    InputError,
    Outage,
    Refused,
    StopRun,
    Trial,
    TrialSpec,
    Usage,
    describe,
)
from everyrun.sandbox import scratch_folder, trials_that_fit
from everyrun.store import encode_redacted
from everyrun.suites import Suite

Attempt = tuple[str, int]
"""A Dask task's key, and how many attempts came before this one."""


class WorkerModels(Models):
    """Models whose limiters and budget are the `SharedLimits` on the scheduler."""

    def __init__(self, channel: Channel) -> None:
        super().__init__()
        self.channel, self.budget = channel, _WorkerBudget(self)
        self.playing: dict[Attempt, tuple[Trial, dict[str, Usage]]] = {}
        """The trials in flight, each with its usage as last reported."""
        self._reports: list[tuple[Any, ...]] = []
        self._in_order = asyncio.Lock()

    def limiter(self, provider: str) -> Limiter:
        return self._limiters.setdefault(provider, _WorkerLimiter(self, provider))

    def report(self, *report: Any) -> None:
        if not self._reports:
            self._sending = asyncio.create_task(self._send())
        self._reports.append(report)

    async def reported(self) -> None:
        """Wait until the scheduler has every report so far."""
        await asyncio.shield(self._send())

    async def _send(self) -> None:
        async with self._in_order:
            reports, self._reports = self._reports, []
            for attempt, (trial, known) in self.playing.items() if reports else ():
                if trial.usage != known:
                    known |= trial.usage
                    reports.append(("spent", attempt, known))
            with suppress(ConnectionError):
                if reports:
                    await self.channel.call("limits", "report", reports)


class _WorkerBudget(Budget):
    """Reports each charge to the run's one budget, on the scheduler."""

    def __init__(self, models: WorkerModels) -> None:
        super().__init__(None)
        self._models = models

    def charge(self, *arguments: Any) -> None:
        self._models.report("budget", "charge", *arguments)


class _WorkerLimiter(Limiter):
    """Asks the run's one limiter for a provider, on the scheduler, and reports back to it."""

    def __init__(self, models: WorkerModels, provider: str) -> None:
        super().__init__()
        self._models, self._provider = models, provider
        self._asking = asyncio.Semaphore(16)  # Each takes one of the Dask worker's connections.

    async def acquire(self, tokens: float) -> Ticket:
        async with self._asking:
            await self._models.reported()  # A 429 or a charge may change the answer.
            call = self._models.channel.call("limits", "acquire", self._provider, tokens)
            asked = asyncio.create_task(call)
            try:
                answer: tuple[Ticket, int] | StopRun = await asyncio.shield(asked)
            except asyncio.CancelledError:
                asked.add_done_callback(self._give_back)
                raise
        if isinstance(answer, StopRun):
            raise answer
        ticket, self.fruitless_rounds = answer
        return ticket

    def _give_back(self, asked: asyncio.Task[Any]) -> None:
        if not asked.cancelled() and not asked.exception() and isinstance(asked.result(), tuple):
            self.release()

    def release(self) -> None:
        self._models.report("release", self._provider)

    def succeeded(self) -> None:
        self._models.report("limiter", self._provider, "succeeded")

    def throttled(self, ticket: Ticket, wait: float, named: bool = True) -> None:
        self._models.report("limiter", self._provider, "throttled", ticket, wait, named)

    def observe(self, ticket: Ticket, headers: Mapping[str, str]) -> None:
        limits = {k.lower(): value for k, value in headers.items() if "ratelimit" in k.lower()}
        self._models.report("limiter", self._provider, "observe", ticket, limits)


class TrialPlayer:
    """Plays a run's trials on a worker. It masks its results: the run may not know its keys."""

    def __init__(self, channel: Channel, models: WorkerModels, stack: AsyncExitStack) -> None:
        self._channel, self._models, self._stack = channel, models, stack
        self._prepared: dict[tuple[str, str], TaskFixture] = {}

    async def load(self, setup: bytes) -> int | str:
        """How many trials it can play at once, or why it cannot play any."""
        try:
            await self._load(pickle.loads(setup))
        except Exception as error:
            return redact(describe(error))
        self._stopped = asyncio.create_task(self._channel.call("limits", "until_stopped"))
        return trials_that_fit()

    async def play(self, attempt: Attempt, pickled: bytes) -> tuple[Exception | None, str, str]:
        """What it raised, the trial and the worker's notes, also if the run stops under it."""
        spec: TrialSpec = pickle.loads(pickled)
        trial = spec.new_trial()
        self._models.playing[attempt] = trial, {}
        playing = asyncio.create_task(self._play(spec, trial))
        try:
            await asyncio.wait([playing, self._stopped], return_when=asyncio.FIRST_COMPLETED)
        finally:
            playing.cancel()
            await asyncio.wait([playing])
        raised: Exception | None = None
        match StopRun("The run was stopped.") if playing.cancelled() else playing.exception():
            case Outage() as error:
                raised = Outage(redact(str(error)), retry_after=error.retry_after)
            case StopRun() as error:
                kind = next(k for k in (Refused, CapReached, StopRun) if isinstance(error, k))
                raised = kind(redact(str(error)))
            case BaseException() as error:
                mark_errored(trial, error)
        if self._participants.external and self._options.max_cost is not None and not raised:
            no_text: Any = {"usage": trial.usage, "outcome": trial.outcome, "ended": trial.ended}
            self._models.report("budget", "note_trial", replace(spec.new_trial(), **no_text))
        await self._models.reported()
        del self._models.playing[attempt]
        own = [warning for suite in self._suites for warning in suite.environment.warnings]
        notes = [*self._models.warnings, *own], self._participants.describe()
        return raised, encode_redacted(trial), encode_redacted(notes)

    async def _load(self, setup: RunSetup) -> None:
        config = AgentConfig.of(setup.options)  # As specs have it, before its paths are moved.
        if setup.archive is not None:
            setup = unpack_files(setup, self._stack.enter_context(scratch_folder()).resolve())
        os.chdir(setup.directory)
        options = self._options = setup.options
        self._stack.enter_context(giving(options.env))
        self._solution_writes = setup.solution_writes
        self._suites = load_suites(
            options.suites, options.python, options.isolate, options.tasks_from
        )
        here = Participants.of(options, Path.cwd(), self._models, self._suites)
        self._participants = replace(here, agents={config: here.agents[AgentConfig.of(options)]})
        _verify_same(setup, self._suites, self._participants)
        self._fixtures = {fixture.key: fixture for fixture in select(self._suites, ())}
        self._preparing = {key: asyncio.Lock() for key in self._fixtures}
        await self._stack.enter_async_context(started(self._suites, options))
        for suite in self._suites:
            if suite.environment.backend.copied != setup.copied.get(suite.name):
                suite.environment.warnings.append(
                    f"The database that {suite.name} copies had changed when a worker copied it, "
                    "so some trials began from other data."
                )
        await self._participants.verify()

    async def _play(self, spec: TrialSpec, trial: Trial) -> None:
        """A task is prepared when its first trial comes, so a worker is soon of use."""
        key = spec.suite, spec.task
        async with self._preparing[key]:
            if key not in self._prepared:
                (fixture,) = await prepare_all(
                    [self._fixtures[key]], self._participants, self._options
                )
                if self._solution_writes[fixture.name] not in (None, fixture.solution_writes):
                    raise InputError(
                        "On a worker, its solution writes to other tables than it did for the run. "
                        "Check that the tools there use the trial's database."
                    )
                self._prepared[key] = fixture
        await play(spec, self._prepared[key], self._participants, self._options, trial)


def _verify_same(setup: RunSetup, suites: Sequence[Suite], participants: Participants) -> None:
    """Trials of another suite, agent or model must never be counted with the run's."""
    ours = filter(None, [*(suite.fingerprint for suite in suites), participants.agent_code])
    for theirs, own in zip(setup.fingerprints, ours, strict=True):
        hashes = set(own.files.values())
        if changed := [name for name, content in theirs.files.items() if content not in hashes]:
            raise InputError(f"in {theirs.name}, {changed[0]} is not as the run read it.")
    if changed := changed_members(setup.members, suites):
        raise InputError(f'its `for_each` does not give "{changed[0]}" as the run read it.')
    for role, model in participants.describe().items():
        if model["base_url"] != setup.base_urls[role]:
            raise InputError(
                f"it would call {model['model']} at {model['base_url']}, and the run would at "
                f"{setup.base_urls[role]}. Give both the same environment."
            )


async def main() -> None:
    channel = PickleChannel()
    async with WorkerModels(channel) as models, AsyncExitStack() as stack:
        player = TrialPlayer(channel, models, stack)
        ping = partial(asyncio.sleep, 0)
        channel.methods = {"load": player.load, "play": player.play, "ping": ping}
        await channel.open(parent_socket())
        await channel.wait_closed()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # As the command line does, for the sake of trials in flight.
    keep_overrides()
    asyncio.run(main())
