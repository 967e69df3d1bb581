"""What the pages of one run show, read once."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

from everyrun.diagnosis import Cause, Diagnosis, credentials_of, diagnose_trials, group_causes
from everyrun.engine import Result
from everyrun.records import BASE, Trial, TrialKey, Verdict
from everyrun.report.exports import csv_lines
from everyrun.report.site import addresses
from everyrun.report.site.privacy import published, without_folders, without_invented_names
from everyrun.stats import Summary, TaskSummary, summarize
from everyrun.store import Store
from everyrun.suites import add_extra_figures

V = TypeVar("V", bound=Verdict)
TaskKey = tuple[str, str]
CSV_HEADER = "suite,task,passed,failed,errored,unscored,skipped,missing,scripted"


class GridCell(NamedTuple):
    """One place in the grid. Without a verdict, the trial was skipped or is still to be played."""

    number: int
    state: str
    file: str | None = None
    kind: str | None = None


@dataclass(frozen=True, slots=True)
class GridRow:
    task: TaskSummary
    position: int
    """In the suite."""
    folder: str
    cells: tuple[GridCell, ...]
    tags: list[str]
    """The filters that it meets."""


class RunData:
    """One reading of a run: its summary, its grid of trials, and their diagnoses."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.run = published(result.run, addresses.run_slug(result.id))
        self._diagnosed: dict[TaskKey, list[Diagnosis]] = {}
        self.credentials: set[str] = set()
        """Those that the problems of the tasks read so far quote from a call or a row."""

    @contextmanager
    def opened(self) -> Iterator[Store | None]:
        """The store, unless the run is an exported file."""
        if self._result.exported is not None:
            yield None
            return
        with Store(self._result.store) as store:
            yield store

    @cached_property
    def verdicts(self) -> dict[TaskKey, list[Verdict]]:
        """In the plan's order. Figures and grid share this one reading of a run that may go on."""
        by_task: dict[TaskKey, list[Verdict]] = {key: [] for key in self._plan}
        with self.opened() as store:
            for verdict in (
                store.verdicts(self._result.run) if store else self._result.exported or ()
            ):
                by_task.setdefault((verdict.suite, verdict.task), []).append(verdict)
        return by_task

    @cached_property
    def _plan(self) -> dict[TaskKey, dict[str, int]]:
        plan: defaultdict[TaskKey, dict[str, int]] = defaultdict(dict)
        for planned in self.run.plan:
            plan[planned.suite, planned.task][planned.variant] = planned.trials
        return dict(plan)

    @cached_property
    def summary(self) -> Summary:
        return add_extra_figures(
            summarize(self.run, (_shown(v) for own in self.verdicts.values() for v in own))
        )

    @cached_property
    def tasks(self) -> dict[TaskKey, TaskSummary]:
        """Those with a base variant."""
        return {(task.suite, task.task): task for task in self.summary.by_task}

    def folder(self, suite: str, task: str) -> str:
        return addresses.task_folder(self.run.id, suite, task)

    def address(self, key: TrialKey) -> str:
        return self.folder(key.suite, key.task) + addresses.trial_file(key.variant, key.number)

    def read(
        self, key: TaskKey, store: Store | None, transcripts: bool, digests: bool = False
    ) -> tuple[list[Trial], list[Diagnosis]]:
        """A task's trials with their steps, and a diagnosis of each that failed or is unscored."""
        known = {verdict.key: verdict for verdict in self.verdicts[key]}
        found = store.trials(self._result.run, *key) if store else known.values()
        trials = [_shown(t) for t in found if isinstance(t, Trial) and t.key in known]
        trials.sort(key=lambda trial: (trial.variant != BASE, trial.variant, trial.number))
        diagnoses = list(diagnose_trials(trials, store=store, digests=digests))
        if not transcripts:
            diagnoses = [without_invented_names(each, trials, self.run) for each in diagnoses]
        for trial in trials:
            if transcripts and trial.problem:
                self.credentials.update(v for v in credentials_of(trial) if v[:6] in trial.problem)
        self._diagnosed[key] = [replace(each, digest=None, findings=[]) for each in diagnoses]
        return trials, diagnoses

    def keep_diagnoses(self, earlier: "RunData") -> None:
        """Those of the tasks that have not moved since an earlier reading of this run."""
        self.credentials |= earlier.credentials
        for key, diagnoses in earlier._diagnosed.items():
            if earlier.verdicts[key] == self.verdicts.get(key):
                self._diagnosed[key] = diagnoses

    def forget_diagnoses(self) -> None:
        self._diagnosed.clear()

    def causes(self, transcripts: bool) -> list[Cause]:
        """Of the base variant, like the failure kinds."""
        with self.opened() as store:
            for key, verdicts in self.verdicts.items():
                wanted = any(verdict.outcome != "passed" for verdict in verdicts)
                if wanted and key not in self._diagnosed:
                    self.read(key, store, transcripts)
        found = (each for key in self.verdicts for each in self._diagnosed.get(key, ()))
        return group_causes(each for each in found if each.variant == BASE)

    def cells(self, key: TaskKey) -> dict[str, tuple[GridCell, ...]]:
        """For each variant of the task, one for each trial that was planned or played."""
        planned = self._plan.get(key, {})
        played: dict[str, dict[int, Verdict]] = {variant: {} for variant in planned}
        for verdict in self.verdicts[key]:
            played.setdefault(verdict.variant, {})[verdict.number] = verdict
        return {name: self._cells(own, planned.get(name, 0)) for name, own in played.items()}

    def _cells(self, played: dict[int, Verdict], planned: int) -> tuple[GridCell, ...]:
        failed = [number for number, verdict in played.items() if verdict.outcome == "failed"]
        stop = min(failed) if failed and self.run.options.stop_early else planned
        absent = [number for number in range(planned) if number not in played]
        cells = [
            GridCell(number, "skipped" if number > stop or self.run.settled else "missing")
            for number in absent[: max(planned - len(played), 0)]
        ]
        cells += [
            GridCell(
                number, each.outcome, addresses.trial_file(each.variant, number), each.failure_kind
            )
            for number, each in played.items()
        ]
        return tuple(sorted(cells))

    def grid(self, causes: list[Cause]) -> list[GridRow]:
        """The least reliable first, then those with errors, then the rest."""
        failing = self.summary.least_reliable(len(self.tasks))
        rank = {(task.suite, task.task): index for index, task in enumerate(failing)}
        tags: defaultdict[TaskKey, set[str]] = defaultdict(set)
        for index, cause in enumerate(causes):
            for trial in cause.trials:
                tags[trial.suite, trial.task].add(f"cause-{index}")
        rows = []
        for position, (key, task) in enumerate(self.tasks.items()):
            cells = self.cells(key)[BASE]
            own = tags[key] | {cell.kind for cell in cells if cell.kind} | set(_standing(task))
            rows.append(GridRow(task, position, self.folder(*key), cells, sorted(own)))
        return sorted(
            rows,
            key=lambda row: (
                rank.get((row.task.suite, row.task.task), len(rank)),
                -row.task.errored,
            ),
        )

    def failing_under(self, variant: str) -> list[tuple[TaskKey, tuple[GridCell, ...]]]:
        """The tasks that failed under a fault or an injection, in the order of `failing`."""
        keys = [(task.suite, task.task) for task in self.summary.failing if task.variant == variant]
        return [(key, self.cells(key)[variant]) for key in keys]

    def tasks_csv(self) -> bytes:
        *names, _ = header = CSV_HEADER.split(",")
        rows = ([*attrgetter(*names)(task), self.run.scripted] for task in self.summary.by_task)
        return b"".join(csv_lines([header, *rows]))


def _shown(verdict: V) -> V:
    if verdict.problem and (
        verdict.outcome == "errored" or verdict.ended in ("crashed", "damaged")
    ):
        return replace(verdict, problem=without_folders(verdict.problem))
    return verdict


def _standing(task: TaskSummary) -> Iterator[str]:
    if task.graded:
        yield "never" if not task.passed else "sometimes" if task.failed else "always"
    if task.failed:
        yield "failing"
    if task.harmful_at_least:
        yield "harmful"
    if task.errored or task.missing:
        yield "unfinished"
