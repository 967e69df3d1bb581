"""Shortens a trial to a budget of characters for a judge, and records what was left out.

Each step is split into chunks. The budget goes first to the task and the answer, then to the
suspects, then to each step's opening, and last to the most relevant of the remaining chunks.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby

from everyrun.credentials.masking import merged
from everyrun.diagnosis.masking import MASK, Masker
from everyrun.diagnosis.results import Diagnosis, Digest, DroppedSpan, DropReason, KeptSpan
from everyrun.diagnosis.search import spans
from everyrun.diagnosis.trial_view import TrialView
from everyrun.records import Step

DEFAULT_BUDGET = 50_000
MIN_STEP_CHARACTERS = 200
"""The characters of its opening that a step keeps, before any step keeps more."""

_GAP = " […] "
"""Stands for the chunks that are left out."""

_SHORTEST_REPEAT = 60
"""A shorter step takes less room than a note that it repeats another."""

_TASK_SHARE, _ANSWER_SHARE = 0.1, 0.05
_SUSPECT_CHUNKS = 2

_WORD = re.compile(r"\w{4,}|\d\d+")
_ERROR_WORDS = {"error", "failed", "exception", "traceback", "denied", "invalid", "cannot"}
_ROLE_WEIGHTS = {"user": 4.0, "assistant": 2.0, "system": 1.5, "tool": 1.0}
_SUSPECT_WEIGHT = 4.0

_STEPS_GAP = "[…]"
"""The line in place of steps that are left out."""
_LINE_COST = 2 + len(_STEPS_GAP)
"""A line's end, and the gap that may follow it."""
_CUT_NOTE = "[Cut to fit: the steps whose numbers are missing are left out.]"

_ORIGINALS_NAMED = 4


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
        return len(_GAP) + len(MASK) * any(chunk.hidden == "masked" for chunk in self.chunks)

    def text(self, chunk: Chunk) -> str:
        return self.body[chunk.start : chunk.end]


def _split_trial(view: TrialView, size: int) -> list[DigestSection]:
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


_Selection = list[tuple[DigestSection, Chunk | None]]


class _Space:
    """What is left of the budget. Costs are upper bounds: each chunk may be followed by a gap."""

    def __init__(self, budget: int, floor: int) -> None:
        self.left = budget
        self._floor = floor

    def take(self, selection: _Selection) -> bool:
        """Keep the whole selection if it fits, and otherwise none of it. Returns whether it fit."""
        opened = {section.number: section for section, _ in selection if not section.shown}
        chunks = [(section, chunk) for section, chunk in selection if chunk and not chunk.kept]
        cost = sum(len(s.header) + 1 + s.mark_cost + _LINE_COST for s in opened.values())
        if not self.spend(cost + sum(p.end - p.start + s.mark_cost for s, p in chunks)):
            return False
        for section in opened.values():
            section.shown = True
        for _, chunk in chunks:
            chunk.kept = True
        return True

    def spend(self, cost: int) -> bool:
        fits = cost <= self.left
        self.left -= cost if fits else 0
        return fits

    def open(self, *sections: DigestSection) -> bool:
        """Keep the openings of all of these steps, or of none."""
        return self.take([pair for section in sections for pair in self._opening(section)])

    def _opening(self, section: DigestSection) -> Iterator[tuple[DigestSection, Chunk | None]]:
        yield section, None
        size = 0
        for chunk in section.visible:
            if size >= self._floor:
                return
            yield section, chunk
            size += chunk.end - chunk.start

    def reserve(self, section: DigestSection, characters: float) -> None:
        """Keep more of a step, from both ends, since a request or an answer often comes last."""
        stop, chunks = self.left - characters, section.visible
        for pair in zip(reversed(chunks), chunks, strict=True):
            for chunk in pair:
                if self.left <= stop or not self.take([(section, chunk)]):
                    return


