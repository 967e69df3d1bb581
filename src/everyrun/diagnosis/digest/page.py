"""The text of a digest and its ledger, from sections whose passages have been chosen."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from everyrun.diagnosis.digest.passages import Passage, Section
from everyrun.diagnosis.masking import MASK
from everyrun.diagnosis.results import Digest, Dropped, DropReason, Kept

GAP = " […] "
MARK_COST = max(len(GAP), len(MASK))
CUT_NOTE = "[Cut to fit: the steps whose numbers are missing are left out.]"

_ORIGINALS_NAMED = 4


def repeat_note(run: Sequence[Section]) -> str:
    """One line for a run of steps that each repeat an earlier one."""
    first, last = run[0].number, run[-1].number
    originals = [str(number) for number in dict.fromkeys(section.same_as for section in run)]
    more = ", …" if len(originals) > _ORIGINALS_NAMED else ""
    named = ", ".join(originals[:_ORIGINALS_NAMED]) + more
    return f"[{first if first == last else f'{first}-{last}'}: same as step {named}]"


def assemble(sections: Sequence[Section], notes: dict[int, str], budget: int) -> Digest:
    """`notes` stand in for runs of repeats, by the number of their first step."""
    lines: list[str] = []
    kept: list[Kept] = []
    dropped: list[Dropped] = []
    for section in sections:
        parts, in_gap = [], False
        for start, end, reason in _runs(section):
            if reason is None:
                kept.append(Kept(section.number, start, end))
                parts.append(section.body[start:end])
            else:
                dropped.append(Dropped(section.number, start, end, reason))
                parts.append("" if in_gap else MASK if reason == "masked" else GAP)
            in_gap = reason is not None
        if section.shown:
            lines.append(f"{section.header} {''.join(parts)}")
        elif section.number in notes:
            lines.append(notes[section.number])
    digest = Digest("\n".join(lines), kept, dropped, budget)
    if digest.cut and len(noted := f"{CUT_NOTE}\n{digest.text}") <= budget:
        return replace(digest, text=noted)
    return digest


def _runs(section: Section) -> Iterator[tuple[int, int, DropReason | None]]:
    def fate(passage: Passage) -> DropReason | None:
        if passage.kept or passage.hidden:
            return passage.hidden
        if section.same_as or (passage.repeat and section.shown):
            return "repeat"
        return "low_priority" if section.shown else "cut"

    for reason, group in groupby(section.passages, key=fate):
        passages = list(group)
        yield passages[0].start, passages[-1].end, reason
