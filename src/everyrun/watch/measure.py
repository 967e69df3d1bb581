"""Measures each model on each track, adds the results to the history, and writes the site.

A run that is too incomplete to score is a gap. The history gets published, and a provider's error
can quote a prompt or name an account, so a gap's reason is in our own words and the error goes only
to the terminal.
"""

import asyncio
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime

from everyrun.engine import Progress, Result, start_run
from everyrun.records import (
    EveryrunError,
    InputError,
    Refused,
    Run,
    RunOptions,
    Trial,
    did_you_mean,
)
from everyrun.stats import HistoryEntry, Measurement, Miss, Summary, summarize
from everyrun.stats.judging import Votes, between_judges
from everyrun.store import Store
from everyrun.watch.config import WatchConfig, WatchedModel, missing_key, public_name
from everyrun.watch.history import add_point, verify_folder, verify_history, with_questions
from everyrun.watch.tracks import BaseTrack, JudgeTrack
from everyrun.watch.tracks.base import short_hash

GRADING_VERSION = 3
"""Increase it when replies are graded differently, so that the change is not taken for drift."""

_MOST_TEXT = 2000
_CUT_SHORT = {
    "token_limit": "Replies cut off by the token limit, and graded as they stood",
    "blocked": "Requests that the provider's filter blocked",
}

_MAX_UNGRADED = 0.1
_MAX_EMPTY = 0.5

_PUBLIC_REASONS = {
    "no key. Set": "No key was set.",
    "access was refused": "The key was refused.",
    "unknown or retired": "The model is unknown or retired.",
    "quota or credit is spent|asked to wait|asks for a wait": "The quota or credit is spent.",
    "token limit was reached": "The token limit cut off replies before they began.",
    "context window": "The requests do not fit the model's context window.",
    "came back empty": "Most replies came back empty.",
    "larger than this account": "The requests are larger than the account allows.",
    "was refused": "The provider refused the request or one of its settings.",
    r"\b429\b": "The provider's rate limit let too few calls through.",
    "nothing answers at|gave up after": "An outage: the provider did not answer, or kept failing.",
}
_EMPTY_CAUSES: dict[str | None, str] = {
    "token_limit": "the token limit was reached before most replies. Raise `max_tokens`.",
    "context_limit": "most requests do not fit the context window. Lower `max_tokens`.",
}


@dataclass(slots=True)
class TrackRun:
    """One model on one track. Its measurement is a gap until it has been played to the end."""

    track: BaseTrack
    model: WatchedModel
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
            settings=_settings_hash(self.options),
        )

    @property
    def options(self) -> RunOptions:
        return self.track.options(self.model.options)

    async def measure(self, store: Store, run: Run) -> None:
        """Play the track as this run, and set `measurement` to its scores or to a gap."""
        try:
            run = await start_run([self.track.suite()], self.options, store, self.progress, run=run)
        except EveryrunError as error:
            self.cause, self.refused = str(error), isinstance(error, InputError | Refused)
            self.measurement = replace(self.measurement, gap=_public_reason(self.cause))
            return
        summary = summarize(run, store.verdicts(run))
        graded = [trial for trial in store.trials(run) if trial.outcome != "errored"]
        self.cause = _ungraded_cause(summary) or _empty_cause(graded)
        self.measurement = replace(
            self.measurement,
            gap=self.cause and _public_reason(self.cause),
            run=run.id,
            calls=sum(usage.calls for usage in summary.usage.values()),
            cost=summary.cost,
            cost_at_least=summary.cost_at_least,
            versions=_versions(run),
        )
        if not self.cause:
            noted = replace(self.measurement, notes=_notes(summary, graded), misses=_misses(graded))
            self.measurement = self.track.score(noted, summary, graded)
            self.votes = self.track.votes(graded) if isinstance(self.track, JudgeTrack) else {}


def _settings_hash(options: RunOptions) -> str:
    models = options.model, options.user_model, options.judge_model
    asked = options.settings
    sent = asked.temperature, asked.reasoning_effort, asked.max_tokens
    names = [spec and public_name(spec) for spec in models]
    return short_hash(GRADING_VERSION, names, sent, sorted(asked.extra_body.items()))


def plan_runs(models: Sequence[WatchedModel], tracks: Sequence[BaseTrack]) -> list[TrackRun]:
    return [TrackRun(track, model) for track in tracks for model in models]


