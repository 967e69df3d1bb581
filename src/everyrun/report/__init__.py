"""Every rendering of results: the terminal, and exported files."""

from everyrun.report.exports import EXPORTS
from everyrun.report.forecast import forecast_screen
from everyrun.report.listing import run_list
from everyrun.report.live import showing
from everyrun.report.screen import summary_screen
from everyrun.report.transcript import task_screen, trial_screen
from everyrun.report.words import printable

__all__ = [
    "EXPORTS",
    "forecast_screen",
    "printable",
    "run_list",
    "showing",
    "summary_screen",
    "task_screen",
    "trial_screen",
]
