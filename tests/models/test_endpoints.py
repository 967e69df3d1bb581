import socket
import subprocess
import sys
from types import SimpleNamespace

import pytest
from support.scripted import Raw, ScriptedServer, error

from everyrun.models.endpoint import resolve
from everyrun.models.protocols import ApiProtocol
from everyrun.models.transport import proxy_for
from everyrun.records import InputError, ModelSettings, Refused, Step

ASK = [Step("user", "Hello.")]


@pytest.mark.parametrize(
    ("spec", "environment", "url"),
    [
        ("openai/m", {}, "https://api.openai.com/v1/responses"),
        ("openai/m@https://api.openai.com/v1/", {}, "https://api.openai.com/v1/responses"),
        ("openai/m", {"OPENAI_BASE_URL": "http://h/v1"}, "http://h/v1/chat/completions"),
        ("openai/m@http://h/v1/responses", {}, "http://h/v1/responses"),
        ("compat/@cf/m@http://h/v1/chat/completions", {}, "http://h/v1/chat/completions"),
        ("anthropic/m@http://h", {}, "http://h/v1/messages"),
        ("anthropic/m@http://h/v1/", {}, "http://h/v1/messages"),
        ("groq/openai/m", {}, "https://api.groq.com/openai/v1/chat/completions"),
        ("ollama/m:8b", {"OLLAMA_HOST": "box"}, "http://box:11434/v1/chat/completions"),
        ("azure/d@https://h", {}, "https://h/openai/v1/chat/completions"),
        (
            "azure/d",
            {"AZURE_OPENAI_ENDPOINT": "https://h/", "OPENAI_API_VERSION": "2024-10-21"},
            "https://h/openai/deployments/d/chat/completions?api-version=2024-10-21",
        ),
        (
            "azure/d@https://h/openai/deployments/d/chat/completions?api-version=1",
            {},
            "https://h/openai/deployments/d/chat/completions?api-version=1",
        ),
        (
            "azure/d@https://h/openai/v1/",
            {"OPENAI_API_VERSION": "1"},
            "https://h/openai/v1/chat/completions",
        ),
    ],
)
def test_a_name_resolves_to_its_url(monkeypatch, spec, environment, url):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    endpoint = resolve(spec)
    assert ApiProtocol(endpoint.protocol, endpoint, ModelSettings()).url == url


@pytest.mark.parametrize(
    ("spec", "settings", "words"),
    [
        ("gpt-4o", {}, "PROVIDER/NAME"),
        ("", {}, "PROVIDER/NAME"),
        ("openai/", {}, "PROVIDER/NAME"),
        ("openai:gpt-4o", {}, 'Did you mean "openai/gpt-4o"'),
        ("antropic/m", {}, 'Did you mean "anthropic"'),
        ("compat/m", {}, "where it is served"),
        ("azure/m", {}, "AZURE_OPENAI_ENDPOINT"),
        ("compat/m@localhost:8000", {}, "must look like http"),
        ("compat/m@http://h:port", {}, "must look like http"),
        ("compat/m@ftp://h", {}, "must look like http"),
        ("openai/m@", {}, "must look like http"),
        ("groq/m", {"extra_body": {"n": 2}}, '"n" must be 1'),
        ("groq/m", {"extra_body": {"stream": True}}, '"stream"'),
        ("groq/m", {"extra_body": {"reasoning_format": "raw", "include_reasoning": 1}}, "not both"),
        ("groq/openai/gpt-oss-20b", {"reasoning_effort": "none"}, "low, medium, high"),
    ],
)
def test_a_wrong_name_or_setting_says_how_to_fix_it(models, spec, settings, words):
    with pytest.raises(InputError, match=words):
        models.get(spec, ModelSettings(**settings))


@pytest.mark.parametrize("value", ["", "two\nlines", "“quoted”"])
def test_a_missing_or_mangled_key_names_its_variable(models, monkeypatch, value):
    monkeypatch.setenv("GROQ_API_KEY", value)
    with pytest.raises(InputError, match="GROQ_API_KEY"):
        models.get("groq/m")


async def test_each_provider_gets_its_own_key_only(serve, key):
    sent = {}
    for name in ("openai", "azure", "compat"):
        model, server = serve(f"{name}/m", "ok")
        await model.complete(ASK)
        sent[name] = [header for header, value in server.headers[0].items() if key in value]
    assert sent == {"openai": ["Authorization"], "azure": ["api-key"], "compat": []}


