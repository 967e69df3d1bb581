"""Asks a model to diagnose a trial from its digest, and checks the reply against that digest.

A trial costs one call, and none if the store holds a reply to the same prompt.
"""

import asyncio
import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from string import Template
from typing import Any

from everyrun.diagnosis.digest import make_digest
from everyrun.diagnosis.results import (
    MAX_SUSPECTS,
    Category,
    Diagnosis,
    Digest,
    Failure,
    Judgement,
    Suspect,
    category_named,
)
from everyrun.diagnosis.trial_view import TrialView
from everyrun.models import Model, RequestTooLarge
from everyrun.records import InfrastructureError, Refused, Step, StopRun, Usage, describe
from everyrun.store import Store, decode

_PROMPT = Path(__file__).with_name("judge.txt")
_SMALLEST_BUDGET = 500
_MOST_FACTS, _MOST_CALLS, _FACT_LENGTH = 5, 10, 500

_UNVERIFIED = "(the judge gave no quote that is in this step)"
_OBJECTS_TRIED = 200
_MOST_CLAIMS = 1000

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"/]))")
_OMISSION = re.compile(r"\[…\]|\[masked\]")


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
        return JudgedTrial(_read_judgement(reply, self._model.name, view, digest), digest)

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


def _read_judgement(reply: _JudgeReply, model: str, view: TrialView, digest: Digest) -> Judgement:
    """Parse a judge's reply, rejecting steps and quotes that are not in the digest."""
    usage = reply.usage
    if reply.cut_off:  # Any object in it may be a draft, or a quote from the log.
        return Judgement(model, problem="the reply was cut off", usage=usage)
    answer = json_object(reply.text, ("failed", "suspects"))
    failed = answer and {"true": True, "false": False}.get(str(answer.get("failed")).lower())
    if answer is None or not isinstance(failed, bool):
        return Judgement(model, problem="the reply is not the JSON that was asked for", usage=usage)
    category = category_named(answer.get("category")) or Category.INCONCLUSIVE
    rejected: list[str] = []
    suspects = [
        Suspect(step, category, quote, f"{category} in {_step_label(view, step)}", "judge")
        for step, quote, _ in islice(
            _verified(answer.get("suspects"), view, digest, rejected), MAX_SUSPECTS
        )
    ]
    failures = [
        Failure(
            step,
            category_named(claim.get("category")) or Category.INCONCLUSIVE,
            quote,
            _text(claim.get("problem"), 200),
        )
        for step, quote, claim in _verified(answer.get("failures"), view, digest, rejected)
    ]
    given = answer["scores"] if isinstance(answer.get("scores"), dict) else {}
    scores = {name: _integer(given.get(name)) for name in view.profile.rubric}
    return Judgement(
        model,
        failed,
        suspects,
        category if failed else None,
        _text(answer.get("root_cause"), 1000),
        {name: score if score in range(1, 6) else None for name, score in scores.items()},
        list(dict.fromkeys(rejected)),
        "the reply names no step that is in the digest" if failed and not suspects else None,
        usage,
        failures if isinstance(answer.get("failures"), list) else None,
    )


def _verified(
    claims: Any, view: TrialView, digest: Digest, rejected: list[str]
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """The step, quote and claim for each step of the digest that is named, once.

    What the digest does not bear out is added to `rejected`.
    """
    seen = set()
    for claim in claims[:_MOST_CLAIMS] if isinstance(claims, list) else ():
        claim = claim if isinstance(claim, dict) else {"step": claim}
        step = _integer(claim.get("step"))
        shown = None if step is None else _shown(step, view, digest)
        if step is None or shown is None:
            rejected.append(f"step {'?' if step is None else step} is not in the digest")
        elif step not in seen:
            seen.add(step)
            quote = " ".join(_text(claim.get("quote") or claim.get("evidence"), 1000).split())
            if not _is_quoted(quote, shown):
                rejected.append(f"the quote for step {step} is not in it")
                quote = _UNVERIFIED
            yield step, quote, claim


def _shown(number: int, view: TrialView, digest: Digest) -> list[str] | None:
    """The passages of a step that the judge read, here or in a step that this one repeats."""
    if not 1 <= number <= len(view.steps):
        return None
    body = view.step(number).body
    if not body:  # An empty reply is shown as its header.
        return [] if re.search(rf"^\[{number} ", digest.text, re.MULTILINE) else None
    alike = {number}
    if any(gap.step == number and gap.reason == "repeat" for gap in digest.dropped):
        alike |= {n for n, step in enumerate(view.steps[:number], 1) if step.body == body}
    return [body[span.start : span.end] for span in digest.kept if span.step in alike] or None


def _is_quoted(quote: str, passages: list[str]) -> bool:
    """Whether the passages hold the quote, apart from spacing, JSON escapes and marked gaps."""
    parts = [part for part in _OMISSION.split(quote) if part.strip()]
    return bool(parts) and all(
        any(
            part.strip() in " ".join(text.split()) or _unescaped(part) in _unescaped(text)
            for text in passages
        )
        and _unescaped(part)
        for part in parts
    )


def _unescaped(text: str) -> str:
    """The text without JSON's escapes, however often it was encoded, and with single spaces."""

    def plain(match: re.Match[str]) -> str:
        return chr(int(match[1], 16)) if match[1] else "" if match[0][-1] == "\\" else " "

    units = _ESCAPE.sub(plain, re.sub(r"\\+", r"\\", text)).encode("utf-16", "surrogatepass")
    return " ".join(units.decode("utf-16", "replace").split())


def _text(value: Any, length: int) -> str:
    return value[:length] if isinstance(value, str) else ""


def _step_label(view: TrialView, number: int) -> str:
    step = view.step(number)
    if step.tool_calls:
        return step.tool_calls[0].name
    return step.name or f"a message of the {step.role}"


def _integer(value: Any) -> int | None:
    match = re.fullmatch(r"(?:step )?(\d{1,9})(?:\.0)?", str(value).lower())
    return int(match[1]) if match else None
