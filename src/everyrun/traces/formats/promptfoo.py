"""promptfoo's results, as `promptfoo eval --output` writes them in JSON or JSON Lines."""

import hashlib
import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from everyrun.messages.content import content_text
from everyrun.messages.reader import read_reply, read_request, with_calls_from_text
from everyrun.messages.usage import stated_usage
from everyrun.messages.values import (
    Unreadable,
    as_dict,
    as_list,
    as_name,
    as_number,
    as_text,
    has,
    non_empty,
    pick,
)
from everyrun.records import Outcome, Step, Trial, Usage
from everyrun.traces.fields import outcome_of
from everyrun.traces.format import ImportedTrial, TraceFormat, TraceRecord

_ERROR = 2
"""The `failureReason` of a result that no assertion decided."""
_CACHED = "Some replies came from promptfoo's cache, so repeats of a test may be one reply."
_UNCHECKED = "Tests with no assertions are not scored, though promptfoo counts them as passes."


def _is_result(value: Any) -> bool:
    return has(value, "success", "prompt") and any(
        pick(value, key) is not None for key in ("testIdx", "prompt/raw", "gradingResult")
    )


def _listed(value: Any) -> list[Any]:
    return as_list(pick(value, "results/results")) or as_list(pick(value, "results"))


def _matches(value: Any) -> bool:
    return _is_result(value) or any(map(_is_result, _listed(value)))


def _results(records: list[TraceRecord]) -> Iterator[TraceRecord]:
    """Each result with its suite and its task.

    Each provider and prompt is a suite, so that only `--repeat` gives a task several trials.
    """
    rows: list[TraceRecord] = []
    for record in records:
        listed = enumerate(_listed(record.value))
        rows += [TraceRecord(row, f"{record.where}: results[{i}]") for i, row in listed] or [record]
    tests: defaultdict[str, set[str]] = defaultdict(set)
    columns: defaultdict[str, dict[str, None]] = defaultdict(dict)
    for row in sorted(rows, key=lambda row: as_number(pick(row.value, "promptIdx")) or 0):
        tests[_description(row.value)].add(_test_id(row.value))
        columns[_provider(row.value)][_column(row.value)] = None
    for row in rows:
        name, provider = _description(row.value), _provider(row.value)
        task = name if name and len(tests[name]) == 1 else f"{name or 'test'}-{_test_id(row.value)}"
        prompts = list(columns[provider])
        prompt = f"prompt-{prompts.index(_column(row.value)) + 1}" if len(prompts) > 1 else ""
        suite = "-".join(filter(None, ["promptfoo", provider if len(columns) > 1 else "", prompt]))
        yield replace(row, header={"suite": suite, "task": task})


def _description(result: Any) -> str:
    return as_name(pick(result, "testCase/description", "description"))


def _provider(result: Any) -> str:
    return as_name(pick(result, "provider/label") or pick(result, "provider/id", "provider"))


def _column(result: Any) -> str:
    return as_name(pick(result, "promptIdx", "promptId", "prompt/label", "prompt/display"))


def _test_id(result: Any) -> str:
    """Each repeat has a `testIdx` of its own, so a test is known by what it holds."""
    given = as_dict(pick(result, "testCase/vars", "vars"))
    test: list[Any] = [{name: each for name, each in given.items() if not name.startswith("__")}]
    test += [pick(result, "testCase/assert"), *filter(None, [pick(result, "testCase/options")])]
    if not any(test):
        return as_name(pick(result, "testIdx")) or "0"
    return hashlib.sha256(json.dumps(test, sort_keys=True).encode()).hexdigest()[:8]


def _read(record: TraceRecord) -> ImportedTrial:
    result = record.value
    if not _is_result(result):
        raise Unreadable('a result should have "prompt" and "success"')
    asked = read_request(pick(result, "prompt/raw"), "/prompt/raw")
    output = pick(result, "response/output")
    said = with_calls_from_text(read_reply(output, "/response/output"))
    if said and not any(step.tool_calls for step in said):  # JSON is then the model's own.
        said = [Step("assistant", content_text(output), source="/response/output")]
    outcome, reason = _outcome(result), as_text(pick(result, "error", "gradingResult/reason"))
    problem = reason.partition("\n")[0][:300] if outcome in ("failed", "errored") else ""
    milliseconds = as_number(result.get("latencyMs"))
    trial = Trial(
        suite=record.header["suite"],
        task=record.header["task"],
        steps=asked + said,
        outcome=outcome,
        ended=None if outcome == "errored" else "done",
        error=reason or "error" if outcome == "errored" else None,
        problem=problem or None,
        usage={"agent": _usage(result)},
        seconds=milliseconds / 1000 if milliseconds else None,
        metadata=non_empty(score=result.get("score"), scores=result.get("namedScores")),
    )
    cached = _CACHED if pick(result, "response/cached") else None
    caveat = _UNCHECKED if outcome == "unscored" else cached
    return ImportedTrial(trial, model=_provider(result) or None, caveat=caveat)


def _outcome(result: dict[str, Any]) -> Outcome:
    """A failed assertion also sets "error"."""
    reason, is_graded = result.get("failureReason"), bool(result.get("gradingResult"))
    if reason == _ERROR or (not reason and result.get("error") and not is_graded):
        return "errored"
    if pick(result, "gradingResult/reason") == "No assertions":
        return "unscored"
    return outcome_of(result["success"])


def _usage(result: dict[str, Any]) -> Usage:
    """Its "cached" counts tokens that promptfoo's own cache saved."""
    given = as_dict(pick(result, "response/tokenUsage", "tokenUsage"))
    counts = {
        "input_tokens": given.get("prompt"),
        "output_tokens": given.get("completion"),
        "reasoning_tokens": pick(given, "completionDetails/reasoning"),
    }
    return stated_usage(counts, pick(result, "response/cost", "cost") or None)


PROMPTFOO = TraceFormat("promptfoo", _matches, _read, _results, priority=108)
