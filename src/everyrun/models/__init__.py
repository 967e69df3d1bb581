"""Calls to models: providers, retries, rate limits and cost.

A run holds one `Models`. `get` turns a name into a `Model`, whose `complete` takes steps and gives
the next one. `relay` gives the gateway a `Relay`, which passes an agent's own requests on.
"""

from everyrun.models.client import Completion, Model, Models
from everyrun.models.cost import Budget, CapReached, Spend, priced_usage
from everyrun.models.endpoint import PROVIDERS, Endpoint, resolve
from everyrun.models.failures import RequestTooLarge
from everyrun.models.limiter import Limiter, Ticket
from everyrun.models.protocols import request_for
from everyrun.models.relay import AgentRequest, Relay, RelayedRequest
from everyrun.models.retry_policy import retry_after
