"""Reads files and folders of traces as one run."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from everyrun.files import TOO_DEEP, is_too_deep
from everyrun.records import InputError, Run, Trial, TrialKey, Usage
from everyrun.traces.calls import link_calls
from everyrun.traces.documents import read_records
from everyrun.traces.fields import kind_of
from everyrun.traces.files import TraceFile, find_files, has_trace_suffix, may_be_trace, stem_of
from everyrun.traces.format import Broken, Format, Found, Record, Unreadable
from everyrun.traces.formats import EXPORT, FORMATS
from everyrun.traces.jsontext import to_bytes
from everyrun.traces.numbering import name_tasks, number_trials
from everyrun.traces.runs import describe_run

MAX_BAD_IN_A_ROW = 10_000
_SHOWN = 5
_UNIQUE_ID = 12


@dataclass(frozen=True, slots=True)
class Imported:
    run: Run
    trials: list[Trial]
    originals: dict[TrialKey, bytes]
    """Each trial's own record as JSON. `Step.source` points into it."""
    problems: list[str]
    """The records that could not be read, each with its file and its line or index."""
    formats: list[str]


@dataclass(slots=True)
class _Reading:
    found: list[Found] = field(default_factory=list)
    originals: list[bytes] = field(default_factory=list)
    stems: list[str] = field(default_factory=list)
    formats: dict[str, None] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    traces: dict[tuple[Format, str], tuple[Path, list[Record]]] = field(default_factory=dict)
    """By id, the first file and the spans of each trace that a later file may go on with."""


def read_traces(paths: Sequence[Path]) -> Imported:
    """Every trial in these files and folders. A bad record is reported and the rest are read.

    Raises InputError if a path is missing or no trial could be read.
    """
    reading = _Reading()
    for file in find_files([Path(path) for path in paths]):
        _read_file(file, reading)
    _read_whole_traces(reading)
    source = ", ".join(map(str, paths))
    if not reading.found:
        raise InputError(_nothing_read(reading, source))
    name_tasks(reading.found, reading.stems)
    plan = number_trials(reading.found)
    run = describe_run(reading.found, plan, source)
    run.warnings += reading.warnings
    trials = [found.trial for found in reading.found]
    originals = {trial.key: data for trial, data in zip(trials, reading.originals, strict=True)}
    return Imported(run, trials, originals, reading.problems, list(reading.formats))


def _nothing_read(reading: _Reading, source: str) -> str:
    reasons = reading.problems + reading.warnings or [f"{source}: holds no trials"]
    more = [f"... and {len(reasons) - _SHOWN} more"] if len(reasons) > _SHOWN else []
    names = ", ".join(dict.fromkeys(format.name for format in FORMATS))
    return "\n".join([*reasons[:_SHOWN], *more, f"No trace was read. Known formats: {names}."])


def _read_file(file: TraceFile, reading: _Reading) -> None:
    if not (file.named or may_be_trace(file.path)):
        reading.warnings.append(f"{file.path}: passed over: not JSON")
        return
    by_format, bad = _detect(file.path)
    stranger = next((record for record in bad if isinstance(record, Record)), None)
    if by_format or (stranger is None and (file.named or has_trace_suffix(file.path))):
        reading.problems += map(_complaint, bad)
    elif bad:
        reason = f"unknown format: found {kind_of(stranger.value)}" if stranger else "not a trace"
        if file.named:
            reading.problems.append(f"{file.path}: {reason}")
        else:
            reading.warnings.append(f"{file.path}: passed over: {reason}")
    for format, records in by_format.items():
        whole = []
        for record in format.regroup(records):
            if trace := _trace_id(format, record):
                _, spans = reading.traces.setdefault((format, trace), (file.path, []))
                spans += [replace(record, value=span) for span in record.value]
            else:
                whole.append(record)
        _read_trials(format, whole, file.path, reading)


def _trace_id(format: Format, record: Record) -> str | None:
    """None unless it is long enough to be unique beyond its file."""
    found = format.trace_id and isinstance(record.value, list) and format.trace_id(record.value[0])
    return found if isinstance(found, str) and len(found.strip("0")) >= _UNIQUE_ID else None


def _read_whole_traces(reading: _Reading) -> None:
    by_file: defaultdict[tuple[Format, Path], list[Record]] = defaultdict(list)
    for (format, _), (path, spans) in reading.traces.items():
        by_file[format, path] += format.regroup(spans)
    for (format, path), records in by_file.items():
        _read_trials(format, records, path, reading)


def _detect(path: Path) -> tuple[dict[Format, list[Record]], list[Record | Broken]]:
    """A file's records by format, and those that have none."""
    by_format: defaultdict[Format, list[Record]] = defaultdict(list)
    bad: list[Record | Broken] = []
    in_a_row = 0
    try:
        for record in read_records(path):
            if isinstance(record, Record) and is_too_deep(record.value):
                record = Broken(record.where, TOO_DEEP)
            if isinstance(record, Record) and (format := _format_of(record)):
                by_format[format].append(record)
                in_a_row = 0
                continue
            bad.append(record)
            if (in_a_row := in_a_row + 1) == MAX_BAD_IN_A_ROW:
                raise Unreadable(f"{in_a_row:,} bad records in a row, so the rest was not read")
    except Unreadable as error:
        bad.append(Broken(str(path), str(error)))
    return by_format, bad


def _format_of(record: Record) -> Format | None:
    return next((format for format in FORMATS if format.matches(record.value)), None)


def _complaint(bad: Record | Broken) -> str:
    reason = bad.reason if isinstance(bad, Broken) else f"not a trace: found {kind_of(bad.value)}"
    return f"{bad.where}: {reason}"


def _read_trials(format: Format, records: list[Record], path: Path, reading: _Reading) -> None:
    without_conversation = 0
    for record in records:
        try:
            found = format.read(record)
        except Unreadable as error:
            reading.problems.append(f"{record.where}: {error}")
            continue
        if found is None:
            without_conversation += 1
            continue
        if format is not EXPORT:
            _complete(found.trial, format, path)
        reading.found.append(found)
        reading.originals.append(to_bytes(record.value))
        reading.stems.append(stem_of(path))
        reading.formats[format.name if format is EXPORT else found.trial.metadata["format"]] = None
    if without_conversation:
        reading.warnings.append(
            f"{path}: passed over {without_conversation} {format.name} record(s) "
            "with no messages or tool calls"
        )


def _complete(trial: Trial, format: Format, path: Path) -> None:
    """What follows from the fields that a reader has set."""
    link_calls(trial.steps)
    trial.metadata = {"format": format.name, "file": str(path)} | trial.metadata
    trial.usage.setdefault("agent", Usage.unknown())
    if trial.error and not trial.problem:
        trial.problem = (trial.error.strip().splitlines() or [""])[-1][:300]
    last_result = next((step for step in reversed(trial.steps) if step.role == "tool"), None)
    trial.silent = (
        trial.outcome == "failed"
        and trial.ended == "done"
        and not (last_result and last_result.failed)
    )
