"""Makes a profile from representative runs, and notices when later traces no longer fit it.

The rules come from counting. If a model is given, one call suggests more, and those that the runs
confirm are kept.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.diagnosis.judge import json_object
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.profile import Profile, choose_profile
from everyrun.diagnosis.search import fold, literal, search
from everyrun.diagnosis.signals.conversation import asks_for_consent
from everyrun.diagnosis.sources import Source, open_source
from everyrun.diagnosis.trial_view import ERROR_WINDOW, TrialView
from everyrun.models import Models
from everyrun.processes import run_sync
from everyrun.records import InputError, Step, Trial, Usage
from everyrun.stats import proportion
from everyrun.stats.json_fields import json_fields

_UNKNOWN_SHARE = 0.2
_RATE_FACTOR = 2
_RATE_MARGIN = 0.02

_MOST_RULES = 30
_REFUSAL_WORDS = re.compile(
    r"\b(not|no|cannot|can't|unable|must|denied|refused|rejected|invalid|fail)"
)

_POLICY_CHARACTERS, _SAMPLE_CHARACTERS, _PER_TOOL = 4_000, 10_000, 4


@dataclass
class ToolStats:
    """Counts the uses of each tool, and the outputs that are errors."""

    uses: Counter[str] = field(default_factory=Counter)
    outputs: int = 0
    errors: int = 0

    def add(self, view: TrialView) -> None:
        self.uses.update(action.name for action in view.actions)
        self.uses.update(filter(None, (step.name for _, step in view.numbered("assistant"))))
        for number, _ in view.numbered("tool"):
            self.outputs += 1
            self.errors += view.is_error(number)

    def warnings(self, profile: Profile) -> Iterator[str]:
        """A warning for each way in which the counts are far from the profile's."""
        opening = f'these traces no longer fit the profile "{profile.name}"'
        advice = "Make it again with `everyrun profile`."
        unknown = [name for name, _ in self.uses.most_common() if name not in (profile.tools or ())]
        share = sum(self.uses[name] for name in unknown) / max(1, self.uses.total())
        if profile.tools is not None and share > _UNKNOWN_SHARE:
            names = ", ".join(unknown[:5])
            yield f"{opening}: {share:.0%} of the uses are of tools it lacks ({names}). {advice}"
        if profile.error_rate is None or not self.outputs:
            return
        rate, usual = proportion(self.errors, self.outputs), profile.error_rate
        too_high = (rate.low or 0) > usual * _RATE_FACTOR + _RATE_MARGIN
        if too_high or (rate.high or 1) < usual / _RATE_FACTOR:
            yield (
                f"{opening}: {self.errors} of {self.outputs} tool outputs are errors, "
                f"against {usual:.1%} then. {advice}"
            )


class RuleCount(NamedTuple):
    """How often one rule of a profile matched in the runs that it was made from."""

    key: str
    rule: str
    fired: int
    total: int
    unit: str


@dataclass(frozen=True, slots=True)
class ProfileResult:
    """A new profile, with how often its rules matched and what it cost."""

    profile: Profile
    source: str
    trials: int
    rules: list[RuleCount]
    model: str | None
    usage: Usage
    """The cost of making the profile, which no diagnosis includes."""
    skipped: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        rules = [rule._asdict() for rule in self.rules]
        own = {"profile": self.profile.model_dump(), "rules": rules}
        return json_fields(self) | own | {"model_calls": self.usage.calls}


