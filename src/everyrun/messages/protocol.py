"""What the three model APIs share: the steps of a request, a reply, and their call ids.

A trial uses everyrun's call ids. A provider is sent the ids that it made.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, zip_longest
from typing import Any, Literal, NamedTuple

from everyrun.messages.json_text import encode_json
from everyrun.messages.values import JsonObject
from everyrun.records import Step, ToolCall

Finish = Literal["stop", "length", "context", "blocked"]

_CONTINUE = Step("user", "(continue)")


@dataclass(slots=True)
class ModelReply:
    """A model's reply, read from the body of a response."""

    step: Step
    """Its calls still have the provider's ids."""
    finish: Finish
    items: list[JsonObject] = field(default_factory=list)
    """The provider's own form of the step."""
    paused: bool = False
    """The provider broke off the turn, and goes on when it is sent back."""


class OutgoingStep(NamedTuple):
    """A step with what a request needs to hold it."""

    step: Step
    ids: list[str]
    """The ids to send: of the step's calls, or of the call that it answers."""
    items: list[JsonObject] | None
    """The provider's own form, if this model wrote the step in this protocol."""


def fresh_ids(taken: set[str], prefix: str = "call") -> Iterator[str]:
    """Unused ids of nine letters and digits, the only shape that Mistral's templates accept."""
    return (id for n in count(len(taken) + 1) if (id := f"{prefix}{n:05d}") not in taken)


def arguments_json(call: ToolCall) -> str:
    return encode_json(call.arguments).decode()


def sendable_arguments(written: Any, call: ToolCall) -> str:
    """The arguments as the model wrote them, unless a server would fail on reading them back."""
    intact = call.malformed is None and isinstance(written, str) and written.strip()
    return written if intact else arguments_json(call)


def outgoing_steps(steps: Iterable[Step], author: str) -> Iterator[OutgoingStep]:
    """The steps as they are sent. Those that `author` wrote keep the provider's ids and form."""
    invented = fresh_ids(set(), "past")
    unanswered: list[tuple[str, str]] = []
    for step in steps:
        if step.role == "tool":
            yield _result(step, unanswered)
        elif step.role != "assistant":
            yield OutgoingStep(step, [], None)
        else:
            raw = step.raw or {}
            own = raw.get("source") == author and len(raw["ids"]) == len(step.tool_calls)
            ids = raw["ids"] if own else [next(invented) for _ in step.tool_calls]
            unanswered = [(call.id, id) for call, id in zip(step.tool_calls, ids, strict=True)]
            yield OutgoingStep(step, ids, raw["items"] if own else None)


def incoming_step(reply: ModelReply, history: Sequence[Step], author: str) -> Step:
    """The reply's step, with new call ids and with what `outgoing_steps` needs to send it back."""
    step, sent_ids = reply.step, list[str]()
    if step.tool_calls:
        ours = fresh_ids({call.id for earlier in history for call in earlier.tool_calls})
        for place, call in enumerate(step.tool_calls):
            id = next(ours)
            sent_ids.append(call.id if call.id and call.id not in sent_ids else id)
            step.tool_calls[place] = replace(call, id=id)
    if reply.items:
        step.raw = {"source": author, "items": reply.items, "ids": sent_ids}
    return step


def without_prefill(steps: Sequence[OutgoingStep]) -> Iterator[OutgoingStep]:
    """The steps, with a user message after each assistant message that Claude did not write.

    Claude refuses to continue such a message.
    """
    for outgoing, following in zip_longest(steps, steps[1:]):
        yield outgoing
        foreign = outgoing.step.role == "assistant" and outgoing.items is None and not outgoing.ids
        if foreign and (following is None or following.items is not None):
            yield OutgoingStep(_CONTINUE, [], None)


def _result(step: Step, unanswered: list[tuple[str, str]]) -> OutgoingStep:
    for place, (ours, theirs) in enumerate(unanswered):
        if step.call_id in (ours, None):
            del unanswered[place]
            return OutgoingStep(step, [theirs], None)
    # Every provider refuses a result that answers no call.
    return OutgoingStep(Step("user", f"Result of {step.name or 'a tool'}: {step.text}"), [], None)
