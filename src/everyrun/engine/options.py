"""Refuses options that cannot work, in the words of the command line."""

import math
import shutil
from collections.abc import Sequence
from pathlib import Path

from everyrun.records import InputError, ModelSettings, RunOptions, did_you_mean
from everyrun.sandbox import FAULTS, trials_that_fit
from everyrun.stats import parse_gate
from everyrun.suites import Suite

MAX_TRIALS = 10_000
MAX_PLANNED = 1_000_000
MAX_JOBS = 10_000
MAX_PROCESSES = 256


def find_python(given: str | Path | None) -> str | None:
    """An interpreter, by path, by name or by its environment's folder. Links are not followed."""
    if given is None:
        return None
    path = Path(given).expanduser()
    if not (found := shutil.which(path / "bin" / "python") or shutil.which(path)):
        raise InputError(f"{given} is not a Python interpreter that can be run.", "--python")
    return str(Path(found).absolute())


def verify_options(options: RunOptions) -> None:
    if not options.model and not options.agent:
        raise InputError("say what to test: --model PROVIDER/NAME, or --agent.")
    if options.model and options.agent:
        raise InputError(
            "give --model or --agent, not both. The model that plays the user is --user-model."
        )
    if options.agent and options.settings != ModelSettings():
        raise InputError("--temperature and the other request options apply to --model only.")
    if options.cluster and (options.processes or 1) > 1:
        raise InputError("give --cluster or --processes, not both. Start more Dask workers.")
    limits = options.limits
    for flag, value, most in (
        ("-n", options.trials, MAX_TRIALS),
        ("-j", options.jobs, MAX_JOBS),
        ("--processes", options.processes, MAX_PROCESSES),
        ("--max-turns", limits.turns, math.inf),
        ("--max-calls", limits.calls, math.inf),
        ("--trial-timeout", limits.seconds, math.inf),
        ("--tool-timeout", limits.tool_seconds, math.inf),
        ("--max-tokens", options.settings.max_tokens, math.inf),
        ("--max-cost", options.max_cost, math.inf),
        ("--max-time", options.max_seconds, math.inf),
    ):
        if value is not None and not (0 < value <= most and math.isfinite(value)):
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


def jobs_that_fit(options: RunOptions, suites: Sequence[Suite]) -> int:
    """-j, within the backends' capacity and the limit on open files. The suites must be started."""
    capacities = [suite.environment.backend.capacity for suite in suites]
    files = None if options.cluster else trials_that_fit() * (options.processes or 1)
    return min(filter(None, [options.jobs, files, *capacities]))
