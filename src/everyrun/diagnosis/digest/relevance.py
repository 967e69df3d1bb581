"""How much each passage is worth, once every step has had its opening."""

import re
from collections.abc import Iterator, Sequence

from everyrun.diagnosis.digest.passages import Passage, Section
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Diagnosis

_WORD = re.compile(r"\w{4,}|\d\d+")
_TROUBLE = frozenset(("error", "failed", "exception", "traceback", "denied", "invalid", "cannot"))
_BY_ROLE = {"user": 4.0, "assistant": 2.0, "system": 1.5, "tool": 1.0}
_SUSPECT = 4.0


def _words(text: str) -> set[str]:
    return set(_WORD.findall(text.lower()))


def topic(reading: Reading, diagnosis: Diagnosis) -> set[str]:
    """The words of what was asked, what was done about it, and what looks wrong."""
    asked = [step.text[:2000] for _, step in reading.numbered("user")]
    done = [str(action.call)[:500] for action in reading.actions]
    answered = [reading.step(number).text[-500:] for number in reading.replies[-1:]]
    wrong = [suspect.evidence for suspect in diagnosis.suspects]
    return _words(" ".join([*asked, *done, *answered, *wrong])) | _TROUBLE


def best_first(section: Section, reading: Reading, about: set[str]) -> list[tuple[float, Passage]]:
    """A step's unkept passages, by what they say on the topic that its others do not."""
    step = reading.step(section.number)
    said: set[str] = set()
    scored = []
    for passage in section.visible:
        words = _words(section.text(passage))
        if passage.kept:
            said |= words
        elif not passage.repeat or step.tool_calls:
            is_call, is_end = passage.start >= len(step.text), passage.end == len(section.body)
            scored.append((1 + len(words & about) + 6 * is_call + 2 * is_end, words, passage))
    ranked = []
    for relevance, words, passage in sorted(scored, key=lambda entry: -entry[0]):
        fresh = words - said
        novelty = (0.1 + len(fresh)) / (1 + len(words))
        ranked.append((relevance**0.5 * novelty + len(fresh & about), passage))
        said |= words
    return sorted(ranked, key=lambda entry: -entry[0])


def by_worth(
    sections: Sequence[Section], reading: Reading, about: set[str], focus: set[int]
) -> Iterator[tuple[Section, Passage]]:
    """Each further passage of a step is worth less than the last, so long outputs shrink first."""
    offers = []
    for section in sections:
        weight = _BY_ROLE[reading.step(section.number).role]
        weight *= _SUSPECT if section.number in focus else 1
        for rank, (score, passage) in enumerate(best_first(section, reading, about), 1):
            offers.append((weight * (1 + score) ** 0.5 / rank, section, passage))
    offers.sort(key=lambda offer: -offer[0])
    return ((section, passage) for _, section, passage in offers)
