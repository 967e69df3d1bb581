"""One HTTP session for a whole run."""

import asyncio
import socket
from collections.abc import Mapping
from dataclasses import dataclass
from io import BytesIO
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from everyrun.models.endpoint import is_loopback
from everyrun.records import VERSION, InputError, describe

if TYPE_CHECKING:
    from aiohttp import ClientResponse, ClientSession

MAX_ANSWER_BYTES = 32 * 2**20
_CONNECT_SECONDS = 20
# macOS calls the idle time TCP_KEEPALIVE.
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 20, "TCP_KEEPCNT": 5}


@dataclass(frozen=True, slots=True)
class Answer:
    status: int
    headers: Mapping[str, str]
    content: bytes


class NoAnswer(Exception):
    """The connection was cut, the time ran out, or what came back was not HTTP."""


class Unreachable(NoAnswer):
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


class Http:
    def __init__(self) -> None:
        self._session: ClientSession | None = None
        self._proxies: dict[str, str | None] = {}

    async def request(
        self, url: str, headers: Mapping[str, str], body: bytes | None, seconds: float
    ) -> Answer:
        """POST the body, or GET. A redirect is not followed, since the key would go with it."""
        import aiohttp

        if url not in self._proxies:
            self._proxies[url] = proxy_for(url)
        try:
            async with (
                asyncio.timeout(seconds),
                self._open().request(
                    "GET" if body is None else "POST",
                    url,
                    data=None if body is None else _payload(body),
                    headers=headers,
                    proxy=self._proxies[url],
                    allow_redirects=False,
                ) as response,
            ):
                return Answer(response.status, response.headers, await _read(response))
        except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
            raise Unreachable(str(error)) from None
        except TimeoutError:
            raise NoAnswer(f"no answer in {seconds:g} s") from None
        except (aiohttp.ClientError, aiohttp.http.HttpProcessingError, OSError) as error:
            raise NoAnswer(describe(error)) from None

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
        if len(content) > MAX_ANSWER_BYTES:
            raise NoAnswer(f"the reply is over the limit of {MAX_ANSWER_BYTES // 2**20} MiB")
    return bytes(content)


def _payload(body: bytes) -> bytes | BytesIO:
    """aiohttp warns about a megabyte or more given as bytes."""
    return body if len(body) < 2**20 else BytesIO(body)
