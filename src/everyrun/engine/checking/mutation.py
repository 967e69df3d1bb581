"""Plays wrong versions of a solution, each of which must fail."""

from everyrun.agents import Agent, Replay, as_script, find_mutants
from everyrun.engine.checking.bench import Bench
from everyrun.engine.checking.graders import RightStates
from everyrun.engine.checking.wrong_agents import row_mutants
from everyrun.records import Diff, Solution, Trial


async def check_mutants(bench: Bench, solution: Trial) -> None:
    if not bench.ignored.compared(solution.changes):
        return
    await _play_mutants(bench, solution)
    if not bench.result.mutants_tried:
        bench.result.warnings.append(
            f'No mutant of "{bench.result.name}" left a wrong state, so its checks of the state '
            "are untested."
        )


async def _play_mutants(bench: Bench, solution: Trial) -> None:
    by_calls = await _can_be_replayed(bench, solution)
    async with bench.case.suite.environment.open(bench.case.task, bench.options.limits) as start:
        calls = await find_mutants(solution.steps, start, solution.changes) if by_calls else []
        rows = [] if by_calls else list(row_mutants(solution.changes, start, bench.ignored))
    for row_mutant in rows:
        await _try(bench, solution, row_mutant, row_mutant.description)

    # Where steps carry no changes, a call is known to be a lookup once dropping it does nothing.
    guessing, is_lookup = not any(step.changes for step in solution.steps), False
    for mutant in calls:
        if mutant.kind == "dropped" or not is_lookup:
            differs = await _try(bench, solution, Replay(mutant.script), mutant.description)
            is_lookup = guessing and mutant.kind == "dropped" and not differs


async def _can_be_replayed(bench: Bench, solution: Trial) -> bool:
    """A Python function may write around the tools, or pass on ids that were drawn at random."""
    if not isinstance(bench.case.task.solution, Solution):
        return True
    replay = await bench.play_wrong(Replay(as_script(solution.steps)))
    return replay.outcome == "passed" and not bench.differences(solution, replay)


async def _try(bench: Bench, solution: Trial, mutant: Agent, description: str) -> bool:
    """Count the mutant if it leaves a wrong state. False if it leaves the solution's."""
    trial = await bench.play_wrong(mutant)
    diffs = bench.differences(solution, trial)
    if not diffs:
        return False
    if RightStates.reached_by(trial) - RightStates.reached_by(solution):
        return True
    bench.result.mutants_tried += 1
    if trial.outcome == "failed":
        bench.result.mutants_caught += 1
    elif trial.outcome == "errored":
        bench.add_error(f"a mutant in which {description}", trial)
    else:
        problem = f"It still passes when {description}. Unnoticed: {diffs[0]}"
        bench.result.add("mutant_survives", problem, _fix(diffs[0]))
    return True


def _fix(diff: Diff) -> str:
    if diff.column is None:
        return f"List the rows of {diff.table} that change under `expect.changes`."
    column = f"{diff.table}.{diff.column}"
    return f"Give {column} in `expect.changes`. If any value is right, add it to `backend.ignore`."
