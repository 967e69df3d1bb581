"""Plans trials, plays many at once, and stores them: `run`, `resume` and `regrade`.

Start at `play`, which plays one `TrialSpec`. Around it, in the order of a run:

- `matrix` makes a run for each combination of repeated options.
- `runs` checks the input, with `options`, `startup` (suites), `participants` and `prepare` (tasks).
- `runner` stores each trial as it ends, `schedule` starts them, and `workers/` plays them on Dask.
- `results` reads a run back. `regrade` and `regrader` grade it again.
- `replays` and `forks` plan runs from `recordings`.
- `api` has `run`, `replay` and `fork` as users call them from Python.
"""

from everyrun.engine.api import fork, replay, run
from everyrun.engine.forecast import Forecast, forecast_runs
from everyrun.engine.forks import ForkBatch, Forks, fork_trial, open_forks, resume_forks
from everyrun.engine.matrix import load_matrix, matrix_options
from everyrun.engine.options import find_python, new_options, verify_options
from everyrun.engine.participants import Participants
from everyrun.engine.play import play
from everyrun.engine.prepare import TaskFixture, errors_about, prepare, select
from everyrun.engine.recordings import open_recorded
from everyrun.engine.regrade import regrade_run
from everyrun.engine.replays import Selection, replay_run, replay_to_step
from everyrun.engine.results import Result, import_run, load_run, stored_runs
from everyrun.engine.runner import Progress
from everyrun.engine.runs import resume_runs, start_run, start_runs
from everyrun.engine.serve import serve_task
from everyrun.engine.startup import load_suites, selected, started
from everyrun.engine.variants import injections_for, verify_injections
