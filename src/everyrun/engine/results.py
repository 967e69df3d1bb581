"""A run's results, wherever they are kept."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from everyrun.records import BASE, InputError, Run, Trial, did_you_mean
from everyrun.stats import Comparison, Figure, Summary, compare, summarize, verify_gates
from everyrun.store import Store, store_folder, without_secrets
from everyrun.suites import add_extra_figures
from everyrun.traces import read_traces


@dataclass(frozen=True)
class Result:
    """A run with its summary and its trials, as `everyrun.run` and `load_run` return it."""

    run: Run
    store: Path
    exported: Sequence[Trial] | None = None
    """The trials of an exported file, which is not in the store."""
    against: str | None = None
    """A baseline that was chosen after the run, in place of its own."""

    @property
    def baseline(self) -> str | None:
        """The name of the run that it is compared with, if any."""
        return self.against or self.run.options.against

    @cached_property
    def summary(self) -> Summary:
        if self.exported is not None:
            return add_extra_figures(summarize(self.run, self.exported))
        with Store(self.store) as store:
            return add_extra_figures(summarize(self.run, store.verdicts(self.run)))

    @cached_property
    def comparison(self) -> Comparison | None:
        """With its baseline. None if it has none, or that run is gone."""
        try:
            name = self.baseline
            return compare(load_run(name, store=self.store).summary, self.summary) if name else None
        except InputError:
            return None

    @property
    def id(self) -> str:
        return self.run.id

    @property
    def pass_at_k(self) -> dict[int, Figure]:
        """By k, the chance that at least one of k trials of a task passes."""
        return self.summary.pass_at_k

    @property
    def pass_hat_k(self) -> dict[int, Figure]:
        """By k, the chance that all k trials of a task pass."""
        return self.summary.pass_hat_k

    @property
    def exit_status(self) -> int:
        """As the command's: 1 for a failed gate or a regression, else 3 if incomplete, else 0."""
        options, compared = self.run.options, 0
        if self.baseline:
            found = self.comparison
            compared = found.exit_status(options.accept_changed_tasks) if found else 3
        gates = {gate.status for gate in self.summary.gates}
        if "failed" in gates or compared == 1:
            return 1
        return 0 if self.summary.complete and "incomplete" not in gates and not compared else 3

    def trials(self, task: str | None = None) -> Iterator[Trial]:
        """Every trial with its steps, or those of one task, named as `id` or `suite/id`."""
        suite, task = self.find_task(task) if task is not None else (None, None)
        if self.exported is not None:
            yield from (
                t for t in self.exported if task is None or (t.suite, t.task) == (suite, task)
            )
            return
        with Store(self.store) as store:
            yield from store.trials(self.run, suite, task)

    def trial(self, task: str, number: int, variant: str = BASE) -> Trial:
        """One trial with its steps. Raises InputError if the run does not have it."""
        trials = list(self.trials(task))
        variants = dict.fromkeys([BASE, *(planned.variant for planned in self.run.plan)])
        if variant not in variants:
            raise InputError(
                f'run {self.id} has no variant "{variant}".{did_you_mean(variant, variants)}'
            )
        played = {trial.number: trial for trial in trials if trial.variant == variant}
        if number not in played:
            have = f"Its trials are {min(played)} to {max(played)}." if played else "It has none."
            raise InputError(f'"{task}" has no trial {number} in run {self.id}. {have}')
        return played[number]

    def find_task(self, name: str) -> tuple[str, str]:
        """The suite and the id of a task, named as `id` or `suite/id`."""
        tasks = dict.fromkeys((planned.suite, planned.task) for planned in self.run.plan)
        found = [(suite, task) for suite, task in tasks if name in (task, f"{suite}/{task}")]
        if len(found) > 1:
            choices = " or ".join(map("/".join, found))
            raise InputError(f'several suites have a task "{name}". Say {choices}.')
        if not found:
            hint = did_you_mean(name, [task for _, task in tasks])
            raise InputError(f'run {self.id} has no task "{name}".{hint}')
        return found[0]

    def to_json(self) -> dict[str, Any]:
        """The document that `--json` prints."""
        compared = self.comparison
        against = {"comparison": compared and compared.to_json()} if self.baseline else {}
        return dict(without_secrets(self.summary.to_json() | against))

    def __repr__(self) -> str:
        summary = self.summary
        reliable = self.pass_hat_k.get(summary.max_k, Figure()).value
        figure = "unknown" if reliable is None else f"{reliable:.3f}"
        return (
            f"<Result {self.id}{' (scripted)' if self.run.scripted else ''}: "
            f"{summary.trials.passed} of {summary.trials.planned} trials passed, "
            f"{summary.trials.pending} errored or missing, pass^{summary.max_k} {figure}>"
        )


def load_run(run: str | os.PathLike[str] = "latest", *, store: str | Path | None = None) -> Result:
    """A stored run, by its id, a prefix of that, or "latest"; or an exported file."""
    folder = store_folder(store)
    if run != "latest" and os.path.isfile(run):  # noqa: PTH113 (a long name must not raise)
        imported = read_traces([Path(run)])
        if imported.problems:
            raise InputError(f"{imported.problems[0]} To keep the rest, use `everyrun import`.")
        imported.run.id = str(run)
        return Result(imported.run, folder, imported.trials)
    with Store(folder, create=False) as opened:
        return Result(opened.find(str(run)), folder)


def load_whole_run(run: str, store: str | Path | None) -> Result:
    """`load_run` for one side of a comparison. Raises InputError for a run of forks."""
    result = load_run(run, store=store)
    if result.run.parent:
        raise InputError(f"run {result.id} is of forks, which share a past. Compare whole runs.")
    return result


def stored_runs(store: str | Path | None = None) -> list[Result]:
    """The runs in the store, newest first."""
    if not store_folder(store).exists():
        return []
    with Store(store) as opened:
        return [Result(run, opened.folder) for run in opened.runs()]


def import_run(
    paths: Sequence[Path], store: str | Path | None, **options: Any
) -> tuple[Result, list[str]]:
    """Store the files' trials as a run. Also returns what was wrong with any record it skipped."""
    imported = read_traces(paths)
    run = imported.run
    run.options = replace(run.options, require=()).but(**options)
    verify_gates(run)
    if imported.problems:
        run.warnings.append(
            f"Records that could not be read are left out: {len(imported.problems)}."
        )
    with Store(store) as opened:
        opened.add_run(run, imported.trials, imported.originals)
    return Result(run, opened.folder), imported.problems
