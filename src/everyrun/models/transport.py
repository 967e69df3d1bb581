"""Carries a request to a provider: over one HTTP session for a whole run, or through LiteLLM."""

import asyncio
import os
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from io import BytesIO
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from everyrun.messages.json_text import encode_json
from everyrun.messages.values import pick
from everyrun.models.endpoint import Endpoint
from everyrun.records import VERSION, InputError, describe, is_loopback

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession


MAX_RESPONSE_BYTES = 32 * 2**20
_CONNECT_SECONDS = 20
_MOST_AS_BYTES = 2**20  # aiohttp warns about a larger body that is not a stream.
# macOS calls the idle time TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 5}

_REMOTE_TABLES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS")
_CODES = {
    "ContextWindowExceededError": "context_length_exceeded",
    "ContentPolicyViolationError": "content_filter",
    "BudgetExceededError": "insufficient_quota",
    "UnsupportedParamsError": "unsupported_parameter",
}


@dataclass(frozen=True, slots=True)
class ProviderResponse:
    status: int
    headers: Mapping[str, str]
    content: bytes


class NoResponse(Exception):
    """The connection was cut, the time ran out, or what came back was not HTTP."""


class Unreachable(NoResponse):
    """No connection could be made."""


def proxy_for(url: str) -> str | None:
    """The proxy that the environment names for this URL. Loopback never has one."""
    if is_loopback(url):
        return None
    from urllib.request import getproxies, proxy_bypass

    parts, proxies = urlsplit(url), getproxies()
    proxy = proxies.get(parts.scheme) or proxies.get("all")
    if not proxy or proxy_bypass(parts.netloc):
        return None
    if proxy.startswith("socks"):
        raise InputError("a SOCKS proxy is not supported. Set HTTPS_PROXY to an HTTP proxy.")
    return proxy if "://" in proxy else f"http://{proxy}"


class HttpClient:
    """One aiohttp session, opened at the first request."""

    def __init__(self) -> None:
        self._session: ClientSession | None = None
        self._proxy_for = cache(proxy_for)

    async def request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> ProviderResponse:
        """Send one request. A redirect is not followed, since the key would go with it."""
        import aiohttp

        try:
            async with (
                asyncio.timeout(seconds),
                self._open().request(
                    method,
                    url,
                    data=BytesIO(body) if body and len(body) >= _MOST_AS_BYTES else body,
                    headers=headers,
                    proxy=self._proxy_for(url),
                    allow_redirects=False,
                ) as response,
            ):
                return ProviderResponse(response.status, response.headers, await _read(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(str(error)) from None
        except TimeoutError:
            raise NoResponse(f"no answer in {seconds:g} s") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise NoResponse(describe(error)) from None

    def _open(self) -> "ClientSession":
        if self._session is None:
            import aiohttp

            self._session = aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, ttl_dns_cache=300, socket_factory=_socket),
                cookie_jar=aiohttp.DummyCookieJar(),
                headers={"Content-Type": "application/json", "User-Agent": f"everyrun/{VERSION}"},
                timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            )
        return self._session

    async def close(self) -> None:
        session, self._session = self._session, None
        if session is not None:
            await session.close()


def _socket(address: tuple[Any, ...]) -> socket.socket:
    """With keep-alive: a NAT may drop a long, silent request, and a dead peer must be noticed."""
    made = socket.socket(*address[:3])
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEP_ALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


async def _read(response: "ClientResponse") -> bytes:
    content = bytearray()
    async for chunk in response.content.iter_any():
        content += chunk
        if len(content) > MAX_RESPONSE_BYTES:
            raise NoResponse(f"the reply is over the limit of {MAX_RESPONSE_BYTES // 2**20} MiB")
    return bytes(content)


class LiteLLMClient:
    """Sends Chat Completions bodies through LiteLLM, and gives its results as HTTP responses."""

    def __init__(self, endpoint: Endpoint) -> None:
        # Read on import: without them it downloads tables and loads any .env file that it finds.
        for table in _REMOTE_TABLES:
            os.environ[f"LITELLM_LOCAL_{table}"] = "True"
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        try:
            import litellm
        except ImportError:
            fix = "it needs the litellm extra: run pip install '.[litellm]' in everyrun's folder"
            raise InputError(fix, endpoint.name) from None
        litellm.telemetry = False
        litellm.suppress_debug_info = True
        self._complete = litellm.acompletion
        self._options: dict[str, Any] = {"num_retries": 0, "max_retries": 0}
        if endpoint.base_url:
            self._options["api_base"] = endpoint.base_url

    async def request(self, body: dict[str, Any], seconds: float) -> ProviderResponse:
        try:
            async with asyncio.timeout(seconds):
                response = await self._complete(**{**self._options, **body})
        except TimeoutError:
            raise NoResponse(f"no answer in {seconds:g} s") from None
        except Exception as error:
            return _error_response(error)
        reply = response.model_dump(warnings=False)
        # LiteLLM says 0 for what it does not know.
        if not pick(reply, "usage/total_tokens"):
            reply["usage"] = None
        elif cost := pick(response, "_hidden_params/response_cost"):
            reply["usage"]["cost"] = cost
        return ProviderResponse(200, {}, encode_json(reply))


def _error_response(error: Exception) -> ProviderResponse:
    status = pick(error, "status_code")
    headers = pick(error, "litellm_response_headers") or pick(error, "response/headers") or {}
    code = _CODES.get(type(error).__name__) or pick(error, "code")
    body = encode_json({"error": {"message": str(error), "code": code}})
    return ProviderResponse(status if isinstance(status, int) else 400, headers, body)
