"""LiteLLM in the place of HTTP: a Chat Completions body goes in, and an answer comes out."""

import asyncio
import os
from typing import Any

from everyrun.models.endpoint import Endpoint
from everyrun.models.shapes import encode, field
from everyrun.models.transport import Answer, NoAnswer
from everyrun.records import InputError

_REMOTE_TABLES = ("MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS")
_CODES = {
    "ContextWindowExceededError": "context_length_exceeded",
    "ContentPolicyViolationError": "content_filter",
    "BudgetExceededError": "insufficient_quota",
    "UnsupportedParamsError": "unsupported_parameter",
}


class LiteLLM:
    def __init__(self, endpoint: Endpoint) -> None:
        # Read on import: without them it downloads tables and loads any .env file that it finds.
        for table in _REMOTE_TABLES:
            os.environ[f"LITELLM_LOCAL_{table}"] = "True"
        os.environ.setdefault("LITELLM_MODE", "PRODUCTION")
        try:
            import litellm
        except ImportError:
            fix = "it needs the litellm extra: run pip install '.[litellm]' in everyrun's folder"
            raise InputError(fix, endpoint.name) from None
        litellm.telemetry = False
        litellm.suppress_debug_info = True
        self._complete = litellm.acompletion
        self._options: dict[str, Any] = {"num_retries": 0, "max_retries": 0}
        if endpoint.base_url:
            self._options["api_base"] = endpoint.base_url

    async def request(self, body: dict[str, Any], seconds: float) -> Answer:
        try:
            async with asyncio.timeout(seconds):
                response = await self._complete(**{**self._options, **body})
        except TimeoutError:
            raise NoAnswer(f"no answer in {seconds:g} s") from None
        except Exception as error:
            return _as_answer(error)
        reply = response.model_dump(warnings=False)
        # LiteLLM says 0 for what it does not know.
        if not field(reply, "usage", "total_tokens"):
            reply["usage"] = None
        elif cost := field(response, "_hidden_params", "response_cost"):
            reply["usage"]["cost"] = cost
        return Answer(200, {}, encode(reply))


def _as_answer(error: Exception) -> Answer:
    status = field(error, "status_code")
    headers = field(error, "litellm_response_headers") or field(error, "response", "headers") or {}
    code = _CODES.get(type(error).__name__) or field(error, "code")
    body = encode({"error": {"message": str(error), "code": code}})
    return Answer(status if isinstance(status, int) else 400, headers, body)
