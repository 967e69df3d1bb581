"""The commands that take one trial further: `replay`, `fork` and `accept`."""

import shlex
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from everyrun.records import BASE, Run, Trial
from everyrun.report.formatting import printable
from everyrun.suites import bundled_suites

_bundled = cache(bundled_suites)  # A site asks for each of its trials.


class TrialCommand(NamedTuple):
    """A line for a POSIX shell, and what it does."""

    line: str
    purpose: str


def trial_commands(
    run: Run,
    trial: Trial,
    source: str,
    suspect: int | None = None,
    clean: Callable[[str], str] = printable,
) -> list[TrialCommand]:
    """`source` names the run on a command line.

    A name that `clean` would change is left for the reader to fill in, as TASK. Each word is
    cleaned before it is quoted, so the line must not be cleaned again: that could drop a quote.
    """
    if run.origin in ("watch", "judges") or not trial.steps or trial.outcome == "errored":
        return []
    same_name = {planned.suite for planned in run.plan if planned.task == trial.task}
    task = f"{trial.suite}/{trial.task}" if len(same_name) > 1 else trial.task

    def word(text: str, placeholder: str) -> str:
        return text if clean(text) == text and text.isprintable() else placeholder

    names = [word(source, "RUN"), word(task, "TASK"), str(trial.number)]
    common = ["--variant", word(trial.variant, "VARIANT")] * (trial.variant != BASE)

    def line(name: str, *own: str) -> str:
        options = [*own, *common]
        has_dash = any(each.startswith("-") for each in names)
        words = [*options, "--", *names] if has_dash else [*names, *options]
        return shlex.join(["everyrun", name, *words])

    is_log = not run.suites
    suite = ["--suite", "SUITE"] * is_log
    commands = [TrialCommand(line("replay", *suite), "Make its calls again, with no model.")]
    if (step := _fork_step(trial, suspect)) and (trial.model_calls or _needs_no_memory(run)):
        needs_model = is_log or (run.origin == "replay" and not run.options.agent)
        model = ["--model", "MODEL"] * needs_model
        purpose = f"Keep what came before step {step}, and play the rest anew."
        commands.append(TrialCommand(line("fork", "--step", str(step), *suite, *model), purpose))
    is_bundled = trial.suite in run.options.suites and trial.suite in _bundled()
    if not (is_log or is_bundled) and trial.variant == BASE:
        purpose = "If its rows are right, make them what the task expects."
        commands.append(TrialCommand(line("accept"), purpose))
    return commands


def _needs_no_memory(run: Run) -> bool:
    """A user's own agent can be forked only from its recorded model calls."""
    return run.scripted or not run.options.agent or not run.suites


def _fork_step(trial: Trial, suspect: int | None) -> int | None:
    """The message that led to the suspect, or else the agent's first after the request."""
    steps = list(enumerate(trial.steps, 1))
    request = next((number for number, step in steps if step.role == "user"), 0)
    chosen = [
        number
        for number, step in steps[request:]
        if step.role in ("assistant", "user") and not step.service
    ]
    return max((n for n in chosen if n <= (suspect or 0)), default=min(chosen, default=None))
