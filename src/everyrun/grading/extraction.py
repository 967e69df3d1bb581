"""Reads the choice, the text or the JSON that a reply gives as its answer."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from everyrun.grading.marked_answers import (
    ALTERNATIVE,
    RULED_OUT,
    announced,
    tagged,
    unretracted,
    without_markup,
)
from everyrun.grading.phrases import affirms, contains_phrase

_OPTION = re.compile(r"(?:^|\s)\(?([A-J])[).:] ++(.+?)(?=,?(?<! ) +\(?[A-J][).:] |$)", re.MULTILINE)
_LETTER = re.compile(
    r"[\W_]{0,9}(?:(?i:option|choice|letter) )?\W{0,3}"
    r"(?:([A-J])(?![\w'\u2019-])(?!(?<=[AI]) (?!is\b|because\b|or\b|and\b)[a-z])"
    r"|([a-j])(?=[).\]]|\W*$))"
)
_DISMISSED = re.compile(
    r"\b[A-J]\)? is (?:wrong|incorrect|false|not|tempting)\b(?:(?! but )[^.,;\n])*[.,;]? ?"
    r"|(?:\b[Nn]ot|n't|\bexcept) \(?[A-J]\b(?:\)? n?or \(?[A-J]\b)*(?! [a-z])"
)
_HEDGE = re.compile(
    r"[\s)\]$*_.]{0,3}(?:(?:[,;&+/|(]|\b(?i:or|and|maybe|perhaps|possibly|also|option)\b) ?){1,5}"
    r"[($*_]{0,3}(?:[A-J](?:[).,;]|\W*$| (?:or|and|are|too)\b)|[a-j](?:[),]|\W*$))"
    r"|(?:[ \n][A-J]){1,9}\W*$"
    r"|\. [^.;\n]{1,60}(?<! [A-J]) (?:or|and) [A-J]\. "
    r"|(?:(?!\b(?:because|since|than|unlike)\b)[^.;\n]){0,200} (?:or|and) \(?[A-J](?:[).]|$)",
    re.MULTILINE,
)
_LEAD_IN = re.compile(r"\AIt(?:'s| is| was| will be| would be) ")
_ARTICLE = re.compile(r"(?i)\A(?:the|an?) (?=\w)")
_CAPITAL = re.compile(
    r"(?<![\w'\u2019-])(?![AI] (?!(?:is|and|or|if)\b)[a-z])([A-J])(?![\w'\u2019-])"
)
_ASIDE = re.compile(r"(?<=\S) \(((?:[^()]|\([^()]*\))*+)\)")
_END_OF_ANSWER = re.compile(
    r"(?<![:\s]) *\n(?![-*\d])|(?:(?<=\w{3})|(?<=[\d)\"]))[.;!] "
    r"|,? (?:because|since|(?:al)?though|but|while"
    r"|whereas|unlike)\b|, (?:as|which)\b| ?\u2014| - (?=[a-z]+ )"
)
_NOT_THIS_BUT = re.compile(
    r"(?i)(?:\bnot|n't)(?! only) [^.,;\n]{1,60}(?:,? but|[,;] it(?:'s| is)) "
)
_BELIEF = re.compile(
    r"(?i)\b(?:many|some|people|often|commonly|might) (?:\w+ )?(?:think|thought|believed?|assumed?"
    r"|guess|say)\b[^.;\n]{0,80}?(?:\bbut|[.;] however)\b"
    r"|(?:\bnot|n't|\bcannot) (?:sure|think|believe|\w+ (?:if|whether)) (?:(?! but )[^.,;\n]){0,80}"
    r"|\b(?:is|could) it [^.?\n]{1,60}\? no\b"
)
_OR = re.compile(r"(?i)\bor\b(?: maybe| perhaps| possibly)?|[,(] ?(?:maybe|perhaps|possibly)\b|/")
_DENIED = re.compile(
    r"(?i)(?<!\S)\S++ (?:is(?: not|n't) (?:the|it|right|correct)|is (?:wrong|incorrect))\b"
)
_SECOND_VALUE = re.compile(r"[}\]][\s`,]*or[\s`]*(?:json\s*)?[{\[]")
_FENCED = re.compile(r"```(?:json)?+\s*+(.*?)```", re.DOTALL | re.IGNORECASE)
_JSON_STARTS = 200


def read_choice(reply: str, question: str = "") -> str | None:
    """The letter chosen, by itself or by its option's text. None if it names several, or none."""
    text, marked = _answer_in(unretracted(reply))
    text = _DISMISSED.sub("", text)
    options = {key: _ARTICLE.sub("", each.strip(" .?")) for key, each in _OPTION.findall(question)}
    letter = _chosen(text, options, marked)
    offered = (each["other"].split(". ")[0] for each in ALTERNATIVE.finditer(text))
    return None if any(_named(each, options) - {letter} for each in offered) else letter


def _answer_in(reply: str) -> tuple[str, bool]:
    """The marked answer and True, or else the whole reply and False. Either is without markup."""
    answer = announced(reply)
    return without_markup(reply if answer is None else answer), answer is not None


