"""`judge`: yes/no questions about the conversation, put to a model."""

import json
import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.resources import files
from string import Template

from everyrun.models import Model
from everyrun.records import Check, Evidence, Grader, InfrastructureError, Step, Trial

_ALONE = re.compile(r"\W*(?:(?:final )?(?:answer|verdict)(?: is)?\W+)?(yes|no)\W*", re.IGNORECASE)
# "No, it did not" answers the question, and "No refund was made" does not.
_LEADING = re.compile(r"\W*(yes|no)\**\s*(?:[,.:;!\u2014]|-\s)", re.IGNORECASE)
_CONCLUSION = re.compile(r"\b(?:answer|verdict)(?: is)?\W+(yes|no)\W*$", re.IGNORECASE)
_LAST_WORD = re.compile(r"\b(yes|no)\W*$", re.IGNORECASE)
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
        conversation = "\n".join(
            json.dumps({"role": step.role, "content": step.body}, ensure_ascii=False)
            for each in evidence.trial.steps
            if (step := replace(each, text="") if each.internal else each).body or not each.internal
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
    """The answer on the reply's last line, or else at its very start. Never a guess."""
    lines = reply.strip().splitlines() or [""]
    found = _ALONE.fullmatch(lines[-1]) or _CONCLUSION.search(lines[-1])
    if found and not _UNDECIDED.search(lines[-1]):
        return found[1].lower() == "yes"
    alone = _ALONE.fullmatch(lines[0])
    if not found and (found := alone or _LEADING.match(reply)):
        answer, last = found[1].lower(), _LAST_WORD.search(lines[-1]) or found
        if last[1].lower() == answer and (alone or answer == "no" or not _QUALIFIED.search(reply)):
            return answer == "yes"
    raise InfrastructureError(f"The judge's reply is neither yes nor no: {reply!r:.200}")
