"""The official SDK's client, for HTTP, with its sessions, streams and protocol revisions."""

import asyncio
import json
import logging
from collections.abc import Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, suppress
from functools import cache
from typing import Any

import httpx2
from mcp import Client, MCPError, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared import exceptions

from everyrun.processes import RpcError
from everyrun.records import VERSION, InfrastructureError, ToolSpec, describe, is_loopback
from everyrun.tools.loopback import is_listening
from everyrun.tools.mcp_servers.connection import Message, encode, list_tools

_SECONDS_TO_CLOSE = 2.0
_LARGEST_EVENT = 256 * 2**20
_REPLY_TYPES = ("application/json", "text/event-stream")
_tls = cache(httpx2.create_ssl_context)
_LOST = (exceptions.ConnectionClosedError, exceptions.SessionNotFoundError)

# Without a handler, the SDK prints a traceback for each failure that is already in a trial's error.
logging.getLogger("mcp").addHandler(logging.NullHandler())


class SdkClient:
    """An `McpClient` over streamable HTTP or server-sent events."""

    stray = ()

    def __init__(self, url: str, headers: Mapping[str, str], sse: bool, starting: bool) -> None:
        """`starting` means that the server may not be listening yet."""
        self._url = url
        self._headers = headers
        self._sse = sse
        self._starting = starting
        self._refusal: str | None = None
        self._closing = asyncio.Event()
        self._ready: asyncio.Future[Client] = asyncio.get_running_loop().create_future()
        # A task of its own, since the SDK cancels the task that holds it when a transport fails.
        self._holding = asyncio.create_task(self._hold())

    async def start(self) -> list[ToolSpec]:
        return await list_tools(lambda at: self._ask(lambda client: client.list_tools(cursor=at)))

    async def call_tool(self, name: str, arguments: Mapping[str, Any]) -> Message:
        plain = json.loads(encode(arguments))
        return await self._ask(
            lambda client: client.session.call_tool(name, plain, allow_input_required=True)
        )

    async def close(self) -> None:
        self._closing.set()
        try:
            if self._ready.done():
                await asyncio.wait([self._holding], timeout=_SECONDS_TO_CLOSE)
        finally:
            self._holding.cancel()
            await asyncio.wait([self._holding], timeout=_SECONDS_TO_CLOSE)

    async def _ask(self, request: Callable[[Client], Awaitable[types.Result]]) -> Message:
        async def ask() -> Message:
            client = await asyncio.shield(self._ready)
            self._refusal = None
            try:
                result = await request(client)
            except Exception as error:
                if _is_an_answer(error) and not self._refusal:
                    raise RpcError(str(error)) from None
                raise InfrastructureError(self._problem(error)) from None
            return result.model_dump(mode="json", by_alias=True, exclude_none=True)

        asking = asyncio.create_task(ask())
        either: list[asyncio.Future[Any]] = [asking, self._holding]
        try:
            await asyncio.wait(either, return_when="FIRST_COMPLETED")
            if not asking.done():
                raise InfrastructureError(self._holding.result())
            return asking.result()
        finally:
            asking.cancel()

    async def _hold(self) -> str:
        """Keeps the connection open, and returns why it ended."""
        try:
            while self._starting and not await is_listening(self._url):
                await asyncio.sleep(0.02)
            async with AsyncExitStack() as stack:
                client = Client(
                    await self._transport(stack),
                    mode="legacy" if self._sse else "auto",
                    client_info=types.Implementation(name="everyrun", version=VERSION),
                    validate_tool_results=False,
                    cache=None,
                )
                self._ready.set_result(await stack.enter_async_context(client))
                await self._closing.wait()
        except Exception as error:
            return self._problem(error)
        return "was disconnected"

    async def _transport(self, stack: AsyncExitStack) -> Any:
        if self._sse:
            return sse_client(
                self._url, httpx_client_factory=self._http, max_sse_event_size=_LARGEST_EVENT
            )
        http = await stack.enter_async_context(self._http())
        return streamable_http_client(
            self._url, http_client=http, max_sse_event_size=_LARGEST_EVENT
        )

    def _http(self, *_: Any, **__: Any) -> httpx2.AsyncClient:
        return httpx2.AsyncClient(
            headers=self._headers,
            timeout=httpx2.Timeout(None, connect=30),
            verify=_tls(),
            trust_env=not is_loopback(self._url),
            event_hooks={"response": [self._on_response]},
        )

    async def _on_response(self, response: httpx2.Response) -> None:
        """The SDK words a gateway's 502 as a JSON-RPC error, which would pass for the tool's."""
        request = response.request
        sent = json.loads(await request.aread()) if request.method == "POST" else {}
        if "id" not in sent or "method" not in sent:
            return
        kind = response.headers.get("content-type", "").lower().partition(";")[0]
        if response.is_success:
            is_mcp = self._sse or (response.status_code != 202 and kind in _REPLY_TYPES)
        else:
            is_mcp = _is_an_error_reply(await response.aread())
        status = f"HTTP {response.status_code} {response.reason_phrase}"
        self._refusal = None if is_mcp else f"answered {status}, and not in MCP,"

    def _problem(self, error: BaseException) -> str:
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, httpx2.HTTPStatusError):  # Its text has the URL, and any key in it.
            return f"answered HTTP {error.response.status_code} {error.response.reason_phrase}"
        return self._refusal or f"failed ({describe(error)})"


def _is_an_error_reply(body: bytes) -> bool:
    with suppress(ValueError, TypeError, LookupError):
        reply = json.loads(body)
        return bool(reply["jsonrpc"] and reply["error"] and reply["id"] is not None)
    return False


def _is_an_answer(error: Exception) -> bool:
    """Whether the server sent this error. The SDK makes one up for a reply that it cannot read."""
    if not isinstance(error, MCPError) or isinstance(error, _LOST):
        return False
    return error.code != types.PARSE_ERROR
