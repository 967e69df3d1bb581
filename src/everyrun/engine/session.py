"""Plays the trials that a run still lacks, and stores each as it ends."""

import asyncio
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from everyrun.engine.cast import Cast
from everyrun.engine.play import Case, play
from everyrun.engine.progress import Progress
from everyrun.engine.schedule import Scheduler
from everyrun.models import Models
from everyrun.records import Refused, Run, StopRun, Trial, TrialKey, add_by_role
from everyrun.store import Store

ERRORS_IN_A_ROW = 100


class Session:
    def __init__(
        self,
        store: Store,
        run: Run,
        cases: Sequence[Case],
        cast: Cast,
        models: Models,
        progress: Progress,
    ) -> None:
        self._store = store
        self._run = run
        self._cases = {(case.suite.name, case.task.id): case for case in cases}
        self._cast = cast
        self._models = models
        self._progress = progress
        self._graded = self._errors_in_a_row = 0
        self._wrote = self._should_have_written = False

    async def play(self) -> None:
        """Returns when the run is done or stopped, but raises a Refused before any result."""
        run, options = self._run, self._run.options
        keys = self._remaining()
        run.stopped = None
        scheduler = Scheduler(self._play, self._keep, self._discard, self._jobs())
        try:
            async with asyncio.timeout(options.max_seconds):
                await scheduler.run(keys)
        except TimeoutError:
            run.stopped = f"The time limit of {options.max_seconds:g} s was reached."
        except StopRun as stop:
            run.stopped = str(stop)
            if isinstance(stop, Refused) and not self._graded:
                raise
        except asyncio.CancelledError:
            run.stopped = "Interrupted."
            raise
        finally:
            self._wrap_up()

    def _jobs(self) -> int:
        capacities = (case.suite.environment.backend.capacity for case in self._cases.values())
        return min([self._run.options.jobs, *filter(None, capacities)])

    def _remaining(self) -> Iterator[TrialKey]:
        """Trial 0 of every task, then trial 1, and so on: a run that is cut off covers them all."""
        plan = self._run.plan
        graded = {
            v.key: v.outcome for v in self._store.verdicts(self._run) if v.outcome != "errored"
        }
        outcomes = Counter(graded.values())
        self._progress.start(self._run, outcomes["passed"], outcomes["failed"])
        return (
            key
            for number in range(max(planned.trials for planned in plan))
            for planned in plan
            if number < planned.trials
            and (key := TrialKey(planned.suite, planned.task, planned.variant, number))
            not in graded
        )

    async def _play(self, trial: Trial) -> None:
        self._models.check_budget()
        await play(trial, self._cases[trial.suite, trial.task], self._cast, self._run.options)

    def _keep(self, trial: Trial) -> None:
        self._store.save(self._run, trial)
        self._progress.add(trial)
        self._wrote |= bool(trial.changes)
        self._should_have_written |= trial.failure_kind == "no_write"
        errored = trial.outcome == "errored"
        self._graded += not errored
        self._errors_in_a_row = self._errors_in_a_row + 1 if errored else 0
        if self._errors_in_a_row == ERRORS_IN_A_ROW:
            raise StopRun(f"{ERRORS_IN_A_ROW} trials in a row errored. The last: {trial.problem}")
        if self._run.options.max_cost and any(usage.cost is None for usage in trial.usage.values()):
            raise StopRun("A trial's cost is not known, so --max-cost cannot be kept.")

    def _discard(self, trial: Trial) -> None:
        spent = {role: usage for role, usage in trial.usage.items() if usage.calls}
        self._run.discarded_usage = add_by_role([self._run.discarded_usage, spent])

    def _wrap_up(self) -> None:
        run = self._run
        if self._progress.passed + self._progress.failed == self._progress.planned:
            run.stopped = None
        environments = [case.suite.environment for case in self._cases.values()]
        warnings = [*self._models.warnings, *(w for each in environments for w in each.warnings)]
        own_connection = self._cast.agent.external or (
            not self._cast.agent.scripted and any(each.servers for each in environments)
        )
        if own_connection and self._should_have_written and not self._wrote:
            warnings.append(
                "No trial touched its database. Check that the agent and its tools use the "
                "trial's own (db_url or EVERYRUN_DB_URL), and not another one."
            )
        run.warnings = list(dict.fromkeys([*run.warnings, *warnings]))
        for role, described in self._cast.describe().items():
            run.models[role] = _merged(run.models.get(role, {}), described)
        try:
            self._store.update_run(run)
        except StopRun as stop:
            run.stopped = run.stopped or str(stop)


def _merged(earlier: dict[str, Any], now: dict[str, Any]) -> dict[str, Any]:
    """Keeps the model versions that were seen before a resume."""
    return {
        name: sorted({*earlier.get(name, ()), *value}) if isinstance(value, list) else value
        for name, value in now.items()
    }
