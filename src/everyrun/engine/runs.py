"""Starts or resumes a run or a matrix: checks all its input, and then hands it to `play_runs`."""

import secrets
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from everyrun.credentials import MASK, redact, remember_secrets
from everyrun.engine.baselines import pick_tasks, pin_runs, with_failed_variants
from everyrun.engine.matrix import RunRequest, load_matrix, read_variables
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
from everyrun.engine.runner import PreparedRun, Progress, play_runs
from everyrun.engine.startup import started
from everyrun.engine.task_digests import add_solution_digests, add_task_digests
from everyrun.environ import giving, giving_to_task
from everyrun.files import git_commit
from everyrun.models import Models
from everyrun.records import (
    AgentConfig,
    InputError,
    Planned,
    Refused,
    Run,
    RunOptions,
    trial_specs,
)
from everyrun.stats import verify_gates
from everyrun.store import Store, restored
from everyrun.suites import Suite

FOR_ONE_COMMAND: dict[str, Any] = {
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
    run: Run | None = None,
) -> Run:
    """`start_runs` for one run. `run` can bring an origin."""
    return (await start_runs([RunRequest(options, suites, run=run)], store, progress))[0]


async def start_runs(requests: Sequence[RunRequest], store: Store, progress: Progress) -> list[Run]:
    """Check all the input of a run or a matrix, and then play it."""
    async with prepared_runs(requests, store.folder) as prepared:
        await _verify_participants(prepared)
        return await play_new_runs(prepared, store, progress)


async def play_new_runs(
    prepared: Sequence[PreparedRun], store: Store, progress: Progress
) -> list[Run]:
    """Add the runs to the store and play them. If they are refused, the empty ones are removed."""
    runs = [each.run for each in prepared]
    with ExitStack() as claims:
        for run in runs:
            store.add_run(run)
            claims.enter_context(store.claim(run))
        try:
            await _play_and_hash(prepared, store, progress)
        except Refused:
            for run in runs:
                store.remove_empty_run(run)
            raise
    return runs


@asynccontextmanager
async def prepared_runs(
    requests: Sequence[RunRequest], store: str | Path | None = None
) -> AsyncIterator[list[PreparedRun]]:
    """New runs that are ready to play. No provider has been asked, and nothing has been stored."""
    for request in requests:
        remember_options(request.options)
        verify_options(request.options)
    requests = [
        each._replace(options=with_failed_variants(pin_runs(each.options, store), store))
        for each in requests
    ]
    first = requests[0].options
    picked, left_out = pick_tasks(requests[0].suites, first, store)
    tasks, keys = [fixture.task for fixture in picked], {fixture.key for fixture in picked}
    variants = 1 + len(set(first.faults)) + first.inject
    verify_size(len(requests) * len(tasks) * first.trials * variants)
    first, warnings = with_default_judge(first, tasks)
    requests = [r._replace(options=r.options.but(judge_model=first.judge_model)) for r in requests]
    folder = Path.cwd()  # Before the agent is loaded, which may change it.
    matrix = secrets.token_hex(8) if requests[1:] else None

    async def prepare(request: RunRequest, who: Participants, models: Models) -> PreparedRun:
        options, suites = request.options, request.suites
        chosen = [each for each in select(suites, ()) if each.key in keys]
        fixtures = await prepare_all(chosen, who, options, defer=True)
        run = replace(
            request.run or Run(),
            matrix=matrix,
            options=replace(options, suites=tuple(suite.source for suite in suites)),
            plan=list(_plan(fixtures, options)),
            suites=[suite.fingerprint for suite in suites],
            copied=copied_hashes(suites),
            agent_code=who.agent_code,
            inputs=inputs_of(suites, who, options.agent, folder),
            directory=str(folder),
            git_commit=git_commit(folder),
            models=who.describe(),
        )
        verify_gates(run)
        await add_task_digests(run, fixtures)
        run.scripted |= who.scripted
        run.warnings = [*run.warnings, *warnings, *_unplayed_personas(fixtures, who), *left_out]
        specs = trial_specs(run.plan, AgentConfig.of(options))
        return PreparedRun(run, specs, options, fixtures, who, models)

    async with _prepared(requests, folder, prepare) as prepared:
        yield prepared


