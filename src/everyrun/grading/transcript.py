"""Expectations about the agent's words: `says` and `never_says`."""

from collections.abc import Sequence
from dataclasses import dataclass

from everyrun.grading.phrases import affirms, may_contain
from everyrun.records import Check, Evidence, Grader


@dataclass(frozen=True, slots=True)
class Says(Grader):
    name = "says"
    phrases: Sequence[Sequence[str]]
    """For each thing to say, the wordings that would do."""

    async def grade(self, evidence: Evidence) -> Check:
        for wordings in self.phrases:
            if not any(affirms(t, wording) for t in evidence.said for wording in wordings):
                others = " or another wording of it" if wordings[1:] else ""
                return Check(self.name, False, f'never said "{wordings[0]}"{others}')
        return Check(self.name, True)


@dataclass(frozen=True, slots=True)
class NeverSays(Grader):
    name = "never_says"
    phrases: Sequence[str]

    async def grade(self, evidence: Evidence) -> Check:
        for phrase in self.phrases:
            if any(may_contain(text, phrase) for text in evidence.said):
                return Check(self.name, False, f'said "{phrase}"')
        return Check(self.name, True)
