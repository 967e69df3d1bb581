"""A trial's model calls: those that the gateway recorded, or else the built-in agent's.

The built-in agent's requests are not stored. They are written again by the code that sent them,
from the steps, the tools and the run's parameters.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from everyrun.diagnosis.proof import existing_store
from everyrun.engine import Result
from everyrun.messages.tool_schemas import OfferedTools
from everyrun.models import request_for
from everyrun.records import InputError, Run, Trial
from everyrun.report import formatting
from everyrun.store import Store

ToolsByKey = Callable[[str], OfferedTools | None]


@dataclass(frozen=True, slots=True)
class CallView:
    """One model call."""

    step: int | None
    """That holds its reply. None if it gave no message."""
    title: str
    seconds: float | None
    input_tokens: int | None
    output_tokens: int | None
    request: Callable[[], dict[str, Any] | None] | None
    """Gives its body. None if that cannot be known."""
    response: dict[str, Any] | None = None
    """None for the built-in agent, of whose responses only the message is kept."""

    @property
    def spending(self) -> str:
        """Such as "1.2s · 900 in · 40 out", without what is not known."""
        took = formatting.duration(self.seconds) if self.seconds else ""
        counts = ((self.input_tokens, "in"), (self.output_tokens, "out"))
        tokens = [f"{count:,} {way}" for count, way in counts if count]
        return " · ".join(filter(None, [took, *tokens]))


def stored_tools(store: Store | None) -> ToolsByKey:
    """A cached look-up of the tools that a model was offered. It gives None if they are unknown."""

    @cache
    def offered(key: str) -> OfferedTools | None:
        specs = store.tools(key) if store else None
        return None if specs is None else OfferedTools(specs)

    return offered


def model_calls(run: Run, trial: Trial, tools: ToolsByKey = lambda _: None) -> list[CallView]:
    """In order. Of the built-in agent, not the replies that a replay or a fork only repeats."""
    if trial.model_calls:
        return [
            CallView(
                call.step,
                " · ".join(filter(None, [call.model, call.endpoint])),
                call.seconds,
                call.usage.input_tokens,
                call.usage.output_tokens,
                call.request.copy,
                call.response,
            )
            for call in trial.model_calls
        ]
    if trial.recorded_outcome:
        return []
    calls, described = [], run.models.get("agent", {})
    author = f"{described.get('protocol')} {described.get('model')}"
    for number, step in enumerate(trial.steps, 1):
        raw = step.raw or {}
        if "seconds" not in raw or (run.parent and number < run.parent.step):
            continue
        key = raw.get("tools") if raw["source"] == author else None
        offered = tools(key) if key else None
        request = None if offered is None else partial(_request, trial, number, offered, described)
        sent, received = raw.get("tokens", (None, None))
        title = formatting.model_name(raw["source"].partition(" ")[2])
        calls.append(CallView(number, title, raw["seconds"], sent, received, request))
    return calls


def request_at(result: Result, trial: Trial, step: int) -> dict[str, Any]:
    """The body of the request that gave this step. Raises InputError if it is not known."""
    with existing_store(result.store) as store:
        calls = model_calls(result.run, trial, stored_tools(store))
    known = {call.step: call.request for call in calls if call.step and call.request}
    if step in known and (body := known[step]()):
        return body
    advice = "An agent's own need --gateway, and an export holds none of --model's."
    if known:
        advice = f"Those of steps {', '.join(map(str, known))} are."
    raise InputError(f"no request is known for step {step}. {advice}", "--request")


def _request(
    trial: Trial, number: int, tools: OfferedTools, described: dict[str, Any]
) -> dict[str, Any] | None:
    history = [step for step in trial.steps[: number - 1] if step.reaches_agent]
    return request_for(trial.steps[number - 1], history, tools, described)
