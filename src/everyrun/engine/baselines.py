"""The earlier runs that a run refers to: that of `--against`, and that of `--failed-in`."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from everyrun.engine.prepare import TaskFixture
from everyrun.engine.results import Result, load_run, load_whole_run
from everyrun.engine.schedule import PendingTrials
from everyrun.engine.startup import sampled, selected
from everyrun.records import INJECTION, InputError, Run, RunOptions, StopRun, Verdict
from everyrun.sandbox import FAULTS
from everyrun.stats import Summary, summarize
from everyrun.stats.comparison import look_early
from everyrun.stats.regressions import early_looks
from everyrun.suites import Suite

_SUSPICIOUS = 0.1
"""A look with a p-value below this, before any adjustment, holds back trials for the next."""


def pin_runs(options: RunOptions, store: str | Path | None) -> RunOptions:
    """The options with each run named by its id or its absolute path, which `latest` is not."""

    def pinned(flag: str, name: str | None, load: Callable[..., Result]) -> str | None:
        if name is None:
            return None
        try:
            result = load(name, store=store)
        except InputError as error:
            raise InputError(str(error), flag) from None
        return result.id if result.exported is None else str(Path(name).absolute())

    return options.but(
        against=pinned("--against", options.against, load_whole_run),
        failed_in=pinned("--failed-in", options.failed_in, load_run),
    )


def with_failed_variants(options: RunOptions, store: str | Path | None) -> RunOptions:
    """With each fault or injection that `--failed-in` finds a failure under.

    Without it, the base alone would pass for a cure.
    """
    failed = {variant for _, _, variant in _failures(options, store)}
    faults = dict.fromkeys([*options.faults, *(kind for kind in FAULTS if kind in failed)])
    return options.but(faults=tuple(faults), inject=options.inject or INJECTION in failed)


def _failures(options: RunOptions, store: str | Path | None) -> list[tuple[str, str, str]]:
    if not options.failed_in:
        return []
    outcomes = load_run(options.failed_in, store=store).summary.outcomes
    return [key for key, each in outcomes.items() if each.first_failure is not None]


def pick_tasks(
    suites: Sequence[Suite], options: RunOptions, store: str | Path | None
) -> tuple[list[TaskFixture], list[str]]:
    """The tasks that a new run plays, and warnings of what it leaves out.

    Raises InputError if `--failed-in` leaves none, or the baseline has none of them.
    """
    fixtures, warnings = selected(suites, replace(options, sample=None)), []
    if name := options.failed_in:
        failed = {key[:2] for key in _failures(options, store)}
        if not (fixtures := [fixture for fixture in fixtures if fixture.key in failed]):
            which = "none of these tasks" if failed else "no task"
            raise InputError(
                f"{which} failed in {name}, so there is nothing to play.", "--failed-in"
            )
        if len(fixtures) < len(failed):
            warnings.append(
                f"Of the {len(failed):,} tasks that failed in {Path(name).name}, this run has only "
                f"{len(fixtures):,}. The rest are not among those that it was given."
            )
    whole = sum(bool(fixture.task.family) for fixture in fixtures)
    fixtures = sampled(fixtures, options)
    if (some := sum(bool(fixture.task.family) for fixture in fixtures)) < whole:
        warnings.append(f"--sample chose {some:,} of the families' {whole:,} members.")
    if name := options.against:
        baseline = load_run(name, store=store).summary
        if {key[:2] for key in baseline.outcomes}.isdisjoint(each.key for each in fixtures):
            raise InputError(
                f"{name} has none of these tasks. Name a run of the suite.", "--against"
            )
    return fixtures, warnings


class EarlyLooks:
    """Compares a run with its baseline each time that every task has had enough trials."""

    def __init__(
        self, run: Run, baseline: Summary, verdicts: Callable[[], Iterable[Verdict]]
    ) -> None:
        """A run that was stopped so before, or that has had trials added, is played to its end."""
        self._run, self._baseline, self._verdicts = run, baseline, verdicts
        looked = run.regressed_at or run.extended_at
        self._due = [] if looked else sorted(early_looks(run.options.trials))

    def look(self, pending: PendingTrials) -> None:
        """Take the looks that are due. At a regression, mark the run and raise StopRun.

        While one looks likely, later trials wait for the next look, so that none is played in vain.
        """
        while self._due and self._due[0] <= pending.finished:
            played, run = self._due.pop(0), self._run
            findings = look_early(self._baseline, summarize(run, self._verdicts()), played)
            if any(finding.significant for finding in findings):
                run.regressed_at, self._due = played, []
                raise StopRun(
                    f"A regression against {Path(self._baseline.run.id).name} was certain after "
                    f"{played} of each task's {run.options.trials} trials. Figures from so few, "
                    "chosen so, tend to overstate it."
                )
            likely = any(each.alone < _SUSPICIOUS for each in findings if each.task is None)
            pending.wait_at = self._due[0] if likely and self._due else None
