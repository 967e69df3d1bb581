"""The user's stand-ins for outside HTTP APIs, served for each trial on its own database."""

import asyncio
import json
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass, field
from types import FunctionType, MethodType
from typing import Any, Protocol
from urllib.parse import parse_qsl

from everyrun.processes import JobThread, StateWatch, log_exception, reachable
from everyrun.records import Change, InfrastructureError, InputError, Refused, ToolCall, describe
from everyrun.tools.interfaces import Apply, ToolResult, in_time, settled
from everyrun.tools.loopback import (
    MAX_BODY_BYTES,
    AsgiApp,
    AsgiMessage,
    HttpRequest,
    HttpResponse,
)

_JSON = [(b"content-type", b"application/json")]


class ServiceHost(Protocol):
    """What a service needs of its trial's sandbox."""

    tool_seconds: float
    on_request: Callable[[str, ToolCall, ToolResult], None]
    on_broken: Callable[[Exception], None]

    @property
    def database(self) -> Any: ...
    def state_for_services(self) -> dict[str, Any]: ...
    def note_state_read(self, key: str) -> None: ...
    def poll_here(self) -> list[Change]: ...
    def apply_here(self, changes: Sequence[Change]) -> None: ...
    async def intercept(self, name: str, result: ToolResult, apply: Apply) -> None: ...


@dataclass
class Service:
    """An ASGI app of the suite's, which all of a run's trials share."""

    name: str
    app: AsgiApp
    where: str | None = None
    state: dict[str, Any] = field(default_factory=dict)
    """What the app's lifespan has left for its requests."""
    _watches: list[StateWatch] = field(default_factory=list)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """The app's lifespan, once for the run. An app need not have one."""
        inbox: asyncio.Queue[AsgiMessage] = asyncio.Queue()
        outbox: asyncio.Queue[AsgiMessage] = asyncio.Queue()

        async def live() -> None:
            with suppress(Exception):
                scope = {"type": "lifespan", "asgi": {"version": "3.0"}, "state": self.state}
                await self.app(scope, inbox.get, outbox.put)
            await outbox.put({"type": "lifespan.over"})

        life = asyncio.create_task(live())
        try:
            inbox.put_nowait({"type": "lifespan.startup"})
            if (answer := await outbox.get())["type"] == "lifespan.startup.failed":
                cause = str(answer.get("message", "")).strip().rpartition("\n")[2]
                raise InputError(f'the service "{self.name}" did not start: {cause}', self.where)
            self._watch_memory()
            yield
        finally:
            inbox.put_nowait({"type": "lifespan.shutdown"})
            await asyncio.wait([life], timeout=5)
            life.cancel()

    def _watch_memory(self) -> None:
        """What its own functions can reach, and `state`. A framework's caches do not count."""
        found = (value for _, value in reachable([self.app], foreign=True))
        functions = {each for each in found if isinstance(each, FunctionType | MethodType)}
        states = self.state, getattr(getattr(self.app, "state", None), "__dict__", None)
        roots: list[Any] = [self.app, *functions, states]
        self._watches = [watch for root in roots if (watch := StateWatch([root])).is_needed]

    def verify_private(self) -> None:
        """Raises Refused if the app has kept anything that another trial would find."""
        if name := next(filter(None, (watch.changed() for watch in self._watches)), None):
            place = "its `state`" if name.startswith("it[") else name
            raise Refused(
                f'The service "{self.name}" keeps state in {place}, which every trial would share. '
                "Keep it in the trial's database, in an ignored table if it is not to be graded."
            )


class _RequestState(dict[str, Any]):
    """A request's `state`, which reports each key that is read."""

    def __init__(self, state: dict[str, Any], on_read: Callable[[str], None]) -> None:
        super().__init__(state)
        self._on_read = on_read

    def __getitem__(self, key: str) -> Any:
        self._on_read(key)
        return super().__getitem__(key)

    def __iter__(self) -> Iterator[str]:  # With this, a copy is made through `__getitem__` too.
        return super().__iter__()

    get, items, values, pop = Mapping.get, Mapping.items, Mapping.values, MutableMapping.pop  # type: ignore[assignment]


