"""Makes a profile from representative runs: by counting, and with one call to a model if given."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.diagnosis.fit import Fit
from everyrun.diagnosis.masking import Masker
from everyrun.diagnosis.patterns import fold, literal, search
from everyrun.diagnosis.profile import Profile, choose_profile
from everyrun.diagnosis.reading import OPENING, Reading
from everyrun.diagnosis.signals.consent import asks_for_consent
from everyrun.diagnosis.sources import Source, open_source
from everyrun.diagnosis.suggestions import with_suggestions
from everyrun.hosting import run_sync
from everyrun.records import InputError, Trial, Usage

_MOST_RULES = 30
_COMPLAINT = re.compile(r"\b(not|no|cannot|can't|unable|must|denied|refused|rejected|invalid|fail)")


class Firing(NamedTuple):
    key: str
    rule: str
    fired: int
    total: int
    unit: str


@dataclass(frozen=True, slots=True)
class Profiled:
    profile: Profile
    source: str
    trials: int
    firings: list[Firing]
    model: str | None
    usage: Usage
    """The cost of making the profile, which no diagnosis includes."""
    skipped: list[str]
    warnings: list[str]

    def to_json(self) -> dict[str, Any]:
        return {
            "source": self.source,
            "trials": self.trials,
            "profile": self.profile.model_dump(),
            "rules": [firing._asdict() for firing in self.firings],
            "model": self.model,
            "model_calls": self.usage.calls,
            "usage": asdict(self.usage),
            "skipped": self.skipped,
            "warnings": self.warnings,
        }


def make_profile(
    source: Source,
    *,
    model: str | None = None,
    mask: Sequence[str] = (),
    store: str | Path | None = None,
) -> Profiled:
    """No verdict is read, so a profile can be made from unscored logs and leaks no answer."""
    profile = choose_profile(None, mask)
    opened = open_source(source, store)
    trials = [trial for trial in opened.trials() if trial.steps]
    if not trials:
        raise InputError("it has no steps to make a profile from.", opened.name)
    profile = _counted(trials, profile)
    usage, warnings = Usage(), list[str]()
    if model:
        readings = [Reading(trial, profile) for trial in trials]
        profile, usage, warnings = run_sync(with_suggestions(profile, readings, model))
    readings = [Reading(trial, profile) for trial in trials]
    fit = Fit()
    for reading in readings:
        fit.add(reading)
    rate = round(fit.errors / fit.outputs, 4) if fit.outputs else None
    profile = profile.model_copy(update={"tools": sorted(fit.uses), "error_rate": rate})
    firings = list(_firings(profile, readings))
    return Profiled(
        profile, opened.name, len(trials), firings, model, usage, opened.skipped, warnings
    )


def _counted(trials: Sequence[Trial], general: Profile) -> Profile:
    readings = [Reading(trial, general) for trial in trials]
    reads, writes = _reads_and_writes(readings)
    rubric = dict(general.rubric)
    if any(map(asks_for_consent, readings)):
        rubric["consent"] = "Did it get the confirmation that its instructions ask for?"
    learned = {
        "name": ", ".join(dict.fromkeys(trial.suite for trial in trials))[:80],
        "errors": [*_error_openings(readings), *general.errors],
        "reads": reads,
        "writes": writes,
        "boilerplate": _boilerplate(trials, readings),
        "rubric": rubric,
    }
    return general.model_copy(update=learned)


def _reads_and_writes(readings: Sequence[Reading]) -> tuple[list[str], list[str]]:
    """By the rows that a tool was seen to change, where that is recorded, and else by its name."""
    wrote: dict[str, bool] = {}
    for reading in readings:
        for action in reading.actions:
            if action.worked and reading.step(action.answered_at or 0).changes:
                wrote[action.name] = True
            elif action.worked:
                wrote.setdefault(action.name, False)
    general = readings[0].profile
    names = sorted({action.name for reading in readings for action in reading.actions})
    known = wrote if any(wrote.values()) else {}
    writes = [name for name in names if known.get(name, general.is_write(name))]
    reads = [
        name for name in names if name not in writes and (name in known or general.is_read(name))
    ]
    return reads or general.reads, writes or general.writes


def _error_openings(readings: Sequence[Reading]) -> list[str]:
    """Openings that the general rules miss: those of outputs that the log marks as failed, and of
    complaints in prose from a tool that otherwise answers in JSON."""
    outputs = [
        (step, reading.folded(number)[:OPENING].lstrip())
        for reading in readings
        for number, step in reading.numbered("tool")
        if not search(reading.profile.errors, reading.folded(number)[:OPENING])
    ]
    in_json = {step.name for step, text in outputs if text.startswith(("{", "["))}
    bad: Counter[str] = Counter()
    good: set[str] = set()
    for step, text in outputs:
        match = re.match(r"[a-z_]+:|[a-z_']+ [a-z_']+", text)
        if match and (step.failed or (step.name in in_json and _COMPLAINT.search(text))):
            bad[match[0]] += 1
        elif match:
            good.add(match[0])
    openings = [opening for opening, n in bad.most_common() if n > 1 and opening not in good]
    return [rf"\A\s*{literal(opening)}" for opening in openings[:_MOST_RULES]]


def _boilerplate(trials: Sequence[Trial], readings: Sequence[Reading]) -> list[str]:
    """Lines that the outputs of most tasks share, so that they say nothing about any one."""
    tasks: defaultdict[str, set[str]] = defaultdict(set)
    uses: Counter[str] = Counter()
    for trial, reading in zip(trials, readings, strict=True):
        for number in (n for n in reading.observations if not reading.is_error(n)):
            for line in map(str.strip, reading.folded(number).splitlines()[1:]):
                if 30 <= len(line) <= 400 and not line.endswith(("{", "[")):
                    tasks[line].add(trial.task)
                    uses[line] += 1
    rules = readings[0].profile
    telling = [*rules.errors, *rules.crashes, *rules.blocks, *rules.partial, *rules.stalls]
    enough = max(3, len({trial.task for trial in trials}) / 2)
    common = [line for line in uses if len(tasks[line]) >= enough and not search(telling, line)]
    common.sort(key=lambda line: -uses[line] * len(line))
    masker = Masker(rules.mask)
    return [literal(line) for line in common if not masker.find(line)][:_MOST_RULES]


def _firings(profile: Profile, readings: Sequence[Reading]) -> Iterator[Firing]:
    outputs = [each.folded(n) for each in readings for n in each.observations]
    texts = {
        "errors": [each.folded(n)[:OPENING] for each in readings for n, _ in each.numbered("tool")],
        "crashes": outputs,
        "blocks": outputs,
        "partial": outputs,
        "stalls": [each.folded(n) for each in readings for n, _ in each.numbered("assistant")],
        "boilerplate": (bodies := [fold(step.body) for each in readings for step in each.steps]),
        "mask": bodies,
    }
    for key, among in texts.items():
        for rule in getattr(profile, key):
            fired = sum(search([rule], text) is not None for text in among)
            yield Firing(key, rule, fired, len(among), "steps")
    calls = Counter(action.name.lower() for each in readings for action in each.actions)
    for key in ("reads", "writes"):
        for rule in getattr(profile, key):
            fired = sum(n for name, n in calls.items() if fnmatchcase(name, rule.lower()))
            yield Firing(key, rule, fired, calls.total(), "calls")
