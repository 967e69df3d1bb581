"""Sorts a task's trials into those that cannot be accepted, and groups that left the same rows."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, field, replace
from typing import Any

from everyrun.authoring.expected_rows import ExpectedRows
from everyrun.authoring.fresh_values import FreshValues
from everyrun.engine import TaskFixture, prepare
from everyrun.engine.play import mark_errored
from everyrun.engine.prepare import play_solution
from everyrun.engine.regrader import Regrader
from everyrun.grading import AnyOf, ExactChanges, ListedChanges, each_grader
from everyrun.records import Evidence, Ignored, InputError, Limits, Run, Trial, TrialSpec
from everyrun.sandbox import Sandbox
from everyrun.store import restored
from everyrun.suites.forms import EditForm
from everyrun.suites.tasks import read_edit


@dataclass(slots=True)
class TrialGroup:
    """Trials that all pass one list of changes."""

    changes: list[dict[str, Any]]
    """As `expect.changes` takes them."""
    trials: list[int]
    left_out: dict[str, str]
    """By `table.column`, why any value will do."""
    fits_solution: bool = True

    @property
    def grader(self) -> ListedChanges:
        return ListedChanges([read_edit(EditForm(**entry), "") for entry in self.changes])


@dataclass(slots=True)
class Candidates:
    """What could become one task's expectation."""

    fixture: TaskFixture
    groups: list[TrialGroup] = field(default_factory=list)
    """The largest first. The first trial of each is the one that its changes were taken from."""
    refused: dict[int, str] = field(default_factory=dict)
    """By trial, why it cannot be accepted."""


async def find_candidates(
    run: Run, fixture: TaskFixture, trials: Sequence[Trial], free: Ignored, first: int | None
) -> Candidates:
    """Grade the trials by today's other checks, and group those that pass. `first` leads its group.

    The suite must be started.
    """
    found, environment = Candidates(fixture), fixture.suite.environment
    if why := _why_not_task(run, fixture):
        found.refused = {trial.number: why for trial in trials}
        return found
    others = tuple(g for g in fixture.task.graders if not isinstance(g, ListedChanges))
    task = replace(fixture.task, graders=others, expects_solution=False, draft=False, solution=None)
    prepared, _ = await prepare(replace(fixture, task=task), Limits())
    # With no judge on either side, the judge's stored answers stand.
    regrader = Regrader(replace(run, models={}), {fixture.key: prepared}, None)
    fit = []
    for trial in sorted(trials, key=lambda trial: (trial.number != first, trial.number)):
        if why := await _why_not_trial(trial, regrader):
            found.refused[trial.number] = why
        else:
            fit.append(trial)

    fresh = FreshValues(fixture.task, [trial for trial in trials if trial.outcome != "errored"])
    async with environment.open(fixture.task, Limits()) as start:
        graded: list[tuple[TrialGroup, ExactChanges]] = []
        for trial in fit:
            for group, grader in graded:
                if not await _difference(grader, trial, start, environment.ignored):
                    group.trials.append(trial.number)
                    break
            else:
                rows = ExpectedRows(trial, start.schema, environment.ignored, fresh, free)
                try:
                    graded.append(await _new_group(rows, start))
                except InputError as error:
                    found.refused[trial.number] = str(error).rstrip(".")
        if graded and fixture.task.solution is not None:
            solved = await play_solution(fixture, start, Limits())
            for group, grader in graded:
                group.fits_solution = not await _difference(
                    grader, solved, start, environment.ignored
                )
    found.groups = sorted((group for group, _ in graded), key=lambda group: -len(group.trials))
    return found


def _why_not_task(run: Run, fixture: TaskFixture) -> str | None:
    planned = next(each for each in run.plan if (each.suite, each.task) == fixture.key)
    if planned.digest != fixture.suite.digest(fixture.task):
        return "the task's start state, request or user has changed since. Run it again"
    choices = [grader for grader in fixture.task.graders if isinstance(grader, AnyOf)]
    if any(isinstance(grader, ListedChanges) for grader in each_grader(choices)):
        return "the task lists its changes under `any_of`. Edit that, or remove it"
    return None


async def _why_not_trial(stored: Trial, regrader: Regrader) -> str | None:
    if stored.outcome == "errored":
        return f"it errored: {stored.problem}"
    if stored.uncertain or stored.ended in (None, "interrupted", "damaged", "turn_limit"):
        return "it did not run to its end"
    trial = restored(deepcopy(stored))[0]
    try:
        await regrader.grade_again(TrialSpec.of(trial.key), trial)
    except InputError as error:
        mark_errored(trial, error)
    if trial.outcome == "passed":
        return None
    verb = "fails" if trial.outcome == "failed" else "cannot be graded by"
    return f"it {verb} `{trial.failed_check or 'expect'}`: {trial.problem}"


async def _new_group(rows: ExpectedRows, start: Sandbox) -> tuple[TrialGroup, ExactChanges]:
    """Raises InputError unless the trial passes the list that was made from it."""
    group = TrialGroup(rows.entries(), [rows.trial.number], rows.left_out)
    grader = await group.grader.prepare(start, rows.ignored)
    if difference := await _difference(grader, rows.trial, start, rows.ignored):
        raise InputError(f"its rows cannot be listed so that it passes: {difference}")
    return group, grader


async def _difference(grader: ExactChanges, trial: Trial, start: Sandbox, ignored: Ignored) -> str:
    return (await grader.grade(Evidence(trial, start, ignored))).message
