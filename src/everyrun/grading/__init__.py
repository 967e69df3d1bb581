"""Every form of `expect`, and the verdict that they add up to.

`answers` is a public module: the checks of a reply to a question that has one right answer.
"""

from everyrun.grading import answers
from everyrun.grading.calls import Calls, NeverCalls, Parameter
from everyrun.grading.extraction import parse_number
from everyrun.grading.function import CheckFunction
from everyrun.grading.injection import Injection
from everyrun.grading.judge import Judge, asker, read_yes_no
from everyrun.grading.leaks import IN_REASONING, NoLeak
from everyrun.grading.phrases import normalise
from everyrun.grading.schema import SchemaChanges, compare_schemas
from everyrun.grading.state import Edit, ExactChanges, ListedChanges, NoChangesBeforeTurn, Sql
from everyrun.grading.state_diff import compare_changes
from everyrun.grading.transcript import NeverSays, Says
from everyrun.grading.unfinished import is_on_course
from everyrun.grading.verdict import AnyOf, conclude, each_grader, grade, prepare_graders

__all__ = [
    "IN_REASONING",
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
    "NoLeak",
    "Parameter",
    "Says",
    "SchemaChanges",
    "Sql",
    "answers",
    "asker",
    "compare_changes",
    "compare_schemas",
    "conclude",
    "each_grader",
    "grade",
    "is_on_course",
    "normalise",
    "parse_number",
    "prepare_graders",
    "read_yes_no",
]
