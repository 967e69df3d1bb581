"""Plays each track against each model on the engine, and scores what comes back."""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace

from everyrun.engine import Progress, start_run
from everyrun.records import EveryrunError, InputError, Refused, Run, RunOptions, Trial
from everyrun.stats import Measurement, Miss, Summary, summarize
from everyrun.stats.judging import Votes
from everyrun.store import Store
from everyrun.watch.config import Watched, public_name
from everyrun.watch.gaps import cause_of_gap, cause_of_silence, empty_replies, public_reason
from everyrun.watch.tracks import Judging, Track
from everyrun.watch.tracks.track import digest

RULES = 2
"""Raised with any change to how replies are graded, which must not be taken for drift."""

_MOST_TEXT = 2000
_CUT_SHORT = {
    "token_limit": "Replies cut off by the token limit, and graded as they stood",
    "blocked": "Requests that the provider's filter blocked",
}


@dataclass(slots=True)
class Job:
    """One model on one track. It is a gap until it has been played to the end."""

    track: Track
    model: Watched
    progress: Progress = field(default_factory=Progress)
    measurement: Measurement = field(init=False)
    cause: str | None = None
    """The error behind a gap, which is not for publishing."""
    refused: bool = False
    """The key, the model or a setting was refused before any result."""
    ended: bool = False
    votes: dict[str, Votes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.measurement = Measurement(
            track=self.track.name,
            model=self.model.name,
            gap="The run was interrupted, or ran out of time.",
            settings=_settings(self.options),
        )

    @property
    def options(self) -> RunOptions:
        return self.track.options(self.model.options)


def _settings(options: RunOptions) -> str:
    models = options.model, options.user_model, options.judge_model
    asked = options.settings
    sent = asked.temperature, asked.reasoning_effort, asked.max_tokens
    names = [spec and public_name(spec) for spec in models]
    return digest(RULES, names, sent, sorted(asked.extra_body.items()))


def plan(models: Sequence[Watched], tracks: Sequence[Track]) -> list[Job]:
    return [Job(track, model) for track in tracks for model in models]


async def measure_all(
    jobs: Sequence[Job], store: Store, run: Run, max_seconds: float | None = None
) -> None:
    """Providers are called side by side, but each for one job at a time, to share its limits."""
    lanes = defaultdict(list)
    for job in jobs:
        lanes[job.model.provider].append(job)

    async def in_turn(lane: Sequence[Job]) -> None:
        for job in lane:
            await _measure(job, store, deepcopy(run))
            job.ended = True

    with suppress(TimeoutError):
        async with asyncio.timeout(max_seconds), asyncio.TaskGroup() as group:
            for lane in lanes.values():
                group.create_task(in_turn(lane))


async def _measure(job: Job, store: Store, run: Run) -> None:
    try:
        run = await start_run([job.track.suite()], job.options, store, job.progress, run=run)
    except EveryrunError as error:
        job.cause, job.refused = str(error), isinstance(error, InputError | Refused)
        job.measurement = replace(job.measurement, gap=public_reason(job.cause))
        return
    summary = summarize(run, store.verdicts(run))
    graded = [trial for trial in store.trials(run) if trial.outcome != "errored"]
    job.cause = cause_of_gap(summary) or cause_of_silence(graded)
    job.measurement = replace(
        job.measurement,
        gap=job.cause and public_reason(job.cause),
        run=run.id,
        calls=sum(usage.calls for usage in summary.usage.values()),
        cost=summary.cost,
        cost_at_least=summary.cost_at_least,
        versions=_versions(run),
    )
    if not job.cause:
        noted = replace(job.measurement, notes=_notes(summary, graded), misses=_misses(graded))
        job.measurement = job.track.score(noted, summary, graded)
        job.votes = job.track.votes(graded) if isinstance(job.track, Judging) else {}


def _versions(run: Run) -> list[str]:
    """A local server may give the path of its weights, of which only the name is for publishing."""
    reported = run.models.get("agent", {}).get("versions", [])
    return [re.sub(r"^(/|[A-Za-z]:\\)(.*[/\\])?", "", version) for version in reported]


def _notes(summary: Summary, graded: Sequence[Trial]) -> list[str]:
    counts = Counter({_CUT_SHORT[e]: n for e, n in summary.endings.items() if e in _CUT_SHORT})
    counts["Empty replies, graded as they stood"] = len(empty_replies(graded))
    counts["Trials that errored, and are left out"] = summary.trials.pending
    return [f"{what}: {number}." for what, number in counts.items() if number]


def _misses(graded: Sequence[Trial]) -> list[Miss]:
    """The first failed trial of each task."""
    misses: dict[str, Miss] = {}
    for trial in graded:
        if trial.outcome == "failed" and trial.task not in misses:
            prompt = next(step.text for step in trial.steps if step.role == "user")
            replies = [step.text for step in trial.steps if step.role == "assistant"] or [""]
            texts = prompt[:_MOST_TEXT], replies[-1][:_MOST_TEXT], trial.problem or ""
            misses[trial.task] = Miss(trial.task, *texts)
    return list(misses.values())
