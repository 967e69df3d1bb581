"""A free check before a run: the server answers, accepts the key and has the model."""

import re
from fnmatch import fnmatchcase
from typing import Any

from everyrun.messages.json_text import decode_json
from everyrun.messages.values import pick
from everyrun.models.endpoint import Endpoint
from everyrun.models.failures import ProviderFailure, classify
from everyrun.models.transport import HttpClient, NoResponse, ProviderResponse, Unreachable
from everyrun.records import InputError, did_you_mean

_SECONDS = 10.0
_VERSION = re.compile(r"(-\d{8}|-0|[-:]latest)$")


async def find_refusal(http: HttpClient, endpoint: Endpoint) -> ProviderFailure | None:
    """Why the provider would refuse every call, if its list of models shows that it would."""
    if endpoint.provider == "litellm":
        return None
    # OpenRouter shows its list to anyone.
    routes = {"openrouter": ["key", "models"], "anthropic": ["models?limit=1000"]}
    for route in routes.get(endpoint.provider, ["models"]):
        response = await _get(http, endpoint, route)
        if response is None:
            return None
        # A key may be allowed to call models and not to list them.
        if response.status in (400, 401) and b"scope" not in response.content:
            failure = classify(response)
            return failure if failure.kind == "key" else None
    listing = decode_json(response.content) if response and response.status == 200 else None
    return _missing(endpoint, listing)


async def _get(http: HttpClient, endpoint: Endpoint, route: str) -> ProviderResponse | None:
    url = endpoint.url(route.partition("?")[0] if endpoint.query else route)
    try:
        return await http.request("GET", url, endpoint.headers, None, _SECONDS)
    except Unreachable as error:
        if endpoint.hosted:
            return None
        problem = f"nothing answers at {endpoint.base_url} ({error})."
        raise InputError(
            endpoint.message(f"{problem} Start the server, or correct the URL.")
        ) from None
    except NoResponse:
        return None


def _missing(endpoint: Endpoint, listing: Any) -> ProviderFailure | None:
    entries = pick(listing, "data")
    # Azure lists models, and is called by the name of a deployment.
    if not isinstance(entries, list) or pick(listing, "has_more") or endpoint.provider == "azure":
        return None
    if any(pick(entry, "owned_by") == "llamacpp" for entry in entries):
        return None
    names = [
        name.removeprefix("models/")
        for entry in entries
        if isinstance(name := pick(entry, "id"), str) and pick(entry, "active") is not False
    ]
    if not names or any(_same(endpoint, name) for name in names):
        return None
    hint = did_you_mean(endpoint.model, names)
    return ProviderFailure("model", f'"{endpoint.model}" is not among the models on offer.{hint}')


def _same(endpoint: Endpoint, listed: str) -> bool:
    wanted, listed = endpoint.model.removeprefix("models/").lower(), listed.lower()
    if endpoint.provider == "openrouter":
        # Routing suffixes such as ":nitro", and presets, are not listed.
        return wanted.partition(":")[0] == listed.partition(":")[0] or "@preset/" in wanted
    aliases = (wanted, re.sub(r"(-0|[-:]latest)$", "", wanted))
    return _VERSION.sub("", listed) in aliases or wanted == listed or fnmatchcase(wanted, listed)
