"""LangSmith runs: from the API or an export, flat or nested, or as the SDK sends them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.json_text import decode_embedded
from everyrun.messages.reader import model_in, read_reply, read_request, tools_in
from everyrun.messages.tool_schemas import read_tools
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import as_dict, as_list, as_name, as_text, has, non_empty, pick
from everyrun.records import Usage
from everyrun.traces.fields import as_time, verdict_among
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord, group_records
from everyrun.traces.spans import Span, read_trace, record_tool_use

_LISTS = ("post", "patch", "runs", "child_runs")
_SESSION = ("thread_id", "session_id", "conversation_id")
"""In a run's metadata. The run's own "session_id" is its project."""


def _is_run(value: Any) -> bool:
    if has(value, "run_type"):
        return any(key in value for key in ("id", "run_id", "inputs"))
    return has(value, "id", "dotted_order") or pick(value, "operation") == "patch"


def _runs(value: Any, parent: Any = None) -> Iterator[dict[str, Any]]:
    if _is_run(value):
        inherited = non_empty(parent_run_id=pick(parent, "id"))
        parent = inherited | {k: v for k, v in value.items() if k != "child_runs" and v is not None}
        yield parent
    for key in _LISTS:
        for child in as_list(pick(value, key)):
            yield from _runs(child, parent)


def _matches(value: Any) -> bool:
    return next(_runs(value), None) is not None


def _traces(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """Each run with its patches applied, then gathered by trace."""
    runs: dict[str | int, TraceRecord] = {}
    for record in records:
        for run in _runs(record.value):
            key = as_name(pick(run, "id", "run_id")) or len(runs)
            merged = runs.setdefault(key, replace(record, value={})).value
            merged |= {name: value for name, value in run.items() if value or name not in merged}
    roots: dict[str, str] = {}
    return group_records(runs.values(), lambda run: _root(run, runs, roots))


def _root(run: Any, runs: dict[str | int, TraceRecord], roots: dict[str, str]) -> str:
    """A trace's id is its root run's. Older exports leave it to be found through the parents."""
    path: dict[str, None] = {}
    while not (root := as_name(run.get("trace_id"))):
        own, parent = as_name(pick(run, "id", "run_id")), as_name(run.get("parent_run_id"))
        if own in roots or own in path or parent not in runs:
            root = roots.get(own) or parent or own
            break
        path[own], run = None, runs[parent].value
    roots |= dict.fromkeys(path, root)
    return root


def _read(record: TraceRecord) -> ImportedTrial | None:
    runs = record.value
    root = next((run for run in runs if not run.get("parent_run_id")), runs[0])
    # In an experiment, the traces of one example are trials of one task.
    task = as_name(pick(root, "reference_example_id", "trace_id", "id"))
    found = read_trace([_span(run, f"/{index}") for index, run in enumerate(runs)], task)
    if found:
        feedback = as_dict(decode_embedded(root.get("feedback_stats")))
        scores = {name: pick(stats, "avg") for name, stats in feedback.items()}
        found.trial.outcome = verdict_among(scores.items())
        found.trial.metadata |= non_empty(scores=scores)
    return found


def _span(run: dict[str, Any], pointer: str) -> Span:
    given, gave = run.get("inputs"), run.get("outputs")
    span = Span(
        kind="other",
        id=as_name(pick(run, "id", "run_id")),
        parent=as_name(run.get("parent_run_id")),
        start=as_time(run.get("start_time")),
        end=as_time(run.get("end_time")),
        error=as_text(run.get("error")) or None,
        session=as_name(pick(pick(run, "extra/metadata"), *_SESSION)) or None,
    )
    if run.get("run_type") == "tool":
        record_tool_use(
            span,
            pointer,
            name=as_name(run.get("name")),
            call_id=as_name(pick(run, "extra/tool_call_id")),
            arguments=_sole(given, "input"),
            output=_sole(gave, "output"),
        )
        return span
    span.inputs = read_request(given, f"{pointer}/inputs")
    span.outputs = read_reply(gave, f"{pointer}/outputs")
    if run.get("run_type") == "llm":
        parameters = pick(run, "extra/invocation_params")
        span.kind, span.usage = "model", _usage(run)
        span.tools = read_tools(pick(parameters, "tools")) or tools_in(given)
        span.model = as_name(pick(run, "extra/metadata/ls_model_name")) or model_in(
            parameters, given
        )
    return span


def _sole(value: Any, key: str) -> Any:
    """LangSmith wraps whatever is not an object in one."""
    value = decode_embedded(value)
    return value[key] if list(as_dict(value)) == [key] else value


def _usage(run: dict[str, Any]) -> Usage:
    outputs = decode_embedded(run.get("outputs"))
    generation = pick(outputs, "generations")
    while as_list(generation):
        generation = generation[0]
    counts = (
        pick(generation, "message/kwargs/usage_metadata", "message/usage_metadata")
        or pick(outputs, "usage_metadata", "usage", "llm_output/token_usage")
        or (run if run.get("total_tokens") else None)
    )
    return stated_usage(counts, run.get("total_cost"))


LANGSMITH = TraceFormat(
    "langsmith", _matches, _read, _traces, lambda run: run.get("trace_id"), priority=90
)