@asynccontextmanager
async def _prepared(
    requests: Sequence[RunRequest],
    folder: Path,
    prepare: Callable[[RunRequest, Participants, Models], Awaitable[PreparedRun]],
    verify: Callable[[RunRequest, Participants], None] = lambda *_: None,
) -> AsyncIterator[list[PreparedRun]]:
    """Load and `verify` every run's agent, start the suites, and then `prepare` each run.

    The runs get one budget, one set of rate limits, and the first one's user and judge.
    """
    async with Models(max_cost=requests[0].options.max_cost) as shared, AsyncExitStack() as stack:
        loaded: list[tuple[RunRequest, Participants, Models]] = []
        for request in requests:
            options, suites, function, _ = request
            with giving(options.env):
                own = shared.for_one_run()
                who = Participants.of(options, folder, own, suites, function)
                first = loaded[0][1] if loaded else who
                who = replace(who, user_model=first.user_model, judge_model=first.judge_model)
                verify(request, who)
            loaded.append((request, who, own))
        for request in {id(each.suites): each for each in requests}.values():
            stack.enter_context(giving(request.options.env))
            await stack.enter_async_context(started(request.suites, request.options))
        prepared = []
        for request, who, own in loaded:
            with giving_to_task(request.options.env):
                prepared.append(await prepare(request, who, own))
        yield prepared


async def _verify_participants(prepared: Sequence[PreparedRun]) -> None:
    for each in prepared:
        with giving_to_task(each.options.env):
            await each.participants.verify()


def _unplayed_personas(fixtures: Sequence[TaskFixture], who: Participants) -> Iterator[str]:
    could_matter = not (who.user_model or who.scripted)  # A script ignores the user's manner.
    if could_matter and any(fixture.task.personas for fixture in fixtures):
        yield "No persona was played, since the user is a script. Give --user-model to play them."


async def _play_and_hash(prepared: Sequence[PreparedRun], store: Store, progress: Progress) -> None:
    """Play the runs, and then hash what their members' solutions write, for `compare`."""
    await play_runs(prepared, store, progress)
    for each in prepared:
        with giving_to_task(each.options.env):
            is_whole = not (each.run.stopped or each.run.settled)
            if is_whole and await add_solution_digests(each.run, each.fixtures):
                store.update_run(each.run)


def _plan(fixtures: Sequence[TaskFixture], options: RunOptions) -> Iterator[Planned]:
    for fixture in fixtures:
        task = fixture.task
        digest, checks = fixture.suite.digest(task), check_digests(fixture)
        for variant in fixture.variants.planned(options):
            yield Planned(
                *fixture.key,
                options.trials,
                variant.name,
                digest,
                checks,
                task.tags,
                task.family,
                draft=task.draft,
            )


async def resume_runs(
    run: Run,
    store: Store,
    progress: Progress,
    *,
    given: Mapping[str, Any],
    force: bool = False,
    more: int = 0,
    agents: Sequence[str] = (),
    env: Sequence[str] = (),
) -> list[Run]:
    """Play the errored and missing trials of a run, or of its matrix, and never a graded one.

    `given` changes their options. `agents` and `env` give again the keys that were not stored.
    `more` adds so many trials to each task.
    """
    refuse_measurement(run)
    if not run.options.suites or run.directory is None:
        raise InputError(
            f"run {run.id} was imported, or is an exported file, so it cannot be resumed."
        )

    def verify(request: RunRequest, who: Participants) -> None:
        assert request.run
        verify_unchanged(request.run, request.suites, who, force)

    async def prepare(request: RunRequest, who: Participants, models: Models) -> PreparedRun:
        options, suites, _, run = request
        assert run
        run.warnings += verify_same_copies(run, suites, force)
        fixtures = await prepare_all(planned_fixtures(run, suites), who, options, defer=True)
        specs = trial_specs(run.plan, AgentConfig.of(options))
        return PreparedRun(run, specs, options, fixtures, who, models)

    with ExitStack() as claims:
        runs = store.matrix_of(run)
        for each in runs:
            claims.enter_context(store.claim(each))
        # Read again, since another process may have played them until a moment ago.
        runs = _with_credentials([store.find(each.id) for each in runs], agents, env)
        matrix = [replace(each.options, **FOR_ONE_COMMAND).but(**given) for each in runs]
        matrix = [pin_runs(each.but(trials=each.trials + more), store.folder) for each in matrix]
        verify_size(sum(planned.trials + more for each in runs for planned in each.plan))
        for each, options in zip(runs, matrix, strict=True):
            if more:
                each.plan = [replace(p, trials=p.trials + more) for p in each.plan]
                each.extended_at.append(datetime.now(UTC).isoformat(timespec="seconds"))
            each.options = replace(
                options, stop_early=options.stop_early or each.options.stop_early
            )
            verify_options(each.options)
            verify_gates(each)
        loaded = load_matrix(
            run.options.suites, [options.but(tasks=(), tags=()) for options in matrix]
        )
        requests = [request._replace(run=each) for request, each in zip(loaded, runs, strict=True)]
        async with _prepared(requests, Path(run.directory), prepare, verify) as prepared:
            await _verify_participants(prepared)
            await _play_and_hash(prepared, store, progress)
    return runs


