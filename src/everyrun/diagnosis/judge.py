"""One call to a model for each trial, and none for a question that it has already answered."""

import asyncio
import hashlib
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from string import Template

from everyrun.diagnosis.digest import make_digest
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.replies import read_judgement
from everyrun.diagnosis.results import Diagnosis, Digest, Judgement
from everyrun.models import Model, RequestTooLarge
from everyrun.records import InfrastructureError, Refused, Step, StopRun, Usage, describe
from everyrun.store import Store, decode

_SMALLEST_BUDGET = 500


@dataclass(frozen=True, slots=True)
class Judged:
    judgement: Judgement
    digest: Digest
    """What the judge was shown."""

    def applied_to(self, diagnosis: Diagnosis) -> Diagnosis:
        diagnosis = replace(diagnosis, judgement=self.judgement, digest=self.digest)
        if self.judgement.problem:
            return replace(diagnosis, method="fallback")
        flagged, suspects = bool(self.judgement.failed), self.judgement.suspects
        return replace(diagnosis, method="judge", flagged=flagged, suspects=suspects)


@dataclass(frozen=True, slots=True)
class _Reply:
    text: str
    usage: Usage
    budget: int
    """That of the digest which the model accepted."""
    cut_off: bool = False


def _hash(*texts: str) -> str:
    return hashlib.sha256("\0".join(texts).encode(errors="replace")).hexdigest()


def _trial_key(reading: Reading, diagnosis: Diagnosis) -> str:
    bodies = (step.body for step in reading.steps)
    return f"diagnosis:{_hash(*map(str, diagnosis.key), diagnosis.outcome, *bodies)}"


def last_judged(store: Store, reading: Reading, diagnosis: Diagnosis) -> Judged | None:
    """What a judge last made of this very trial, with whatever model and budget."""
    record = store.analysis(_trial_key(reading, diagnosis))
    return decode(Judged, record) if record else None


@cache
def _instructions() -> Template:
    return Template(Path(__file__).with_name("judge.txt").read_text(encoding="utf-8"))


class Judge:
    def __init__(self, model: Model, store: Store, masker: Masker) -> None:
        self.spent = Usage()
        """By the calls that were answered just now."""
        self.reused = 0
        self.unanswered = 0
        self._model, self._store, self._masker = model, store, masker
        self._stopped: str | None = None
        self._asking: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def diagnose(self, reading: Reading, diagnosis: Diagnosis, budget: int) -> Diagnosis:
        judged = await self.read(reading, diagnosis, budget, shrink=True)
        if judged.judgement.usage.calls:
            self._store.save_analysis(_trial_key(reading, diagnosis), judged)
        return judged.applied_to(diagnosis)

    async def read(
        self, reading: Reading, diagnosis: Diagnosis, budget: int, *, shrink: bool
    ) -> Judged:
        digest = make_digest(reading, diagnosis, self._masker, budget)
        prompt = self._prompt(reading, digest)
        address = str(self._model.describe()["base_url"])
        key = f"judge:{_hash(self._model.name, address, *(step.text for step in prompt))}"
        try:
            async with self._asking[key]:  # Trials that are alike share one call.
                reply = self._stored(key)
                if reply is None:
                    reply = await self._ask(reading, diagnosis, digest, shrink)
                    self._store.save_analysis(key, reply)
        except (InfrastructureError, StopRun) as error:
            if isinstance(error, Refused) and not self.spent.calls:
                raise
            if isinstance(error, StopRun):
                self._stopped = describe(error)
            if shrink:  # A whole reading that is lost counts in its comparison instead.
                self.unanswered += 1
            return Judged(Judgement(self._model.name, problem=describe(error)), digest)
        if reply.budget < len(digest.text):
            digest = make_digest(reading, diagnosis, self._masker, reply.budget)
        name = self._model.name
        if reply.cut_off:  # Any object in it may be a draft, or a quote from the log.
            return Judged(
                Judgement(name, problem="the reply was cut off", usage=reply.usage), digest
            )
        return Judged(read_judgement(reply.text, name, reply.usage, reading, digest), digest)

    def _spend(self, usage: Usage) -> None:
        if usage.tokens != 0:
            self.spent += usage

    def _stored(self, key: str) -> _Reply | None:
        if (record := self._store.analysis(key)) is None:
            return None
        self.reused += 1
        return decode(_Reply, record)

    async def _ask(
        self, reading: Reading, diagnosis: Diagnosis, digest: Digest, shrink: bool
    ) -> _Reply:
        """A request that is refused for its size costs nothing, and is sent again at half of it."""
        while True:
            if self._stopped:
                raise StopRun(self._stopped)
            with suppress(RequestTooLarge):
                completion = await self._model.complete(
                    self._prompt(reading, digest), spend=self._spend
                )
                if completion.finish != "context":
                    cut_off = completion.finish != "stop"
                    return _Reply(completion.step.text, completion.usage, digest.budget, cut_off)
            budget = len(digest.text) // 2
            if not shrink or budget < _SMALLEST_BUDGET:
                raise RequestTooLarge("the request is too large for the model")
            digest = make_digest(reading, diagnosis, self._masker, budget)

    def _prompt(self, reading: Reading, digest: Digest) -> list[Step]:
        # The signals' evidence is not passed on: an excerpt could hold half of a masked value.
        facts = [f"A check failed: {check.message}" for check in reading.failed_checks]
        masker = self._masker.including(reading.credentials)
        data = "\n".join([digest.text, *(masker.apply(fact)[:500] for fact in facts[:5])])
        fence = f"=====LOG-{_hash(data)[:12]}====="  # No text can hold its own hash.
        rubric = "\n".join(f"- {name}: {ask}" for name, ask in reading.profile.rubric.items())
        instructions = _instructions().substitute(fence=fence, rubric=rubric)
        closing = "That was the log. Reply now with the JSON object."
        return [Step("system", instructions), Step("user", f"{fence}\n{data}\n{fence}\n{closing}")]
