"""Splits a trial's steps into the chunks that a digest keeps or drops."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

from everyrun.credentials.masking import merged
from everyrun.diagnosis.masking import MASK, Masker
from everyrun.diagnosis.results import DropReason
from everyrun.diagnosis.search import spans
from everyrun.diagnosis.trial_view import TrialView
from everyrun.records import Step

GAP = " […] "
"""Stands for the chunks that are left out."""

_SHORTEST_REPEAT = 60
"""A shorter step takes less room than a note that it repeats another."""


@dataclass(slots=True)
class Chunk:
    """A range of a step's body that is kept or dropped as a whole."""

    start: int
    end: int
    hidden: DropReason | None = None
    repeat: bool = False
    """The same text came earlier."""
    kept: bool = False


@dataclass
class DigestSection:
    """One step in a digest."""

    number: int
    header: str
    body: str
    chunks: list[Chunk]
    """They cover the body, in order."""
    same_as: int | None = None
    shown: bool = False

    @property
    def visible(self) -> list[Chunk]:
        return [chunk for chunk in self.chunks if not chunk.hidden]

    @cached_property
    def mark_cost(self) -> int:
        """The most that the marks between two kept chunks can take."""
        return len(GAP) + len(MASK) * any(chunk.hidden == "masked" for chunk in self.chunks)

    def text(self, chunk: Chunk) -> str:
        return self.body[chunk.start : chunk.end]


def split_trial(view: TrialView, size: int) -> list[DigestSection]:
    """A section for each step. Chunks have at least `size` characters, except at a text's end."""
    sections = []
    alike: dict[tuple[str, str], list[int]] = {}
    seen: set[str] = set()
    for number, step in enumerate(view.steps, 1):
        body = step.body
        chunks = list(_split(step, body, _hidden(body, view), size))
        section = DigestSection(number, _header(number, step, view.masker), body, chunks)
        for chunk in section.visible:
            text = section.text(chunk)
            chunk.repeat = len(text) >= _SHORTEST_REPEAT and text in seen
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


def _hidden(body: str, view: TrialView) -> list[Chunk]:
    masked = [Chunk(start, end, "masked") for start, end in view.masker.find(body)]
    boilerplate = merged(spans(view.profile.boilerplate, body))
    hidden = masked + [Chunk(start, end, "boilerplate") for start, end in boilerplate]
    return sorted(hidden, key=lambda chunk: chunk.start)


def _split(step: Step, body: str, hidden: list[Chunk], size: int) -> Iterator[Chunk]:
    at = 0
    for part in [*hidden, Chunk(len(body), len(body))]:
        if at < len(step.text) < part.start:  # The tool calls start a chunk of their own.
            yield from _plain_chunks(body, at, len(step.text), size)
            at = len(step.text)
        yield from _plain_chunks(body, at, part.start, size)
        if part.end > (start := max(at, part.start)):
            yield Chunk(start, part.end, part.hidden)
        at = max(at, part.end)


def _plain_chunks(body: str, start: int, end: int, size: int) -> Iterator[Chunk]:
    """Split at lines, sentences or words. The first chunk is short, since every step shows it."""
    while start < end:
        least = start + size
        most = min(end, least + (size if start else size // 8))
        stops = (body.find(mark, least, most) for mark in ("\n", ". ", ", ", " "))
        stop = end if most == end else next((at + 1 for at in stops if at >= 0), least)
        yield Chunk(start, stop)
        start = stop