class TrialService:
    """Answers one trial's requests, one at a time.

    It has a thread of its own, since the request may come from a tool on the trial's thread.
    """

    def __init__(self, service: Service, sandbox: ServiceHost) -> None:
        self._service = service
        self._sandbox = sandbox
        self._thread = JobThread()
        self._one_at_a_time = asyncio.Lock()
        self._closed = False
        self._broken_by: Exception | None = None

    async def close(self) -> bool:
        """Answer the requests that have arrived, and no more. Raises if one of them broke it.

        Returns whether the background work that they started has ended.
        """
        async with self._one_at_a_time:
            self._closed = True
        if self._broken_by:
            raise self._broken_by
        return await settled(self._thread, self._sandbox.tool_seconds)

    def stop(self) -> None:
        self._closed = True
        self._thread.stop()

    async def handle(self, request: HttpRequest) -> HttpResponse:
        sandbox, name = self._sandbox, self._service.name
        call = ToolCall(f"{name} {request.scope['method']} {request.path}", _arguments(request))
        async with self._one_at_a_time:
            if self._closed:
                return HttpResponse(404, b"The trial has ended.")
            try:
                work = self._thread.run(self._answer, request)
                response, result = await in_time(
                    work, sandbox.tool_seconds, f'The service "{name}"'
                )
                untouched = result.text
                await sandbox.intercept(call.name, result, self._apply)
            except Exception as error:
                self._closed, self._broken_by = True, error
                sandbox.on_broken(error)
                return HttpResponse(502, describe(error).encode())
            sandbox.on_request(name, call, result)
        if result.text == untouched:
            return response
        headers = _JSON if result.failed else response.headers
        wait = [(b"retry-after", b"1")] if result.status == 429 else []
        return HttpResponse(result.status or 500, result.text.encode(), headers + wait)

    async def _apply(self, changes: Sequence[Change]) -> None:
        await self._thread.run(self._sandbox.apply_here, changes)

    def _answer(self, request: HttpRequest) -> tuple[HttpResponse, ToolResult]:
        sandbox = self._sandbox
        state = self._service.state | sandbox.state_for_services()
        request.scope["state"] = _RequestState(state, sandbox.note_state_read)
        earlier = sandbox.poll_here()
        try:
            response = self._thread.call(lambda: buffered(self._service.app, request))
        except Exception as error:
            log_exception(f'The service "{self._service.name}"', error, self._thread)
            if isinstance(error, InfrastructureError) or sandbox.database.is_broken_by(error):
                raise
            response = HttpResponse(500, json.dumps({"error": describe(error)}).encode(), _JSON)
        self._service.verify_private()
        text, status = response.body.decode(errors="replace"), response.status
        return response, ToolResult(
            text, status >= 400, sandbox.poll_here(), earlier, status=status
        )


async def buffered(app: AsgiApp, request: HttpRequest) -> HttpResponse:
    """The app's whole response, held back so that it can be recorded, and a fault can alter it."""
    response, body, complete = HttpResponse(500), bytearray(), asyncio.Event()

    async def disconnect() -> AsgiMessage:
        await complete.wait()
        return {"type": "http.disconnect"}

    async def send(message: AsgiMessage) -> None:
        if message["type"] == "http.response.start":
            response.status, response.headers = message["status"], [*message.get("headers", ())]
        elif message["type"] == "http.response.body":
            body.extend(message.get("body", b""))
            if len(body) > MAX_BODY_BYTES:
                raise ValueError(f"the response is over {MAX_BODY_BYTES >> 20} MiB.")
            if not message.get("more_body"):
                complete.set()

    await request.send_to(app, disconnect, send)
    response.body = bytes(body)
    return response


def _arguments(request: HttpRequest) -> dict[str, Any]:
    """The query and the body as a call's arguments. Headers are left out: they hold keys."""
    arguments: dict[str, Any] = dict(parse_qsl(request.scope["query_string"].decode("latin-1")))
    text = request.body.decode(errors="replace")
    if "x-www-form-urlencoded" in request.header("content-type") and text[:1] != "{":
        return arguments | dict(parse_qsl(text))
    try:
        body = json.loads(text)
    except (ValueError, RecursionError):
        body = text
    return arguments | (body if isinstance(body, dict) else {"body": body} if text else {})
