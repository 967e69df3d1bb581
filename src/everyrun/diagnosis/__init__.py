"""Finds the step at which a trial went wrong: by signals, and with at most one call to a judge.

`diagnose_trials`, `group_causes` and `where_they_part` never call a model, and serve reports.
"""

from everyrun.diagnosis.causes import group_causes
from everyrun.diagnosis.offline import diagnose_trials
from everyrun.diagnosis.results import (
    Category,
    Cause,
    Diagnosis,
    Digest,
    Dropped,
    Finding,
    Judgement,
    Kept,
    Level,
    Parting,
    Suspect,
)
from everyrun.diagnosis.signals.contrast import where_they_part

__all__ = [
    "Category",
    "Cause",
    "Diagnosis",
    "Digest",
    "Dropped",
    "Finding",
    "Judgement",
    "Kept",
    "Level",
    "Parting",
    "Suspect",
    "diagnose_trials",
    "group_causes",
    "where_they_part",
]
