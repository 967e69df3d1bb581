"""The model gateway: a user's own agent calls its provider through everyrun.

Start at `agent`, which gives each trial a URL. `server` answers at that URL, and `providers` says
where a request goes. `transcript` makes steps of the requests, as `history` reads them, and `merge`
joins those with the episode's own steps when the trial ends. In a replay or a fork, `recorded`
answers in the provider's place.
"""

from everyrun.agents.gateway.agent import NO_MODEL_CALL, GatewayAgent
