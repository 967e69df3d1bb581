"""Turns `--agent` into an agent."""

import inspect
import re
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path

from everyrun.agents.agent import Agent
from everyrun.agents.command import CommandAgent
from everyrun.agents.function import FunctionAgent
from everyrun.agents.remote import RemoteAgent
from everyrun.agents.scripted import Flaky, Noop, Reference
from everyrun.files import fingerprint, missing_file, source_files
from everyrun.models import Models
from everyrun.records import AgentFunction, InputError, RunOptions, did_you_mean

_SCRIPTED = {"reference": Reference, "noop": Noop, "flaky": Flaky}


def name_of(function: AgentFunction) -> str:
    """How `--agent` would name a function. One with no such name cannot be resumed by it."""
    plain = inspect.unwrap(function)
    name = getattr(plain, "__qualname__", type(plain).__name__)
    if name.isidentifier() and getattr(plain, "__globals__", {}).get(name) is not function:
        name = f"<{name}>"  # The bare name is its class's, or that of the function that it wraps.
    code = getattr(plain, "__code__", None)
    return f"{code.co_filename if code else type(plain).__module__}:{name}"


def choose_agent(
    options: RunOptions, folder: Path, models: Models, function: AgentFunction | None = None
) -> Agent:
    """`function` is the agent itself, if it was given as one. Paths are relative to `folder`."""
    name = options.agent or ""
    if name in _SCRIPTED:
        return _SCRIPTED[name]()
    if name.startswith("cmd:"):
        return CommandAgent(name.removeprefix("cmd:"), options.python, folder, models.charge)
    if name.startswith(("http://", "https://")):
        return RemoteAgent(name, models.charge)
    if name.endswith(".py") and ":" not in name:
        raise InputError(f"name the function too, as in {name}:agent.", "--agent")
    if ":" not in name:
        raise InputError(
            f'"{name}" is not an agent. Give reference, noop, flaky, file.py:function, cmd:COMMAND '
            f"or a URL; for a model, use --model.{did_you_mean(name, _SCRIPTED, only_near=True)}"
        )
    source = name.rpartition(":")[0]
    if function is None and source.endswith(".py") and not (folder / source).is_file():
        raise missing_file(folder / source, "--agent")
    agent = FunctionAgent(name, folder, function, models.charge)
    agent.code = fingerprint("the agent", folder, _code_of(name, folder))
    return agent


def _code_of(name: str, folder: Path) -> list[Path]:
    """Found without importing it. A module may also be installed from another folder."""
    files = source_files(name, folder)
    with suppress(ImportError, ValueError):
        spec = None if any(map(Path.is_file, files)) else find_spec(re.split("[.:]", name)[0])
        if spec and spec.has_location and spec.origin:
            home = Path(spec.origin).parents[bool(spec.submodule_search_locations)]
            files = source_files(name, home)
    return files
