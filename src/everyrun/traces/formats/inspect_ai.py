"""Inspect AI logs. `traces/files.py` presents a .eval file as if it were the .json kind."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from everyrun.messages.reader import read_messages
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage, total_usage
from everyrun.messages.values import (
    as_dict,
    as_list,
    as_name,
    as_number,
    as_text,
    has,
    non_empty,
    pick,
)
from everyrun.records import Ending, InputError, Outcome, Planned, Trial, Usage
from everyrun.records.json_paths import map_leaves
from everyrun.traces.fields import (
    as_count,
    as_time,
    outcome_of,
    required_list,
    required_name,
    timestamp,
)
from everyrun.traces.format import (
    ImportedTrial,
    Reconciled,
    TraceFormat,
    TraceRecord,
    split_records,
)
from everyrun.traces.formats.export import MAX_PLANNED

_GRADES = {"c": 1, "p": 0.5, "i": 0, "n": 0, "yes": 1, "no": 0, "true": 1, "false": 0}
_TOKENS = ("input_tokens", "output_tokens", "input_tokens_cache_read", "input_tokens_cache_write")
_LIMITS: dict[str, Ending] = {
    "context": "context_limit",
    "time": "time_limit",
    "working": "time_limit",
    "message": "turn_limit",
    "token": "token_limit",
    "cost": "token_limit",
}


def _matches(value: Any) -> bool:
    return has(pick(value, "eval"), "task")


def _samples(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """Each sample, with one header for all those of a log: its "eval", and its status."""
    headers: dict[int, dict[str, Any]] = {}
    for record in records:
        spec, status = record.value["eval"], record.value.get("status")
        header = headers.setdefault(id(spec), spec | {"status": status})
        samples = list(split_records([record], "samples")) or [record]
        yield from (replace(sample, header=header) for sample in samples)


def _read(record: TraceRecord) -> ImportedTrial | None:
    sample, spec = record.value, record.header
    if _matches(sample):
        return None  # A log written without its samples.
    written, attachments = required_list(sample, "messages"), as_dict(sample.get("attachments"))
    messages = map_leaves(written, partial(_attached, attachments=attachments))
    error = pick(sample, "error/message", "error")
    scores = as_dict(sample.get("scores"))
    limit = as_name(pick(sample, "limit/type"))
    model = as_name(spec.get("model"))
    calls = [event for event in as_list(sample.get("events")) if pick(event, "event") == "model"]
    trial = Trial(
        suite=as_name(spec.get("task")),
        task=required_name(sample, "id"),
        steps=read_messages(messages, "/messages"),
        outcome="errored" if error is not None else _outcome(scores),
        error=None if error is None else as_text(pick(sample, "error/traceback") or error),
        problem=as_text(error).partition("\n")[0][:300] or None,
        ended=None if error is not None else _LIMITS.get(limit) if limit else "done",
        usage=_usage(as_dict(sample.get("model_usage")), model, calls),
        seconds=as_number(sample.get("total_time")),
        started_at=timestamp(sample.get("started_at")),
        metadata=non_empty(
            scores=scores,
            target=sample.get("target"),
            invalidation=sample.get("invalidation"),
            eval_task_id=as_name(spec.get("task_id")),
            eval_created=as_time(spec.get("created")),
            uuid=as_name(sample.get("uuid")),
            tools=next(filter(None, (read_tools(call.get("tools")) for call in calls)), None),
        ),
    )
    if invalidation := sample.get("invalidation"):
        reason = as_text(pick(invalidation, "reason") or "no reason given").partition("\n")[0]
        trial.outcome, trial.problem = "errored", f"invalidated in Inspect: {reason}"[:300]
        trial.error = trial.error or trial.problem
    epoch = as_count(sample.get("epoch"))
    scorer = next(iter(scores), "")
    caveat = f'Of several scorers, "{scorer}" gives the verdict.' if len(scores) > 1 else None
    return ImportedTrial(trial, epoch - 1 if epoch else None, model or None, caveat)


def _attached(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores long text once, and refers to it by its hash."""
    if isinstance(value, str) and value.startswith("attachment://"):
        return as_name(attachments.get(value.removeprefix("attachment://"))) or value
    return value


def _outcome(scores: dict[str, Any]) -> Outcome:
    """The first scorer's, which is also the one that Inspect shows first."""
    value = pick(next(iter(scores.values()), None), "value")
    if isinstance(value, str):
        value = _GRADES.get(value.lower(), as_number(value))
    return "unscored" if isinstance(value, dict | list) else outcome_of(value)


