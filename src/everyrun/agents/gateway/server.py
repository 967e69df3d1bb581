"""Answers one trial's model requests: passes each on, and adds it to the transcript."""

import asyncio
import time
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from everyrun.agents.episode import Episode
from everyrun.agents.gateway.merge import merge
from everyrun.agents.gateway.providers import Providers
from everyrun.agents.gateway.recorded import RecordedReplies
from everyrun.agents.gateway.transcript import Exchange, Transcript
from everyrun.agents.replay import Replay
from everyrun.messages.json_text import decode_json, encode_json
from everyrun.messages.values import as_dict
from everyrun.models import AgentRequest, RelayedRequest
from everyrun.records import Outage, Usage, describe
from everyrun.tools.loopback import AsgiApp, AsgiMessage, HttpRequest, HttpResponse, Receive, Send

_KEY_HEADERS = ("authorization", "x-api-key", "api-key")
_NOT_PASSED_ON = {
    *("host", "connection", "keep-alive", "content-length", "transfer-encoding", "upgrade", "te"),
    *("accept-encoding", "content-encoding", "expect", "proxy-authorization", "date", "server"),
    *("cookie", "set-cookie", "location", *_KEY_HEADERS),
}
_FOR_ANY_PROVIDER = {"content-type", "accept", "anthropic-version", "anthropic-beta", "openai-beta"}
"""The agent's other headers are meant for its own provider, and may hold that one's credentials."""
_MOST_WAITING = 0.2
"""A client's timeout is an outage if waits and retries took more than this share of its time."""


@dataclass(eq=False)
class _Call:
    """A request on its way to the provider. It goes on if the agent stops waiting for it."""

    asked: AgentRequest
    task: "asyncio.Task[None] | None" = None
    relayed: RelayedRequest | None = None
    exchange: Exchange | None = None
    is_awaited: bool = True
    was_delayed: bool = False
    """The agent stopped waiting after everyrun had held it back, for a rate limit or a retry."""


