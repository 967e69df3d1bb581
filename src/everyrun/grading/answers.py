"""Checks the final answer of a reply, with no model."""

import json
import re
from abc import abstractmethod
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

from everyrun.grading.extraction import gives_phrase, json_values, read_choice, read_texts
from everyrun.grading.marked_answers import announced, without_markup
from everyrun.grading.numbers import read_number
from everyrun.grading.phrases import normalise
from everyrun.messages import strip_reasoning
from everyrun.records import Check, Evidence, Grader, freeze

_WRAPPING = " .!\"'$_\u2705\u2713\u2714"


def reply_of(evidence: Evidence) -> str:
    """What the model said last, without its reasoning."""
    return strip_reasoning(evidence.said[-1]).strip() if evidence.said else ""


def _check(passed: bool, expected: object, got: object) -> Check:
    shown = " ".join(str(got if got not in (None, "") else "no answer").split())
    shown = shown if len(shown) <= 120 else f"{shown[:119]}…"
    return Check(AnswerGrader.name, passed, "" if passed else f"expected {expected}, got {shown}")


def _decimal(number: Fraction) -> str:
    return str(number) if number.denominator == 1 or abs(number) > 1e15 else str(float(number))


class AnswerGrader(Grader):
    """A check on the text of the last reply."""

    name = "answer"

    async def grade(self, evidence: Evidence) -> Check:
        return self.check(reply_of(evidence))

    @abstractmethod
    def check(self, reply: str) -> Check: ...


@dataclass(frozen=True, slots=True)
class Numeric(AnswerGrader):
    """Passes if the reply's final number is within the tolerance of the value."""

    value: Fraction
    tolerance: Fraction = Fraction(0)

    def check(self, reply: str) -> Check:
        if (number := read_number(reply)) is None:
            return _check(False, _decimal(self.value), None)
        near = abs(number - self.value) <= self.tolerance
        return _check(near, _decimal(self.value), _decimal(number))


@dataclass(frozen=True, slots=True)
class Choice(AnswerGrader):
    """Passes if the reply picks this option, by its letter or by its text in the question."""

    letter: str
    question: str = ""

    def check(self, reply: str) -> Check:
        letter = read_choice(reply, self.question)
        return _check(letter == self.letter, self.letter, letter)


@dataclass(frozen=True, slots=True)
class Exact(AnswerGrader):
    """The reply, or its announced answer, is one of these, but for case, quotes and a full stop."""

    texts: tuple[str, ...]

    def check(self, reply: str) -> Check:
        readings = read_texts(reply)
        said = {_bare(each) for each in (reply, *readings)}
        return _check(any(_bare(text) in said for text in self.texts), self.texts[0], readings[0])


def _bare(text: str) -> tuple[str, str]:
    """The text without markup or wrapping, and its digits as written: 3.10 is not version 3.1."""
    return normalise(without_markup(text)).strip(_WRAPPING) or text.strip(), re.sub(r"\D", "", text)


@dataclass(frozen=True, slots=True)
class Contains(AnswerGrader):
    """The marked answer, or else the reply, gives one of these as whole words, with no hedge."""

    texts: tuple[str, ...]

    def check(self, reply: str) -> Check:
        return _check(gives_phrase(reply, self.texts), self.texts[0], announced(reply) or reply)


@dataclass(frozen=True, slots=True)
class Pattern(AnswerGrader):
    """The regular expression is found in the reply as it was written."""

    pattern: str

    def check(self, reply: str) -> Check:
        found = re.search(self.pattern, reply) is not None
        return _check(found, f"a match for {self.pattern}", reply)


@dataclass(frozen=True, slots=True)
class SameJson(AnswerGrader):
    """The last JSON value in the reply equals this one, with keys in any order."""

    value: Any

    def check(self, reply: str) -> Check:
        values = json_values(reply)
        if isinstance(self.value, dict):  # "See [1]" is no list.
            values = [each for each in values if isinstance(each, dict)] or values
        same = bool(values) and freeze(values[-1]) == freeze(self.value)
        return _check(same, json.dumps(self.value), json.dumps(values[-1]) if values else "no JSON")
