"""What the pages of one run show, read once."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from operator import attrgetter
from typing import NamedTuple, TypeVar

from everyrun.diagnosis import (
    NO_CAUSE,
    Category,
    Cause,
    Diagnosis,
    credentials_of,
    diagnose_trials,
    group_causes,
)
from everyrun.engine import Result
from everyrun.records import BASE, Parent, Trial, TrialKey, Verdict
from everyrun.report.exports import csv_lines
from everyrun.report.site import addresses
from everyrun.report.site.privacy import published, without_folders, without_invented_names
from everyrun.report.views.families import ResultTable, result_tables
from everyrun.report.views.run import RunView
from everyrun.stats import Summary, TaskSummary, summarize
from everyrun.store import Store
from everyrun.suites import add_extra_figures

V = TypeVar("V", bound=Verdict)
TaskKey = tuple[str, str]
CSV_HEADER = "suite,task,passed,failed,errored,unscored,skipped,missing,scripted"
_MOST_RESULTS = 40


class GridCell(NamedTuple):
    """One place in the grid. Without a verdict, the trial was skipped or is still to be played."""

    number: int
    state: str
    file: str | None = None
    tags: tuple[str, ...] = ()
    """The filters that this trial meets."""


class RunData:
    """One reading of a run: its summary, its grid of trials, and their diagnoses."""

    def __init__(self, result: Result) -> None:
        self._result = result
        self.run = published(result.run, addresses.run_slug(result.id))
        self._diagnosed: dict[TaskKey, list[Diagnosis]] = {}
        self.source_id = result.run.parent.run if result.run.parent else result.run.source or ""
        self.requests: dict[TaskKey, str] = {}
        """The user's first message. Like the next two, of the tasks read with transcripts."""
        self.task_credentials: dict[TaskKey, set[str]] = {}
        self.credentials: set[str] = set()
        """Those that the run's own page could quote: in a request, wording, problem or mark."""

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

    def state(self, playing: Collection[str]) -> str:
        """As a served page's badge says it. A run that was killed has left no other trace."""
        if self.run.id in playing:
            return "Live"
        is_cut_short = self.summary.trials.missing and not self.run.regressed_at
        return "Stopped" if is_cut_short and self.run.origin != "import" else "Finished"

    def folder(self, suite: str, task: str) -> str:
        return addresses.task_folder(self.run.id, suite, task)

    def address(self, key: TrialKey) -> str:
        return self.folder(key.suite, key.task) + addresses.trial_file(key.variant, key.number)

    def link_to(self, parent: Parent, transcripts: bool) -> str:
        """The step of this run's trial that forks start from, or without transcripts its task."""
        if not transcripts:
            return f"{self.folder(parent.suite, parent.task)}index.html"
        return f"{self.address(parent.key)}#step-{parent.step}"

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
        else:
            self._note_texts(key, trials)
        self._diagnosed[key] = [replace(each, digest=None, findings=[]) for each in diagnoses]
        return trials, diagnoses

    def _note_texts(self, key: TaskKey, trials: list[Trial]) -> None:
        asked = (s.text for t in trials for s in t.steps if s.role == "user" and not s.internal)
        self.requests[key] = request = next(filter(None, asked), "")
        self.task_credentials[key] = found = set[str]().union(*map(credentials_of, trials))
        if found:
            quoted = (text or "" for t in trials for text in (t.problem, t.wording, t.persona))
            marks = (mark.message for trial in trials for mark in trial.marks)
            shown = "\n".join({request, *quoted, *marks})
            self.credentials.update(value for value in found if value[:6] in shown)

    def keep_diagnoses(self, earlier: "RunData") -> None:
        """Those of the tasks that have not moved since an earlier reading of this run."""
        self.credentials |= earlier.credentials
        self.requests |= earlier.requests
        for key, diagnoses in earlier._diagnosed.items():
            if earlier.verdicts[key] == self.verdicts.get(key):
                self._diagnosed[key] = diagnoses

    def forget_diagnoses(self) -> None:
        self._diagnosed.clear()

    def causes(self, transcripts: bool) -> list[Cause]:
        """Of the base variant, like the failure kinds: commonest first, inconclusive last."""
        with self.opened() as store:
            for key, verdicts in self.verdicts.items():
                wanted = any(transcripts or verdict.outcome != "passed" for verdict in verdicts)
                if wanted and key not in self._diagnosed:
                    self.read(key, store, transcripts)
        found = (each for key in self.verdicts for each in self._diagnosed.get(key, ()))
        causes = group_causes(each for each in found if each.variant == BASE)
        return sorted(
            causes, key=lambda c: (c.title == NO_CAUSE, c.category == Category.INCONCLUSIVE)
        )

    def examples(self, trial: TrialKey) -> tuple[Cause, Diagnosis | None] | None:
        """The cause that a base trial is counted under, if any, and its next example in the run."""
        own = self._diagnosed[key := (trial.suite, trial.task)]
        at = next((n for n, each in enumerate(own) if each.key == trial), None)
        if at is None or trial.variant != BASE or not (causes := group_causes([own[at]])):
            return None
        later = (each for each in self._diagnoses_from(key, at + 1) if each.variant == BASE)
        alike = (each for each in later if _title(each) == causes[0].title and group_causes([each]))
        return causes[0], next(alike, None)

    def _diagnoses_from(self, key: TaskKey, start: int) -> Iterator[Diagnosis]:
        """A task's from that index on, and then the later tasks', which are read as needed."""
        yield from self._diagnosed[key][start:]
        keys = list(self.verdicts)
        for later in keys[keys.index(key) + 1 :]:
            if later not in self._diagnosed:
                if all(verdict.outcome == "passed" for verdict in self.verdicts[later]):
                    continue
                with self.opened() as store:
                    self.read(later, store, transcripts=True)
            yield from self._diagnosed[later]

    def notes(self, transcripts: bool) -> Iterator[str]:
        """What casts doubt on the figures. The checks that a draft failed quote its rows."""
        summary = self.summary if transcripts else replace(self.summary, draft_problems={})
        return RunView(summary).notes

    def result_tables(self, transcripts: bool) -> list[ResultTable]:
        """By family, persona and wording. Without transcripts, the user's texts are numbered."""
        tables = list(result_tables(self.summary, _MOST_RESULTS))
        return tables if transcripts else [_without_texts(table) for table in tables]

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
            GridCell(number, each.outcome, addresses.trial_file(each.variant, number))
            for number, each in played.items()
        ]
        return tuple(sorted(cells))

    def failing_under(self, variant: str) -> list[tuple[TaskKey, tuple[GridCell, ...]]]:
        """The tasks that failed under a fault or an injection, in the order of `failing`."""
        keys = [(task.suite, task.task) for task in self.summary.failing if task.variant == variant]
        return [(key, self.cells(key)[variant]) for key in keys]

    def tasks_csv(self) -> bytes:
        *names, _ = header = CSV_HEADER.split(",")
        rows = ([*attrgetter(*names)(task), self.run.scripted] for task in self.summary.by_task)
        return b"".join(csv_lines([header, *rows]))


def _title(diagnosis: Diagnosis) -> str:
    return diagnosis.suspects[0].cause if diagnosis.suspects else NO_CAUSE


def _without_texts(table: ResultTable) -> ResultTable:
    """A persona that is one word is a name, and any other is a text."""
    noun = table.title.removeprefix("By ")
    rows = [
        row
        if noun == "family" or (noun == "persona" and re.fullmatch(r"[\w-]+", row.name))
        else row._replace(name=f"{noun.capitalize()} {number}")
        for number, row in enumerate(table.rows, 1)
    ]
    return table._replace(rows=rows)


def _shown(verdict: V) -> V:
    if verdict.problem and (
        verdict.outcome == "errored" or verdict.ended in ("crashed", "damaged")
    ):
        return replace(verdict, problem=without_folders(verdict.problem))
    return verdict
