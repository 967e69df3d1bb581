"""Reads and writes history.jsonl and latest.json, which trends and drift tests are made from."""

import json
import os
import tempfile
from dataclasses import replace
from functools import cache
from pathlib import Path

from filelock import FileLock
from pydantic import TypeAdapter, ValidationError

from everyrun.credentials import known_secrets, redact
from everyrun.files import read_text, write_file
from everyrun.records import InputError
from everyrun.stats import HistoryEntry, Measurement
from everyrun.stats.drift import detect_drift
from everyrun.stats.history import FORMAT
from everyrun.watch.tracks import TRACKS, builtin_file
from everyrun.watch.tracks.base import Question, short_hash

HISTORY, LATEST = "history.jsonl", "latest.json"
_POINT = TypeAdapter(HistoryEntry)
_REPAIR = "Restore the file from version control, or remove the line."


def read_history(folder: Path) -> list[HistoryEntry]:
    """The points in a folder or a history.jsonl, oldest first. Empty if there is no file yet."""
    path = folder if folder.is_file() else folder / HISTORY
    lines = read_text(path).split("\n") if path.exists() else []
    return [_parse(line, f"{path}:{n}") for n, line in enumerate(lines, 1) if line.strip()]


def read_with_text(folder: Path) -> list[HistoryEntry]:
    """The history, with built-in questions, and any text that latest.json was allowed to keep."""
    history, latest = read_history(folder), folder / LATEST
    if history and latest.is_file():
        point = _parse(read_text(latest), str(latest))
        if _without_text(point) == history[-1]:
            history[-1] = point
    return with_questions(history)


def with_questions(history: list[HistoryEntry]) -> list[HistoryEntry]:
    """The history, with the question of each built-in item that is behind a flag.

    An item is known by its hash, so a private one with a built-in's id gets no question.
    """

    def filled(result: Measurement) -> Measurement:
        if not result.drift.flagged or result.track not in TRACKS:
            return result
        builtin, items = _builtin(result.track), result.items | result.control_items
        questions = {
            name: builtin[name].text
            for name in (*result.drift.changed, *result.drift.below_baseline)
            if name in builtin and name in items and builtin[name].digest == items[name].digest
        }
        return replace(result, questions=questions)

    return [replace(point, results=list(map(filled, point.results))) for point in history]


@cache
def _builtin(track: str) -> dict[str, Question]:
    return TRACKS[track](builtin_file(track)).questions()


def _parse(text: str, where: str) -> HistoryEntry:
    try:
        document = json.loads(text, parse_constant=int)  # Which refuses NaN and Infinity.
        if document["format"] > FORMAT:
            raise InputError("a newer everyrun wrote this. Upgrade to read it.", where)
        point = _POINT.validate_python(document)
    except ValidationError as invalid:
        field = ".".join(map(str, invalid.errors()[0]["loc"]))
        raise InputError(f'"{field}" is missing or damaged. {_REPAIR}', where) from None
    except (ValueError, LookupError, TypeError, RecursionError):
        raise InputError(f"this is not a point of a history. {_REPAIR}", where) from None
    items = (each.items | each.control_items for each in point.results)
    for name, item in (pair for each in items for pair in each.items()):
        if item.trials < 1 or not 0 <= item.passed <= item.trials:
            raise InputError(f'the counts of "{name}" are impossible. {_REPAIR}', where)
    return point


def verify_folder(folder: Path, key: str) -> None:
    places = folder, *folder.resolve().parents
    nearest = next(filter(os.path.lexists, places))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK):
        raise InputError(f"`{key}` must be a folder that can be written to.", str(folder))


def verify_history(folder: Path, demo: bool) -> list[HistoryEntry]:
    """Return the history, or raise InputError if a point of this kind cannot be added to it."""
    verify_folder(folder, "history")
    history = read_history(folder)
    if any(point.demo != demo for point in history):
        kind = "real" if demo else "demo"
        problem = f"this holds {kind} points, and the two kinds never mix. Use another folder."
        raise InputError(problem, str(folder / HISTORY))
    return history


def add_point(folder: Path, point: HistoryEntry, publish_text: bool) -> list[HistoryEntry]:
    """Test the point for drift and save it. Returns the history, which ends with it."""
    # The lock file is kept elsewhere, so that it is never committed.
    lock = f"everyrun-history-{short_hash(str(Path.home()), str(folder.resolve()))}.lock"
    with FileLock(Path(tempfile.gettempdir()) / lock):
        history = verify_history(folder, point.demo)
        past = [each for entry in history for each in entry.results]
        results = [
            replace(now, drift=detect_drift(now, [e for e in past if e.series == now.series]))
            for now in point.results
        ]
        point = replace(point, results=results)
        point = point if publish_text else _without_text(point)
        path = folder / HISTORY
        # Earlier lines are copied and not rewritten, so that fields of a later version survive.
        earlier = f"{read_text(path).rstrip()}\n" if history else ""
        line = json.dumps(_without_text(point).to_json(), separators=(",", ":"))
        write_file(path, [earlier.encode(), _encode(line)])
        write_file(folder / LATEST, [_encode(json.dumps(point.to_json(), indent=1))])
    return [*history, point]


def _without_text(point: HistoryEntry) -> HistoryEntry:
    return replace(point, results=[replace(each, misses=[]) for each in point.results])


def _encode(text: str) -> bytes:
    known_secrets()
    return f"{redact(text, words=False)}\n".encode()