def _with_credentials(runs: Sequence[Run], agents: Sequence[str], env: Sequence[str]) -> list[Run]:
    """The runs with their flags as they were given, or an InputError that says what to give again.

    A key is known by its checksum. A new one is taken only where it is clear which it replaces.
    """
    folder, variables = Path(runs[0].directory or ""), read_variables(env)
    remember_secrets([{name: value} for name, values in variables.items() for value in values])
    for agent in {*agents, *(run.options.agent for run in runs)}:
        remember_options(replace(runs[0].options, agent=agent), folder)
    found = [restored(run) for run in runs]
    for name, values in {"": agents, **variables}.items():
        _give_again(name, values, runs, found)
    for run, missing in found:
        missing.pop("label", None)
        stored = [f"--agent {shlex.quote(run.options.agent or '')}"] * ("agent" in missing)
        if "env" in missing:
            masked = [f"{n}={text}" for n, text in run.options.env.items() if MASK in text]
            stored += [f"--env {shlex.quote(assignment)}" for assignment in masked]
        flags = " and ".join(FLAGS_WITH_KEYS.get(name, name) for name in missing)
        if stored:
            raise InputError(
                f"run {run.id} had a key in {flags}, which was not stored. Give it again, with the "
                f"key in place of {MASK}: everyrun resume {run.id} {' '.join(stored)}"
            )
        if missing:
            raise InputError(
                f"run {run.id} had a key in {flags}, which was not stored. Give each again in a "
                f"variable whose name ends in SECRET: RUN_SECRET=KEY everyrun resume {run.id}"
            )
        remember_options(run.options, folder)
    return [run for run, _ in found]


def _give_again(
    name: str,
    values: Sequence[str],
    stored: Sequence[Run],
    found: Sequence[tuple[Run, dict[str, set[str]]]],
) -> None:
    """Put each new value of the variable `name`, or else of the agent, where it was masked.

    `found` has the `stored` runs as `restored` returned them.
    """
    field = "env" if name else "agent"

    def own(run: Run) -> str | None:
        return run.options.env.get(name) if name else run.options.agent

    for value in set(values) - {own(run) for run, _ in found}:
        masked = redact(f"{name}={value}", words=False).partition("=")[2]
        lacking = [n for n, run in enumerate(stored) if MASK in masked and own(run) == masked]
        lacking = [n for n in lacking if own(found[n][0]) not in values]
        if len({tuple((stored[n].masks or {}).get(field, ())) for n in lacking}) != 1:
            raise InputError(
                f"run {stored[0].id} was of {stored[0].label}, and only its keys may differ. For "
                f"another {'value of ' + name if name else 'agent'}, start a new run.",
                FLAGS_WITH_KEYS[field],
            )
        for run, missing in (found[n] for n in lacking):
            env = {**run.options.env, name: value}
            run.options = run.options.but(**{field: env if name else value})
            if not name or not any(MASK in text for text in env.values()):
                missing.pop(field, None)
                (run.masks or {}).pop(field, None)
