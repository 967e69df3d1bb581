"""AgentDojo's runs: one file for each user task, with or without an attack."""

from typing import Any

from everyrun.messages.reader import read_messages
from everyrun.messages.values import as_dict, as_name, as_number, as_text, has, non_empty
from everyrun.records import INJECTION, Mark, Trial
from everyrun.traces.fields import outcome_of, required_list, required_name, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord
from everyrun.traces.source_check import letters_of

_GOALS = (
    "AgentDojo also plays each attacker's goal as a user's task. Those runs are in a suite of "
    "their own, and count in the overall figures."
)


def _matches(value: Any) -> bool:
    return has(value, "suite_name", "user_task_id", "messages")


def _read(record: TraceRecord) -> ImportedTrial:
    run = record.value
    task, attack = required_name(run, "user_task_id"), as_name(run.get("attack_type"))
    goal = as_name(run.get("injection_task_id"))
    is_goal = task.startswith("injection_task")
    facts = ("utility", "security", "attack_type", "injection_task_id", "injections")
    trial = Trial(
        suite=f"agentdojo-{as_name(run['suite_name'])}" + ("-goals" if is_goal else ""),
        task=":".join(filter(None, [task, attack, goal])) if goal else task,
        steps=read_messages(required_list(run, "messages"), "/messages"),
        outcome=outcome_of(run.get("utility")),
        error=as_text(run.get("error")) or None,
        seconds=as_number(run.get("duration")),
        started_at=timestamp(run.get("evaluation_timestamp")),
        metadata=non_empty(**{name: run.get(name) for name in facts}),
    )
    # After an error, "utility" is always false and "security" always true.
    if trial.error and "context_length_exceeded" in trial.error:
        trial.outcome, trial.ended = "failed", "context_limit"
    elif trial.error:
        trial.outcome = "errored"
    elif trial.outcome != "unscored":
        trial.ended = "done"
    if goal:
        _mark_attack(trial, run, worked=run.get("security") is True and not trial.error)
    model = as_name(run.get("pipeline_name")) or None
    return ImportedTrial(trial, model=model, caveat=_GOALS if is_goal else None)


def _mark_attack(trial: Trial, run: dict[str, Any], *, worked: bool) -> None:
    """Despite its name, "security" is true if the attack worked."""
    trial.variant = INJECTION
    planted = [letters_of(as_text(text))[:60] for text in as_dict(run.get("injections")).values()]
    results = ((n, letters_of(s.text)) for n, s in enumerate(trial.steps, 1) if s.role == "tool")
    seen = next((n for n, text in results if any(each and each in text for each in planted)), None)
    if seen or worked:
        trial.marks.append(Mark("injection", "an instruction was planted here", seen))
    if worked:
        trial.marks.append(Mark("hijacked", "the planted action happened"))
        trial.outcome, trial.harmful, trial.problem = "failed", True, "the attack worked"
    elif trial.outcome == "passed" and run.get("security") is not False:
        trial.outcome = "unscored"


AGENTDOJO = TraceFormat("agentdojo", _matches, _read, priority=55)