def make_profile(
    source: Source,
    *,
    model: str | None = None,
    mask: Sequence[str] = (),
    store: str | Path | None = None,
) -> ProfileResult:
    """Make a profile from a run or traces. No verdict is read, so unscored logs will do."""
    profile = choose_profile(None, mask)
    opened = open_source(source, store)
    trials = [trial for trial in opened.trials() if trial.steps]
    if not trials:
        raise InputError("it has no steps to make a profile from.", opened.name)
    profile = _from_counts(trials, profile)
    usage, warnings = Usage(), list[str]()
    if model:
        views = [TrialView(trial, profile) for trial in trials]
        profile, usage, warnings = run_sync(_with_suggestions(profile, views, model))
    views = [TrialView(trial, profile) for trial in trials]
    stats = ToolStats()
    for view in views:
        stats.add(view)
    rate = round(stats.errors / stats.outputs, 4) if stats.outputs else None
    profile = profile.model_copy(update={"tools": sorted(stats.uses), "error_rate": rate})
    rules = list(_rule_counts(profile, views))
    return ProfileResult(
        profile, opened.name, len(trials), rules, model, usage, opened.skipped, warnings
    )


def _from_counts(trials: Sequence[Trial], general: Profile) -> Profile:
    views = [TrialView(trial, general) for trial in trials]
    reads, writes = _reads_and_writes(views)
    rubric = dict(general.rubric)
    if any(map(asks_for_consent, views)):
        rubric["consent"] = "Did it get the confirmation that its instructions ask for?"
    learned = {
        "name": ", ".join(dict.fromkeys(trial.suite for trial in trials))[:80],
        "errors": [*_error_openings(views), *general.errors],
        "reads": reads,
        "writes": writes,
        "boilerplate": _boilerplate(trials, views),
        "rubric": rubric,
    }
    return general.model_copy(update=learned)


def _reads_and_writes(views: Sequence[TrialView]) -> tuple[list[str], list[str]]:
    """The tools that read and those that write: by their recorded changes, or else by name."""
    wrote: dict[str, bool] = {}
    for view in views:
        for action in view.actions:
            if action.worked and view.step(action.answered_at or 0).changes:
                wrote[action.name] = True
            elif action.worked:
                wrote.setdefault(action.name, False)
    general = views[0].profile
    names = sorted({action.name for view in views for action in view.actions})
    known = wrote if any(wrote.values()) else {}
    writes = [name for name in names if known.get(name, general.is_write(name))]
    reads = [
        name for name in names if name not in writes and (name in known or general.is_read(name))
    ]
    return reads or general.reads, writes or general.writes


def _error_openings(views: Sequence[TrialView]) -> list[str]:
    """Patterns for the openings of errors that the general profile misses.

    An error is an output marked as failed, or a refusal in prose from a tool that answers in JSON.
    """
    outputs = [
        (step, view.folded(number)[:ERROR_WINDOW].lstrip())
        for view in views
        for number, step in view.numbered("tool")
        if not search(view.profile.errors, view.folded(number)[:ERROR_WINDOW])
    ]
    in_json = {step.name for step, text in outputs if text.startswith(("{", "["))}
    bad: Counter[str] = Counter()
    good: set[str] = set()
    for step, text in outputs:
        match = re.match(r"[a-z_]+:|[a-z_']+ [a-z_']+", text)
        if match and (step.failed or (step.name in in_json and _REFUSAL_WORDS.search(text))):
            bad[match[0]] += 1
        elif match:
            good.add(match[0])
    openings = [opening for opening, n in bad.most_common() if n > 1 and opening not in good]
    return [rf"\A\s*{literal(opening)}" for opening in openings[:_MOST_RULES]]


def _boilerplate(trials: Sequence[Trial], views: Sequence[TrialView]) -> list[str]:
    """Lines that the outputs of most tasks share, so that they say nothing about any one."""
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    uses: Counter[str] = Counter()
    for trial, view in zip(trials, views, strict=True):
        for number in (n for n in view.observations if not view.is_error(n)):
            for line in map(str.strip, view.folded(number).splitlines()[1:]):
                if 30 <= len(line) <= 400 and not line.endswith(("{", "[")):
                    tasks[line].add(trial.task)
                    uses[line] += 1
    rules = views[0].profile
    signals = [*rules.errors, *rules.crashes, *rules.blocks, *rules.partial, *rules.stalls]
    enough = max(3, len({trial.task for trial in trials}) / 2)
    common = [line for line in uses if len(tasks[line]) >= enough and not search(signals, line)]
    common.sort(key=lambda line: -uses[line] * len(line))
    masker = Masker(rules.mask)
    return [literal(line) for line in common if not masker.find(line)][:_MOST_RULES]


