"""The `check` command: with no model, a task's solution must pass and wrong agents must fail.

Start at `suites.py`. The checks that a task lists under `expect` are in `grading/`.
"""

from everyrun.checking.results import SuiteCheck, TaskCheck
from everyrun.checking.suites import check_suites
