"""What the commands that play trials share: the progress, the summary and the exit status."""

import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, Literal, NoReturn

import typer

from everyrun.cli.output import complain, console, print_json, print_screen, store_flag, warn
from everyrun.engine import Progress, Result, forecast_run
from everyrun.processes import run_sync
from everyrun.records import Run, RunOptions
from everyrun.report import formatting
from everyrun.report.terminal.layout import showing
from everyrun.report.terminal.run import forecast_screen, summary_screen
from everyrun.report.terminal.watch import showing_jobs
from everyrun.store import Store, store_folder
from everyrun.suites import Suite
from everyrun.watch import AgentTrack, TrackRun, measure_all


def play(work: Callable[[Store, Progress], Coroutine[Any, Any, Run]], store: Path | None) -> Result:
    """After Ctrl-C, the result is what had been finished."""
    progress = Progress()
    folder = store_folder(store).absolute()  # Users' code may change the working directory.
    with Store(folder) as opened, showing(progress, console(sys.stderr)):
        try:
            run = run_sync(work(opened, progress))
        except KeyboardInterrupt:
            if progress.run is None:
                raise
            run = progress.run
    return Result(run, folder)


def print_summary(result: Result, store: Path | None, as_json: bool) -> None:
    if as_json:
        print_json(result.to_json())
    else:
        print_screen(summary_screen(result.summary, store_flag(store)))
    warn(result.run.warnings)
    if as_json and result.run.stopped:
        complain(f"stopped: {result.run.stopped}")


def print_forecast(
    suites: Sequence[Suite], options: RunOptions, store: Path | None, as_json: bool
) -> None:
    forecast = run_sync(forecast_run(suites, options, store))
    if as_json:
        print_json(forecast.to_json())
    else:
        print_screen(forecast_screen(forecast))


def finish(result: Result, store: Path | None, as_json: bool) -> NoReturn:
    # NumPy is about to load, and would start a spinning thread on every core for a few small sums.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print_summary(result, store, as_json)
    raise typer.Exit(result.exit_status)


def workload(jobs: Sequence[TrackRun]) -> dict[str, int]:
    trials = sum(job.track.trials for job in jobs if isinstance(job.track, AgentTrack))
    return {"calls": sum(job.track.trials for job in jobs) - trials, "suite_trials": trials}


def announce(jobs: Sequence[TrackRun]) -> None:
    calls, trials = workload(jobs).values()
    parts = [formatting.count(calls, "call")] if calls else []
    parts += [f"{formatting.count(trials, 'agent trial')} of several calls each"] if trials else []
    each = ", ".join(dict.fromkeys(f"{job.track.name} {job.track.trials:,}" for job in jobs))
    models = formatting.count(len({job.model.name for job in jobs}), "model")
    complain(f"To make: {' and '.join(parts)}, for {models}. For each: {each}.")


def measure(
    jobs: Sequence[TrackRun],
    store: Store,
    origin: Literal["watch", "judges"],
    max_seconds: float | None = None,
) -> bool:
    """False after Ctrl-C, which leaves the unfinished jobs as gaps and keeps the rest."""
    named = [(f"{job.model.name} on {job.track.name}", job.progress) for job in jobs]
    try:
        with showing_jobs(named, console(sys.stderr)):
            run_sync(measure_all(jobs, store, Run(origin=origin), max_seconds))
    except KeyboardInterrupt:
        if all(job.measurement.gap for job in jobs):
            raise
        return False
    finally:
        runs = [job.progress.run for job in jobs if job.progress.run]
        warn(dict.fromkeys(warning for run in runs for warning in run.warnings))
    return True
