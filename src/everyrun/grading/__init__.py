"""Every form of `expect`, and the verdict that they add up to."""

from everyrun.grading.function import CheckFunction
from everyrun.grading.injection import Injection
from everyrun.grading.judge import Judge, read_yes_no
from everyrun.grading.phrases import contains_phrase, normalise
from everyrun.grading.state import Edit, ExactChanges, ListedChanges, NoChangesBeforeTurn, Sql
from everyrun.grading.state_diff import compare_changes
from everyrun.grading.transcript import Calls, NeverCalls, NeverSays, Says
from everyrun.grading.verdict import AnyOf, each_grader, grade, prepare_graders

__all__ = [
    "AnyOf",
    "Calls",
    "CheckFunction",
    "Edit",
    "ExactChanges",
    "Injection",
    "Judge",
    "ListedChanges",
    "NeverCalls",
    "NeverSays",
    "NoChangesBeforeTurn",
    "Says",
    "Sql",
    "compare_changes",
    "contains_phrase",
    "each_grader",
    "grade",
    "normalise",
    "prepare_graders",
    "read_yes_no",
]
