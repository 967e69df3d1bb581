"""Finds the step at which a trial went wrong: by signals, by one call to a judge, or by forks.

`diagnose_trials` and `group_causes` never call a model, and serve reports.
"""

from everyrun.diagnosis.api import CHARACTERS_PER_TOKEN, Diagnoses, diagnose
from everyrun.diagnosis.bisection import PassCount
from everyrun.diagnosis.digest import DEFAULT_BUDGET
from everyrun.diagnosis.masking import Masker, credentials_of
from everyrun.diagnosis.offline import diagnose_trials
from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.profiling import ProfileResult, make_profile
from everyrun.diagnosis.proof import Move, Proof, ProofPoint, proof_of
from everyrun.diagnosis.proving import ProofProgress
from everyrun.diagnosis.results import (
    NO_CAUSE,
    Category,
    Cause,
    Diagnosis,
    Digest,
    DroppedSpan,
    Failure,
    Finding,
    Suspect,
    group_causes,
)
from everyrun.diagnosis.scoring import Rate
