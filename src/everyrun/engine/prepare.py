"""Gets tasks ready, so that whatever is wrong with one shows before any money is spent."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from fnmatch import fnmatchcase
from glob import has_magic
from typing import TypeVar

from everyrun.agents import Episode, Flaky, ModelAgent, Reference, solution_user
from everyrun.engine.participants import Participants
from everyrun.engine.variants import VariantChoices, injections_for, verify_injections
from everyrun.grading import Calls, ExactChanges, NeverCalls, each_grader, prepare_graders
from everyrun.records import (
    SCHEMA,
    AgentConfig,
    Grader,
    InfrastructureError,
    InputError,
    Limits,
    Refused,
    Run,
    RunOptions,
    Solution,
    Task,
    ToolCall,
    Trial,
    TrialSpec,
    calls_in,
    did_you_mean,
)
from everyrun.sandbox import FAULTS, Sandbox, WriteCounter
from everyrun.suites import Suite

A = TypeVar("A")
B = TypeVar("B")

_AT_ONCE = 8
_NO_LIMIT = 10**6


@dataclass(frozen=True, slots=True)
class TaskFixture:
    """What all the trials of one task share: the task, its suite, and what `prepare` works out."""

    suite: Suite
    task: Task
    variants: VariantChoices = field(default_factory=VariantChoices)
    solution: Trial | None = None
    """Its solution as it was played, if the task expects the changes that this made."""
    written: tuple[Grader, ...] = ()
    """The graders of a family's member, as they were before they were prepared."""
    deferred: Callable[[], Awaitable["TaskFixture"]] | None = None
    """For a member that is prepared only when its first trial comes. See `ready`."""

    @property
    def key(self) -> tuple[str, str]:
        return self.suite.name, self.task.id

    @property
    def name(self) -> str:
        return "/".join(self.key)

    @property
    def solution_writes(self) -> list[str] | None:
        """The tables that the solution changed. None if it is still to be played."""
        changes = self.solution.changes if self.solution else []
        return None if self.deferred else sorted({change.table for change in changes})

    async def ready(self) -> "TaskFixture":
        """This, prepared now if that was put off. Raises InputError."""
        return await self.deferred() if self.deferred else self

    def as_written(self, grader: Grader) -> Grader:
        """One of a member's graders, in the form that does not depend on its being prepared."""
        pairs = zip(reversed(self.task.graders), reversed(self.written), strict=False)
        return next((written for prepared, written in pairs if prepared is grader), grader)

    def spec(self) -> TrialSpec:
        """One trial of the task as it is written, for `Participants.only`."""
        return TrialSpec(*self.key)

    def for_trial(self, spec: TrialSpec) -> "TaskFixture":
        """This, with the request that the spec's wording stands for."""
        if spec.wording is None:
            return self
        request = self.task.wordings.get(spec.wording, spec.wording)
        return replace(self, task=replace(self.task, request=request))


def suites_of(fixtures: Iterable[TaskFixture]) -> list[Suite]:
    """Each once, in order."""
    return list({fixture.suite.name: fixture.suite for fixture in fixtures}.values())


def select(suites: Sequence[Suite], globs: Sequence[str]) -> list[TaskFixture]:
    """The tasks that `--task` names, by `id`, family or `suite/` either; by default, all."""
    fixtures = [TaskFixture(suite, task) for suite in suites for task in suite.tasks]
    named: dict[str, list[int]] = defaultdict(list)
    for index, fixture in enumerate(fixtures if globs else ()):
        for name in filter(None, (fixture.task.id, fixture.task.family)):
            named[name].append(index)
            named[f"{fixture.suite.name}/{name}"].append(index)

    chosen: set[int] = set()
    for glob in globs:
        names = [glob] if glob in named else []
        names += [name for name in named if fnmatchcase(name, glob)] if has_magic(glob) else []
        if not names:
            known = dict.fromkeys(fixture.task.family or fixture.task.id for fixture in fixtures)
            known |= dict.fromkeys(name for name in named if ":" in glob and "/" not in name)
            raise InputError(f'no task matches "{glob}".{did_you_mean(glob, known)}', "--task")
        chosen.update(index for name in names for index in named[name])
    return [fixture for index, fixture in enumerate(fixtures) if not globs or index in chosen]


