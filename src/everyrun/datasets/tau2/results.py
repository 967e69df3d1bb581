"""Reads what a results file embeds besides its conversations: its tasks and how they were run."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from everyrun.datasets.tau2.checkout import Json
from everyrun.datasets.tau2.graders import RecordedAnswers, words_digest
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, pick
from everyrun.records import InputError
from everyrun.traces import read_traces
from everyrun.traces.files import find_files, may_be_trace, read_records
from everyrun.traces.format import TraceRecord


@dataclass(frozen=True, slots=True)
class EmbeddedRun:
    """The settings and tasks of a results file."""

    domain: str
    solo: bool
    retrieval: str | None
    max_steps: int | None
    max_errors: int | None
    tasks: Sequence[Json]
    answers: Mapping[str, Sequence[RecordedAnswers]]
    """By task id."""


def read_embedded(path: Path) -> EmbeddedRun | None:
    """Of a results file or folder. None if it is another tool's log. Raises InputError."""
    found = list(_headers(path))
    if not found:
        return None
    settings, *others = {_settings(header["info"]) for header in found}
    tasks: dict[str, Json] = {}
    for task in (as_dict(task) for header in found for task in as_list(header.get("tasks"))):
        if others or tasks.setdefault(str(task.get("id")), task) != task:
            problem = "these results differ in their domain, settings or tasks"
            raise InputError(f"{problem}. Replay one file at a time.", str(path))
    if not settings[0] or not tasks:
        problem = "these results lack their `tasks` or `info.environment_info.domain_name`"
        raise InputError(f"{problem}, so it is not known what they played.", str(path))
    is_judged = any(
        "NL_ASSERTION" in as_list(pick(task, "evaluation_criteria/reward_basis"))
        for task in tasks.values()
    )
    return EmbeddedRun(*settings, list(tasks.values()), _answers(path) if is_judged else {})


def _headers(path: Path) -> Iterator[Json]:
    for file in find_files([path]):
        is_simulation = not file.named and file.path.parent.name == "simulations"
        is_header = file.path.name == "results.json" or file.path.parent == path
        if (file.named or may_be_trace(file.path)) and (is_header or not is_simulation):
            for record in read_records(file.path):
                if isinstance(record, TraceRecord) and _is_header(record.value):
                    yield record.value


def _is_header(value: Any) -> bool:
    return has(value, "info", "simulations") or bool(pick(value, "info/environment_info"))


def _settings(info: Any) -> tuple[str, bool, str | None, int | None, int | None]:
    agent, user = (as_name(pick(info, f"{side}_info/implementation")) for side in ("agent", "user"))
    steps, errors = (pick(info, name) for name in ("max_steps", "max_errors"))
    return (
        as_name(pick(info, "environment_info/domain_name")),
        "solo" in agent or user == "dummy_user",
        as_name(pick(info, "retrieval_config")) or None,
        steps if isinstance(steps, int) else None,
        errors if isinstance(errors, int) else None,
    )


def _answers(path: Path) -> dict[str, list[RecordedAnswers]]:
    answers = defaultdict(list)
    for trial in read_traces([path]).trials:
        if checks := list(map(as_dict, as_list(pick(trial.metadata, "reward_info/nl_assertions")))):
            unmet = (as_text(c.get("nl_assertion")) for c in checks if c.get("met") is not True)
            words = words_digest(trial.steps)
            answers[trial.task].append(RecordedAnswers(trial.number, words, tuple(unmet)))
    return answers
