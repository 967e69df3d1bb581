"""`everyrun.run`, `everyrun.replay` and `everyrun.fork`: those commands as functions."""

import os
from collections.abc import Callable, Coroutine, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from everyrun.agents import code_of, name_of
from everyrun.engine.forks import fork_trial
from everyrun.engine.matrix import RunRequest, load_matrix
from everyrun.engine.options import new_options, uses_workers
from everyrun.engine.recordings import open_recorded
from everyrun.engine.replays import Selection, replay_run
from everyrun.engine.results import Result
from everyrun.engine.runner import Progress
from everyrun.engine.runs import start_runs
from everyrun.options import FORK_OPTIONS, OPTIONS, REPLAY_OPTIONS
from everyrun.processes import refuse_while_loading, run_sync
from everyrun.records import BASE, AgentFunction, InputError, IntervalMethod, Run, did_you_mean
from everyrun.store import Store, store_folder
from everyrun.suites import Suite

_Source = str | os.PathLike[str] | Result


def run(
    suite: str | Path | Suite | Sequence[str | Path | Suite],
    *,
    # Written by `make docs` from everyrun/options.py, down to `store`.
    model: str | None = None,
    agent: str | AgentFunction | None = None,
    gateway: bool = False,
    env: Mapping[str, str] | None = None,
    label: str | None = None,
    trials: int = 20,
    jobs: int = 16,
    processes: int | None = 1,
    cluster: str | None = None,
    tasks: str | Sequence[str] = (),
    tags: str | Sequence[str] = (),
    sample: int | None = None,
    failed_in: str | None = None,
    seed: int = 0,
    user_model: str | None = None,
    judge_model: str | None = None,
    user_temperature: float | None = None,
    judge_temperature: float | None = None,
    faults: str | Sequence[str] = (),
    inject: bool = False,
    python: str | Path | None = None,
    isolate: bool = False,
    require: str | Sequence[str] = (),
    stop_early: bool = False,
    against: str | None = None,
    accept_changed_tasks: bool = False,
    interval: IntervalMethod = "clopper-pearson",
    max_cost: float | None = None,
    max_time: float | None = None,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    max_turns: int | None = None,
    max_calls: int | None = None,
    trial_timeout: float = 600.0,
    tool_timeout: float = 60.0,
    store: str | Path | None = None,
) -> Result:
    """Play every task `trials` times, store the trials, and return the results.

    The arguments are the flags of `everyrun run`, with times in seconds; `agent` may also be a
    function. Bad input raises InputError before any trial. Failed trials and failed gates raise
    nothing: see `Result.exit_status`.
    """
    given = {keyword: value for keyword, value in locals().items() if keyword in OPTIONS}
    refuse_while_loading()
    function = agent if callable(agent) else None
    if not all(isinstance(each, str | None) for each in (model, None if function else agent)):
        raise InputError("`run` makes one run. Call it once for each agent or model.")
    options = new_options(given | {"agent": agent if function is None else name_of(function)})
    if options.env and function is None:  # This process may have read the variables at import.
        options = options.but(isolate=True)
    sources = [suite] if isinstance(suite, str | os.PathLike | Suite) else suite
    if uses_workers(options) and any(isinstance(each, Suite) for each in sources):
        raise InputError("workers read a suite from its files, so give its path and not a Suite.")
    folder = store_folder(store).resolve()  # Users' code may change the working directory.
    (request,) = load_matrix(sources, [options])
    if function:
        _isolate_readers(request)
    with Store(folder) as opened:
        playing = start_runs([request._replace(function=function)], opened, Progress())
        (finished,) = run_sync(playing)
    return Result(finished, folder)


def replay(
    source: _Source = "latest",
    task: str | None = None,
    trial: int | None = None,
    *,
    variant: str = BASE,
    suite: str | Path | None = None,
    store: str | Path | None = None,
    **options: Any,
) -> Result:
    """Play recorded trials again with no model, as a new run.

    `options` are the other flags of `everyrun replay`, as `everyrun.run` takes them.
    """
    recorded = _opened(source, store)
    work = partial(replay_run, recorded, selection=Selection(task, trial, variant))
    return _played(work, store or recorded.store, suite, options, REPLAY_OPTIONS)


def fork(
    source: _Source,
    task: str,
    trial: int,
    *,
    step: int,
    replace: Mapping[str, Any] | None = None,
    variant: str = BASE,
    suite: str | Path | None = None,
    store: str | Path | None = None,
    **options: Any,
) -> Result:
    """Keep a trial's steps before `step`, and play the rest anew `trials` times.

    `options` are the other flags of `everyrun fork`, as `everyrun.run` takes them.
    """
    recorded = _opened(source, store)
    line = None if replace is None else dict(replace)
    work = partial(fork_trial, recorded, recorded.trial(task, trial, variant), step, line=line)
    return _played(work, store or recorded.store, suite, options, FORK_OPTIONS)


def _isolate_readers(request: RunRequest) -> None:
    """Have a function's trials import the tools again with `env`, and the function if it reads it.

    One that is not at the top level of a file stays here, and finds `env` when it is called.
    """
    name, env = request.options.agent or "", request.options.env
    files = code_of(name, Path.cwd()) if env and name.rpartition(":")[2].isidentifier() else []
    for environment in (suite.environment for suite in request.suites if env):
        environment.isolate(agents=bool(environment.variables.read_by(files, env)), tools=True)


def _opened(source: _Source, store: str | Path | None) -> Result:
    refuse_while_loading()
    if isinstance(source, Result):
        return source
    recorded, skipped = open_recorded(os.fspath(source), store)
    if skipped:
        raise InputError(f"{skipped[0]} To keep the rest, use `everyrun import`.")
    return recorded


def _played(
    work: Callable[..., Coroutine[Any, Any, Run]],
    store: str | Path,
    suite: str | Path | None,
    options: dict[str, Any],
    known: tuple[str, ...],
) -> Result:
    for name in options.keys() - {*known, "env"}:
        raise InputError(f'there is no option "{name}".{did_you_mean(name, known)}')
    env = options.get("env") or {}
    given = options | {"env": [f"{name}={text}" for name, text in env.items()]}
    folder = Path(store).resolve()  # Users' code may change the working directory.
    with Store(folder) as opened:
        playing = work(opened, Progress(), suites=[str(suite)] if suite else (), given=given)
        return Result(run_sync(playing), folder)
