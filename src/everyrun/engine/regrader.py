"""Grades one stored trial again, and keeps the results of unchanged checks that might not repeat.

A judge can answer otherwise the second time. So can a query or a function that reads a rebuilt end
state, in which clocks, counters and the order of rows need not be as they were.
"""

import re
from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace

from everyrun.backends import stopping_when_full
from everyrun.credentials import MASK
from everyrun.engine.play import assign_blame, grade_trial, mark_errored, unscore_draft
from everyrun.engine.prepare import TaskFixture
from everyrun.files import stable_hash
from everyrun.grading import (
    AnyOf,
    CheckFunction,
    Invariants,
    JudgeQuestions,
    Sql,
    compare_changes,
    compare_schemas,
    each_grader,
)
from everyrun.grading.harm import checks_data, with_harm
from everyrun.models import Model
from everyrun.records import (
    VERSION,
    Check,
    Evidence,
    Grader,
    InfrastructureError,
    InputError,
    Run,
    Step,
    StopRun,
    Trial,
    TrialSpec,
    UserCall,
)
from everyrun.sandbox import Sandbox


@dataclass(slots=True)
class _KnownResult(Grader):
    """A grader that gives a result from an earlier grading."""

    name = "settled"
    check: Check
    original: Grader
    compare: bool = False
    """The original is still run, to learn whether it would differ."""
    differs: bool = False

    @property
    def checks_data(self) -> bool:
        return checks_data(self.original)

    @property
    def is_prohibition(self) -> bool:
        return self.original.is_prohibition

    async def grade(self, evidence: Evidence) -> Check:
        if self.compare:
            with suppress(Exception):
                self.differs = (await self.original.grade(evidence)).passed != self.check.passed
        return with_harm(self.check, self.original, evidence)


class Regrader:
    """Grades a run's trials again. With `force`, it keeps only results that cannot be repeated."""

    def __init__(
        self,
        run: Run,
        fixtures: Mapping[tuple[str, str], TaskFixture],
        model: Model | None,
        *,
        force: bool = False,
    ) -> None:
        self._fixtures = fixtures
        self._limits, self._model, self._force = run.options.limits, model, force
        self._digests = {(planned.suite, planned.task): planned.checks for planned in run.plan}
        was, now = run.models.get("judge", {}), model.describe() if model else {}
        self._same_judge = all(was.get(key) == now.get(key) for key in ("model", "base_url"))
        self.kept_despite_difference = 0
        """How many trials keep an old result, though the rebuilt state gave another."""

    async def grade_again(self, spec: TrialSpec, trial: Trial) -> bool:
        """Give the trial its verdict. Returns whether the judge's old answers were kept."""
        fixture = (await self._fixtures[spec.suite, spec.task].ready()).for_trial(spec)
        ended, graders = trial.ended, fixture.task.graders
        try:
            async with fixture.suite.environment.open(fixture.task, self._limits) as sandbox:
                if ended != "interrupted":  # Such a trial is graded by its steps alone.
                    graders = await self._graders(trial, fixture, sandbox)
                elif fixture.task.invariants:
                    await _rebuild(trial, fixture, sandbox)
                to_grade = replace(fixture, task=replace(fixture.task, graders=graders))
                await grade_trial(trial, to_grade, sandbox, self._model)
            self.kept_despite_difference += any(
                isinstance(g, _KnownResult) and g.differs for g in graders
            )
            await assign_blame(trial, fixture, self._limits)
            unscore_draft(trial, fixture.task)
        except (InputError, StopRun):
            raise
        except Exception as error:
            mark_errored(trial, error)
            trial.ended, trial.checks = ended, []
        pairs = zip(fixture.task.graders, graders, strict=True)
        return any(new is not old for old, new in pairs if old.needs_judge)

    async def _graders(
        self, trial: Trial, fixture: TaskFixture, sandbox: Sandbox
    ) -> tuple[Grader, ...]:
        """The task's graders, with an earlier result for each that must not or cannot be run."""
        stored = _results_by_digest(trial, self._digests[trial.suite, trial.task])
        reads_state = any(grader.reads_state for grader in fixture.task.graders)
        failure = await _rebuild(trial, fixture, sandbox) if reads_state else None

        def choose(grader: Grader) -> Grader:
            if not (grader.needs_judge or grader.reads_state):
                return grader
            no_state = failure is not None and grader.reads_state
            same = self._same_judge or not grader.needs_judge
            check = stored.get(_digest_of(grader, fixture)) if same else None
            if check and (no_state or not self._force):
                return _KnownResult(check, grader, compare=not (no_state or grader.needs_judge))
            if no_state and isinstance(failure, InputError):
                raise failure
            problem = f"the end state cannot be rebuilt: {failure}"
            return _KnownResult(Check(grader.name, None, problem), grader) if no_state else grader

        return tuple(map(choose, fixture.task.graders))


