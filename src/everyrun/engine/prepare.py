"""Gets tasks ready, so that whatever is wrong with one shows before any money is spent."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import TypeVar

from everyrun.agents import Episode, Flaky, ModelAgent, Reference, ScriptedUser
from everyrun.engine.participants import Participants, isolate_as_asked, replies_to_finish
from everyrun.engine.play import Case
from everyrun.engine.variants import Variants, injections_for, verify_injections
from everyrun.grading import Calls, ExactChanges, NeverCalls, each_grader, prepare_graders
from everyrun.records import (
    SCHEMA,
    InfrastructureError,
    InputError,
    Limits,
    Refused,
    RunOptions,
    Solution,
    Task,
    ToolCall,
    Trial,
    did_you_mean,
)
from everyrun.sandbox import FAULTS, Sandbox, WriteCounter
from everyrun.suites import Suite

A = TypeVar("A")
B = TypeVar("B")

_AT_ONCE = 8
_NO_LIMIT = 10**6


def select(suites: Sequence[Suite], globs: Sequence[str]) -> list[Case]:
    """The tasks that `--task` names, as `id` or `suite/id`; all of them if it names none."""
    cases = [Case(suite, task) for suite in suites for task in suite.tasks]

    def matches(case: Case, glob: str) -> bool:
        names = case.task.id, f"{case.suite.name}/{case.task.id}"
        return any(name == glob or fnmatchcase(name, glob) for name in names)

    for glob in globs:
        if not any(matches(case, glob) for case in cases):
            hint = did_you_mean(glob, [case.task.id for case in cases])
            raise InputError(f'no task matches "{glob}".{hint}', "--task")
    return [case for case in cases if not globs or any(matches(case, glob) for glob in globs)]


async def prepare_all(cases: Sequence[Case], cast: Participants, options: RunOptions) -> list[Case]:
    suites = {case.suite.name: case.suite for case in cases}.values()
    for suite in suites:
        isolate_as_asked(suite, options)
    cast.agent.load([suite.environment for suite in suites])
    cases = [replace(case, task=cast.fit(case.task)) for case in cases]
    for case in cases:
        with about(case.task):
            cast.verify_task(case.task)
            if isinstance(cast.agent, Reference | Flaky) and case.task.solution is None:
                raise InputError("it has no `solution` for this agent to play.")

    for case in {case.suite.name: case for case in cases}.values():
        await _verify_variants(case, options)
    rehearse = isinstance(cast.agent, Flaky) or bool(options.faults) or options.inject
    own_tools = not isinstance(cast.agent, ModelAgent)

    async def one(case: Case) -> Case:
        with about(case.task):
            prepared, rehearsal = await prepare(case, options.limits, rehearse, own_tools)
            if options.inject:
                injections = injections_for(case.suite, case.task.id, rehearsal)
                variants = replace(prepared.variants, injections=injections)
                prepared = replace(prepared, variants=variants)
        if rehearsal and isinstance(cast.agent, Flaky):
            cast.agent.rehearsals[rehearsal.suite, rehearsal.task] = rehearsal.steps
        return prepared

    return await in_parallel(one, cases)


async def prepare(
    case: Case, limits: Limits, rehearse: bool = False, own_tools: bool = True
) -> tuple[Case, Trial | None]:
    """The case with its expected rows worked out, and its solution's trial if that was played."""
    task, environment = case.task, case.suite.environment
    limits = replace(limits, turns=_NO_LIMIT, calls=_NO_LIMIT, seconds=Limits().seconds)
    async with environment.open(task, limits) as sandbox:
        _verify_tool_names(task, sandbox, own_tools)
        graders = await prepare_graders(task.graders, sandbox, environment.ignored)
        rehearsal = None
        sandbox.interceptor = counter = WriteCounter(environment.ignored)
        if task.expects_solution or (rehearse and task.solution is not None):
            rehearsal = case.trial()
            user = ScriptedUser(replies_to_finish(task))
            episode = Episode(rehearsal, task, sandbox, user, limits, seed=0)
            await episode.run(Reference().play(episode))
    solution = rehearsal if task.expects_solution else None
    if solution:
        _verify_rehearsal(solution, case.suite)
        _verify_wrote_here(solution, case)
        graders = (ExactChanges(solution.changes), *graders)
        if task.schema_changes is not None:
            made = tuple(change for change in solution.changes if change.table == SCHEMA)
            task = replace(task, schema_changes=made)
    task = replace(task, graders=graders, expects_solution=False)
    return Case(case.suite, task, Variants(max(counter.writes, 1)), solution), rehearsal


