"""Plays trials, many at once, and stores them: `run`, `resume` and `regrade`."""

from everyrun.engine.api import run
from everyrun.engine.forecast import Forecast, forecast_run
from everyrun.engine.options import find_python
from everyrun.engine.prepare import in_parallel
from everyrun.engine.progress import Progress
from everyrun.engine.regrade import regrade_run
from everyrun.engine.results import Result, import_run, load_run, stored_runs
from everyrun.engine.runs import load_suites, resume_run, start_run
from everyrun.engine.serve import serve_task

__all__ = [
    "Forecast",
    "Progress",
    "Result",
    "find_python",
    "forecast_run",
    "import_run",
    "in_parallel",
    "load_run",
    "load_suites",
    "regrade_run",
    "resume_run",
    "run",
    "serve_task",
    "start_run",
    "stored_runs",
]
