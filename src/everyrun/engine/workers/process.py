"""A worker's child process: loads a run's suites, and plays trials until its channel closes."""

import asyncio
import gc
import os
import pickle
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from everyrun.engine.isolation import started
from everyrun.engine.participants import Participants
from everyrun.engine.play import Case, mark_errored, play
from everyrun.engine.prepare import prepare_all, select
from everyrun.engine.runs import load_suites
from everyrun.engine.workers.channel import Channel, Message, RunSetup
from everyrun.engine.workers.file_bundle import unpack_files
from everyrun.engine.workers.limits import WorkerModels
from everyrun.models import CapReached
from everyrun.records import (
    InputError,
    Outage,
    Refused,
    StopRun,
    Trial,
    Usage,
    describe,
    keep_overrides,
    redact,
)
from everyrun.sandbox import scratch_folder, trials_that_fit
from everyrun.store import encode_redacted
from everyrun.suites import Suite

_HEARTBEAT_SECONDS = 1


class TrialPlayer:
    """All the text that it sends is masked here, since the run may not know this machine's keys."""

    def __init__(self, channel: Channel) -> None:
        self._channel = channel
        self._models = WorkerModels(self._send_for_models)
        self._prepared: dict[tuple[str, str], Case] = {}
        self._trials: dict[str, Trial] = {}
        self._tasks: dict[str, asyncio.Task[None]] = {}
        self._usage_sent: dict[str, dict[str, Usage]] = {}
        self._room = asyncio.Semaphore(trials_that_fit())
        self._usage_is_due = False
        self._notes_sent: object = None

    async def serve(self) -> None:
        async with self._models, AsyncExitStack() as stack:
            stack.callback(asyncio.create_task(self._heartbeat()).cancel)
            try:
                ((_, setup),) = await self._channel.receive()
                await self._load(pickle.loads(setup), stack)
            except Exception as error:
                self._channel.send("ended", redact(describe(error)))
                return
            stack.push_async_callback(self._cancel_trials)
            self._channel.send("ready", trials_that_fit())
            while messages := await self._channel.receive():
                for message in messages:
                    self._handle(message)

    async def _load(self, setup: RunSetup, stack: AsyncExitStack) -> None:
        if setup.archive is not None:
            setup = unpack_files(setup, stack.enter_context(scratch_folder()).resolve())
        os.chdir(setup.directory)
        options = self._options = setup.options
        self._solution_writes = setup.solution_writes
        self._suites = load_suites(options.suites, options.python, options.isolate)
        self._cast = Participants.of(options, Path.cwd(), self._models, None, self._suites)
        _verify_same(setup, self._suites, self._cast)
        self._cases = {(case.suite.name, case.task.id): case for case in select(self._suites, ())}
        self._preparing = {key: asyncio.Lock() for key in self._cases}
        await stack.enter_async_context(started(self._suites, options))
        for suite in self._suites:
            if suite.environment.backend.copied != setup.copied.get(suite.name):
                suite.environment.warnings.append(
                    f"The database that {suite.name} copies had changed when a worker copied it, "
                    "so some trials began from other data."
                )
        await self._cast.verify()

    def _handle(self, message: Message) -> None:
        match message:
            case "play", attempt, trial:
                self._trials[attempt] = trial
                self._tasks[attempt] = asyncio.create_task(self._play(trial))
                self._tasks[attempt].add_done_callback(lambda _: self._send_result(attempt))
            case "cancel", attempt if attempt in self._tasks:
                self._tasks[attempt].cancel()
            case "answer", call, answer:
                self._models.answer(call, answer)

    async def _play(self, trial: Trial) -> None:
        """A task is prepared when its first trial comes, so a worker is soon of use."""
        key = trial.suite, trial.task
        async with self._preparing[key]:
            if key not in self._prepared:
                (case,) = await prepare_all([self._cases[key]], self._cast, self._options)
                if case.solution_writes != self._solution_writes[case.name]:
                    raise InputError(
                        "On a worker, its solution writes to other tables than it did for the run. "
                        "Check that the tools there use the trial's database."
                    )
                self._prepared[key] = case
        async with self._room:
            await play(trial, self._prepared[key], self._cast, self._options)

    def _send_result(self, attempt: str) -> None:
        """The one answer to each "play", also after a "cancel": the trial, and what it raised."""
        task, trial = self._tasks.pop(attempt), self._trials.pop(attempt)
        self._usage_sent.pop(attempt, None)
        trial.steps = [replace(step, raw=None) if step.raw else step for step in trial.steps]
        raised: Exception | None = None
        match None if task.cancelled() else task.exception():
            case Outage() as error:
                raised = Outage(redact(str(error)), retry_after=error.retry_after)
            case StopRun() as error:
                kind = next(k for k in (Refused, CapReached, StopRun) if isinstance(error, k))
                raised = kind(redact(str(error)))
            case BaseException() as error:
                mark_errored(trial, error)
        own = [warning for suite in self._suites for warning in suite.environment.warnings]
        notes = [*self._models.warnings, *own], self._cast.describe()
        if notes != self._notes_sent:
            self._notes_sent = notes
            self._channel.send("notes", encode_redacted(notes))
        self._channel.send("played", attempt, encode_redacted(trial), raised)

    def _send_for_models(self, *message: Any) -> None:
        self._channel.send(*message)
        if message[0] == "charge" and not self._usage_is_due:
            self._usage_is_due = True
            asyncio.get_running_loop().call_soon(self._send_usage)

    def _send_usage(self) -> None:
        """What trials in flight have spent, which would otherwise be lost with this process."""
        changed = {
            attempt: dict(trial.usage)
            for attempt, trial in self._trials.items()
            if trial.usage != self._usage_sent.get(attempt, {})
        }
        self._usage_sent |= changed
        self._usage_is_due = False
        self._channel.send("usage", changed)

    async def _heartbeat(self) -> None:
        while True:
            self._send_usage()
            await asyncio.sleep(_HEARTBEAT_SECONDS)

    async def _cancel_trials(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)


def _verify_same(setup: RunSetup, suites: Sequence[Suite], cast: Participants) -> None:
    """Trials of another suite, agent or model must never be counted with the run's."""
    ours = [suite.fingerprint for suite in suites] + [cast.agent.code] * bool(cast.agent.code)
    for theirs, own in zip(setup.fingerprints, ours, strict=True):
        hashes = set(own.files.values()) if own else set()
        if changed := [name for name, content in theirs.files.items() if content not in hashes]:
            raise InputError(f"in {theirs.name}, {changed[0]} is not as the run read it.")
    for role, model in cast.describe().items():
        if model["base_url"] != setup.base_urls[role]:
            raise InputError(
                f"it would call {model['model']} at {model['base_url']}, and the run would at "
                f"{setup.base_urls[role]}. Give both the same environment."
            )


async def main(descriptor: int) -> None:
    end = socket.socket(fileno=descriptor)
    end.set_inheritable(False)
    channel = await Channel.open(end)
    await TrialPlayer(channel).serve()
    await channel.close()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # As the command line does, for the sake of trials in flight.
    keep_overrides()
    asyncio.run(main(int(sys.argv[1])))
