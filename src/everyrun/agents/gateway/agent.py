"""A user's own agent, with its model calls passed through everyrun."""

import copy
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from everyrun.agents.episode import Agent, Episode
from everyrun.agents.gateway.providers import GATEWAY_KEY, Providers
from everyrun.agents.gateway.server import TrialGateway
from everyrun.agents.replay import CannotReplay, Replay
from everyrun.models import Models, resolve
from everyrun.records import InputError, Mark, Outage, Refused
from everyrun.sandbox import Environment
from everyrun.tools import TrialRouter

NO_MODEL_CALL = (
    "the agent made no call through the gateway. Its client must take its address from "
    "OPENAI_BASE_URL or ANTHROPIC_BASE_URL, or else from EVERYRUN_MODEL_URL, "
    "conversation.model_url or X-Everyrun-Model-Url"
)


class GatewayAgent(Agent):
    """Plays another agent. Its calls go to `model`, or else to the provider that it would call."""

    external = True

    def __init__(self, agent: Agent, model: str | None, folder: Path, models: Models) -> None:
        self._agent, self._folder, self._models = agent, folder, models
        self.code = agent.code
        self._relay = models.relay(resolve(model)) if model else None
        if self._relay and self._relay.endpoint.provider == "litellm":
            raise InputError(
                "the gateway passes requests on as they are, and LiteLLM would rewrite them. Start "
                "LiteLLM's proxy, and give --model compat/NAME@URL.",
                model,
            )
        self._providers: dict[int, Providers] = {}
        """By the id of each suite's variables."""
        self._versions: set[str] = set()
        self._replay: Replay | None = None

    def following(self, replay: Replay) -> "GatewayAgent":
        """This agent for one trial, in which its model's replies come from a recording."""
        own = copy.copy(self)
        own._replay = replay
        return own

    def load(self, environments: Sequence[Environment]) -> None:
        for each in environments:
            each.isolate(agents=self._agent.can_isolate)
            folders = self._agent.code_folders or {self._folder}
            providers = Providers(self._models, self._relay, each.variables, folders)
            if self._agent.argv:
                providers.verify_program(self._agent.argv, self._folder)
            self._providers[id(each.variables)] = providers
        self._agent.load(environments)

    async def verify(self) -> None:
        await self._agent.verify()
        if self._relay:
            await self._relay.verify()

    def describe(self) -> dict[str, Any]:
        """For `Run.models`: the model that was asked for, if any, and those that answered."""
        endpoint = self._relay and self._relay.endpoint
        return {
            "model": endpoint and endpoint.name,
            "protocol": "gateway",
            "base_url": endpoint and endpoint.base_url,
            "versions": sorted(self._versions),
        }

    @asynccontextmanager
    async def observing(self, episode: Episode) -> AsyncIterator[None]:
        """Serve the episode's URL. On leaving, its trial has the steps that the gateway saw."""
        sandbox, trial = episode.sandbox, episode.trial
        providers = self._providers[id(sandbox.variables)]
        gateway, router = TrialGateway(episode, providers, self._replay), TrialRouter()
        try:
            async with router.listening(sandbox.slot.port() if sandbox.isolation.agents else 0):
                with router.serving(gateway.handle, sandbox.slot.token("model_url")) as url:
                    sandbox.model_url = f"{url}/v1"
                    sandbox.model_variables = providers.replacements(sandbox.model_url)
                    sandbox.model_variables |= self._keys_for_replay()
                    yield
        except (Refused, Outage) as error:
            # As when it took our key to its provider.
            if not gateway.was_called and not isinstance(error, CannotReplay):
                error.args = (f"{str(error).rstrip('.')}. Before that, {NO_MODEL_CALL}.",)
            raise
        finally:
            await gateway.close()
            self._versions.update(c.model for c in trial.model_calls if c.step and c.model)
        expects_calls = not self._replay or self._replay.recording.trial.model_calls
        if expects_calls and not gateway.was_called:
            trial.marks.append(Mark("no_model_call", NO_MODEL_CALL))
        gateway.verify_not_kept_waiting()

    def _keys_for_replay(self) -> dict[str, str]:
        """A replay needs no key, but a client will not start without one."""
        calls = self._replay.recording.trial.model_calls if self._replay else []
        names = {"ANTHROPIC" if c.endpoint.startswith("messages") else "OPENAI" for c in calls}
        return {f"{name}_API_KEY": GATEWAY_KEY for name in sorted(names)}

    async def play(self, episode: Episode) -> None:
        await self._agent.play(episode)
