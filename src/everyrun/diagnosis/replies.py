"""Reads a judge's reply, and believes only what the digest bears out."""

import json
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from everyrun.diagnosis.ranking import MAX_SUSPECTS
from everyrun.diagnosis.reading import Reading
from everyrun.diagnosis.results import Category, Digest, Judgement, Suspect
from everyrun.records import Usage

_UNVERIFIED = "(the judge gave no quote that is in this step)"
_OBJECTS_TRIED = 200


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
    """AgentRx's own files spell some categories in two ways."""

    def letters(text: str) -> str:
        return re.sub(r"[^a-z]", "", text.lower().replace("/plan", ""))

    return next((c for c in Category if letters(c) == letters(str(name))), None)


def read_judgement(
    reply: str, model: str, usage: Usage, reading: Reading, digest: Digest
) -> Judgement:
    answer = json_object(reply, ("failed", "suspects"))
    if answer is None or not isinstance(failed := _boolean(answer.get("failed")), bool):
        return Judgement(model, problem="the reply is not the JSON that was asked for", usage=usage)
    category = category_named(answer.get("category")) or Category.INCONCLUSIVE
    suspects, rejected = _verified(answer.get("suspects"), category, reading, digest)
    given = answer["scores"] if isinstance(answer.get("scores"), dict) else {}
    scores = {name: _whole(given.get(name)) for name in reading.profile.rubric}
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


def _verified(
    claims: Any, category: Category, reading: Reading, digest: Digest
) -> tuple[list[Suspect], list[str]]:
    suspects: dict[int, Suspect] = {}
    rejected = []
    for claim in claims[:20] if isinstance(claims, list) else ():
        claim = claim if isinstance(claim, dict) else {"step": claim}
        step = _whole(claim.get("step"))
        passages = [passage for passage in digest.kept if passage.step == step]
        if step is None or not passages:
            rejected.append(f"step {'?' if step is None else step} is not in the digest")
        elif step not in suspects and len(suspects) < MAX_SUSPECTS:
            body, quote = reading.step(step).body, claim.get("quote") or claim.get("evidence")
            quote = " ".join(quote.split()) if isinstance(quote, str) else ""
            shown = (" ".join(body[p.start : p.end].split()) for p in passages)
            if not quote or not any(quote in text for text in shown):
                rejected.append(f"the quote for step {step} is not in it")
                quote = _UNVERIFIED
            cause = f"{category} in {_doing(reading, step)}"
            suspects[step] = Suspect(step, category, quote, cause, "judge")
    return list(suspects.values()), rejected


def _doing(reading: Reading, number: int) -> str:
    step = reading.step(number)
    if step.tool_calls:
        return step.tool_calls[0].name
    return step.name or f"a message of the {step.role}"


def _boolean(value: Any) -> Any:
    return {"true": True, "false": False}.get(value.lower()) if isinstance(value, str) else value


def _whole(value: Any) -> int | None:
    match = re.fullmatch(r"(?:step )?(\d{1,9})(?:\.0)?", str(value).lower())
    return int(match[1]) if match else None
