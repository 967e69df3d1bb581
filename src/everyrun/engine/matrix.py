"""Turns repeated options into a run for each combination, labels them, and loads their suites.

Runs with the same `--env` share loaded suites. The others share only the suites' templates.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from itertools import compress, product
from pathlib import Path
from typing import Any, NamedTuple

from everyrun.credentials import redact
from everyrun.engine.options import new_options, remember_options
from everyrun.engine.startup import load_suites, refuse_shared_readers
from everyrun.environ import giving
from everyrun.records import AgentFunction, InputError, Run, RunOptions
from everyrun.suites import Suite

MAX_RUNS = 100
_LONGEST_VALUE = 40
"""Of a variable, in a label."""


class RunRequest(NamedTuple):
    """One run to make or resume, with its suites loaded."""

    options: RunOptions
    suites: Sequence[Suite]
    function: AgentFunction | None = None
    """The agent, if it was given as a function."""
    run: Run | None = None
    """The run to resume, or one that brings a new run's origin."""


def matrix_options(given: Mapping[str, Any]) -> list[RunOptions]:
    """The options of each run. In `given`, "agent", "model" and "env" are lists of texts."""
    agents, models = (list(dict.fromkeys(given.get(name) or [None])) for name in ("agent", "model"))
    variables = read_variables(given.get("env", ()))
    combinations = []
    for agent, model, *values in product(agents, models, *variables.values()):
        env = dict(zip(variables, values, strict=True))
        combinations.append({"agent": agent, "model": model, "env": env})
        if len(combinations) > MAX_RUNS:
            raise InputError(f"these options make over {MAX_RUNS} runs. Repeat fewer of them.")
    shared = {"user_model": given.get("user_model") or models[0]} if models[1:] else {}
    # Two Python agents in one process would share any modules that have the same name.
    in_python = [a for a in agents if a and ":" in a and not re.match("cmd:|https?://", a)]
    if in_python[1:] or any(values[1:] for values in variables.values()):
        shared["isolate"] = True
    matrix = [new_options({**given, **shared, **each}) for each in combinations]
    return _labelled(matrix) if matrix[1:] else matrix


def read_variables(assignments: Iterable[str]) -> dict[str, list[str]]:
    """By name, the different values that these NAME=VALUE give."""
    variables: dict[str, list[str]] = {}
    for assignment in dict.fromkeys(assignments):
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError("write NAME=VALUE, as in --env PROMPT=short.", "--env")
        variables.setdefault(name, []).append(value)
    return variables


def single_variables(assignments: Iterable[str]) -> dict[str, str]:
    """The values by name, for a command that makes no matrix. Raises InputError if one has two."""
    variables = read_variables(assignments)
    for name, values in variables.items():
        if values[1:]:
            raise InputError(f"{name} has two values. Give one: only `run` plays each.", "--env")
    return {name: value for name, (value,) in variables.items()}


def _labelled(matrix: Sequence[RunOptions]) -> list[RunOptions]:
    """Each with a label of its own: `--label`, and then what sets it apart from the others."""
    for options in matrix:
        remember_options(options)
    values = zip(*((each.agent, each.model, *each.env.values()) for each in matrix), strict=True)
    differs = [len(set(column)) > 1 for column in values]
    labels = [
        " ".join(filter(None, [options.label, *compress(_label_parts(options), differs)]))
        for options in matrix
    ]
    return [
        options.but(label=f"{label} #{number}" if labels.count(label) > 1 else label)
        for number, (options, label) in enumerate(zip(matrix, labels, strict=True), 1)
    ]


def _label_parts(options: RunOptions) -> list[str]:
    parts = [redact(options.agent or ""), redact(options.model or "")]
    for name, value in options.env.items():
        text = " ".join(redact(f"{name}={value}").split())  # Masked first: half a key is not found.
        most = len(name) + 1 + _LONGEST_VALUE
        parts.append(f"{text[:most]}…" if text[most:] else text)
    return parts


def load_matrix(
    sources: Sequence[str | Path | Suite], matrix: Sequence[RunOptions]
) -> list[RunRequest]:
    """Load the suites once for each set of variables. Raises InputError."""
    first = matrix[0].env
    varying = {name for each in matrix for name in first if each.env.get(name) != first[name]}
    loaded: dict[tuple[str, ...], list[Suite]] = {}
    for options in matrix:
        if tuple(options.env.values()) in loaded:
            continue
        remember_options(options)
        with giving(options.env):
            suites = load_suites(sources, options.python, options.isolate, options.tasks_from)
        for suite, earliest in zip(suites, next(iter(loaded.values()), suites), strict=True):
            refuse_shared_readers(suite, varying)
            if suite is not earliest:
                suite.environment.share_template(earliest.environment, varying)
        loaded[tuple(options.env.values())] = suites
    return [RunRequest(options, loaded[tuple(options.env.values())]) for options in matrix]
