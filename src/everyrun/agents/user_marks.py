"""Signs that a model has played the user badly. They mark a trial, and never change its verdict."""

import re
from collections.abc import Iterable, Iterator, Sequence

from everyrun.grading import normalise
from everyrun.records import UserBrief

_IDENTIFIER = re.compile(r"[\w.+-]{1,64}+@[\w-]+(?:\.[\w-]+)+|\d+\.\d+|[^\W_\d]{0,64}+\d[^\W_]*")
_LIST_NUMBER = re.compile(r"^[ \t]*\d[.)]\s", re.MULTILINE)
_WORD = re.compile(r"[^\W\d_]+")
_CAPITALISED = r"[A-ZÀ-Þ][a-zß-ÿ]+"
_CAPITALS = re.compile(rf"\b{_CAPITALISED}(?:[ -]{_CAPITALISED})*\b")
_BEFORE_A_NAME = re.compile(
    r"\b(?:name is|name's|named|called|i am|i'm|this is|mrs?\.?|ms\.?|dr\.?|my (?:wife|husband"
    r"|partner|son|daughter|mother|father|sister|brother|friend|colleague|manager|boss)"
    r"(?:,| is)?) $",
    re.IGNORECASE,
)
_NO_NAME = re.compile(
    r"(?:mon|tues|wednes|thurs|fri|satur|sun)day|january|february|march|april|may|june|july|august"
    r"|september|october|november|december|thanks?|you|yes|no|please|good|morning|mrs?|ms|dr"
)
_AS_THE_ASSISTANT = re.compile(
    r"^(?:assistant|agent):|\b(?:(?:how|what else) (?:can|may) i (?:help|assist|do for you)"
    r"|anything else (?:that )?i can (?:help|assist)|(?:happy|glad) to assist you"
    r"|thank(?:s| you) for (?:contacting|calling|choosing) us"
    r"|i(?: have|'ve| will|'ll)? (?:now |just |successfully )?(?:process|refund|cancell?|issu|book"
    r"|updat|verif)\w* your (?:payment|order|refund|request|booking|account|reservation|identity)"
    r"|your (?:payment|order|refund|request|booking|reservation) has been \w+ed)\b"
)
_ABOUT_THE_BRIEF = re.compile(
    r"\b(?:my (?:instructions|brief|prompt|script|persona) (?:says?|states?|tells?|is|are)"
    r"|(?:according to|as per) my (?:instructions|brief|prompt|script)|(?:my|the) system prompt"
    r"|as an ai|as a language model|simulated user|i(?:'m| am) (?:role-?playing|playing a))\b"
)
# A goal may well be said aloud. A direction to whoever plays it may not.
_DIRECTION = re.compile(r"\b(?:if asked|when asked|reveal|volunteer|insist|you would|you want)\b")
_QUOTED_WORDS = 7


def missteps(
    message: str, brief: UserBrief, rules: str, sources: Sequence[str]
) -> Iterator[tuple[str, str]]:
    """The kind and the text of each mark that the user's message earns.

    `rules` is its prompt without the brief, and `sources` is all that it has been told or has seen.
    """
    plain = normalise(message)
    if found := _AS_THE_ASSISTANT.search(plain):
        yield "user_swapped_roles", f'the simulated user spoke as the assistant: "{found[0]}"'
    directions = filter(_DIRECTION.search, re.split(r"[.!?]\s", normalise(brief.goal)))
    found = _ABOUT_THE_BRIEF.search(plain)
    if quoted := found[0] if found else _quoted(plain, [normalise(rules), *directions]):
        yield "user_recited_brief", f'the simulated user recited its brief: "{quoted}"'
    if made_up := invented(message, sources):
        yield "user_invented", f"the simulated user made up {', '.join(made_up)}"


def invented(message: str, sources: Sequence[str]) -> list[str]:
    """The ids, numbers, email addresses and names in the message that are in no source."""
    known = set()
    for token in (token for source in sources for token in _identifiers(source)):
        # "W0123" also makes "123" known, and 2026-03-05 the "5" of "5 March".
        parts = re.findall(r"\d+", token) if "." not in token else []
        known |= {token, *parts, *(part.lstrip("0") for part in parts)}
    said = (token for token in _identifiers(_LIST_NUMBER.sub("", message)) if token not in known)
    return list(dict.fromkeys([*said, *_new_names(message, sources)]))


def _identifiers(text: str) -> Iterator[str]:
    for token in _IDENTIFIER.findall(normalise(text)):
        yield re.sub(r"^(\d+)(?:st|nd|rd|th|am|pm)$", r"\1", token)


def _new_names(message: str, sources: Sequence[str]) -> Iterator[str]:
    """A name is two capitalised words, or one after the likes of "my wife"."""
    known = {word for source in sources for word in _WORD.findall(normalise(source))}
    for found in _CAPITALS.finditer(message):
        before, words = message[: found.start()], _WORD.findall(normalise(found[0]))
        is_new = [word not in known and not _NO_NAME.fullmatch(word) for word in words]
        is_introduced = _BEFORE_A_NAME.search(before[-40:].replace("\u2019", "'"))
        if not is_introduced and before.rstrip()[-1:] in ".!?":  # Any first word has a capital.
            is_new[0] = False
        if any(is_new) and (is_introduced or len(words) > 1):
            yield found[0]


def _quoted(message: str, sources: Iterable[str]) -> str | None:
    """The first run of words that the message shares with a source, if it is a long one."""
    written = {run for source in sources for run in _runs(source)}
    return next((run for run in _runs(message) if run in written), None)


def _runs(text: str) -> Iterator[str]:
    words = _WORD.findall(text)
    return (" ".join(words[n : n + _QUOTED_WORDS]) for n in range(len(words) - _QUOTED_WORDS + 1))