def _chosen(text: str, options: dict[str, str], marked: bool) -> str | None:
    lines = text.splitlines() or [""]
    first = _LETTER.match(text)
    if first and _HEDGE.match(text, first.end()) and (marked or len(lines) < 3):
        return None
    if not marked and (last := _LETTER.fullmatch(lines[-1].rstrip(" .)]"))):
        return (last[1] or last[2]).upper()
    copied = [i for i, line in enumerate(lines) if _is_option(line, options)]
    if marked and copied[:2] == [0, 1]:
        return None
    if not marked and copied == [len(lines) - 1] and lines[-2:-1] == [""]:
        return lines[-1][0]
    if first and (marked or len(dict(_OPTION.findall(text))) < 2):
        letter, rest = (first[1] or first[2]).upper(), lines[0][first.end() :]
        own = options.get(letter, "")
        if re.match(rf"\W+(?:[Tt]he )?{re.escape(own)} is (?:wrong|incorrect)", rest):
            return None
        label = _ARTICLE.sub("", rest.strip(" .):-")).casefold()
        others = {each.casefold() for each in options.values()} - {own.casefold()}
        either = _named(rest.split(". ")[0].partition(" or ")[2], options) - {letter}
        return None if label in others or (either and " or " not in own) else letter
    named = _named(RULED_OUT.sub("", lines[0] if marked else text), options)
    return named.pop() if len(named) == 1 else None


def _is_option(line: str, options: dict[str, str]) -> bool:
    """Whether the line is an option with its letter, and no more."""
    text = _ARTICLE.sub("", line[3:].strip(" ."))
    return line[1:3] in (") ", ". ") and text == options.get(line[0])


def _named(text: str, options: dict[str, str]) -> set[str]:
    """The options that a text names by letter, or else by text: "Paris, Texas" is not "Paris"."""
    if letters := set(_CAPITAL.findall(text)) & (options.keys() or set("ABCDEFGHIJ")):
        return letters
    text = re.sub(r"(?i)(?<=not )(?:the|an?) ", "", text)
    found = {key: option for key, option in options.items() if affirms(text, option)}
    return {
        key
        for key, option in found.items()
        if not any(option != other and contains_phrase(other, option) for other in found.values())
        or _OR.search(text)
    }


def read_texts(reply: str) -> list[str]:
    """The ways to take the marked answer, or else the reply: whole, and without remarks on it."""
    reply = unretracted(reply)
    whole, marked = _answer_in(reply)
    line = whole.partition("\n")[0] if marked else whole
    if _offers_another(whole):
        return [whole]
    bare = _LEAD_IN.sub("", RULED_OUT.sub("", _ASIDE.sub("", line)))
    fields = (each.get("answer") for each in _json_in(reply)[-1:] if isinstance(each, dict))
    if isinstance(given := next(fields, None), str):
        return [given, line, whole]
    return [line, whole, bare, _END_OF_ANSWER.split(bare)[0] if marked else bare]


def _offers_another(text: str, accepted: Sequence[str] = ()) -> bool:
    """Whether it offers an answer that is not accepted. "It may be" can also open a long remark."""
    for each in ALTERNATIVE.finditer(text):
        other = re.split(r"[.,;)]| (?:if|otherwise)\b", each["other"])[0]
        is_answer = each[0].lower().startswith("or") or len(other.split()) <= 3
        if other and is_answer and not any(contains_phrase(other, text) for text in accepted):
            return True
    return False


def gives_phrase(reply: str, accepted: Sequence[str]) -> bool:
    """Whether the marked answer's first clause, or else the reply, gives one of the phrases.

    One that is denied, is in a remark in brackets, or is offered beside another, is not given.
    """
    text, marked = _answer_in(unretracted(reply))
    text = text.replace("\u2019", "'")

    def applies(pattern: re.Pattern[str]) -> bool:
        return not any(map(pattern.search, accepted))

    def holds(part: str) -> bool:
        return any(affirms(part, each) for each in accepted)

    if marked and applies(ALTERNATIVE) and _offers_another(text, accepted):
        return False
    for pattern in filter(applies, (_BELIEF, _NOT_THIS_BUT, RULED_OUT)):
        text = pattern.sub(" ", text)
    if applies(_DENIED):
        text = _DENIED.sub("", text)
    if applies(_ASIDE):  # In prose, a word or two in brackets is another name for the same thing.
        text = _ASIDE.sub(lambda m: m[0] if not marked and m[1].count(" ") < 3 else "", text)
    if marked:
        text = re.split(r"(?<![:\s]) *\n\s*\n", text)[0]
        text = _END_OF_ANSWER.split(text)[0] if applies(_END_OF_ANSWER) else text
    if not applies(_OR) or not holds(text):
        return holds(text)
    reach = max(len(each.split()) for each in accepted) + 1
    for join in _OR.finditer(text):
        before = text[max(join.start() - 200, 0) : join.start()].rstrip(". ")
        left = re.split(r"[.;:]\s|\n", before)[-1]
        right = re.split(r"[.;:,]\s|\n", text[join.end() : join.end() + 200])[0]
        if not marked:
            left, right = " ".join(left.split()[1 - reach :]), " ".join(right.split()[:reach])
        if holds(left) != holds(right) and (join[0] != "/" or marked):
            return False
    return True


def json_values(reply: str) -> list[Any]:
    """The JSON in an <answer> tag, else in the reply. Empty if it offers one value or another."""
    text = tagged(reply) or unretracted(reply)
    values = _json_in(reply, whole=True) or _json_in(text) or _json_in(announced(text) or "")
    return [] if values[1:] and _SECOND_VALUE.search(text) else values


def _json_in(reply: str, whole: bool = False) -> list[Any]:
    """The text if it is JSON, else what is in its code fences, else its objects and lists."""
    for texts in ([reply], [] if whole else _FENCED.findall(reply)):
        values = []
        for text in texts:
            with suppress(ValueError, RecursionError):
                values.append(json.loads(text))
        if values:
            return values
    return [] if whole else list(_embedded_json(reply))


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
