"""`everyrun.run`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everyrun.agents import name_of
from everyrun.engine.options import find_python
from everyrun.engine.results import Result
from everyrun.engine.runner import Progress
from everyrun.engine.runs import load_suites, start_run
from everyrun.processes import refuse_while_loading, run_sync
from everyrun.records import (
    AgentFunction,
    InputError,
    IntervalMethod,
    Limits,
    ModelSettings,
    RunOptions,
)
from everyrun.store import Store, store_folder
from everyrun.suites import Suite

_DEFAULT = RunOptions()


def run(
    suite: str | Path | Suite | Sequence[str | Path | Suite],
    *,
    model: str | None = None,
    agent: str | AgentFunction | None = None,
    trials: int = _DEFAULT.trials,
    jobs: int = _DEFAULT.jobs,
    processes: int = 1,
    cluster: str | None = None,
    tasks: str | Sequence[str] = (),
    seed: int = _DEFAULT.seed,
    user_model: str | None = None,
    judge_model: str | None = None,
    faults: str | Sequence[str] = (),
    inject: bool = False,
    python: str | Path | None = None,
    isolate: bool = False,
    require: str | Sequence[str] = (),
    stop_early: bool = False,
    interval: IntervalMethod = _DEFAULT.interval,
    temperature: float | None = None,
    reasoning_effort: str | None = None,
    max_tokens: int | None = None,
    extra_body: Mapping[str, Any] | None = None,
    max_cost: float | None = None,
    max_time: float | None = None,
    max_turns: int = _DEFAULT.limits.turns,
    max_calls: int = _DEFAULT.limits.calls,
    trial_timeout: float = _DEFAULT.limits.seconds,
    tool_timeout: float = _DEFAULT.limits.tool_seconds,
    store: str | Path | None = None,
) -> Result:
    """Play every task `trials` times, store the trials, and return the results.

    The arguments are the flags of `everyrun run`, with times in seconds; `agent` may also be a
    function. Bad input raises InputError before any trial. Failed trials and failed gates raise
    nothing: see `Result.exit_status`.
    """
    refuse_while_loading()
    options = RunOptions(
        model=model,
        agent=name_of(agent) if callable(agent) else agent,
        user_model=user_model,
        judge_model=judge_model,
        settings=ModelSettings(temperature, reasoning_effort, max_tokens, dict(extra_body or {})),
        limits=Limits(max_turns, max_calls, trial_timeout, tool_timeout),
        trials=trials,
        tasks=_several(tasks),
        seed=seed,
        faults=_several(faults),
        inject=inject,
        stop_early=stop_early,
        python=find_python(python),
        isolate=isolate,
        require=_several(require),
        interval=interval,
        jobs=jobs,
        processes=processes,
        cluster=cluster,
        max_cost=max_cost,
        max_seconds=max_time,
    )
    sources = [suite] if isinstance(suite, str | os.PathLike | Suite) else suite
    if (cluster or processes > 1) and any(isinstance(each, Suite) for each in sources):
        raise InputError("workers read a suite from its files, so give its path and not a Suite.")
    folder = store_folder(store).resolve()  # Users' code may change the working directory.
    suites = load_suites(sources, options.python, isolate)
    with Store(folder) as opened:
        function = agent if callable(agent) else None
        finished = run_sync(start_run(suites, options, opened, Progress(), function))
    return Result(finished, folder)


def _several(given: str | Sequence[str]) -> tuple[str, ...]:
    return (given,) if isinstance(given, str) else tuple(given)
