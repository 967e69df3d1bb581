"""The providers, and how PROVIDER/NAME@BASE_URL and the environment give an address and a key."""

import base64
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from everyrun.credentials import redact, remember_secrets
from everyrun.records import InputError, ModelSettings, did_you_mean, is_http

_RESERVED_KEYS = ("model", "messages", "input", "system", "tools", "stream")
_GPT_OSS_EFFORTS = ("low", "medium", "high")

ProtocolName = Literal["chat-completions", "responses", "anthropic-messages"]
ROUTES: dict[ProtocolName, str] = {
    "chat-completions": "chat/completions",
    "responses": "responses",
    "anthropic-messages": "messages",
}
_OPENAI_PROTOCOLS: tuple[ProtocolName, ...] = ("chat-completions", "responses")

# A name may hold an @ of its own, as Vertex's and Cloudflare's do.
_BEFORE_URL = re.compile(r"@(?=\w+:/|localhost|[\w.-]+:(?:\d|[^@]*@)|[\w-]+(?:\.[\w-]+)+(?:/|$)|$)")
_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")
_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|code|password", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Provider:
    url: str | None = None
    url_variables: tuple[str, ...] = ()
    key_variables: tuple[str, ...] = ()
    needs_key: bool = True
    seller: str | None = None
    """Its name in the table of prices."""
    token_limit: str = "max_tokens"
    """The name of the limit in a Chat Completions request."""
    body: dict[str, Any] = field(default_factory=dict)
    """Sent with every request."""
    protocols: tuple[ProtocolName, ...] = tuple(ROUTES)
    """Those that it may speak, which the gateway passes on to it."""


PROVIDERS = {
    "openai": Provider(
        "https://api.openai.com/v1",
        ("OPENAI_BASE_URL",),
        ("OPENAI_API_KEY",),
        seller="openai",
        protocols=_OPENAI_PROTOCOLS,
        token_limit="max_completion_tokens",
    ),
    "anthropic": Provider(
        "https://api.anthropic.com/v1",
        ("ANTHROPIC_BASE_URL",),
        ("ANTHROPIC_API_KEY",),
        seller="anthropic",
        protocols=("anthropic-messages",),
    ),
    "azure": Provider(
        url_variables=("AZURE_OPENAI_ENDPOINT",),
        key_variables=("AZURE_OPENAI_API_KEY", "AZURE_API_KEY"),
        seller="azure",
        protocols=_OPENAI_PROTOCOLS,
        token_limit="max_completion_tokens",
    ),
    "gemini": Provider(
        "https://generativelanguage.googleapis.com/v1beta/openai",
        key_variables=("GEMINI_API_KEY", "GOOGLE_API_KEY"),
        seller="google",
        protocols=("chat-completions",),
    ),
    "groq": Provider(
        "https://api.groq.com/openai/v1",
        key_variables=("GROQ_API_KEY",),
        seller="groq",
        protocols=_OPENAI_PROTOCOLS,
        token_limit="max_completion_tokens",
        # A call to a tool that does not exist then reaches us as what it is.
        body={"disable_tool_validation": True},
    ),
    "openrouter": Provider(
        "https://openrouter.ai/api/v1",
        key_variables=("OPENROUTER_API_KEY",),
        seller="openrouter",
        # Never cut the middle out of a prompt, drop a parameter, or fall back to another host.
        body={"transforms": [], "provider": {"require_parameters": True, "allow_fallbacks": False}},
    ),
    "deepseek": Provider(
        "https://api.deepseek.com/v1", key_variables=("DEEPSEEK_API_KEY",), seller="deepseek"
    ),
    "ollama": Provider(
        "http://127.0.0.1:11434/v1", ("OLLAMA_HOST",), ("OLLAMA_API_KEY",), needs_key=False
    ),
    "litellm": Provider(needs_key=False, seller="litellm", protocols=()),
    "compat": Provider(key_variables=("COMPAT_API_KEY",), needs_key=False),
}


