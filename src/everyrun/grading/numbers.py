"""Reads the number that a reply gives as its answer."""

import re
import unicodedata
from fractions import Fraction
from itertools import pairwise

from everyrun.grading.marked_answers import (
    ALTERNATIVE,
    RULED_OUT,
    announced,
    unretracted,
    without_markup,
)

_SCALES = {
    None: 1,
    "dozen": 12,
    "hundred": 100,
    "thousand": 10**3,
    "million": 10**6,
    "billion": 10**9,
    "trillion": 10**12,
}
_NUMBER = re.compile(
    r"(?:(?<![\w)])(?P<sign>-|(?i:minus|negative) ))?[$€£]?"
    r"(?<![A-Za-z\d.^])(?<!\^\{)(?<!\^-)(?<!\^\{-)"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,2}/[1-9]))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,99})(?:\.\d{1,99})?|\.\d{1,99})"
    r"(?:(?:[eE]| ?[x*\u00d7] ?10\^\{?)(?P<exponent>[-+]?\d{1,3})\b\}?)?"
    r"(?: ?/ ?(?P<divisor>[1-9]\d{0,98}(?:\.\d{1,99})?))?"
    rf"(?: (?P<scale>{'|'.join(filter(None, _SCALES))})\b)?"
)
_SUPERSCRIPT = re.compile(r"(?<=\d)[\u207b\u2070\u00b9\u00b2\u00b3\u2074-\u2079]+")
_VULGAR_FRACTION = re.compile(r"(\d?)([\u00bc-\u00be\u2150-\u215e])")
_SPACED_DIGITS = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?![\d/])")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = re.compile(rf"\b(?:\d\d?\w{{0,2}} {_MONTH}|{_MONTH} \d\d?\w{{0,2}}),? (?=\d{{4}}\b)")
_ASIDE = re.compile(r"(?<=\S) \([^()]*\)")
_INDEX = re.compile(r"(?<=\b[A-Za-z])(?:\(\d+\)|_\{?\d+\}?)|\[\d\d?\](?=[.\s]*$)")
_QUALIFIER = re.compile(
    r"(?<=[a-z,] )(?:in(?= 1 )|between \S+ and|from \S+ to|after|within|below|under|up to) "
    r"\$?\d[\d,.]*"
)
# What makes a number only a part of an answer: of a formula, a bound, a range, a list or a time.
_LEADS_IN = re.compile(
    r"(?:[√∛∜±<>\u2264\u2265\u2260]=?|\\(?:pm|[lgn]eq?|[lg]t|pi)|\\frac\{?|\\frac\{.{0,30}\}\{"
    r"|(?<![a-z])(?:sqrt(?:\[\d\])?|cbrt|log\w{0,3}|ln|exp|sin|cos|tan|root of|half of|twice"
    r"|(?:more|less|fewer|greater) than|at (?:least|most)|not|between|under|over|none of)|n't"
    r"|(?:\b[a-z]|π)[/*]|\b[a-z] [-+]|\d ?[-+*\u00d7÷:]|\d,|\d (?:x|to|and))[ ({]*$",
    re.IGNORECASE,
)
_GOES_ON = re.compile(
    r"\^[{(]?-?[\da-z]| ?(?:\\sqrt|\\pi|\\?frac|[√π]|pi\b|sqrt)|/(?:\\|[√π(]|[nx]\b)|\+"
    r"|(?:[inxykMB]|bn)\b"
    r"|(?: ?[-+*x\u00d7÷±:] ?| ?\\pm ?|,? (?:and|to) |, ?|% of )[-$]?\d|\.\d| [-+] [a-z]\b"
    r"| (?:squared|cubed|factorial|or (?:more|less|fewer|so))\b"
    r"| [a-z]+,? (?:and )?\d+ (?:min|sec|cent|inch)"
)
_FORMULA = re.compile(r"\\(?!(?:circ|degree|mu|Omega|pounds|euro|q?quad|checkmark)\b)[A-Za-z]")
_FACTORIAL = re.compile(r"(?<=\d)!(?= ?[}$])")
_END_OF_CLAUSE = re.compile(r"\n|[.;] |, (?![-$]?\d|which is|or\b)| because | since ")
_SETTING = re.compile(r"\A(?:After|At|By|For|In|On|With) [^,\n]{1,40}, (?=[a-z$][^.\n]*\d)")
_CHECKING = re.compile(r"(?im)(?<=\n)\W{0,4}(?:check|verification|verify|proof)\W{0,2}:.*")
_BOLD = re.compile(r"\*\*([^*\n]{1,60})\*\*")
_CONCLUDES = re.compile(r"(?i)=|\b(?:so|thus|hence|therefore|then|total|gives|leaves|makes|get)\b")
_GIVES_UP = re.compile(r"(?i)\b(?:cannot|can.t|unable|unknown|none|not sure|(?:not|don.t) know)\b")
_OFFERS = re.compile(
    r"(?i)[^\n.=]{0,40}?(?:\bor\b(?: maybe| perhaps| possibly)?|, (?:maybe|perhaps|possibly)"
    r"|\.? (?:it|this|that) (?:could|might|may) (?:also |well )?be)"
    r"(?: [a-z] ?=| the answer is| answer:)? ?|\n[-*\u2022] "
)
_UNIT = re.compile(r" ?(%|(?!(?:or|if|and|depending|but)\b)[a-z]+)")

_SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_WORDS = {word: n for n, word in enumerate(_SMALL.split())}
_WORDS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_PARTS = {"half": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "eighth": 8, "tenth": 10}
_WORD = rf"(?:{'|'.join(_WORDS)})\b"
_SCALE = rf"(?:{'|'.join(filter(None, _SCALES))})\b"
_IN_WORDS = re.compile(
    rf"\b(?<!no )(?<!the )(?<!this )(?<!that )(?<!which )(?!one of\b)"
    rf"(?P<whole>{_WORD}(?:[ -]{_WORD}| {_SCALE}(?: and(?= {_WORD}))?){{0,20}})"
    rf"(?:(?P<plus> and a)?[ -](?P<part>{'|'.join(_PARTS)})s?\b|(?P<point> point(?: {_WORD})+))?",
    re.IGNORECASE,
)


def parse_number(text: str) -> Fraction | None:
    """The value of a text that is one number and no more, such as "$1,000.50" or "3/4"."""
    match = _NUMBER.fullmatch(_plain(text).removeprefix("+").rstrip("% "))
    return _value(match) if match else None


def read_number(reply: str) -> Fraction | None:
    """The marked number; else one that stands alone or in bold; else the last of all.

    None if there is none, or it is hedged, or is only a part of a formula, a range or a list.
    """
    reply = _FACTORIAL.sub(" factorial", unretracted(reply))
    if (answer := announced(reply)) is not None:
        plain = _SPACED_DIGITS.sub(lambda digits: digits[0].replace(" ", ""), _plain(answer))
        bare = _SETTING.sub("", _INDEX.sub("", _DAY.sub("", _ASIDE.sub("", plain))))
        clause = _END_OF_CLAUSE.split(bare)[0]
        if _NUMBER.search(clause := _in_digits(clause)):
            return _unhedged(_stated(clause), f"{clause}\n{plain}")
        if _GIVES_UP.search(clause):
            return None
    plain = _in_digits(_plain(_CHECKING.sub("", reply)))
    return _unhedged(_unmarked(reply, plain), plain)


def _plain(text: str) -> str:
    def unfolded(match: re.Match[str]) -> str:
        return unicodedata.normalize("NFKC", match[0][-1 if match.lastindex else 0 :])

    text = _SUPERSCRIPT.sub(lambda power: f"^{unfolded(power)}", text)
    text = _VULGAR_FRACTION.sub(lambda m: f"{m[1] and m[1] + ' '}{unfolded(m)}", text)
    return without_markup(text.replace("\u2044", "/"))


def _value(number: re.Match[str]) -> Fraction:
    value = Fraction(f"{number['digits'].replace(',', '')}e{number['exponent'] or 0}")
    value = int(number["whole"] or 0) + value / Fraction(number["divisor"] or 1)
    return (-value if number["sign"] else value) * _SCALES[number["scale"]]


