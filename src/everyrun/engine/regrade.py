"""`regrade`: grades a run's stored trials with today's checks, and no call to the agent."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from tempfile import TemporaryFile

from everyrun.agents import Noop
from everyrun.backends import stopping_when_full
from everyrun.credentials import MASK
from everyrun.engine.participants import Participants, judge_of
from everyrun.engine.prepare import TaskFixture, in_parallel, planned_fixtures, prepare_all
from everyrun.engine.regrader import Regrader, check_digests, lacks_what_is_graded
from everyrun.engine.run_inputs import refuse_measurement, verify_same_copies
from everyrun.engine.startup import load_suites, started
from everyrun.engine.task_digests import add_task_digests
from everyrun.environ import giving
from everyrun.models import Models
from everyrun.models.endpoint import resolve
from everyrun.records import VERSION, InputError, Run, Trial, TrialSpec, first_few
from everyrun.stats import parse_gate, verify_gates
from everyrun.store import Store, decode, encode, restored
from everyrun.suites import Suite

_BATCH = 256


async def regrade_run(
    old: Run, trials: Iterable[Trial], store: Store, *, force: bool = False
) -> Run:
    """A new run with the trials of `old`. Its options name the suites, the judge and the gates."""
    old = restored(old)[0]
    with giving({name: text for name, text in old.options.env.items() if MASK not in text}):
        return await _regrade(old, trials, store, force)


async def _regrade(old: Run, trials: Iterable[Trial], store: Store, force: bool) -> Run:
    options = old.options
    refuse_measurement(old)
    if not options.suites:
        raise InputError(f"run {old.id} was imported from another tool, so it has no suite.")
    for text in options.require:
        parse_gate(text).validate(options)
    suites = load_suites(options.suites, options.python, options.isolate, options.tasks_from)
    fixtures = planned_fixtures(old, suites)
    tasks = {fixture.key: fixture.task for fixture in fixtures}
    now = ((planned, tasks[planned.suite, planned.task]) for planned in old.plan)
    old = replace(old, plan=[replace(p, tags=task.tags, draft=task.draft) for p, task in now])
    verify_gates(old)
    warnings = _verify_same_start(old, fixtures, force)
    unmasker = _Unmasker(old, suites, force, warnings)
    # Through a file, so that the new run is stored whole or not at all, and is never all in memory.
    with stopping_when_full(), TemporaryFile() as spool:
        async with Models() as models, started(suites, options.but(tasks=(), tags=())):
            warnings += verify_same_copies(old, suites, force)
            model = judge_of(options, models)
            participants = Participants.only(Noop(), model)
            prepared = await prepare_all(
                fixtures, participants, replace(options, faults=(), inject=False)
            )
            await participants.verify()
            by_task = {fixture.key: fixture for fixture in prepared}
            regrader = Regrader(old, by_task, model, force=force)

            async def regrade(trial: Trial) -> bytes:
                trial, gradable = unmasker.trial(trial)
                if gradable and trial.ended not in (None, "damaged"):
                    before = encode(trial)
                    spent = trial.usage.pop("judge", None)
                    kept = await regrader.grade_again(TrialSpec.of(trial.key), trial)
                    if kept and spent:
                        trial.spend("judge", spent)
                    if trial.outcome == "errored" and unmasker.same_checks:
                        trial = _verdict_to_keep(decode(Trial, before), trial, warnings)
                return f"{encode(trial)}\n".encode()

            remaining = iter(trials)
            while lines := await in_parallel(regrade, islice(remaining, _BATCH)):
                spool.writelines(lines)
            hashed = replace(old)
            await add_task_digests(hashed, prepared)  # While the backends are still up.
        if count := regrader.kept_despite_difference:
            warnings.append(
                f"In {count} of its trials a check that has not changed gave another result on the "
                "rebuilt state, and the first was kept. If the check depends on something that has "
                "changed, add --force."
            )
        run = _new_run(hashed, suites, warnings)
        run.plan = [replace(p, checks=check_digests(by_task[p.suite, p.task])) for p in run.plan]
        run.models |= participants.describe()
        spool.seek(0)
        store.add_run(run, (decode(Trial, line) for line in spool))
    return run


def _verdict_to_keep(old: Trial, errored: Trial, warnings: list[str]) -> Trial:
    """With the same checks a verdict stands, or `resume` would give the agent a second try."""
    if old.outcome == "errored":
        return errored
    warning = "Some trials cannot be graded again. No check has changed, so their verdicts stand."
    if warning not in warnings:
        warnings.append(warning)
    return old


def _verify_same_start(run: Run, fixtures: Sequence[TaskFixture], force: bool) -> list[str]:
    """Refuse tasks whose start state or request has changed. With `force`, returns a warning."""
    digests = {(planned.suite, planned.task): planned.digest for planned in run.plan}
    changed = [c.task.id for c in fixtures if digests[c.key] != c.suite.digest(c.task)]
    if not changed:
        return []
    names = first_few(changed, 5)
    cause = f"The start state or the request has changed since run {run.id}, for: {names}."
    if not force:
        raise InputError(
            f"{cause} Its trials answered another question. Run again, or add --force."
        )
    return [cause]


def _new_run(old: Run, suites: Sequence[Suite], warnings: list[str]) -> Run:
    return replace(
        old,
        created_at="",
        origin="regrade",
        source=old.id,
        matrix=None,
        version=VERSION,
        options=replace(old.options, suites=tuple(suite.source for suite in suites)),
        suites=[suite.fingerprint for suite in suites],
        models=dict(old.models),
        warnings=[*old.warnings, *warnings],
    )


class _Unmasker:
    """Puts masked values back in stored trials, so that a mask is never graded in their place."""

    def __init__(self, run: Run, suites: Sequence[Suite], force: bool, warnings: list[str]) -> None:
        self._run, self._force, self._warnings = run, force, warnings
        then = [each.hash for each in run.suites], run.models.get("judge", {}).get("model")
        judge = run.options.judge_model and resolve(run.options.judge_model).name
        self.same_checks = then == ([suite.fingerprint.hash for suite in suites], judge)

    def trial(self, stored: Trial) -> tuple[Trial, bool]:
        """The trial with its values, and whether to grade it again. If not, its verdict stands."""
        if MASK not in encode([stored.steps, stored.changes]):
            return stored, True
        trial, missing = restored(stored)
        if missing and self.same_checks:
            return stored, False
        if lacks_what_is_graded(trial, missing):
            self._refuse(trial, sorted(set().union(*missing.values())))
        return trial, True

    def _refuse(self, trial: Trial, names: list[str]) -> None:
        if not self._force:
            which = f"the value of {' and '.join(names)}" if names else "the password"
            raise InputError(
                f'trial {trial.number} of "{trial.task}" wrote or said a password, which was not '
                f"stored, and the checks have changed. Put {which} as it was in run {self._run.id} "
                f"in a variable such as RUN_SECRET, or add --force to grade {MASK} in its place."
            )
        warning = f"Some trials were graded with {MASK} in place of a password that was not stored."
        if warning not in self._warnings:
            self._warnings.append(warning)