class TrialGateway:
    """The handler of one trial's URL."""

    def __init__(self, episode: Episode, providers: Providers, replay: Replay | None) -> None:
        """With a `replay`, a request goes to the provider only if a fork has passed its step."""
        self.was_called = False
        """Whether the agent asked a model for a message. Embeddings and the like do not count."""
        self._episode, self._providers = episode, providers
        self._transcript = Transcript(episode)
        self._undelivered: list[_Call] = []
        self._usage = Usage()
        self._charged_until = 0.0
        self._recorded = replay and RecordedReplies(replay, episode)
        if replay:
            replay.gateway_steps = lambda: [seen.step for seen in self._transcript.steps]

    async def handle(self, request: HttpRequest) -> AsgiApp:
        return partial(self._answer, request)

    async def close(self) -> None:
        """End the calls in flight, and put all that was seen on the trial."""
        tasks = [call.task for call in self._undelivered if call.task]
        for task in tasks:
            task.cancel()
        try:
            await asyncio.gather(*tasks, return_exceptions=True)
        finally:
            seen = self._usage.tokens_at_least + (self._recorded.tokens if self._recorded else 0)
            has_other_calls = self._episode.reported_tokens > seen
            if self._episode.is_metered and (has_other_calls or not self.was_called):
                self._spend(Usage.unknown())  # It also calls a model somewhere else.
            merge(self._transcript, self._episode)

    def verify_not_kept_waiting(self) -> None:
        """Raise Outage if the agent went without a reply because its provider was down or busy."""
        if any(call.was_delayed for call in self._undelivered):
            raise Outage(
                "The agent's client timed out while the gateway waited for its provider. Give the "
                "client a longer timeout, or more retries."
            )

    async def _answer(
        self, request: HttpRequest, scope: AsgiMessage, receive: Receive, send: Send
    ) -> None:
        call = self._start(request)
        await receive()  # The body. The next message says that the client has gone.
        if not await self._wait(call, receive):
            return
        assert call.task
        try:
            call.task.result()
            response = self._deliver(call)
        except Exception as error:
            self._episode.abort(error)
            # Not a status that a client would retry, or that would pass for an outage.
            message = {"type": "everyrun", "message": f"The trial has ended: {describe(error)}"}
            body = encode_json({"type": "error", "error": message})
            response = HttpResponse(400, body, [(b"content-type", b"application/json")])
        await response(scope, receive, send)

    def _start(self, request: HttpRequest) -> _Call:
        """A new call, or the same one if the agent gave up on it and now sends it again."""
        asked = _read(request)
        self.was_called |= asked.protocol is not None
        for call in self._undelivered:
            same = replace(call.asked, headers=asked.headers) == asked
            if same and not call.is_awaited:
                call.is_awaited = True
                return call
        key = next(filter(None, map(request.header, _KEY_HEADERS)), "").removeprefix("Bearer ")
        self._undelivered.append(call := _Call(asked))
        call.task = asyncio.create_task(self._pass_on(call, key))
        return call

    async def _pass_on(self, call: _Call, key: str) -> None:
        asked = call.asked
        self._episode.raise_if_over()
        body = asked.body
        if asked.protocol:
            call.exchange, body = await self._transcript.add_request(body)
        if self._recorded:
            self._spend(Usage())  # A recorded reply is free, whatever the agent reports of it.
            call.relayed = self._recorded.answer(asked, body)
            if call.relayed:
                return self._record(call)
        relay = self._providers.relay_for(asked, key)
        if relay is self._providers.chosen:
            headers = {name: asked.headers[name] for name in _FOR_ANY_PROVIDER & {*asked.headers}}
            asked = replace(asked, headers=headers)
        call.relayed = relay.prepare(asked, body, self._spend)
        try:
            await relay.send(call.relayed)
        finally:
            self._record(call)

    def _record(self, call: _Call) -> None:
        assert call.relayed
        self._episode.trial.model_calls.append(record := call.relayed.record())
        if call.exchange:
            call.exchange.record = record

    async def _wait(self, call: _Call, receive: Receive) -> bool:
        """Wait for the response. False if the client goes first.

        Only the attempt that gives the response is the agent's time, and parallel ones count once.
        """
        assert call.task
        began, gone = time.monotonic(), asyncio.ensure_future(receive())
        with self._episode.clock.paused():
            try:
                await asyncio.wait([call.task, gone], return_when=asyncio.FIRST_COMPLETED)
            finally:
                has_gone = gone.done()
                gone.cancel()
        now = time.monotonic()
        sent_at = max((call.relayed and call.relayed.sent_at) or now, began)
        self._episode.clock.charge(now - max(sent_at, self._charged_until))
        self._charged_until = now if sent_at < now else self._charged_until
        if has_gone:
            call.is_awaited = False
            is_delayed = bool(call.relayed) and sent_at - began > _MOST_WAITING * (now - began)
            call.was_delayed |= is_delayed and not self._episode.is_over
            call.task.add_done_callback(self._end_if_failed)
        return not has_gone

    def _end_if_failed(self, task: "asyncio.Task[None]") -> None:
        with suppress(asyncio.CancelledError):
            if error := task.exception():
                self._episode.abort(error)

    def _deliver(self, call: _Call) -> HttpResponse:
        assert call.relayed
        self._undelivered.remove(call)
        self._episode.raise_if_over()
        if call.exchange:
            self._transcript.add_reply(call.exchange, call.relayed)
        response = call.relayed.response
        headers = [
            (name.encode(), value.encode(errors="replace"))
            for name, value in response.headers.items()
            if name.lower() not in _NOT_PASSED_ON
        ]
        return HttpResponse(response.status, response.content, headers)

    def _spend(self, usage: Usage) -> None:
        """What the gateway has counted takes the place of what the agent reports."""
        self._usage += usage
        self._episode.trial.usage["agent"], self._episode.is_metered = self._usage, True


def _read(request: HttpRequest) -> AgentRequest:
    route = request.path.strip("/")
    while route.startswith("v1/"):  # The URL ends in one, and Anthropic's SDK adds its own.
        route = route.removeprefix("v1/")
    headers = {str(n, "latin-1"): str(value, "latin-1") for n, value in request.scope["headers"]}
    return AgentRequest(
        request.scope["method"],
        route,
        request.scope["query_string"].decode("latin-1"),
        {name: value for name, value in headers.items() if name not in _NOT_PASSED_ON},
        request.body,
        as_dict(decode_json(request.body)),
    )
