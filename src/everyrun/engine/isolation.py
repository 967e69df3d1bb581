"""Starts suites so that no trial can reach another trial, another suite or the user's database."""

from collections.abc import AsyncIterator, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from typing import Any

from everyrun.engine.participants import isolate_as_asked
from everyrun.engine.prepare import TaskFixture, in_parallel, prepare, select
from everyrun.grading import CheckFunction, each_grader
from everyrun.records import InputError, RunOptions, Solution
from everyrun.sandbox import refuse_if_connected
from everyrun.suites import Suite


@asynccontextmanager
async def started(
    suites: Sequence[Suite], options: RunOptions | None = None
) -> AsyncIterator[None]:
    """Builds the suites' templates, and destroys them afterwards."""
    options = options or RunOptions()
    async with AsyncExitStack() as stack:
        for suite in suites:
            await stack.enter_async_context(suite.environment.started())
            isolate_as_asked(suite, options)
            refuse_if_connected(_functions_here(suite), suite.environment.variables)
        fixtures = select(suites, options.tasks)
        for suite in suites:
            await _isolate_if_stateful(suite, [c for c in fixtures if c.suite is suite], options)
        yield


def settle_env(suites: Sequence[Suite]) -> None:
    """This process has one environment, so it takes the suites' `env` only if they agree."""
    agree = all(
        each.environment.variables.fixed == suites[0].environment.variables.fixed for each in suites
    )
    for suite in suites:
        variables = suite.environment.variables
        variables.shares_fixed = agree
        if variables.fixed and not agree and not suite.environment.isolation.tools:
            raise InputError(
                "the other suites of this run would see these variables too. Add `isolate: true` "
                "here, or run this suite by itself.",
                variables.where,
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
    return found


async def _isolate_if_stateful(
    suite: Suite, fixtures: Sequence[TaskFixture], options: RunOptions
) -> None:
    """Play the solutions to see whether the tools keep state. Later, that can only stop the run."""
    environment = suite.environment
    if environment.isolation.tools or not environment.tool_state.is_needed:
        return

    async def rehearse(fixture: TaskFixture) -> None:
        with suppress(Exception):  # Whatever is wrong is met again, where it can be reported.
            if not environment.tool_state.changed():
                await prepare(fixture, options.limits, rehearse=True)

    await in_parallel(
        rehearse, [fixture for fixture in fixtures if fixture.task.solution is not None]
    )
    if name := environment.tool_state.changed():
        environment.isolate(tools=True)
        environment.warnings.append(
            f"In {suite.name}, the tools keep state in {name}, so each trial ran them in a process "
            "of its own. Add `isolate: true` to suite.yaml, which does so for the agent too."
        )
