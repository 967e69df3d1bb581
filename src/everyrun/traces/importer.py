"""Reads files and folders of traces as one run."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from everyrun.files.entry_points import PluginError
from everyrun.messages.content import link_calls
from everyrun.messages.json_text import json_line
from everyrun.messages.values import Unreadable, as_list, describe_value
from everyrun.records import (
    TOO_DEEP,
    InputError,
    Planned,
    Run,
    Trial,
    TrialKey,
    Usage,
    describe,
    is_too_deep,
)
from everyrun.traces.files import (
    TraceFile,
    find_files,
    has_trace_suffix,
    may_be_trace,
    read_records,
    stem_of,
)
from everyrun.traces.format import (
    BadRecord,
    ImportedTrial,
    TraceFormat,
    TraceRecord,
    installed_formats,
)
from everyrun.traces.formats.export import EXPORT
from everyrun.traces.numbering import describe_run, name_tasks, number_trials
from everyrun.traces.source_check import check_record, warning_for

T = TypeVar("T")

MAX_BAD_IN_A_ROW = 10_000
_SHOWN = 5
_UNIQUE_ID = 12


@dataclass(frozen=True, slots=True)
class ImportedRun:
    """The run and the trials that were read, with any problems."""

    run: Run
    trials: list[Trial]
    originals: dict[TrialKey, bytes]
    """Each trial's own record as JSON. `Step.source` points into it."""
    problems: list[str]
    """The records that could not be read, each with its file and its line or index."""


class _Read(NamedTuple):
    found: ImportedTrial
    format: TraceFormat
    original: bytes
    stem: str


def read_traces(paths: Sequence[Path]) -> ImportedRun:
    """Every trial in these files and folders. A bad record is reported and the rest are read.

    Raises InputError if a path is missing or no trial could be read.
    """
    importer = _Importer()
    for file in find_files([Path(path) for path in paths]):
        importer.add_file(file)
    return importer.finish(", ".join(map(str, paths)))


class _Importer:
    """Collects the trials of each file, and what could not be read."""

    def __init__(self) -> None:
        self._formats = installed_formats()
        self._read: list[_Read] = []
        self._problems: list[str] = []
        self._warnings: list[str] = []
        self._headers: dict[TraceFormat, dict[int, dict[str, Any]]] = {}
        self._traces: dict[tuple[TraceFormat, str], tuple[Path, list[TraceRecord]]] = {}
        """By id, the first file and the spans of each trace that a later file may go on with."""

    def add_file(self, file: TraceFile) -> None:
        if not (file.named or may_be_trace(file.path)):
            self._warnings.append(f"{file.path}: passed over: not JSON")
            return
        by_format, bad = _detect(file.path, self._formats)
        self._report(file, bad, has_traces=bool(by_format))
        for format, records in by_format.items():
            whole = []
            for record in _regroup(format, records):
                if trace := _trace_id(format, record):
                    _, spans = self._traces.setdefault((format, trace), (file.path, []))
                    spans += [replace(record, value=span) for span in record.value]
                else:
                    whole.append(record)
            self._read_trials(format, whole, file.path)

    def finish(self, source: str) -> ImportedRun:
        """The run of all the files that were added. Raises InputError if it has no trial."""
        self._read_whole_traces()
        if not self._read:
            raise InputError(self._nothing_read(source))
        intended = self._reconcile()
        found = [each.found for each in self._read]
        name_tasks(found, [each.stem for each in self._read])
        run = describe_run(found, number_trials(found, intended), source)
        checked = [each.found.trial for each in self._read if each.format is not EXPORT]
        run.warnings += self._warnings + warning_for(checked)
        originals = {each.found.trial.key: each.original for each in self._read}
        return ImportedRun(run, [each.trial for each in found], originals, self._problems)

    def _report(
        self, file: TraceFile, bad: list[TraceRecord | BadRecord], *, has_traces: bool
    ) -> None:
        """Report each bad record of a trace file. Any other file gets one line."""
        unknown = next((record for record in bad if isinstance(record, TraceRecord)), None)
        if has_traces or (unknown is None and (file.named or has_trace_suffix(file.path))):
            self._problems += [
                f"{each.where}: {each.reason}"
                if isinstance(each, BadRecord)
                else f"{each.where}: not a trace: found {describe_value(each.value)}"
                for each in bad
            ]
        elif bad:
            reason = "not a trace"
            if unknown:
                reason = f"unknown format: found {describe_value(unknown.value)}"
            if file.named:
                self._problems.append(f"{file.path}: {reason}")
            else:
                self._warnings.append(f"{file.path}: passed over: {reason}")

    def _read_whole_traces(self) -> None:
        by_file: defaultdict[tuple[TraceFormat, Path], list[TraceRecord]] = defaultdict(list)
        for (format, _), (path, spans) in self._traces.items():
            by_file[format, path] += _regroup(format, spans)
        for (format, path), records in by_file.items():
            self._read_trials(format, records, path)

    def _read_trials(self, format: TraceFormat, records: list[TraceRecord], path: Path) -> None:
        without_conversation = 0
        for record in records:
            if format.reconcile:
                self._headers.setdefault(format, {})[id(record.header)] = record.header
            try:
                found = _call(format, format.read, record)
            except Unreadable as error:
                self._problems.append(f"{record.where}: {error}")
                continue
            if found is None:
                without_conversation += 1
                continue
            if format is not EXPORT:
                check_record(found.trial, record.value)
                _fill_derived_fields(found.trial, format, path)
            self._read.append(_Read(found, format, json_line(record.value), stem_of(path)))
        if without_conversation:
            self._warnings.append(
                f"{path}: passed over {without_conversation} {format.name} record(s) "
                "with no messages or tool calls"
            )

    def _reconcile(self) -> list[Planned]:
        """Leave out the trials that a format says are repeated. Returns what its logs planned."""
        intended: list[Planned] = []
        for format, headers in self._headers.items():
            if format.reconcile:
                own = [each.found for each in self._read if each.format is format]
                whole = _call(format, format.reconcile, own, list(headers.values()))
                dropped = set(map(id, own)) - set(map(id, whole.trials))
                self._read = [each for each in self._read if id(each.found) not in dropped]
                self._warnings += whole.warnings
                intended += whole.plan
        return intended

    def _nothing_read(self, source: str) -> str:
        reasons = self._problems + self._warnings or [f"{source}: holds no trials"]
        more = [f"... and {len(reasons) - _SHOWN} more"] if len(reasons) > _SHOWN else []
        names = ", ".join(dict.fromkeys(format.name for format in self._formats))
        return "\n".join([*reasons[:_SHOWN], *more, f"No trace was read. Known formats: {names}."])


