"""Asks a model for a profile's rules, and keeps those that the runs bear out."""

import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.patterns import fold, literal
from everyrun.diagnosis.profile import Profile
from everyrun.diagnosis.reading import OPENING, Reading
from everyrun.diagnosis.replies import json_object
from everyrun.models import Models
from everyrun.records import Step, Usage

_POLICY, _SAMPLES, _PER_TOOL = 4_000, 10_000, 4


async def with_suggestions(
    profile: Profile, readings: Sequence[Reading], model: str
) -> tuple[Profile, Usage, list[str]]:
    """The profile with the model's additions, what they cost, and any warnings."""
    instructions = Path(__file__).with_name("suggestions.txt").read_text(encoding="utf-8")
    prompt = [Step("system", instructions), Step("user", _samples(readings, Masker(profile.mask)))]
    async with Models() as models:
        completion = await models.get(model).complete(prompt)
    answer = json_object(completion.step.text, ("errors", "writes", "boilerplate", "rubric"))
    if answer is None or completion.finish != "stop":
        unusable = "the model's reply could not be read, so the profile is from statistics alone."
        return profile, completion.usage, [*models.warnings, unusable]
    return _merged(profile, readings, answer), completion.usage, models.warnings


def _samples(readings: Sequence[Reading], masker: Masker) -> str:
    """The policy, and for each tool a few outputs that open differently."""
    by_tool: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for reading in readings:
        for step in map(reading.step, reading.observations):
            by_tool[step.name or "tool"].setdefault(re.sub(r"\d+", "", step.text[:12]), step.text)
    lines = [
        f"{masker.apply(tool)}: {masker.apply(texts[rank])[:OPENING]}"
        for rank in range(_PER_TOOL)
        for tool, outputs in by_tool.items()
        if rank < len(texts := list(outputs.values()))
    ]
    policy = next((step.text for each in readings for _, step in each.numbered("system")), "")
    outputs = "\n".join(lines)[:_SAMPLES]
    return f"Instructions:\n{masker.apply(policy)[:_POLICY]}\n\nOutputs:\n{outputs}"


def _merged(profile: Profile, readings: Sequence[Reading], answer: dict[str, Any]) -> Profile:
    outputs = [reading.folded(number) for reading in readings for number in reading.observations]
    actions = [action for reading in readings for action in reading.actions]

    def given(key: str, shortest: int) -> list[str]:
        values = answer[key] if isinstance(answer.get(key), list) else []
        return [value for value in values[:30] if isinstance(value, str) and len(value) >= shortest]

    errors = [
        literal(phrase)
        for phrase in map(fold, given("errors", 4))
        if 0 < sum(phrase in text[:OPENING] for text in outputs) <= len(outputs) / 2
    ]
    boilerplate = [
        literal(phrase)
        for phrase in map(fold, given("boilerplate", 20))
        if sum(phrase in text for text in outputs) > 1
    ]
    # Rows that were seen to change, or not to, are better evidence than a model's opinion.
    observed = any(step.changes for reading in readings for step in reading.steps)
    writes = [] if observed else sorted({a.name for a in actions} & {*given("writes", 1)})
    rubric = answer["rubric"] if isinstance(answer.get("rubric"), dict) else {}
    questions = {name[:40]: ask[:300] for name, ask in rubric.items() if isinstance(ask, str)}
    update = {
        "errors": list(dict.fromkeys([*errors, *profile.errors])),
        "boilerplate": list(dict.fromkeys([*profile.boilerplate, *boilerplate])),
        "writes": list(dict.fromkeys([*profile.writes, *writes])),
        "reads": [name for name in profile.reads if name not in writes],
        "rubric": profile.rubric | dict(list(questions.items())[:5]),
    }
    return profile.model_copy(update=update)
