"""The judge track: a model picks the better of two responses, shown in both orders."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from everyrun.grading.answers import AnswerGrader
from everyrun.grading.marked_answers import tagged, unretracted, without_markup
from everyrun.messages import strip_reasoning
from everyrun.records import Check, Task, Trial
from everyrun.stats import ItemScore, Measurement, Summary
from everyrun.stats.judging import Choice, Votes, score_judge
from everyrun.watch.pairs import LabelledPair, labels_of, read_pairs
from everyrun.watch.tracks.base import Question, QuestionTrack, short_hash, with_scores

_PROMPT = Path(__file__).with_name("judge.txt")
_SIDE = (
    r"(?:(?i:response|output|answer|option|assistant)[ _])?[(\[]{0,3}([AB]|(?i:tie)|[ab](?=\W*$))\b"
)
_NO_HEDGE = (
    r"(?![\"')\], (]*(?:or|and|/|maybe)(?: maybe| perhaps)? ?[\"'(\[]*"
    r"(?:Verdict|(?:Response )?[AB]\b(?! (?!are|both)[a-z])|tie\b))"
)
_NOT_AGAINST = (
    r"(?! (?:is (?:wrong|worse|incorrect|not)|would)\b"
    r"|[\"')\], ]*(?:only )?(?:if|when|unless)\b|\?)"
)
_CHOSEN = rf"{_SIDE}{_NO_HEDGE}{_NOT_AGAINST}"
_IS = r"\"?(?: is)?[-\s:=<>\"\u2013\u2014]+(?:[Aa] (?=tie))?"
_STARTS = r"(?:^|(?<=[.!,;{] )|(?<=\{))\W{0,9}(?i:(?:my|the|final|overall|so) ){0,3}"
_IS_BETTER = (
    rf"\b{_SIDE}\)? is (?:the |clearly |slightly |much )?better\b"
    r"(?! \w+(?:ed|ten)\b| if\b| only\b)"
)
_MARKUP = str.maketrans(dict.fromkeys("*`#") | dict.fromkeys("\u201c\u201d", '"'))
# The more formal first. A "winner" with a word before it, such as "Clarity", is only of that.
_VERDICTS = [
    re.compile(pattern, re.MULTILINE)
    for pattern in (
        rf"^\W{{0,9}}(?i:(?:final |overall )?verdict){_IS}{_SIDE}[^\w?\n]*$",
        rf"{_STARTS}(?<!or \")(?i:verdict){_IS}{_CHOSEN}",
        rf"\[\[{_SIDE}\]\](?! or )(?<! or \[\[.\]\])",
        rf"{_STARTS}(?i:winner)\"?:[\s\"]*{_CHOSEN}",
        rf"\b(?i:overall|on balance|in conclusion),? "
        rf"(?:{_IS_BETTER}|(?i:the winner is|I prefer) {_CHOSEN})",
        rf"(?<!or \")\b(?i:verdict|winner){_IS}{_CHOSEN}",
        rf"\A\W{{0,9}}{_SIDE}[)\]]*(?:[.!]?\s*\Z|[.)] |\.?\n)|^\W{{0,9}}{_SIDE}[^\w?]*\Z",
        _IS_BETTER,
        rf"\b(?i:better (?:response|one|answer) is|I prefer|I choose):? {_CHOSEN}",
        r"\b(?i:it is|it's) a (tie)\b",
        # Last, since it may be the answer to a pair's own multiple-choice question.
        rf"\b(?i:answer|choice)(?: is:?|\"?:)[\s\"]+{_CHOSEN}",
    )
]
_FORMAL = 4
_BOTH_VERDICTS = re.compile(r"(?i)verdict: ([AB])\W*(?:or\W+)?verdict: (?!\1)[AB]\W*\Z")
_CHOICES: dict[str, Choice] = {"a": "a", "b": "b", "tie": "tie"}
_SWAPPED: dict[Choice, Choice] = {"a": "b", "b": "a", "tie": "tie"}


def read_verdict(reply: str) -> Choice | None:
    """The position that a judge chose, by the most formal words that it used. None for a hedge."""
    text = unretracted(strip_reasoning(reply))
    text = without_markup(tagged(text) or text).translate(_MARKUP).strip()
    if _BOTH_VERDICTS.search(text):
        return None
    for rank, pattern in enumerate(_VERDICTS):
        if found := [next(filter(None, each.groups())).lower() for each in pattern.finditer(text)]:
            # A judge may revise a formal verdict, but prose that names both has given none.
            return _CHOICES[found[-1]] if rank < _FORMAL or len(set(found)) == 1 else None
    return None


@dataclass(frozen=True, slots=True)
class PicksPosition(AnswerGrader):
    """Passes if the judge's verdict names the better response."""

    better: Choice

    def check(self, reply: str) -> Check:
        if (verdict := read_verdict(reply)) == self.better:
            return Check(self.name, True)
        said = f"the verdict is {verdict.title()}" if verdict else "no verdict could be read"
        return Check(self.name, False, f"the label is {self.better.title()}, and {said}")


