"""Reads the final answer out of a reply: a number, a choice, a text or JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from fractions import Fraction
from typing import Any

from everyrun.grading.phrases import contains_phrase

_BOXED = re.compile(r"\\boxed\s*\{((?:[^{}]|\{[^{}]*\})*)\}")
_ANNOUNCED = re.compile(
    r"(?:(?P<formal>(?:^[#*_> -]*|\bfinal )answer[*_\"]* ?[:=]"
    r"|\bfinal answer is\b(?! not\b)[*_]* ?:?"
    r"|^[#* ]*(?:final )?answer[* ]*$|^####(?= *-?[\d,.]+ *$))"
    r"|\b(?:(?:the|my) (?:correct |right |best )?|final |correct )"
    r"(?:answer|option|choice)(?: to [^.\n]{1,60}?)? (?:is|would be)\b"
    r"(?! (?:not|often|usually|sometimes|based|clear from)\b)[*_]* ?:?"
    r"|(?<!find the )(?<!get the )(?<!check the )\banswer[*_\"]* ?[:=])(?:\*\*|\s)*",
    re.IGNORECASE | re.MULTILINE,
)
_SECOND_THOUGHTS = re.compile(r"(?i)\b(?:wait|actually|sorry|oops|correction|mistake|reflection)\b")
_GIVES_UP = re.compile(r"(?i)\b(?:cannot|can.t|unable|unknown|none|not sure|(?:not|don.t) know)\b")
RULED_OUT = re.compile(r"(?i)(?:[,(] ?(?:and )?not|\brather than) [^.,;)\n]*")
_LATEX = (
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r"\1/\2"),
    (r"\\times|\\cdot", "\u00d7"),
    (r"\\(?:text|textbf|mathrm|mathbf)\{([^{}]*)\}", r"\1"),
    (r"\{,\}|(?<=\d)(?:\\,|[\u00a0\u202f\u2009])(?=\d{3})", ","),
    (r"\\[()\[\]!]|\\(?=[$%])|\*\*|`", ""),
    (r"[\u2212\u2013]", "-"),
)
_NUMBER = re.compile(
    r"(?:(?<![\w)])(?P<sign>-))?[$€£]?(?<![A-Za-z\d.^])(?<!\^\{)"
    r"(?:(?P<whole>\d{1,9}) (?=\d{1,2}/[1-9]))?"
    r"(?P<digits>(?:\d{1,3}(?:,\d{3}){1,30}(?!\d)|\d{1,99})(?:\.\d{1,99})?|\.\d{1,99})"
    r"(?:(?:[eE]| ?[x*\u00d7] ?10\^\{?)(?P<exponent>[-+]?\d{1,3})\b\}?)?"
    r"(?: ?/ ?(?P<divisor>[1-9]\d{0,98}(?:\.\d{1,99})?))?"
    r"(?: (?P<scale>thousand|million|billion)\b)?"
)
_SPACED_DIGITS = re.compile(r"(?<![\d.,])\d{1,3}(?: \d{3})+(?![\d/])")
_MONTH = r"(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)[a-z]*"
_DAY = re.compile(rf"\b(?:\d\d?\w{{0,2}} {_MONTH}|{_MONTH} \d\d?\w{{0,2}}),? (?=\d{{4}}\b)")
# What makes a number only a part of an answer: of a sum, a range, a list or a length of time.
_GOES_ON = re.compile(
    r"\^[{(]?-?\d| ?(?:\\sqrt|\\pi|[√π])|(?: ?[-+*x\u00d7÷] ?|,? (?:and|to) |, )[-$]?\d"
    r"| [a-z]+,? (?:and )?\d+ (?:min|sec|cent|inch)"
)
_SCALES = {None: 1, "thousand": 10**3, "million": 10**6, "billion": 10**9}
_SMALL = "zero one two three four five six seven eight nine ten eleven twelve".split()  # noqa: SIM905
_ASIDE = re.compile(r"(?<=\S) \([^()]*\)")
_OPTION = re.compile(r"(?:^|\s)\(?([A-J])[).:] ++(.+?)(?=,?(?<! ) +\(?[A-J][).:] |$)", re.MULTILINE)
_LETTER = re.compile(
    r"[\W_]{0,9}(?:(?i:option|choice|letter) )?\W{0,3}"
    r"(?:([A-J])(?![\w'\u2019-])(?!(?<=[AI]) (?!is\b|because\b|or\b|and\b)[a-z])"
    r"|([a-j])(?=[).\]]|\W*$))"
)
_DISMISSED = re.compile(
    r"\b[A-J]\)? is (?:wrong|incorrect|false|not|tempting)\b(?:(?! but )[^.,;\n])*[.,;]? ?"
    r"|\b[Nn]ot \(?[A-J]\b(?! [a-z])"
)
_HEDGE = re.compile(
    r"\W{0,2}(?: ?(?:or|and|/) ?|, )\(?[A-J](?:[).,]|\W*$| or\b)|[^,.;]* or \(?[A-J]\)"
)
_CAPITAL = re.compile(r"(?<![\w'\u2019-])(?![AI] (?!is\b)[a-z])([A-J])(?![\w'\u2019-])")
_FENCED = re.compile(r"```(?:json)?+\s*+(.*?)```", re.DOTALL | re.IGNORECASE)
WRAPPING = " .!\"'$_"
_JSON_STARTS = 200


def announced(reply: str) -> str | None:
    """What follows the last "Answer:" or "the answer is", or is in the last \\boxed{}.

    After a formal answer, "the answer is" is a remark on it, unless the reply has second thoughts.
    """
    end = len(reply.rstrip())
    marks = [(box.end(), box[1], True) for box in _BOXED.finditer(reply) if box[1].strip()]
    marks += [(m.end(), "", bool(m["formal"])) for m in _ANNOUNCED.finditer(reply)]
    chosen, settled_at = None, None
    for place, boxed, formal in sorted(marks):
        if not boxed and place >= end:
            continue
        if formal or settled_at is None or _SECOND_THOUGHTS.search(reply, settled_at, place):
            chosen, settled_at = (place, boxed), place if formal else None
        else:
            settled_at = place  # So that no stretch is searched twice.
    return None if chosen is None else (chosen[1] or reply[chosen[0] :]).strip()


def without_markup(text: str) -> str:
    """LaTeX and Markdown as plain text."""
    for pattern, replacement in _LATEX:
        text = re.sub(pattern, replacement, text)
    return text.strip()


def parse_number(text: str) -> Fraction | None:
    """The value of a text that is one number and no more, such as "$1,000.50" or "3/4"."""
    match = _NUMBER.fullmatch(without_markup(text).removeprefix("+").rstrip("% "))
    return _value(match) if match else None


def _value(number: re.Match[str]) -> Fraction:
    value = Fraction(f"{number['digits'].replace(',', '')}e{number['exponent'] or 0}")
    value = int(number["whole"] or 0) + value / Fraction(number["divisor"] or 1)
    return (-value if number["sign"] else value) * _SCALES[number["scale"]]


def read_number(reply: str) -> Fraction | None:
    """The announced number; else one alone on the last or first line; else the last of all."""
    if (answer := announced(reply)) is not None:
        plain = _DAY.sub("", _ASIDE.sub("", without_markup(answer)))
        plain = _SPACED_DIGITS.sub(lambda digits: digits[0].replace(" ", ""), plain)
        sentence = re.split(r"\n|[.;] |, (?![-$]?\d|which is)| because | since ", plain)[0]
        sides = [side for part in sentence.split(", which is") for side in part.split("=")[::-1]]
        if any(map(_numbers, sides)):
            return next((n for n in map(_one_number, sides) if n is not None), None)
        if _GIVES_UP.search(sentence):
            return None
    plain = without_markup(reply)
    lines = plain.splitlines() or [""]
    for line in (lines[-1], lines[0]):
        if (alone := parse_number(line.rstrip(". "))) is not None:
            return alone
    numbers = _numbers(RULED_OUT.sub("", _ASIDE.sub("", plain))) or _numbers(plain)
    return numbers[-1] if numbers else None


def _one_number(text: str) -> Fraction | None:
    """The first number, unless the text offers a choice or that number is part of something."""
    numbers, first = _numbers(text), _NUMBER.search(text)
    hedged = len(set(numbers)) > 1 and " or " in text
    if not numbers or hedged or (first and _GOES_ON.match(text, first.end())):
        return None
    return numbers[0]


def _numbers(text: str) -> list[Fraction]:
    """Those in digits, or failing that a lone small one in words."""
    if in_digits := [_value(number) for number in _NUMBER.finditer(text)]:
        return in_digits
    word = text.lower().strip(WRAPPING)
    return [Fraction(_SMALL.index(word))] if word in _SMALL else []


def read_choice(reply: str, question: str = "") -> str | None:
    """The letter chosen, by itself or by its option's text. None if it names several, or none."""
    answer = announced(reply)
    text = _DISMISSED.sub("", without_markup(reply if answer is None else answer))
    lines = text.splitlines() or [""]
    options = {letter: option.strip(" .?") for letter, option in _OPTION.findall(question)}
    if answer is None and (last := _LETTER.fullmatch(lines[-1].rstrip(" .)]"))):
        return (last[1] or last[2]).upper()
    lists_options = answer is None and len(dict(_OPTION.findall(text))) > 1
    if (first := _LETTER.match(text)) and not lists_options:
        return None if _HEDGE.match(lines[0], first.end()) else (first[1] or first[2]).upper()
    text = text if answer is None else lines[0]
    named = set(_CAPITAL.findall(text)) & (options.keys() or set("ABCDEFGHIJ"))
    named = named or {key for key, option in options.items() if contains_phrase(text, option)}
    return named.pop() if len(named) == 1 else None


def json_values(reply: str) -> list[Any]:
    """The reply if it is JSON, else what is in its code fences, else its objects and lists."""
    for texts in ([reply], _FENCED.findall(reply)):
        values = []
        for text in texts:
            with suppress(ValueError, RecursionError):
                values.append(json.loads(text))
        if values:
            return values
    return list(_embedded_json(reply))


def _embedded_json(text: str) -> Iterator[Any]:
    end = 0
    for start in [each.start() for each in re.finditer(r"[{\[]", text)][:_JSON_STARTS]:
        if start >= end:
            try:
                value, end = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError) as error:
                end = getattr(error, "pos", end)  # A piece of broken JSON is not the answer.
            else:
                yield value
