"""What the commands that play trials share: the progress, the summary and the exit status."""

import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, NoReturn

import typer

from everyrun.cli.output import console, print_json, print_notice, print_screen, store_flag, warn
from everyrun.engine import Progress, Result, forecast_run
from everyrun.processes import run_sync
from everyrun.records import Run, RunOptions
from everyrun.report.terminal.layout import showing
from everyrun.report.terminal.run import forecast_screen, summary_screen
from everyrun.store import Store, store_folder
from everyrun.suites import Suite


def play(work: Callable[[Store, Progress], Coroutine[Any, Any, Run]], store: Path | None) -> Result:
    """Do the work and show its progress. After Ctrl-C, the result is what had been finished."""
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
        print_notice(f"stopped: {result.run.stopped}")


def print_forecast(
    suites: Sequence[Suite], options: RunOptions, store: Path | None, as_json: bool
) -> None:
    forecast = run_sync(forecast_run(suites, options, store))
    if as_json:
        print_json(forecast.to_json())
    else:
        print_screen(forecast_screen(forecast))


def finish(result: Result, store: Path | None, as_json: bool) -> NoReturn:
    """Print the summary, and exit with the run's status."""
    # NumPy is about to load, and would start a spinning thread on every core for a few small sums.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print_summary(result, store, as_json)
    raise typer.Exit(result.exit_status)
