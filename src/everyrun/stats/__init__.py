"""Summaries of runs, intervals and gates, as pure functions. Nothing here does I/O."""

from everyrun.stats.aggregate import summarize
from everyrun.stats.figure import Figure
from everyrun.stats.gates import Gate, GateResult, parse_gate
from everyrun.stats.intervals import mean_score, proportion
from everyrun.stats.summary import Group, MarkCount, Summary, TaskSummary
from everyrun.stats.tally import Counts

__all__ = [
    "Counts",
    "Figure",
    "Gate",
    "GateResult",
    "Group",
    "MarkCount",
    "Summary",
    "TaskSummary",
    "mean_score",
    "parse_gate",
    "proportion",
    "summarize",
]