def check_settings(provider: str, model: str, settings: ModelSettings) -> None:
    """Refuse what is known not to work. The provider itself judges the rest."""
    extra, effort = settings.extra_body, settings.reasoning_effort
    for key in _RESERVED_KEYS:
        if key in extra and (key != "stream" or extra[key]):
            raise InputError(f'"{key}" is set by everyrun. Remove it.', "--extra-body")
    if extra.get("n") not in (None, 1):
        raise InputError('"n" must be 1. Use -n to play more trials.', "--extra-body")
    if provider != "groq":
        return
    if "reasoning_format" in extra and "include_reasoning" in extra:
        problem = 'Groq takes "reasoning_format" or "include_reasoning", not both. Remove one.'
        raise InputError(problem, "--extra-body")
    if "gpt-oss" in model and effort is not None and effort not in _GPT_OSS_EFFORTS:
        problem = f'{model} has no effort "{effort}".{did_you_mean(effort, _GPT_OSS_EFFORTS)}'
        raise InputError(problem, "--reasoning-effort")


def ignores_temperature(provider: str, settings: ModelSettings) -> bool:
    thinks = settings.extra_body.get("thinking") != {"type": "disabled"}
    return provider == "deepseek" and thinks and settings.temperature is not None


@dataclass(frozen=True, slots=True)
class Endpoint:
    """Where a model is served, and the credentials for it."""

    name: str
    """The model as the user wrote it, without credentials."""
    provider: str
    model: str
    protocol: ProtocolName
    base_url: str
    hosted: bool
    """The provider's own service, as opposed to an address that the user chose or a local one."""
    key_variable: str | None
    query: str = field(repr=False)
    headers: dict[str, str] = field(repr=False)
    secrets: tuple[str, ...] = field(repr=False)

    def url(self, route: str) -> str:
        base = self.base_url
        if self.provider == "azure" and base.endswith("/openai") and route == "chat/completions":
            base += f"/deployments/{quote(self.model, safe='')}"
        return f"{base}/{route}?{self.query}" if self.query else f"{base}/{route}"

    def message(self, text: str) -> str:
        """The text after the model's name, safe to print."""
        return f"{self.name}: {self.printable(text)}"

    def printable(self, text: str) -> str:
        """The text as one printable line of bounded length, with no key in it."""
        line = "".join(filter(str.isprintable, " ".join(redact(text, self.secrets).split())))
        return line if len(line) <= 700 else f"{line[:500]} … {line[-200:]}"


def resolve(spec: str, variables: Mapping[str, str] = os.environ) -> Endpoint:
    """The endpoint that `spec` names. Raises InputError if it is malformed or has no key."""
    head, *given = _BEFORE_URL.split(spec.strip(), maxsplit=1)
    provider, model = _split_name(head)
    address = given[0] if given else _address_in(variables, provider)
    if address is None and provider in ("azure", "compat"):
        variable = "".join(f", or set {name}" for name in PROVIDERS[provider].url_variables)
        raise InputError(f'say where it is served, as in "{head}@https://HOST/v1"{variable}.', head)
    default = PROVIDERS[provider].url
    chosen = default if address is None else address
    url = urlsplit("") if chosen is None else _parse_url(chosen, head)
    public = url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()
    base_url, query = _base_url(provider, public, url.query)
    hosted = base_url == default and provider != "ollama"
    key_variable, key = _key(provider, head, variables)
    hidden = [value for name, value in parse_qsl(query) if _SECRET_PARAMETER.search(name)]
    hidden += [key, unquote(url.password or "")]
    remember_secrets({"--model": chosen, key_variable or "": key})
    return Endpoint(
        name=f"{head}@{public}" if given else head,
        provider=provider,
        model=model,
        protocol=_protocol(provider, public, hosted),
        base_url=base_url,
        hosted=hosted,
        key_variable=key_variable,
        query=query,
        headers=_headers(provider, key, url, variables),
        # Placeholders such as "x" or "test" would mask parts of ordinary words.
        secrets=tuple(secret for secret in hidden if len(secret) > 5),
    )


