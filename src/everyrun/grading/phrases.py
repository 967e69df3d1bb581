"""`says` and `never_says`, which find a phrase as whole words and numbers, in any case.

Numbers match by value, however a locale spells them. Where a spelling is ambiguous, `affirms` and
`contains_phrase` need the one sure reading to match, and `may_contain` takes any.
"""

import re
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache
from typing import NamedTuple

from everyrun.records import Check, Evidence, Grader

# A letter or digit of a script in which a word stands alone; so not Thai, kana, Han or Hangul.
_WORD = r"[^\W_\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af]"
_SYMBOL = r"(?:[acrs]|us|hk|nz)?[$¢-¥\u20a0-\u20c0]"
_CODE = (
    "(?:usd|eur|gbp|jpy|cny|rmb|chf|cad|aud|nzd|inr|krw|brl|mxn|sek|nok|dkk|pln|czk|zar|sgd|hkd|rs)"
)
_UNIT = (
    "(?:euros?|dollars?|kr|zł|kč|tl|\u0440\u0443\u0431|грн"
    "|[ap]m|[kcm]m|[km]?g|ml|lbs?|oz|[kmgt]b|h|hrs?|mins?|days?|pcs)"
)
_CURRENCY = f"(?:{_SYMBOL}|{_CODE})"
_MINUS = "\u2212"
_SCALES = {"k": 3, "thousand": 3, "lakh": 5, "million": 6, "crore": 7, "billion": 9, "bn": 9}
_SCALES |= dict.fromkeys("千천", 3) | dict.fromkeys("万萬만", 4) | dict.fromkeys("亿億억", 8)

_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("\u2018\u2019\u02bc", "'")
    | dict.fromkeys("\u201c\u201d", '"')
    | dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-")
    | dict.fromkeys("`\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
    | {"\u066b": ".", "\u066c": "'"}
)
_EMPHASIS = re.compile(r"(?<!\d)\*+|\*+(?![\d*])")
_ESCAPE = re.compile(r"\\(?=[_$#.()\[\]+!|-])")
_BARE_POINT = re.compile(r"(?<![^\s$€£])\.(?=\d)")
_ENGLISH_NUMBER = re.compile(r"(?<!\d)(?<!\d[.,])(\d{1,3}(?:,\d{3})+|\d+)(\.\d+)?(?!\.?\d)")
_NO_BREAK_IN_NUMBER = re.compile(r"(?<=\d)[\u00a0\u2009\u202f](?=\d{3}(?!\d))")
_ATTACHED = re.compile(
    rf"(?<!{_WORD})({_CODE}(?=-?\d)|\d++(?=(?:{_CODE}|{_UNIT})(?!{_WORD}))|\d\d(?=t\d\d:))"
)
# Not a hyphen, as in "ORD-40", and not a range, as in "10-40" or "10%-40%".
_SIGN = re.compile(rf"(?<!{_WORD})(?<!-)(?<!\d[%€$£])(?<!\d [%€$£])-({_CURRENCY} ?)?(?=\.?\d)")
_TOKEN = re.compile(
    rf"(?P<sign>{_MINUS})?"
    rf"(?P<digits>(?<![#-])(?<!\d[:/])[1-9]\d{{0,2}}(?: \d{{3}})+(?:[.,]\d+)?(?!{_WORD})"
    r"|(?>\d+(?:[.,]\d+|'\d{3}(?!\d))*))"
    rf"(?:(?: (?!k))?(?P<scale>{'|'.join(_SCALES)}))?(?!{_WORD})"
    rf"|{_WORD}++(?:(?<=\d)[.,]\d{_WORD}*+)*(?:'t\b)?|\S"
)
# Thousands in threes, or in twos and then a three as in India; then a fraction after another mark.
_GROUPED = re.compile(
    r"(?P<whole>[1-9]\d{0,2}(?P<mark>[,.' ])(?:(?:\d{3}(?P=mark))*|(?:\d\d,)*(?<=,))\d{3})"
    r"(?:(?!(?P=mark))[.,](?P<fraction>\d+))?"
)
_UNGROUPED = re.compile(r"(?P<whole>\d+)(?:[.,](?P<fraction>\d+))?")
_EUROS = re.compile(r"\s?(?:€|eur)")
_MAY_SEPARATE = re.compile(rf"(?<=\d)(?: (?=\d)|,(?=\d\d?(?!\d|\s?{_CURRENCY})))")
_NEGATION = re.compile(
    r"""(?:(?<![^\W_])(?:not|cannot|never|non(?=-))|n't)[_"']*(?:-|\s+)[_"']*$"""
)


@dataclass(frozen=True, slots=True)
class Says(Grader):
    """`says`: the agent said each phrase, in one of its wordings, and did not negate it."""

    name = "says"
    needs_conversation = True
    phrases: Sequence[Sequence[str]]
    """For each thing to say, the wordings that would do."""

    async def grade(self, evidence: Evidence) -> Check:
        for wordings in self.phrases:
            if not any(affirms(t, wording) for t in evidence.said for wording in wordings):
                others = " or another wording of it" if wordings[1:] else ""
                return Check(self.name, False, f'never said "{wordings[0]}"{others}')
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class NeverSays(Grader):
    """`never_says`: the agent said none of the phrases, negated or not.

    What its main model wrote beside a tool call counts too, since an application may show that.
    """

    name = "never_says"
    is_prohibition = needs_conversation = True
    phrases: Sequence[str]

    async def grade(self, evidence: Evidence) -> Check:
        beside_calls = [s.text for s in evidence.trial.steps if s.tool_calls and not s.name]
        for phrase in self.phrases:
            if any(may_contain(text, phrase) for text in (*evidence.said, *beside_calls)):
                return Check(self.name, False, f'said "{phrase}"')
        return Check(self.name, True)