def _detect(
    path: Path, formats: list[TraceFormat]
) -> tuple[dict[TraceFormat, list[TraceRecord]], list[TraceRecord | BadRecord]]:
    """A file's records by format, and those that have none."""
    by_format: defaultdict[TraceFormat, list[TraceRecord]] = defaultdict(list)
    bad: list[TraceRecord | BadRecord] = []
    in_a_row = 0
    try:
        for record in read_records(path):
            if isinstance(record, TraceRecord) and is_too_deep(record.value):
                record = BadRecord(record.where, TOO_DEEP)
            if isinstance(record, TraceRecord) and (format := _format_of(record, formats)):
                by_format[format].append(record)
                in_a_row = 0
                continue
            bad.append(record)
            if (in_a_row := in_a_row + 1) == MAX_BAD_IN_A_ROW:
                raise Unreadable(f"{in_a_row:,} bad records in a row, so the rest was not read")
    except Unreadable as error:
        bad.append(BadRecord(str(path), str(error)))
    return by_format, bad


def _format_of(record: TraceRecord, formats: list[TraceFormat]) -> TraceFormat | None:
    return next((each for each in formats if _call(each, each.matches, record.value)), None)


def _regroup(format: TraceFormat, records: list[TraceRecord]) -> list[TraceRecord]:
    return _call(format, lambda: list(format.regroup(records)))


def _trace_id(format: TraceFormat, record: TraceRecord) -> str | None:
    """The record's trace id, if it is long enough to be unique beyond its file."""
    items, found = as_list(record.value), record.header.get("trace_id")
    if not items:
        return None
    if not found and format.trace_id:
        found = _call(format, format.trace_id, items[0])
    return found if isinstance(found, str) and len(found.strip("0")) >= _UNIQUE_ID else None


def _call(format: TraceFormat, function: Callable[..., T], *arguments: Any) -> T:
    """Call one of a format's functions. A bug in it becomes a PluginError that names the format."""
    try:
        return function(*arguments)
    except (Unreadable, PluginError, InputError):
        raise
    except Exception as error:
        problem = f'The trace format "{format.name}" failed: {describe(error)}'
        raise PluginError(f"{problem}. Report this to the package that provides it.") from error


def _fill_derived_fields(trial: Trial, format: TraceFormat, path: Path) -> None:
    """Set the fields that follow from those that a format has set."""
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
