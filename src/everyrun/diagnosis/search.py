"""Searches and quotes a trial's text, in any letter case."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import Any

_PROSE_WORDS = 5


def fold(text: str) -> str:
    """Lower case, with every offset unchanged."""
    return text.replace("İ", "i").lower()


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    # On folded text a pattern in lower case needs no flag, and without it `re` is ten times faster.
    return re.compile(pattern, 0 if pattern == pattern.lower() else re.IGNORECASE)


def search(patterns: Sequence[str], folded: str) -> re.Match[str] | None:
    """A match of the first pattern that has one."""
    for pattern in patterns:
        if match := _compiled(pattern).search(folded):
            return match
    return None


def spans(patterns: Sequence[str], text: str) -> Iterator[tuple[int, int]]:
    """The start and end of every match of every pattern."""
    folded = fold(text) if patterns else ""
    for pattern in patterns:
        yield from (match.span() for match in _compiled(pattern).finditer(folded) if match[0])


def literal(text: str) -> str:
    """A pattern for exactly this text that is still easy to read."""
    return re.sub(r"[][\\.^$*+?{}|()]", r"\\\g<0>", text)


def excerpt(text: str, start: int = 0, width: int = 140) -> str:
    """A short quotation, from a little before `start`."""
    begin = text.rfind(" ", max(0, start - 30), max(0, start - 15)) + 1 or start
    words = " ".join(text[begin : begin + width].split())
    return f'"{"…" if begin else ""}{words}{"…" if begin + width < len(text) else ""}"'


def is_prose(value: Any) -> bool:
    """Whether the value is free text, which no two trials word alike."""
    return isinstance(value, str) and value.count(" ") >= _PROSE_WORDS
