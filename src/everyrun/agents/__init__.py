"""The agents that can be tested, the simulated user, and the episode in which they meet."""

from everyrun.agents.agent import Agent
from everyrun.agents.choose import choose_agent, name_of
from everyrun.agents.episode import Episode
from everyrun.agents.gateway import open_gateway
from everyrun.agents.model_loop import ModelAgent
from everyrun.agents.mutants import MutantKind, as_script, find_mutants, other_key, other_value
from everyrun.agents.scripted import Flaky, Noop, Reference, Replay
from everyrun.agents.user import ModelUser, ScriptedUser, User

__all__ = [
    "Agent",
    "Episode",
    "Flaky",
    "ModelAgent",
    "ModelUser",
    "MutantKind",
    "Noop",
    "Reference",
    "Replay",
    "ScriptedUser",
    "User",
    "as_script",
    "choose_agent",
    "find_mutants",
    "name_of",
    "open_gateway",
    "other_key",
    "other_value",
]
