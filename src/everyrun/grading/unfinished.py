"""What can be said of a trial that was interrupted before its agent had finished."""

from collections.abc import Sequence
from dataclasses import replace

from everyrun.grading.calls import NeverCalls
from everyrun.grading.schema import SchemaChanges
from everyrun.grading.state import ExactChanges, NoChangesBeforeTurn
from everyrun.grading.transcript import NeverSays
from everyrun.records import SCHEMA, Check, Diff, Evidence, Grader

_PROHIBITIONS = (NeverCalls, NeverSays, NoChangesBeforeTurn)


async def already_failed(grader: Grader, evidence: Evidence) -> Check | None:
    """The failed check, if a prohibition is broken, or a write is outside what is expected.

    A wrong value in a cell that is meant to change does not count: it may be a step on the way.
    """
    if isinstance(grader, _PROHIBITIONS):
        check = await grader.grade(evidence)
        return check if check.passed is False else None
    if isinstance(grader, ExactChanges | SchemaChanges):
        check, to_do = await grader.grade(evidence), await _to_do(grader, evidence)
        if stray := [diff for diff in check.diffs if not _is_touched(diff, to_do)]:
            return replace(check, message=str(stray[0]), diffs=stray)
    return None


async def is_on_course(graders: Sequence[Grader], evidence: Evidence) -> bool:
    """Whether the rows written so far are known to be part of a right outcome."""
    if all(c.table == SCHEMA for c in evidence.ignored.compared(evidence.trial.changes)):
        return True
    for grader in graders:
        if isinstance(grader, ExactChanges):
            to_do = await _to_do(grader, evidence)
            if all(diff in to_do for diff in (await grader.grade(evidence)).diffs):
                return True
    return False


async def _to_do(grader: Grader, evidence: Evidence) -> list[Diff]:
    """How the start state differs from the right one."""
    untouched = replace(evidence, trial=replace(evidence.trial, changes=[]))
    return (await grader.grade(untouched)).diffs


def _is_touched(diff: Diff, to_do: Sequence[Diff]) -> bool:
    same_row = [each for each in to_do if (each.table, each.row) == (diff.table, diff.row)]
    if diff.column is not None:
        return any(each.column in (None, diff.column) for each in same_row)
    if diff.expected is None:  # A row that should not be there: too many, or not deleted yet.
        return any(each.column is None and each.expected is None for each in same_row)
    return bool(same_row)
