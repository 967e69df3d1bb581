"""Gives `resume` and `regrade` the values that were masked when a run was stored."""

import os
import shlex
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

from everyrun.credentials import MASK, redact, remember_secrets
from everyrun.models.endpoint import resolve
from everyrun.records import InputError, Run, RunOptions, Trial
from everyrun.store import encode, restored
from everyrun.suites import Suite
from everyrun.suites.secrets import remember_env_files

_FLAGS = {
    "agent": "--agent",
    "model": "--model",
    "user_model": "--user-model",
    "judge_model": "--judge-model",
    "cluster": "--cluster",
    "settings": "--extra-body",
}


def remember_options(options: RunOptions, folder: Path = Path()) -> None:
    """From now on, mask the credentials in a run's flags and in the `.env` beside its agent."""
    given = {flag: getattr(options, name) for name, flag in _FLAGS.items()}
    agent = (options.agent or "").removeprefix("cmd:")
    remember_secrets(given | {"--agent": agent})
    remember_secrets(options.settings.extra_body)
    files = (folder / word for word in (agent.rpartition(":")[0], *agent.split()))
    remember_env_files(folder, *(path.parent for path in filter(os.path.isfile, files)))


def unmasked_run(run: Run, agent: str | None = None) -> Run:
    """The run with its flags as they were given, or an InputError that says what to give again.

    `agent` must be the run's own, but for its credentials.
    """
    stored, folder = run.options.agent, Path(run.directory or "")
    remember_options(replace(run.options, agent=agent or stored), folder)
    run, missing = restored(run)
    if agent is not None and agent != run.options.agent:
        if not stored or MASK not in stored or redact(agent, words=False) != stored:
            raise InputError(
                f"run {run.id} was of {stored or run.options.model}, and only its keys may differ. "
                "For another agent, start a new run.",
                "--agent",
            )
        run.options = replace(run.options, agent=agent)
        missing.pop("agent", None)
        (run.masks or {}).pop("agent", None)
    if "agent" in missing:
        raise InputError(
            f"run {run.id} had a key in --agent, which was not stored. Give it again, with the key "
            f"in place of {MASK}: everyrun resume {run.id} --agent {shlex.quote(stored or '')}"
        )
    if missing:
        flags = " and ".join(_FLAGS.get(name, name) for name in missing)
        raise InputError(
            f"run {run.id} had a key in {flags}, which was not stored. Give each again in a "
            f"variable whose name ends in SECRET: RUN_SECRET=KEY everyrun resume {run.id}"
        )
    remember_options(run.options, folder)
    return run


def lacks_what_is_graded(trial: Trial, missing: Collection[str]) -> bool:
    """Whether a value that `restored` did not find is in the trial's rows, calls or replies."""
    said = any(MASK in step.body for step in trial.steps if step.role == "assistant")
    return "changes" in missing or ("steps" in missing and said)


class Unmasking:
    """Sees to it that a mask is never graded in place of the value that it stands for."""

    def __init__(self, run: Run, suites: Sequence[Suite], force: bool, warnings: list[str]) -> None:
        self._run, self._force, self._warnings = run, force, warnings
        then = [each.hash for each in run.suites], run.models.get("judge", {}).get("model")
        judge = run.options.judge_model and resolve(run.options.judge_model).name
        self.same_checks = then == ([suite.fingerprint.hash for suite in suites], judge)

    def trial(self, stored: Trial) -> tuple[Trial, bool]:
        """The trial with its values, and whether to grade it again. If not, its verdict stands."""
        if MASK not in encode([stored.steps, stored.changes]):
            return stored, True
        trial, missing = restored(stored)
        if missing and self.same_checks:
            return stored, False
        if lacks_what_is_graded(trial, missing):
            self._refuse(trial, sorted(set().union(*missing.values())))
        return trial, True

    def _refuse(self, trial: Trial, names: list[str]) -> None:
        if not self._force:
            which = f"the value of {' and '.join(names)}" if names else "the password"
            raise InputError(
                f'trial {trial.number} of "{trial.task}" wrote or said a password, which was not '
                f"stored, and the checks have changed. Put {which} as it was in run {self._run.id} "
                f"in a variable such as RUN_SECRET, or add --force to grade {MASK} in its place."
            )
        warning = f"Some trials were graded with {MASK} in place of a password that was not stored."
        if warning not in self._warnings:
            self._warnings.append(warning)
