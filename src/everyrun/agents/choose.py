"""Turns `--agent` into an agent."""

import inspect
from pathlib import Path

from everyrun.agents.agent import Agent
from everyrun.agents.function import FunctionAgent
from everyrun.agents.scripted import Flaky, Noop, Reference
from everyrun.files import fingerprint
from everyrun.hosting import load_object, verify_agent
from everyrun.models import Models
from everyrun.records import AgentFunction, InputError, RunOptions, did_you_mean

_SCRIPTED = {"reference": Reference, "noop": Noop, "flaky": Flaky}


def name_of(function: AgentFunction) -> str:
    """How `--agent` would name a function. One with no such name cannot be resumed by it."""
    plain = inspect.unwrap(function)
    name = getattr(plain, "__qualname__", type(plain).__name__)
    code = getattr(plain, "__code__", None)
    return f"{code.co_filename if code else type(plain).__module__}:{name}"


def choose_agent(
    options: RunOptions, folder: Path, models: Models, function: AgentFunction | None = None
) -> Agent:
    """`function` is the agent itself, if it was given as one. Paths are relative to `folder`."""
    name = options.agent or ""
    if name in _SCRIPTED:
        return _SCRIPTED[name]()
    if ":" not in name:
        raise InputError(
            f'"{name}" is not an agent. Give reference, noop, flaky, file.py:function, cmd:COMMAND '
            f"or a URL; for a model, use --model.{did_you_mean(name, _SCRIPTED, only_near=True)}"
        )
    function = function or load_object(name, folder, "--agent")
    verify_agent(function, name)
    agent = FunctionAgent(function, models.charge)
    source = getattr(inspect.unwrap(function), "__globals__", {}).get("__file__")
    named = folder / name.rpartition(":")[0]
    agent.code = fingerprint("the agent", folder, [named, Path(source or named)])
    return agent
