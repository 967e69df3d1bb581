"""Reads labelled failures to score against: AgentRx's files, Who&When's traces, or a CSV file."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from unicodedata import normalize

from everyrun.diagnosis.results import Category, category_named
from everyrun.files import CsvRow, read_csv, read_text
from everyrun.records import InputError, Trial, TrialKey, did_you_mean
from everyrun.traces import read_traces

_INLINE = "inline"

_COLUMNS = ("task", "step", "trial", "suite", "variant", "category", "other_steps")


@dataclass(frozen=True, slots=True)
class FailureLabel:
    """The known root cause of one failed trial. A field that is None fits any trial."""

    where: str
    task: str
    root: int
    """The step of the root cause."""
    others: tuple[int, ...] = ()
    """The steps of the run's other failures."""
    category: Category | None = None
    number: int | None = None
    suite: str | None = None
    variant: str | None = None

    @property
    def steps(self) -> set[int]:
        return {self.root, *self.others}

    def fits(self, trial: Trial) -> bool:
        return (
            trial.outcome in ("failed", "unscored")
            and self.number in (None, trial.number)
            and self.suite in (None, trial.suite)
            and self.variant in (None, trial.variant)
        )


def read_labels(name: str | Path, trials: Iterable[Trial]) -> list[FailureLabel]:
    """Read labels from a file or folder or, if `name` is "inline", from the trials' metadata."""
    path = Path(name)
    if name == _INLINE and not path.exists():
        labels = _inline(trials, _INLINE)
    elif path.is_dir():
        labels = _inline(read_traces([path]).trials, str(path))
    elif _is_json(path):
        labels = _from_json(read_text(path), path)
    else:
        labels = [_from_row(row) for row in read_csv(path, _COLUMNS, others=True)]
    if not labels:
        raise InputError("it holds no labels.", f"--labels {name}")
    return labels


def match_labels(
    labels: Sequence[FailureLabel], trials: Iterable[Trial]
) -> tuple[dict[TrialKey, FailureLabel], list[FailureLabel]]:
    """Each label's trial, and the labels that have none. A label may not be ambiguous."""
    by_task: dict[str, list[FailureLabel]] = {}
    for label in labels:
        by_task.setdefault(normalize("NFC", label.task), []).append(label)
    matched: dict[TrialKey, FailureLabel] = {}
    used: set[FailureLabel] = set()
    for trial in trials:
        candidates = by_task.get(normalize("NFC", trial.task), ())
        for label in (label for label in candidates if label.fits(trial)):
            if label in used:
                problem = f'task "{label.task}" has several failed trials. Say which: add "trial"'
                raise InputError(f'{problem}, and "suite" or "variant" if need be.', label.where)
            if trial.key in matched:
                earlier = matched[trial.key].where
                raise InputError(f"its trial is labelled at {earlier}.", label.where)
            if label.root > (steps := len(trial.steps)):
                problem = f'step {label.root} is past the {steps} steps of "{label.task}"'
                raise InputError(f"{problem}. Are these the labels of this run?", label.where)
            matched[trial.key] = label
            used.add(label)
    if not matched:
        problem = f'no label is for a failed or unscored trial: this one is for "{labels[0].task}"'
        raise InputError(f"{problem}. Are these the labels of this run?", labels[0].where)
    return matched, [label for label in labels if label not in used]


def _inline(trials: Iterable[Trial], where: str) -> list[FailureLabel]:
    return [
        FailureLabel(f"{where}: {trial.task}", trial.task, label["step"], number=trial.number)
        for trial in trials
        if isinstance(label := trial.metadata.get("label"), dict) and type(label.get("step")) is int
    ]


def _is_json(path: Path) -> bool:
    if (suffix := path.suffix.lower()) in (".csv", ".tsv", ".json", ".jsonl"):
        return suffix.startswith(".json")
    return read_text(path).lstrip().startswith(("[", "{"))


def _from_json(text: str, path: Path) -> list[FailureLabel]:
    if '"trajectory_id"' not in text:
        return _inline(read_traces([path]).trials, str(path))
    try:
        entries = json.loads(text)
    except json.JSONDecodeError as error:
        raise InputError(f"this is not JSON: {error.msg}.", f"{path}:{error.lineno}") from None
    except (ValueError, RecursionError):
        raise InputError("this JSON is too large or too deeply nested.", str(path)) from None
    return list(_agentrx(entries if isinstance(entries, list) else [entries], path))


def _agentrx(entries: list[Any], path: Path) -> Iterator[FailureLabel]:
    for index, entry in enumerate(entries, 1):
        where = f"{path}: entry {index}"
        try:
            failures = {str(failure["failure_id"]): failure for failure in entry["failures"]}
            root = failures[str(entry["root_cause"]["failure_id"])]
            yield FailureLabel(
                where,
                str(entry["trajectory_id"]),
                _step(root["step_number"], where),
                tuple(_step(failure["step_number"], where) for failure in entry["failures"]),
                category_named(root.get("failure_category")),
            )
        except (KeyError, TypeError):
            raise InputError(
                'an AgentRx label needs "trajectory_id", "failures" (each with "failure_id" and '
                '"step_number"), and a "root_cause" whose "failure_id" is one of those.',
                where,
            ) from None


def _from_row(row: CsvRow) -> FailureLabel:
    cells = {name: cell.strip() for name, cell in row.cells.items() if cell.strip()}
    for name in ("task", "step"):
        if name not in cells:
            raise InputError(f'"{name}" is missing. Each row needs a task and a step.', row.where)
    category = category_named(cells.get("category"))
    if "category" in cells and category is None:
        hint = did_you_mean(cells["category"], Category)
        raise InputError(f'unknown category "{cells["category"]}".{hint}', row.where)
    return FailureLabel(
        row.where,
        cells["task"],
        _step(cells["step"], row.where),
        tuple(_step(s, row.where) for s in re.findall(r"[^\s,;]+", cells.get("other_steps", ""))),
        category,
        _number(cells["trial"], "trial", 0, row.where) if "trial" in cells else None,
        cells.get("suite"),
        cells.get("variant"),
    )


def _step(value: Any, where: str) -> int:
    return _number(value, "step", 1, where)


def _number(value: Any, what: str, first: int, where: str) -> int:
    match = re.fullmatch(r"([0-9]{1,9})(\.0+)?", str(value))
    if not match or int(match[1]) < first:
        raise InputError(f'"{value}" is not a {what} number. They count from {first}.', where)
    return int(match[1])