def provider_and_model(name: str) -> tuple[str, str]:
    """Of an endpoint's `name`. No key is needed."""
    return _split_name(_BEFORE_URL.split(name, maxsplit=1)[0])


def _split_name(head: str) -> tuple[str, str]:
    provider, slash, model = head.partition("/")
    if not slash or not model or "://" in head or re.search(r"\s", head):
        guess = head.replace(":", "/", 1)
        fits = not slash and guess.partition("/")[0] in PROVIDERS and "/" in guess
        raise InputError(
            f'"{redact(head)}" is not a model. Write PROVIDER/NAME or PROVIDER/NAME@BASE_URL.'
            + (f' Did you mean "{guess}"?' if fits else f" Providers: {', '.join(PROVIDERS)}.")
        )
    if provider not in PROVIDERS:
        hint = did_you_mean(provider.lower(), PROVIDERS)
        raise InputError(f'unknown provider "{provider}".{hint}', head)
    return provider, model


def _address_in(variables: Mapping[str, str], provider: str) -> str | None:
    values = (variables.get(name, "").strip() for name in PROVIDERS[provider].url_variables)
    address = next(filter(None, values), None)
    if address and provider == "ollama" and "://" not in address:
        return f"http://{address}" if re.search(r":\d+", address) else f"http://{address}:11434"
    return address


def _parse_url(address: str, head: str) -> SplitResult:
    with suppress(ValueError):  # A host name that cannot be encoded.
        if is_http(address) and address.isprintable() and " " not in address:
            url = urlsplit(address)
            if url.hostname and url.hostname.encode("idna"):
                return url
    raise InputError("the base URL must look like http://HOST:PORT/v1 or https://HOST/v1.", head)


def _base_url(provider: str, public: str, query: str) -> tuple[str, str]:
    if provider == "litellm":
        return public, query
    base = _ROUTE.sub("", public.rstrip("/"))
    if provider in ("anthropic", "ollama"):
        return base.removesuffix("/v1") + "/v1", query
    if provider != "azure" or base.endswith("/v1"):
        return base, query
    base = re.sub(r"/openai(/deployments/[^/]+)?$", "", base) + "/openai"
    version = os.environ.get("AZURE_OPENAI_API_VERSION") or os.environ.get("OPENAI_API_VERSION")
    if "api-version=" in query:
        return base, query
    if version:
        return base, "&".join(filter(None, [query, f"api-version={quote(version)}"]))
    return f"{base}/v1", query


def _protocol(provider: str, public: str, hosted: bool) -> ProtocolName:
    if provider == "anthropic":
        return "anthropic-messages"
    asked = public.rstrip("/").endswith("/responses") and provider != "litellm"
    return "responses" if asked or (provider == "openai" and hosted) else "chat-completions"


def _key(provider: str, head: str, variables: Mapping[str, str]) -> tuple[str | None, str]:
    names = PROVIDERS[provider].key_variables
    for variable in names:
        if key := variables.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{variable} holds a character that no key has. Copy it again.")
            return variable, key
    if PROVIDERS[provider].needs_key:
        raise InputError(f"no key. Set the environment variable {names[0]}.", head)
    return next(iter(names), None), ""


def _headers(
    provider: str, key: str, url: SplitResult, variables: Mapping[str, str]
) -> dict[str, str]:
    headers = {}
    if provider == "anthropic":
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif provider == "azure":
        headers = {"api-key": key}
    elif key:
        headers = {"Authorization": f"Bearer {key}"}
    if provider == "openai":
        scopes = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        headers |= {name: id.strip() for name, var in scopes.items() if (id := variables.get(var))}
    if url.username is not None:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    return headers
