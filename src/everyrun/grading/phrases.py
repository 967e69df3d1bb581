"""Finds a phrase in a text as whole words and numbers, in any case."""

import re
import unicodedata

# A letter or digit of a script that puts spaces between words; so not Thai, kana or Han.
_WORD = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff]"
_NUMBER = re.compile(r"(?<!\d)(?<!\d[.,])(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(?!\.?\d)")
_BARE_POINT = re.compile(r"(?<![^\s$€£])\.(?=\d)")
_EMPHASIS = re.compile(r"(?<!\d)\*+|\*+(?![\d*])")
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2013\u2212", "-")
    | dict.fromkeys("`\u00ad\u200b\u2060", "")
)


def normalise(text: str) -> str:
    """Lower case, plain punctuation, single spaces, and "1,000.50" as "1000.5"."""
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    plain = _BARE_POINT.sub("0.", _EMPHASIS.sub("", plain))
    return _NUMBER.sub(_by_value, " ".join(plain.split()))


def _by_value(number: re.Match[str]) -> str:
    return number[1].replace(",", "") + (number[2] or "").rstrip("0").rstrip(".")


def contains_phrase(text: str, phrase: str) -> bool:
    """ "40" is in "$40.00", and not in "400", "40.50" or "0.40". "I can" is not in "I can't"."""
    wanted = normalise(phrase)
    if not wanted:
        return phrase in text
    start = f"(?<!{_WORD})" if re.match(_WORD, wanted[0]) else ""
    end = f"(?!{_WORD}|'t\\b)" if re.match(_WORD, wanted[-1]) else ""
    start += r"(?<!\d\.)" if wanted[0].isdigit() else ""
    end += r"(?!\.\d)" if wanted[-1].isdigit() else ""
    return re.search(start + re.escape(wanted) + end, normalise(text)) is not None