def make_digest(view: TrialView, diagnosis: Diagnosis, budget: int) -> Digest:
    """A digest of at most `budget` characters. Boilerplate and masked text are always left out."""
    floor = max(20, min(MIN_STEP_CHARACTERS, budget // 8))
    sections = _split_trial(view, floor)
    if whole := _digest_if_all_fits(sections, budget):
        return whole
    space = _Space(budget - len(_STEPS_GAP) - 1, floor)
    if budget > 4 * len(_CUT_NOTE):
        space.spend(len(_CUT_NOTE) + 1)
    topic = _topic_words(view, diagnosis)
    _keep_task_and_answer(space, sections, view, budget)
    focus = _keep_suspects(space, sections, view, diagnosis, topic)
    for group in _steps_by_priority(view, diagnosis):
        space.open(*(sections[n - 1] for n in group if not sections[n - 1].same_as))
    notes = _note_repeats(space, sections)
    shown = [section for section in sections if section.shown]
    for section, chunk in _remaining_chunks(shown, view, topic, focus):
        space.take([(section, chunk)])
    return _assemble(sections, notes, budget)


def _digest_if_all_fits(sections: Sequence[DigestSection], budget: int) -> Digest | None:
    def keep(kept: bool) -> None:
        for section in sections:
            section.shown = kept
            for chunk in section.visible:
                chunk.kept = kept

    if sum(p.end - p.start for section in sections for p in section.visible) > budget:
        return None
    keep(True)
    digest = _assemble(sections, {}, budget)
    keep(False)
    return digest if len(digest.text) <= budget else None


def _keep_task_and_answer(
    space: _Space, sections: list[DigestSection], view: TrialView, budget: int
) -> None:
    task = view.after(0, "user") or 1
    answer = view.before(len(sections) + 1, "assistant") or len(sections)
    for number in (task, answer, len(sections)):
        space.open(sections[number - 1])
    space.reserve(sections[task - 1], budget * _TASK_SHARE)
    space.reserve(sections[answer - 1], budget * _ANSWER_SHARE)


def _keep_suspects(
    space: _Space,
    sections: list[DigestSection],
    view: TrialView,
    diagnosis: Diagnosis,
    topic: set[str],
) -> set[int]:
    """Keeps each suspect with the steps that explain it, and returns them all."""
    focus: set[int] = set()
    for suspect in diagnosis.suspects:
        related = (n for f in diagnosis.findings if f.step == suspect.step for n in f.related)
        group = {*_with_context(view, suspect.step), *related}
        section = sections[suspect.step - 1]
        if space.open(*(sections[number - 1] for number in group)) or space.open(section):
            for _, chunk in _ranked_chunks(section, view, topic)[:_SUSPECT_CHUNKS]:
                space.take([(section, chunk)])
        focus |= group
    return focus


def _with_context(view: TrialView, number: int) -> list[int]:
    """A step, with what the user last asked before it and the results of its calls."""
    results = range(number + 1, len(view.steps) + 1)[: len(view.step(number).tool_calls)]
    asked = view.last_user_turn[number - 1]
    return [*([asked] if asked else []), number, *results]


def _steps_by_priority(view: TrialView, diagnosis: Diagnosis) -> Iterator[Sequence[int]]:
    """Groups of steps to show: first errors, writes, messages, and then other tool outputs.

    Within a kind the earliest comes first, since the first mistake explains the later ones.
    """
    first_errors = {f.signal: f.step for f in reversed(diagnosis.findings) if f.level == "error"}
    yield from ([number] for number in sorted(first_errors.values()))
    writes = {action.step for action in view.actions if action.writes}
    yield from (_with_context(view, number) for number in sorted(writes))
    spoken = (number for number, _ in view.numbered("system", "user", "assistant"))
    yield from ([number] for number in spoken if number not in writes)
    results = {n for action in view.actions if action.writes for n in action.result_steps}
    yield from ([number] for number, _ in view.numbered("tool") if number not in results)


def _note_repeats(space: _Space, sections: Sequence[DigestSection]) -> dict[int, str]:
    notes: dict[int, str] = {}
    for repeats, group in groupby(sections, key=lambda s: bool(s.same_as) and not s.shown):
        run = list(group)
        if repeats and space.spend(len(note := _repeat_note(run)) + _LINE_COST):
            notes |= {section.number: note for section in run}
    return notes


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def _topic_words(view: TrialView, diagnosis: Diagnosis) -> set[str]:
    """The words of what was asked, what was done about it, and what looks wrong."""
    asked = [step.text[:2000] for _, step in view.numbered("user")]
    done = [str(action.call)[:500] for action in view.actions]
    answered = [view.step(number).text[-500:] for number in view.replies[-1:]]
    wrong = [suspect.evidence for suspect in diagnosis.suspects]
    return _words(" ".join([*asked, *done, *answered, *wrong])) | _ERROR_WORDS


def _ranked_chunks(
    section: DigestSection, view: TrialView, topic: set[str]
) -> list[tuple[float, Chunk]]:
    """A step's unkept chunks, by what they say on the topic that its others do not."""
    step = view.step(section.number)
    said: set[str] = set()
    scored = []
    for chunk in section.visible:
        words = _words(section.text(chunk))
        if chunk.kept:
            said |= words
        elif not chunk.repeat or step.tool_calls:
            is_call, is_end = chunk.start >= len(step.text), chunk.end == len(section.body)
            scored.append((1 + len(words & topic) + 6 * is_call + 2 * is_end, words, chunk))
    ranked = []
    for relevance, words, chunk in sorted(scored, key=lambda entry: -entry[0]):
        fresh = words - said
        novelty = (0.1 + len(fresh)) / (1 + len(words))
        ranked.append((relevance**0.5 * novelty + len(fresh & topic), chunk))
        said |= words
    return sorted(ranked, key=lambda entry: -entry[0])


def _remaining_chunks(
    sections: Sequence[DigestSection], view: TrialView, topic: set[str], focus: set[int]
) -> Iterator[tuple[DigestSection, Chunk]]:
    """The unkept chunks, best first. Each further one of a step ranks lower than the last."""
    offers = []
    for section in sections:
        weight = _ROLE_WEIGHTS[view.step(section.number).role]
        weight *= _SUSPECT_WEIGHT if section.number in focus else 1
        for rank, (score, chunk) in enumerate(_ranked_chunks(section, view, topic), 1):
            offers.append((weight * (1 + score) ** 0.5 / rank, section, chunk))
    offers.sort(key=lambda offer: -offer[0])
    return ((section, chunk) for _, section, chunk in offers)


def _repeat_note(run: Sequence[DigestSection]) -> str:
    """One line for a run of steps that each repeat an earlier one."""
    first, last = run[0].number, run[-1].number
    originals = [str(number) for number in dict.fromkeys(section.same_as for section in run)]
    more = ", …" if len(originals) > _ORIGINALS_NAMED else ""
    named = ", ".join(originals[:_ORIGINALS_NAMED]) + more
    return f"[{first if first == last else f'{first}-{last}'}: same as step {named}]"


def _assemble(sections: Sequence[DigestSection], notes: dict[int, str], budget: int) -> Digest:
    """The digest of the kept chunks. `notes` has the line that stands for each repeated step."""
    lines: list[str] = []
    kept: list[KeptSpan] = []
    dropped: list[DroppedSpan] = []
    for section in sections:
        parts: list[str] = []
        marks: set[str] = set()  # Those since the last kept text.
        for start, end, reason in _runs(section):
            if reason is None:
                kept.append(KeptSpan(section.number, start, end))
                parts.append(section.body[start:end])
                marks.clear()
            else:
                dropped.append(DroppedSpan(section.number, start, end, reason))
                mark = MASK if reason == "masked" else _GAP
                parts.append("" if mark in marks else mark)
                marks.add(mark)
        if section.shown:
            lines.append(f"{section.header} {''.join(parts)}")
        elif [line := notes.get(section.number, _STEPS_GAP)] != lines[-1:]:
            lines.append(line)
    text = "\n".join(lines)
    digest = Digest("" if text == _STEPS_GAP else text, kept, dropped, budget)
    if digest.cut and len(noted := f"{_CUT_NOTE}\n{digest.text}") <= budget:
        return replace(digest, text=noted)
    return digest


def _runs(section: DigestSection) -> Iterator[tuple[int, int, DropReason | None]]:
    def drop_reason(chunk: Chunk) -> DropReason | None:
        if chunk.kept or chunk.hidden:
            return chunk.hidden
        if section.same_as or (chunk.repeat and section.shown):
            return "repeat"
        return "low_priority" if section.shown else "cut"

    for reason, group in groupby(section.chunks, key=drop_reason):
        chunks = list(group)
        yield chunks[0].start, chunks[-1].end, reason
