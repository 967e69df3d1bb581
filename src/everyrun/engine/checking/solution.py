"""Says why a solution that was played twice did not pass twice."""

from everyrun.engine.checking.bench import Bench
from everyrun.engine.checking.stability import columns_with_today, unstable_columns
from everyrun.records import Trial, show_cell


def check_solution(bench: Bench, first: Trial, second: Trial) -> None:
    if errored := [trial for trial in (first, second) if trial.outcome == "errored"]:
        bench.add_error("the solution", errored[0])
        return
    unstable = unstable_columns(first.changes, second.changes, bench.schema, bench.ignored)
    bench.unstable = list(unstable)
    failed = [trial for trial in (first, second) if trial.outcome == "failed"]
    diffs = [diff for trial in failed for check in trial.checks for diff in check.diffs]
    blamed = unstable.keys() & {f"{diff.table}.{diff.column}" for diff in diffs}
    if not failed:
        bench.result.reference_passed = True
        bench.result.warnings += [
            f"{column} was given today's date. If that comes from the real clock, verdicts will "
            "depend on when a trial runs. "
            f"{bench.result.fixes.get('unstable', _ignore(column))}"
            for column in columns_with_today(first, bench.ignored)
        ]
    elif blamed:
        for column in sorted(blamed):
            one, other = show_cell(unstable[column].expected), show_cell(unstable[column].actual)
            problem = f"Two plays of the solution wrote {one} and {other} to {column}."
            bench.result.add("unstable", problem, _ignore(column))
    elif len(failed) == 1 or bench.differences(first, second):
        bench.result.add(
            "unstable",
            f"The solution does not do the same each time: {failed[0].problem}",
            "Look for a clock, a random choice or a global variable in the tools and checks.",
        )
    else:
        bench.result.add("solution_fails", f"The solution fails: {first.problem}", _fix(first))


def _ignore(column: str) -> str:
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
