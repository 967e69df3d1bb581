"""`replay`: plays recorded trials again on fresh databases and with no model, as a new run."""

from collections import Counter
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.agents import SCRIPTED_AGENTS
from everyrun.engine.participants import SCRIPT
from everyrun.engine.play import play
from everyrun.engine.prepare import select
from everyrun.engine.recordings import (
    is_log,
    load_request,
    options_of,
    prepared_like,
    recording_of,
    spec_of,
    task_names,
    uses_own_tools,
)
from everyrun.engine.regrader import kept_judgements
from everyrun.engine.results import Result
from everyrun.engine.runner import PreparedRun, Progress
from everyrun.engine.runs import play_new_runs
from everyrun.environ import giving_to_task
from everyrun.records import (
    BASE,
    InputError,
    ModelSettings,
    Planned,
    Run,
    RunOptions,
    Trial,
    TrialSpec,
)
from everyrun.store import Store
from everyrun.suites import Suite

_Task = tuple[str, str]


class Selection(NamedTuple):
    """The trials of a run that are to be replayed. By default, all."""

    task: str | None = None
    number: int | None = None
    variant: str = BASE
    keep: bool = False
    """Keep each one's database, whose address is then "database" in its metadata."""

    def of(self, source: Result) -> tuple[list[Planned], Callable[[], Iterable[Trial]]]:
        """Their plan, and what reads them. Raises InputError if there are none such."""
        if self.task is None:
            return source.run.plan, source.trials
        if self.number is not None:
            trial = source.trial(self.task, self.number, self.variant)
            return [Planned(trial.suite, trial.task, 1, trial.variant)], lambda: [trial]
        task = source.find_task(self.task)
        plan = [each for each in source.run.plan if (each.suite, each.task) == task]
        return plan, lambda: source.trials(self.task)


async def replay_run(
    source: Result,
    store: Store,
    progress: Progress,
    selection: Selection,
    suites: Sequence[str],
    given: Mapping[str, Any],
) -> Run:
    """Replay the trials as a new run. `given` changes its options, and "env" there is a list."""
    async with _prepared(source, selection, suites, given) as prepared:
        (run,) = await play_new_runs([prepared], store, progress)
    return run


async def replay_to_step(
    source: Result, step: int, selection: Selection, suites: Sequence[str], given: Mapping[str, Any]
) -> Trial:
    """Replay one trial up to and including a step. Nothing is stored, and its verdict is void."""
    async with _prepared(source, selection, suites, given) as prepared:
        (spec,), (fixture,) = prepared.specs, prepared.fixtures
        assert spec.recording
        if step > (last := len(spec.recording.trial.steps)):
            raise InputError(f"{spec.recording.name} has steps 1 to {last}.", "--step")
        spec = replace(spec, recording=replace(spec.recording, last_step=step, has_rows=False))
        with giving_to_task(prepared.options.env):
            return await play(spec, fixture, prepared.participants, prepared.options)


@asynccontextmanager
async def _prepared(
    source: Result, selection: Selection, suites: Sequence[str], given: Mapping[str, Any]
) -> AsyncIterator[PreparedRun]:
    old = source.run
    plan, trials = selection.of(source)
    shown = options_of(old, suites, given)
    if selection.number is not None:  # So that a breakpoint stops.
        shown = shown.but(jobs=1)
    agent = _agent_to_run(old, shown.agent if given.get("agent") else None, trials)
    options = replace(
        shown,
        agent=agent or "noop",
        gateway=bool(agent) and agent not in SCRIPTED_AGENTS,
        model=None,
        settings=ModelSettings(),
        user_model=SCRIPT,
        judge_model=given.get("judge_model"),
        replay=old.source if is_log(old) and old.source else old.id,
    )
    request = load_request(old, options, given)
    tasks, warnings = _find_tasks(old, plan, request.suites, options.tasks)
    request = request._replace(options=options.but(tasks=task_names(tasks.values())))
    async with prepared_like(old, request) as prepared:
        plan = [each for each in plan if (each.suite, each.task) in tasks]
        run = _new_run(old, prepared, shown, _new_plan(plan, prepared.run.plan, tasks), warnings)
        fixtures = {fixture.key: fixture for fixture in prepared.fixtures}
        digests = {(each.suite, each.task): each.checks for each in plan}

        def specs() -> Iterator[TrialSpec]:
            for trial in trials():
                if (found := tasks.get(key := (trial.suite, trial.task))) is None:
                    continue
                judged = kept_judgements(trial, digests[key], fixtures[found])
                trial = replace(trial, suite=found[0], task=found[1])
                recording = replace(
                    recording_of(old, trial, runs_agent=bool(agent)),
                    judgements=judged if old.options.judge_model or is_log(old) else None,
                    keep=(source.store / "databases").absolute() if selection.keep else None,
                )
                yield spec_of(recording, trial.number, prepared.options)

        yield prepared._replace(run=run, specs=specs())