def _usage(by_model: dict[str, Any], agent: str, calls: list[Any]) -> dict[str, Usage]:
    made = Counter(as_name(call.get("model")) for call in calls)
    spent = {name: _spent(as_dict(counts), made[name]) for name, counts in by_model.items()}
    if agent not in spent or len(spent) == 1:
        return {"agent": total_usage(spent.values())}
    return {"agent": spent.pop(agent), "judge": total_usage(spent.values())}


def _spent(counts: dict[str, Any], calls: int) -> Usage:
    """Only the total shows whether this provider's input count includes the cache."""
    given, made, read, written = (as_count(counts.get(name)) for name in _TOKENS)
    with_cache = (given or 0) + (read or 0) + (written or 0)
    if given is not None and as_count(counts.get("total_tokens")) == with_cache + (made or 0):
        given = with_cache
    own = {"input_tokens": given, "cached_tokens": read, "cache_write_tokens": written}
    return stated_usage(counts | own, calls=calls)


def _reconcile(found: list[ImportedTrial], headers: list[dict[str, Any]]) -> Reconciled:
    """A retry keeps its eval's "task_id", copies the samples that had ended and plays the rest."""
    attempts: defaultdict[object, list[ImportedTrial]] = defaultdict(list)
    for entry in found:
        eval_id = entry.trial.metadata.get("eval_task_id")
        attempts[(eval_id, entry.trial.task, entry.number) if eval_id else id(entry)].append(entry)
    kept = [entry for same in attempts.values() for entry in _distinct(same)]
    held: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for entry in kept:
        held[entry.trial.suite][entry.trial.task] += 1
    logs = {as_name(header.get("task_id")) or id(header): header for header in headers}
    plan = [row for log in logs.values() for row in _planned(log, held[as_name(log["task"])])]
    planned: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for row in plan:
        planned[row.suite][row.task] += row.trials
    warnings = [
        f"The Inspect log of {suite} lacks {missing} of its {tasks.total()} planned samples."
        for suite, tasks in planned.items()
        if (missing := (tasks - held[suite]).total())
    ]
    if repeated := len(found) - len(kept):
        warnings.append(f"{repeated} sample(s) that a retry copied or played again count once.")
    invalid = [entry.trial.task for entry in kept if "invalidation" in entry.trial.metadata]
    if invalid:
        names = ", ".join(invalid[:5]) + (", ..." if invalid[5:] else "")
        warnings.append(f"Samples that were invalidated in Inspect are not scored: {names}.")
    return Reconciled(kept, plan, warnings)


def _distinct(same: list[ImportedTrial]) -> list[ImportedTrial]:
    """Of one sample's entries, each play that was scored, or else the last that was not."""

    def age(entry: ImportedTrial) -> tuple[float, bool, bool]:
        trial, facts = entry.trial, entry.trial.metadata
        return facts.get("eval_created", 0), "invalidation" in facts, trial.outcome != "unscored"

    if len(same) == 1:
        return same
    plays = {
        entry.trial.metadata.get("uuid") or repr((entry.trial.steps, entry.trial.error)): entry
        for entry in sorted(same, key=age)
    }.values()
    errored = [entry for entry in plays if entry.trial.outcome == "errored"]
    kept = [entry for entry in plays if entry.trial.outcome != "errored"] or [errored.pop()]
    kept[0].trial.attempts = [entry.trial for entry in errored]
    kept[0].trial.restarts = len(errored)
    return kept


def _planned(log: dict[str, Any], held: Counter[str]) -> list[Planned]:
    """An older log does not list its samples' ids, so those that it lacks get a number."""
    ids = list(dict.fromkeys(map(as_name, as_list(pick(log, "dataset/sample_ids")))))
    epochs = as_count(pick(log, "config/epochs")) or 1
    if not ids and log["status"] not in (None, "success") and not pick(log, "config/sample_id"):
        count, limit = as_count(pick(log, "dataset/samples")) or 0, pick(log, "config/limit")
        first, last = limit if len(as_list(limit)) == 2 else (0, limit)
        count = min(count, as_count(last) or count, MAX_PLANNED // 100) - (as_count(first) or 0)
        ids = [*held, *(f"missing-{n}" for n in range(1, count - len(held) + 1))]
    if len(ids) * epochs > MAX_PLANNED:
        raise InputError(f"An Inspect log plans over {MAX_PLANNED:,} samples, which is the limit.")
    return [Planned(as_name(log["task"]), id, epochs) for id in ids if id]


INSPECT = TraceFormat("inspect", _matches, _read, _samples, priority=50, reconcile=_reconcile)