def planned_fixtures(run: Run, suites: Sequence[Suite]) -> list[TaskFixture]:
    """The tasks of a stored run, as the suites have them now."""
    fixtures = {fixture.key: fixture for fixture in select(suites, ())}
    wanted = dict.fromkeys((planned.suite, planned.task) for planned in run.plan)
    for suite, task in wanted:
        if (suite, task) not in fixtures:
            raise InputError(f'run {run.id} has the task "{task}", and {suite} no longer does.')
    return [fixtures[key] for key in wanted]


async def prepare_all(
    fixtures: Sequence[TaskFixture],
    participants: Participants,
    options: RunOptions,
    *,
    defer: bool = False,
) -> list[TaskFixture]:
    """Prepare the tasks for a run, whose suites must be started. Raises InputError.

    With `defer`, all but the first members of each family wait until they are played.
    """
    agents = participants.agents.values()
    flaky = [agent for agent in agents if isinstance(agent, Flaky)]
    needs_solution = any(isinstance(agent, Reference | Flaky) for agent in agents)

    def playable(fixture: TaskFixture) -> TaskFixture:
        with errors_about(fixture.task):
            task = participants.playable(fixture.task)
            if needs_solution and task.solution is None:
                raise InputError("it has no `solution` for this agent to play.")
        return replace(fixture, task=task)

    fixtures = [playable(fixture) for fixture in fixtures]
    for fixture in {fixture.suite.name: fixture for fixture in fixtures}.values():
        await _verify_variants(fixture, options)
    rehearse = bool(flaky or options.faults or options.inject)
    own_tools = not all(isinstance(agent, ModelAgent) for agent in agents)

    async def one(fixture: TaskFixture) -> TaskFixture:
        with errors_about(fixture.task):
            prepared, rehearsal = await prepare(fixture, options.limits, rehearse, own_tools)
            if options.inject:
                injections = injections_for(fixture.suite, fixture.task, rehearsal)
                variants = replace(prepared.variants, injections=injections)
                prepared = replace(prepared, variants=variants)
        if rehearsal:
            for agent in flaky:
                agent.rehearsals[fixture.key] = rehearsal.steps
        return prepared

    def later(fixture: TaskFixture) -> TaskFixture:
        lock, prepared = asyncio.Lock(), None

        async def once() -> TaskFixture:
            nonlocal prepared
            async with lock:
                prepared = prepared or await one(fixture)
            return prepared

        injections = injections_for(fixture.suite, fixture.task, None) if options.inject else ()
        return replace(fixture, variants=VariantChoices(injections=injections), deferred=once)

    prepared = await in_parallel(one, first_members(fixtures) if defer else fixtures)
    by_key = {fixture.key: fixture for fixture in prepared}
    return [by_key.get(fixture.key) or later(fixture) for fixture in fixtures]


def first_members(fixtures: Iterable[TaskFixture]) -> Iterator[TaskFixture]:
    """The tasks that stand alone, and enough of each family to show what is wrong with it."""
    seen: Counter[tuple[str, str | None]] = Counter()
    for fixture in fixtures:
        seen[family := (fixture.suite.name, fixture.task.family)] += 1
        if fixture.task.family is None or seen[family] <= _AT_ONCE:
            yield fixture


async def prepare(
    fixture: TaskFixture, limits: Limits, rehearse: bool = False, own_tools: bool = True
) -> tuple[TaskFixture, Trial | None]:
    """The fixture with its expected rows worked out, and the solution's trial if it was played."""
    task, environment = fixture.task, fixture.suite.environment
    limits = replace(limits, turns=_NO_LIMIT, calls=_NO_LIMIT, seconds=Limits().seconds)
    async with environment.open(task, limits) as sandbox:
        _verify_tool_names(task, sandbox, own_tools)
        graders = await prepare_graders(task.graders, sandbox, environment.ignored)
        rehearsal = None
        sandbox.interceptor = counter = WriteCounter(environment.ignored)
        if task.expects_solution or (rehearse and task.solution is not None):
            rehearsal = await play_solution(fixture, sandbox, limits)
    solution = rehearsal if task.expects_solution else None
    if solution:
        _verify_rehearsal(solution, fixture.suite)
        _verify_wrote_here(solution, fixture)
        graders = (ExactChanges(solution.changes), *graders)
        if task.schema_changes is not None:
            made = tuple(change for change in solution.changes if change.table == SCHEMA)
            task = replace(task, schema_changes=made)
    written = task.graders if task.family else ()
    task = replace(task, graders=graders, expects_solution=False)
    variants = VariantChoices(max(counter.writes, 1))
    return TaskFixture(fixture.suite, task, variants, solution, written), rehearsal


