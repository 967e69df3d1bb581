"""What `watch` and `judges` share: the number of calls, and the progress.

Apart from `playing`, so that other commands do not import `everyrun.watch`.
"""

import sys
from collections.abc import Sequence
from typing import Literal

from everyrun.cli.output import console, print_notice, warn
from everyrun.processes import run_sync
from everyrun.records import Run
from everyrun.report import formatting
from everyrun.report.terminal.watch import showing_jobs
from everyrun.store import Store
from everyrun.watch import AgentTrack, TrackRun, measure_all


def workload(runs: Sequence[TrackRun]) -> dict[str, int]:
    """How many single calls and how many agent trials they take, as `--dry-run --json` says."""
    trials = sum(run.track.trials for run in runs if isinstance(run.track, AgentTrack))
    return {"calls": sum(run.track.trials for run in runs) - trials, "suite_trials": trials}


def announce(runs: Sequence[TrackRun]) -> None:
    """Print the workload to standard error."""
    calls, trials = workload(runs).values()
    parts = [formatting.count(calls, "call")] if calls else []
    parts += [f"{formatting.count(trials, 'agent trial')} of several calls each"] if trials else []
    each = ", ".join(dict.fromkeys(f"{run.track.name} {run.track.trials:,}" for run in runs))
    models = formatting.count(len({run.model.name for run in runs}), "model")
    print_notice(f"To make: {' and '.join(parts)}, for {models}. For each: {each}.")


def measure(
    runs: Sequence[TrackRun],
    store: Store,
    origin: Literal["watch", "judges"],
    max_seconds: float | None = None,
) -> bool:
    """Play them all. Returns False after Ctrl-C, which leaves the unfinished ones as gaps."""
    named = [(f"{run.model.name} on {run.track.name}", run.progress) for run in runs]
    try:
        with showing_jobs(named, console(sys.stderr)):
            run_sync(measure_all(runs, store, Run(origin=origin), max_seconds))
    except KeyboardInterrupt:
        if all(run.measurement.gap for run in runs):
            raise
        return False
    finally:
        stored = [run.progress.run for run in runs if run.progress.run]
        warn(dict.fromkeys(warning for run in stored for warning in run.warnings))
    return True
