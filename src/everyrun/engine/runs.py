"""Starts a run, or resumes one."""

from collections.abc import AsyncIterator, Callable, Iterable, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path

from everyrun.engine.isolation import settle_env, started
from everyrun.engine.options import verify_options, verify_size
from everyrun.engine.participants import Participants, settle_judge
from everyrun.engine.play import Case
from everyrun.engine.prepare import prepare_all, select
from everyrun.engine.progress import Progress
from everyrun.engine.regrading import check_digests
from everyrun.engine.session import PreparedRun, Session
from everyrun.engine.unmasking import remember_options, unmasked_run
from everyrun.engine.versions import inputs_of, verify_unchanged
from everyrun.files import git_commit
from everyrun.models import Models
from everyrun.records import (
    AgentFunction,
    InputError,
    Planned,
    Refused,
    Run,
    RunOptions,
)
from everyrun.store import Store
from everyrun.suites import Suite, load_suite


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
    async with staged(suites, options, function, run) as (run, stage):
        await stage.cast.verify()
        store.add_run(run)
        try:
            with store.claim(run):
                await Session(store, run, stage, progress).play()
        except Refused:
            store.remove_empty_run(run)
            raise
    return run


@asynccontextmanager
async def staged(
    suites: Sequence[Suite],
    options: RunOptions,
    function: AgentFunction | None = None,
    run: Run | None = None,
) -> AsyncIterator[tuple[Run, PreparedRun]]:
    """A new run that is ready to play. No provider has been asked, and nothing has been stored."""
    remember_options(options)
    verify_options(options)
    cases = select(suites, options.tasks)
    verify_size(len(cases) * options.trials * (1 + len(set(options.faults)) + options.inject))
    options, warnings = settle_judge(options, [case.task for case in cases])
    folder = Path.cwd()  # Before the agent is loaded, which may change it.
    async with Models(max_cost=options.max_cost) as models:
        cast = Participants.of(options, folder, models, function, suites)
        async with started(suites, options):
            cases = await prepare_all(cases, cast, options)
            run = replace(
                run or Run(),
                options=_for_the_record(options, suites),
                plan=_plan(cases, options),
                suites=[suite.fingerprint for suite in suites],
                copied=_copied(suites),
                agent_code=cast.agent.code,
                inputs=inputs_of(suites, cast, options.agent, folder),
                directory=str(folder),
                git_commit=git_commit(folder),
                models=cast.describe(),
            )
            run.scripted |= cast.agent.scripted
            run.warnings = [*run.warnings, *warnings]
            yield run, PreparedRun(options, cases, cast, models)


async def resume_run(
    run: Run,
    store: Store,
    progress: Progress,
    *,
    amend: Callable[[RunOptions], RunOptions] = lambda options: options,
    force: bool = False,
    stop_early: bool = False,
    agent: str | None = None,
) -> Run:
    """Play the errored and missing trials, and never a graded one. `amend` changes its options."""
    refuse_measurement(run)
    if not run.options.suites or run.directory is None:
        raise InputError(
            f"run {run.id} was imported, or is an exported file, so it cannot be resumed."
        )
    with store.claim(run):
        # Read again, since another process may have played it until a moment ago.
        run = unmasked_run(store.find(run.id), agent)
        verify_options(asked := amend(run.options))
        options = run.options = replace(asked, stop_early=asked.stop_early or stop_early)
        suites = load_suites(options.suites, options.python, options.isolate)
        async with Models(max_cost=options.max_cost) as models:
            cast = Participants.of(options, Path(run.directory or ""), models, None, suites)
            verify_unchanged(run, suites, cast, force)
            async with started(suites, options.but(tasks=())):
                run.warnings += verify_same_copies(run, suites, force)
                cases = await prepare_all(planned_cases(run, suites), cast, options)
                await cast.verify()
                stage = PreparedRun(replace(options, stop_early=stop_early), cases, cast, models)
                await Session(store, run, stage, progress).play()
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


def planned_cases(run: Run, suites: Sequence[Suite]) -> list[Case]:
    cases = {(case.suite.name, case.task.id): case for case in select(suites, ())}
    wanted = dict.fromkeys((planned.suite, planned.task) for planned in run.plan)
    for suite, task in wanted:
        if (suite, task) not in cases:
            raise InputError(f'run {run.id} has the task "{task}", and {suite} no longer does.')
    return [cases[key] for key in wanted]


def _for_the_record(options: RunOptions, suites: Sequence[Suite]) -> RunOptions:
    return replace(options, suites=tuple(suite.source for suite in suites))


def _plan(cases: Sequence[Case], options: RunOptions) -> list[Planned]:
    return [
        Planned(case.suite.name, case.task.id, options.trials, variant, digest, checks)
        for case in cases
        for digest, checks in [(case.suite.digest(case.task), check_digests(case))]
        for variant in case.variants.names(options)
    ]
