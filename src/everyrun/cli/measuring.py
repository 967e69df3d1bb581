"""What `watch` and `judges` share: the number of calls, and the progress."""

import sys
from collections.abc import Sequence
from typing import Literal

from everyrun.cli.output import complain, console, warn
from everyrun.processes import run_sync
from everyrun.records import Run
from everyrun.report import formatting
from everyrun.report.terminal.watch import showing_jobs
from everyrun.store import Store
from everyrun.watch import AgentTrack, TrackRun, measure_all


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
