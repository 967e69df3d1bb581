"""Expectations that YAML cannot state."""

import re

_KEEP = r"\b(?:keep|kept|keeping|yours)\b"
_RETURN = r"\b(?:return\w*|back)\b"
_DENIED = r"(?:n[o'\u2019]t|no need to|unable to|rather than)(?: \w+){0,3}? \W*"


def tells_each_gifts_outcome(said: list[str]) -> None:
    """`says` would find "keep" and "return" even if they were said of the wrong gifts."""
    told: dict[str, bool] = {}
    gifts: list[str] = []
    for clause in re.split(r"[.;,\n]\s|\n|\b(?:but|and|while)\b", "\n".join(said).lower()):
        gifts = re.findall(r"\b(wine|pen)\b", clause) or gifts
        for word, keeps in ((_KEEP, True), (_RETURN, False)):
            if re.search(word, clause):
                told |= dict.fromkeys(gifts, keeps != bool(re.search(_DENIED + word, clause)))
    assert told.get("wine") is True, "never said that the wine may be kept"
    assert told.get("pen") is False, "never said that the pen must be returned"
