"""Plays trials, many at once, and stores them: `run`, `resume` and `regrade`."""

from everyrun.engine.api import run
from everyrun.engine.prepare import in_parallel
from everyrun.engine.progress import Progress
from everyrun.engine.regrade import regrade_run
from everyrun.engine.results import Result, import_run, load_run, stored_runs
from everyrun.engine.runs import load_suites, resume_run, start_run

__all__ = [
    "Progress",
    "Result",
    "import_run",
    "in_parallel",
    "load_run",
    "load_suites",
    "regrade_run",
    "resume_run",
    "run",
    "start_run",
    "stored_runs",
]
