"""Splits each step's body into passages that can be kept or dropped, and parts that never show."""

from collections.abc import Iterator
from dataclasses import dataclass

from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.patterns import spans
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import DropReason
from everyrun.records import Step
from everyrun.records.secrets import merged

_SHORTEST_REPEAT = 60
"""A shorter step takes less room than a note that it repeats another."""


@dataclass(slots=True)
class Passage:
    start: int
    end: int
    hidden: DropReason | None = None
    repeat: bool = False
    """The same text came earlier."""
    kept: bool = False


@dataclass(slots=True)
class Section:
    """One step in a digest."""

    number: int
    header: str
    body: str
    passages: list[Passage]
    """They cover the body, in order."""
    same_as: int | None = None
    shown: bool = False

    @property
    def visible(self) -> list[Passage]:
        return [passage for passage in self.passages if not passage.hidden]

    def text(self, passage: Passage) -> str:
        return self.body[passage.start : passage.end]


def split_trial(reading: Reading, masker: Masker, size: int) -> list[Section]:
    """Passages have at least `size` characters, except at the end of a text."""
    sections = []
    alike: dict[tuple[str, str], list[int]] = {}
    seen: set[str] = set()
    for number, step in enumerate(reading.steps, 1):
        body = step.body
        passages = list(_split(step, body, _hidden(body, reading, masker), size))
        section = Section(number, _header(number, step, masker), body, passages)
        for passage in section.visible:
            text = section.text(passage)
            passage.repeat = len(text) >= _SHORTEST_REPEAT and text in seen
            seen.add(text)
        earlier = alike.setdefault((step.role, body), [])
        # The first time that a speaker repeats itself may be the mistake, so it stays a step.
        shown_in_full = 1 if step.role == "tool" else 2
        if len(body) >= _SHORTEST_REPEAT and len(earlier) >= shown_in_full:
            section.same_as = earlier[0]
        earlier.append(number)
        sections.append(section)
    return sections


def _header(number: int, step: Step, masker: Masker) -> str:
    name = " ".join(masker.apply(step.name).split())[:40] if step.name else ""
    speaker = name if name and step.role == "assistant" else f"{step.role} {name}".strip()
    return f"[{number} {speaker}{' FAILED' if step.failed else ''}]"


def _hidden(body: str, reading: Reading, masker: Masker) -> list[Passage]:
    masked = [Passage(start, end, "masked") for start, end in masker.find(body)]
    dull = merged(spans(reading.profile.boilerplate, body))
    hidden = masked + [Passage(start, end, "boilerplate") for start, end in dull]
    return sorted(hidden, key=lambda passage: passage.start)


def _split(step: Step, body: str, hidden: list[Passage], size: int) -> Iterator[Passage]:
    at = 0
    for part in [*hidden, Passage(len(body), len(body))]:
        if at < len(step.text) < part.start:  # The tool calls start a passage of their own.
            yield from _chunks(body, at, len(step.text), size)
            at = len(step.text)
        yield from _chunks(body, at, part.start, size)
        if part.end > (start := max(at, part.start)):
            yield Passage(start, part.end, part.hidden)
        at = max(at, part.end)


def _chunks(body: str, start: int, end: int, size: int) -> Iterator[Passage]:
    """Each ends at a line, a sentence or a word. The first is short: every step pays for it."""
    while start < end:
        least = start + size
        most = min(end, least + (size if start else size // 8))
        stops = (body.find(mark, least, most) for mark in ("\n", ". ", ", ", " "))
        stop = end if most == end else next((at + 1 for at in stops if at >= 0), least)
        yield Passage(start, stop)
        start = stop