def _in_digits(text: str) -> str:
    """A text that has no digits, with its numbers in words turned into them."""

    def digits(match: re.Match[str]) -> str:
        total = group = 0
        for word in re.findall(r"\w+", match["whole"].lower()):
            if word in ("dozen", "hundred"):
                group *= _SCALES[word]
            elif word in _SCALES:
                total, group = total + group * _SCALES[word], 0
            elif word != "and":
                if group % (10 if _WORDS[word] < 10 else 100):
                    return match[0]  # "Nineteen eighty" and "two three" are no sums.
                group += _WORDS[word]
        if match["part"]:
            return f"{total + group}{' 1' if match['plus'] else ''}/{_PARTS[match['part'].lower()]}"
        decimals = "".join(str(_WORDS[e]) for e in (match["point"] or "").lower().split()[1:])
        return f"{total + group}{decimals and '.'}{decimals}"

    return text if re.search(r"\d", text) or not text.isascii() else _IN_WORDS.sub(digits, text)


def _stated(clause: str) -> re.Match[str] | None:
    """The number that a clause arrives at: in "x(12) is 900 + 27 = 927", the last."""
    if not _NUMBER.match(clause.lstrip("$ ")):
        subject, _, rest = clause.partition(" is ")
        clause = rest if _NUMBER.search(rest) and not subject.endswith("which") else clause
    parts = re.split(r", which is|\u2248", clause)
    sides = (side for part in parts for side in re.split(r"(?<![<>!])=", part)[::-1])
    firsts = filter(None, (_NUMBER.search(side) for side in sides if not _FORMULA.search(side)))
    return next(filter(_is_whole, firsts), None)


def _is_whole(number: re.Match[str]) -> bool:
    text, (start, end) = number.string, number.span()
    return not (_LEADS_IN.search(text, max(start - 45, 0), start) or _GOES_ON.match(text, end))


def _unmarked(reply: str, plain: str) -> re.Match[str] | None:
    lines = plain.splitlines() or [""]
    for line in (lines[-1], lines[0]):
        if alone := _NUMBER.fullmatch(line.rstrip(".% ")):
            return alone
    bold = [
        e for e in _BOLD.finditer(reply) if _NUMBER.match(_plain(e[1])) and e[1][-1] not in ".:"
    ]
    if len(bold) == 1 and not _CONCLUDES.search(_ASIDE.sub("", reply[bold[0].end() :])):
        before = _plain(reply[max(bold[0].start() - 45, 0) : bold[0].start()])
        number = _NUMBER.search(f"{before} {_plain(reply[bold[0].start() :])}", len(before))
        return number if number and _is_whole(number) else None
    bare = _DAY.sub("", _INDEX.sub("", RULED_OUT.sub("", _ASIDE.sub("", plain))))
    sentences = [e for e in re.split(r"\n|[.!?] ", bare) if _NUMBER.search(e)] or [plain]
    if _GIVES_UP.search(sentences[-1]) and "=" not in sentences[-1]:
        return None
    for text in (_QUALIFIER.sub("", sentences[-1]), sentences[-1]):
        if numbers := list(_NUMBER.finditer(text)):
            in_formula = _FORMULA.search(re.split(r"[=,\u2248]", text)[-1])
            return numbers[-1] if _is_whole(numbers[-1]) and not in_formula else None
    return None


def _unhedged(number: re.Match[str] | None, text: str) -> Fraction | None:
    """Its value, unless the text offers it as one of several that differ."""
    if number is None:
        return None
    value, numbers = _value(number), list(_NUMBER.finditer(text))
    for first, second in pairwise(numbers):
        pair = _value(first), _value(second)
        between = text[first.end() : second.start()]
        if value in pair and not _same(first, second) and _OFFERS.fullmatch(between):
            return None
    at = next((each.end() for each in numbers if _value(each) == value), 0)
    others = (_NUMBER.match(each["other"]) for each in ALTERNATIVE.finditer(text, at))
    return value if all(_same(number, other) for other in others if other) else None


def _same(one: re.Match[str], other: re.Match[str]) -> bool:
    """Whether two numbers may be one amount, as 0.75 and 75%, or 4 hours and 240 minutes."""
    a, b = _value(one), _value(other)
    units = [(unit := _UNIT.match(e.string, e.end())) and unit[1].rstrip("s") for e in (one, other)]
    if units.count("%") == 1:
        return a == 100 * b if units[0] == "%" else b == 100 * a
    rounded = bool(one["divisor"]) != bool(other["divisor"]) and abs(a - b) < abs(a) / 100
    return a == b or rounded or (all(units) and units[0] != units[1])