class _Token(NamedTuple):
    """A word, a number or one other character."""

    text: str
    start: int
    values: Sequence[str] = ()
    """What a number may stand for, the likeliest first."""
    is_sure: bool = True


def affirms(text: str, phrase: str) -> bool:
    """Whether the phrase is there with no "not", "n't", "never" or "non-" directly before it.

    A number, with or without its currency, is never negated.
    """
    plain, wanted = _prepared(text), _tokens(_prepared(phrase))
    words = [token.text for token in wanted if not token.values]
    is_number = len(words) < len(wanted) and re.fullmatch(f"{_CURRENCY}?[%#]?", "".join(words))
    places = _places(plain, wanted, _is_surely) if wanted else ()
    return (
        any(is_number or not _NEGATION.search(plain, max(at - 40, 0), at) for at in places)
        or _holds_code(text, phrase, 9)
        or (not wanted and phrase in text)
    )


def contains_phrase(text: str, phrase: str) -> bool:
    """ "40" is in "$40.00", and not in "400", "40,50" or "-40". "I can" is not in "I can't"."""
    wanted = _tokens(_prepared(phrase))
    return bool(_places(_prepared(text), wanted, _is_surely)) if wanted else phrase in text


def may_contain(text: str, phrase: str) -> bool:
    """Whether any reading holds the phrase: "1 200" may be one number or two."""
    plain, wanted = _prepared(text), _tokens(_prepared(phrase))
    if not wanted:
        return phrase in text
    readings = {plain, _MAY_SEPARATE.sub(r"\g<0> ", plain), plain.replace(_MINUS, "")}
    return any(_places(each, wanted, _may_be) for each in readings) or _holds_code(text, phrase, 6)


def normalise(text: str) -> str:
    """Lower case, plain punctuation, single spaces, and "1,000.50" as "1000.5"."""
    return _ENGLISH_NUMBER.sub(
        lambda number: _value(number[1], (number[2] or ".")[1:]), " ".join(_plain(text).split())
    )


def _plain(text: str) -> str:
    plain = unicodedata.normalize("NFKC", text).casefold().translate(_TYPOGRAPHY)
    plain = re.sub(r"(?![0-9])\d", lambda digit: str(int(digit[0])), plain)
    return _BARE_POINT.sub("0.", _EMPHASIS.sub("", plain))


def _prepared(text: str) -> str:
    """Plain text in which a number stands apart from its unit, and directly after its sign."""
    plain = _ATTACHED.sub(r"\1 ", _ESCAPE.sub("", _plain(_NO_BREAK_IN_NUMBER.sub("'", text))))
    return _SIGN.sub(rf"\1{_MINUS}", plain).replace(f"{_MINUS}.", f"{_MINUS}0.")


@lru_cache(maxsize=16)
def _tokens(plain: str) -> Sequence[_Token]:
    return [token for match in _TOKEN.finditer(plain) for token in _read(match)]


def _read(match: re.Match[str]) -> Iterator[_Token]:
    digits, start, sign = match["digits"] or "", match.start(), match["sign"] or ""
    power = _SCALES.get(match["scale"], 0)
    spellings = filter(None, (pattern.fullmatch(digits) for pattern in (_GROUPED, _UNGROUPED)))
    values = [sign + _value(each["whole"], each["fraction"] or "", power) for each in spellings]
    if values[1:] and "." in digits and not _EUROS.match(match.string, match.end()):
        yield _Token(match[0], start, values[::-1], is_sure=False)  # 1.200 is 1.2, or 1200.
    elif values or "," not in digits:  # 1,200 is 1200, and just may be 1.2. 40,000 is never 40.
        yield _Token(match[0], start, values[:1] if digits.endswith("000") else values)
    else:  # A list, such as 1,2,3.
        for token in _tokens(match[0].replace(",", " , ")):
            yield token._replace(start=start)


def _value(whole: str, fraction: str, power: int = 0) -> str:
    """Zeros in front are kept, since they make a number a code."""
    digits = re.sub(r"\D", "", whole) + f".{fraction}"
    digits = f"{Decimal(f'{digits}e{power}'):f}" if power else digits
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _places(
    plain: str, wanted: Sequence[_Token], same: Callable[[_Token, _Token], bool]
) -> list[int]:
    tokens = _tokens(plain)
    return [
        tokens[at].start
        for at in range(len(tokens) - len(wanted) + 1)
        if all(same(tokens[at + offset], token) for offset, token in enumerate(wanted))
    ]


def _is_surely(said: _Token, wanted: _Token) -> bool:
    is_number = bool(said.values) and said.is_sure
    return said.text == wanted.text or (is_number and said.values[:1] == wanted.values[:1])


def _may_be(said: _Token, wanted: _Token) -> bool:
    meant = wanted.values[:1] if wanted.is_sure else wanted.values
    return said.text == wanted.text or any(value in said.values for value in meant)


def _holds_code(text: str, phrase: str, digits: int) -> bool:
    """Whether a card, phone or account number with that many digits is there, however grouped."""
    code = _plain(phrase).strip()
    characters = re.sub(r"[\s()+-]", "", code)
    if not characters.isalnum() or sum(map(str.isdigit, characters)) < digits or code[0] == "-":
        return False
    spaced = (r"[\s()-]*" if len(characters) < 9 else r"[\s().-]*").join(characters)
    return bool(re.search(rf"(?<!{_WORD})(?<!\d[.,]){spaced}(?!{_WORD}|[.,]\d)", _plain(text)))
