"""What the protocols share: parameters, and call ids that are ours inside and theirs outside."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any, ClassVar, Literal, NamedTuple

from everyrun.models.endpoint import Endpoint
from everyrun.models.messages import fresh_ids
from everyrun.models.shapes import merged
from everyrun.models.tools import OfferedTools
from everyrun.records import ModelSettings, Step, ToolSpec

Finish = Literal["stop", "length", "context", "blocked"]
Json = dict[str, Any]

_CONTINUE = Step("user", "(continue)")


@dataclass(slots=True)
class Reply:
    step: Step
    """Its calls still have the provider's ids."""
    finish: Finish
    items: list[Json] = field(default_factory=list)
    """The provider's own form of the step."""
    paused: bool = False
    """The provider broke off the turn, and goes on when it is sent back."""


class Turn(NamedTuple):
    step: Step
    ids: list[str]
    """On the wire: the ids of the step's calls, or of the call that it answers."""
    items: list[Json] | None
    """The provider's own form, if this model wrote the step in this protocol."""


class Wire(ABC):
    protocol: ClassVar[str]
    route: ClassVar[str]

    def __init__(self, endpoint: Endpoint, settings: ModelSettings) -> None:
        self.endpoint = endpoint
        self.url = endpoint.url(self.route)
        self._source = f"{self.protocol} {endpoint.name}"
        ours = {"temperature": settings.temperature, self.token_limit: settings.max_tokens}
        chosen = merged({}, ours | self.own_parameters(settings))
        self.parameters = merged(chosen, settings.extra_body)

    @property
    @abstractmethod
    def token_limit(self) -> str:
        """The name of the parameter that limits a reply."""

    @abstractmethod
    def own_parameters(self, settings: ModelSettings) -> Json: ...

    @abstractmethod
    def conversation(self, turns: Sequence[Turn], tools: Sequence[ToolSpec]) -> Json: ...

    @abstractmethod
    def read(self, body: Json) -> Reply:
        """Raises LookupError, TypeError, AttributeError or ValueError if it is no whole reply."""

    def request(self, steps: Sequence[Step], tools: OfferedTools) -> Json:
        turns = list(self._turns(map(tools.outgoing, steps)))
        if self.endpoint.provider == "anthropic" or "claude" in self.endpoint.model.lower():
            turns = list(_without_prefill(turns))
        conversation = self.conversation(turns, tools.specs)
        return {"model": self.endpoint.model, **conversation, **self.parameters}

    def adopt(self, reply: Reply, history: Sequence[Step]) -> Step:
        """The reply's step with our own call ids, and with what it takes to send it back."""
        step, wire_ids = reply.step, list[str]()
        if step.tool_calls:
            ours = fresh_ids({call.id for earlier in history for call in earlier.tool_calls})
            for place, call in enumerate(step.tool_calls):
                id = next(ours)
                wire_ids.append(call.id if call.id and call.id not in wire_ids else id)
                step.tool_calls[place] = replace(call, id=id)
        if reply.items:
            step.raw = {"source": self._source, "items": reply.items, "ids": wire_ids}
        return step

    def _turns(self, steps: Iterable[Step]) -> Iterator[Turn]:
        invented = fresh_ids(set(), "past")
        unanswered: list[tuple[str, str]] = []
        for step in steps:
            if step.role != "assistant":
                yield _answer(step, unanswered) if step.role == "tool" else Turn(step, [], None)
                continue
            raw = step.raw if self._wrote(step) else None
            ids = raw["ids"] if raw else [next(invented) for _ in step.tool_calls]
            unanswered = [(call.id, id) for call, id in zip(step.tool_calls, ids, strict=True)]
            yield Turn(step, ids, raw["items"] if raw else None)

    def _wrote(self, step: Step) -> bool:
        raw = step.raw or {}
        return raw.get("source") == self._source and len(raw["ids"]) == len(step.tool_calls)


def _without_prefill(turns: Sequence[Turn]) -> Iterator[Turn]:
    """Claude refuses to go on from an assistant message that it did not write, such as a relay."""
    for turn, following in zip_longest(turns, turns[1:]):
        yield turn
        foreign = turn.step.role == "assistant" and turn.items is None and not turn.ids
        if foreign and (following is None or following.items is not None):
            yield Turn(_CONTINUE, [], None)


def _answer(step: Step, unanswered: list[tuple[str, str]]) -> Turn:
    for place, (ours, theirs) in enumerate(unanswered):
        if step.call_id in (ours, None):
            del unanswered[place]
            return Turn(step, [theirs], None)
    # Every provider refuses a result that answers no call.
    return Turn(Step("user", f"Result of {step.name or 'a tool'}: {step.text}"), [], None)
