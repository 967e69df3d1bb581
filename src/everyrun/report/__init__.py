"""Every rendering of results: the terminal, exported files and the site.

`words` puts numbers and names into words for all of them. `site`, `diagnosis` and
`diagnosis_profile` are for others to use too, but are slow to import and so are not imported here.
"""

from everyrun.report import words
from everyrun.report.check import check_screen, showing_check
from everyrun.report.compare import comparison_screen
from everyrun.report.exports import EXPORTS
from everyrun.report.forecast import forecast_screen
from everyrun.report.judges import audit_screen
from everyrun.report.listing import run_list
from everyrun.report.live import showing
from everyrun.report.summary import summary_screen
from everyrun.report.transcript import task_screen, trial_screen
from everyrun.report.watch import showing_jobs, watch_screen
from everyrun.report.words import printable

__all__ = [
    "EXPORTS",
    "audit_screen",
    "check_screen",
    "comparison_screen",
    "forecast_screen",
    "printable",
    "run_list",
    "showing",
    "showing_check",
    "showing_jobs",
    "summary_screen",
    "task_screen",
    "trial_screen",
    "watch_screen",
    "words",
]
