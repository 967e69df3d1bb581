"""Who&When: failed runs of agent teams, each with the step that its annotators blame."""

from typing import Any

from everyrun.records import Trial
from everyrun.traces.fields import as_count, as_name, has, known, outcome_of, pick, required_list
from everyrun.traces.format import Format, Found, Record
from everyrun.traces.formats.magentic import team_step


def _matches(value: Any) -> bool:
    return has(value, "history") and ("mistake_step" in value or "question_ID" in value)


def _read(record: Record) -> Found:
    run = record.value
    history = required_list(run, "history")
    steps = [team_step(message, f"/history/{index}") for index, message in enumerate(history)]
    if steps and steps[0].text.startswith("You are given:"):
        steps[0].role = "user"  # The manager's brief, logged under the name of the first expert.
    blamed = as_count(run.get("mistake_step"))
    label = None
    if blamed is not None:
        label = {
            "step": blamed + 1,
            "agent": run.get("mistake_agent"),
            "reason": run.get("mistake_reason"),
        }
    trial = Trial(
        suite="who-and-when",
        task=as_name(run.get("question_ID")),
        steps=steps,
        outcome="failed" if label else outcome_of(pick(run, "is_correct", "is_corrected")),
        metadata=known(
            label=label, question=run.get("question"), ground_truth=run.get("ground_truth")
        ),
    )
    return Found(trial)


WHO_AND_WHEN = Format("who-and-when", _matches, _read)