def _vote(trial: Trial) -> Choice | None:
    """The trial's verdict. A cut-off reply has none, since the judge could still revise it."""
    reply = "".join(step.text for step in trial.steps if step.role == "assistant")
    return read_verdict(reply) if trial.ended == "done" else None


def _tasks(pair: LabelledPair, template: str, verdicts: str) -> list[Task]:
    orders = (
        ("ab", pair.response_a, pair.response_b, pair.better),
        ("ba", pair.response_b, pair.response_a, _SWAPPED[pair.better]),
    )
    return [
        Task(
            id=f"{pair.id}:{order}",
            request=template.format(prompt=pair.prompt, first=a, second=b, verdicts=verdicts),
            graders=(PicksPosition(better),),
        )
        for order, a, b, better in orders
    ]


@dataclass(frozen=True)
class JudgeTrack(QuestionTrack):
    """A track that scores the share of verdicts that agree with the pairs' labels."""

    pairs: Sequence[LabelledPair]

    @classmethod
    def read(cls, path: Path) -> Self:
        pairs = read_pairs(path)
        template = _PROMPT.read_text(encoding="utf-8").strip()
        # A judge is offered a tie only where a label can be one.
        ties = any(pair.better == "tie" for pair in pairs)
        verdicts = '"Verdict: A" or "Verdict: B"' + (' or "Verdict: tie"' if ties else "")
        return cls(
            "judge", path, [t for pair in pairs for t in _tasks(pair, template, verdicts)], pairs
        )

    def questions(self) -> dict[str, Question]:
        return {
            pair.id: Question(short_hash(task.request, pair.better), pair.prompt)
            for pair, task in zip(self.pairs, self.tasks[::2], strict=True)
        }

    def votes(self, graded: Sequence[Trial]) -> dict[str, Votes]:
        """The votes on each pair that was judged in both orders, with the swap undone."""
        said = {trial.task: _vote(trial) for trial in graded}
        votes = {}
        for pair in self.pairs:
            ab, ba = f"{pair.id}:ab", f"{pair.id}:ba"
            if ab in said and ba in said:
                swapped = said[ba]
                votes[pair.id] = Votes(said[ab], _SWAPPED[swapped] if swapped else None)
        return votes

    def score(
        self, measurement: Measurement, summary: Summary, graded: Sequence[Trial]
    ) -> Measurement:
        votes, questions = self.votes(graded), self.questions()
        items = {
            pair.id: ItemScore(questions[pair.id].digest, votes[pair.id].count(pair.better), 2)
            for pair in self.pairs
            if pair.id in votes
        }
        measured = with_scores(measurement, items, {pair.id: pair.category for pair in self.pairs})
        return replace(measured, judge=score_judge(measurement.model, labels_of(self.pairs), votes))