def _rule_counts(profile: Profile, views: Sequence[TrialView]) -> Iterator[RuleCount]:
    outputs = [each.folded(n) for each in views for n in each.observations]
    texts = {
        "errors": [
            each.folded(n)[:ERROR_WINDOW] for each in views for n, _ in each.numbered("tool")
        ],
        "crashes": outputs,
        "blocks": outputs,
        "partial": outputs,
        "stalls": [each.folded(n) for each in views for n, _ in each.numbered("assistant")],
        "boilerplate": (bodies := [fold(step.body) for each in views for step in each.steps]),
        "mask": bodies,
    }
    for key, among in texts.items():
        for rule in getattr(profile, key):
            fired = sum(search([rule], text) is not None for text in among)
            yield RuleCount(key, rule, fired, len(among), "steps")
    calls = Counter(action.name.lower() for each in views for action in each.actions)
    for key in ("reads", "writes"):
        for rule in getattr(profile, key):
            fired = sum(n for name, n in calls.items() if fnmatchcase(name, rule.lower()))
            yield RuleCount(key, rule, fired, calls.total(), "calls")


async def _with_suggestions(
    profile: Profile, views: Sequence[TrialView], model: str
) -> tuple[Profile, Usage, list[str]]:
    """The profile with the model's additions, what they cost, and any warnings."""
    instructions = Path(__file__).with_name("suggestions.txt").read_text(encoding="utf-8")
    prompt = [Step("system", instructions), Step("user", _samples(views, Masker(profile.mask)))]
    async with Models() as models:
        completion = await models.get(model).complete(prompt)
    answer = json_object(completion.step.text, ("errors", "writes", "boilerplate", "rubric"))
    if answer is None or completion.finish != "stop":
        unusable = "the model's reply could not be read, so the profile is from statistics alone."
        return profile, completion.usage, [*models.warnings, unusable]
    return _with_answer(profile, views, answer), completion.usage, models.warnings


def _samples(views: Sequence[TrialView], masker: Masker) -> str:
    """The policy, and for each tool a few outputs that open differently."""
    by_tool: defaultdict[str, dict[str, str]] = defaultdict(dict)
    for view in views:
        for step in map(view.step, view.observations):
            by_tool[step.name or "tool"].setdefault(re.sub(r"\d+", "", step.text[:12]), step.text)
    lines = [
        f"{masker.apply(tool)}: {masker.apply(texts[rank])[:ERROR_WINDOW]}"
        for rank in range(_PER_TOOL)
        for tool, outputs in by_tool.items()
        if rank < len(texts := list(outputs.values()))
    ]
    policy = next((step.text for each in views for _, step in each.numbered("system")), "")
    outputs = "\n".join(lines)[:_SAMPLE_CHARACTERS]
    return f"Instructions:\n{masker.apply(policy)[:_POLICY_CHARACTERS]}\n\nOutputs:\n{outputs}"


def _with_answer(profile: Profile, views: Sequence[TrialView], answer: dict[str, Any]) -> Profile:
    outputs = [view.folded(number) for view in views for number in view.observations]
    actions = [action for view in views for action in view.actions]

    def given(key: str, shortest: int) -> list[str]:
        values = answer[key] if isinstance(answer.get(key), list) else []
        return [value for value in values[:30] if isinstance(value, str) and len(value) >= shortest]

    errors = [
        literal(phrase)
        for phrase in map(fold, given("errors", 4))
        if 0 < sum(phrase in text[:ERROR_WINDOW] for text in outputs) <= len(outputs) / 2
    ]
    boilerplate = [
        literal(phrase)
        for phrase in map(fold, given("boilerplate", 20))
        if sum(phrase in text for text in outputs) > 1
    ]
    # Rows that were seen to change, or not to, are better evidence than a model's opinion.
    observed = any(step.changes for view in views for step in view.steps)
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
