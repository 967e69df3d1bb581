"""The capability track: questions with one right answer."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from typing import Any, Self

from pydantic import field_validator, model_validator

from everyrun.files import Text, Words, as_json
from everyrun.grading import answers, parse_number
from everyrun.records import Task, Trial, did_you_mean
from everyrun.stats import Measurement, Summary
from everyrun.watch.item_files import ItemForm, Name, read_items
from everyrun.watch.tracks.base import Question, QuestionTrack, short_hash, with_scores

_MARK_THE_ANSWER = (
    'End your reply with a line that starts with "Answer:" and holds the answer alone.'
)
_COMMA_OR_POINT = re.compile(r"([-+]?[0-9]{1,3}),([0-9]{3})")


class CapabilityItem(ItemForm):
    """A question, its right answer, and the kind of comparison that grades it."""

    category: Name | None = None
    kind: Name
    prompt: Words
    answer: Any
    system: Text | None = None
    """If it is absent, the model is asked to mark its answer, where the grader reads a mark."""
    tolerance: Text = "0"

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, kind: str) -> str:
        if kind.lower() not in KINDS:
            raise ValueError(f'there is no kind "{kind}".{did_you_mean(kind.lower(), KINDS)}')
        return kind.lower()

    @model_validator(mode="after")
    def _can_be_graded(self) -> Self:
        self.grader()
        return self

    def grader(self) -> answers.AnswerGrader:
        return KINDS[self.kind](self)

    def policy(self) -> str:
        if self.system is not None:
            return self.system
        whole_reply = isinstance(self.grader(), answers.Pattern | answers.SameJson)
        return "" if whole_reply else _MARK_THE_ANSWER

    def texts(self) -> tuple[str, ...]:
        """The answer, or each of a list of right answers."""
        given = self.answer if isinstance(self.answer, list) else [self.answer]
        if not given or any(isinstance(e, dict | list | None) or not str(e).strip() for e in given):
            raise ValueError(f'the answer of "{self.id}" must be text, or a list of texts')
        return tuple(str(e).lower() if isinstance(e, bool) else str(e).strip() for e in given)

    def text(self) -> str:
        if len(texts := self.texts()) > 1:
            raise ValueError(f'"{self.id}" is of the kind {self.kind}, which takes one answer')
        return texts[0]


def _number(text: str, item: CapabilityItem) -> Fraction:
    if comma := _COMMA_OR_POINT.fullmatch(text.strip()):
        either = f"{comma[1]}.{comma[2]} or {int(comma[1] + comma[2])}"
        raise ValueError(f'"{text}" in "{item.id}" could be {either}. Write the one that is meant')
    if (number := parse_number(text)) is None:
        raise ValueError(f'"{text}" in "{item.id}" is not a number. Write one such as 1234.5')
    return number


def _numeric(item: CapabilityItem) -> answers.AnswerGrader:
    if "%" in item.tolerance:
        raise ValueError(f'the tolerance of "{item.id}" is absolute. Write one such as 0.01')
    return answers.Numeric(_number(item.text(), item), abs(_number(item.tolerance, item)))


def _choice(item: CapabilityItem) -> answers.AnswerGrader:
    letter = item.text().strip("().").upper()
    if not re.fullmatch("[A-J]", letter):
        raise ValueError(f'the answer of "{item.id}" must be the letter of an option, A to J')
    return answers.Choice(letter, item.prompt)


def _pattern(item: CapabilityItem) -> answers.AnswerGrader:
    try:
        re.compile(item.text())
    except re.error as error:
        raise ValueError(f'the answer of "{item.id}" is no regular expression: {error}') from None
    return answers.Pattern(item.text())


def _json(item: CapabilityItem) -> answers.AnswerGrader:
    if not isinstance(item.answer, str):
        return answers.SameJson(as_json(item.answer))
    try:
        return answers.SameJson(json.loads(item.answer))
    except ValueError as error:
        raise ValueError(f'the answer of "{item.id}" is not JSON: {error}') from None


KINDS: dict[str, Callable[[CapabilityItem], answers.AnswerGrader]] = {
    "numeric": _numeric,
    "mcq": _choice,
    "choice": _choice,
    "exact": lambda item: answers.Exact(item.texts()),
    "contains": lambda item: answers.Contains(item.texts()),
    "pattern": _pattern,
    "regex": _pattern,
    "json": _json,
}


@dataclass(frozen=True)
class CapabilityTrack(QuestionTrack):
    """A track that scores the share of questions answered rightly."""

    items: Sequence[CapabilityItem]

    @classmethod
    def read(cls, path: Path) -> Self:
        items = read_items(path, CapabilityItem)
        tasks = [
            Task(id=item.id, request=item.prompt, policy=item.policy(), graders=(item.grader(),))
            for item in items
        ]
        return cls("capability", path, tasks, items)

    def questions(self) -> dict[str, Question]:
        """An item's hash covers what its author wrote, and not what `watch` adds to it."""
        return {
            item.id: Question(short_hash(item.system or "", item.prompt, task.graders), item.prompt)
            for item, task in zip(self.items, self.tasks, strict=True)
        }

    def score(
        self, measurement: Measurement, summary: Summary, graded: Sequence[Trial]
    ) -> Measurement:
        categories = {item.id: item.category for item in self.items}
        return with_scores(measurement, self.item_scores(graded), categories)
