"""Passes a user's agent's own requests on to a provider, with everyrun's key, retries and limits.

A streamed reply is read to its end before the agent gets any of it, so that one which breaks
midway can be asked for again.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from everyrun.credentials import redact
from everyrun.messages.dialects import assemble_stream, stream_events
from everyrun.messages.json_text import decode_json, encode_json
from everyrun.messages.protocol import Finish, ModelReply
from everyrun.messages.values import JsonObject, as_dict, as_name, pick
from everyrun.models.cost import Charges, Spend
from everyrun.models.endpoint import ROUTES, Endpoint, ProtocolName
from everyrun.models.failures import FailureKind, ProviderFailure, classify, error_in
from everyrun.models.protocols import ApiProtocol
from everyrun.models.sender import ProviderRequest, RequestSender
from everyrun.models.transport import ProviderResponse
from everyrun.records import ModelCall, ModelSettings, Refused, Step

_PROTOCOLS = {route: name for name, route in ROUTES.items()}
_FOR_THE_AGENT: tuple[FailureKind, ...] = (
    *("rejected", "forbidden", "parameter", "needs_responses", "too_large", "over_the_minute"),
)
"""Refusals of one request as the agent wrote it. The agent gets them, as it would in production."""
_MOST_DATA_BYTES = 256 * 1024
"""Enough for the embeddings of a few queries, which a replay needs."""
_FREE = re.compile(r"count_tokens|input_tokens|moderations|^(files|conversations)\b")
_USAGE_CHUNK = re.compile(rb'(?m)^data:(?=.*"choices": ?\[\])(?=.*"prompt_tokens").*\n\r?\n')


@dataclass(frozen=True, slots=True)
class AgentRequest:
    """A request as an agent sent it, without its key."""

    method: str
    route: str
    """Its path under the base URL, such as "chat/completions"."""
    query: str
    headers: Mapping[str, str]
    """By their names in lower case."""
    content: bytes
    body: JsonObject
    """Empty if the content is not a JSON object."""

    @property
    def protocol(self) -> ProtocolName | None:
        """None unless it asks a model for a message, and waits for it."""
        asks = self.method == "POST" and self.body and not self.body.get("background")
        return _PROTOCOLS.get(self.route) if asks else None


@dataclass(slots=True, kw_only=True)
class RelayedRequest(ProviderRequest):
    """An agent's request on its way to a provider, and then the response that is the agent's."""

    original: AgentRequest
    protocol: ApiProtocol | None
    request: JsonObject
    """The body as it is sent."""
    asks_for_usage: bool
    """Whether the stream has a last chunk with the usage, which the agent did not ask for."""
    response: ProviderResponse = field(init=False)
    reply: ModelReply | None = None
    finish: Finish = "stop"

    def read(self, response: ProviderResponse) -> ModelReply | ProviderFailure:
        self.response = response
        if self.protocol is None:
            return self._read_other(response)
        if response.status < 300 and "event-stream" in response.headers.get("content-type", ""):
            response = self._assembled(response)
        else:
            self.body = decode_json(response.content)
        result = self.read_reply(self.protocol, response)
        self.charge(response, result)
        if isinstance(result, ModelReply):
            self.reply, self.finish = result, result.finish
        elif result.kind == "context" or result.kind == "blocked":
            self.finish = result.kind
        return result

    def record(self) -> ModelCall:
        """The call so far. Of a large response, such as many embeddings, without its `data`."""
        response = dict(as_dict(self.body))
        if "data" in response and len(self.response.content) > _MOST_DATA_BYTES:
            del response["data"]
        return ModelCall(
            model=as_name(response.get("model") or self.request.get("model")) or None,
            endpoint=self.original.route,
            request=self.request,
            response=response,
            usage=self.charges.total,
            seconds=round(self.seconds, 4),
        )

    def _assembled(self, stream: ProviderResponse) -> ProviderResponse:
        """The stream as the response that it adds up to, or as the error that it holds."""
        events = stream_events(stream.content)
        errors = (event for event in events if error_in(event) or event.get("type") == "error")
        if b'"error"' in stream.content and (broken := next(errors, None)):
            self.body = {"error": error_in(broken) or broken}
            if broken is not events[0]:  # What the model had written by then may be billed.
                self.charges.add(None, len(self.content), len(stream.content), calls=0)
        else:
            self.body = assemble_stream(events)
            if self.body.get("stop_reason", "") is None:  # Anthropic's counts are of its start.
                del self.body["usage"]
        if stream.content.rstrip().endswith(b"[DONE]"):  # Not every server gives a reason too.
            for choice in self.body.get("choices", ()):
                choice["finish_reason"] = choice["finish_reason"] or "stop"
        if self.asks_for_usage:
            self.response = replace(stream, content=_USAGE_CHUNK.sub(b"", stream.content))
        return replace(stream, content=encode_json(self.body))

    def _read_other(self, response: ProviderResponse) -> ModelReply | ProviderFailure:
        """Only an outage, a rate limit or a spent quota is everyrun's to deal with."""
        self.body = decode_json(response.content)
        if response.status >= 400:
            failure = classify(response)
            is_ours = failure.kind in ("transient", "throttled", "final", "quota")
            return failure if is_ours else replace(failure, kind="rejected")
        sizes = len(self.content), len(response.content)
        if self.method != "POST" or _FREE.search(self.original.route):
            self.charges.add_free()
        elif self.original.route == "embeddings" and (usage := as_dict(pick(self.body, "usage"))):
            self.charges.add(self.body | {"usage": {"completion_tokens": 0} | usage}, *sizes)
        else:
            self.charges.add(self.body, *sizes)
        return ModelReply(Step("assistant"), "stop")  # A success, with no message in it.


