"""Finds what must not reach a judge: the user's patterns, and anything shaped like a key."""

import re
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from functools import lru_cache
from typing import Any

from everyrun.credentials import MASK as REDACTED
from everyrun.credentials import known_secrets
from everyrun.credentials.finding import Span, is_credential
from everyrun.credentials.masking import (
    is_distinctive,
    masked,
    merged,
    occurrences,
    spellings,
    whole_word,
)
from everyrun.diagnosis.search import fold, spans
from everyrun.records import Trial, calls_in
from everyrun.records.json_paths import leaves

MASK = "[masked]"

# These run on folded text, and each opens with a literal, which is looked for first. Where one has
# a group, only the group is masked.
_VALUE = r"""\\?["']? ?[:=] ?\\?["']?((?=[^\s"',;&\\]{0,200}\d|[^\s"',;&\\]{16})[^\s"',;&\\]{8,})"""
_KEYS = (
    r"sk[-_](?<![a-z0-9]sk.)[\w-]{16,}",
    r"gsk_\w{20,}",
    r"gh[pousr]_\w{20,}",
    r"github_pat_\w{20,}",
    r"glpat-[\w-]{16,}",
    r"hf_[a-z0-9]{30,}",
    r"xai-[a-z0-9]{30,}",
    r"xox[a-z]-[\w-]{10,}",
    r"akia[a-z0-9]{16}\b",
    r"aiza[\w-]{30,}",
    r"eyj(?<![\w-]eyj)[\w-]{8,}\.[\w-]{8,}\.[\w-]*",
    r"-----begin [a-z ]*private key[a-z ]*-----(?s:.*?)(?:-----end [a-z ]*-----|\Z)",
    r"bearer ((?=[\w.~+/=-]{0,200}\d|[\w.~+/=-]{20})[\w.~+/=-]{8,})",
    r"""authorization\W{1,6}basic ([\w+/=]{8,})""",
    r"""://[^\s/:@"]{0,100}:([^\s/@"]{1,200})@""",
    r"""passw(?:or)?d\\?["']? ?[:=] ?\\?["']?([^\s"',;&\\]{4,})""",
    rf"key(?:(?<=api.key)|(?<=apikey)|(?<=access.key)|(?<=secret.key)|(?<=private.key)|(?<=[?&]key)){_VALUE}",
    rf"secret{_VALUE}",
    rf"token{_VALUE}",
)
_SHAPES = [(re.split(r".[?*{]|[^a-z_:/ -]", key)[0], re.compile(key)) for key in _KEYS]


class Masker:
    """Finds and masks the given patterns, known secrets, and text that is shaped like a key."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = patterns
        self._values: tuple[str, ...] = ()
        self._secrets = known_secrets()

    def including(self, values: Iterable[str]) -> "Masker":
        """A copy that masks these values too."""
        masker = copy(self)
        masker._values = tuple(values)
        return masker

    def find(self, text: str) -> list[Span]:
        """The ranges to mask, in order and not overlapping."""
        found = [*_shaped(text), *self._secrets.spans(text), *spans(self._patterns, text)]
        return list(merged([*found, *_value_spans(text, self._values)]))

    def apply(self, text: str) -> str:
        return masked(text, self.find(text), MASK)


def credentials_of(trial: Trial) -> set[str]:
    """The values that look like credentials in the trial's calls, rows and messages, as spelt."""
    changes = [*trial.changes, *(change for step in trial.steps for change in step.changes)]
    diffs = [diff for check in trial.checks for diff in check.diffs]
    data: list[Any] = [call.arguments for call in calls_in(trial.steps)]
    data.append(trial.metadata.get("expected_calls"))
    data += [row for change in changes for row in (change.before, change.after)]
    data += [{diff.column or "": side} for diff in diffs for side in (diff.expected, diff.actual)]
    cells = ((name, cell) for name, cell in leaves(data) if isinstance(cell, str | int))
    fields = ((name, str(cell)) for name, cell in cells if not isinstance(cell, bool))
    found = {value for name, text in fields for value in _in_field(name, text)}
    # "Password: required" has the shape too, so a plain word counts only in a call or a row.
    texts = [trial.logs, *(step.text for step in trial.steps)]
    said = (value for text in texts for value in _in_field("", text))
    found.update(filter(is_distinctive, said))
    return {each for value in found - {REDACTED} if len(value) > 3 for each in spellings(value)}


def _value_spans(text: str, values: Iterable[str]) -> Iterator[Span]:
    for value in values:
        if is_distinctive(value):
            yield from occurrences(text, [value])
        elif value in text:
            yield from (match.span() for match in whole_word(value).finditer(text))


@lru_cache(maxsize=2048)  # A run repeats its policy and its tools' results.
def _in_field(name: str, text: str) -> list[str]:
    line = f"{name}: {text}"
    whole = len(line) - len(text) if is_credential(name, text) else None  # It may hold spaces.
    return [text if start == whole else line[start:end] for start, end in _shaped(line)]


def _shaped(text: str) -> Iterator[Span]:
    folded = fold(text)
    possible = [key for opening, key in _SHAPES if opening in folded]
    return (match.span(match.lastindex or 0) for key in possible for match in key.finditer(folded))
