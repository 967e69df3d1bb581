"""Summaries, gates, comparisons, drift and judge audits, as pure functions with no I/O."""

from everyrun.stats.aggregate import summarize
from everyrun.stats.comparison import Comparison, TaskChange, compare
from everyrun.stats.gates import GateResult, parse_gate, stops_tasks_early, verify_gates
from everyrun.stats.history import Drift, HistoryEntry, ItemScore, Measurement, Miss
from everyrun.stats.intervals import Figure, clustered_proportion, proportion
from everyrun.stats.judging import Agreement, JudgeScores, Kappa
from everyrun.stats.summary import GroupSummary, Summary, TaskSummary
