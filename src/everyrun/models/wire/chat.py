"""Chat Completions, in the dialects of the servers that offer it."""

from collections.abc import Sequence
from itertools import takewhile

from everyrun.models.messages import chat_message, chat_tools, read_assistant, sendable_arguments
from everyrun.models.providers import PROVIDERS
from everyrun.models.wire.base import Finish, Json, Reply, Turn, Wire
from everyrun.records import ModelSettings, ToolCall, ToolSpec

# Gateways pass on the reasons of the providers behind them.
_FINISHES: dict[str, Finish] = {
    **dict.fromkeys(("length", "max_tokens", "max_output_tokens"), "length"),
    **dict.fromkeys(("model_length", "model_context_window_exceeded"), "context"),
    **dict.fromkeys(("content_filter", "content_filtered", "guardrail_intervened"), "blocked"),
    **dict.fromkeys(("refusal", "safety", "sensitive", "recitation"), "blocked"),
    **dict.fromkeys(("prohibited_content", "blocklist", "spii"), "blocked"),
}
_BROKEN_OFF = ("", "error", "network_error", "abort", "cancelled", "insufficient_system_resource")
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class ChatCompletions(Wire):
    protocol = "chat-completions"
    route = "chat/completions"

    @property
    def token_limit(self) -> str:
        return PROVIDERS[self.endpoint.provider].token_limit

    def own_parameters(self, settings: ModelSettings) -> Json:
        provider, effort = self.endpoint.provider, settings.reasoning_effort
        parameters = dict(PROVIDERS[provider].body)
        if provider == "groq":
            # A call to a tool that does not exist then reaches us as what it is.
            parameters["disable_tool_validation"] = True
        if provider != "openrouter":
            return parameters | {"reasoning_effort": effort}
        if self.endpoint.model.startswith("anthropic/"):
            parameters["cache_control"] = {"type": "ephemeral"}
        return parameters | {"reasoning": {"effort": effort} if effort else None}

    def conversation(self, turns: Sequence[Turn], tools: Sequence[ToolSpec]) -> Json:
        # Many chat templates take one system message at most.
        opening = list(takewhile(lambda turn: turn.step.role == "system", turns))
        system = "\n\n".join(turn.step.text for turn in opening if turn.step.text)
        messages = [{"role": "system", "content": system}] if system else []
        messages += [self._message(turn) for turn in turns[len(opening) :]]
        body: Json = {"messages": messages}
        return body | {"tools": chat_tools(tools)} if tools else body

    def _message(self, turn: Turn) -> Json:
        step, ids, items = turn
        message = dict(items[0]) if items else chat_message(step, ids)
        if step.role != "assistant":
            return message
        message["role"] = "assistant"
        written = message.pop("tool_calls", None)
        if not written:
            return message | {"content": message.get("content") or ""}
        calls = [_sendable(*each) for each in zip(written, step.tool_calls, ids, strict=True)]
        if self.endpoint.provider == "gemini" and not items:
            calls[0]["extra_content"] = _UNSIGNED
        if self.endpoint.provider == "deepseek" and message.get("reasoning_content") is None:
            message["reasoning_content"] = ""
        return message | {"tool_calls": calls}

    def read(self, body: Json) -> Reply:
        choice = body["choices"][0]
        reason = str(choice.get("finish_reason") or "").lower()
        finish = _FINISHES.get(reason.partition(":")[0], "stop")
        message = choice["message"] if finish == "stop" else choice.get("message") or {}
        if not (message or {}).get("tool_calls"):
            cause = f"{reason} {choice.get('native_finish_reason') or ''}".strip().lower()
            if "malformed_function_call" in cause:
                return Reply(read_assistant({"tool_calls": [_lost_call(cause)]}), "stop")
            if reason == "tool_calls":
                raise ValueError("no call")
        if reason in _BROKEN_OFF or not isinstance(message, dict):
            raise ValueError(reason)
        if finish == "stop" and not message:
            raise ValueError("no message")
        return Reply(read_assistant(message), finish, [message])


def _lost_call(reason: str) -> Json:
    """Gemini reports a call that it could not parse by a finish reason alone."""
    return {"function": {"name": "unknown", "arguments": reason}}


def _sendable(written: Json, call: ToolCall, id: str) -> Json:
    """The call as written, less what makes a server fail on its own model's mistake."""
    arguments = (written.get("function") or written).get("arguments")
    function = {"name": call.name, "arguments": sendable_arguments(arguments, call)}
    return written | {"id": id, "type": "function", "function": function}
