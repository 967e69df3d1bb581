"""Calls to models: wire protocols, retries, rate limits and cost.

A run holds one `Models`. `get` turns a name into a `Model`, whose `complete` takes steps and gives
the next one. The functions convert between our records and the shapes that users' agents know.
"""

from everyrun.models.budget import Budget, CapReached
from everyrun.models.client import Models
from everyrun.models.failures import RequestTooLarge
from everyrun.models.limiter import Limiter, Ticket
from everyrun.models.messages import chat_messages, chat_tools, steps_from_chat
from everyrun.models.model import Completion, Model
from everyrun.models.rate_headers import retry_after
from everyrun.models.reasoning import strip_reasoning
from everyrun.models.tools import OfferedTools
from everyrun.models.usage import read_usage

__all__ = [
    "Budget",
    "CapReached",
    "Completion",
    "Limiter",
    "Model",
    "Models",
    "OfferedTools",
    "RequestTooLarge",
    "Ticket",
    "chat_messages",
    "chat_tools",
    "read_usage",
    "retry_after",
    "steps_from_chat",
    "strip_reasoning",
]
