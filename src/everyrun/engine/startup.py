"""Loads and starts suites, so that no trial can reach another trial or the user's database."""

import inspect
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from everyrun.agents import code_of, name_of
from everyrun.engine.options import uses_workers
from everyrun.engine.participants import isolate_as_asked
from everyrun.engine.prepare import (
    TaskFixture,
    first_members,
    in_parallel,
    prepare,
    select,
    suites_of,
)
from everyrun.grading import CheckFunction, each_grader
from everyrun.records import InputError, RunOptions, Solution, did_you_mean
from everyrun.sandbox import refuse_if_connected
from everyrun.suites import Suite, load_suite, sample_members


def load_suites(
    sources: Iterable[str | Path | Suite],
    python: str | None = None,
    isolate: bool = False,
    replay: str | None = None,
) -> list[Suite]:
    """The suites of one run, each from a folder, a bundled name or a `Suite`. None is started."""
    suites = [
        each.for_one_run()
        if isinstance(each, Suite)
        else load_suite(each, python=python, isolate=isolate, replay=replay)
        for each in sources
    ]
    names = [suite.name for suite in suites]
    if not suites:
        raise InputError("name a suite: a folder, or a bundled one such as retail.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f'two of the suites are named "{name}". Give each its own `name`.')
    _share_env(suites)
    return suites


def selected(suites: Sequence[Suite], options: RunOptions) -> list[TaskFixture]:
    """The tasks that `--task` names and that have a tag of `--tag`. Each tag must find one."""
    fixtures = select(suites, options.tasks)
    known = dict.fromkeys(tag for fixture in fixtures for tag in fixture.task.tags)
    for tag in options.tags:
        if tag not in known:
            among = " that --task names" * bool(options.tasks)
            raise InputError(
                f'no task{among} has the tag "{tag}".{did_you_mean(tag, known)}', "--tag"
            )
    tagged = [f for f in fixtures if not options.tags or set(f.task.tags) & set(options.tags)]
    return sampled(tagged, options)


def sampled(fixtures: Sequence[TaskFixture], options: RunOptions) -> list[TaskFixture]:
    """Those that `--sample` leaves."""
    kept = []
    for suite in suites_of(fixtures):
        tasks = [fixture.task for fixture in fixtures if fixture.suite is suite]
        kept += [TaskFixture(suite, t) for t in sample_members(tasks, options.sample, options.seed)]
    return kept


@asynccontextmanager
async def started(suites: Sequence[Suite], options: RunOptions) -> AsyncIterator[None]:
    """Build the suites' templates and start their servers, and undo it all afterwards."""
    async with AsyncExitStack() as stack:
        for suite in suites:
            await stack.enter_async_context(suite.environment.started())
            if options.jobs == 1 and not uses_workers(options):
                suite.environment.breakpoints.skipped_because = None
            isolate_as_asked(suite, options)
            refuse_if_connected(_functions_here(suite), suite.environment.variables)
        fixtures = selected(suites, options)
        for suite in suites:
            await _isolate_if_stateful(suite, [c for c in fixtures if c.suite is suite], options)
        yield


def _share_env(suites: Sequence[Suite]) -> None:
    """This process has one environment, so it takes the suites' `env` only if they agree."""
    first = suites[0].environment.variables.fixed
    agree = all(suite.environment.variables.fixed == first for suite in suites)
    for suite in suites:
        variables = suite.environment.variables
        variables.shares_fixed = agree
        if variables.fixed and not agree and not suite.environment.isolation.tools:
            raise InputError(
                "the other suites of this run would see these variables too. Add `isolate: true` "
                "here, or run this suite by itself.",
                variables.where,
            )


def refuse_shared_readers(suite: Suite, varying: Collection[str]) -> None:
    """Raise InputError if code that cannot be isolated reads a variable that runs differ in."""
    if not varying:
        return
    files = list(suite.environment.service_files)
    for function in filter(inspect.isfunction, _functions_here(suite)):
        files += code_of(name_of(function), suite.folder or Path.cwd())
    for path in dict.fromkeys(files):
        if names := suite.environment.variables.read_by([path], varying):
            raise InputError(
                f"this reads {min(names)}, and runs in the one process that a matrix shares, so it "
                "cannot have a value for each run. Run the command once for each value.",
                str(path),
            )


def _functions_here(suite: Suite) -> list[Any]:
    """The suite's Python that trials run in this process."""
    environment = suite.environment
    found: list[Any] = [service.app for service in environment.services]
    found += [tool.function for tool in environment.tools if not environment.isolation.tools]
    for task in suite.tasks:
        found += [g.function for g in each_grader(task.graders) if isinstance(g, CheckFunction)]
        if isinstance(task.solution, Solution) and not environment.isolation.agents:
            found.append(task.solution.function)
    return list({id(function): function for function in found}.values())


async def _isolate_if_stateful(
    suite: Suite, fixtures: Sequence[TaskFixture], options: RunOptions
) -> None:
    """Play the solutions, and isolate tools that keep state. Found later, that stops the run."""
    environment = suite.environment
    if environment.isolation.tools or not environment.tool_state.is_needed:
        return

    async def rehearse(fixture: TaskFixture) -> None:
        with suppress(Exception):  # Whatever is wrong is met again, where it can be reported.
            if not environment.tool_state.changed():
                await prepare(fixture, options.limits, rehearse=True)

    await in_parallel(
        rehearse, [each for each in first_members(fixtures) if each.task.solution is not None]
    )
    if name := environment.tool_state.changed():
        environment.isolate(tools=True)
        environment.warnings.append(
            f"In {suite.name}, the tools keep state in {name}, so each trial ran them in a process "
            "of its own. Add `isolate: true` to suite.yaml, which does so for the agent too."
        )
