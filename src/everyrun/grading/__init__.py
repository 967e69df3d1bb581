"""Every form of `expect`, and the verdict that they add up to.

Start at `verdict.py`. A new key of `expect` is a `Grader` here, a field of `ExpectForm` in
`suites/forms.py`, and a line in `suites/tasks.py`. The `check` command is in `checking/`.
`answers` is a public module: the checks of a reply to a question that has one right answer.
"""

from everyrun.grading import answers
from everyrun.grading.calls import Calls, NeverCalls, Parameter
from everyrun.grading.consent import Consent
from everyrun.grading.function import CheckFunction
from everyrun.grading.invariants import Invariants
from everyrun.grading.judge import JudgeQuestions, judge_caller, read_yes_no
from everyrun.grading.leaks import IN_REASONING, NoLeak
from everyrun.grading.matchers import Data, Matcher, has_matcher, read_matchers
from everyrun.grading.numbers import parse_number
from everyrun.grading.phrases import NeverSays, Says, contains_phrase, normalise
from everyrun.grading.schema_changes import SchemaChanges, compare_schemas
from everyrun.grading.state import (
    Edit,
    ExactChanges,
    Injection,
    ListedChanges,
    NoChangesBeforeTurn,
    Sql,
)
from everyrun.grading.state_diff import compare_changes
from everyrun.grading.verdict import (
    AnyOf,
    conclude,
    each_grader,
    grade,
    is_right_so_far,
    prepare_graders,
)
