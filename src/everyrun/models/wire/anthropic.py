"""Anthropic's Messages."""

import re
from collections.abc import Sequence

from everyrun.models.messages import assistant_step, read_call
from everyrun.models.wire.base import Finish, Json, Reply, Turn, Wire
from everyrun.records import InputError, ModelSettings, ToolSpec, did_you_mean

_MAX_TOKENS = 16_384
_CACHE = {"type": "ephemeral"}
_FINISHES: dict[str, Finish] = {
    "max_tokens": "length",
    "pause_turn": "length",
    "model_context_window_exceeded": "context",
    "refusal": "blocked",
}
# Up to Claude 4.5, thinking is asked for with a budget of tokens.
_BEFORE_ADAPTIVE = re.compile(r"claude-(3|[a-z]+-4(-[015])?(-\d{8})?$)")
_NEVER_DISABLED = re.compile(r"claude-sonnet-5-5\b")
_BUDGETS = {"low": 1024, "medium": 4096, "high": 12_288}
_NOTHING = {"type": "text", "text": "(empty)"}


class AnthropicMessages(Wire):
    protocol = "anthropic-messages"
    route = "messages"

    @property
    def token_limit(self) -> str:
        return "max_tokens"

    def own_parameters(self, settings: ModelSettings) -> Json:
        limit = settings.max_tokens or _MAX_TOKENS
        return {"max_tokens": limit, "cache_control": _CACHE, **self._thinking(settings)}

    def _thinking(self, settings: ModelSettings) -> Json:
        effort, model = settings.reasoning_effort, self.endpoint.model
        if effort is None:
            return {}
        if effort == "none":
            return {
                "thinking": {
                    "type": "between_tools" if _NEVER_DISABLED.match(model) else "disabled"
                }
            }
        if not _BEFORE_ADAPTIVE.match(model):
            return {"thinking": {"type": "adaptive"}, "output_config": {"effort": effort}}
        if effort not in _BUDGETS:
            problem = f'{model} has no effort "{effort}".{did_you_mean(effort, _BUDGETS)}'
            raise InputError(problem, "--reasoning-effort")
        return {"thinking": {"type": "enabled", "budget_tokens": _BUDGETS[effort]}}

    def conversation(self, turns: Sequence[Turn], tools: Sequence[ToolSpec]) -> Json:
        body: Json = {"messages": _messages(turns)}
        system = [
            block for step, *_ in turns if step.role == "system" for block in _text(step.text)
        ]
        if system:
            # The request's own mark follows the conversation. This one is shared by all trials.
            if cache := self.parameters.get("cache_control"):
                system[-1]["cache_control"] = cache
            body["system"] = system
        if tools:
            body["tools"] = [
                {"name": t.name, "description": t.description, "input_schema": t.parameters}
                for t in tools
            ]
        return body

    def read(self, body: Json) -> Reply:
        content, reason = body["content"], body["stop_reason"]
        if not isinstance(content, list):
            raise TypeError(content)
        text = "".join(block["text"] for block in content if block["type"] == "text")
        thought = "\n".join(block["thinking"] for block in content if block["type"] == "thinking")
        calls = [
            read_call(block["name"], block.get("input"), block.get("id"))
            for block in content
            if block["type"] == "tool_use"
        ]
        if not reason or (reason == "tool_use" and not calls):
            raise ValueError(reason)
        items = [block for block in content if block["type"] != "text" or block["text"].strip()]
        step = assistant_step(text, thought, calls)
        return Reply(step, _FINISHES.get(reason, "stop"), items, reason == "pause_turn")


def _messages(turns: Sequence[Turn]) -> list[Json]:
    """Alternating messages. The results of parallel calls so end up together, before any text."""
    messages: list[Json] = [{"role": "user", "content": []}]
    for turn in turns:
        role = "assistant" if turn.step.role == "assistant" else "user"
        if turn.step.role == "system":
            continue
        if messages[-1]["role"] != role:
            messages.append({"role": role, "content": []})
        messages[-1]["content"] += _blocks(turn)
    for message in messages:
        blocks = sorted(message["content"], key=lambda block: block["type"] != "tool_result")
        # A message is refused if it is empty, or ends in thinking.
        if not blocks or blocks[-1]["type"] in ("thinking", "redacted_thinking"):
            blocks.append(_NOTHING)
        message["content"] = blocks
    return messages


def _blocks(turn: Turn) -> list[Json]:
    step, ids, items = turn
    if step.role == "tool":
        result = {"type": "tool_result", "tool_use_id": ids[0], "is_error": step.failed}
        if step.text.strip():
            return [result | {"content": step.text}]
        return [result | {"content": [_NOTHING]} if step.failed else result]
    uses = (
        {"type": "tool_use", "id": id, "name": call.name, "input": call.arguments}
        for id, call in zip(ids, step.tool_calls, strict=True)
    )
    if items is None:
        return [*_text(step.text), *uses]
    return [item | next(uses) if item["type"] == "tool_use" else item for item in items]


def _text(text: str) -> list[Json]:
    """The API refuses a block of nothing but white space."""
    return [{"type": "text", "text": text}] if text.strip() else []
