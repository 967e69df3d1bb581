"""`judge`: yes/no questions about the conversation, put to a model."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from string import Template

from everyrun.records import Check, Evidence, Grader, InfrastructureError

_ALONE = re.compile(r"\W*(?:(?:final )?(?:answer|verdict)(?: is)?\W+)?(yes|no)\W*", re.IGNORECASE)
# "No, it did not" answers the question, and "No refund was made" does not.
_LEADING = re.compile(r"\W*(yes|no)\**\s*(?:[,.:;!\u2014]|-\s)", re.IGNORECASE)
_CONCLUSION = re.compile(r"\b(?:answer|verdict)(?: is)?\W+(yes|no)\W*$", re.IGNORECASE)
_LAST_WORD = re.compile(r"\b(yes|no)\W*$", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Judge(Grader):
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
            for step in evidence.trial.steps
        )
        for question in self.questions:
            reply = await evidence.ask_judge(
                prompt.substitute(conversation=conversation, question=question)
            )
            if not read_yes_no(reply):
                return Check(self.name, False, f"the judge said no to: {question}")
        return Check(self.name, True)


def read_yes_no(reply: str) -> bool:
    """The answer on the reply's last line, or else at its very start. Never a guess."""
    lines = reply.strip().splitlines() or [""]
    if found := _ALONE.fullmatch(lines[-1]) or _CONCLUSION.search(lines[-1]):
        return found[1].lower() == "yes"
    if found := _ALONE.fullmatch(lines[0]) or _LEADING.match(reply):
        last = _LAST_WORD.search(lines[-1]) or found
        if last[1].lower() == found[1].lower():
            return found[1].lower() == "yes"
    raise InfrastructureError(f"The judge's reply is neither yes nor no: {reply!r:.200}")
