"""The one HTTP server: uvicorn on 127.0.0.1, for services, the MCP endpoint and `view`.

A handler takes an `HttpRequest` and returns the ASGI app that answers it: an `HttpResponse`, or
any other app, whose response is streamed to the client as it is sent.
"""

import asyncio
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, MutableMapping
from contextlib import asynccontextmanager, contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import unquote, urlsplit

AsgiMessage = MutableMapping[str, Any]
AsgiApp = Callable[..., Awaitable[None]]
Receive = Callable[[], Awaitable[AsgiMessage]]
Send = Callable[[AsgiMessage], Awaitable[None]]

MAX_BODY_BYTES = 32 * 2**20
_SECONDS_TO_CONNECT = 10
_FRAMING = (b"content-length", b"transfer-encoding", b"connection")


@dataclass(slots=True)
class HttpRequest:
    """An ASGI scope, which a handler may change before its app sees it, and the whole body."""

    scope: AsgiMessage
    body: bytes = b""

    @property
    def path(self) -> str:
        """As it was sent, still percent-encoded."""
        return str(self.scope["raw_path"], "latin-1")

    def header(self, name: str) -> str:
        return str(dict(self.scope["headers"]).get(name.encode(), b""), "latin-1")

    async def send_to(self, app: AsgiApp, then: Receive, send: Send) -> None:
        """Call the app. It receives the body, and after that whatever `then` returns."""
        unread: list[AsgiMessage] = [
            {"type": "http.request", "body": self.body, "more_body": False}
        ]

        async def receive() -> AsgiMessage:
            return unread.pop() if unread else await then()

        await app(self.scope, receive, send)


@dataclass(slots=True)
class HttpResponse:
    """A whole response, and the ASGI app that sends it."""

    status: int
    body: bytes = b""
    headers: list[tuple[bytes, bytes]] = field(default_factory=list)

    async def __call__(self, scope: AsgiMessage, receive: Receive, send: Send) -> None:
        headers = [each for each in self.headers if each[0].lower() not in _FRAMING]
        body = b"" if self.status in (204, 304) else self.body
        if self.status not in (204, 304):
            headers.append((b"content-length", b"%d" % len(body)))
        await send({"type": "http.response.start", "status": self.status, "headers": headers})
        await send({"type": "http.response.body", "body": body})


Handler = Callable[[HttpRequest], Awaitable[AsgiApp]]


@asynccontextmanager
async def serve(
    handler: Handler, port: int = 0, *, reads_body: Callable[[HttpRequest], bool] = lambda _: True
) -> AsyncIterator[str]:
    """Serve on the running loop, and yield `http://127.0.0.1:PORT`. Port 0 is any free one.

    A request's body is read only if `reads_body` accepts its path and headers, so that a client
    with no token takes no memory. Raises OSError if the port is taken. Leaving drops every
    connection at once.
    """
    import uvicorn

    config = uvicorn.Config(
        partial(_answer, handler, reads_body),
        interface="asgi3",
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,  # Paths hold tokens.
        proxy_headers=False,
        backlog=4096,
        timeout_keep_alive=86_400,  # Closing an idle connection can lose a client's next request.
    )
    config.load()
    # Not `Server.serve`, which takes over Ctrl-C and waits 0.2 s to stop.
    server = uvicorn.Server(config)
    server.lifespan = config.lifespan_class(config)
    with socket.create_server(("127.0.0.1", port)) as listener:
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await server.startup([listener])
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            try:
                await stop_accepting(listener)
            finally:
                server.servers[0].close()
                for connection in list(server.server_state.connections):
                    connection.transport.abort()
            await asyncio.sleep(0)
            for task in server.server_state.tasks:
                task.cancel()
            await asyncio.gather(*server.server_state.tasks, return_exceptions=True)


async def stop_accepting(listener: socket.socket) -> None:
    """Returns once the server knows of every connection that was accepted.

    That takes asyncio two turns of the loop. One that is caught between them is never closed.
    """
    with suppress(NotImplementedError):  # Windows' loop has no readers.
        asyncio.get_running_loop().remove_reader(listener)
    for _ in range(2):
        await asyncio.sleep(0)


async def _answer(
    handler: Handler,
    reads_body: Callable[[HttpRequest], bool],
    scope: AsgiMessage,
    receive: Receive,
    send: Send,
) -> None:
    body, more = bytearray(), reads_body(HttpRequest(scope))
    with suppress(asyncio.CancelledError):  # The server is stopping. uvicorn would log an error.
        while more:
            if (message := await receive())["type"] == "http.disconnect":
                return
            body += message["body"]
            more = message["more_body"]
            if len(body) > MAX_BODY_BYTES:
                await HttpResponse(413, b"The request is too large.")(scope, receive, send)
                return
        request = HttpRequest(scope, bytes(body))
        await request.send_to(await handler(request), receive, send)


async def is_listening(url: str) -> bool:
    """Whether any server, ours or not, accepts connections at this URL."""
    parts = urlsplit(url)
    port = parts.port or (443 if parts.scheme == "https" else 80)
    try:
        async with asyncio.timeout(_SECONDS_TO_CONNECT):
            _, writer = await asyncio.open_connection(parts.hostname, port)
    except (OSError, ValueError):
        return False
    writer.close()
    return True


class TrialRouter:
    """Gives each of many handlers an unguessable base URL on one server."""

    def __init__(self) -> None:
        self._handlers: dict[str, Handler] = {}
        self._origin = ""

    @asynccontextmanager
    async def listening(self, port: int = 0) -> AsyncIterator[None]:
        async with serve(self._route, port, reads_body=self._has_token) as self._origin:
            yield

    @contextmanager
    def serving(self, handler: Handler, token: str | None = None) -> Iterator[str]:
        """Yield a base URL that reaches the handler, which sees only the path after it.

        `token` is the URL's secret part, and by default a new one.
        """
        token = token or secrets.token_hex(16)
        self._handlers[token] = handler
        try:
            yield f"{self._origin}/{token}"
        finally:
            del self._handlers[token]

    def _has_token(self, request: HttpRequest) -> bool:
        return request.path[1:].partition("/")[0] in self._handlers

    async def _route(self, request: HttpRequest) -> AsgiApp:
        token, _, path = request.path[1:].partition("/")
        if (handler := self._handlers.get(token)) is None:
            return HttpResponse(404, b"There is no such trial, or it has ended.")
        request.scope.update(path=unquote(f"/{path}"), raw_path=f"/{path}".encode("latin-1"))
        response = await handler(request)
        if isinstance(response, HttpResponse):  # A redirect must stay under the token.
            origin = f"http://{request.header('host')}".encode("latin-1")
            for index, (name, value) in enumerate(response.headers):
                if name.lower() == b"location" and (to := value.removeprefix(origin))[:1] == b"/":
                    response.headers[index] = name, b"%s/%s%s" % (origin, token.encode(), to)
        return response
