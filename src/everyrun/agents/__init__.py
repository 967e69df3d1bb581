"""The agents that can be tested, and the simulated user that they talk to.

Start at `episode`: an `Agent` plays one `Episode`, which records its steps. Each kind of agent has
a file: `model` (the built-in tool loop), `scripted`, and the user's own `function`, `command` and
`remote`. Those three reach the episode through `api`, and `gateway` passes on their model calls.
`replay` follows a recorded trial.
"""

from pathlib import Path

from everyrun.agents.api import open_agent_api
from everyrun.agents.command import CommandAgent
from everyrun.agents.episode import Agent, Episode
from everyrun.agents.function import FunctionAgent, code_of, name_of
from everyrun.agents.gateway import NO_MODEL_CALL, GatewayAgent
from everyrun.agents.model import ModelAgent
from everyrun.agents.questions import asks_for_a_yes, reads_as_yes
from everyrun.agents.remote import RemoteAgent
from everyrun.agents.replay import CannotReplay, Replay
from everyrun.agents.scripted import Flaky, Noop, Reference, ScriptAgent
from everyrun.agents.user import ModelUser, ScriptedUser, User, solution_user
from everyrun.files import fingerprint, missing_file
from everyrun.models import Models
from everyrun.records import AgentConfig, AgentFunction, InputError, did_you_mean

SCRIPTED_AGENTS = {"reference": Reference, "noop": Noop, "flaky": Flaky}
"""The agents that call no model, by their names."""


def choose_agent(
    config: AgentConfig,
    folder: Path,
    models: Models,
    python: str | None,
    function: AgentFunction | None,
) -> Agent:
    """`function` is the agent itself, if it was given as one. Paths are relative to `folder`."""
    if config.model and not config.agent:
        return ModelAgent(models.get(config.model, config.settings))
    agent = _named_agent(config.agent or "", folder, models, python, function)
    if not config.uses_gateway:
        return agent
    if agent.scripted:
        raise InputError(
            f"{config.agent} is a script, and calls no model. Leave out --gateway and --model. The "
            "model that plays the user is --user-model."
        )
    return GatewayAgent(agent, config.model, folder, models)


def _named_agent(
    name: str, folder: Path, models: Models, python: str | None, function: AgentFunction | None
) -> Agent:
    if name in SCRIPTED_AGENTS:
        return SCRIPTED_AGENTS[name]()
    if name.startswith("cmd:"):
        return CommandAgent(name.removeprefix("cmd:"), python, folder, models.budget.charge)
    if name.startswith(("http://", "https://")):
        return RemoteAgent(name, models.budget.charge)
    if name.endswith(".py") and ":" not in name:
        raise InputError(f"name the function too, as in {name}:agent.", "--agent")
    if ":" not in name:
        hint = did_you_mean(name, SCRIPTED_AGENTS, only_near=True)
        raise InputError(
            f'"{name}" is not an agent. Give reference, noop, flaky, file.py:function, cmd:COMMAND '
            f"or a URL; for a model, use --model.{hint}"
        )
    source = name.rpartition(":")[0]
    if function is None and source.endswith(".py") and not (folder / source).is_file():
        raise missing_file(folder / source, "--agent")
    agent = FunctionAgent(name, folder, function, models.budget.charge)
    agent.code = fingerprint("the agent", folder, code_of(name, folder))
    return agent