class Relay:
    """Passes requests on to one model at one provider."""

    def __init__(self, sender: RequestSender) -> None:
        self.endpoint: Endpoint = sender.endpoint
        self._sender = sender
        self._protocols = {
            name: ApiProtocol(name, self.endpoint, ModelSettings()) for name in ROUTES
        }
        self._answered: set[str] = set()
        """The routes at which it has given a reply."""
        self._takes_stream_options = True

    async def verify(self) -> None:
        """Raise Refused or InputError if a check that costs nothing shows that calls would fail."""
        self._sender.budget.verify_price(self.endpoint)
        await self._sender.verify()

    def prepare(self, asked: AgentRequest, body: JsonObject, spend: Spend) -> RelayedRequest:
        """The request with `body` for its own, and this endpoint's model and key."""
        protocol = self._protocols[asked.protocol] if asked.protocol else None
        options = as_dict(body.get("stream_options"))
        is_chat_stream = asked.protocol == "chat-completions" and bool(body.get("stream"))
        lacks_usage = is_chat_stream and not options.get("include_usage")
        asks_for_usage = lacks_usage and self._takes_stream_options
        model = self.endpoint.model
        added: dict[str, Any] = {"model": model} if protocol and model else {}
        added |= {"stream_options": options | {"include_usage": True}} if asks_for_usage else {}
        ours = {name.lower(): value for name, value in self.endpoint.headers.items()}
        url = self.endpoint.url(asked.route)
        return RelayedRequest(
            method=asked.method,
            url=f"{url}{'&' if '?' in url else '?'}{asked.query}" if asked.query else url,
            headers=ours | dict(asked.headers),
            content=encode_json(body | added) if protocol else asked.content,
            charges=Charges(self.endpoint, self._sender.budget, spend),
            original=asked,
            protocol=protocol,
            request=body | added,
            asks_for_usage=asks_for_usage,
        )

    async def send(self, pending: RelayedRequest) -> None:
        """Give it its `response`. Raises InfrastructureError, Refused or StopRun."""
        result = await self._sender.send(pending, _FOR_THE_AGENT)
        route, response = pending.original.route, pending.response
        if isinstance(result, ModelReply):
            self._answered.add(route)
        elif pending.asks_for_usage and b"stream_options" in response.content:
            self._takes_stream_options = pending.asks_for_usage = False
            del pending.request["stream_options"]
            pending.content = encode_json(pending.request)
            await self.send(pending)
        elif result.kind == "over_the_minute":
            raise self._sender.too_large(result)
        elif pending.protocol and response.status in (404, 405) and route not in self._answered:
            raise Refused(
                self.endpoint.message(
                    f"the agent calls /{route}, which is not served there. Correct the base URL, "
                    f"or choose a model that speaks {pending.protocol.name}. {result.message}"
                )
            )
        else:  # An error may quote the key.
            text = redact(
                response.content.decode(errors="replace"), self.endpoint.secrets, words=False
            )
            pending.response = replace(response, content=text.encode())