async def play_solution(fixture: TaskFixture, sandbox: Sandbox, limits: Limits) -> Trial:
    """The task's solution, played in the sandbox and not graded. With none, nothing is done."""
    user = solution_user(fixture.task)
    episode = Episode(fixture.spec().new_trial(), fixture.task, sandbox, user, limits, seed=0)
    await episode.run(Reference().play(episode))
    return episode.trial


@contextmanager
def errors_about(task: Task) -> Iterator[None]:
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


async def _verify_variants(fixture: TaskFixture, options: RunOptions) -> None:
    environment = fixture.suite.environment
    if options.inject:
        verify_injections(fixture.suite)
    if not options.faults:
        return
    with errors_about(fixture.task):
        async with environment.open(fixture.task, options.limits) as sandbox:
            has_tools = sandbox.tools or sandbox.services or AgentConfig.of(options).uses_gateway
            if not sandbox.schema or not has_tools:
                raise InputError(
                    "--fault needs a `backend`, and `tools` or `services` to strike. With "
                    "--gateway it strikes your agent's own tools."
                )
            if not all(FAULTS[kind].commits for kind in options.faults):
                await sandbox.apply([])  # A backend that cannot take a write back says so now.


def _verify_tool_names(task: Task, sandbox: Sandbox, own_tools: bool) -> None:
    names = [tool.name for tool in sandbox.tools]
    for name in set(task.user_tools).difference(tool.name for tool in sandbox.user_tools):
        hint = did_you_mean(name, names, only_near=True) or " Name tools that `tools` provides."
        raise InputError(f'user_tools: there is no tool "{name}".{hint}')
    for line in task.script:
        if isinstance(line, ToolCall) and line.name not in names and not sandbox.unlisted_tools:
            hint = did_you_mean(line.name, [*names, "say"])
            raise InputError(f'solution: there is no tool "{line.name}".{hint}')
    # A misspelt `never_calls` could never fail. A name unlike any of ours may be the agent's own.
    for grader in each_grader(task.graders):
        for call in grader.calls if isinstance(grader, Calls | NeverCalls) else ():
            if call.name in task.user_tools:
                raise InputError(
                    f"{grader.name}: \"{call.name}\" is a tool of the user's, and only the agent's "
                    "calls count here. Expect the rows that it changes."
                )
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
        failed = [(made.call.name, made.result) for made in step.user_calls if made.failed]
        for name, text in [(step.name or "", step.text)] if step.failed else failed:
            raise InputError(
                f'its solution\'s call to "{name}" failed. {text.rstrip(".")}. Correct the call '
                f"or the tool{places.get(name, '')}. If the call is meant to fail, spell out "
                "`expect.changes`."
            )


def _verify_wrote_here(rehearsal: Trial, fixture: TaskFixture) -> None:
    """If a solution's writes went to another database, expecting none would pass any agent."""
    environment = fixture.suite.environment
    if environment.ignored.compared(rehearsal.changes):
        return
    with_db = {tool.spec.name for tool in environment.tool_infos if "db" in tool.wants}
    others = [call.name for call in calls_in(rehearsal.steps) if call.name not in with_db]
    if isinstance(fixture.task.solution, Solution) or others:
        why = f'calls "{others[0]}", which takes no `db`' if others else "is a function"
        raise InputError(
            f"its solution changed nothing in the trial's database, and it {why}, so it may have "
            "written to another. If it should change rows, have it use the trial's database and "
            "commit: `isolate: true` puts that in DATABASE_URL, and `env` in variables of your "
            "own. If no change is right, add `changes: []` under `expect`."
        )