def _agent_to_run(run: Run, given: str | None, trials: Callable[[], Iterable[Trial]]) -> str | None:
    """The agent whose code is to run, or None if the recorded calls can simply be made again."""
    if given and is_log(run):
        raise InputError(f"{run.id} holds no model calls for an agent to run on.", "--agent")
    if given and not run.options.agent:
        raise InputError(
            f"run {run.id} is of the built-in agent, so it has no model calls of your own code. "
            "Leave out --agent, or run your agent with --gateway first."
        )
    agent = given or run.options.agent
    if not agent or is_log(run) or not (given or any(map(uses_own_tools, trials()))):
        return None
    is_unseen = not run.options.gateway and not run.options.model
    if is_unseen and (agent.startswith("http") or any(map(_paid_for_a_model, trials()))):
        raise InputError(
            f"the agent of run {run.id} has to run again, and its model calls were not recorded. "
            "Run it with --gateway, and replay that run."
        )
    return agent


def _paid_for_a_model(trial: Trial) -> bool:
    return "agent" in trial.usage and trial.usage["agent"].cost_at_least > 0


def _find_tasks(
    run: Run, plan: Sequence[Planned], suites: Sequence[Suite], globs: Sequence[str]
) -> tuple[dict[_Task, _Task], list[str]]:
    """For each recorded task, the suites' task with its id; and a warning of those with none."""
    by_id: dict[str, list[_Task]] = {}
    for fixture in select(suites, ()):
        by_id.setdefault(fixture.task.id, []).append(fixture.key)
    found: dict[_Task, _Task] = {}
    lost: Counter[_Task] = Counter()
    for each in plan:
        key, alike = (each.suite, each.task), by_id.get(each.task, [])
        if key in alike or len(alike) == 1:
            found[key] = key if key in alike else alike[0]
        else:
            lost[key] += each.trials
    for key in [key for key, task in found.items() if key != task and task in found]:
        lost[key] = sum(each.trials for each in plan if (each.suite, each.task) == key)
        del found[key]  # Its id is that of another suite's task, which was recorded too.
    if len(set(found.values())) < len(found):
        raise InputError(f"{run.id} has several suites whose tasks have the same ids. Split it.")
    names = ", ".join(f'"{task}"' for _, task in list(lost)[:5]) + ", ..." * (len(lost) > 5)
    where = " or ".join(suite.name for suite in suites)
    if not found:
        known = ", ".join(f'"{task}"' for task in list(by_id)[:3])
        raise InputError(f"no task of {run.id} ({names}) has an id that {where} has ({known}).")
    chosen = {fixture.key for fixture in select(suites, globs)}
    if not (found := {key: task for key, task in found.items() if task in chosen}):
        raise InputError(f"{run.id} has no trial of these tasks.", "--task")
    warning = f"{lost.total()} recorded trials are left out: {where} has no task {names}."
    return found, [warning] if lost else []


def _new_plan(
    recorded: Sequence[Planned], prepared: Sequence[Planned], tasks: Mapping[_Task, _Task]
) -> list[Planned]:
    """As many trials of each variant as were recorded, of the tasks as they are now."""
    now = {(each.suite, each.task): each for each in prepared}
    return [
        replace(now[tasks[each.suite, each.task]], trials=each.trials, variant=each.variant)
        for each in recorded
    ]


def _new_run(
    old: Run, prepared: PreparedRun, shown: RunOptions, plan: list[Planned], warnings: list[str]
) -> Run:
    """It names the agent and the models that were recorded, though none is called."""
    options = replace(
        shown,
        suites=prepared.run.options.suites,
        model=old.options.model,
        label=shown.label or f"replay of {old.label or Path(old.id).name}",
        trials=max(each.trials for each in plan),
        stop_early=old.options.stop_early,
        failed_in=old.options.failed_in,
        replay=prepared.options.replay,
    )
    return replace(
        prepared.run,
        origin="replay",
        source=old.id,
        parent=old.parent,
        scripted=old.scripted,
        options=options,
        plan=plan,
        warnings=warnings,
    )
