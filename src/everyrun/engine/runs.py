"""Starts a run, or resumes one."""

from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from everyrun.engine.isolation import settle_env, started
from everyrun.engine.options import verify_options, verify_size
from everyrun.engine.participants import Participants, settle_judge
from everyrun.engine.prepare import TaskFixture, prepare_all, select
from everyrun.engine.regrading import check_digests
from everyrun.engine.runner import PreparedRun, Progress, Runner
from everyrun.engine.unmasking import remember_options, unmasked_run
from everyrun.engine.versions import inputs_of, verify_unchanged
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
from everyrun.store import Store
from everyrun.suites import Suite, load_suite

_FOR_ONE_COMMAND: dict[str, Any] = {
    "processes": 1,
    "cluster": None,
    "stop_early": False,
    "max_cost": None,
    "max_seconds": None,
}
"""The options that a resume does not take over from the run."""


def load_suites(
    sources: Iterable[str | Path | Suite], python: str | None = None, isolate: bool = False
) -> list[Suite]:
    suites = [
        each.for_one_run()
        if isinstance(each, Suite)
        else load_suite(each, python=python, isolate=isolate)
        for each in sources
    ]
    names = [suite.name for suite in suites]
    if not suites:
        raise InputError("name a suite: a folder, or a bundled one such as retail.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two of the suites are named "{name}". Give each its own `name`.')
    settle_env(suites)
    return suites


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
    options, warnings = settle_judge(options, [fixture.task for fixture in fixtures])
    folder = Path.cwd()  # Before the agent is loaded, which may change it.
    async with Models(max_cost=options.max_cost) as models:
        participants = Participants.of(options, folder, models, suites, function)
        async with started(suites, options):
            fixtures = await prepare_all(fixtures, participants, options)
            run = replace(
                run or Run(),
                options=_for_the_record(options, suites),
                plan=_plan(fixtures, options),
                suites=[suite.fingerprint for suite in suites],
                copied=_copied(suites),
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
        run = unmasked_run(store.find(run.id), agent)
        options = replace(run.options, **_FOR_ONE_COMMAND).but(**given)
        verify_options(options)
        run.options = replace(options, stop_early=options.stop_early or run.options.stop_early)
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


def verify_same_copies(run: Run, suites: Sequence[Suite], force: bool) -> list[str]:
    """Refuse started suites whose `copy_of` found other data. With `force`, returns a warning."""
    changed = [name for name, now in _copied(suites).items() if run.copied.get(name, now) != now]
    cause = f"The database that {', '.join(changed)} copies has changed since run {run.id} began."
    if changed and not force:
        raise InputError(f"{cause} Its trials began from other data. Run again, or add --force.")
    return [cause] if changed else []


def _copied(suites: Sequence[Suite]) -> dict[str, str]:
    return {suite.name: found for suite in suites if (found := suite.environment.backend.copied)}


def refuse_measurement(run: Run) -> None:
    if run.origin in ("watch", "judges"):
        raise InputError(f"run {run.id} was made by `everyrun {run.origin}`. Run that again.")


def planned_fixtures(run: Run, suites: Sequence[Suite]) -> list[TaskFixture]:
    fixtures = {fixture.key: fixture for fixture in select(suites, ())}
    wanted = dict.fromkeys((planned.suite, planned.task) for planned in run.plan)
    for suite, task in wanted:
        if (suite, task) not in fixtures:
            raise InputError(f'run {run.id} has the task "{task}", and {suite} no longer does.')
    return [fixtures[key] for key in wanted]


def _for_the_record(options: RunOptions, suites: Sequence[Suite]) -> RunOptions:
    return replace(options, suites=tuple(suite.source for suite in suites))


def _plan(fixtures: Sequence[TaskFixture], options: RunOptions) -> list[Planned]:
    return [
        Planned(*fixture.key, options.trials, variant.name, digest, checks)
        for fixture in fixtures
        for digest, checks in [(fixture.suite.digest(fixture.task), check_digests(fixture))]
        for variant in fixture.variants.planned(options)
    ]