@contextmanager
def about(task: Task) -> Iterator[None]:
    """Name the task, with its file and line, in any error about it."""
    try:
        yield
    except (InputError, InfrastructureError, Refused) as error:
        raise InputError(f'task "{task.id}": {error}', task.where) from None


async def in_parallel(work: Callable[[A], Awaitable[B]], items: Iterable[A]) -> list[B]:
    """Results in order, a few at a time. Of several errors, the earliest item's is raised."""
    pending = enumerate(list(items))  # Read here, so that an error in reading is raised as it is.
    results: dict[int, B] = {}
    errors: dict[int, Exception] = {}

    async def take_items() -> None:
        for index, item in pending:
            try:
                results[index] = await work(item)
            except Exception as error:
                errors[index] = error
            if errors:
                return

    async with asyncio.TaskGroup() as group:
        for _ in range(_AT_ONCE):
            group.create_task(take_items())
    if errors:
        raise errors[min(errors)]
    return [results[index] for index in sorted(results)]


async def _verify_variants(case: Case, options: RunOptions) -> None:
    environment = case.suite.environment
    if options.inject:
        verify_injections(case.suite)
    if not options.faults:
        return
    with about(case.task):
        async with environment.open(case.task, options.limits) as sandbox:
            if not sandbox.schema or not (sandbox.tools or sandbox.services):
                raise InputError("--fault needs a `backend`, and `tools` or `services` to strike.")
            if not all(FAULTS[kind].commits for kind in options.faults):
                await sandbox.apply([])  # A backend that cannot take a write back says so now.


def _verify_tool_names(task: Task, sandbox: Sandbox, own_tools: bool) -> None:
    names = [tool.name for tool in sandbox.tools]
    for line in task.solution if isinstance(task.solution, tuple) else ():
        if isinstance(line, ToolCall) and line.name not in names:
            hint = did_you_mean(line.name, [*names, "say"])
            raise InputError(f'solution: there is no tool "{line.name}".{hint}')
    # A misspelt `never_calls` could never fail. A name unlike any of ours may be the agent's own.
    for grader in each_grader(task.graders):
        for call in grader.calls if isinstance(grader, Calls | NeverCalls) else ():
            tool = next((tool for tool in sandbox.tools if tool.name == call.name), None)
            may_exist = own_tools or call.name.partition(" ")[0] in sandbox.services
            if tool is None and (get_close_matches(call.name, names, cutoff=0.85) or not may_exist):
                hint = did_you_mean(call.name, names)
                raise InputError(f'{grader.name}: there is no tool "{call.name}".{hint}')
            known = tool.parameters.get("properties") if tool else None
            for argument in call.arguments.keys() - known if known else ():
                hint = did_you_mean(argument, known or ())
                raise InputError(
                    f'{grader.name}: "{call.name}" has no argument "{argument}".{hint}'
                )


def _verify_rehearsal(rehearsal: Trial, suite: Suite) -> None:
    """Expecting whatever a broken solution leaves would pass agents that do nothing."""
    if rehearsal.ended != "done":
        raise InputError(f"its solution did not finish: {rehearsal.error or rehearsal.ended}")
    places = {tool.spec.name: f" ({tool.where})" for tool in suite.environment.tool_infos}
    for step in rehearsal.steps:
        if step.failed:
            raise InputError(
                f'its solution\'s call to "{step.name}" failed. {step.text.rstrip(".")}. Correct '
                f"the call or the tool{places.get(step.name or '', '')}. If the call is meant to "
                "fail, spell out `expect.changes`."
            )


def _verify_wrote_here(rehearsal: Trial, case: Case) -> None:
    """If a solution's writes went to another database, expecting none would pass any agent."""
    environment = case.suite.environment
    if environment.ignored.compared(rehearsal.changes):
        return
    with_db = {tool.spec.name for tool in environment.tool_infos if "db" in tool.wants}
    others = [c.name for step in rehearsal.steps for c in step.tool_calls if c.name not in with_db]
    if isinstance(case.task.solution, Solution) or others:
        why = f'calls "{others[0]}", which takes no `db`' if others else "is a function"
        raise InputError(
            f"its solution changed nothing in the trial's database, and it {why}, so it may have "
            "written to another. If it should change rows, have it use the trial's database and "
            "commit: `isolate: true` puts that in DATABASE_URL, and `env` in variables of your "
            "own. If no change is right, add `changes: []` under `expect`."
        )
