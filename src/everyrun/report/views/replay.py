"""What is said of a replay beside its recording, and of forks beside their trial."""

from collections.abc import Callable, Iterator
from pathlib import PurePath
from typing import NamedTuple

from everyrun.records import BASE, DIVERGED, Run, Trial
from everyrun.report import formatting
from everyrun.report.formatting import count, one_line
from everyrun.stats import Summary
from everyrun.stats.replays import divergence, has_other_verdict


class ReplayExample(NamedTuple):
    """A trial that differs from its recording."""

    name: str
    verdicts: str
    """As "passed → failed", or empty if the verdict is the same."""
    difference: str


def origin_note(summary: Summary, quote: Callable[[str], str] = one_line) -> str:
    """A sentence or two on where a replay or a run of forks comes from. Empty for other runs.

    `quote` is applied to the names of runs, tasks and variants.
    """
    if not (counts := summary.replay):
        if (replayed := summary.run.options.replay) and not summary.run.parent:
            return f"A replay of {quote(PurePath(replayed).name)}, in which no model was asked."
        return _forks_note(summary, quote)
    parts = [f"{counts.same_verdict:,} of {counts.had_verdict:,} have the same verdict"]
    parts = parts if counts.had_verdict else []
    parts.append(f"{counts.diverged or 'none'} diverged from the recording")
    source = quote(PurePath(summary.run.source or "").name)
    return f"Replayed {count(counts.trials, 'trial')} of {source}: {', and '.join(parts)}."


def _forks_note(summary: Summary, quote: Callable[[str], str]) -> str:
    if not (parent := summary.run.parent):
        return ""
    variant = f" under {quote(parent.variant)}" * (parent.variant != BASE)
    trial = f"trial {parent.trial} of {quote(parent.task)}{variant}"
    replaced = ", which is replaced" * (parent.replacement is not None)
    differs = " A tool's result there differs from the recording." * (DIVERGED in summary.marks)
    return (
        f"Forks of {trial} in {quote(PurePath(parent.run).name)}, from step {parent.step}"
        f"{replaced}. They share all steps before it.{differs}"
    )


def replay_examples(summary: Summary) -> Iterator[ReplayExample]:
    for each in summary.replay.examples if summary.replay else ():
        name = formatting.task_name(summary, each.suite, each.task)
        variant = f" --variant {each.variant}" * (each.variant != BASE)
        mark = divergence(each)
        yield ReplayExample(
            one_line(f"{name} {each.number}{variant}", 90),
            f"{each.recorded_outcome} → {each.outcome}" * has_other_verdict(each),
            one_line(f"step {mark.step}: {mark.message}" if mark else each.problem or "", 300),
        )


class TrialOrigin(NamedTuple):
    """Where a replayed or forked trial comes from, and the step at which it goes its own way."""

    text: str
    step: int | None


def trial_origin(run: Run, trial: Trial) -> TrialOrigin | None:
    if parent := run.parent:
        given = ", which was given to it" * (parent.replacement is not None)
        text = f"A fork of trial {parent.trial}. It starts at step {parent.step}{given}."
        return TrialOrigin(text, parent.step)
    if not trial.recorded_outcome:
        return None
    was = "had no verdict" if trial.recorded_outcome == "unscored" else trial.recorded_outcome
    if mark := divergence(trial):
        return TrialOrigin(
            f"A replay of a trial that {was}. It diverges at step {mark.step}.", mark.step
        )
    same = " No step diverges from the recording." * (trial.outcome != "errored")
    return TrialOrigin(f"A replay of a trial that {was}.{same}", None)
