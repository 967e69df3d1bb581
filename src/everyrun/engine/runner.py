"""Plays the trials that a run still lacks, and stores each as it ends."""

import asyncio
import time
from collections.abc import Iterable, Sequence
from contextlib import AsyncExitStack, nullcontext, suppress
from dataclasses import dataclass, field, replace
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.agents import NO_MODEL_CALL
from everyrun.engine.baselines import EarlyLooks
from everyrun.engine.options import jobs_that_fit, uses_workers
from everyrun.engine.participants import Participants
from everyrun.engine.play import play
from everyrun.engine.prepare import TaskFixture, in_parallel, suites_of
from everyrun.engine.regrader import Regrader, lacks_what_is_graded
from everyrun.engine.results import load_run
from everyrun.engine.run_inputs import forget_outputs
from everyrun.engine.schedule import PendingTrials, Scheduler, TrialSlots
from everyrun.environ import giving_to_task
from everyrun.models import CapReached, Models
from everyrun.processes import TimeLimit
from everyrun.records import (
    SCRIPT_GAP,
    AgentConfig,
    InputError,
    Refused,
    Run,
    RunOptions,
    StopRun,
    Trial,
    TrialKey,
    TrialSpec,
    Usage,
    Verdict,
    add_by_role,
)
from everyrun.stats import stops_tasks_early, summarize
from everyrun.store import Store, restored

ERRORS_IN_A_ROW = 100


@dataclass(slots=True)
class Progress:
    """How far a run has got. The runner updates it, and a display may read it from any thread."""

    run: Run | None = None
    """Set once the input has been accepted, and the run is in the store."""
    planned: int = 0
    passed: int = 0
    failed: int = 0
    errored: int = 0
    unscored: int = 0
    usage: Usage = field(default_factory=Usage)
    others: list["Progress"] = field(default_factory=list)
    """In a matrix, that of each run after the first."""
    _played: int = 0
    _started: float = 0.0

    def start(self, run: Run, passed: int, failed: int, unscored: int = 0) -> None:
        """The counts are of the trials that were stored before."""
        self.unscored = unscored
        self.planned = sum(planned.trials for planned in run.plan)
        self.passed, self.failed, self._started = passed, failed, time.monotonic()
        self.run = run

    def add(self, trial: Verdict) -> None:
        self._played += 1
        setattr(self, trial.outcome, getattr(self, trial.outcome) + 1)
        self.usage = sum(trial.usage.values(), self.usage)

    @property
    def done(self) -> int:
        return self.passed + self.failed + self.errored + self.unscored

    @property
    def seconds_left(self) -> float | None:
        if not self._played:
            return None
        return (time.monotonic() - self._started) / self._played * (self.planned - self.done)


class _GatesSettled(StopRun):
    """No trial that is left could change any gate."""


class PreparedRun(NamedTuple):
    """A run whose input has been checked, with all that playing it takes."""

    run: Run
    specs: Iterable[TrialSpec]
    """All its trials, those that are already stored too."""
    options: RunOptions
    """As this command gave them: `run.options` may have an earlier command's --stop-early."""
    fixtures: Sequence[TaskFixture]
    participants: Participants
    models: Models


async def play_runs(prepared: Sequence[PreparedRun], store: Store, progress: Progress) -> None:
    """Play stored runs side by side, within one -j and on one cluster.

    A run that is refused stops by itself. Refused is raised if they all are, or if one is
    refused once it has been played, since its results would not show that.
    """
    options = prepared[0].options
    jobs = min(jobs_that_fit(each.options, suites_of(each.fixtures)) for each in prepared)
    slots = TrialSlots(jobs, (each.run.id for each in prepared))
    progress.others = [Progress() for _ in prepared[1:]]
    refusals: list[tuple[Run, Refused]] = []

    async def play_one(each: PreparedRun, own: Progress) -> None:
        try:
            with giving_to_task(each.options.env):
                await Runner(each, store, own, slots, cluster).play()
        except Refused as refusal:
            refusals.append((each.run, refusal))
        finally:
            slots.arrive(each.run.id)

    async with AsyncExitStack() as stack:
        cluster = None
        if uses_workers(options):
            from everyrun.engine.workers.cluster import dask_client

            connecting = dask_client(options.cluster, options.processes or 1)
            cluster = await stack.enter_async_context(connecting)
        try:
            async with asyncio.TaskGroup() as group:
                for each, own in zip(prepared, [progress, *progress.others], strict=True):
                    group.create_task(play_one(each, own))
        except ExceptionGroup as errors:
            raise errors.exceptions[0] from None
    for run, refusal in refusals:
        if len(refusals) == len(prepared) or not run.stopped:
            raise refusal


