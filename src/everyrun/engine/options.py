"""Makes a run's options from what the user gave, and refuses those that cannot work."""

import math
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from everyrun.credentials import remember_secrets
from everyrun.engine.participants import SCRIPT
from everyrun.options import OPTIONS
from everyrun.records import InputError, ModelSettings, RunOptions, did_you_mean
from everyrun.sandbox import FAULTS, trials_that_fit
from everyrun.stats import parse_gate
from everyrun.suites import Suite
from everyrun.suites.secrets import remember_env_files

MAX_PLANNED = 1_000_000

FLAGS_WITH_KEYS = {
    "agent": "--agent",
    "model": "--model",
    "user_model": "--user-model",
    "judge_model": "--judge-model",
    "cluster": "--cluster",
    "settings": "--extra-body",
    "env": "--env",
}
"""By field of `RunOptions`, the flags in which a user may write a credential."""


def new_options(given: Mapping[str, Any]) -> RunOptions:
    """The defaults with these keywords of `everyrun.run` applied, and `python` found."""
    options = RunOptions().but(**{**given, "python": find_python(given.get("python"))})
    for name, value in options.env.items():
        if not (isinstance(name, str) and re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name)):
            raise InputError("a name has letters, digits and _, and no digit first.", "--env")
        if not isinstance(value, str) or "\0" in value:
            raise InputError(f"the value of {name} must be a text with no NUL.", "--env")
    if options.label is not None and options.label.strip() in ("", "latest"):
        raise InputError('a label cannot be empty, or "latest".', "--label")
    return options


def find_python(given: str | Path | None) -> str | None:
    """An interpreter, by path, by name or by its environment's folder. Links are not followed."""
    if given is None:
        return None
    path = Path(given).expanduser()
    if not (found := shutil.which(path / "bin" / "python") or shutil.which(path)):
        raise InputError(f"{given} is not a Python interpreter that can be run.", "--python")
    return str(Path(found).absolute())


def verify_options(options: RunOptions) -> None:
    """Raise InputError, in the words of the command line, if the options cannot work."""
    if not options.model and not options.agent:
        raise InputError("say what to test: --model PROVIDER/NAME, or --agent.")
    if options.gateway and not options.agent:
        raise InputError(
            "--gateway is for the calls of your own agent. Add --agent, or leave it out."
        )
    if options.agent and options.settings != ModelSettings():
        raise InputError(
            "--temperature and the other request options apply to --model only, and with no "
            "--agent: your agent writes its own requests."
        )
    has_script = (options.user_model or options.model) in (None, SCRIPT)
    if has_script and options.user_temperature is not None:
        raise InputError("no model plays the user. Give --user-model.", "--user-temperature")
    if options.cluster and (options.processes or 1) > 1:
        raise InputError("give --cluster or --processes, not both. Start more Dask workers.")
    if options.against and options.stop_early:
        raise InputError(
            "--against needs the trials that --stop-early skips. Leave out --stop-early: --against "
            "stops the run by itself."
        )
    for declared in OPTIONS.values():
        flag, value, most = declared.flags[-1], declared.value_in(options), declared.most
        if most and value is not None and not (0 < value <= most and math.isfinite(value)):
            bound = f" and at most {most:,}" if math.isfinite(most) else ""
            raise InputError(f"{flag} must be more than 0{bound}, and is {value:g}.")
    for kind in options.faults:
        if kind not in FAULTS:
            raise InputError(f'there is no fault "{kind}".{did_you_mean(kind, FAULTS)}', "--fault")
    for text in options.require:
        parse_gate(text).validate(options)


def verify_size(trials: int) -> None:
    if trials > MAX_PLANNED:
        raise InputError(
            f"this run would have {trials:,} trials, and the most is {MAX_PLANNED:,}. Lower -n, or "
            "split it with --task."
        )


def uses_workers(options: RunOptions) -> bool:
    """Whether the trials are played on Dask, and not in this process."""
    return bool(options.cluster) or (options.processes or 1) > 1


def jobs_that_fit(options: RunOptions, suites: Sequence[Suite]) -> int:
    """-j, within the backends' capacity and the limit on open files. The suites must be started."""
    capacities = [suite.environment.backend.capacity for suite in suites]
    files = None if options.cluster else trials_that_fit() * (options.processes or 1)
    return min(filter(None, [options.jobs, files, *capacities]))


def remember_options(options: RunOptions, folder: Path = Path()) -> None:
    """From now on, mask the credentials in a run's flags and in the `.env` beside its agent."""
    given = {flag: getattr(options, name) for name, flag in FLAGS_WITH_KEYS.items()}
    agent = (options.agent or "").removeprefix("cmd:")
    remember_secrets(given | {"--agent": agent})
    remember_secrets(options.settings.extra_body)
    files = (folder / word for word in (agent.rpartition(":")[0], *agent.split()))
    remember_env_files(folder, *(path.parent for path in filter(os.path.isfile, files)))
