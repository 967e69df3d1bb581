"""Masks the credentials in a record, and puts them back for `regrade` and `resume`.

A run or a trial notes in `masks` what each mask stands for, in their order: the name of the
setting that held the value, and a checksum by which to recognise it. The value is never stored.
"""

import json
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from everyrun.credentials import MASK, redact
from everyrun.credentials.finding import is_credential, marked_spans
from everyrun.credentials.masking import (
    checksum,
    is_distinctive,
    known_secrets,
    masked,
    merged,
    occurrences,
    spellings,
)
from everyrun.records import Run, Trial
from everyrun.store.codec import decode, encode

R = TypeVar("R", Run, Trial)
Rewrite = Callable[[str, str | None], str]
"""Takes a text and the name of its field, which is None if the text is such a name itself."""

_UNKNOWN = ":"
_MASKS = re.compile(re.escape(MASK))
# What a record is found, read and resumed by: everyrun's own words, ids, and names of files.
_IDENTITY = frozenset({
    "id", "origin", "created_at", "started_at", "plan", "suites", "agent_code", "directory",
    "python", "tasks", "faults", "require", "interval", "git_commit", "version", "masks", "suite",
    "task", "variant", "outcome", "failure_kind", "ended", "role", "kind", "fault", "signal",
    "inputs", "copied", "matrix", "tags", "failed_check", "start_data", "setup_is_files",
    "extended_at",
})  # fmt: skip
# Within these, fields are named by the user or by a model.
_DATA = frozenset({
    "arguments", "before", "after", "key", "row", "expected", "actual", "metadata", "extra_body",
    "env", "request", "response", "raw", "replacement",
})  # fmt: skip


def encode_redacted(record: Any) -> str:
    """As `encode`, without credentials."""
    text = encode(record)
    return encode(without_secrets(json.loads(text))) if known_secrets().may_be_in(text) else text


def without_secrets(document: Any) -> Any:
    """A copy of a JSON value, masked. A password in one of its URLs is masked in all of it."""
    masking = _Masking(_marked_in(_texts(document)))
    return _rewritten(document, masking.text, masking.prepare)


def redacted_original(original: bytes) -> bytes:
    """An imported record, masked and otherwise byte for byte as it was."""
    text = original.decode(errors="surrogateescape")
    return redact(text, [*_marked_in([text])], words=False).encode(errors="surrogateescape")


def _marked_in(texts: Iterable[str]) -> set[str]:
    marked = {text[start:end] for text in texts for start, end in marked_spans(text)}
    return {each for v in marked if is_distinctive(v) and MASK not in v for each in spellings(v)}


def restored(record: R) -> tuple[R, dict[str, set[str]]]:
    """The record with those masked values that are known now.

    Also returns the fields that still lack a value, each with the names of the settings that held
    one, as far as those are known.
    """
    secrets = known_secrets()
    document, left, missing = json.loads(encode(record)), {}, {}
    holder, fields = _restorable(document)
    for field in fields:
        notes = _notes(document, field, holder[field])
        found = [secrets.by_checksum.get(note.rpartition(":")[2]) for note in notes]
        holder[field] = _filled(holder[field], (value or MASK for value in found))
        left[field] = [note for note, value in zip(notes, found, strict=True) if not value]
        if lacking := set(left[field]) - {MASK}:
            missing[field] = {note.rpartition(":")[0] for note in lacking} - {""}
    document["masks"] = {field: notes for field, notes in left.items() if notes}
    return decode(type(record), encode(document)), missing


class _Masking:
    """Masks one document. `spread` has the passwords in its URLs, masked all through it."""

    def __init__(self, spread: set[str]) -> None:
        self._secrets, self._spread = known_secrets(), spread

    def text(self, text: str, name: str | None) -> str:
        return masked(text, self._spans(text, name))

    def prepare(self, record: dict[str, Any]) -> dict[str, Any]:
        """A run or a trial, with notes for the masks that it is about to get."""
        broke = record.get("outcome") == "errored" or record.get("ended") == "crashed"
        if broke and record.get("problem"):
            record = record | {"problem": self.text(record["problem"], "error")}
        if "masks" not in record:
            return record
        holder, fields = _restorable(record)
        notes = {field: self._new_notes(record, field, holder[field]) for field in fields}
        return record | {"masks": {field: own for field, own in notes.items() if own}}

    def _new_notes(self, record: dict[str, Any], field: str, value: Any) -> list[str]:
        earlier, notes = iter(_notes(record, field, value)), []

        def note(text: str, name: str | None) -> str:
            for start, end in self._spans(text, name):
                found = text[start:end]
                within = [next(earlier) for _ in _MASKS.findall(found)]
                source = self._secrets.sources.get(self._secrets.spelt.get(found, ""), "")
                notes.append(within[0] if found == MASK else f"{source}:{checksum(found)}")
            return text

        _rewritten(value, note, name=field)
        return notes

    def _spans(self, text: str, name: str | None) -> list[tuple[int, int]]:
        if name and text in self._secrets.sources and is_credential(name, text):
            return [(0, len(text))]
        found = [
            *self._secrets.spans(text, in_error=name in ("error", "logs"), words=name is not None),
            *marked_spans(text, in_error=name in ("agent", "model")),
            *occurrences(text, self._spread),
            *(match.span() for match in _MASKS.finditer(text)),
        ]
        return merged(found)


def _restorable(record: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The fields of a run or a trial that are used again, and what holds them."""
    if "options" in record:
        return record["options"], [name for name in record["options"] if name not in _IDENTITY]
    return record, [name for name in ("steps", "changes") if name in record]


def _notes(record: dict[str, Any], field: str, value: Any) -> list[str]:
    """One for each mask in the field. That of a mask which the agent itself wrote is the mask."""
    count, masks = sum(text.count(MASK) for text in _texts(value)), record["masks"]
    notes: list[str] = [] if masks is None else masks.get(field, [MASK] * count)
    return notes if len(notes) == count else [_UNKNOWN] * count


def _texts(value: Any) -> list[str]:
    found = []

    def keep(text: str, _: str | None) -> str:
        found.append(text)
        return text

    _rewritten(value, keep)
    return found


def _filled(value: Any, values: Iterable[str]) -> Any:
    remaining = iter(values)
    return _rewritten(value, lambda text, _: _MASKS.sub(lambda _: next(remaining), text))


def _rewritten(
    value: Any,
    rewrite: Rewrite,
    prepare: Callable[[dict[str, Any]], dict[str, Any]] = dict,
    name: str = "",
    in_data: bool = False,
) -> Any:
    """With each text but those of a record's identity rewritten, always in the same order."""
    if isinstance(value, str):
        return rewrite(value, name)
    if isinstance(value, list | tuple):
        return [_rewritten(item, rewrite, prepare, name, in_data) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        rewrite(str(own), None): item
        if own in _IDENTITY and not in_data
        else _rewritten(item, rewrite, prepare, str(own), in_data or own in _DATA)
        for own, item in (value if in_data else prepare(value)).items()
    }