class Runner:
    """Plays the trials that a run lacks, here or on workers, and stores each as it ends."""

    def __init__(
        self,
        prepared: PreparedRun,
        store: Store,
        progress: Progress,
        slots: TrialSlots,
        cluster: Any,
    ) -> None:
        """`cluster` is a Dask client, or None to play in this process."""
        run, specs, options, fixtures, participants, models = prepared
        self._store = store
        self._run = run
        self._fixtures = {fixture.key: fixture for fixture in fixtures}
        self._participants = participants
        self._models = models
        self._progress = progress
        stop_early = stops_tasks_early(options)
        self._pending = PendingTrials(specs, store.verdicts(run), stop_early, len(run.plan))
        self._looks = None
        if options.against:
            baseline = load_run(options.against, store=store.folder).summary
            self._looks = EarlyLooks(run, baseline, lambda: store.verdicts(run))
        self._slots, self._positions = slots, count(self._pending.passed + self._pending.failed)
        self._options = options
        self._uses_gateway = AgentConfig.of(options).uses_gateway
        self._suites = suites_of(fixtures)
        self._scheduler = Scheduler(
            self._play,
            self._keep,
            self._save,
            self._discard,
            jobs_that_fit(options, self._suites),
        )
        self._pool = None
        if cluster:
            from everyrun.engine.workers.pool import WorkerPool

            self._pool = WorkerPool(cluster, options, models, self._save, self._scheduler.stop)
        self._in_play: set[asyncio.Future[None]] = set()
        self._is_first = not self._pending.passed + self._pending.failed
        self._next_check_of_gates = self._next_check_of_files = 0.0
        self._graded = self._errors_in_a_row = 0
        self._wrote = self._should_have_written = self._crashed = False

    async def play(self) -> None:
        """Play until the run is done or stopped. Raises Refused if that comes before any result."""
        run, options = self._run, self._options
        run.stopped, run.settled, run.regressed_at = None, False, None
        # Now, or a kill would keep a resume's trials and lose its --stop-early and its warnings.
        self._store.update_run(run)
        pending = self._pending
        self._progress.start(run, pending.passed, pending.failed, pending.unscored)
        folder, fixtures = Path(run.directory or ""), list(self._fixtures.values())
        try:
            async with TimeLimit(options.max_seconds):
                await in_parallel(self._grade_again, self._pending.ungraded)
                pool = self._pool
                async with (
                    pool.started(folder, fixtures, self._participants) if pool else nullcontext()
                ):
                    self._slots.arrive(run.id)
                    await self._scheduler.run(iter(self._pending))
        except TimeoutError:
            run.stopped = f"The time limit of {options.max_seconds:g} s was reached."
        except _GatesSettled:
            run.settled = True
        except StopRun as stop:
            run.stopped = str(stop)
            if isinstance(stop, Refused) and not self._graded:
                raise
        except asyncio.CancelledError:
            run.stopped = "Interrupted."
            raise
        finally:
            self._record_ending()
        self._verify_model_was_called()

    def _verify_model_was_called(self) -> None:
        """Raise Refused if the run bears the name of a model that had no part in it."""
        if self._uses_gateway and self._options.model:
            verdicts = self._store.verdicts(self._run)
            marks = [{mark.kind for mark in verdict.marks} for verdict in verdicts]
            if marks and all("no_model_call" in kinds for kinds in marks):
                raise Refused(f"Run {self._run.id} did not test --model: {NO_MODEL_CALL}.")

    async def _grade_again(self, key: TrialKey) -> None:
        """Grade a stored trial whose check or judge broke. To replay it would be a second try."""
        stored = self._store.trials(self._run, key.suite, key.task)
        (found,) = [each for each in stored if each.key == key]
        trial, missing = restored(found)
        if lacks_what_is_graded(trial, missing):  # It can only be played again, with no gate on it.
            self._store.save(self._run, replace(found, uncertain=True), graded_again=True)
            return
        with suppress(InputError):  # As when the backend cannot rebuild an end state.
            regrader = Regrader(self._run, self._fixtures, self._participants.judge_model)
            await regrader.grade_again(TrialSpec.of(key), trial)
            self._store.save(self._run, trial, graded_again=True)
            self._progress.add(trial)
            self._pending.leave_out(trial)

    async def _play(self, spec: TrialSpec, trial: Trial) -> None:
        try:
            async with self._slots.taken(next(self._positions)):
                self._models.budget.check()
                self._in_play.add(over := asyncio.get_running_loop().create_future())
                try:
                    await (self._pool.play if self._pool else self._play_here)(spec, trial)
                finally:
                    self._in_play.remove(over)
                    over.set_result(None)
        except CapReached:
            # Use what is paid for. An agent stops at its next call, if that passes through us.
            if self._in_play and (self._uses_gateway or not self._participants.external):
                await asyncio.wait(self._in_play)
            await self._models.idle()
            raise

    async def _play_here(self, spec: TrialSpec, trial: Trial) -> None:
        fixture = self._fixtures[spec.suite, spec.task]
        await play(spec, fixture, self._participants, self._options, trial)

    def _save(self, trial: Trial) -> None:
        if (now := time.monotonic()) >= self._next_check_of_files:
            if forget_outputs(self._run, first=self._is_first):
                self._store.update_run(self._run)
            self._is_first = False
            self._next_check_of_files = now + 50 * (time.monotonic() - now)  # 2% of the time.
        self._store.save(self._run, trial)

    def _keep(self, trial: Trial) -> None:
        self._save(trial)
        self._progress.add(trial)
        self._pending.note(trial)
        self._wrote |= bool(trial.changes)
        cut_short = trial.ended == "crashed" or any(m.kind == SCRIPT_GAP for m in trial.marks)
        self._should_have_written |= trial.failure_kind == "no_write" and not cut_short
        self._crashed |= trial.ended == "crashed"
        errored = trial.outcome == "errored"
        self._graded += not errored
        self._errors_in_a_row = self._errors_in_a_row + 1 if errored else 0
        if self._errors_in_a_row == ERRORS_IN_A_ROW:
            raise StopRun(f"{ERRORS_IN_A_ROW} trials in a row errored. The last: {trial.problem}")
        if self._participants.external:
            self._models.budget.note_trial(trial)
        if self._options.stop_early and self._options.require and self._gates_are_settled():
            raise _GatesSettled
        if self._looks:
            self._looks.look(self._pending)

    def _gates_are_settled(self) -> bool:
        """Only once every task has its trial 0, so that pass@1 owes nothing to the stop."""
        if self._progress.done < self._next_check_of_gates:
            return False
        # A summary reads every verdict, so look again only when the run has grown by a twentieth.
        self._next_check_of_gates = self._progress.done * 1.05
        summary = summarize(self._run, self._store.verdicts(self._run))
        settled = all(gate.status != "incomplete" for gate in summary.gates)
        return settled and bool(summary.tasks) and summary.pass_at_k[1].n == summary.tasks

    def _discard(self, trial: Trial) -> None:
        self._run.discarded_usage = add_by_role([self._run.discarded_usage, trial.usage])

    def _record_ending(self) -> None:
        """Store how the run ended, its warnings, and the models that answered."""
        run = self._run
        forget_outputs(run, first=False)
        if self._progress.done - self._progress.errored == self._progress.planned:
            run.stopped, run.settled = None, False
            run.options = replace(run.options, stop_early=False)  # Every figure is unbiased now.
        environments = [suite.environment for suite in self._suites]
        warnings = [*self._models.warnings, *(w for each in environments for w in each.warnings)]
        warnings += self._pool.warnings if self._pool else []
        own_connection = self._participants.external or (
            not self._participants.scripted and any(each.servers for each in environments)
        )
        if own_connection and self._should_have_written and not self._wrote:
            warnings.append(
                "No trial touched its database. Check that the agent and its tools use the "
                "trial's own (db_url or EVERYRUN_DB_URL), and that they commit."
            )
        if self._crashed and self._options.cluster:
            warnings.append(
                "The agent crashed in some trials on the cluster. Check that it was not for want "
                "of a file or a package that only your own machine has."
            )
        run.warnings = list(dict.fromkeys([*run.warnings, *warnings]))
        on_workers = self._pool.models_seen if self._pool else ()
        for models in (self._participants.describe(), *on_workers):
            for role, described in models.items():
                run.models[role] = _merged(run.models.get(role, {}), described)
        try:
            self._store.update_run(run)
        except StopRun as stop:
            run.stopped = run.stopped or str(stop)


def _merged(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Keeps the model versions that were seen before a resume, or by another worker."""
    return {
        name: sorted({*earlier.get(name, ()), *value}) if isinstance(value, list) else value
        for name, value in now.items()
    }
