"""What the commands that play trials share: the progress, the summary and the exit status."""

import os
import sys
from collections.abc import Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, NoReturn

import typer

from everyrun.cli.output import console, print_json, print_notice, print_screen, store_flag, warn
from everyrun.engine import Forecast, Progress, Result
from everyrun.processes import run_sync
from everyrun.records import Run
from everyrun.report.terminal.comparison import comparison_screen
from everyrun.report.terminal.layout import showing_run
from everyrun.report.terminal.matrix import matrix_forecast, matrix_screen
from everyrun.report.terminal.run import forecast_screen, summary_screen
from everyrun.report.views.ranking import once_or_by_label
from everyrun.stats import Comparison
from everyrun.store import Store, store_folder


def run_with_progress(
    work: Callable[[Store, Progress], Coroutine[Any, Any, Run | list[Run]]], store: Path | None
) -> list[Result]:
    """Do the work and show its progress. After Ctrl-C, the results are what had been finished."""
    progress = Progress()
    folder = store_folder(store).absolute()  # Users' code may change the working directory.
    with Store(folder) as opened, showing_run(progress, console(sys.stderr)):
        try:
            runs = run_sync(work(opened, progress))
        except KeyboardInterrupt:
            if progress.run is None:
                raise
            runs = [each.run for each in (progress, *progress.others) if each.run]
    return [Result(run, folder) for run in (runs if isinstance(runs, list) else [runs])]


def print_results(results: Sequence[Result], store: Path | None, as_json: bool) -> None:
    """Print the summary of a run, or the ranking of a matrix, with warnings and any baseline."""
    if as_json:
        _print_documents([result.to_json() for result in results])
    elif results[1:]:
        print_screen(matrix_screen([result.summary for result in results], store_flag(store)))
    else:
        print_screen(summary_screen(results[0].summary, store_flag(store)))
    runs = [result.run for result in results]
    warn(once_or_by_label(runs, [run.warnings for run in runs]))
    for result in results:
        _print_baseline(result, store, as_json)
    if as_json:
        for line in once_or_by_label(runs, [filter(None, [run.stopped]) for run in runs]):
            print_notice(f"stopped: {line}")


def _print_documents(documents: Sequence[dict[str, Any]]) -> None:
    """A run's JSON, or those of a matrix under "runs"."""
    print_json({"runs": documents} if documents[1:] else documents[0])


def _print_baseline(result: Result, store: Path | None, as_json: bool) -> None:
    """The comparison of a run that was made with --against."""
    options = result.run.options
    if comparison := result.comparison:
        if not as_json:
            print_screen(comparison_screen(comparison, store_flag(store)))
        warn(comparison.warnings)
        explain_status(comparison, options.accept_changed_tasks)
    elif options.against:
        warn([f"The baseline {options.against} cannot be read, so nothing is compared."])


def explain_status(comparison: Comparison, accept_changed_tasks: bool) -> None:
    """Say why a comparison that is a gate is incomplete, if that is for tasks that it left out."""
    if comparison.exit_status() == 3 and comparison.leaves_out_tasks and not accept_changed_tasks:
        print_notice(
            "Incomplete: what was left out could hide a regression. Run the baseline again on "
            "today's tasks, or add --accept-changed-tasks."
        )


def print_forecasts(forecasts: Sequence[Forecast], as_json: bool) -> None:
    if as_json:
        _print_documents([forecast.to_json() for forecast in forecasts])
    else:
        print_screen(matrix_forecast(forecasts) if forecasts[1:] else forecast_screen(forecasts[0]))


def finish(results: Sequence[Result], store: Path | None, as_json: bool) -> NoReturn:
    """Print the summary of a run or a matrix, and exit with the worst status: 1, then 3, then 0."""
    # NumPy is about to load, and would start a spinning thread on every core for a few small sums.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    print_results(results, store, as_json)
    raise typer.Exit(max((result.exit_status for result in results), key=(0, 3, 1).index))
