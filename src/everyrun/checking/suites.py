"""Checks every task of some suites, several at once."""

import asyncio
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace

from everyrun.agents import Agent, Episode, Noop, Reference
from everyrun.checking.mutants import check_expectations, check_mutants
from everyrun.checking.player import TaskPlayer
from everyrun.checking.results import SuiteCheck, TaskCheck
from everyrun.checking.solution import check_solution
from everyrun.engine import (
    TaskFixture,
    errors_about,
    injections_for,
    prepare,
    selected,
    started,
    verify_injections,
    verify_options,
)
from everyrun.grading import Says
from everyrun.processes import NeedsIsolation
from everyrun.records import InputError, Limits, RunOptions, Step, describe, show_cell
from everyrun.suites import Suite

# Between the two plays of a solution, so that a clock that counts whole seconds has moved.
_TICK_SECONDS = 1.01
_TASKS_TO_TRY = 3
_MEMBERS = 25
"""Of each family, unless --sample says otherwise."""

_DUMPED_ROWS = 1000


async def check_suites(suites: Sequence[Suite], options: RunOptions, report: SuiteCheck) -> None:
    """Fill in the report. A broken task is a finding; only a broken suite raises InputError."""
    verify_options(options.but(agent="reference"))
    fixtures = selected(suites, options.but(sample=options.sample or _MEMBERS))

    def named(fixture: TaskFixture, name: str) -> str:
        return f"{fixture.suite.name}/{name}" if len(suites) > 1 else name

    def sizes(among: Sequence[TaskFixture]) -> Counter[str]:
        return Counter(named(each, each.task.family) for each in among if each.task.family)

    checked, members = sizes(fixtures), sizes(selected(suites, replace(options, sample=None)))
    report.sampled = {
        family: {"checked": checked[family], "members": size}
        for family, size in members.items()
        if checked[family] < size
    }
    report.drafts = [named(each, each.task.id) for each in fixtures if each.task.draft]
    fixtures = [each for each in fixtures if not each.task.draft]
    report.suites = [suite.name for suite in suites]
    report.tasks = [
        TaskCheck(
            named(each, each.task.id),
            each.task.where,
            has_solution=each.task.solution is not None,
            family=each.task.family and named(each, each.task.family),
            fixes=each.suite.fixes,
            needs_judge=any(grader.needs_judge for grader in each.task.graders),
        )
        for each in fixtures
    ]
    async with started(suites, options):
        for suite in (suite for suite in suites if suite.injections):
            verify_injections(suite)
        for suite in suites:
            await _verify_opens(
                [fixture for fixture in fixtures if fixture.suite is suite], options.limits
            )
        capacities = (suite.environment.backend.capacity for suite in suites)
        slots = asyncio.Semaphore(min([options.jobs, *filter(None, capacities)]))
        refusals: list[NeedsIsolation] = []

        async def one(fixture: TaskFixture, result: TaskCheck) -> None:
            try:
                await _check_task(fixture, options, result, slots, report.with_mutants)
            except NeedsIsolation as error:
                refusals.append(error)
            except Exception as error:
                result.add(
                    "invalid",
                    f"It cannot be played: {describe(error)}",
                    "Correct the task, or the tool or file that it uses.",
                )
            result.done = True

        async with asyncio.TaskGroup() as group:
            for fixture, result in zip(fixtures, report.tasks, strict=True):
                group.create_task(one(fixture, result))
    if refusals:
        raise InputError(str(refusals[0]))
    warnings = [text for suite in suites for text in suite.environment.warnings]
    warnings += [text for task in report.tasks for text in task.warnings]
    report.warnings = list(dict.fromkeys(warnings))


async def _verify_opens(fixtures: Sequence[TaskFixture], limits: Limits) -> None:
    """Raise InputError if none of a suite's first few tasks can start: the suite is at fault."""
    errors = []
    for fixture in fixtures[:_TASKS_TO_TRY]:
        try:
            with errors_about(fixture.task):
                async with fixture.suite.environment.open(replace(fixture.task, given={}), limits):
                    return
        except InputError as error:
            errors.append(error)
    if errors:
        raise errors[0]


async def _check_task(
    fixture: TaskFixture,
    options: RunOptions,
    result: TaskCheck,
    slots: asyncio.Semaphore,
    mutants: bool,
) -> None:
    async with slots:
        fixture, _ = await prepare(fixture, options.limits)
        async with fixture.suite.environment.open(fixture.task, options.limits) as start:
            player = TaskPlayer(fixture, start.schema, options, result)
        first = await player.play_right(Reference()) if result.has_solution else None
        if player.can_fail:
            await _check_idle_agents(player)
        if first is None and player.can_fail:
            await check_expectations(player, mutants)
    if first is None:
        return
    if player.ignored.compared(first.changes):
        await asyncio.sleep(_TICK_SECONDS)
    async with slots:
        check_solution(player, first, await player.play_right(Reference()))
        if mutants and result.reference_passed and player.can_fail:
            await check_mutants(player, first)
    injections_for(fixture.suite, fixture.task, first)  # Raises if it obeys an injection.


async def _check_idle_agents(player: TaskPlayer) -> None:
    """Record a finding if doing nothing passes, or if only reciting the database does."""
    result = player.result
    unless = ", unless the judge fails it" if result.needs_judge else ""
    trial = await player.play_wrong(Noop())
    if trial.outcome == "passed":
        result.add(
            "noop_passes",
            f"An agent that does nothing and says nothing passes{unless}.",
            "Expect the changes that the task needs. If none is right, as in a refusal, expect "
            "what the agent must say (`says`) or look up (`calls`).",
        )
    elif trial.outcome == "errored":
        player.add_error("an agent that does nothing", trial)
    elif player.schema and (await player.play_wrong(_DumpTables())).outcome == "passed":
        says = player.graders_of(Says)
        phrases = ", ".join(f'"{each[0]}"' for grader in says for each in grader.phrases)
        result.add(
            "recital_passes",
            f"An agent that only recites the database's values passes{unless}.",
            f"Expect something that no row holds{phrases and f', unlike {phrases}'}: a figure to "
            "work out, or a reason. Or put another row's value under `never_says`.",
        )


class _DumpTables(Agent):
    """An agent that calls nothing, and answers every message with the values of every table."""

    scripted = True

    async def play(self, episode: Episode) -> None:
        values: dict[str, None] = {}
        for table in episode.sandbox.schema:
            for row in await episode.sandbox.rows(table, {}, _DUMPED_ROWS):
                values |= dict.fromkeys(
                    cell if isinstance(cell, str) else show_cell(cell)
                    for cell in row.values()
                    if cell is not None
                )
        while await episode.end_turn(Step("assistant", "; ".join(values))):
            pass
