"""One HTTP server on 127.0.0.1, on which each trial has unguessable paths while it lasts."""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterator, MutableMapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

if TYPE_CHECKING:
    from aiohttp import web

Message = MutableMapping[str, Any]
AsgiApp = Callable[..., Awaitable[None]]

_MAX_BODY_BYTES = 32 * 2**20
_FRAMING = (b"content-length", b"transfer-encoding", b"connection")


@dataclass(frozen=True, slots=True)
class Request:
    method: str
    path: str
    """As it was sent, after the secret part."""
    query: str
    headers: list[tuple[bytes, bytes]]
    body: bytes


@dataclass(slots=True)
class Response:
    status: int
    body: bytes = b""
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)


Handler = Callable[[Request], Awaitable[Response]]


class Loopback:
    """Listens from the first time that it is needed."""

    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._runner: web.ServerRunner | None = None
        self._starting = asyncio.Lock()

    async def start(self) -> None:
        from aiohttp import web

        async with self._starting:
            if self._runner is None:
                server = web.Server(self._handle, access_log=None)
                runner = web.ServerRunner(server, shutdown_timeout=0.1)
                await runner.setup()
                await web.TCPSite(runner, "127.0.0.1", 0, backlog=4096).start()
                self._runner = runner

    async def stop(self) -> None:
        if self._runner:
            await self._runner.cleanup()

    @contextmanager
    def serving(self, handler: Handler) -> Iterator[str]:
        """A base URL that reaches the handler, and is dead on leaving."""
        assert self._runner is not None
        token = secrets.token_hex(16)
        self._handlers[token] = handler
        try:
            yield f"http://127.0.0.1:{self._runner.addresses[0][1]}/{token}"
        finally:
            del self._handlers[token]

    async def _handle(self, request: "web.BaseRequest") -> "web.StreamResponse":
        from aiohttp import web

        token, _, path = request.rel_url.raw_path[1:].partition("/")
        body = b""
        if token in self._handlers:
            if request.headers.get("expect", "").lower() == "100-continue":
                await request.writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
            body = await request.clone(client_max_size=_MAX_BODY_BYTES).read()
        if (handler := self._handlers.get(token)) is None:
            return web.Response(status=404, text="There is no such trial, or it has ended.")
        headers = [(name.lower(), value) for name, value in request.raw_headers]
        query = request.rel_url.raw_query_string
        response = await handler(Request(request.method, f"/{path}", query, headers, body))
        reply = web.Response(status=response.status, body=response.body)
        for name, value in response.headers:
            if name.lower() not in _FRAMING:
                text = value.decode("latin-1")
                if name.lower() == b"location":  # The app does not know that it is under a prefix.
                    origin = f"http://{request.host}"
                    inside = text.removeprefix(origin)
                    text = f"{origin}/{token}{inside}" if inside.startswith("/") else text
                reply.headers.add(name.decode("latin-1"), text)
        return reply


async def call_app(app: AsgiApp, request: Request, state: dict[str, Any]) -> Response:
    """One request to an ASGI app, whose whole response is gathered."""
    scope = {
        "type": "http",
        "asgi": {"version": "3.0", "spec_version": "2.3"},
        "http_version": "1.1",
        "method": request.method,
        "scheme": "http",
        "path": unquote(request.path),
        "raw_path": request.path.encode(),
        "root_path": "",
        "query_string": request.query.encode(),
        "headers": request.headers,
        "client": ("127.0.0.1", 0),
        "server": ("127.0.0.1", None),
        "state": state,
    }
    incoming: list[Message] = [{"type": "http.request", "body": request.body, "more_body": False}]
    response, body, complete = Response(500), bytearray(), asyncio.Event()

    async def receive() -> Message:
        if incoming:
            return incoming.pop()
        await complete.wait()
        return {"type": "http.disconnect"}

    async def send(message: Message) -> None:
        if message["type"] == "http.response.start":
            response.status = message["status"]
            response.headers = [(name, value) for name, value in message.get("headers", ())]
        elif message["type"] == "http.response.body":
            body.extend(message.get("body", b""))
            if len(body) > _MAX_BODY_BYTES:
                raise ValueError(f"the response is over {_MAX_BODY_BYTES >> 20} MiB.")
            if not message.get("more_body"):
                complete.set()

    await app(scope, receive, send)
    response.body = bytes(body)
    return response
