"""Reads a judge's reply, and checks its steps and quotes against the digest that it was shown."""

import json
import re
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from everyrun.diagnosis.results import MAX_SUSPECTS, Category, Digest, Failure, Judgement, Suspect
from everyrun.diagnosis.trial_view import TrialView
from everyrun.records import Usage

_UNVERIFIED = "(the judge gave no quote that is in this step)"
_OBJECTS_TRIED = 200
_MOST_CLAIMS = 1000

_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|[nrt]|(?=[\"/]))")
_OMISSION = re.compile(r"\[…\]|\[masked\]")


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


def read_judgement(
    reply: str, model: str, usage: Usage, view: TrialView, digest: Digest
) -> Judgement:
    """Parse a judge's reply, rejecting steps and quotes that are not in the digest."""
    answer = json_object(reply, ("failed", "suspects"))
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
