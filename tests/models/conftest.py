import os
from contextlib import AsyncExitStack

import pytest
from support.scripted import ScriptedServer, in_order

from everyrun.models import Models
from everyrun.models.endpoint import PROVIDERS
from everyrun.records import ModelSettings


@pytest.fixture(autouse=True)
def key(monkeypatch):
    """Every provider has this key and no base URL or proxy, and back-off takes no time."""
    key = "sk-test-0123456789"
    for name in list(os.environ):
        if name.upper().endswith(("_PROXY", "_API_VERSION")) or name.startswith("EVERYRUN_"):
            monkeypatch.delenv(name)
    for provider in PROVIDERS.values():
        for name in provider.url_variables + provider.key_variables:
            monkeypatch.delenv(name, raising=False)
        if provider.needs_key:
            monkeypatch.setenv(provider.key_variables[0], key)
    monkeypatch.setenv("EVERYRUN_BACKOFF_SECONDS", "0")
    return key


@pytest.fixture
async def models():
    async with Models() as models:
        yield models


@pytest.fixture
async def serve(models):
    """serve(name, *replies) gives a model and its server. One reply may be a `respond` function."""
    async with AsyncExitStack() as stack:

        def serve(name, *replies, listed=None, path="", using=models, **settings):
            respond = replies[0] if callable(replies[0]) else in_order(*replies)
            server = stack.enter_context(ScriptedServer(respond, models=listed))
            return using.get(f"{name}@{server.url}{path}", ModelSettings(**settings)), server

        yield serve
