"""One grader for each part of a task's reward. tau2-bench's evaluators give the verdicts.

everyrun adds which fields differ. The reprs of the graders are hashed
into stored runs, so keep their names.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from everyrun.datasets.tau2.checkout import Json, digest
from everyrun.datasets.tau2.environment import DomainDatabase
from everyrun.datasets.tau2.rules import StepRules
from everyrun.grading import compare_changes
from everyrun.records import (
    DIVERGED,
    Change,
    Check,
    Diff,
    Evidence,
    Grader,
    InfrastructureError,
    Step,
    ToolCall,
    Trial,
)
from everyrun.sandbox import Sandbox


def _database(evidence: Evidence) -> DomainDatabase:
    assert isinstance(evidence.state, Sandbox)
    assert isinstance(evidence.state.database, DomainDatabase)
    return evidence.state.database


async def _evaluation(evidence: Evidence) -> Json:
    """The evaluators' findings on the calls that ran, which the trial keeps for `regrade`."""
    database, trial = _database(evidence), evidence.trial
    if database.evaluation is None:
        server = database.server
        calls = trial.metadata.setdefault("tau2", {"calls": database.calls})["calls"]
        hashes = (await server.reference())["hashes"] if "DB" in server.task.basis else None
        database.evaluation = await server.once("evaluate", calls, evidence.said, hashes)
    return database.evaluation


@dataclass(frozen=True, slots=True)
class NormalEnding(Grader):
    """The conversation ended with a stop, and not at a limit. Any other ending scores 0."""

    name = "ending"
    rules: StepRules

    async def grade(self, evidence: Evidence) -> Check:
        problem = self._problem(evidence.trial)
        return Check(self.name, not problem, problem, harmful=False if problem else None)

    def _problem(self, trial: Trial) -> str:
        steps = [step for step in trial.steps if step.role != "system"][len(self.rules.history) :]
        # Not the request, but any calls that the user made before it.
        steps[:1] = [Step("user", user_calls=step.user_calls) for step in steps[:1]]
        if limit := self.rules.limit_reached(steps):
            return f"the conversation reached its limit of {limit}"
        if trial.ended == "turn_limit":
            return "the conversation reached its limit of steps or turns"
        if broken := [mark for mark in trial.marks if mark.kind == "user_error"]:
            return broken[0].message
        own = [step for step in steps if step.role == "assistant" and step.body]
        if self.rules.end_tools and trial.ended == "done" and not any(map(self.rules.is_last, own)):
            return f"the agent stopped without calling {' or '.join(self.rules.end_tools)}"
        return ""


@dataclass(frozen=True, slots=True)
class RewardedState(Grader):
    """The databases hash as after the reference calls, or the task's assertions hold, or both."""

    name = "changes"
    criteria: str
    """A hash of those that it depends on."""

    async def grade(self, evidence: Evidence) -> Check:
        found, server = await _evaluation(evidence), _database(evidence).server
        if found["state_passes"]:
            return Check(self.name, True)
        trial = evidence.trial
        expected = [Change(*row) for row in (await server.reference())["changes"]]
        diffs, kind = compare_changes(
            expected, trial.changes, evidence.state.schema, evidence.ignored
        )
        diffs = diffs or list(_differences_in_spelling(expected, trial.changes))
        parts = []
        if "ENV_ASSERTION" in server.task.basis and found["unmet"]:
            parts.append(f"{found['unmet'][0]} fails")
            # Other end states may be right too, so first come the fields that had to change.
            diffs.sort(key=lambda diff: not any(_touches(change, diff) for change in expected))
        parts += map(str, diffs[:1])
        message = ": ".join(parts) or "the rows are right, but not in the reference's order"
        return Check(self.name, False, message, diffs, kind or "wrong_value")


def _differences_in_spelling(expected: Sequence[Change], made: Sequence[Change]) -> Iterator[Diff]:
    """Cells that are equal for us and not for a hash, such as 33 and 33.0."""
    rows = {(change.table, str(change.key)): change.after or {} for change in made}
    for change in expected:
        row = rows.get((change.table, str(change.key)), {})
        for column, cell in (change.after or {}).items():
            texts = [json.dumps(each, sort_keys=True) for each in (cell, row.get(column))]
            if texts[0] != texts[1]:
                yield Diff(change.table, change.key, column, *texts)


