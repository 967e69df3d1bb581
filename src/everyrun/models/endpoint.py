"""From PROVIDER/NAME@BASE_URL and the environment to an address and a key."""

import base64
import ipaddress
import os
import re
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from everyrun.models.providers import PROVIDERS
from everyrun.records import InputError, did_you_mean, redact, remember_secrets

WireName = Literal["chat", "responses", "anthropic"]

# A name may hold an @ of its own, as Vertex's and Cloudflare's do.
_BEFORE_URL = re.compile(r"@(?=\w+:/|localhost|[\w.-]+:(?:\d|[^@]*@)|[\w-]+(?:\.[\w-]+)+(?:/|$)|$)")
_ROUTE = re.compile(r"/(chat/completions|responses|messages)$")
_SECRET_PARAMETER = re.compile(r"key|token|secret|sig|code|password", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Endpoint:
    name: str
    """The model as the user wrote it, without credentials."""
    provider: str
    model: str
    wire: WireName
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

    def say(self, text: str) -> str:
        """A message about this model."""
        return f"{self.name}: {self.clean(text)}"

    def clean(self, text: str) -> str:
        """The text as one printable line of bounded length, with no key in it."""
        line = "".join(filter(str.isprintable, " ".join(redact(text, self.secrets).split())))
        return line if len(line) <= 700 else f"{line[:500]} … {line[-200:]}"


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")
    return address.is_loopback or address.is_unspecified


def resolve(spec: str) -> Endpoint:
    head, *given = _BEFORE_URL.split(spec.strip(), maxsplit=1)
    provider, model = _split_name(head)
    address = given[0] if given else _address_from_environment(provider)
    if address is None and provider in ("azure", "compat"):
        variable = "".join(f", or set {name}" for name in PROVIDERS[provider].url_variables)
        raise InputError(f'say where it is served, as in "{head}@https://HOST/v1"{variable}.', head)
    default = PROVIDERS[provider].url
    chosen = default if address is None else address
    url = urlsplit("") if chosen is None else _parse_url(chosen, head)
    public = url._replace(netloc=url.netloc.rpartition("@")[2], query="", fragment="").geturl()
    base_url, query = _base_url(provider, public, url.query)
    hosted = base_url == default and provider != "ollama"
    key_variable, key = _key(provider, head)
    hidden = [value for name, value in parse_qsl(query) if _SECRET_PARAMETER.search(name)]
    hidden += [key, unquote(url.password or "")]
    remember_secrets({"--model": chosen, key_variable or "": key})
    return Endpoint(
        name=f"{head}@{public}" if given else head,
        provider=provider,
        model=model,
        wire=_wire(provider, public, hosted),
        base_url=base_url,
        hosted=hosted,
        key_variable=key_variable,
        query=query,
        headers=_headers(provider, key, url),
        # Placeholders such as "x" or "test" would mask parts of ordinary words.
        secrets=tuple(secret for secret in hidden if len(secret) > 5),
    )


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


def _address_from_environment(provider: str) -> str | None:
    values = (os.environ.get(name, "").strip() for name in PROVIDERS[provider].url_variables)
    address = next(filter(None, values), None)
    if address and provider == "ollama" and "://" not in address:
        return f"http://{address}" if re.search(r":\d+", address) else f"http://{address}:11434"
    return address


def _parse_url(address: str, head: str) -> SplitResult:
    try:
        url = urlsplit(address)
        usable = url.scheme in ("http", "https") and url.port != 0 and " " not in address
        usable = usable and address.isprintable()
        if usable and url.hostname and url.hostname.encode("idna"):
            return url
    except ValueError:
        pass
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


def _wire(provider: str, public: str, hosted: bool) -> WireName:
    if provider == "anthropic":
        return "anthropic"
    asked = public.rstrip("/").endswith("/responses") and provider != "litellm"
    return "responses" if asked or (provider == "openai" and hosted) else "chat"


def _key(provider: str, head: str) -> tuple[str | None, str]:
    variables = PROVIDERS[provider].key_variables
    for variable in variables:
        if key := os.environ.get(variable, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise InputError(f"{variable} holds a character that no key has. Copy it again.")
            return variable, key
    if PROVIDERS[provider].needs_key:
        raise InputError(f"no key. Set the environment variable {variables[0]}.", head)
    return next(iter(variables), None), ""


def _headers(provider: str, key: str, url: SplitResult) -> dict[str, str]:
    headers = {}
    if provider == "anthropic":
        headers = {"x-api-key": key, "anthropic-version": "2023-06-01"}
    elif provider == "azure":
        headers = {"api-key": key}
    elif key:
        headers = {"Authorization": f"Bearer {key}"}
    if provider == "openai":
        scopes = {"OpenAI-Organization": "OPENAI_ORG_ID", "OpenAI-Project": "OPENAI_PROJECT_ID"}
        headers |= {name: id.strip() for name, var in scopes.items() if (id := os.environ.get(var))}
    if url.username is not None:
        login = unquote(f"{url.username}:{url.password or ''}").encode()
        headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
    return headers
