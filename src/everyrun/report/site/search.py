"""The text of one task's trials, which a run's page loads in order to search it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from everyrun.records import BASE, Trial
from everyrun.report.site import addresses
from everyrun.report.site.privacy import without_folders


def searchable(trials: Sequence[Trial], clean: Callable[[str], str]) -> dict[str, Any]:
    """Each distinct text is there once, with the trials and the places on their pages that have it.

    `clean` is applied to all text.
    """
    places: defaultdict[str, list[tuple[int, int | str]]] = defaultdict(list)
    for index, trial in enumerate(trials):
        for place, text in _texts(trial):
            if text:
                places[text].append((index, place))
    listed = [
        {
            "file": addresses.trial_file(trial.variant, trial.number),
            "name": f"Trial {trial.number}"
            + (f" under {clean(trial.variant)}" if trial.variant != BASE else ""),
            "outcome": trial.outcome,
        }
        for trial in trials
    ]
    return {"trials": listed, "texts": [(clean(text), own) for text, own in places.items()]}


def _texts(trial: Trial) -> Iterator[tuple[int | str, str | None]]:
    """With a step's number or a section's id. The system prompt would match in every trial."""
    for number, step in enumerate(trial.steps, 1):
        if step.role != "system":
            yield number, step.text
            yield number, step.reasoning
            for call in step.tool_calls:
                yield number, str(call)
            for made in step.user_calls:
                yield number, f"{made.call}\n{made.result}"
    yield "logs", without_folders(trial.logs)
    yield "main", without_folders(trial.error or "")
