"""What replays and forks share: the run that they come from, and its trials as recordings."""

import os
from collections.abc import AsyncIterator, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, chdir
from dataclasses import replace
from pathlib import Path
from typing import Any

from everyrun.agents import name_of
from everyrun.credentials import MASK
from everyrun.engine.matrix import RunRequest, load_matrix, single_variables
from everyrun.engine.options import FLAGS_WITH_KEYS, find_python, remember_options
from everyrun.engine.regrader import lacks_what_is_graded
from everyrun.engine.results import Result, load_run
from everyrun.engine.run_inputs import own_suites, refuse_measurement
from everyrun.engine.runner import PreparedRun
from everyrun.engine.runs import FOR_ONE_COMMAND, prepared_runs
from everyrun.files import missing_file
from everyrun.records import (
    REPORTED_ID,
    AgentConfig,
    InputError,
    Limits,
    Recording,
    Run,
    RunOptions,
    Trial,
    TrialSpec,
    Variant,
)
from everyrun.store import restored, store_folder
from everyrun.traces import read_traces

NO_LIMITS = Limits(turns=10**6, calls=10**6)
"""For the replay of a log, which was made under its own."""


def open_recorded(source: str, store: str | Path | None) -> tuple[Result, list[str]]:
    """A stored run, or a file or folder of traces. Also returns any unreadable records."""
    if source == "latest" or not os.path.exists(source):  # noqa: PTH110 (it must not raise)
        if os.sep in source and Path(source).suffix:
            raise missing_file(Path(source))
        return load_run(source, store=store), []
    imported = read_traces([Path(source)])
    imported.run.id = imported.run.source = str(Path(source).absolute())
    return Result(imported.run, store_folder(store), imported.trials), imported.problems


def is_log(run: Run) -> bool:
    """Whether another tool recorded it, so that it holds no rows."""
    return not run.suites


def options_of(run: Run, suites: Sequence[str], given: Mapping[str, Any]) -> RunOptions:
    """The run's own options with `given`, less its gates and those that held for one command."""
    refuse_measurement(run)
    if not (suites or run.options.suites):
        raise InputError(f"{run.id} is another tool's log. Name its tasks' suite with --suite.")
    env = single_variables(given.get("env") or ())
    given = {**given, "env": env, "python": find_python(given.get("python"))}
    if callable(given.get("agent")):
        given["agent"] = name_of(given["agent"])
    remember_options(run.options.but(**given), Path(run.directory or ""))
    own = restored(run)[0].options
    if is_log(run):
        own = RunOptions(limits=NO_LIMITS, tasks_from=run.source)
    elif own.limits == NO_LIMITS:  # A log's name for its model is none that can be called.
        own = replace(own, model=None)
    own = replace(own, **FOR_ONE_COMMAND, suites=tuple(suites or own_suites(run)), require=())
    own = replace(own, label=None, tasks=(), trials=1, replay=None, stop_early=False)
    own = replace(own, tags=(), failed_in=None, against=None)
    return own.but(**{**given, "env": own.env | env})


def load_request(run: Run, options: RunOptions, given: Mapping[str, Any]) -> RunRequest:
    """Load the suites. Raises InputError if an option held a key, which was not stored."""
    for name, flag in FLAGS_WITH_KEYS.items():
        if MASK in str(getattr(options, name)):
            raise InputError(
                f"run {run.id} had a key in {flag}, which was not stored. Give it again."
            )
    (request,) = load_matrix(options.suites, [options])
    return request._replace(function=agent if callable(agent := given.get("agent")) else None)


def uses_own_tools(trial: Trial) -> bool:
    """Whether it acted other than by calls to the suite's tools, which can be made again."""
    if any(mark.kind == "left_running" for mark in trial.marks):
        return True
    waiting: set[str | None] = set()
    for step in trial.steps:
        if step.service:
            if not waiting:
                return True
            continue
        if step.changes and step.role == "assistant":
            return True
        if any(call.id.startswith(REPORTED_ID) for call in step.tool_calls):
            return True
        waiting = (waiting | {call.id for call in step.tool_calls}) - {step.call_id}
    return False


def recording_of(run: Run, trial: Trial, *, runs_agent: bool) -> Recording:
    """The stored trial, with any masked values that are known now."""
    problem = None
    if any((trial.masks or {}).values()):
        trial, missing = restored(trial)
        if lacks_what_is_graded(trial, missing):
            names = " and ".join(sorted(set().union(*missing.values()))) or "the password"
            problem = (
                "It wrote or said a password, which was not stored. Put the value of "
                f"{names} in a variable such as RUN_SECRET."
            )
    trial = replace(trial, attempts=[], logs="")
    return Recording(trial, runs_agent=runs_agent, has_rows=not is_log(run), problem=problem)


def spec_of(recording: Recording, number: int, options: RunOptions) -> TrialSpec:
    trial = recording.trial
    variant, agent = Variant.named(trial.variant), AgentConfig.of(options)
    manner = trial.wording, trial.persona
    return TrialSpec(trial.suite, trial.task, number, variant, agent, *manner, recording)


def task_names(tasks: Iterable[tuple[str, str]]) -> tuple[str, ...]:
    """As --task takes them."""
    return tuple(dict.fromkeys("/".join(task) for task in tasks))


@asynccontextmanager
async def prepared_like(run: Run, request: RunRequest) -> AsyncIterator[PreparedRun]:
    """A new run that is ready to play. If its agent is that of `run`, so is its directory."""
    is_same = request.options.agent == run.options.agent and Path(run.directory or "").is_dir()
    async with AsyncExitStack() as stack:
        with chdir(run.directory if is_same and run.directory else Path.cwd()):
            (prepared,) = await stack.enter_async_context(prepared_runs([request]))
        await prepared.participants.verify()
        yield prepared
