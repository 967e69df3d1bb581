"""Starts a run, or resumes one: checks all its input, and then hands it to the `Runner`."""

import shlex
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from everyrun.credentials import MASK, redact
from everyrun.engine.options import FLAGS_WITH_KEYS, remember_options, verify_options, verify_size
from everyrun.engine.participants import Participants, with_default_judge
from everyrun.engine.prepare import TaskFixture, planned_fixtures, prepare_all, select
from everyrun.engine.regrader import check_digests
from everyrun.engine.run_inputs import (
    copied_hashes,
    inputs_of,
    refuse_measurement,
    verify_same_copies,
    verify_unchanged,
)
from everyrun.engine.runner import PreparedRun, Progress, Runner
from everyrun.engine.startup import load_suites, started
from everyrun.files import git_commit
from everyrun.models import Models
from everyrun.records import (
    AgentConfig,
    AgentFunction,
    InputError,
    Planned,
    Refused,
    Run,
    RunOptions,
    trial_specs,
)
from everyrun.store import Store, restored
from everyrun.suites import Suite

_FOR_ONE_COMMAND: dict[str, Any] = {
    "processes": 1,
    "cluster": None,
    "stop_early": False,
    "max_cost": None,
    "max_seconds": None,
}
"""The options that a resume does not take over from the run."""


async def start_run(
    suites: Sequence[Suite],
    options: RunOptions,
    store: Store,
    progress: Progress,
    function: AgentFunction | None = None,
    run: Run | None = None,
) -> Run:
    """Check all the input, then play. `run` can bring an origin, and `function` the agent."""
    async with prepared_run(suites, options, function, run) as prepared:
        run = prepared.run
        await prepared.participants.verify()
        store.add_run(run)
        try:
            with store.claim(run):
                await Runner(prepared, store, progress).play()
        except Refused:
            store.remove_empty_run(run)
            raise
    return run


@asynccontextmanager
async def prepared_run(
    suites: Sequence[Suite],
    options: RunOptions,
    function: AgentFunction | None = None,
    run: Run | None = None,
) -> AsyncIterator[PreparedRun]:
    """A new run that is ready to play. No provider has been asked, and nothing has been stored."""
    remember_options(options)
    verify_options(options)
    fixtures = select(suites, options.tasks)
    verify_size(len(fixtures) * options.trials * (1 + len(set(options.faults)) + options.inject))
    options, warnings = with_default_judge(options, [fixture.task for fixture in fixtures])
    folder = Path.cwd()  # Before the agent is loaded, which may change it.
    async with Models(max_cost=options.max_cost) as models:
        participants = Participants.of(options, folder, models, suites, function)
        async with started(suites, options):
            fixtures = await prepare_all(fixtures, participants, options)
            run = replace(
                run or Run(),
                options=replace(options, suites=tuple(suite.source for suite in suites)),
                plan=_plan(fixtures, options),
                suites=[suite.fingerprint for suite in suites],
                copied=copied_hashes(suites),
                agent_code=participants.agent_code,
                inputs=inputs_of(suites, participants, options.agent, folder),
                directory=str(folder),
                git_commit=git_commit(folder),
                models=participants.describe(),
            )
            run.scripted |= participants.scripted
            run.warnings = [*run.warnings, *warnings]
            specs = trial_specs(run.plan, AgentConfig.of(options))
            yield PreparedRun(run, specs, options, fixtures, participants, models)


def _plan(fixtures: Sequence[TaskFixture], options: RunOptions) -> list[Planned]:
    return [
        Planned(*fixture.key, options.trials, variant.name, digest, checks)
        for fixture in fixtures
        for digest, checks in [(fixture.suite.digest(fixture.task), check_digests(fixture))]
        for variant in fixture.variants.planned(options)
    ]


async def resume_run(
    run: Run,
    store: Store,
    progress: Progress,
    *,
    given: Mapping[str, Any],
    force: bool = False,
    agent: str | None = None,
) -> Run:
    """Play the errored and missing trials, and never a graded one. `given` changes its options."""
    refuse_measurement(run)
    if not run.options.suites or run.directory is None:
        raise InputError(
            f"run {run.id} was imported, or is an exported file, so it cannot be resumed."
        )
    with store.claim(run):
        # Read again, since another process may have played it until a moment ago.
        run = _with_credentials(store.find(run.id), agent)
        options = replace(run.options, **_FOR_ONE_COMMAND).but(**given)
        run.options = replace(options, stop_early=options.stop_early or run.options.stop_early)
        verify_options(run.options)
        suites = load_suites(options.suites, options.python, options.isolate)
        async with Models(max_cost=options.max_cost) as models:
            participants = Participants.of(options, Path(run.directory or ""), models, suites)
            verify_unchanged(run, suites, participants, force)
            async with started(suites, options.but(tasks=())):
                run.warnings += verify_same_copies(run, suites, force)
                fixtures = await prepare_all(planned_fixtures(run, suites), participants, options)
                await participants.verify()
                specs = trial_specs(run.plan, AgentConfig.of(options))
                prepared = PreparedRun(run, specs, options, fixtures, participants, models)
                await Runner(prepared, store, progress).play()
    return run


def _with_credentials(run: Run, agent: str | None = None) -> Run:
    """The run with its flags as they were given, or an InputError that says what to give again.

    `agent` must be the run's own, but for its credentials.
    """
    stored, folder = run.options.agent, Path(run.directory or "")
    remember_options(replace(run.options, agent=agent or stored), folder)
    run, missing = restored(run)
    if agent is not None and agent != run.options.agent:
        if not stored or MASK not in stored or redact(agent, words=False) != stored:
            raise InputError(
                f"run {run.id} was of {stored or run.options.model}, and only its keys may differ. "
                "For another agent, start a new run.",
                "--agent",
            )
        run.options = replace(run.options, agent=agent)
        missing.pop("agent", None)
        (run.masks or {}).pop("agent", None)
    if "agent" in missing:
        raise InputError(
            f"run {run.id} had a key in --agent, which was not stored. Give it again, with the key "
            f"in place of {MASK}: everyrun resume {run.id} --agent {shlex.quote(stored or '')}"
        )
    if missing:
        flags = " and ".join(FLAGS_WITH_KEYS.get(name, name) for name in missing)
        raise InputError(
            f"run {run.id} had a key in {flags}, which was not stored. Give each again in a "
            f"variable whose name ends in SECRET: RUN_SECRET=KEY everyrun resume {run.id}"
        )
    remember_options(run.options, folder)
    return run
