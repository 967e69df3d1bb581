"""Spends the budget: on the task and answer, the suspects, each step's opening, and the rest."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from everyrun.diagnosis.digest.page import CUT_NOTE, MARK_COST, assemble, repeat_note
from everyrun.diagnosis.digest.passages import Passage, Section, split_trial
from everyrun.diagnosis.digest.relevance import best_first, by_worth, topic
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis, Digest

DEFAULT_BUDGET = 50_000
FLOOR = 200
"""The characters of its opening that a step keeps, before any step keeps more."""

_TASK_SHARE, _ANSWER_SHARE = 0.1, 0.05
_SUSPECT_PASSAGES = 2

Choice = list[tuple[Section, Passage | None]]


class _Room:
    """What is left of the budget. Costs are upper bounds: each passage may be followed by a gap."""

    def __init__(self, budget: int, floor: int) -> None:
        self.left = budget
        self._floor = floor

    def take(self, choice: Choice) -> bool:
        """All of the choice, or none of it."""
        opened = {section.number: section for section, _ in choice if not section.shown}
        passages = [passage for _, passage in choice if passage and not passage.kept]
        cost = sum(len(section.header) + 2 + MARK_COST for section in opened.values())
        if not self.spend(cost + sum(p.end - p.start + MARK_COST for p in passages)):
            return False
        for section in opened.values():
            section.shown = True
        for passage in passages:
            passage.kept = True
        return True

    def spend(self, cost: int) -> bool:
        fits = cost <= self.left
        self.left -= cost if fits else 0
        return fits

    def open(self, *sections: Section) -> bool:
        """The openings of these steps, together."""
        return self.take([pair for section in sections for pair in self._opening(section)])

    def _opening(self, section: Section) -> Iterator[tuple[Section, Passage | None]]:
        yield section, None
        size = 0
        for passage in section.visible:
            if size >= self._floor:
                return
            yield section, passage
            size += passage.end - passage.start

    def reserve(self, section: Section, characters: float) -> None:
        """More of a step, from both ends, since a request or an answer often comes last."""
        stop, passages = self.left - characters, section.visible
        for pair in zip(reversed(passages), passages, strict=True):
            for passage in pair:
                if self.left <= stop or not self.take([(section, passage)]):
                    return


def make_digest(reading: Reading, diagnosis: Diagnosis, masker: Masker, budget: int) -> Digest:
    """A trial that fits is kept whole, but for boilerplate and what is masked."""
    floor = max(20, min(FLOOR, budget // 8))
    sections = split_trial(reading, masker.including(reading.credentials), floor)
    if whole := _whole(sections, budget):
        return whole
    room = _Room(budget, floor)
    if budget > 4 * len(CUT_NOTE):
        room.spend(len(CUT_NOTE) + 1)
    about = topic(reading, diagnosis)
    _task_and_answer(room, sections, reading, budget)
    focus = _suspects(room, sections, reading, diagnosis, about)
    for group in _in_order_of_need(reading, diagnosis):
        room.open(*(sections[n - 1] for n in group if not sections[n - 1].same_as))
    notes = _note_repeats(room, sections)
    shown = [section for section in sections if section.shown]
    for section, passage in by_worth(shown, reading, about, focus):
        room.take([(section, passage)])
    return assemble(sections, notes, budget)


def _whole(sections: Sequence[Section], budget: int) -> Digest | None:
    def keep(kept: bool) -> None:
        for section in sections:
            section.shown = kept
            for passage in section.visible:
                passage.kept = kept

    if sum(p.end - p.start for section in sections for p in section.visible) > budget:
        return None
    keep(True)
    digest = assemble(sections, {}, budget)
    keep(False)
    return digest if len(digest.text) <= budget else None


def _task_and_answer(room: _Room, sections: list[Section], reading: Reading, budget: int) -> None:
    task = reading.after(0, "user") or 1
    answer = reading.before(len(sections) + 1, "assistant") or len(sections)
    for number in (task, answer, len(sections)):
        room.open(sections[number - 1])
    room.reserve(sections[task - 1], budget * _TASK_SHARE)
    room.reserve(sections[answer - 1], budget * _ANSWER_SHARE)


def _suspects(
    room: _Room, sections: list[Section], reading: Reading, diagnosis: Diagnosis, about: set[str]
) -> set[int]:
    """Keeps each suspect with the steps that explain it, and returns them all."""
    focus: set[int] = set()
    for suspect in diagnosis.suspects:
        related = (n for f in diagnosis.findings if f.step == suspect.step for n in f.related)
        group = {*_episode(reading, suspect.step), *related}
        section = sections[suspect.step - 1]
        if room.open(*(sections[number - 1] for number in group)) or room.open(section):
            for _, passage in best_first(section, reading, about)[:_SUSPECT_PASSAGES]:
                room.take([(section, passage)])
        focus |= group
    return focus


def _episode(reading: Reading, number: int) -> list[int]:
    """A step, with what the user last asked before it and the results of its calls."""
    results = range(number + 1, len(reading.steps) + 1)[: len(reading.step(number).tool_calls)]
    asked = reading.last_user_turn[number - 1]
    return [*([asked] if asked else []), number, *results]


def _in_order_of_need(reading: Reading, diagnosis: Diagnosis) -> Iterator[Sequence[int]]:
    """Earlier steps come first within a kind, since the first mistake explains the later ones."""
    first_errors = {f.signal: f.step for f in reversed(diagnosis.findings) if f.level == "error"}
    yield from ([number] for number in sorted(first_errors.values()))
    writes = {action.step for action in reading.actions if action.writes}
    yield from (_episode(reading, number) for number in sorted(writes))
    spoken = (number for number, _ in reading.numbered("system", "user", "assistant"))
    yield from ([number] for number in spoken if number not in writes)
    results = {n for action in reading.actions if action.writes for n in action.answer}
    yield from ([number] for number, _ in reading.numbered("tool") if number not in results)


def _note_repeats(room: _Room, sections: Sequence[Section]) -> dict[int, str]:
    notes = {}
    for repeats, group in groupby(sections, key=lambda s: bool(s.same_as) and not s.shown):
        run = list(group)
        if repeats and room.spend(len(note := repeat_note(run)) + 1):
            notes[run[0].number] = note
    return notes