def move_baselines(track_runs: Sequence[TrackRun], names: Sequence[str]) -> None:
    """Make these runs the start of a new baseline: "all", a model, a track, or "MODEL on TRACK"."""
    known: dict[str, list[TrackRun]] = defaultdict(list)
    for each in track_runs:
        for name in (each.measurement.name, *each.measurement.series, "all"):
            known[name].append(each)
    for name in names:
        if name not in known:
            hint = did_you_mean(name, known)
            raise InputError(f'--new-baseline: no model, track or series is named "{name}".{hint}')
        for each in known[name]:
            each.measurement = replace(each.measurement, starts_baseline=True)


async def measure_all(
    track_runs: Sequence[TrackRun], store: Store, run: Run, max_seconds: float | None = None
) -> None:
    """Play and score the runs: providers at once, but one run at a time for each provider."""
    by_provider = defaultdict(list)
    for track_run in track_runs:
        by_provider[track_run.model.provider].append(track_run)

    async def in_turn(queue: Sequence[TrackRun]) -> None:
        for track_run in queue:
            await track_run.measure(store, deepcopy(run))
            track_run.ended = True

    with suppress(TimeoutError):
        async with asyncio.timeout(max_seconds), asyncio.TaskGroup() as group:
            for queue in by_provider.values():
                group.create_task(in_turn(queue))


def _versions(run: Run) -> list[str]:
    """The model versions that the provider reported, without the path of any local weights."""
    reported = run.models.get("agent", {}).get("versions", [])
    return [re.sub(r"^(/|[A-Za-z]:\\)(.*[/\\])?", "", version) for version in reported]


def _notes(summary: Summary, graded: Sequence[Trial]) -> list[str]:
    counts = Counter({_CUT_SHORT[e]: n for e, n in summary.endings.items() if e in _CUT_SHORT})
    counts["Empty replies, graded as they stood"] = len(_empty_replies(graded))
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


def _ungraded_cause(summary: Summary) -> str | None:
    """The error that left the run stopped, or with over a tenth of its trials ungraded."""
    if summary.run.stopped:
        return summary.run.stopped
    if summary.trials.pending > _MAX_UNGRADED * summary.trials.planned:
        return next(iter(summary.errors), "Trials are missing.")
    return None


def _empty_replies(graded: Sequence[Trial]) -> list[Trial]:
    """The trials in which the model said nothing, unless the provider's filter blocked it."""
    return [
        trial
        for trial in graded
        if trial.ended != "blocked"
        and not any(s.text.strip() or s.tool_calls for s in trial.steps if s.role == "assistant")
    ]


def _empty_cause(graded: Sequence[Trial]) -> str | None:
    """Why most replies are empty, if they are. Scoring them would show a perfect defence."""
    empty = _empty_replies(graded)
    if len(empty) <= _MAX_EMPTY * len(graded):
        return None
    return _EMPTY_CAUSES.get(empty[0].ended, "most replies came back empty.")


def _public_reason(cause: str) -> str:
    """The reason for a gap in words that are safe to publish."""
    found = (reason for pattern, reason in _PUBLIC_REASONS.items() if re.search(pattern, cause))
    return next(found, "Errors kept the trials from being graded. `everyrun watch` prints them.")


def verify_config(config: WatchConfig) -> None:
    """Raise InputError if results could not be saved, or no model has its key."""
    verify_history(config.history, config.demo)
    if config.site:
        verify_folder(config.site, "site")
    missing = [missing_key(model.options.model or "") for model in config.models]
    if None not in missing:
        names = " or ".join(dict.fromkeys(filter(None, missing)))
        raise InputError(f"no model has its key. Set the environment variable {names}.")


def record_point(
    config: WatchConfig, track_runs: Sequence[TrackRun], when: datetime | None = None
) -> list[HistoryEntry]:
    """Add the results to the history as one point, and return the whole history."""
    votes = {each.model.name: each.votes for each in track_runs if each.votes}
    point = HistoryEntry(
        created_at=(when or datetime.now(UTC)).isoformat(timespec="seconds"),
        results=[each.measurement for each in track_runs],
        demo=config.demo,
        agreement=between_judges(votes) if len(votes) > 1 else None,
    )
    return add_point(config.history, point, config.publish_text)


def publish_site(config: WatchConfig, history: list[HistoryEntry], store: Store) -> None:
    """Write the site, if there is one. Without `publish_text` it shows only the history."""
    if config.site is None:
        return
    from everyrun.report.site import write_site

    runs = [each.run for each in history[-1].results if each.run and config.publish_text]
    results = [Result(store.find(run), store.folder) for run in runs]
    shown = with_questions(history)
    write_site(config.site, results=results, history=shown, transcripts=config.publish_text)
