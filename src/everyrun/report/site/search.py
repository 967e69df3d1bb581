"""The text of one task's trials, as a script that a run's page loads in order to search it.

It is a script because a page that was opened from a file may not fetch anything else.
"""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence

from everyrun.records import BASE, Trial
from everyrun.report.site import addresses
from everyrun.report.site.privacy import without_folders


def search_script(trials: Sequence[Trial], clean: Callable[[str], str]) -> bytes:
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
    detail = {"trials": listed, "texts": [(clean(text), own) for text, own in places.items()]}
    event = f'new CustomEvent("texts", {json.dumps({"detail": detail}, separators=(",", ":"))})'
    return f"/* everyrun site */ document.currentScript.dispatchEvent({event});".encode()


def _texts(trial: Trial) -> Iterator[tuple[int | str, str | None]]:
    """With a step's number or a section's id. The system prompt would match in every trial."""
    for number, step in enumerate(trial.steps, 1):
        if step.role != "system":
            made = (text for each in step.user_calls for text in (str(each.call), each.result))
            for text in (step.reasoning, step.text, *map(str, step.tool_calls), *made):
                yield number, text
    yield "logs", without_folders(trial.logs)
    yield "main", without_folders(trial.error or "")