def _touches(change: Change, diff: Diff) -> bool:
    is_row = change.table == diff.table and diff.row.items() <= change.key.items()
    return is_row and diff.column in (None, *change.changed_columns)


@dataclass(frozen=True, slots=True)
class ReferenceCalls(Grader):
    """Each of the reference's calls was made, by either side."""

    name = "calls"
    criteria: str

    async def grade(self, evidence: Evidence) -> Check:
        if not (missing := (await _evaluation(evidence))["not_called"]):
            return Check(self.name, True)
        call, compared = missing[0], missing[0]["compare_args"]
        shown = {k: v for k, v in call["arguments"].items() if compared is None or k in compared}
        return Check(self.name, False, f"nobody called {ToolCall(call['name'], shown)}")


@dataclass(frozen=True, slots=True)
class ToldPhrases(Grader):
    """The agent said each phrase, in any case and even inside a word."""

    name = "says"
    phrases: tuple[str, ...]

    async def grade(self, evidence: Evidence) -> Check:
        if not (unsaid := (await _evaluation(evidence))["unsaid"]):
            return Check(self.name, True)
        return Check(self.name, False, f'the agent never said "{unsaid[0]}"')


class RecordedAnswers(NamedTuple):
    """What the judge of a results file said of one trial."""

    number: int | None
    words: str
    """The trial's `words_digest`."""
    unmet: tuple[str, ...]


def words_digest(steps: Sequence[Step]) -> str:
    """A hash of what the agent said and called."""
    return digest([step.body for step in steps if step.role == "assistant" and step.body])


@dataclass(frozen=True, slots=True)
class JudgedOutcomes(Grader):
    """A judge finds that each outcome was met. With no judge's answer, there is no verdict."""

    name = "judge"
    outcomes: tuple[str, ...]
    recorded: Sequence[RecordedAnswers] | None = field(default=None, repr=False)
    """For a replay. They stand in for a judge if the trial went as it was recorded."""

    @property
    def needs_judge(self) -> bool:
        return self.recorded is None

    async def grade(self, evidence: Evidence) -> Check:
        unmet = await self._ask(evidence) if evidence.ask_judge else self._recall(evidence.trial)
        if unmet is None:
            return Check(self.name, None, "no recorded answer holds, so give --judge-model")
        return Check(
            self.name, not unmet, f"the judge found this unmet: {unmet[0]}" if unmet else ""
        )

    def _recall(self, trial: Trial) -> list[str] | None:
        same = [each for each in self.recorded or () if each.words == words_digest(trial.steps)]
        if not same or any(mark.kind == DIVERGED for mark in trial.marks):
            return None
        own = [each for each in same if each.number == trial.number] or same
        return [outcome for each in own for outcome in each.unmet]

    async def _ask(self, evidence: Evidence) -> list[str]:
        assert evidence.ask_judge
        server, conversation = _database(evidence).server, list(_conversation(evidence.trial))
        reply = await evidence.ask_judge((await server.once("judge", conversation, "{}"))["prompt"])
        inner = reply[reply.find("{") : reply.rfind("}") + 1]
        try:
            answers = (await server.once("judge", conversation, inner))["answers"]
        except InfrastructureError:
            answers = []
        unmet = [outcome for outcome, met in answers if not met]
        if not unmet and len({outcome for outcome, _ in answers}) < len(set(self.outcomes)):
            raise InfrastructureError(f"The judge did not answer each question: {reply!r:.200}")
        return unmet


def _conversation(trial: Trial) -> Iterator[tuple[str, str | None]]:
    """Each message's role and text, as tau2-bench shows them to its judge."""
    for step in trial.steps:
        for made in step.user_calls:
            yield from (("user", None), ("tool", made.result))
        is_unsaid = step.role == "assistant" and step.internal
        if step.role != "system" and step.body and not step.service:
            yield step.role, None if is_unsaid else step.text or None
