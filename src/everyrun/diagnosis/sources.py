"""Opens a SOURCE: a stored run, a file or folder of traces, or a result that is already at hand."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from pathlib import Path

from everyrun.engine import Result
from everyrun.files import missing_file
from everyrun.records import InputError, Run, Trial, did_you_mean
from everyrun.store import Store, store_folder
from everyrun.traces import read_traces

Source = str | os.PathLike[str] | Result


@dataclass(frozen=True, slots=True)
class TrialSource:
    """The trials to diagnose, and the run that they belong to."""

    run: Run
    """Its id is empty if it is in no store."""
    trials: Callable[[], Iterable[Trial]]
    """Those of one task are adjacent."""
    store: Path
    skipped: list[str] = field(default_factory=list)
    """The records that could not be read."""

    @property
    def name(self) -> str:
        return self.run.id or self.run.source or ""

    def only(self, globs: Sequence[str]) -> "TrialSource":
        """With the tasks that `--task` names, by id, family or `suite/` either. By default, all."""
        if not globs:
            return self
        names = [
            (name, (planned.suite, planned.task))
            for planned in self.run.plan
            for own in filter(None, (planned.task, planned.family))
            for name in (own, f"{planned.suite}/{own}")
        ]
        chosen: set[tuple[str, str]] = set()
        for glob in globs:
            found = {key for name, key in names if name == glob or fnmatchcase(name, glob)}
            if not found:
                hint = did_you_mean(glob, {p.family or p.task: None for p in self.run.plan})
                raise InputError(f'no task matches "{glob}".{hint}', "--task")
            chosen |= found
        return replace(self, trials=lambda: (t for t in self.trials() if t.key[:2] in chosen))


def open_source(source: Source, store: str | Path | None) -> TrialSource:
    """Open a run, a path or a result. Files are not imported, so `latest` keeps its meaning."""
    if isinstance(source, Result):
        return TrialSource(source.run, source.trials, store_folder(store or source.store))
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"give a run's id, a path or a result, not {type(source).__name__}.")
    name, folder = os.fspath(source), store_folder(store)
    if not name.strip():
        raise InputError("SOURCE is empty. Give a run, or a file or folder of traces.")
    if source != "latest" and os.path.exists(name):  # noqa: PTH110 (a long name must not raise)
        imported = read_traces([Path(name)])
        order = {(p.suite, p.task, p.variant): index for index, p in enumerate(imported.run.plan)}
        trials = sorted(imported.trials, key=lambda trial: (order[trial.key[:3]], trial.number))
        return TrialSource(imported.run, lambda: trials, folder, imported.problems)
    if not name.isalnum():
        raise missing_file(Path(name))
    with Store(folder, create=False) as opened:
        run = opened.find(name)

    def stored() -> Iterator[Trial]:
        with Store(folder) as opened:
            yield from opened.trials(run)

    return TrialSource(run, stored, folder)
