"""A worker's main program: loads what its brief names, and plays trials until the line closes."""

import asyncio
import gc
import os
import socket
import sys
from collections.abc import Sequence
from contextlib import AsyncExitStack, suppress
from dataclasses import replace
from pathlib import Path

from everyrun.engine.cast import Cast
from everyrun.engine.play import Case, mark_errored, play
from everyrun.engine.prepare import prepare_all, select
from everyrun.engine.runs import load_suites, started
from everyrun.engine.workers import messages
from everyrun.engine.workers.link import Lost, SocketLink
from everyrun.engine.workers.luggage import unpack_files
from everyrun.engine.workers.messages import Brief, Message, Notes, Played, pack, unpack
from everyrun.engine.workers.metering import MeteredModels
from everyrun.records import (
    VERSION,
    InputError,
    Outage,
    Refused,
    StopRun,
    Trial,
    describe,
)
from everyrun.sandbox import scratch_folder, trials_that_fit
from everyrun.suites import Suite


class Worker:
    def __init__(self, link: SocketLink) -> None:
        self._link = link
        self._models = MeteredModels(self._send)
        self._prepared: dict[tuple[str, str], Case] = {}
        self._trials: dict[int, Trial] = {}
        self._tasks: dict[int, asyncio.Task[None]] = {}
        self._notes: Notes | None = None

    async def work(self) -> None:
        async with self._models, AsyncExitStack() as stack:
            stack.callback(asyncio.create_task(self._pulse()).cancel)
            frame = await self._link.receive()
            try:
                await self._get_ready(unpack(frame), stack)
            except Exception as error:
                self._send(messages.Unfit(describe(error)))
                return
            stack.push_async_callback(self._abandon_trials)
            self._send(messages.Ready(trials_that_fit()))
            while True:
                self._obey(unpack(await self._link.receive()))

    async def _get_ready(self, brief: Message, stack: AsyncExitStack) -> None:
        assert isinstance(brief, Brief)
        if brief.version != VERSION:
            raise InputError(f"it has everyrun {VERSION}, and the run has {brief.version}.")
        if brief.archive is not None:
            brief = unpack_files(brief, stack.enter_context(scratch_folder()).resolve())
        os.chdir(brief.directory)
        self._options, self._solution_writes = brief.options, brief.solution_writes
        self._suites = load_suites(brief.options.suites, brief.options.python)
        self._cast = Cast.of(brief.options, Path.cwd(), self._models, None)
        _verify_same(brief, self._suites, self._cast)
        self._cases = {(case.suite.name, case.task.id): case for case in select(self._suites, ())}
        self._preparing = {key: asyncio.Lock() for key in self._cases}
        await stack.enter_async_context(started(self._suites))
        await self._cast.verify()

    def _obey(self, message: Message) -> None:
        match message:
            case messages.Play(job, key):
                self._trials[job] = Trial(**key._asdict())
                self._tasks[job] = asyncio.create_task(self._play(self._trials[job]))
                self._tasks[job].add_done_callback(lambda _: self._report(job))
            case messages.Cancel(job) if job in self._tasks:
                self._tasks[job].cancel()
            case messages.Admit():
                self._models.admit(message)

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
        await play(trial, self._prepared[key], self._cast, self._options)

    def _report(self, job: int) -> None:
        task, trial = self._tasks.pop(job), self._trials.pop(job)
        trial.steps = [replace(step, raw=None) if step.raw else step for step in trial.steps]
        played = Played(job, trial)
        match None if task.cancelled() else task.exception():
            case Outage() as error:
                played = Played(job, trial, "Outage", str(error), error.retry_after)
            case Refused() as error:
                played = Played(job, trial, "Refused", str(error))
            case StopRun() as error:
                played = Played(job, trial, "StopRun", str(error))
            case BaseException() as error:
                mark_errored(trial, error)
        self._send_notes()
        self._send(played)

    def _send_notes(self) -> None:
        own = [warning for suite in self._suites for warning in suite.environment.warnings]
        notes = Notes([*self._models.warnings, *own], self._cast.describe())
        if notes != self._notes:
            self._notes = notes
            self._send(notes)

    async def _pulse(self) -> None:
        while True:
            self._send(messages.Pulse({job: trial.usage for job, trial in self._trials.items()}))
            await asyncio.sleep(messages.PULSE_SECONDS)

    async def _abandon_trials(self) -> None:
        for task in self._tasks.values():
            task.cancel()
        await asyncio.gather(*self._tasks.values(), return_exceptions=True)

    def _send(self, message: Message) -> None:
        """Masked here, since the run may not know this machine's keys."""
        self._link.send(pack(message, masked=True))


def _verify_same(brief: Brief, suites: Sequence[Suite], cast: Cast) -> None:
    """Trials of another suite, agent or model must never be counted with the run's."""
    ours = [suite.fingerprint for suite in suites] + [cast.agent.code] * bool(cast.agent.code)
    for theirs, own in zip(brief.fingerprints, ours, strict=True):
        hashes = set(own.files.values()) if own else set()
        if changed := [name for name, content in theirs.files.items() if content not in hashes]:
            raise InputError(f"in {theirs.name}, {changed[0]} is not as the run read it.")
    for role, model in cast.describe().items():
        if model["base_url"] != brief.base_urls[role]:
            raise InputError(
                f"it would call {model['model']} at {model['base_url']}, and the run would at "
                f"{brief.base_urls[role]}. Give both the same environment."
            )


async def main(descriptor: int) -> None:
    end = socket.socket(fileno=descriptor)
    end.set_inheritable(False)
    link = await SocketLink.of(end)
    with suppress(Lost):
        await Worker(link).work()
    await link.close()


if __name__ == "__main__":
    gc.set_threshold(20_000)  # As the command line does, for the sake of trials in flight.
    asyncio.run(main(int(sys.argv[1])))
