"""`everyrun.replay` and `everyrun.fork`: those commands as functions."""

import os
from collections.abc import Callable, Coroutine, Mapping
from functools import partial
from pathlib import Path
from typing import Any

from everyrun.engine.forks import fork_trial
from everyrun.engine.recordings import open_recorded
from everyrun.engine.replays import Selection, replay_run
from everyrun.engine.results import Result
from everyrun.engine.runner import Progress
from everyrun.options import FORK_OPTIONS, REPLAY_OPTIONS
from everyrun.processes import refuse_while_loading, run_sync
from everyrun.records import BASE, InputError, Run, did_you_mean
from everyrun.store import Store

_Source = str | os.PathLike[str] | Result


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
    given = options | {"env": [f"{name}={text}" for name, text in options.get("env", {}).items()]}
    folder = Path(store).resolve()  # Users' code may change the working directory.
    with Store(folder) as opened:
        playing = work(opened, Progress(), suites=[str(suite)] if suite else (), given=given)
        return Result(run_sync(playing), folder)
