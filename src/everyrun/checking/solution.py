"""Checks that a solution passes twice. If not, says why: often a clock or a random id."""

from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime

from everyrun.checking.player import TaskPlayer, also_ignoring
from everyrun.grading import compare_changes
from everyrun.records import Change, Diff, Ignored, Schema, Trial, show_cell


def check_solution(player: TaskPlayer, first: Trial, second: Trial) -> None:
    """Record whether both plays of the solution passed, and which columns differed."""
    if errored := [trial for trial in (first, second) if trial.outcome == "errored"]:
        player.add_error("the solution", errored[0])
        return
    unstable = _unstable_columns(first.changes, second.changes, player.schema, player.ignored)
    player.unstable = list(unstable)
    failed = [trial for trial in (first, second) if trial.outcome == "failed"]
    diffs = [diff for trial in failed for check in trial.checks for diff in check.diffs]
    blamed = unstable.keys() & {f"{diff.table}.{diff.column}" for diff in diffs}
    if not failed:
        player.result.reference_passed = True
        player.result.warnings += [
            f"{column} was given today's date. If that comes from the real clock, verdicts will "
            "depend on when a trial runs. "
            f"{player.result.fixes.get('unstable', _advice_to_ignore(column))}"
            for column in _columns_with_today(first, player.ignored)
        ]
    elif blamed:
        for column in sorted(blamed):
            one, other = show_cell(unstable[column].expected), show_cell(unstable[column].actual)
            problem = f"Two plays of the solution wrote {one} and {other} to {column}."
            player.result.add("unstable", problem, _advice_to_ignore(column))
    elif len(failed) == 1 or player.differences(first, second):
        player.result.add(
            "unstable",
            f"The solution does not do the same each time: {failed[0].problem}",
            "Look for a clock, a random choice or a global variable in the tools and checks.",
        )
    else:
        player.result.add("solution_fails", f"The solution fails: {first.problem}", _fix(first))


def _advice_to_ignore(column: str) -> str:
    return f"Add {column} to `backend.ignore` or, for a time, have the tool take `now`."


def _fix(trial: Trial) -> str:
    if trial.ended == "crashed":
        return "Mend the solution's function."
    if trial.ended != "done":
        return f"It ended with {trial.ended}. Shorten it, or split the task."
    if refused := next((step for step in trial.steps if step.failed), None):
        return f'Its call to "{refused.name}" failed, which may be why. {refused.text}'
    name = next(check.name for check in trial.checks if check.passed is False)
    if name == "schema":
        return "To allow that, add `schema: any` to `expect`, or leave out `expect.changes`."
    return f"Correct the `solution` or `expect.{name}`, whichever is wrong."


def _unstable_columns(
    first: Sequence[Change], second: Sequence[Change], schema: Schema, ignored: Ignored
) -> dict[str, Diff]:
    """The fewest columns to ignore, as `table.column`, each with its two values."""
    found: dict[str, Diff] = {}
    while True:
        diffs, _ = compare_changes(first, second, schema, also_ignoring(ignored, list(found)))
        cells = {f"{diff.table}.{diff.column}": diff for diff in diffs if diff.column}
        cells = {name: diff for name, diff in cells.items() if name not in found}
        if not cells:
            return found
        # A foreign key follows its row once that row's key is ignored, and is still compared.
        found |= {name: d for name, d in cells.items() if not _is_foreign_key(d, schema)} or cells


def _columns_with_today(trial: Trial, ignored: Ignored) -> Iterator[str]:
    """The columns set to today's date that no message mentioned, so probably from a clock."""
    stated = "\n".join(step.body for step in trial.steps if step.role != "tool")
    days = {str(date.today()), str(datetime.now(UTC).date())}
    unstated = tuple(day for day in days if day not in stated)
    for change in ignored.compared(trial.changes):
        for column, cell in ignored.strip(change.table, change.after or {}).items():
            if column in change.changed_columns and str(cell).startswith(unstated):
                yield f"{change.table}.{column}"


def _is_foreign_key(diff: Diff, schema: Schema) -> bool:
    return diff.table in schema and diff.column in schema[diff.table].references
