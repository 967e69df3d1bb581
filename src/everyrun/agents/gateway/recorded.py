"""Answers an agent's requests with the replies that its model gave in a recorded trial."""

import copy
from typing import Any

from everyrun.agents.endings import Ended
from everyrun.agents.episode import Episode
from everyrun.agents.replay import CannotReplay, Replay
from everyrun.messages.json_text import encode_json
from everyrun.messages.replies import with_message, write_stream
from everyrun.messages.usage import read_usage
from everyrun.messages.values import JsonObject, as_list, pick
from everyrun.models import AgentRequest, Budget, RelayedRequest, resolve
from everyrun.models.cost import Charges
from everyrun.models.failures import error_in
from everyrun.models.protocols import ApiProtocol
from everyrun.models.transport import ProviderResponse
from everyrun.records import ModelCall, ModelSettings, Usage

_NO_PROVIDER = "compat/recorded@http://127.0.0.1/v1"
_NOT_COMPARED = {"model", "stream", "stream_options", "metadata", "user", "prompt_cache_key"}
"""`--model` and the gateway set the first three, and no model reads the others."""
_LOOKAHEAD = 8
"""Requests that are made side by side may come in another order."""


class RecordedReplies:
    """One trial's recorded model calls, each of which is given out once."""

    def __init__(self, replay: Replay, episode: Episode) -> None:
        self.tokens = 0
        """In the replies that it has given, which the agent may report as spent."""
        self._replay, self._episode = replay, episode
        recording = replay.recording
        self._left = [call for call in recording.trial.model_calls if call.response]
        self._kept = list(self._left)
        self._replaced: ModelCall | None = None
        if (step := recording.step) is not None:
            before = [n for n, call in enumerate(self._left, 1) if call.step and call.step < step]
            earlier = self._left[: max(before, default=0)]
            self._kept = [call for call in earlier if (call.step or 0) < step]
            if recording.replacement and recording.replacement.role == "assistant":
                self._replaced = next(call for call in self._left if call.step == step)
        self._note_unused()

    def answer(self, asked: AgentRequest, body: JsonObject) -> RelayedRequest | None:
        """The request with its recorded response, or None if it is for a fork's provider.

        Raises CannotReplay.
        """
        replay = self._replay
        is_fork = replay.recording.is_fork
        if is_fork and (replay.is_live or not asked.protocol):
            return None
        replay.differences.note(replay.changes_so_far())
        call, is_exact = self._nearest(asked.route, body)
        if (last := replay.recording.last_step) and call and (call.step or 0) >= last:
            raise Ended("done")
        is_kept = any(call is each for each in self._kept)
        if not is_fork:
            self._verify_same(call, asked, body)
        elif not is_kept and not (is_exact and replay.unused_replies):
            replay.go_live()
            call = self._replaced
        elif not is_kept and call is not self._replaced:
            call = None  # It runs beside those that are kept.
        if call is None:
            return None
        self._left = [each for each in self._left if each is not call]
        self._kept = [each for each in self._kept if each is not call]
        self._note_unused()
        self.tokens += read_usage(call.response.get("usage") or {}, None).tokens_at_least
        self._episode.clock.charge(call.seconds if is_fork else 0)
        response = copy.deepcopy(call.response)
        if call is self._replaced and replay.recording.replacement:
            response = with_message(response, replay.recording.replacement)
        return _answered(asked, body, replay.differences.carried(response), call.seconds)

    def _note_unused(self) -> None:
        steps = self._replay.recording.trial.steps
        unused = [call.step for call in self._kept if call.step]
        self._replay.unused_replies = [step for step in unused if not steps[step - 1].name]

    def _nearest(self, route: str, body: JsonObject) -> tuple[ModelCall | None, bool]:
        """The recorded call with this request, and True; or else the next one, and False."""
        calls = [call for call in self._left if call.endpoint == route][:_LOOKAHEAD]
        alike = [call for call in calls if _length(call.request) == _length(body)]
        for call in alike:
            if not self._replay.differences.between(_compared(call.request), _compared(body)):
                return call, True
        for call in alike[1:] and alike:
            if not self._differences_apart_from_results(call, body):
                return call, False
        return next(iter(calls), None), False

    def _differences_apart_from_results(self, call: ModelCall, body: JsonObject) -> list[str]:
        pair = (_without_results(_compared(each)) for each in (call.request, body))
        return self._replay.differences.between(*pair)

    def _verify_same(self, call: ModelCall | None, asked: AgentRequest, body: JsonObject) -> None:
        """A tool's result may differ, as in any replay. Another prompt would get another reply."""
        if call is None:
            if ending := self._replay.recorded_ending():
                raise ending
            cause = "holds no more replies from there"
            if not self._replay.recording.trial.model_calls:
                cause = "holds no model calls. Run it again with --gateway"
            raise CannotReplay(f"The agent calls /{asked.route}, and the recording {cause}.")
        if call.response.get("object") == "list" and "data" not in call.response:
            raise CannotReplay(f"The reply from /{asked.route} was too large to be recorded.")
        if found := self._differences_apart_from_results(call, body):
            which = f"The request for step {call.step}" if call.step else "A request"
            more = f" (and in {len(found) - 1} more places)" if found[1:] else ""
            raise CannotReplay(f"{which} differs from the recording: {found[0]}{more}")


def _answered(
    asked: AgentRequest, body: JsonObject, response: JsonObject, seconds: float
) -> RelayedRequest:
    """The request as if a provider had given it that response, at no cost."""
    endpoint = resolve(_NO_PROVIDER, {})
    relayed = RelayedRequest(
        url="",
        headers={},
        content=b"",
        charges=Charges(endpoint, Budget(None), None),
        seconds=seconds,
        original=asked,
        protocol=asked.protocol and ApiProtocol(asked.protocol, endpoint, ModelSettings()),
        request=body,
        asks_for_usage=False,
    )
    status = 400 if error_in(response) else 200
    headers = {"content-type": "application/json"}
    relayed.read(ProviderResponse(status, headers, encode_json(response)))
    if body.get("stream") and relayed.reply and asked.protocol:
        stream = write_stream(response, bool(pick(body, "stream_options/include_usage")))
        relayed.response = ProviderResponse(200, {"content-type": "text/event-stream"}, stream)
    relayed.charges.total = Usage()
    return relayed


def _compared(body: JsonObject) -> JsonObject:
    return {name: value for name, value in body.items() if name not in _NOT_COMPARED}


def _length(body: JsonObject) -> int:
    return len(as_list(pick(body, "messages", "input")))


def _without_results(value: Any) -> Any:
    """A request, or a part of one, with None for each tool's result."""
    if isinstance(value, list):
        return list(map(_without_results, value))
    if not isinstance(value, dict):
        return value
    kind = str(value.get("type"))
    if value.get("role") in ("tool", "function") or kind.endswith(("tool_result", "_call_output")):
        return None
    holders = ("messages", "input", "content")
    return {k: _without_results(item) if k in holders else item for k, item in value.items()}
