"""Asks a model to diagnose a trial from its digest, and checks the reply against that digest.

A trial costs one call, and none if the store holds a reply to the same prompt.
"""

import asyncio
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

from everyrun.diagnosis.digest import make_digest
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.results import MAX_SUSPECTS, Category, Diagnosis, Digest, Judgement, Suspect
from everyrun.diagnosis.trial_view import TrialView
from everyrun.models import Model, RequestTooLarge
from everyrun.records import InfrastructureError, Refused, Step, StopRun, Usage, describe
from everyrun.store import Store, decode

_PROMPT = Path(__file__).with_name("judge.txt")
_SMALLEST_BUDGET = 500

_UNVERIFIED = "(the judge gave no quote that is in this step)"
_OBJECTS_TRIED = 200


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
        return replace(diagnosis, method="judge", flagged=flagged, suspects=suspects)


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

    def __init__(self, model: Model, store: Store, masker: Masker) -> None:
        self.spent = Usage()
        """By the calls that were answered just now."""
        self.reused = 0
        self.unanswered = 0
        self._model, self._store, self._masker = model, store, masker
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
        digest = make_digest(view, diagnosis, self._masker, budget)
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
            digest = make_digest(view, diagnosis, self._masker, reply.budget)
        name = self._model.name
        if reply.cut_off:  # Any object in it may be a draft, or a quote from the log.
            judgement = Judgement(name, problem="the reply was cut off", usage=reply.usage)
        else:
            judgement = _read_judgement(reply.text, name, reply.usage, view, digest)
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
            digest = make_digest(view, diagnosis, self._masker, budget)

    def _prompt(self, view: TrialView, digest: Digest) -> list[Step]:
        # The signals' evidence is not passed on: an excerpt could hold half of a masked value.
        facts = [f"A check failed: {check.message}" for check in view.failed_checks]
        masker = self._masker.including(view.credentials)
        data = "\n".join([digest.text, *(masker.apply(fact)[:500] for fact in facts[:5])])
        fence = f"=====LOG-{_hash(data)[:12]}====="  # No text can hold its own hash.
        rubric = "\n".join(f"- {name}: {ask}" for name, ask in view.profile.rubric.items())
        instructions = Template(_PROMPT.read_text("utf-8")).substitute(fence=fence, rubric=rubric)
        closing = "That was the log. Reply now with the JSON object."
        return [Step("system", instructions), Step("user", f"{fence}\n{data}\n{fence}\n{closing}")]


def json_object(reply: str, keys: Iterable[str]) -> dict[str, Any] | None:
    """The last object with any of those keys, since a model may quote the log before it answers."""
    found, end, wanted = None, 0, set(keys)
    for brace in islice(re.finditer(r'\{\s*"', reply), _OBJECTS_TRIED):
        if brace.start() < end:
            continue
        try:
            value, end = json.JSONDecoder(strict=False).raw_decode(reply, brace.start())
        except (ValueError, RecursionError):
            continue
        found = value if wanted & value.keys() else found
    return found


def category_named(name: Any) -> Category | None:
    """The category of that name, in any of the spellings in AgentRx's files, or None."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower().replace("/plan", ""))

    return next((c for c in Category if letters(c) == letters(str(name))), None)


def _read_judgement(
    reply: str, model: str, usage: Usage, view: TrialView, digest: Digest
) -> Judgement:
    """Parse a judge's reply, rejecting steps and quotes that are not in the digest."""
    answer = json_object(reply, ("failed", "suspects"))
    failed = answer and {"true": True, "false": False}.get(str(answer.get("failed")).lower())
    if answer is None or not isinstance(failed, bool):
        return Judgement(model, problem="the reply is not the JSON that was asked for", usage=usage)
    category = category_named(answer.get("category")) or Category.INCONCLUSIVE
    suspects, rejected = _verified_suspects(answer.get("suspects"), category, view, digest)
    given = answer["scores"] if isinstance(answer.get("scores"), dict) else {}
    scores = {name: _integer(given.get(name)) for name in view.profile.rubric}
    cause = answer.get("root_cause")
    return Judgement(
        model,
        failed,
        suspects,
        category,
        cause[:1000] if isinstance(cause, str) else "",
        {name: score if score in range(1, 6) else None for name, score in scores.items()},
        rejected,
        "the reply names no step that is in the digest" if failed and not suspects else None,
        usage,
    )


def _verified_suspects(
    claims: Any, category: Category, view: TrialView, digest: Digest
) -> tuple[list[Suspect], list[str]]:
    suspects: dict[int, Suspect] = {}
    rejected = []
    for claim in claims[:20] if isinstance(claims, list) else ():
        claim = claim if isinstance(claim, dict) else {"step": claim}
        step = _integer(claim.get("step"))
        spans = [span for span in digest.kept if span.step == step]
        if step is None or not spans:
            rejected.append(f"step {'?' if step is None else step} is not in the digest")
        elif step not in suspects and len(suspects) < MAX_SUSPECTS:
            body, quote = view.step(step).body, claim.get("quote") or claim.get("evidence")
            quote = " ".join(quote.split()) if isinstance(quote, str) else ""
            shown = (" ".join(body[p.start : p.end].split()) for p in spans)
            if not quote or not any(quote in text for text in shown):
                rejected.append(f"the quote for step {step} is not in it")
                quote = _UNVERIFIED
            cause = f"{category} in {_step_label(view, step)}"
            suspects[step] = Suspect(step, category, quote, cause, "judge")
    return list(suspects.values()), rejected


def _step_label(view: TrialView, number: int) -> str:
    step = view.step(number)
    if step.tool_calls:
        return step.tool_calls[0].name
    return step.name or f"a message of the {step.role}"


def _integer(value: Any) -> int | None:
    match = re.fullmatch(r"(?:step )?(\d{1,9})(?:\.0)?", str(value).lower())
    return int(match[1]) if match else None
