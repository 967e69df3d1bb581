"""A scripted model on loopback that speaks Chat Completions, Responses and Anthropic Messages.

    with ScriptedServer(in_order(calls(("transfer", {"cents": 4000})), "Done.")) as server:
        run(suite, model=server.model)

`respond(body)`, sync or async, returns a `str`, `calls(...)`, `Say(...)`, `error(...)`,
`Raw(...)`, `CUT` or `STALL`. A reply is streamed if the request asks for that.
`error` asks for no wait before a retry. For the failures that cannot
carry a header, put `IMPATIENT` in the environment.
"""

import asyncio
import inspect
import itertools
import json
import socket
import threading
from dataclasses import dataclass, field

from aiohttp import web
from support.streams import as_stream

from everyrun.tools.loopback import stop_accepting

IMPATIENT = {"EVERYRUN_BACKOFF_SECONDS": "0", "EVERYRUN_REQUEST_SECONDS": "1"}
INPUT_TOKENS, OUTPUT_TOKENS = 100, 10

CUT = object()
"""Close the connection without an answer."""
STALL = object()
"""Never answer."""


@dataclass(frozen=True)
class Say:
    """A reply, in whichever protocol was spoken. `finish` is "stop", "length" or "blocked"."""

    text: str = ""
    calls: tuple = ()
    finish: str = "stop"
    input_tokens: int = INPUT_TOKENS
    output_tokens: int = OUTPUT_TOKENS
    headers: dict = field(default_factory=dict)
    breaks: str = ""
    """A stream stops halfway: with an "error" event, or with the "end" of its body."""


@dataclass(frozen=True)
class Raw:
    """An HTTP reply as it stands. A body that is not text or bytes is sent as JSON."""

    body: object = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


def calls(*pairs, text=""):
    """Tool calls, each (name, arguments). Arguments given as text are sent as they are."""
    return Say(text, pairs)


def error(status, message="scripted failure", *, headers=None, **fields):
    """An error in OpenAI's shape. `fields` are its `code`, `type` and so on."""
    headers = {"retry-after-ms": "0"} if headers is None else headers
    return Raw({"error": {"message": message, **fields}}, status, headers)


def in_order(*replies):
    """A `respond` that gives these replies one after another, and then repeats the last."""
    remaining = itertools.chain(replies, itertools.repeat(replies[-1]))
    return lambda body: next(remaining)


class ScriptedServer:
    """`models` is what GET /models answers: a list of names, a `Raw`, or None for a 404."""

    def __init__(self, respond, *, models=None):
        self.respond = respond
        self.models = models
        self.requests = []
        self.paths = []
        self.headers = []
        self._ids = itertools.count(1)
        self._crashes = []

    def __enter__(self):
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        port = asyncio.run_coroutine_threadsafe(self._start(), self._loop).result()
        self.url = f"http://127.0.0.1:{port}/v1"
        self.model = f"compat/scripted@{self.url}"
        return self

    def __exit__(self, *exception):
        asyncio.run_coroutine_threadsafe(self._stop(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()
        if self._crashes:
            raise self._crashes[0]

    async def _start(self):
        app = web.Application(client_max_size=2**28)
        app.router.add_post("/{path:.*}", self._complete)
        app.router.add_get("/{path:.*}", self._list_models)
        self._runner = web.AppRunner(
            app, access_log=None, handler_cancellation=True, shutdown_timeout=0.01
        )
        await self._runner.setup()
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        await web.SockSite(self._runner, self._listener, backlog=2048).start()
        return self._runner.addresses[0][1]

    async def _stop(self):
        await stop_accepting(self._listener)
        await self._runner.cleanup()
        others = asyncio.all_tasks() - {asyncio.current_task()}
        for task in others:
            task.cancel()
        await asyncio.gather(*others, return_exceptions=True)

    async def _list_models(self, request):
        if isinstance(self.models, Raw):
            return _http(self.models)
        if self.models is None or not request.path.endswith("/models"):
            return web.Response(status=404)
        return _http(Raw({"data": [{"id": name} for name in self.models]}))

    async def _complete(self, request):
        body = await request.json()
        self.requests.append(body)
        self.paths.append(request.path_qs)
        self.headers.append(request.headers.copy())
        try:
            reply = self.respond(body)
            if inspect.isawaitable(reply):
                reply = await reply
        except Exception as crash:
            self._crashes.append(crash)
            reply = error(400, f"the script raised {crash!r}")
        if reply is STALL:
            await asyncio.Event().wait()
        if reply is CUT:
            request.transport.abort()
            return web.Response()
        if isinstance(reply, Raw):
            return _http(reply)
        say = Say(reply) if isinstance(reply, str) else reply
        numbered = [(f"call_{next(self._ids)}", *call) for call in say.calls]
        shape = _SHAPES[request.path.rpartition("/")[2]]
        whole = {"model": body.get("model"), **shape(say, numbered)}
        if not body.get("stream"):
            return _http(Raw(whole, 200, say.headers))
        stream = as_stream(whole, body, say.breaks)
        return _http(Raw(stream, 200, {"content-type": "text/event-stream", **say.headers}))


def _http(raw):
    body = raw.body if isinstance(raw.body, str | bytes) else json.dumps(raw.body)
    headers = {"content-type": "application/json", **raw.headers}
    return web.Response(body=body, status=raw.status, headers=headers)


def _as_text(arguments):
    return arguments if isinstance(arguments, str) else json.dumps(arguments)


def _chat(say, numbered):
    message = {"role": "assistant", "content": say.text or (None if numbered else "")}
    if numbered:
        message["tool_calls"] = [
            {"id": id, "type": "function", "function": {"name": name, "arguments": _as_text(args)}}
            for id, name, args in numbered
        ]
    usual = "tool_calls" if numbered else "stop"
    finish = {"stop": usual, "length": "length", "blocked": "content_filter"}[say.finish]
    return {
        "id": "chatcmpl-scripted",
        "object": "chat.completion",
        "created": 0,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": {
            "prompt_tokens": say.input_tokens,
            "completion_tokens": say.output_tokens,
            "total_tokens": say.input_tokens + say.output_tokens,
        },
    }


def _responses(say, numbered):
    content = [{"type": "output_text", "text": say.text, "annotations": []}]
    message = {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed"}
    output = [{**message, "content": content}] if say.text else []
    output += [
        {"type": "function_call", "call_id": id, "name": name, "arguments": _as_text(args)}
        for id, name, args in numbered
    ]
    reason = {"stop": None, "length": "max_output_tokens", "blocked": "content_filter"}[say.finish]
    return {
        "id": "resp_scripted",
        "object": "response",
        "status": "incomplete" if reason else "completed",
        "incomplete_details": {"reason": reason} if reason else None,
        "output": output,
        "usage": {"input_tokens": say.input_tokens, "output_tokens": say.output_tokens},
    }


def _messages(say, numbered):
    content = [{"type": "text", "text": say.text}] if say.text else []
    content += [
        {"type": "tool_use", "id": id, "name": name, "input": args} for id, name, args in numbered
    ]
    usual = "tool_use" if numbered else "end_turn"
    return {
        "id": "msg_scripted",
        "type": "message",
        "role": "assistant",
        "content": content,
        "stop_reason": {"stop": usual, "length": "max_tokens", "blocked": "refusal"}[say.finish],
        "usage": {"input_tokens": say.input_tokens, "output_tokens": say.output_tokens},
    }


_SHAPES = {"completions": _chat, "responses": _responses, "messages": _messages}
