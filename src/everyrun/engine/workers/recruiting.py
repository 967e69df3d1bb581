"""Finds a run its workers: as many processes as were asked for, as many as help, or a cluster's."""

import asyncio
import os
import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from everyrun.engine.cast import Cast
from everyrun.engine.play import Case
from everyrun.engine.progress import Progress
from everyrun.engine.workers.crew import Crew
from everyrun.engine.workers.link import worker_process
from everyrun.engine.workers.luggage import pack_files
from everyrun.engine.workers.messages import Brief
from everyrun.records import VERSION, Refused, RunOptions
from everyrun.sandbox import Environment, NoBackend, SqliteBackend
from everyrun.suites import Suite

MOST_UNASKED = 8
_BUSY = 0.8
_LOOK_SECONDS = 1.0
_WORTH_SECONDS = 5.0


@asynccontextmanager
async def recruited(
    crew: Crew,
    options: RunOptions,
    directory: Path,
    cases: Sequence[Case],
    cast: Cast,
    progress: Progress,
) -> AsyncIterator[None]:
    """`options` are as the user gave them, and not as they are stored with keys masked."""
    suites = list({case.suite.name: case.suite for case in cases}.values())
    if options.cluster or (options.processes or 1) > 1:
        _verify_can_be_shared(suites)
    code = cast.agent.code
    brief = Brief(
        VERSION,
        replace(options, suites=tuple(suite.source for suite in suites)),
        str(directory),
        [*(suite.fingerprint for suite in suites), *([code] if code else [])],
        {role: model["base_url"] for role, model in cast.describe().items()},
        {case.name: case.solution_writes for case in cases},
    )
    growing = None
    try:
        if options.cluster:
            from everyrun.engine.workers.cluster import cluster_workers

            brief = replace(brief, archive=pack_files(suites, code, directory))
            async with cluster_workers(options.cluster, crew, brief):
                yield
            return
        if options.processes is None and _is_self_contained(suites, cast):
            growing = asyncio.create_task(_grow(crew, brief, progress))
        for number in range(1, options.processes or 1):
            _enlist(crew, number, brief)
        if unfit := await crew.muster():
            raise Refused(unfit)
        yield
    finally:
        if growing:
            growing.cancel()
        await crew.dismiss()


def _enlist(crew: Crew, number: int, brief: Brief) -> None:
    crew.enlist(f"Worker process {number}", worker_process(), brief)


def _verify_can_be_shared(suites: Sequence[Suite]) -> None:
    for suite in suites:
        if suite.environment.backend.capacity == 1:
            raise Refused(f"{suite.name} takes one trial at a time, so it cannot use workers.")


def _is_self_contained(suites: Sequence[Suite], cast: Cast) -> bool:
    """A user's own agent, server or system might mind being started twice."""
    return (
        os.name == "posix"
        and not cast.agent.external
        and all(
            isinstance(each.backend, SqliteBackend | NoBackend)
            and not (each.servers or each.services)
            and type(each) is Environment  # A ThinkingBox dataset's has servers of its own.
            for each in (suite.environment for suite in suites)
        )
    )


async def _grow(crew: Crew, brief: Brief, progress: Progress) -> None:
    """Add a process whenever this one, with its even share of the trials, fills a core."""
    for number in range(1, min(_cores(), MOST_UNASKED, brief.options.jobs)):
        while await _share_of_a_core() < _BUSY or (progress.seconds_left or 0) < _WORTH_SECONDS:
            pass
        _enlist(crew, number, brief)
        if await crew.muster():  # The run has a warning about it, and goes on as it was.
            return


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


async def _share_of_a_core() -> float:
    used, started = time.process_time(), time.monotonic()
    await asyncio.sleep(_LOOK_SECONDS)
    return (time.process_time() - used) / (time.monotonic() - started)