async def test_credentials_in_a_url_are_sent_and_never_shown(models):
    with ScriptedServer(lambda body: error(401, "hunter22 and abcdef99")) as server:
        model = models.get(server.model.replace("//", "//me:hunter22@") + "?key=abcdef99")
        with pytest.raises(Refused, match=r"\[redacted\] and \[redacted\]"):
            await model.complete(ASK)
    assert model.name == server.model
    assert model.describe()["base_url"] == server.url
    assert server.headers[0]["Authorization"] == "Basic bWU6aHVudGVyMjI="
    assert server.paths == ["/v1/chat/completions?key=abcdef99"]


def test_proxies_are_honoured_but_never_for_loopback(monkeypatch):
    monkeypatch.setenv("https_proxy", "proxy.test:3128")
    monkeypatch.setenv("no_proxy", "inside.test")
    hosts = ["outside.test", "a.inside.test", "localhost:1", "127.0.0.2", "[::1]:1"]
    proxies = [proxy_for(f"https://{host}/v1") for host in hosts]
    assert proxies == ["http://proxy.test:3128", None, None, None, None]


@pytest.mark.parametrize(
    ("name", "listed"),
    [
        ("compat/m", ["m"]),
        ("compat/m", None),
        ("compat/m", []),
        ("compat/m", Raw("<html>")),
        ("compat/m", error(500)),
        ("compat/a/m", ["a/*"]),
        ("compat/any", Raw({"data": [{"id": "x.gguf", "owned_by": "llamacpp"}]})),
        ("openai/m", error(401, "Missing scopes: api.model.read")),
        ("ollama/m", ["m:latest"]),
        ("gemini/m", ["models/m"]),
        ("anthropic/claude-haiku-4-5", ["claude-haiku-4-5-20251001"]),
        ("openrouter/a/m:nitro", ["a/m"]),
        ("azure/my-deployment", ["gpt-4o"]),
    ],
)
async def test_verify_is_silent_and_free_unless_it_is_sure(serve, name, listed):
    model, server = serve(name, "ok", listed=listed)
    await model.verify()
    assert server.requests == []
    assert (await model.complete(ASK)).step.text == "ok"


@pytest.mark.parametrize(
    ("listed", "words"),
    [
        (["openai/gpt-oss-120b", "whisper"], 'Did you mean "openai/gpt-oss-120b"'),
        (error(401), "GROQ_API_KEY"),
    ],
)
async def test_verify_refuses_a_wrong_model_or_key(serve, listed, words):
    model, server = serve("groq/openai/gpt-oss-12b", "ok", listed=listed)
    for attempt in (model.verify, lambda: model.complete(ASK)):
        with pytest.raises(Refused, match=words):
            await attempt()
    assert server.requests == []


async def test_verify_says_when_nothing_answers(models):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        model = models.get(f"compat/m@http://127.0.0.1:{deaf.getsockname()[1]}/v1")
        with pytest.raises(InputError, match="nothing answers"):
            await model.verify()


def test_litellm_names_its_extra_when_missing(models, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    monkeypatch.setitem(sys.modules, "litellm", None)
    with pytest.raises(InputError, match=r"\.\[litellm\]"):
        models.get("litellm/bedrock/m")


async def test_litellm_runs_offline_and_leaves_retries_to_us(models, monkeypatch):
    class RateLimitError(Exception):
        status_code = 429

    asked, environment = [], {"EVERYRUN_BACKOFF_SECONDS": "0"}

    async def acompletion(**request):
        asked.append(request)
        if len(asked) == 1:
            raise RateLimitError
        reply = {
            "choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}],
            "usage": {"total_tokens": 0},
        }
        return SimpleNamespace(model_dump=lambda warnings: reply)

    stand_in = SimpleNamespace(acompletion=acompletion, telemetry=True)
    monkeypatch.setattr("os.environ", environment)
    monkeypatch.setitem(sys.modules, "litellm", stand_in)
    completion = await models.get("litellm/vertex_ai/m@2026").complete(ASK)
    assert (completion.step.text, completion.usage.tokens) == ("ok", None)
    assert [(each["model"], each["num_retries"]) for each in asked] == [("vertex_ai/m@2026", 0)] * 2
    assert (stand_in.telemetry, environment["LITELLM_LOCAL_MODEL_COST_MAP"]) == (False, "True")


def test_nothing_heavy_is_imported_until_it_is_needed():
    script = (
        "import sys, everyrun.models as m; m.Models().get('compat/m@http://127.0.0.1:1');"
        "print({'aiohttp', 'genai_prices', 'litellm'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
