"""Inspect AI logs. `read_eval` presents a .eval file as if it were the .json kind."""

from collections import Counter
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
from everyrun.records import Ending, Outcome, Trial, Usage
from everyrun.traces.fields import as_count, outcome_of, required_list, required_name, timestamp
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, split_records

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


def _read(record: TraceRecord) -> ImportedTrial | None:
    sample, spec = record.value, record.header
    if _matches(sample):
        return None  # A log written without its samples.
    messages = _attached(required_list(sample, "messages"), as_dict(sample.get("attachments")))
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
            tools=next(filter(None, (read_tools(call.get("tools")) for call in calls)), None),
        ),
    )
    epoch = as_count(sample.get("epoch"))
    scorer = next(iter(scores), "")
    caveat = f'Of several scorers, "{scorer}" gives the verdict.' if len(scores) > 1 else None
    return ImportedTrial(trial, epoch - 1 if epoch else None, model or None, caveat)


def _attached(value: Any, attachments: dict[str, Any]) -> Any:
    """Inspect stores long text once, and refers to it by its hash."""
    if isinstance(value, dict):
        return {key: _attached(item, attachments) for key, item in value.items()}
    if isinstance(value, list):
        return [_attached(item, attachments) for item in value]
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


_samples = partial(split_records, key="samples", header="eval")
INSPECT = TraceFormat("inspect", _matches, _read, _samples, priority=50)
