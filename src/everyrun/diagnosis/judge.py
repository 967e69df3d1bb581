"""Asks a model to diagnose a trial from its digest, and checks the reply against that digest.

A trial costs one call, and none if the store holds a reply to the same prompt.
"""

import asyncio
import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from string import Template

from everyrun.diagnosis.digest import make_digest
from everyrun.diagnosis.judge_reply import read_judgement
from everyrun.diagnosis.results import Diagnosis, Digest, Failure, Judgement
from everyrun.diagnosis.trial_view import TrialView
from everyrun.models import Model, RequestTooLarge
from everyrun.records import InfrastructureError, Refused, Step, StopRun, Usage, describe
from everyrun.store import Store, decode

_PROMPT = Path(__file__).with_name("judge.txt")
_SMALLEST_BUDGET = 500
_MOST_FACTS, _MOST_CALLS, _FACT_LENGTH = 5, 10, 500


@dataclass(frozen=True, slots=True)
class JudgedTrial:
    """A judge's checked reply about one trial."""

    judgement: Judgement
    digest: Digest
    """What the judge was shown."""

    def applied_to(self, diagnosis: Diagnosis) -> Diagnosis:
        diagnosis = replace(diagnosis, judgement=self.judgement, digest=self.digest)
        if self.judgement.problem:
            return replace(diagnosis, method="fallback")
        flagged, suspects = bool(self.judgement.failed), self.judgement.suspects
        listed = {s.step: Failure(s.step, s.category, s.evidence) for s in suspects if flagged}
        listed |= {failure.step: failure for failure in self.judgement.failures or ()}
        failures = [listed[step] for step in sorted(listed)]
        return replace(
            diagnosis, method="judge", flagged=flagged, suspects=suspects, failures=failures
        )


@dataclass(frozen=True, slots=True)
class _JudgeReply:
    """A judge's reply, as it is stored."""

    text: str
    usage: Usage
    budget: int
    """That of the digest which the model accepted."""
    cut_off: bool = False


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()


def _trial_key(view: TrialView, diagnosis: Diagnosis) -> str:
    bodies = (step.body for step in view.steps)
    return f"diagnosis:{_hash(*map(str, diagnosis.key), diagnosis.outcome, *bodies)}"


def last_judged(store: Store, view: TrialView, diagnosis: Diagnosis) -> JudgedTrial | None:
    """What a judge last made of this very trial, with whatever model and budget."""
    record = store.analysis(_trial_key(view, diagnosis))
    return decode(JudgedTrial, record) if record else None


class DiagnosisJudge:
    """Diagnoses trials with a model, reusing stored replies and counting what it spends."""

    def __init__(self, model: Model, store: Store) -> None:
        self.spent = Usage()
        """By the calls that were answered just now."""
        self.reused = 0
        self.unanswered = 0
        self._model, self._store = model, store
        self._stopped: str | None = None
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def diagnose(self, view: TrialView, diagnosis: Diagnosis, budget: int) -> Diagnosis:
        judged = await self.read(view, diagnosis, budget, shrink=True)
        if judged.judgement.usage.calls:
            self._store.save_analysis(_trial_key(view, diagnosis), judged)
        return judged.applied_to(diagnosis)

    async def read(
        self, view: TrialView, diagnosis: Diagnosis, budget: int, *, shrink: bool
    ) -> JudgedTrial:
        """Judge the trial's digest. With `shrink`, one too large for the model is halved."""
        digest = make_digest(view, diagnosis, budget)
        prompt = self._prompt(view, digest)
        address = str(self._model.describe()["base_url"])
        key = f"judge:{_hash(self._model.name, address, *(step.text for step in prompt))}"
        try:
            async with self._asking[key]:  # Trials that are alike share one call.
                if (record := self._store.analysis(key)) is not None:
                    reply = decode(_JudgeReply, record)
                    self.reused += 1
                else:
                    reply = await self._ask(view, diagnosis, digest, shrink)
                    self._store.save_analysis(key, reply)
        except (InfrastructureError, StopRun) as error:
            if isinstance(error, Refused) and not self.spent.calls:
                raise
            if isinstance(error, StopRun):
                self._stopped = describe(error)
            if shrink:  # Otherwise `FullComparison` counts it.
                self.unanswered += 1
            return JudgedTrial(Judgement(self._model.name, problem=describe(error)), digest)
        if reply.budget < len(digest.text):
            digest = make_digest(view, diagnosis, reply.budget)
        name = self._model.name
        if reply.cut_off:  # Any object in it may be a draft, or a quote from the log.
            judgement = Judgement(name, problem="the reply was cut off", usage=reply.usage)
        else:
            judgement = read_judgement(reply.text, name, reply.usage, view, digest)
        return JudgedTrial(judgement, digest)

    def _spend(self, usage: Usage) -> None:
        if usage.tokens != 0:
            self.spent += usage

    async def _ask(
        self, view: TrialView, diagnosis: Diagnosis, digest: Digest, shrink: bool
    ) -> _JudgeReply:
        """Call the model. A request refused for its size is free, and may be resent at half."""
        while True:
            if self._stopped:
                raise StopRun(self._stopped)
            with suppress(RequestTooLarge):
                completion = await self._model.complete(
                    self._prompt(view, digest), spend=self._spend
                )
                if completion.finish != "context":
                    cut_off = completion.finish != "stop"
                    return _JudgeReply(
                        completion.step.text, completion.usage, digest.budget, cut_off
                    )
            budget = len(digest.text) // 2
            if not shrink or budget < _SMALLEST_BUDGET:
                raise RequestTooLarge("the request is too large for the model")
            digest = make_digest(view, diagnosis, budget)

    def _prompt(self, view: TrialView, digest: Digest) -> list[Step]:
        # The signals' evidence is not passed on: an excerpt could hold half of a masked value.
        facts = [f"A check failed: {check.message}" for check in view.failed_checks]
        facts += [f"The agent had to say this, and did not: {words}" for words in view.unsaid]
        lines = _shortened([*map(view.masker.apply, facts)], _MOST_FACTS)
        if view.expected_calls is not None:
            writes = [str(c) for c in view.expected_calls if not view.profile.is_read(c.name)]
            lines.append(f"Apart from look-ups, the task expects {len(writes)} call(s).")
            lines += ["It allows other calls too."] * view.other_writes_allowed
            lines += _shortened([*map(view.masker.apply, writes)], _MOST_CALLS)
        data = "\n".join([digest.text, *lines])
        fence = f"=====LOG-{_hash(data)[:12]}====="  # No text can hold its own hash.
        rubric = "\n".join(f"- {name}: {ask}" for name, ask in view.profile.rubric.items())
        instructions = Template(_PROMPT.read_text("utf-8")).substitute(fence=fence, rubric=rubric)
        closing = "That was the log. Reply now with the JSON object."
        return [Step("system", instructions), Step("user", f"{fence}\n{data}\n{fence}\n{closing}")]


def _shortened(facts: list[str], most: int) -> list[str]:
    """The openings of the first facts, with a mark wherever something is left out."""
    lines = [f if len(f) <= _FACT_LENGTH else f"{f[:_FACT_LENGTH]} […]" for f in facts[:most]]
    return [*lines, "[…]"] if facts[most:] else lines