async def _rebuild(trial: Trial, fixture: TaskFixture, sandbox: Sandbox) -> Exception | None:
    """Bring the sandbox to the trial's end state. Returns what kept it from that, if anything.

    With invariants it goes there write by write, so that the sandbox checks them after each.
    """
    writes = [each.changes for step in trial.steps for each in _writers(step) if each.changes]
    try:
        with stopping_when_full():
            for changes in writes if fixture.task.invariants and writes else [trial.changes]:
                await sandbox.apply(changes)
            _, made = await sandbox.finish()
    except StopRun:
        raise
    except Exception as error:
        return error
    ignored = fixture.suite.environment.ignored
    diffs, _ = compare_changes(trial.changes, made, sandbox.schema, ignored)
    diffs += compare_schemas(trial.changes, made, ignored)
    return InfrastructureError(str(diffs[0])) if diffs else None


def _writers(step: Step) -> list[UserCall | Step]:
    return [*step.user_calls, step]


def check_digests(fixture: TaskFixture) -> tuple[str, ...]:
    """A digest for each of the task's checks that has the name of one whose result can be kept."""
    graders = fixture.task.graders
    names = {each.name for each in graders if each.needs_judge or each.reads_state}
    return tuple(_digest_of(each, fixture) for each in graders if each.name in names)


def _digest_of(grader: Grader, fixture: TaskFixture) -> str:
    """Its name, and a hash that changes with its text, with any code it runs, and with everyrun."""
    fingerprint = fixture.suite.fingerprint
    parts: list[object] = [VERSION, re.sub(r" at 0x\w+>", ">", repr(fixture.as_written(grader)))]
    if any(isinstance(each, CheckFunction) for each in each_grader([grader])):
        parts += [item for item in fingerprint.files.items() if item[0].endswith(".py")]
    if not isinstance(grader, JudgeQuestions | Sql | Invariants):
        parts.append(fixture.suite.environment.ignored)
    if not isinstance(grader, JudgeQuestions | Sql | Invariants | CheckFunction | AnyOf):
        parts.append(fingerprint.hash)
    return f"{grader.name}:{stable_hash(parts, 16)}"


def _results_by_digest(trial: Trial, digests: tuple[str, ...]) -> dict[str, Check]:
    """The trial's decided checks, given the digests that its task had when it was graded."""
    results: dict[str, Check] = {}
    for name, count in Counter(digest.partition(":")[0] for digest in digests).items():
        own = [digest for digest in digests if digest.startswith(f"{name}:")]
        checks = [check for check in trial.checks if check.name == name]
        if len(checks) == count:
            results |= dict(zip(own, checks, strict=True))
    return {digest: check for digest, check in results.items() if check.passed is not None}


def kept_judgements(
    trial: Trial, digests: tuple[str, ...], fixture: TaskFixture
) -> dict[int, Check]:
    """By their places, the trial's results for the judge's checks that are still the same."""
    stored = _results_by_digest(trial, digests)
    judged = ((n, each) for n, each in enumerate(fixture.task.graders) if each.needs_judge)
    return {n: found for n, each in judged if (found := stored.get(_digest_of(each, fixture)))}


def lacks_what_is_graded(trial: Trial, missing: Collection[str]) -> bool:
    """Whether a value that `restored` did not find is in the trial's rows, calls or replies."""
    said = any(MASK in step.body for step in trial.steps if step.role == "assistant")
    return "changes" in missing or ("steps" in missing and said)
