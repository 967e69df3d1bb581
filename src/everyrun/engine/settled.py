"""Lets `regrade` keep the result of a check that has not changed, and might not repeat itself.

A judge can answer otherwise the second time. So can a query or a function that reads a rebuilt end
state, in which clocks, counters and the order of rows need not be as they were.
"""

import hashlib
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass

from everyrun.engine.play import Case
from everyrun.grading import AnyOf, CheckFunction, Judge, Sql, each_grader
from everyrun.records import VERSION, Check, Evidence, Grader, Trial


@dataclass(slots=True)
class Settled(Grader):
    """Gives a result that is known."""

    name = "settled"
    check: Check
    replaces: Grader | None = None
    """It is still run, to learn whether it would differ."""
    differs: bool = False

    async def grade(self, evidence: Evidence) -> Check:
        if self.replaces is not None:
            with suppress(Exception):
                self.differs = (await self.replaces.grade(evidence)).passed != self.check.passed
        return self.check


def check_digests(case: Case) -> tuple[str, ...]:
    """`digest_of` each of the task's checks that has the name of one that can be settled."""
    graders = case.task.graders
    names = {each.name for each in graders if each.needs_judge or each.reads_state}
    return tuple(digest_of(each, case) for each in graders if each.name in names)


def digest_of(grader: Grader, case: Case) -> str:
    """Its name, and a hash that changes with its text, with any code it runs, and with everyrun."""
    fingerprint = case.suite.fingerprint
    parts: list[object] = [VERSION, re.sub(r" at 0x\w+>", ">", repr(grader))]
    if any(isinstance(each, CheckFunction) for each in each_grader([grader])):
        parts += [item for item in fingerprint.files.items() if item[0].endswith(".py")]
    if not isinstance(grader, Judge | Sql):
        parts.append(case.suite.environment.ignored)
    if not isinstance(grader, Judge | Sql | CheckFunction | AnyOf):
        parts.append(fingerprint.hash)
    return f"{grader.name}:{hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]}"


def results_by_digest(trial: Trial, digests: tuple[str, ...]) -> dict[str, Check]:
    """The trial's decided checks, given the digests that its task had when it was graded."""
    results = {}
    for name, count in Counter(digest.partition(":")[0] for digest in digests).items():
        own = [digest for digest in digests if digest.startswith(f"{name}:")]
        checks = [check for check in trial.checks if check.name == name]
        if len(checks) == count:
            results |= dict(zip(own, checks, strict=True))
    return {digest: check for digest, check in results.items() if check.passed is not None}
