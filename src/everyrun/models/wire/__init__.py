"""The wire protocols. Each turns steps into a request body, and a reply body into a step."""

from everyrun.models.wire.anthropic import AnthropicMessages
from everyrun.models.wire.base import Finish, Reply, Wire
from everyrun.models.wire.chat import ChatCompletions
from everyrun.models.wire.responses import Responses

WIRES: dict[str, type[Wire]] = {
    "chat": ChatCompletions,
    "responses": Responses,
    "anthropic": AnthropicMessages,
}

__all__ = ["WIRES", "Finish", "Reply", "Wire"]
