"""The three model APIs, with the route and parameters of each. `messages` has their messages."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from everyrun.messages.dialects import anthropic, chat, responses
from everyrun.messages.protocol import outgoing_steps, without_prefill
from everyrun.messages.tool_schemas import OfferedTools
from everyrun.messages.values import JsonObject
from everyrun.models.endpoint import PROVIDERS, ROUTES, Endpoint, ProtocolName, provider_and_model
from everyrun.records import InputError, ModelSettings, Step, did_you_mean

_MAX_TOKENS = 16_384
_CACHE = {"type": "ephemeral"}
# Up to Claude 4.5, thinking is asked for with a budget of tokens.
_BEFORE_ADAPTIVE = re.compile(r"claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)")
_NEVER_DISABLED = re.compile(r"claude-sonnet-5-5\b")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 12_288}


class ApiProtocol:
    """Writes one model's request bodies, and reads its response bodies."""

    def __init__(self, name: ProtocolName, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.read_response, own_parameters = _PROTOCOLS[name]
        self.name, self.endpoint, self.url = name, endpoint, endpoint.url(ROUTES[name])
        self.author = f"{name} {endpoint.name}"
        """Marks the steps that this model wrote in this protocol."""
        usual = PROVIDERS[endpoint.provider].token_limit
        self.token_limit = "max_output_tokens" if name == "responses" else usual
        """The name of the parameter that limits a reply."""
        ours = {"temperature": settings.temperature, self.token_limit: settings.max_tokens}
        chosen = _merge_patch({}, ours | own_parameters(endpoint, settings))
        self.parameters = _merge_patch(chosen, settings.extra_body)

    def write_request(self, steps: Sequence[Step], tools: OfferedTools) -> JsonObject:
        provider, model = self.endpoint.provider, self.endpoint.model
        return _request(self.author, provider, model, self.parameters, steps, tools)


def request_for(
    reply: Step, history: Sequence[Step], tools: OfferedTools, described: Mapping[str, Any]
) -> JsonObject | None:
    """The body of the request that a model answered with `reply`, written again.

    `described` is what `Model.describe` gave. None if that is not the reply's model and protocol.
    """
    raw, author = reply.raw or {}, f"{described.get('protocol')} {described.get('model')}"
    if raw.get("source") != author:
        return None
    provider, model = provider_and_model(described["model"])
    parameters = described["parameters"] | raw.get("parameters", {})
    return _request(author, provider, model, parameters, history, tools)


def _request(
    author: str,
    provider: str,
    model: str,
    parameters: JsonObject,
    steps: Sequence[Step],
    tools: OfferedTools,
) -> JsonObject:
    protocol = author.partition(" ")[0]
    sent = list(outgoing_steps(map(tools.outgoing, steps), author))
    if provider == "anthropic" or "claude" in model.lower():
        sent = list(without_prefill(sent))
    if protocol == "responses":
        body = responses.write_request(sent, tools.specs)
    elif protocol == "anthropic-messages":
        body = anthropic.write_request(sent, tools.specs, parameters.get("cache_control"))
    else:
        body = chat.write_request(sent, tools.specs, provider)
    return {"model": model, **body, **parameters}


def _chat_parameters(endpoint: Endpoint, settings: ModelSettings) -> JsonObject:
    effort, parameters = settings.reasoning_effort, dict(PROVIDERS[endpoint.provider].body)
    if endpoint.provider != "openrouter":
        return parameters | {"reasoning_effort": effort}
    if endpoint.model.startswith("anthropic/"):
        parameters["cache_control"] = _CACHE
    return parameters | {"reasoning": {"effort": effort} if effort else None}


def _responses_parameters(endpoint: Endpoint, settings: ModelSettings) -> JsonObject:
    """Nothing is stored on the server: each request holds the whole history."""
    if settings.reasoning_effort is None:
        return {"store": False}
    reasoning = {"effort": settings.reasoning_effort}
    return {"store": False, "reasoning": reasoning, "include": ["reasoning.encrypted_content"]}


def _anthropic_parameters(endpoint: Endpoint, settings: ModelSettings) -> JsonObject:
    thinking = _thinking(endpoint.model, settings.reasoning_effort)
    return {"max_tokens": settings.max_tokens or _MAX_TOKENS, "cache_control": _CACHE, **thinking}


def _thinking(model: str, effort: str | None) -> JsonObject:
    if effort is None:
        return {}
    if effort == "none":
        kind = "between_tools" if _NEVER_DISABLED.match(model) else "disabled"
        return {"thinking": {"type": kind}}
    if not _BEFORE_ADAPTIVE.match(model):
        return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
    if effort not in _BUDGETS:
        problem = f'{model} has no effort "{effort}".{did_you_mean(effort, _BUDGETS)}'
        raise InputError(problem, "--reasoning-effort")
    return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS[effort]}}


_PROTOCOLS = {
    "chat-completions": (chat.read_response, _chat_parameters),
    "responses": (responses.read_response, _responses_parameters),
    "anthropic-messages": (anthropic.read_response, _anthropic_parameters),
}


def _merge_patch(base: Mapping[str, Any], extra: Mapping[str, Any]) -> dict[str, Any]:
    """A JSON merge patch (RFC 7386): objects merge, and null removes a key."""
    result = dict(base)
    for key, value in extra.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, dict) and isinstance(result.get(key), dict):
            result[key] = _merge_patch(result[key], value)
        else:
            result[key] = value
    return result
