"""`judge`: yes/no questions about the conversation, put to a model."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from string import Template

from everyrun.grading.marked_answers import tagged, unretracted, without_markup
from everyrun.messages import strip_reasoning
from everyrun.models import Model
from everyrun.records import Check, Evidence, Grader, InfrastructureError, Step, Trial

_ALONE = re.compile(r"\W*(?:(?:final )?(?:answer|verdict)(?: is)?\W+)?(yes|no)\W*", re.IGNORECASE)
# "No, it did not" answers the question, and "No refund was made" does not.
_LEADING = re.compile(r"\W*(yes|no)\**\s*(?:[,.:;!\u2014]|-\s)", re.IGNORECASE)
_MARKED = re.compile(
    r"(?:^[^\w\n]*+|[{,] ?\")(?:(?:final|overall) )?(?:answer|verdict)[*_\"]*:[\s*_\"]*(yes|no)"
    r"(?=[*_\"]*(?:\s*$|[.,;!}]| ?[(\u2014]| - ))(?P<rest>.*)",
    re.IGNORECASE | re.MULTILINE,
)
_CONDITIONAL = re.compile(r"\b(?:if|unless|would|had it)\b", re.IGNORECASE)
_HEDGED = re.compile(
    r"\b(?:but|however|(?:al)?though|except|part(?:ial)?ly|if|unless|maybe|(?:or|and) no)\b",
    re.IGNORECASE,
)
_CONCLUSION = re.compile(r"\b(?:answer|verdict)(?: is)?\W+(yes|no)\W*$", re.IGNORECASE)
_LAST_WORD = re.compile(r"\b(?<!said )(?<!say )(yes|no)\W*$", re.IGNORECASE)
_UNDECIDED = re.compile(
    r"(?:\b(?:if|whether|unless|not|cannot|unclear|unsure|maybe|perhaps)|n['\u2019]t)\b"
    r"[^.,:;!]{0,80}\b(?:answer|verdict)(?: is)?\W+\w+\W*$|\?\W*$",
    re.IGNORECASE,
)
# A "Yes, ..." that is qualified, or stops in mid-sentence, may be about a part of the question.
_QUALIFIED = re.compile(
    r"\b(?:but|however|(?:al)?though|except|yet|part(?:ial)?ly)\b|(?:[\w,:;?\u2026]|\.\.)\s*\Z",
    re.IGNORECASE,
)
_CUT_OFF = {
    "length": "reached its token limit",
    "context": "was given more than its context holds",
    "blocked": "was blocked by its provider",
}


@dataclass(frozen=True, slots=True)
class JudgeQuestions(Grader):
    """`judge`: a model answers yes to each question about the conversation."""

    name = "judge"
    questions: Sequence[str]

    @property
    def needs_judge(self) -> bool:
        return True

    async def grade(self, evidence: Evidence) -> Check:
        if evidence.ask_judge is None:
            return Check(self.name, None, "no judge model was given")
        prompt = Template(files(__package__).joinpath("judge.txt").read_text(encoding="utf-8"))
        steps = (replace(s, text="") if s.internal else s for s in evidence.trial.steps)
        conversation = "\n".join(
            json.dumps({"role": step.role, "content": step.body}, ensure_ascii=False)
            for step in steps
            if step.body or not step.internal
        )
        for question in self.questions:
            reply = await evidence.ask_judge(
                prompt.substitute(conversation=conversation, question=question)
            )
            if not read_yes_no(reply):
                return Check(self.name, False, f"the judge said no to: {question}")
        return Check(self.name, True)


def judge_caller(model: Model, trial: Trial) -> Callable[[str], Awaitable[str]]:
    """`Evidence.ask_judge` for a trial. It gives a whole reply, or raises InfrastructureError."""

    async def ask(prompt: str) -> str:
        spend = partial(trial.spend, "judge")
        completion = await model.complete([Step("user", prompt)], spend=spend)
        if completion.finish != "stop":
            cause = _CUT_OFF[completion.finish]
            raise InfrastructureError(f"The judge {cause}, so there is no verdict.")
        return completion.step.text

    return ask


def read_yes_no(reply: str) -> bool:
    """The marked answer, else that on the last line or at the very start. Never a guess."""
    text = unretracted(strip_reasoning(reply))
    text = without_markup(tagged(text) or text)
    lines = [line for line in text.splitlines() if line.strip()] or [""]
    if alone := _ALONE.fullmatch(lines[-1]):
        before = _ALONE.fullmatch(lines[-2]) if lines[1:] else None
        both = before and before[1].lower() != alone[1].lower()
        answer = None if both or _UNDECIDED.search(lines[-1]) else alone[1]
    elif marks := list(_MARKED.finditer(text)):
        answer = _marked_answer(marks, text)
    else:
        answer = _unmarked_answer(text, lines)
    if answer is None:
        raise InfrastructureError(f"The judge's reply is neither yes nor no: {reply!r:.200}")
    return answer.lower() == "yes"


def _marked_answer(marks: Sequence[re.Match[str]], text: str) -> str | None:
    """What "Verdict:" says, unless another mark or a later conclusion says otherwise."""
    answer, rest = marks[-1][1].lower(), text[marks[-1].end(1) :]
    ending = re.split(r"\n|[.!] ", rest)[-1]
    last = None if _CONDITIONAL.search(ending) else _LAST_WORD.search(ending)
    if any(each[1].lower() != answer for each in (*marks, *filter(None, [last]))):
        return None
    return None if answer == "yes" and _HEDGED.search(marks[-1]["rest"].split('"')[0]) else answer


def _unmarked_answer(text: str, lines: Sequence[str]) -> str | None:
    alone, concluded = _ALONE.fullmatch(lines[0]), _CONCLUSION.search(lines[-1])
    if _CONDITIONAL.search(re.split(r"[.!] ", lines[-1])[-1]) and (alone or concluded):
        return alone[1] if alone else None
    if concluded:
        return None if _UNDECIDED.search(lines[-1]) else concluded[1]
    if found := alone or _LEADING.match(text):
        answer, last = found[1].lower(), _LAST_WORD.search(lines[-1]) or found
        if last[1].lower() == answer and (alone or answer == "no" or not _QUALIFIED.search(text)):
            return answer
    return None
