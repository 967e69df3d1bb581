"""A loaded suite, and the formats other than our own that one can be loaded from."""

import copy
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import ClassVar

from everyrun.files import stable_hash
from everyrun.files.entry_points import PluginError, PluginGroup
from everyrun.grading import Injection
from everyrun.records import Fingerprint, Task
from everyrun.sandbox import Environment
from everyrun.stats.summary import ExtraFigure, Summary, TaskSummary


@dataclass(frozen=True, slots=True)
class Suite:
    """Tasks, and the environment that they are played in."""

    name: str
    source: str
    """What loads it again: a bundled name or an absolute path."""
    tasks: Sequence[Task]
    environment: Environment
    fingerprint: Fingerprint
    start_state: str = ""
    """A hash of what builds the template."""
    injections: Sequence[Injection] = ()
    folder: Path | None = field(default=None, kw_only=True)
    """The user's folder that it was read from, which the fingerprint's names are relative to."""
    setup_is_files: bool = field(default=False, kw_only=True)
    """Its setup runs no command and copies no database, so `start_state` covers all of it."""

    fixes: ClassVar[Mapping[str, str]] = {}
    """By kind of finding, what `check` advises for a format that has no `expect` or `ignore`."""

    def for_one_run(self) -> "Suite":
        """A copy whose environment a run may change, leaving this one as it is."""
        return replace(self, environment=copy.copy(self.environment))

    def digest(self, task: Task) -> str:
        """A hash of what the task's trials start from. If it changes, they cannot be regraded."""
        user = task.user and (task.user.goal, task.user.knows, task.user.replies)
        given = self.start_state, task.given, task.request, user, str(task.now), task.context
        drawn = (task.wordings, task.personas) if task.wordings or task.personas else ()
        return stable_hash((*given, *drawn), 16)


@dataclass(frozen=True, slots=True)
class SuiteFormat:
    """How to recognise and load another tool's tasks. It is registered in `everyrun.suites`."""

    matches: Callable[[Path], bool]
    """Whether an existing file or folder, given by its absolute path, is in this format."""
    load: Callable[[Path, str], Suite]
    """Takes that path and the interpreter that --python names. Raises InputError for a mistake."""
    figures: Callable[[Sequence[TaskSummary]], Iterable[ExtraFigure]] | None = None
    """The benchmark's own figures, from the tasks of a run that belong to it.

    Those are the tasks, played or imported, whose suite's name starts with the entry point's name.
    """
    load_for_replay: Callable[[Path, str, Path], Suite] | None = None
    """In place of `load` when `replay` reads a file or folder, which is the third argument.

    It is for results that embed their own tasks.
    """


SUITE_FORMATS = PluginGroup("everyrun.suites", "suite format", SuiteFormat)


def add_extra_figures(summary: Summary) -> Summary:
    """The summary with the figures of its suites' formats. A broken format adds a warning."""
    figures: dict[str, ExtraFigure] = {}
    run = summary.run
    for name in SUITE_FORMATS.names():
        if not (tasks := [task for task in summary.by_task if task.suite.startswith(name)]):
            continue
        try:
            with SUITE_FORMATS.calling(name):
                if compute := SUITE_FORMATS.load(name).figures:
                    figures |= {f"{name}_{figure.name}": figure for figure in compute(tasks)}
        except PluginError as error:
            run = replace(run, warnings=[*run.warnings, f"Some figures are left out. {error}"])
    return replace(summary, run=run, extra_figures=figures)
