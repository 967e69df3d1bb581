"""Finds the step at which a trial went wrong: by signals, and with at most one call to a judge.

`diagnose_trials`, `group_causes` and `where_they_part` never call a model, and serve reports.
"""

from everyrun.diagnosis.api import CHARACTERS_PER_TOKEN, diagnose
from everyrun.diagnosis.causes import group_causes
from everyrun.diagnosis.diagnoses import Diagnoses
from everyrun.diagnosis.digest import DEFAULT_BUDGET
from everyrun.diagnosis.masking import Masker, credentials_of
from everyrun.diagnosis.offline import diagnose_trials
from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.profiling import Profiled, make_profile
from everyrun.diagnosis.results import (
    NO_CAUSE,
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
from everyrun.diagnosis.scoring import Rate, Scores
from everyrun.diagnosis.signals.contrast import where_they_part

__all__ = [
    "CHARACTERS_PER_TOKEN",
    "DEFAULT_BUDGET",
    "NO_CAUSE",
    "Category",
    "Cause",
    "Diagnoses",
    "Diagnosis",
    "Digest",
    "Dropped",
    "Finding",
    "Judgement",
    "Kept",
    "Level",
    "Masker",
    "Parting",
    "Profile",
    "Profiled",
    "Rate",
    "Scores",
    "Suspect",
    "credentials_of",
    "diagnose",
    "diagnose_trials",
    "group_causes",
    "make_profile",
    "where_they_part",
]
