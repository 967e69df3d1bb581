"""What is said of a replay beside its recording, and of forks beside their trial."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from everyrun.records import BASE, DIVERGED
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


def origin_note(summary: Summary) -> str:
    """A sentence or two on where a replay or a run of forks comes from. Empty for other runs."""
    if not (counts := summary.replay):
        return _forks_note(summary)
    parts = [f"{counts.same_verdict:,} of {counts.had_verdict:,} have the same verdict"]
    parts = parts if counts.had_verdict else []
    parts.append(f"{counts.diverged or 'none'} diverged from the recording")
    source = one_line(PurePath(summary.run.source or "").name)
    return f"Replayed {count(counts.trials, 'trial')} of {source}: {', and '.join(parts)}."


def _forks_note(summary: Summary) -> str:
    if not (parent := summary.run.parent):
        return ""
    variant = f" under {one_line(parent.variant)}" * (parent.variant != BASE)
    trial = f"trial {parent.trial} of {one_line(parent.task)}{variant}"
    replaced = ", which is replaced" * (parent.replacement is not None)
    differs = " A tool's result there differs from the recording." * (DIVERGED in summary.marks)
    return (
        f"Forks of {trial} in {one_line(PurePath(parent.run).name)}, from step {parent.step}"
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
