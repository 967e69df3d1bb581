"""Finds the part of a reply that is marked as its answer, and what takes an answer back."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_TAG = r"(?:final[_ -]?)?(?:answer|verdict)"
_TAGGED = re.compile(
    rf"(?:<{_TAG}>|<\|begin_of_box\|>)([^<]*+(?:<(?!/?{_TAG}>|\|\w+_of_box)[^<]*+)*+)"
    rf"(?:</{_TAG}>|<\|end_of_box\|>|\Z)",
    re.IGNORECASE,
)
_BOX_OR_BRACE = re.compile(r"\\(?:boxed|fbox)\s*\{|[{}]")
_ANNOUNCED = re.compile(
    r"(?:(?P<formal>(?:^[#*_> -]*|\bfinal )answer[*_\"]* ?(?:[:=\uff1a]|[\u2013\u2014] )"
    r"|\bfinal answer is\b(?! not\b)[*_]* ?:?"
    r"|^[#* ]*(?:final )?answer[* ]*$|^####(?= *-?[\d,.]+ *$))"
    r"|\b(?:(?:the|my) (?:correct |right |best )?|final |correct )"
    r"(?:answer|option|choice)(?: to [^.\n]{1,60}?)? (?:is|would be)\b"
    r"(?! (?:not|often|usually|sometimes|based|clear from)\b)[*_]* ?:?"
    r"|\b(?:correct|best) (?:option|choice)[*_]*:"
    r"|\bI(?:.d|.ll| would| will)? (?:pick|choose|go with)(?= \W{0,3}(?-i:[A-J])\W*$)"
    r"|(?<!find the )(?<!get the )(?<!check the )\banswer[*_\"]* ?[:=])\s*",
    re.IGNORECASE | re.MULTILINE,
)
_JOINS = re.compile(
    r"(?i)[\s$*\\()\[\]]*+(?:,|,? ?(?:or|and)\b|/)(?: maybe| perhaps)?[\s$*\\(\[]*+"
)
_OR = re.compile(r"(?i)[\s$*\\()\[\],.]*+(?=or\b)")
_ENDS_IN_OR = re.compile(r"(?i)\bor(?: maybe| perhaps| else)?[ ,*]*$")
_SECOND_THOUGHTS = re.compile(r"(?i)\b(?:wait|actually|sorry|oops|correction|mistake|reflection)\b")
# What makes "the answer is" someone else's answer, or the answer to another question.
_SUPPOSES = re.compile(
    r"(?i)(?:\b(?:(?P<condition>if|unless|otherwise)|commonly|tempt\w+|mistakenly|naively"
    r"|common (?:mistake|error|misconception|trap|wrong)"
    r"|(?:some|many|people|might|may) (?:\w+ )?(?:think|say|assume|argue|guess|believe))\b)"
    r"(?:(?!\b(?:but|however|so)\b)[^.!?\n])*$"
)
_INTERJECTION = r"(?:wait|actually|sorry|oops|hold on|hmm+|on (?:second thoughts?|reflection))"
_RETRACTION = re.compile(
    r"(?:(?:^|(?<=[.!?,\u2026\u2014] )|(?<=[\u2026\u2014(]))[*_]{0,2}"
    rf"(?:(?:but |oh,? |no\W{{1,3}})?(?:{_INTERJECTION}\W{{1,4}}){{1,3}}"
    r"(?:no\b(?! \w)|(?:that|this|it)(?:.s| is| was) (?:wrong|incorrect|not (?:right|correct))"
    r"|(?=it(?:.s| is| should be) (?!also|worth|(?:right|correct|fine)\b)|make that|I meant?\b))"
    r"|(?:wait|oops|hmm+|actually)\b[^\n]{0,300}?"
    r"\b(?=(?:it|that|the total|the result) (?:is|should be) (?-i:[-$\dA-Z])\S*$)"
    r"|no\W{1,3}wait\b|(?:correction|edit)[*_]*:|scratch that\b"
    r"|(?:hmm+, )?(?:actually|on second thoughts?),? (?=\S+[.!]?$))"
    r"|(?<![\"'\u201c])\bI (?:made (?:a mistake|an error)|was wrong|miscalculated|miscounted)\b"
    r"[^.:;,\n]*)"
    r"[\s.,:;!\u2014]*",
    re.IGNORECASE | re.MULTILINE,
)
ALTERNATIVE = re.compile(
    r"(?:(?:^|(?<=[.;(] )|(?<=\())or\b|\bor (?:maybe|perhaps|possibly|else)\b"
    r"|[,(;] ?(?:but )?(?:maybe|perhaps|possibly|otherwise)\b|; (?=\w+\.?$)"
    r"|[,(;] ?(?:but |and )?(?!(?:even|only|as|but|and|so|or|because|since|especially) )"
    r"(?=[^\s,;(]{1,40} (?:if|otherwise)\b)"
    r"|\balternatively,?(?: it is| it.s| the answer is)?"
    r"|\b(?:it|this|that|answer) (?:could|might|may) (?:also |well |instead )?be\b"
    r"|(?<![^\s(])(?=[^\s(]{1,40} (?:also works"
    r"|is also (?:possible|plausible|defensible|correct|right|valid|acceptable))\b))"
    r"[ ,:]*(?:(?:maybe|perhaps|possibly|it is|it.s) )?(?P<other>[^\n]{0,80})",
    re.IGNORECASE | re.MULTILINE,
)
"""Words that offer another answer, and what follows them."""
RULED_OUT = re.compile(
    r"(?i)(?:[,(\u2014] ?(?:and |but )?not(?! only)"
    r"|\b(?:rather than|instead of|compared (?:with|to))) "
    r"(?:[^.,;)\n]|[.,](?=\d))*\)?"
)
_STYLE = r"\\(?:text(?:bf|tt|it|rm|sf)?|math(?:rm|bf|tt|it|sf)|boldsymbol|mbox|boxed|fbox)"
_LATEX = (
    *[(_STYLE + r"\s*\{((?:[^{}]|\{[^{}]*\})*+)\}", r"\1")] * 3,
    (r"(?<=\d)(?=\\[dt]?frac)", " "),
    (r"\\[dt]?frac ?(?:\{(-?\d+)\}|(\d))(?:\{(\d+)\}|(\d))", r"\1\2/\3\4"),
    (r"\\times|\\cdot", "\u00d7"),
    (r"\\approx", "\u2248"),
    (r"\{,\}|(?<=\d)(?:\\,|[\u00a0\u202f\u2009])(?=\d{3})", ","),
    (r"\\[ ,;:]|[\u00a0\u202f\u2009]", " "),
    (r"\\[()\[\]!]|\\(?=[$%])|\\(?:left|right|displaystyle)\b|\*\*|`", ""),
    (r"[\u2010-\u2013\u2212\uff0d]", "-"),
)


class _MarkedAnswer(NamedTuple):
    start: int
    end: int
    enclosed: str
    """What a box or a tag holds. Words such as "Answer:" enclose nothing."""
    formal: bool = True


def unretracted(reply: str) -> str:
    """The reply from its last "Wait, that is wrong" on, or all of it."""
    return reply[max((each.end() for each in _RETRACTION.finditer(reply)), default=0) :]


def tagged(reply: str) -> str | None:
    """What the last <answer> or <verdict> tag holds, with any others that are offered beside it."""
    marks = [
        _MarkedAnswer(*tag.span(), tag[1].strip())
        for tag in _TAGGED.finditer(reply)
        if tag[1].strip(" .\u2026\n")
    ]
    return _last(reply, marks)


def announced(reply: str) -> str | None:
    """What an <answer> tag holds; else the last \\boxed{}, or what follows the last "Answer:".

    After a formal answer, "the answer is" is a remark on it, unless the reply has second thoughts.
    """
    if (inside := tagged(reply)) is not None:
        return _untagged(inside) or inside
    return _untagged(reply)


def _untagged(reply: str) -> str | None:
    end = len(reply.rstrip())
    words = [_MarkedAnswer(*m.span(), "", bool(m["formal"])) for m in _ANNOUNCED.finditer(reply)]
    marks = [*_boxes(reply), *(each for each in words if each.end < end)]
    return _last(reply, sorted(marks, key=lambda mark: mark.end))


def _boxes(reply: str) -> Iterator[_MarkedAnswer]:
    opened: list[re.Match[str]] = []
    for token in _BOX_OR_BRACE.finditer(reply):
        if token[0] != "}":
            if opened or token[0] != "{":
                opened.append(token)
        elif opened:
            box = opened.pop()
            if not opened and (inside := reply[box.end() : token.start()].strip()):
                yield _MarkedAnswer(box.start(), token.end(), inside)


def _last(reply: str, marks: list[_MarkedAnswer]) -> str | None:
    """The last mark's answer. Marks joined by "or", or each under an "if", give one: a hedge."""
    chosen: list[_MarkedAnswer] = []
    settled_at = hedge = None
    for mark in marks:
        last = chosen[-1] if chosen else None
        if last and not mark.formal and (supposed := _supposition(reply, last.end, mark)):
            if supposed["condition"] and not last.formal and _supposition(reply, 0, last):
                offers = (reply[each.end :].partition(". ")[0] for each in (last, mark))
                hedge = hedge or " or ".join(offers)
        elif last and last.enclosed and _JOINS.fullmatch(reply, last.end, mark.start):
            chosen += [mark] if mark.enclosed else []
        elif last and _ENDS_IN_OR.search(reply, max(last.end, mark.start - 20), mark.start):
            continue
        elif mark.formal or not settled_at or _SECOND_THOUGHTS.search(reply, settled_at, mark.end):
            chosen, settled_at, hedge = [mark], mark.end if mark.formal else None, None
        else:
            settled_at = mark.end  # So that no stretch is searched twice.
    if hedge or not chosen:
        return hedge
    first, last = chosen[0], chosen[-1]
    if not last.enclosed:
        return reply[last.end :].strip().removeprefix("**").strip()
    offered = [*dict.fromkeys(mark.enclosed for mark in chosen)]
    if after := _OR.match(reply, last.end):
        offered.append(reply[after.end() + 2 :].partition("\n")[0].strip())
    if before := re.search(r"(\S+) or[ $*\\(]*$", reply[max(first.start - 60, 0) : first.start]):
        offered.insert(0, before[1])
    return " or ".join(offered)


def _supposition(reply: str, start: int, mark: _MarkedAnswer) -> re.Match[str] | None:
    return _SUPPOSES.search(reply, max(start, mark.start - 120), mark.start)


def without_markup(text: str) -> str:
    """LaTeX and Markdown as plain text."""
    for pattern, replacement in _LATEX:
        text = re.sub(pattern, replacement, text)
    return text.strip()
